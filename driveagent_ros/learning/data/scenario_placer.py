"""Finds, by chance, a place in a town where a scenario can be staged, and a route through it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import TypeAlias

import carla

from driveagent_ros.core.actions import Direction
from driveagent_ros.world.lane_paths import junction_entries, lanes_across, towards, trace, turn_deg

LIGHT, STOP_SIGN = "1000001", "206"
TRIES = 300
LEFT, RIGHT, STRAIGHT = Direction.LEFT, Direction.RIGHT, Direction.STRAIGHT
Value: TypeAlias = str | float | tuple[float, float] | carla.Location


@dataclass(frozen=True)
class Site:
    way: list[carla.Waypoint]
    """Two metres apart."""
    parameters: Mapping[str, Value] = field(default_factory=dict)
    trigger: int = 3
    """An index into the way."""


class ScenarioPlacer:
    def __init__(self, roads: carla.Map, rng: Random) -> None:
        self.chance = rng
        everywhere = roads.generate_waypoints(4.0)
        self._streets = [lane for lane in everywhere if not lane.is_junction]
        junctions = {lane.junction_id: lane for lane in everywhere if lane.is_junction}
        self._entries = [entry for _, lane in sorted(junctions.items()) for entry in junction_entries(lane)]

    def find(self, search: "Search") -> Site | None:
        return next(filter(None, (search(self) for _ in range(TRIES))), None)

    def street(self, length_m: float) -> list[carla.Waypoint] | None:
        way = trace(self.chance.choice(self._streets), length_m, to_junction=True)
        return way if len(way) > length_m / 2 else None

    def approach(self, signal: str | None, turns: tuple[Direction, ...]) -> Site | None:
        """Up to a junction and through it. `signal` is a landmark's type, "" for no light, None for any."""
        if not self._entries:
            return None
        entry = self.chance.choice(self._entries)
        before = trace(entry, -self.chance.uniform(25, 70), to_junction=True)[::-1]
        if len(before) < 11:
            return None
        if signal is not None:
            has_it = bool(before[-8].get_landmarks_of_type(22, signal or LIGHT, False))
            if has_it != bool(signal):
                return None
        beyond = self.onwards([entry], 4)
        while beyond[-1].is_junction and len(beyond) < 60:
            beyond += self.onwards(beyond[-1:], 2)[1:] or [entry]
        if beyond[-1] is entry or _turn(entry, beyond[-1]) not in turns:
            return None
        after = trace(beyond[-1], self.chance.uniform(25, 45), to_junction=True)
        return Site(before + beyond[1:] + after[1:]) if len(after) > 8 else None

    def onwards(self, way: list[carla.Waypoint], length_m: float) -> list[carla.Waypoint]:
        """By any turn."""
        way = list(way)
        for _ in range(round(length_m / 2)):
            if not (options := way[-1].next(2.0)):
                break
            way.append(self.chance.choice(options))
        return way

    def over_a_lane(self, way: list[carla.Waypoint], length_m: float) -> list[carla.Waypoint]:
        """The same way, but begun in the next lane if there is one."""
        count = round(length_m / 2)
        if any(lane.is_junction for lane in way[: count + 16]) or len(way) < count + 16:
            return way
        others = [lane for lane in lanes_across(way[0]) if abs(lane.lane_id - way[0].lane_id) in (1, 2)]
        start = trace(self.chance.choice(others), length_m, to_junction=True) if others else []
        return start[:count] + way[count + 10 :] if len(start) >= count else way


Search = Callable[[ScenarioPlacer], Site | None]


def _turn(entry: carla.Waypoint, beyond: carla.Waypoint) -> Direction:
    return Direction.of_turn(-turn_deg(entry, beyond) / 57.3)


def on_street(lanes: str, parameters: Callable[[Random], dict[str, Value]], length_m: float = 90) -> Search:
    """`lanes` is `one` each way, `several` with the ego in the outermost, `inner` of several, or `outer`."""

    def search(scout: ScenarioPlacer) -> Site | None:
        if not (way := scout.street(length_m)):
            return None
        own = lanes_across(way[0])
        is_outer = own[-1].lane_id == way[0].lane_id
        fits = {
            "one": len(own) == 1 and bool(lanes_across(way[0], oncoming=True)),
            "several": len(own) > 1 and is_outer,
            "inner": not is_outer,
            "outer": is_outer,
            "any": True,
        }
        return Site(scout.onwards(way, 40), parameters(scout.chance)) if fits[lanes] else None

    return search


def at_junction(
    signal: str | None,
    turns: tuple[Direction, ...] = (LEFT, RIGHT, STRAIGHT),
    parameters: Callable[[Random], dict[str, Value]] = lambda _: {},
) -> Search:
    def search(scout: ScenarioPlacer) -> Site | None:
        site = scout.approach(signal, turns)
        return site and Site(site.way, parameters(scout.chance))

    return search


def at_merge(parameters: Callable[[Random, carla.Location, carla.Location], dict[str, Value]]) -> Search:
    """`parameters` gets the start and end of another road's way into the ego's exit."""

    def search(scout: ScenarioPlacer) -> Site | None:
        if not (site := scout.approach("", (RIGHT, STRAIGHT))):
            return None
        inside = next((index for index, lane in enumerate(site.way) if lane.is_junction), 0)
        others = junction_entries(site.way[inside]) if inside else []
        others = [entry for entry in others if entry.road_id != site.way[inside - 1].road_id]
        if not others:
            return None
        entry, end = scout.chance.choice(others), site.way[-1].transform.location
        start, joined = trace(entry, -50)[-1], towards(entry, end)
        is_direct = len(joined) < len(site.way) - inside + 15 and _turn(entry, joined[-1]) != LEFT
        if not is_direct or joined[-1].transform.location.distance(end) > 2:
            return None
        return Site(site.way, parameters(scout.chance, start.transform.location, end))

    return search


def changing_lane(scout: ScenarioPlacer) -> Site | None:
    if not (way := scout.street(70)):
        return None
    way = scout.onwards(way, 70)
    changed = scout.over_a_lane(way, scout.chance.uniform(12, 34))
    return None if changed is way else Site(changed)
