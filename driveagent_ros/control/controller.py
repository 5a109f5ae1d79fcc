"""The controller, which turns a plan into throttle, brake and steer.

It sees the plan, the ego's own state and the lane map: no other actor and no light.
"""

import math
from collections.abc import Sequence

import numpy as np

from driveagent_ros.control.lateral import HORIZON_M, LateralPlanner, ReferencePath
from driveagent_ros.control.longitudinal import (
    LongitudinalController,
    SpeedState,
    curve_speeds_mps,
    next_speed_state,
)
from driveagent_ros.control.tracking import TimedPath, TrajectoryTracker
from driveagent_ros.core import vehicle
from driveagent_ros.core.actions import STEP_S, Direction, Speed, Step, is_sprint, may_roll_to_line
from driveagent_ros.core.clock import TICK_S, delay_ticks, ticks
from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.messages import Control, EgoState, EpisodeInfo, PlanMessage, Tick

LOOKAHEAD_M, LOOKAHEAD_S = 2.5, 0.45
LOOKAHEAD_RANGE_M = (3.5, 14.0)
PREVIEW_STEP_S = 0.25


class Controller:
    """Executes the latest plan whose latency has passed, be it meta-actions or a trajectory."""

    def __init__(self, briefing: EpisodeInfo) -> None:
        self._latency = briefing.latency
        self._lanes = LaneMap(briefing.lanes, briefing.stop_lines)
        self._lateral_planner = LateralPlanner(self._lanes, briefing.route)
        self._pedals = LongitudinalController()
        self._tracker = TrajectoryTracker()
        self._timed_path: TimedPath | None = None
        self._asked_at: dict[int, EgoState] = {}
        """The ego's state at each frame whose plan has yet to come into force."""
        self._held: dict[int, PlanMessage] = {}
        self._in_force: PlanMessage | None = None

    def accept(self, message: PlanMessage) -> None:
        if self._in_force is None or message.frame > self._in_force.frame:
            self._held.setdefault(message.frame, message)

    def awaits_plan(self, tick: Tick) -> bool:
        return tick.decision_due and self._latency != "realtime" and tick.frame not in self._held

    def step(self, tick: Tick) -> Control:
        """Returns this tick's control. Call it once for each tick."""
        if tick.decision_due:
            self._asked_at[tick.frame] = tick.ego
        is_new = self._release(tick.frame)
        ego, message = tick.ego, self._in_force
        if message and is_new:
            decided_at = self._asked_at.get(message.frame, ego)
            self._timed_path = TimedPath(message.trajectory, decided_at) if message.trajectory else None
            self._asked_at = {
                frame: state for frame, state in self._asked_at.items() if frame > message.frame
            }
        if message and self._timed_path:
            return self._track(tick, self._timed_path, message.frame, is_new)
        steps: Sequence[Step] = ()
        sprints = False
        if message and message.plan:
            steps = message.plan[(tick.frame - message.frame) // ticks(STEP_S) :]
            sprints = is_sprint(message.plan)
        directions = [step.direction for step in steps] or [Direction.STRAIGHT]
        reference = self._lateral_planner.update(ego, directions, ego.speed_mps * TICK_S, sprints)
        if steps:
            token, curve_mps = (
                steps[0].speed,
                float(curve_speeds_mps(reference.path, reference.along_m, sprints)),
            )
            line_m = to_stop_line_m(self._lanes, reference) if may_roll_to_line(steps) else math.inf
            throttle, brake = self._pedals.update(
                token, sprints, ego.speed_mps, ego.speed_limit_mps, curve_mps, line_m
            )
        else:
            throttle, brake = self._pedals.halt()
        return Control(
            episode=tick.episode,
            frame=tick.frame,
            throttle=throttle,
            steer=pure_pursuit_steer(reference, ego.position_m[:2], ego.yaw_rad, ego.speed_mps),
            brake=brake,
            manoeuvre=self._lateral_planner.manoeuvre,
            fallback=None if steps else "stale plan" if message and message.plan else "no plan",
            plan_frame=message.frame if message else None,
            path_m=self._preview(reference, ego, steps, sprints) if is_new else (),
        )

    def _track(self, tick: Tick, timed_path: TimedPath, plan_frame: int, is_new: bool) -> Control:
        time_s = (tick.frame - plan_frame) * TICK_S
        is_stale = time_s > timed_path.horizon_s - TICK_S / 2
        throttle, steer, brake = self._tracker.step(timed_path, time_s, tick.ego)
        return Control(
            episode=tick.episode,
            frame=tick.frame,
            throttle=0.0 if is_stale else throttle,
            steer=steer,
            brake=1.0 if is_stale else brake,
            fallback="stale plan" if is_stale else None,
            plan_frame=plan_frame,
            path_m=timed_path.preview() if is_new else (),
        )

    def _release(self, frame: int) -> bool:
        due = [f for f, held in self._held.items() if f + delay_ticks(self._latency, held.latency_s) <= frame]
        if due:
            self._in_force = self._held[max(due)]
            self._held = {f: held for f, held in self._held.items() if f > max(due)}
        return bool(due)

    def _preview(
        self, reference: ReferencePath, ego: EgoState, steps: Sequence[Step], sprints: bool
    ) -> tuple[tuple[float, float, Speed], ...]:
        """Predicts the plan's path along the lanes chosen so far.

        A lane change in a later step is not shown.
        """
        curves_mps = curve_speeds_mps(
            reference.path, reference.along_m + np.arange(HORIZON_M), sprints
        ).tolist()
        line_m, limit_mps = to_stop_line_m(self._lanes, reference), ego.speed_limit_mps
        per_step = round(STEP_S / PREVIEW_STEP_S)
        tokens = [token for token, _ in steps for _ in range(per_step)]
        speed_state, ahead_m, aheads_m = SpeedState(ego.speed_mps), 0.0, []
        for number, token in enumerate(tokens):
            aheads_m.append(ahead_m)
            curve_mps = curves_mps[min(int(ahead_m), len(curves_mps) - 1)]
            to_go_m = line_m - ahead_m if may_roll_to_line(steps[number // per_step :]) else math.inf
            speed_state = next_speed_state(
                speed_state, token, limit_mps, curve_mps, to_go_m, PREVIEW_STEP_S, sprints
            )
            ahead_m += speed_state.speed_mps * PREVIEW_STEP_S
        points_m = reference.path.at(
            np.add(reference.along_m, aheads_m), list(map(reference.left_m, aheads_m))
        )
        return tuple(
            (x_m, y_m, token) for (x_m, y_m), token in zip(points_m.round(2).tolist(), tokens, strict=True)
        )


def to_stop_line_m(lanes: LaneMap, reference: ReferencePath) -> float:
    """The distance from the front bumper to the next stop line, or infinity."""
    start_m = -reference.along_m
    for track in reference.tracks:
        for line in () if track.backwards else lanes.stop_lines.get(track.lane_id, ()):
            if start_m + line.along_m > 0:
                return start_m + line.along_m - vehicle.HALF_LENGTH_M
        start_m += lanes.line(track).length_m
    return math.inf


def pure_pursuit_steer(
    reference: ReferencePath, position_m: tuple[float, float], yaw_rad: float, speed_mps: float
) -> float:
    """Pure pursuit from the rear axle."""
    reach_m = min(max(LOOKAHEAD_M + LOOKAHEAD_S * speed_mps, LOOKAHEAD_RANGE_M[0]), LOOKAHEAD_RANGE_M[1])
    ahead_m = reach_m - vehicle.CENTRE_TO_REAR_AXLE_M
    x_m, y_m = (
        reference.path.at(reference.along_m + ahead_m, reference.left_m(ahead_m)) - position_m
    ).tolist()
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    forward_m, left_m = x_m * cos + y_m * sin + vehicle.CENTRE_TO_REAR_AXLE_M, y_m * cos - x_m * sin
    curvature_per_m = 2 * left_m / max(forward_m**2 + left_m**2, 1e-6)
    # Alone it straightens up before a bend has ended, which swings the nose into the next lane.
    rear_m = reference.along_m - vehicle.CENTRE_TO_REAR_AXLE_M
    behind_rad, rear_rad, ahead_rad = reference.path.yaw_rad((rear_m - 2, rear_m, rear_m + reach_m)).tolist()
    here_per_m, ahead_per_m = (rear_rad - behind_rad) / 2, (ahead_rad - rear_rad) / reach_m
    if abs(here_per_m) > abs(ahead_per_m) and here_per_m * ahead_per_m > 0:
        curvature_per_m += min(here_per_m - ahead_per_m, ahead_per_m, key=abs)
    return -vehicle.steer_for(curvature_per_m)
