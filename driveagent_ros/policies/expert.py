"""The ceiling: it reads simulator truth, and speaks the same vocabulary as the model."""

import math

import numpy as np

from driveagent_ros.control.speed import Pace, bend_speeds_mps
from driveagent_ros.core.actions import STEP_S, STEPS, Speed, Step
from driveagent_ros.core.lanes import LaneMap, StopLine, Track
from driveagent_ros.core.messages import Briefing, EgoState, Frame, Thought, Truth
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.vehicle import HALF_LENGTH_M, braking_distance_m
from driveagent_ros.policies.directions import directions
from driveagent_ros.policies.hazards import DT_S, find_hazards
from driveagent_ros.policies.pacing import AT_LINE_M, STANDING_MPS, Road, State

SIGHT_M = 90.0
REJOIN_M = 12.0
FORECAST_HOLD_S = 1.0
OTHER_LEVEL_M = 4.0


class Expert(Policy):
    needs_truth = True

    def begin(self, briefing: Briefing) -> None:
        self._lanes = LaneMap(briefing.lanes, briefing.stop_lines)
        self._hold_s = min(briefing.decide_every_s, STEP_S)
        self._route = _forwards_only(briefing)
        self._along_m = 0.0
        self._lines = _lines_on(self._route, briefing, self._lanes)
        self._served_m = -math.inf
        self._pace = Pace(0.0)

    def decide(self, frame: Frame) -> Thought:
        assert frame.truth is not None
        tick = frame.tick
        road, signal = self._survey(tick.ego, frame.truth)
        state = State(0.0, 0.0, self._pace._replace(speed_mps=tick.ego.speed_mps))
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
        plan = list(map(Step, tokens, directions(tick, self._lanes, travelled_m)))
        return Thought(plan=plan, text=_explain(road, signal, tokens[0]))

    def _survey(self, ego: EgoState, truth: Truth) -> tuple[Road, str]:
        self._along_m, left_m = self._route.project(*ego.position_m[:2], self._along_m, 60.0)
        ahead_m = np.arange(0.0, SIGHT_M)
        points_m = self._route.at(self._along_m + ahead_m, left_m * np.clip(1 - ahead_m / REJOIN_M, 0, 1))
        near = [
            actor
            for actor in truth.actors
            if abs(actor.centre_m[2] - ego.position_m[2])
            < OTHER_LEVEL_M + 0.1 * math.dist(actor.centre_m[:2], ego.position_m[:2])
        ]
        hazards = find_hazards(points_m, self._route.yaw_rad(self._along_m + ahead_m), near, self._lanes)
        bumper_m = self._along_m + HALF_LENGTH_M
        lines = [(at_m, line) for at_m, line in self._lines if 0 < at_m - self._along_m < SIGHT_M]
        closed = [(m, why) for m, line in lines if (why := self._closed(line, m, m - bumper_m, ego, truth))]
        closed_m, signal = closed[0] if closed else (math.inf, "")
        bends_mps = bend_speeds_mps(self._route, self._along_m, SIGHT_M).tolist()
        lines_m = [at_m - bumper_m for at_m, _ in lines]
        return Road(ego.speed_limit_mps, bends_mps, lines_m, closed_m - bumper_m, hazards), signal

    def _closed(self, line: StopLine, at_m: float, ahead_m: float, ego: EgoState, truth: Truth) -> str | None:
        if line.is_light:
            colour = truth.lights.get(line.signal_id)
            can_stop = braking_distance_m(ego.speed_mps) < ahead_m + HALF_LENGTH_M - 0.7
            return f"{colour} light" if colour in ("red", "yellow") and can_stop else None
        if ego.speed_mps < STANDING_MPS / 2 and ahead_m < AT_LINE_M:
            self._served_m = max(self._served_m, at_m)
        return "stop sign" if at_m > self._served_m + 1 else None


def _forwards_only(briefing: Briefing) -> Polyline:
    """The dense route steps back a little where its pieces meet, and sideways at a lane change."""
    kept = [briefing.route[0]]
    for point in briefing.route[1:]:
        x_m, y_m, _ = np.subtract(point.position_m, kept[-1].position_m)
        if x_m * math.cos(point.yaw_rad) + y_m * math.sin(point.yaw_rad) > 0.3:
            kept.append(point)
    return Polyline([point.position_m for point in (kept if len(kept) > 1 else briefing.route)])


def _lines_on(route: Polyline, briefing: Briefing, lanes: LaneMap) -> list[tuple[float, StopLine]]:
    """Each time that the route crosses a stop line, in order."""
    found = []
    for line in briefing.stop_lines:
        lane = lanes.line(Track(line.lane_id))
        spot_m = lane.at(line.along_m)
        near = np.flatnonzero(np.hypot(*(route.points_m - spot_m).T) < 3.0)
        for index in near[np.diff(near, prepend=-2) > 1]:
            at_m, left_m = route.project(*spot_m, route.along_m[index], 8.0)
            if abs(left_m) < 2.0 and math.cos(route.yaw_rad(at_m) - lane.yaw_rad(line.along_m)) > 0.7:
                found.append((at_m, line))
    return sorted(found, key=lambda entry: entry[0])


def _explain(road: Road, signal: str, token: Speed) -> str:
    notes = []
    if road.hazards.leaders:
        leader = min(road.hazards.leaders, key=lambda leader: leader.ahead_m)
        notes.append(f"a {leader.label} is {max(leader.ahead_m + 2, 0):.0f} m ahead")
    if signal:
        notes.append(f"a {signal} is {max(road.closed_m, 0):.0f} m ahead")
    if road.hazards.crosser:
        notes.append(f"a {road.hazards.crosser} may cross the path")
    return f"{token.value}: {'; '.join(notes) or 'the road is clear'}."
