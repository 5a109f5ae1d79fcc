"""The ceiling: it reads simulator truth, and speaks the same vocabulary as the model."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from driveagent_ros.control.speed import Pace, bend_speeds_mps
from driveagent_ros.control.wayfinder import SHORTEST_CHANGE_M, sideways_per_m
from driveagent_ros.core.actions import STEP_S, STEPS, Direction, Speed, make_plan
from driveagent_ros.core.lanes import LaneMap, StopLine
from driveagent_ros.core.messages import Briefing, EgoState, Frame, Thought, TrueActor, Truth
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.vehicle import HALF_LENGTH_M, braking_distance_m
from driveagent_ros.policies.directions import directions, lane_change
from driveagent_ros.policies.gaps import lane_occupant
from driveagent_ros.policies.hazards import DT_S, find_hazards
from driveagent_ros.policies.itinerary import SIGHT_M, Itinerary, Stretch
from driveagent_ros.policies.pacing import AT_LINE_M, STANDING_MPS, Road, State

FORECAST_HOLD_S = 1.0
OTHER_LEVEL_M = 4.0
ROOM_PER_CHANGE_M = SHORTEST_CHANGE_M + 2 * HALF_LENGTH_M


class Expert(Policy):
    needs_truth = True

    def begin(self, briefing: Briefing) -> None:
        self._lanes = LaneMap(briefing.lanes, briefing.stop_lines)
        self._hold_s = min(briefing.decide_every_s, STEP_S)
        self._itinerary = Itinerary(self._lanes, briefing.route)
        self._served_signs: set[int] = set()
        self._pace = Pace(0.0)

    def decide(self, frame: Frame) -> Thought:
        assert frame.truth is not None
        tick, ego = frame.tick, frame.tick.ego
        actors = [actor for actor in frame.truth.actors if _on_same_level(actor, ego)]
        stretch, occupant = self._itinerary.update(tick), None
        side = lane_change(tick, self._lanes)
        if side and (target := self._itinerary.beside(stretch, side, tick)):
            occupant = lane_occupant(target, ego.speed_mps, actors)
            stretch = stretch if occupant else target
        road, signal = self._survey(stretch, frame.truth, actors)
        if occupant:
            room_m = ROOM_PER_CHANGE_M * abs(tick.navigation.lanes_left_of_route)
            last_chance_m = self._itinerary.missed_exit_m(stretch, tick.navigation.turn) - room_m
            road = replace(road, seeks_gap=True, last_chance_m=last_chance_m)
        speeds, travelled_m = self._pace_out(road, ego.speed_mps)
        ways = [Direction.STRAIGHT] * STEPS if occupant else directions(tick, self._lanes, travelled_m)
        return Thought(plan=make_plan(speeds, ways), text=_explain(road, signal, occupant, speeds[0]))

    def _pace_out(self, road: Road, speed_mps: float) -> tuple[list[Speed], list[float]]:
        """Each step's token, and how far the car will have gone when that step starts."""
        state = State(0.0, 0.0, self._pace._replace(speed_mps=speed_mps))
        tokens, travelled_m = [], []
        for step in range(STEPS):
            travelled_m.append(state.ahead_m)
            for part in range(round(STEP_S / FORECAST_HOLD_S)):
                token = road.choose(state, FORECAST_HOLD_S if step or part else self._hold_s)
                if not part:
                    tokens.append(token)
                if not (step or part):
                    self._pace = road.advance(state, token).pace
                for _ in range(round(FORECAST_HOLD_S / DT_S)):
                    state = road.advance(state, token)
        return tokens, travelled_m

    def _survey(self, stretch: Stretch, truth: Truth, actors: Sequence[TrueActor]) -> tuple[Road, str]:
        ego, path = truth.ego, stretch.path
        ahead_m = np.arange(0.0, SIGHT_M)
        aside_m = np.maximum(abs(stretch.left_m) - sideways_per_m(ego.speed_mps) * ahead_m, 0.0)
        points_m = path.at(stretch.along_m + ahead_m, np.copysign(aside_m, stretch.left_m))
        hazards = find_hazards(points_m, path.yaw_rad(stretch.along_m + ahead_m), actors, self._lanes)
        lines = [(at_m - HALF_LENGTH_M, line) for at_m, line in self._itinerary.stop_lines(stretch)]
        self._served_signs &= {line.signal_id for _, line in lines}
        closed = [(to_go_m, why) for to_go_m, line in lines if (why := self._closed(line, to_go_m, truth))]
        closed_m, signal = closed[0] if closed else (math.inf, "")
        bends_mps = bend_speeds_mps(path, stretch.along_m, SIGHT_M).tolist()
        lines_m = [to_go_m for to_go_m, _ in lines]
        return Road(ego.speed_limit_mps, bends_mps, lines_m, closed_m, hazards), signal

    def _closed(self, line: StopLine, ahead_m: float, truth: Truth) -> str | None:
        speed_mps = truth.ego.speed_mps
        if line.is_light:
            colour = truth.lights.get(line.signal_id)
            can_stop = braking_distance_m(speed_mps) < ahead_m + HALF_LENGTH_M - 0.7
            return f"{colour} light" if colour in ("red", "yellow") and can_stop else None
        if speed_mps < STANDING_MPS / 2 and ahead_m < AT_LINE_M:
            self._served_signs.add(line.signal_id)
        return None if line.signal_id in self._served_signs else "stop sign"


def _on_same_level(actor: TrueActor, ego: EgoState) -> bool:
    slope_m = 0.1 * math.dist(actor.centre_m[:2], ego.position_m[:2])
    return abs(actor.centre_m[2] - ego.position_m[2]) < OTHER_LEVEL_M + slope_m


def _explain(road: Road, signal: str, occupant: TrueActor | None, token: Speed) -> str:
    notes = []
    if road.hazards.leaders:
        leader = min(road.hazards.leaders, key=lambda leader: leader.ahead_m)
        notes.append(f"a {leader.label} is {max(leader.ahead_m + 2, 0):.0f} m ahead")
    if signal:
        notes.append(f"a {signal} is {max(road.closed_m, 0):.0f} m ahead")
    if road.hazards.crosser:
        notes.append(f"a {road.hazards.crosser} may cross the path")
    if occupant:
        notes.append(f"a {occupant.label} leaves no room in the next lane")
    return f"{token.value}: {'; '.join(notes) or 'the road is clear'}."
