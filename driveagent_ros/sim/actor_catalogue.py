"""The vehicles, walkers and props that can be spawned, under CARLA's blueprint ids."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from driveagent_ros.core.blueprint_sizes import KINDS, SIZES_M
from driveagent_ros.sim.pose import Pose, Vec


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
    open_doors: tuple[Pose, ...] = ()
    """Where the doors that are open stand, in the vehicle's frame."""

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


class VehicleSpec(NamedTuple):
    """A vehicle's shape and estimated mass, and CARLA's attributes for it."""

    shape: str
    mass_kg: float
    generation: int
    special_type: str = ""
    has_lights: bool = False
    has_dynamic_doors: bool = False


VEHICLES = {
    "vehicle.audi.a2": VehicleSpec("hatchback", 1000, 1),
    "vehicle.audi.etron": VehicleSpec("suv", 2400, 1, "electric", True),
    "vehicle.audi.tt": VehicleSpec("coupe", 1300, 1, "", True),
    "vehicle.bh.crossbike": VehicleSpec("bicycle", 90, 1),
    "vehicle.bmw.grandtourer": VehicleSpec("hatchback", 1500, 1),
    "vehicle.carlamotors.carlacola": VehicleSpec("truck", 5500, 1),
    "vehicle.carlamotors.european_hgv": VehicleSpec("truck", 9000, 2),
    "vehicle.carlamotors.firetruck": VehicleSpec("truck", 12000, 2, "emergency", True, True),
    "vehicle.chevrolet.impala": VehicleSpec("sedan", 1700, 1, "", True),
    "vehicle.citroen.c3": VehicleSpec("hatchback", 1100, 1),
    "vehicle.diamondback.century": VehicleSpec("bicycle", 90, 1),
    "vehicle.dodge.charger_2020": VehicleSpec("sedan", 1920, 2, "", True, True),
    "vehicle.dodge.charger_police": VehicleSpec("sedan", 1920, 1, "emergency", True),
    "vehicle.dodge.charger_police_2020": VehicleSpec("sedan", 1920, 2, "emergency", True, True),
    "vehicle.ford.ambulance": VehicleSpec("van", 3500, 2, "emergency", True, True),
    "vehicle.ford.crown": VehicleSpec("sedan", 1850, 2, "taxi", True, True),
    "vehicle.ford.mustang": VehicleSpec("coupe", 1400, 1, "", True),
    "vehicle.gazelle.omafiets": VehicleSpec("bicycle", 90, 1),
    "vehicle.harley-davidson.low_rider": VehicleSpec("motorcycle", 380, 1),
    "vehicle.jeep.wrangler_rubicon": VehicleSpec("suv", 1900, 1),
    "vehicle.kawasaki.ninja": VehicleSpec("motorcycle", 260, 1),
    "vehicle.lincoln.mkz_2017": VehicleSpec("sedan", 1696, 1, "", True),
    "vehicle.lincoln.mkz_2020": VehicleSpec("sedan", 1696, 2, "", True, True),
    "vehicle.mercedes.coupe": VehicleSpec("coupe", 1650, 1),
    "vehicle.mercedes.coupe_2020": VehicleSpec("coupe", 1650, 2, "", True, True),
    "vehicle.mercedes.sprinter": VehicleSpec("van", 2500, 2, "", True, True),
    "vehicle.micro.microlino": VehicleSpec("hatchback", 510, 1, "electric"),
    "vehicle.mini.cooper_s": VehicleSpec("hatchback", 1130, 1),
    "vehicle.mini.cooper_s_2021": VehicleSpec("hatchback", 1130, 2, "", True, True),
    "vehicle.mitsubishi.fusorosa": VehicleSpec("bus", 5000, 2, "", True),
    "vehicle.nissan.micra": VehicleSpec("hatchback", 1000, 1),
    "vehicle.nissan.patrol": VehicleSpec("suv", 2355, 1),
    "vehicle.nissan.patrol_2021": VehicleSpec("suv", 2700, 2, "", True, True),
    "vehicle.seat.leon": VehicleSpec("hatchback", 1300, 1),
    "vehicle.tesla.cybertruck": VehicleSpec("suv", 3000, 2, "electric"),
    "vehicle.tesla.model3": VehicleSpec("sedan", 1845, 1, "electric", True),
    "vehicle.toyota.prius": VehicleSpec("hatchback", 1400, 1, "electric"),
    "vehicle.vespa.zx125": VehicleSpec("motorcycle", 190, 1),
    "vehicle.volkswagen.t2": VehicleSpec("van", 1800, 1),
    "vehicle.volkswagen.t2_2021": VehicleSpec("van", 1800, 2, "", True, True),
    "vehicle.yamaha.yzf": VehicleSpec("motorcycle", 270, 1),
}
VEHICLE_TAGS = {
    "car": Tag.CAR,
    "van": Tag.TRUCK,
    "truck": Tag.TRUCK,
    "bus": Tag.BUS,
    "motorcycle": Tag.MOTORCYCLE,
    "bicycle": Tag.BICYCLE,
}
# Each shape, with how the names of its props begin. Any other prop is a crate.
PROP_SHAPES = {
    "bag": ("bike helmet", "gnome", "motorhelmet", "plasticbag", "purse", "shoppingbag", "trashbag"),
    "bale": ("haybale",),
    "barrier": ("chainbarrier", "streetbarrier"),
    "billboard": ("advertisement", "streetsign"),
    "bin": ("barrel", "bin", "colacan", "gardenlamp", "streetfountain", "trashcan"),
    "cabinet": ("atm", "mailbox", "vendingmachine"),
    "cone": ("constructioncone", "trafficcone"),
    "container": ("clothcontainer", "container", "glasscontainer"),
    "debris": ("brokentile", "dirtdebris", "garbage", "platformgarbage"),
    "door": ("cardoor",),
    "kiosk": ("foodcart", "kiosk"),
    "planter": ("plantpot",),
    "shelter": ("busstop",),
    "table": (
        "bench",
        "clothesline",
        "maptable",
        "pergola",
        "plasticchair",
        "plastictable",
        "swing",
        "table",
    ),
    "tree": ("aporosatree", "coconutpalm", "cypresstree"),
    "warning": ("trafficwarning", "warning"),
}
# CARLA has no such prop. It is an open door that a scenario stands beside a car.
CAR_DOOR = "static.prop.cardoor"
MESH = "static.prop.mesh"
# The Leaderboard's parked cars, by the folder in their `mesh_path`.
PARKED_MESHES = {
    "Charger": "vehicle.dodge.charger_2020",
    "FordCrown": "vehicle.ford.crown",
    "Lincoln": "vehicle.lincoln.mkz_2020",
    "MercedesCCC": "vehicle.mercedes.coupe_2020",
    "Mini2021": "vehicle.mini.cooper_s_2021",
    "NissanPatrol2021": "vehicle.nissan.patrol_2021",
    "TeslaM3": "vehicle.tesla.model3",
    "VolkswagenT2": "vehicle.volkswagen.t2_2021",
}
CHILD_BELOW_M = 1.5
DRIVEN_OVER_UP_TO_M = 0.2
PROP_KG_PER_M3, HEAVIEST_PROP_KG = 200, 100
# These are not quite half of CARLA's sizes. Stored drives and the published baselines depend on them.
_HALF_EXTENTS_M: dict[str, Vec] = {
    "vehicle.lincoln.mkz_2020": (2.45, 0.92, 0.75),
    "vehicle.lincoln.mkz_2017": (2.45, 1.06, 0.76),
    "vehicle.tesla.model3": (2.4, 1.08, 0.74),
    "vehicle.dodge.charger_2020": (2.5, 0.94, 0.77),
    "vehicle.mercedes.coupe_2020": (2.34, 0.91, 0.72),
    "vehicle.audi.tt": (2.09, 1.0, 0.69),
    "vehicle.nissan.micra": (1.82, 0.92, 0.75),
    "vehicle.mini.cooper_s_2021": (2.28, 1.05, 0.88),
    "vehicle.nissan.patrol": (2.3, 0.97, 0.93),
    "vehicle.dodge.charger_police_2020": (2.62, 0.96, 0.82),
    "vehicle.volkswagen.t2": (2.24, 1.03, 1.02),
    "vehicle.ford.ambulance": (3.18, 1.18, 1.22),
    "vehicle.carlamotors.carlacola": (2.6, 1.31, 1.23),
    "vehicle.bh.crossbike": (0.75, 0.43, 0.89),
    "static.prop.advertisement": (0.77, 0.14, 1.18),
    "static.prop.busstop": (1.94, 0.95, 1.37),
    "static.prop.busstoplb": (1.94, 0.95, 1.37),
    "static.prop.cardoor": (0.55, 0.05, 0.68),
    "static.prop.constructioncone": (0.17, 0.17, 0.29),
    "static.prop.trafficcone01": (0.44, 0.44, 0.57),
    "static.prop.container": (0.97, 0.51, 0.86),
    "static.prop.dirtdebris01": (0.93, 0.75, 0.07),
    "static.prop.dirtdebris02": (0.9, 0.75, 0.08),
    "static.prop.foodcart": (1.14, 2.3, 1.77),
    "static.prop.haybalelb": (0.63, 0.6, 0.6),
    "static.prop.streetbarrier": (0.61, 0.19, 0.53),
    "static.prop.trafficwarning": (1.19, 1.44, 1.78),
    "static.prop.vendingmachine": (0.55, 0.44, 1.05),
    "static.prop.warningaccident": (0.65, 0.53, 0.93),
    "static.prop.warningconstruction": (0.65, 0.53, 0.93),
}


def mesh_model(mesh_path: str, scale: float) -> Model:
    """The model of a `static.prop.mesh`: a parked car, or for any other mesh a crate of 1 m."""
    folders = mesh_path.split("/")
    crate = Model(MESH, "crate", (0.5, 0.5, 0.5), Tag.STATIC, HEAVIEST_PROP_KG)
    model = next((MODELS[type_id] for name, type_id in PARKED_MESHES.items() if name in folders), crate)
    x_m, y_m, z_m = model.half_extent_m
    return replace(model, type_id=MESH, half_extent_m=(scale * x_m, scale * y_m, scale * z_m))


def _model(type_id: str) -> Model:
    x_m, y_m, z_m = _HALF_EXTENTS_M.get(type_id) or [side_m / 2 for side_m in SIZES_M[type_id]]
    half_m = x_m, y_m, z_m
    if spec := VEHICLES.get(type_id):
        tag = VEHICLE_TAGS[KINDS[type_id]]
        return Model(type_id, spec.shape, half_m, tag, spec.mass_kg, spec.special_type == "emergency")
    if type_id.startswith("walker."):
        return Model(type_id, "person", half_m, Tag.PEDESTRIAN, 25 if 2 * z_m < CHILD_BELOW_M else 75)
    name = type_id.removeprefix("static.prop.")
    shape = next((shape for shape, starts in PROP_SHAPES.items() if name.startswith(starts)), "crate")
    tag = Tag.VEGETATION if shape == "tree" else Tag.STATIC
    mass_kg = min(PROP_KG_PER_M3 * 8 * x_m * y_m * z_m, HEAVIEST_PROP_KG)
    return Model(type_id, shape, half_m, tag, mass_kg, solid=2 * z_m > DRIVEN_OVER_UP_TO_M)


MODELS = {type_id: _model(type_id) for type_id in [*SIZES_M, CAR_DOOR]}
