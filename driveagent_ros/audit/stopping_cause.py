"""Why the car did not stop for a hazard.

It asks in turn whether the hazard could be seen, whether the driver named it, whether a plan answered it by
the last chance to stop, and whether the car followed that plan.
"""

from functools import partial

import numpy as np

from driveagent_ros.audit import consistency
from driveagent_ros.audit.evidence import LOOK_BACK, Evidence, clock
from driveagent_ros.audit.logged_drive import LoggedDrive
from driveagent_ros.audit.surroundings import Surroundings, Thing
from driveagent_ros.core import vehicle
from driveagent_ros.core.actions import Speed
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.trajectory import positions_at
from driveagent_ros.runlog.audit_schema import Cause
from driveagent_ros.runlog.schema import DecisionLine

CLEARANCE_M = 0.2
# A trajectory that ends this little past the place still counts as meant to stop there.
OVERSHOOT_M = 1.0
HARD_BRAKE = 0.7
_STEP_MPS = 0.1
_SPEEDS_MPS = np.arange(0, 60, _STEP_MPS)
_BRAKING_M = np.cumsum(
    [
        _STEP_MPS * each / (vehicle.brake_mps2(each) + vehicle.drag_mps2(each, 0))
        for each in _SPEEDS_MPS.tolist()
    ]
)


def cause_of_not_stopping(evidence: Evidence, hazard: Thing, end: int) -> Cause:
    """The cause of not having stopped short of where the car was at the frame `end`."""
    drive, name = evidence.drive, hazard.name
    chance = last_chance(drive, end)
    sightings = [f for f in evidence.asked(chance - LOOK_BACK, chance) if _shows(evidence.around, f, hazard)]
    words = evidence.words(chance - LOOK_BACK, chance)
    namings = [frame for frame, said in words.items() if hazard.id in said.named_ids]
    is_read = bool(sightings) and all(frame in words and words[frame].is_readable for frame in sightings)
    onset = _onset(drive, chance, end)
    cause = partial(
        Cause,
        hazard=name,
        hazard_id=hazard.id,
        seen=bool(sightings),
        named=True if namings else False if is_read else None,
        answered=onset is not None and onset <= chance,
    )
    deadline = f"The last chance to stop was at {clock(chance)}.{_latency_note(drive, end)}"
    if onset is not None and onset <= chance:
        planned = f"From {clock(onset)} the plan was to stop for the {name}"
        in_force = {tick.plan_frame for tick in drive.log.ticks[onset:end]}
        if off := [how for frame, how in evidence.deviations.items() if frame in in_force]:
            return cause(stage="not followed", frame=onset, text=f"{planned}. {off[0]}", followed=False)
        text = f"{planned}, but it braked too gently or let go. {deadline}"
        return cause(stage="too late", frame=onset, text=text, followed=True)
    if not sightings:
        first = next((f for f in range(chance, end + 1) if _shows(evidence.around, f, hazard)), None)
        when = (
            "never came into view" if first is None else f"was in view at no decision before {clock(first)}"
        )
        return cause(stage="not visible", frame=chance, text=f"The {name} {when}. {deadline}")
    decider = _awaited(drive, chance, end) if onset is None else drive.in_force(onset)
    if decider and decider.frame <= chance:
        when = "only after the event" if onset is None else f"only from {clock(onset)}"
        text = f"At {clock(decider.frame)} the driver planned a stop for the {name}, which applied {when}."
        return cause(stage="too late", frame=decider.frame, text=f"{text} {deadline}")
    in_view = f"The {name} was in view by {clock(sightings[0])}"
    if is_read and not namings:
        errors = [each for said in words.values() for each in said.false_claims]
        errors = [each for each in errors if each.claim.kind in (hazard.kind, "anything")]
        how = f"was misread. {errors[-1].in_words}" if errors else "was not named."
        return cause(stage="not named", frame=sightings[-1], text=f"{in_view}, and {how} {deadline}")
    for frame, said in words.items():
        if said.contradiction and frame >= min(namings, default=0):
            return cause(stage="said otherwise", frame=frame, text=f"{in_view}. {said.contradiction}")
    if (tried := onset or (decider.frame if decider else None)) is None:
        text = f"{in_view}, and the driver did not try to stop. {deadline}"
        return cause(stage="not answered", frame=sightings[-1], text=text)
    text = f"{in_view}, and the driver chose to stop only at {clock(tried)}. {deadline}"
    return cause(stage="too late", frame=sightings[-1], text=text)


def last_chance(drive: LoggedDrive, end: int) -> int:
    """The last frame from which full braking would have stopped the car short of where it was at `end`."""
    speeds_mps = drive.speeds_mps[: end + 1]
    # Brakes act a tick after they are asked for.
    rest_m = drive.driven_m[: end + 1] + speeds_mps * TICK_S + np.interp(speeds_mps, _SPEEDS_MPS, _BRAKING_M)
    return int(np.flatnonzero(rest_m < drive.driven_m[end] - CLEARANCE_M).max(initial=0))


def is_stopping(drive: LoggedDrive, frame: int, end: int) -> bool:
    """Whether what drove the car at a frame was meant to stop it short of where it was at `end`."""
    tick, decision = drive.log.ticks[frame], drive.in_force(frame)
    if decision is None or tick.fallback:
        return tick.brake >= HARD_BRAKE
    return _plans_stop(drive, decision, frame, end)


def _latency_note(drive: LoggedDrive, end: int) -> str:
    if not (decision := drive.in_force(end)):
        return ""
    onset = next(tick for tick in drive.log.ticks[decision.frame :] if tick.plan_frame == decision.frame)
    delay = onset.frame - decision.frame
    return f" Latency held the plan then in force back by {clock(delay)}." if delay else ""


def _awaited(drive: LoggedDrive, chance: int, end: int) -> DecisionLine | None:
    """A decision to stop that was made by `end`, and that latency kept from coming into force."""
    applied = {tick.plan_frame for tick in drive.log.ticks[: end + 1]}
    late = (each for frame, each in drive.decisions.items() if frame <= end and frame not in applied)
    return next(
        (
            each
            for each in late
            if each.frame > chance - LOOK_BACK and _plans_stop(drive, each, each.frame, end)
        ),
        None,
    )


def _plans_stop(drive: LoggedDrive, decision: DecisionLine, frame: int, end: int) -> bool:
    if not decision.trajectory:
        return consistency.token_at(decision, frame) == Speed.STOP
    points_m = positions_at(tuple(decision.trajectory), np.linspace(0, decision.trajectory[-1][0], 20))
    room_m = drive.driven_m[end] - drive.driven_m[decision.frame] + OVERSHOOT_M
    slows = consistency.planned_speeds_mps(decision)[-1] < max(
        decision.speed_mps / 2, consistency.STANDING_MPS
    )
    return bool(slows and np.hypot(*np.diff(points_m, axis=0).T).sum() < room_m)


def _onset(drive: LoggedDrive, chance: int, end: int) -> int | None:
    """The start of the first attempt to stop that went on, or began, after the last chance."""
    onset = next((frame for frame in range(chance + 1, end + 1) if is_stopping(drive, frame, end)), None)
    while onset and is_stopping(drive, onset - 1, end):
        onset -= 1
    return onset


def _shows(around: Surroundings, frame: int, hazard: Thing) -> bool:
    thing = around.things(frame).get(hazard.id)
    return bool(thing and thing.colour not in ("green", "off") and around.can_see(frame, hazard.id))
