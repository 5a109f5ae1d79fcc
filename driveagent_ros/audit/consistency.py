"""Whether a decision's plan does what its words say, and whether the car did what the plan says."""

from collections.abc import Sequence

import numpy as np

from driveagent_ros.audit.claims import Reading
from driveagent_ros.audit.logged_drive import LoggedDrive
from driveagent_ros.core.actions import STEP_S, Direction, Speed
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.trajectory import from_the_car, positions_at
from driveagent_ros.runlog.schema import DecisionLine

STANDING_MPS = 0.5
CHANGE_MPS = 0.5
CRAWL_MPS = 3.0
SIDEWAYS_M = 1.0
# A plan is judged over the time that it was in force, if that is at least this long.
MIN_TENURE_S = 0.3
OFF_M, OFF_MPS = 1.0, 2.0
LEAST_BRAKING_MPS2, LEAST_START_MPS2 = 2.0, 0.3


def planned_speeds_mps(decision: DecisionLine) -> np.ndarray:
    """A trajectory's speed over each half second, which is long enough for jitter to be no speed."""
    assert decision.trajectory
    horizon_s = from_the_car(decision.trajectory)[-1, 0]
    times_s = np.linspace(0, horizon_s, max(round(horizon_s / 0.5), 1) + 1)
    return np.asarray(
        np.hypot(*np.diff(positions_at(tuple(decision.trajectory), times_s), axis=0).T) / times_s[1]
    )


def token_at(decision: DecisionLine, frame: int) -> str | None:
    step = int((frame - decision.frame) * TICK_S // STEP_S)
    return decision.plan[step][0] if decision.plan and step < len(decision.plan) else None


def means_to_go(decision: DecisionLine) -> bool:
    """Whether a standing car would set off."""
    if decision.trajectory:
        return bool(planned_speeds_mps(decision)[:2].max() > STANDING_MPS)
    return token_at(decision, decision.frame) == Speed.ACCELERATE


def holds_back(decision: DecisionLine) -> bool:
    """Whether the plan starts by slowing or stopping."""
    if decision.trajectory:
        return bool(
            planned_speeds_mps(decision)[:4].min() < max(decision.speed_mps - CHANGE_MPS, STANDING_MPS)
        )
    return token_at(decision, decision.frame) in (Speed.STOP, Speed.DECELERATE)


def contradiction(decision: DecisionLine, readings: Sequence[Reading]) -> str | None:
    """How the plan goes against the words. Words that state several intents need to fit only one."""
    if not (decision.plan or decision.trajectory):
        return None
    speeds = [each.speed for each in readings if each.speed]
    if speeds and not set(speeds) & _fitting_speed_words(decision):
        does = "does not slow down" if speeds[-1] in ("stop", "slow down") else "stops"
        return f"It said that it would {speeds[-1]}, and its plan {does}."
    said, planned = {str(each.direction) for each in readings} & {"left", "right"}, _sides(decision)
    if said and planned and not said & planned:
        return f"It said that it would go {min(said)}, and its plan goes {min(planned)}."
    return None


def deviation(drive: LoggedDrive, decision: DecisionLine, first: int, last: int) -> str | None:
    """How the car's motion went against a plan that was in force from one frame to another."""
    span_s, before_mps, after_mps = (last - first) * TICK_S, drive.speeds_mps[first], drive.speeds_mps[last]
    if span_s < MIN_TENURE_S:
        return None
    went = f"the car went from {before_mps * 3.6:.0f} to {after_mps * 3.6:.0f} km/h in {span_s:.1f} s"
    if decision.trajectory:
        times_s = (last - decision.frame + np.array([-1, 0])) * TICK_S
        if times_s[1] > decision.trajectory[-1][0]:
            return None
        earlier_m, wanted_m = positions_at(tuple(decision.trajectory), times_s) @ (1, 1j)
        off_m = abs(drive.to_ego(drive.places_m[last], decision.frame) - wanted_m)
        if abs((wanted_mps := abs(wanted_m - earlier_m) / TICK_S) - after_mps) > OFF_MPS:
            return f"The trajectory asked for {wanted_mps * 3.6:.0f} km/h, and {went}."
        return (
            f"The car was {off_m:.1f} m from its trajectory after {span_s:.1f} s." if off_m > OFF_M else None
        )
    token = token_at(decision, first)
    if token != token_at(decision, last - 1):
        return None
    gain_mps2 = (after_mps - before_mps) / span_s
    is_off = {
        Speed.STOP: after_mps > CRAWL_MPS and gain_mps2 > -LEAST_BRAKING_MPS2,
        Speed.DECELERATE: after_mps > CRAWL_MPS and gain_mps2 > 0,
        Speed.KEEP: gain_mps2 > LEAST_BRAKING_MPS2,
        Speed.ACCELERATE: after_mps < STANDING_MPS and max(before_mps, after_mps) < LEAST_START_MPS2 * span_s,
    }
    return f"The plan was {token}, and {went}." if token and is_off[Speed(token)] else None


def deviations(drive: LoggedDrive) -> dict[int, str]:
    """For each decision whose plan the car did not follow, by its frame, how."""
    spans: dict[int, tuple[int, int]] = {}
    for tick in drive.log.ticks[:-1]:
        if tick.plan_frame in drive.decisions and not tick.fallback:
            first, _ = spans.get(tick.plan_frame, (tick.frame, 0))
            spans[tick.plan_frame] = first, tick.frame + 1
    found = {frame: deviation(drive, drive.decisions[frame], *span) for frame, span in spans.items()}
    return {frame: how for frame, how in found.items() if how}


def _fitting_speed_words(decision: DecisionLine) -> set[str]:
    """The intents that the plan can be said to carry out. "Stop" fits any plan that slows, or stands."""
    is_standing = decision.speed_mps < STANDING_MPS
    if decision.trajectory:
        speeds_mps = planned_speeds_mps(decision)
        slows = speeds_mps.min() < max(
            decision.speed_mps - CHANGE_MPS, speeds_mps[0] - CHANGE_MPS, STANDING_MPS
        )
        goes = speeds_mps[-1] > STANDING_MPS or speeds_mps[:4].min() > decision.speed_mps - CHANGE_MPS > 0
    else:
        tokens = [speed for speed, _ in decision.plan or ()]
        slows = bool({Speed.STOP, Speed.DECELERATE} & {*tokens}) or (
            is_standing and not means_to_go(decision)
        )
        goes = Speed.ACCELERATE in tokens if is_standing else tokens[0] != Speed.STOP
    return {*(("stop", "slow down") if slows else ()), *(("keep speed", "speed up") if goes else ())}


def _sides(decision: DecisionLine) -> set[str]:
    if decision.trajectory:
        lefts_m = [y_m for _, _, y_m in decision.trajectory]
        return {
            side for side, far_m in (("left", max(lefts_m)), ("right", -min(lefts_m))) if far_m > SIDEWAYS_M
        }
    return {Direction(way).side for _, way in decision.plan or ()} - {"straight"}
