"""A town as streets between junctions, and the roads that fit between the junctions' mouths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from carla_scenarios.generator.geometry import EASE_PEAK, Corner, Curve, Pose2D, Profile, bearing_rad, eased

LANE_M = 3.5
KERB_RADIUS_M = 6.5
# The straight between a stop line and the kerb's curve, which holds the crosswalk.
APRON_M = 3.5
CREST_FRACTION = 0.65
STREET_KMH = 30
AVENUE_KMH = 50


class JunctionControl(Enum):
    NONE = auto()
    LIGHTS = auto()
    ALL_STOP = auto()
    MINOR_STOP = auto()
    """A stop sign on the stem of a T."""


@dataclass(frozen=True)
class Junction:
    """A level junction with three or four arms along the compass points."""

    name: str
    x_m: float
    y_m: float
    control: JunctionControl
    z_m: float = 0.0


@dataclass(frozen=True, eq=False)
class Street:
    name: str
    start: Junction
    end: Junction
    bends: Sequence[Corner] = ()
    lanes: int = 1
    """The number of lanes in each direction."""
    parking: bool = False
    crest_grade: float = 0.0
    """If set, the street climbs to a crest on its way, this steeply at most."""

    @property
    def limit_kmh(self) -> int:
        return AVENUE_KMH if self.lanes > 1 else STREET_KMH

    @property
    def half_width_m(self) -> float:
        return self.lanes * LANE_M

    def compass(self, junction: Junction) -> int:
        """The way that it leaves `junction`, in quarter turns anticlockwise from east."""
        corners = [Corner(self.start.x_m, self.start.y_m), *self.bends, Corner(self.end.x_m, self.end.y_m)]
        if junction == self.end:
            corners.reverse()
        return round(bearing_rad(corners[0], corners[1]) / (math.pi / 2)) % 4


@dataclass(frozen=True, eq=False)
class RoadLayout:
    road_id: int
    street: Street
    centre: Curve
    elevation: Profile


@dataclass(frozen=True)
class Arm:
    """One end of a road, as its junction sees it."""

    road: RoadLayout
    contact: str
    """OpenDRIVE's name for that end: `start` or `end`."""
    mouth: Pose2D
    """The pose on the centre line, facing away from the junction."""

    @property
    def outbound_sign(self) -> int:
        """The sign of the ids of the lanes that leave the junction."""
        return -1 if self.contact == "start" else 1


class TownLayout:
    def __init__(self, name: str, streets: Sequence[Street]) -> None:
        self.name = name
        self.roads: dict[str, RoadLayout] = {}
        # By junction, then by compass point.
        self.arms: dict[Junction, dict[int, Arm]] = {}
        for road_id, street in enumerate(streets, start=1):
            start, end = _mouth(street, street.start, streets), _mouth(street, street.end, streets)
            centre = Curve([Corner(start.x_m, start.y_m), *street.bends, Corner(end.x_m, end.y_m)])
            road = RoadLayout(road_id, street, centre, _elevation(street, centre.length_m))
            self.roads[street.name] = road
            for junction, contact, mouth in (street.start, "start", start), (street.end, "end", end):
                self.arms.setdefault(junction, {})[street.compass(junction)] = Arm(road, contact, mouth)

    def junction_id(self, junction: Junction) -> int:
        # LibCarla takes a link to be to a road whenever a road has that id, so they must differ.
        return 100 * (list(self.arms).index(junction) + 1)


def _mouth(street: Street, junction: Junction, streets: Sequence[Street]) -> Pose2D:
    compass = street.compass(junction)
    crossing_m = max(
        other.half_width_m
        for other in streets
        if junction in (other.start, other.end) and (other.compass(junction) - compass) % 2
    )
    return Pose2D(junction.x_m, junction.y_m, compass * math.pi / 2).moved(
        crossing_m + KERB_RADIUS_M + APRON_M
    )


def _elevation(street: Street, length_m: float) -> Profile:
    knots_m = [(0.0, street.start.z_m), (length_m, street.end.z_m)]
    if street.crest_grade:
        climb_m = CREST_FRACTION * length_m
        knots_m.insert(1, (climb_m, street.start.z_m + climb_m * street.crest_grade / EASE_PEAK))
    return eased(knots_m)
