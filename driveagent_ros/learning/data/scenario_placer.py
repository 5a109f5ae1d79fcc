"""Finds, by random search, a place in a town where a scenario can be staged, and a route through it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import TypeAlias

import carla

from driveagent_ros.core.actions import Direction
from driveagent_ros.world.lane_paths import (
    junction_crossings,
    junction_entries,
    lanes_across,
    towards,
    trace,
    turn_deg,
)

LIGHT, STOP_SIGN = "1000001", "206"
TRIES = 300
LEFT, RIGHT, STRAIGHT = Direction.LEFT, Direction.RIGHT, Direction.STRAIGHT
Value: TypeAlias = str | float | tuple[float, float] | carla.Location


@dataclass(frozen=True)
class Placement:
    """A route, and the parameters of the scenario on it."""

    waypoints: list[carla.Waypoint]
    """The route's waypoints, two metres apart."""
    parameters: Mapping[str, Value] = field(default_factory=dict)
    trigger: int = 3
    """The index of the waypoint that triggers the scenario."""


class ScenarioPlacer:
    """Samples streets and junction approaches in one town."""

    def __init__(self, roads: carla.Map, rng: Random) -> None:
        self.rng = rng
        everywhere = roads.generate_waypoints(4.0)
        self._streets = [lane for lane in everywhere if not lane.is_junction]
        junctions = {lane.junction_id: lane for lane in everywhere if lane.is_junction}
        self._entries = [entry for _, lane in sorted(junctions.items()) for entry in junction_entries(lane)]
        # They are too rare to be found by chance.
        self._cycle_entries = [entry for entry in self._entries if _cycle_lane(entry)]

    def find(self, search: "Search") -> Placement | None:
        return next(filter(None, (search(self) for _ in range(TRIES))), None)

    def street(self, length_m: float) -> list[carla.Waypoint] | None:
        waypoints = trace(self.rng.choice(self._streets), length_m, to_junction=True)
        return waypoints if len(waypoints) > length_m / 2 else None

    def approach(
        self, signal: str | None, turns: tuple[Direction, ...], has_cycle_lane: bool = False
    ) -> Placement | None:
        """Samples a route up to a junction and through it.

        `signal` is a landmark's type, "" for no light, None for any.
        """
        if not (entries := self._cycle_entries if has_cycle_lane else self._entries):
            return None
        entry = self.rng.choice(entries)
        before = trace(entry, -self.rng.uniform(25, 70), to_junction=True)[::-1]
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
        after = trace(beyond[-1], self.rng.uniform(25, 45), to_junction=True)
        return Placement(before + beyond[1:] + after[1:]) if len(after) > 8 else None

    def onwards(self, waypoints: list[carla.Waypoint], length_m: float) -> list[carla.Waypoint]:
        """Extends the waypoints by `length_m`, taking random turns."""
        waypoints = list(waypoints)
        for _ in range(round(length_m / 2)):
            if not (options := waypoints[-1].next(2.0)):
                break
            waypoints.append(self.rng.choice(options))
        return waypoints

    def over_a_lane(self, waypoints: list[carla.Waypoint], length_m: float) -> list[carla.Waypoint]:
        """Returns the same route, but begun in the next lane if there is one."""
        count = round(length_m / 2)
        if any(lane.is_junction for lane in waypoints[: count + 16]) or len(waypoints) < count + 16:
            return waypoints
        others = [
            lane for lane in lanes_across(waypoints[0]) if abs(lane.lane_id - waypoints[0].lane_id) in (1, 2)
        ]
        start = trace(self.rng.choice(others), length_m, to_junction=True) if others else []
        return start[:count] + waypoints[count + 10 :] if len(start) >= count else waypoints


Search = Callable[[ScenarioPlacer], Placement | None]
FlowParameters = Callable[[Random, carla.Location, carla.Location], dict[str, Value]]
"""Gets the start and the end of a flow."""


def _turn(entry: carla.Waypoint, beyond: carla.Waypoint) -> Direction:
    return Direction.of_turn(-turn_deg(entry, beyond) / 57.3)


def _cycle_lane(lane: carla.Waypoint) -> carla.Waypoint | None:
    beside = lane
    while beside and beside.lane_type != carla.LaneType.Biking:
        beside = beside.get_right_lane()
    return beside


def on_street(lanes: str, parameters: Callable[[Random], dict[str, Value]], length_m: float = 90) -> Search:
    """Makes a search for a street.

    `lanes` is `one` each way, `several` with the ego in the outermost, `inner` of several, or `outer`.
    """

    def search(placer: ScenarioPlacer) -> Placement | None:
        if not (waypoints := placer.street(length_m)):
            return None
        own = lanes_across(waypoints[0])
        is_outer = own[-1].lane_id == waypoints[0].lane_id
        fits = {
            "one": len(own) == 1 and bool(lanes_across(waypoints[0], oncoming=True)),
            "several": len(own) > 1 and is_outer,
            "inner": not is_outer,
            "outer": is_outer,
            "any": True,
        }
        return Placement(placer.onwards(waypoints, 40), parameters(placer.rng)) if fits[lanes] else None

    return search


def at_junction(
    signal: str | None,
    turns: tuple[Direction, ...] = (LEFT, RIGHT, STRAIGHT),
    parameters: Callable[[Random], dict[str, Value]] = lambda _: {},
) -> Search:
    def search(placer: ScenarioPlacer) -> Placement | None:
        placement = placer.approach(signal, turns)
        return placement and Placement(placement.waypoints, parameters(placer.rng))

    return search


def at_merge(parameters: FlowParameters, widest_deg: float = 180) -> Search:
    """Makes a search for a place where another road leads into the ego's exit.

    The two roads meet at `widest_deg` or less, so a small angle finds a ramp.
    """

    def search(placer: ScenarioPlacer) -> Placement | None:
        if not (placement := placer.approach("", (RIGHT, STRAIGHT))):
            return None
        inside = next((index for index, lane in enumerate(placement.waypoints) if lane.is_junction), 0)
        others = junction_entries(placement.waypoints[inside]) if inside else []
        own = placement.waypoints[inside - 1]
        others = [e for e in others if e.road_id != own.road_id and abs(turn_deg(own, e)) <= widest_deg]
        if not others:
            return None
        entry, end = placer.rng.choice(others), placement.waypoints[-1].transform.location
        start, joined = trace(entry, -50)[-1], towards(entry, end)
        is_direct = len(joined) < len(placement.waypoints) - inside + 15 and _turn(entry, joined[-1]) != LEFT
        if not is_direct or joined[-1].transform.location.distance(end) > 2:
            return None
        return Placement(placement.waypoints, parameters(placer.rng, start.transform.location, end))

    return search


def across_flow(
    signal: str | None, heading_deg: float, parameters: FlowParameters, of_cyclists: bool = False
) -> Search:
    """Makes a search for a left turn across a lane that runs straight through the junction.

    `heading_deg` is that lane's, to the right of the ego's. Cyclists start on the cycle lane beside it.
    """

    def search(placer: ScenarioPlacer) -> Placement | None:
        if not (placement := placer.approach(signal, (LEFT,), of_cyclists)):
            return None
        if not (inside := next((lane for lane in placement.waypoints if lane.is_junction), None)):
            return None
        for entry, beyond in junction_crossings(inside):
            is_its_arm = abs(math.remainder(turn_deg(inside, entry) - heading_deg, 360)) < 30
            before, after = trace(entry, -45, to_junction=True), trace(beyond, 30)
            start = _cycle_lane(before[-1]) if of_cyclists else before[-1]
            if (
                start
                and is_its_arm
                and _turn(entry, beyond) == STRAIGHT
                and min(len(before), len(after)) > 10
            ):
                ends = start.transform.location, after[-1].transform.location
                return Placement(placement.waypoints, parameters(placer.rng, *ends))
        return None

    return search


def before_exit(parameters: FlowParameters) -> Search:
    """Makes a search for a right exit, with the ego a lane away from it. The flow takes that exit."""

    def search(placer: ScenarioPlacer) -> Placement | None:
        if not (placement := placer.approach("", (RIGHT, STRAIGHT))):
            return None
        lanes = placement.waypoints
        if lanes_across(lanes[0])[-1].lane_id != lanes[0].lane_id:
            return None
        if (changed := placer.over_a_lane(lanes, 14)) is lanes:
            return None
        ends = trace(lanes[0], -25)[-1].transform.location, lanes[-1].transform.location
        return Placement(changed, parameters(placer.rng, *ends), trigger=1)

    return search


def changing_lane(placer: ScenarioPlacer) -> Placement | None:
    if not (waypoints := placer.street(70)):
        return None
    waypoints = placer.onwards(waypoints, 70)
    changed = placer.over_a_lane(waypoints, placer.rng.uniform(12, 34))
    return None if changed is waypoints else Placement(changed)
