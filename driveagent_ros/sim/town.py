"""One OpenDRIVE town: its roads, ground and signals."""

import functools
import math
from typing import NamedTuple

import carla
from lxml import etree

from driveagent_ros.core.towns import parse_town, try_town
from driveagent_ros.sim.light_groups import read_light_groups
from driveagent_ros.sim.pose import Pose, Vec
from driveagent_ros.sim.signals import read_signals

KERB_HEIGHT_M = 0.15
ANY_LANE, PAVEMENT = carla.LaneType.Any, carla.LaneType.Sidewalk
CAR_LANES = carla.LaneType.Driving, carla.LaneType.Parking
SPAWN_SPACING_M = 30.0
SPAWN_LIFT_M = 0.3


class Ground(NamedTuple):
    """The road surface under a point."""

    asked_at_m: Vec
    height_m: float
    lane: carla.Waypoint
    """The nearest, of any type."""
    centre: carla.Transform

    def slope_rad(self, yaw_deg: float) -> float:
        """The slope at that heading.

        It uses heights, as a waypoint's pitch changes sign with the road's side.
        """
        here = self.centre
        if abs(math.remainder(here.rotation.pitch, 360)) < 1e-3 or not (ahead := self.lane.next(0.5)):
            return 0.0
        there = ahead[0].transform.location
        grade = (there.z - here.location.z) / max(there.distance_2d(here.location), 0.1)
        return math.atan(grade * math.cos(math.radians(yaw_deg - here.rotation.yaw)))


class Town:
    def __init__(self, name: str, xodr: str) -> None:
        self.name = name
        self.xodr = xodr
        opendrive = self.opendrive
        try_town(xodr, "it")
        self.roads = carla.Map(name, xodr)
        self.signals = read_signals(self.roads, opendrive)
        light_ids = [signal.signal_id for signal in self.signals if signal.kind == "light"]
        self.light_groups = read_light_groups(opendrive, light_ids, name)

    @property
    def opendrive(self) -> etree._Element:
        """The XML tree, parsed anew each time: it is ten times the size of the file, and quick to make."""
        return parse_town(self.xodr.encode(), "it", encoding="utf-8")

    def ground(self, at_m: Vec) -> Ground:
        """The ground under a point. The search is in 3D, so bridges work."""
        lane = self.roads.get_waypoint(carla.Location(*at_m), True, ANY_LANE)
        kerb_m = KERB_HEIGHT_M if lane.lane_type == PAVEMENT else 0.0
        centre = lane.transform
        return Ground(at_m, centre.location.z + kerb_m, lane, centre)

    @functools.cached_property
    def spawn_points(self) -> list[Pose]:
        """Spawn points clear of junctions and of each other, the longest run of road ahead first."""
        found = []
        for entry, _ in self.roads.get_topology():
            if entry.is_junction or entry.lane_type != carla.LaneType.Driving:
                continue
            run = [entry]
            while (ahead := run[-1].next(1.0)) and ahead[0].road_id == entry.road_id and len(run) < 5000:
                if ahead[0].section_id != entry.section_id:
                    break
                run.append(ahead[0])
            for index in range(5, len(run) - 8, int(SPAWN_SPACING_M)):
                pose = Pose.of(run[index].transform)
                found.append((index - len(run), pose._replace(z_m=pose.z_m + SPAWN_LIFT_M)))
        return [pose for _, pose in sorted(set(found))]
