"""Roads and junctions of any shape, for the towns that `TownLayout` cannot lay out."""

from collections.abc import Sequence
from typing import NamedTuple

from carla_scenarios.generator.elements import UNMARKED, LaneLayout, RoadMark, add_road, add_section
from carla_scenarios.generator.geometry import Cubic, Curve
from carla_scenarios.generator.markup import Element, add
from carla_scenarios.generator.network import (
    LANE_M,
    Junction,
    JunctionControl,
    RoadLayout,
    Street,
    TownLayout,
)
from carla_scenarios.generator.opendrive import blank_map
from carla_scenarios.generator.streets import DIVIDER, EDGE

LEVEL = [Cubic(0.0, 0.0)]
# A route needs only a street's name and curve, so these streets end nowhere.
NOWHERE = Junction("", 0, 0, JunctionControl.NONE)


class End(NamedTuple):
    """Where a link meets a road."""

    road: str
    contact: str
    """`start` or `end`."""
    lane_id: int = -1
    """That of the innermost lane that the link carries."""


class JunctionLink(NamedTuple):
    before: End
    after: End
    left_edge: Curve
    lanes: int = 1


def driving(count: int, edge: RoadMark = EDGE) -> list[LaneLayout]:
    return [LaneLayout("driving", [Cubic(0.0, LANE_M)], mark) for mark in [*[DIVIDER] * (count - 1), edge]]


class CustomTown:
    """A level town with one speed limit. Add every road before the first junction."""

    def __init__(self, name: str, limit_kmh: int) -> None:
        self.town = TownLayout(name, [])
        self.root = blank_map(self.town)
        self._limit_kmh = limit_kmh
        self._elements: dict[str, Element] = {}

    def road(self, name: str, centre: Curve) -> Element:
        """Adds a road with no lanes yet."""
        road = RoadLayout(len(self._elements) + 1, Street(name, NOWHERE, NOWHERE), centre, LEVEL)
        self.town.roads[name] = road
        self._elements[name] = add_road(self.root, name, road.road_id, -1, centre, LEVEL, self._limit_kmh)
        return self._elements[name]

    def junction(self, name: str, links: Sequence[JunctionLink]) -> None:
        junction_id = 100 * (len(self.root.findall("junction")) + 1)
        record = add(self.root, "junction", id=junction_id, name=name)
        for road, contact in dict.fromkeys(end[:2] for link in links for end in (link.before, link.after)):
            own = self._elements[road].find("link")
            tag = "predecessor" if contact == "start" else "successor"
            add(own, tag, elementType="junction", elementId=junction_id)
            own[:] = sorted(own, key=lambda element: element.tag)
        for number, link in enumerate(links):
            self._add_link(record, junction_id + 1 + number, link)
        # The schema puts junctions after every road.
        self.root[:] = sorted(self.root, key=lambda element: element.tag == "junction")

    def _add_link(self, record: Element, road_id: int, link: JunctionLink) -> None:
        name, junction_id = record.get("name"), int(record.get("id"))
        road = add_road(self.root, name, road_id, junction_id, link.left_edge, LEVEL, self._limit_kmh)
        lanes = add_section(road, 0.0, UNMARKED, [], driving(link.lanes, UNMARKED))
        incoming_id = self.town.roads[link.before.road].road_id
        ids = {"id": len(record), "incomingRoad": incoming_id, "connectingRoad": road_id}
        connection = add(record, "connection", **ids, contactPoint="start")
        for tag, end in ("predecessor", link.before), ("successor", link.after):
            other_id = self.town.roads[end.road].road_id
            add(road.find("link"), tag, elementType="road", elementId=other_id, contactPoint=end.contact)
            for outwards in range(link.lanes):
                lane_id = end.lane_id + (outwards if end.lane_id > 0 else -outwards)
                add(lanes[-1 - outwards], tag, id=lane_id)
                if tag == "predecessor":
                    add(connection, "laneLink", **{"from": lane_id, "to": -1 - outwards})
