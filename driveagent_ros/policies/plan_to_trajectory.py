"""`--output trajectory` for a policy that thinks in meta-actions: the drive that its plan would give."""

import cmath
import math
from dataclasses import replace

from driveagent_ros.control.controller import pure_pursuit_steer, to_stop_line_m
from driveagent_ros.control.lateral import LateralPlanner, ReferencePath
from driveagent_ros.control.longitudinal import SpeedState, curve_speeds_mps, next_speed_state
from driveagent_ros.core import vehicle
from driveagent_ros.core.actions import STEP_S, Direction, Plan, is_sprint, may_roll_to_line
from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.messages import EgoState, EpisodeInfo, Frame
from driveagent_ros.core.trajectory import Trajectory

HORIZON_S, WAYPOINT_STEP_S = 4.0, 0.1
# The lateral planner has to see the car at least this often.
FOLLOW_STEP_M = 1.0


class PlanToTrajectory:
    """Keeps the state that the controller would have, had it been given the plans."""

    def __init__(self, briefing: EpisodeInfo) -> None:
        self._lanes = LaneMap(briefing.lanes, briefing.stop_lines)
        self._lateral_planner = LateralPlanner(self._lanes, briefing.route)
        self._speed_state = SpeedState(0.0)
        self._last: tuple[EgoState, Plan] | None = None

    def with_manoeuvre(self, frame: Frame) -> Frame:
        """The frame with the manoeuvre that the last plans began. Call it before each decision."""
        if not self._last:
            return frame
        (before, plan), ego = self._last, frame.tick.ego
        moved_m = math.dist(before.position_m, ego.position_m)
        steps = max(math.ceil(moved_m / FOLLOW_STEP_M), 1)
        for share in (step / steps for step in range(1, steps + 1)):
            position_m = tuple(
                a + share * (b - a) for a, b in zip(before.position_m, ego.position_m, strict=True)
            )
            between = ego.model_copy(update={"position_m": position_m})
            self._lateral_planner.update(between, _directions(plan), moved_m / steps, is_sprint(plan))
        return replace(
            frame, tick=frame.tick.model_copy(update={"manoeuvre": self._lateral_planner.manoeuvre})
        )

    def convert(self, plan: Plan, ego: EgoState) -> Trajectory:
        """A lane change in a later step is left to a later decision."""
        self._last, sprints = (ego, plan), is_sprint(plan)
        reference = self._lateral_planner.update(ego, _directions(plan), 0.0, sprints)
        state = self._speed_state._replace(speed_mps=ego.speed_mps)
        origin_m, to_ego = complex(*ego.position_m[:2]), cmath.rect(1.0, -ego.yaw_rad)
        at_m, yaw_rad, waypoints = origin_m, ego.yaw_rad, []
        for step in range(round(HORIZON_S / WAYPOINT_STEP_S)):
            steps = plan[int(step * WAYPOINT_STEP_S / STEP_S) :]
            token, before_mps = steps[0].speed, state.speed_mps
            curve_mps = float(curve_speeds_mps(reference.path, reference.along_m, sprints))
            line_m = to_stop_line_m(self._lanes, reference) if may_roll_to_line(steps) else math.inf
            state = next_speed_state(
                state, token, ego.speed_limit_mps, curve_mps, line_m, WAYPOINT_STEP_S, sprints
            )
            if not step:
                self._speed_state = state
            if step_m := (before_mps + state.speed_mps) / 2 * WAYPOINT_STEP_S:
                steer = pure_pursuit_steer(reference, (at_m.real, at_m.imag), yaw_rad, before_mps)
                slip_rad = -vehicle.SLIP_RAD_PER_STEER * steer
                turn_rad = step_m * math.sin(slip_rad) / vehicle.CENTRE_TO_REAR_AXLE_M
                at_m += cmath.rect(step_m, yaw_rad + slip_rad + turn_rad / 2)
                yaw_rad += turn_rad
                reference = _moved(reference, at_m, step_m)
            ahead_m = (at_m - origin_m) * to_ego
            waypoints.append(
                (round((step + 1) * WAYPOINT_STEP_S, 2), round(ahead_m.real, 3), round(ahead_m.imag, 3))
            )
        return tuple(waypoints)


def _directions(plan: Plan) -> list[Direction]:
    return [step.direction for step in plan]


def _moved(reference: ReferencePath, to_m: complex, by_m: float) -> ReferencePath:
    along_m, _ = reference.path.project(to_m.real, to_m.imag, reference.along_m + by_m, 3.0)
    return reference._replace(along_m=along_m, offset_m=reference.left_m(by_m) - reference.shift_m)
