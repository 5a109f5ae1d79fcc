"""One OpenDRIVE town: its roads, ground and signals."""

import functools

import carla
from lxml import etree

from driveagent_ros.core.towns import parse_town, try_town
from driveagent_ros.sim.light_groups import read_light_groups
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.signals import read_signals

# CARLA streams these in tiles, around the egos.
LARGE_MAPS = ("Town11", "Town12", "Town13")
SPAWN_SPACING_M = 30.0
SPAWN_LIFT_M = 0.3


class Town:
    def __init__(self, name: str, xodr: str) -> None:
        self.name = name
        self.xodr = xodr
        self.is_large_map = name in LARGE_MAPS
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
