"""The vehicles, walkers and props that can be spawned, under CARLA's blueprint ids."""

from dataclasses import dataclass
from enum import IntEnum

from driveagent_ros.sim.pose import Vec


class Tag(IntEnum):
    """CARLA's semantic tags."""

    NONE = 0
    ROAD = 1
    SIDEWALK = 2
    BUILDING = 3
    WALL = 4
    FENCE = 5
    POLE = 6
    TRAFFIC_LIGHT = 7
    TRAFFIC_SIGN = 8
    VEGETATION = 9
    TERRAIN = 10
    SKY = 11
    PEDESTRIAN = 12
    RIDER = 13
    CAR = 14
    TRUCK = 15
    BUS = 16
    MOTORCYCLE = 18
    BICYCLE = 19
    STATIC = 20
    DYNAMIC = 21
    ROAD_LINE = 24
    GROUND = 25
    BRIDGE = 26
    GUARD_RAIL = 28


@dataclass(frozen=True)
class Model:
    type_id: str
    shape: str
    half_extent_m: Vec
    tag: Tag
    mass_kg: float
    emergency: bool = False
    solid: bool = True

    @property
    def is_vehicle(self) -> bool:
        return self.type_id.startswith("vehicle.")

    @property
    def is_walker(self) -> bool:
        return self.type_id.startswith("walker.")

    @property
    def centre_z_m(self) -> float:
        """As in CARLA, a walker's origin is its middle and every other origin is on the ground."""
        return 0.0 if self.is_walker else self.half_extent_m[2]


def _prop(name: str, shape: str, half_extent_m: Vec, solid: bool = True) -> Model:
    return Model(f"static.prop.{name}", shape, half_extent_m, Tag.STATIC, 100, solid=solid)


_ALL = [
    Model("vehicle.lincoln.mkz_2020", "sedan", (2.45, 0.92, 0.75), Tag.CAR, 1696),
    Model("vehicle.lincoln.mkz_2017", "sedan", (2.45, 1.06, 0.76), Tag.CAR, 1696),
    Model("vehicle.tesla.model3", "sedan", (2.40, 1.08, 0.74), Tag.CAR, 1845),
    Model("vehicle.dodge.charger_2020", "sedan", (2.50, 0.94, 0.77), Tag.CAR, 1920),
    Model("vehicle.mercedes.coupe_2020", "coupe", (2.34, 0.91, 0.72), Tag.CAR, 1650),
    Model("vehicle.audi.tt", "coupe", (2.09, 1.00, 0.69), Tag.CAR, 1300),
    Model("vehicle.nissan.micra", "hatchback", (1.82, 0.92, 0.75), Tag.CAR, 1000),
    Model("vehicle.mini.cooper_s_2021", "hatchback", (2.28, 1.05, 0.88), Tag.CAR, 1130),
    Model("vehicle.nissan.patrol", "suv", (2.30, 0.97, 0.93), Tag.CAR, 2355),
    Model("vehicle.dodge.charger_police_2020", "sedan", (2.62, 0.96, 0.82), Tag.CAR, 1920, emergency=True),
    Model("vehicle.volkswagen.t2", "van", (2.24, 1.03, 1.02), Tag.TRUCK, 1800),
    Model("vehicle.ford.ambulance", "van", (3.18, 1.18, 1.22), Tag.TRUCK, 3500, emergency=True),
    Model("vehicle.carlamotors.carlacola", "truck", (2.60, 1.31, 1.23), Tag.TRUCK, 5500),
    Model("vehicle.kawasaki.ninja", "motorcycle", (1.02, 0.40, 0.76), Tag.MOTORCYCLE, 260),
    Model("vehicle.bh.crossbike", "bicycle", (0.75, 0.43, 0.89), Tag.BICYCLE, 90),
    Model("vehicle.diamondback.century", "bicycle", (0.83, 0.29, 0.81), Tag.BICYCLE, 90),
    Model("vehicle.gazelle.omafiets", "bicycle", (0.92, 0.33, 0.89), Tag.BICYCLE, 90),
    *(
        Model(f"walker.pedestrian.{number:04d}", "person", (0.19, 0.19, 0.93), Tag.PEDESTRIAN, 75)
        for number in range(1, 9)
    ),
    _prop("advertisement", "billboard", (0.77, 0.14, 1.18)),
    _prop("busstop", "shelter", (1.94, 0.95, 1.37)),
    _prop("busstoplb", "shelter", (1.94, 0.95, 1.37)),
    # CARLA has no such prop. Doors do not open here, so a scenario stands this beside the car.
    _prop("cardoor", "door", (0.55, 0.05, 0.68)),
    _prop("constructioncone", "cone", (0.17, 0.17, 0.29)),
    _prop("trafficcone01", "cone", (0.44, 0.44, 0.57)),
    _prop("container", "container", (0.97, 0.51, 0.86)),
    _prop("dirtdebris01", "debris", (0.93, 0.75, 0.07), solid=False),
    _prop("dirtdebris02", "debris", (0.90, 0.75, 0.08), solid=False),
    _prop("foodcart", "kiosk", (1.14, 2.30, 1.77)),
    _prop("haybalelb", "bale", (0.63, 0.60, 0.60)),
    _prop("streetbarrier", "barrier", (0.61, 0.19, 0.53)),
    _prop("trafficwarning", "warning", (1.19, 1.44, 1.78)),
    _prop("vendingmachine", "cabinet", (0.55, 0.44, 1.05)),
    _prop("warningaccident", "warning", (0.65, 0.53, 0.93)),
    _prop("warningconstruction", "warning", (0.65, 0.53, 0.93)),
]
MODELS = {model.type_id: model for model in _ALL}
