"""Traces each of a drive's failures back to where the trouble began."""

import numpy as np

from driveagent_ros.audit.consistency import STANDING_MPS
from driveagent_ros.audit.evidence import LOOK_BACK, Evidence, clock
from driveagent_ros.audit.safety import Collision, Safety
from driveagent_ros.audit.standstill_cause import cause_of_standing, longest_standstill
from driveagent_ros.audit.stopping_cause import cause_of_not_stopping, is_stopping
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.runlog.audit_schema import Cause
from driveagent_ros.scoring.rules import FAILED_CRITERION

OFF_ROUTE_M = 1.5
# A signal is run when the bumper is this far past its line.
PAST_LINE_M = 1.0
SIGNALS = {"red_light": "traffic light", "stop_infraction": "stop sign"}
ENDINGS = ("vehicle_blocked", "route_timeout")
# These statuses end a drive with no infraction.
OUT_OF_TIME = ("TickRuntime", "Stopped early as stuck", "Time limit reached")


def causes_of(evidence: Evidence, safety: Safety) -> list[Cause]:
    log, found = evidence.drive.log, []
    for number, incident in enumerate(log.incidents):
        if incident.kind == FAILED_CRITERION:
            continue  # Where a cause can be traced, the same event is among our own criteria's too.
        frame = min(round(incident.time_s / TICK_S), evidence.drive.last)
        if number in safety.collisions:
            cause = _of_collision(evidence, safety.collisions[number])
        elif incident.kind in SIGNALS:
            cause = _of_signal(evidence, SIGNALS[incident.kind], frame)
        elif incident.kind in (*ENDINGS, "scenario_timeouts"):
            cause = _of_timeout(evidence, safety, frame)
        elif incident.kind in ("route_dev", "outside_route_lanes"):
            cause = _of_leaving(evidence, frame)
        else:
            cause = Cause(
                stage="unknown", frame=frame, text="No cause is traced for this kind of infraction."
            )
        found.append(cause.model_copy(update={"incident": number}))
    if log.summary and log.summary.record.status.endswith("Agent crashed"):
        failure = log.decisions[-1].failure if log.decisions else None
        text = failure.message if failure else "The route's notes have the exception."
        found.append(Cause(stage="crashed", frame=evidence.drive.last, text=text))
    is_out_of_time = log.summary and log.summary.record.status.endswith(OUT_OF_TIME)
    if is_out_of_time and not any(incident.kind in ENDINGS for incident in log.incidents):
        found.append(_of_timeout(evidence, safety, evidence.drive.last))
    return found


def _of_collision(evidence: Evidence, collision: Collision) -> Cause:
    frame = collision.frame
    if not (other := evidence.around.things(frame).get(collision.other_id or 0)):
        return _of_leaving(evidence, frame)
    if collision.type not in ("rear", "stopped ego"):
        return cause_of_not_stopping(evidence, other, frame)
    hit = f"The {other.name} hit the ego {'from behind' if collision.type == 'rear' else 'while it stood'}."
    cause = Cause(stage="hit by another", frame=frame, text=hit, hazard=other.name, hazard_id=other.id)
    for asked, said in evidence.words(frame - LOOK_BACK, frame).items():
        if said.invented and is_stopping(evidence.drive, asked, frame) and not evidence.around.hazards(asked):
            text = f"At {clock(asked)} the driver stopped for nothing. {said.invented.in_words} {hit}"
            return cause.model_copy(update={"stage": "invented", "frame": asked, "text": text})
    return cause


def _of_signal(evidence: Evidence, kind: str, charged: int) -> Cause:
    """The criteria charge a signal some way past its line, and the driver's last chance was before that."""
    end, signal = charged, None
    for frame in range(charged, max(charged - 2 * LOOK_BACK, -1), -1):
        own = evidence.around.own_signal(frame)
        if own and own.kind == kind and own.way_m is not None and own.way_m < evidence.drive.half_length_m:
            signal = signal or own
            has_stood = evidence.drive.speeds_mps[frame] < STANDING_MPS
            if own.way_m > -PAST_LINE_M or own.colour == "green" or has_stood:
                end = charged if has_stood or own.colour == "green" else frame
                break
    if signal is None:
        return Cause(stage="unknown", frame=charged, text=f"The {kind} is not on the route.")
    return cause_of_not_stopping(evidence, signal, end)


def _of_timeout(evidence: Evidence, safety: Safety, end: int) -> Cause:
    if not (standstill := longest_standstill(evidence.drive, end)):
        return Cause(stage="unknown", frame=end, text="The car never stood for long, and was too slow.")
    for collision in safety.collisions.values():
        if abs(collision.frame - standstill[0]) < LOOK_BACK:
            first = _of_collision(evidence, collision)
            return first.model_copy(update={"text": f"The car stood after a collision. {first.text}"})
    return cause_of_standing(evidence, *standstill)


def _of_leaving(evidence: Evidence, end: int) -> Cause:
    are_off = abs(evidence.drive.on_route_m[: end + 1, 1]) > OFF_ROUTE_M
    if not are_off.any():
        return Cause(stage="unknown", frame=end, text="The car had kept to its route.")
    left = int(np.flatnonzero(~are_off[: np.flatnonzero(are_off)[-1]]).max(initial=0))
    text = f"At {clock(left)} the car left its route."
    for frame, how in evidence.deviations.items():
        if left - LOOK_BACK // 2 <= frame <= left:
            return Cause(stage="not followed", frame=frame, text=f"{text} {how}", followed=False)
    return Cause(stage="steered off", frame=left, text=text)
