"""Why the car stood until its time ran out."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from driveagent_ros.audit import consistency
from driveagent_ros.audit.evidence import SAMPLE, Evidence, clock
from driveagent_ros.audit.logged_drive import LoggedDrive
from driveagent_ros.audit.surroundings import Surroundings, Thing
from driveagent_ros.core.clock import ticks
from driveagent_ros.runlog.audit_schema import Cause, Stage

MIN_STANDSTILL = ticks(5.0)
# A wait is needless once the way has been free for the shorter time. It is judged over at most the longer.
MIN_FREE, MAX_FREE = ticks(2.0), ticks(6.0)
OWN_LIGHT_M = 60.0


def longest_standstill(drive: LoggedDrive, end: int) -> tuple[int, int] | None:
    """Its first and last frames."""
    are_standing = drive.speeds_mps[: end + 1] < consistency.STANDING_MPS
    spans = np.flatnonzero(np.diff(np.r_[0, are_standing, 0])).reshape(-1, 2).tolist()
    first, past = max(spans, key=lambda span: span[1] - span[0], default=(0, 0))
    return (first, past - 1) if past - first >= MIN_STANDSTILL else None


def cause_of_standing(evidence: Evidence, halted: int, until: int) -> Cause:
    """The trouble began when the car could first have gone on."""
    around, drive = evidence.around, evidence.drive
    if not (free := _first_free_spell(around, halted, until)):
        return _cause_of_not_passing(evidence, halted, until)
    own, cause, why = around.own_signal(free[0]), partial(Cause, frame=free[0]), "its way was free"
    if own and own.colour == "green" and (own.way_m or 0) < OWN_LIGHT_M:
        cause = partial(cause, hazard=own.name, hazard_id=own.id, seen=around.can_see(free[0], own.id))
        why = "its light was green and its way free"
    stood = f"The car stood from {clock(halted)}, and {why} from {clock(free[0])}."
    plans = [drive.decisions[frame] for frame in evidence.asked(*free) if frame in drive.decisions]
    words = evidence.words(*free).values()
    if problem := _mostly(None if each.plan or each.trajectory else each.problem for each in plans):
        return cause(stage="no plan", text=f"{stood} There was no plan ({problem.rstrip('.')}).")
    if _mostly("go" if consistency.means_to_go(each) else None for each in plans):
        text = f"{stood} The plans were to go, and the car did not move."
        return cause(stage="not followed", text=text, answered=True, followed=False)
    if invention := _mostly(each.invented and each.invented.in_words for each in words):
        return cause(stage="invented", text=f"{stood} {invention}", answered=False)
    if contradiction := _mostly(each.contradiction for each in words):
        return cause(stage="said otherwise", text=f"{stood} {contradiction}", answered=False)
    if reason := _mostly(each.reason for each in words):
        text = f'{stood} It said: "{reason}" That was not in its way.'
        return cause(stage="invented", text=text, answered=False)
    return cause(stage="not answered", text=f"{stood} The driver did not try to go.", answered=False)


def _cause_of_not_passing(evidence: Evidence, halted: int, until: int) -> Cause:
    """The cause of a standstill during which the way was never free."""
    at_first, at_last = (_holding_up(evidence.around, frame) for frame in (halted, until))
    lasting = [thing for thing in at_first if thing.id in {each.id for each in at_last}]
    cause, stood = partial(Cause, frame=halted, answered=False), f"The car stood from {clock(halted)}"
    if not lasting:
        return cause(stage="not answered", text=f"{stood}, and the driver found no gap in the traffic.")
    hazard, words = min(lasting, key=lambda thing: thing.range_m[0]), evidence.words(halted, until).values()
    is_read = bool(words) and all(each.is_readable for each in words)
    named = True if any(hazard.id in each.named_ids for each in words) else False if is_read else None
    stage: Stage = "not named" if named is False else "not answered"
    text = f"{stood}, and did not get past the {hazard.name} in its way."
    if hazard.is_signal:
        stage, text = "unknown", f"{stood}, at a light that did not turn green."
    seen = evidence.around.can_see(halted, hazard.id)
    return cause(stage=stage, text=text, hazard=hazard.name, hazard_id=hazard.id, seen=seen, named=named)


def _holding_up(around: Surroundings, frame: int) -> list[Thing]:
    """The hazards that a standing car must go on waiting for, which a stop sign is not."""
    return [thing for thing in around.hazards(frame) if thing.kind != "stop sign"]


def _first_free_spell(around: Surroundings, first: int, last: int) -> tuple[int, int] | None:
    free: list[int] = []
    for frame in range(first, last + 1, SAMPLE):
        if not _holding_up(around, frame) and len(free) * SAMPLE <= MAX_FREE:
            free.append(frame)
        elif len(free) * SAMPLE > MIN_FREE:
            break
        else:
            free = []
    return (free[0], free[-1]) if len(free) * SAMPLE > MIN_FREE else None


def _mostly(answers: Iterable[str | None]) -> str | None:
    """The first answer, if more than half are given."""
    answers = list(answers)
    given = list(filter(None, answers))
    return given[0] if 2 * len(given) > len(answers) else None
