"""Scores the steps of a drive, finds the decisions to blame, and says whether a correction did better."""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from driveagent_ros.core.actions import STEP_S, STEPS, Speed
from driveagent_ros.core.messages import Decision, Incident, Truth
from driveagent_ros.team.message import MovingBox
from driveagent_ros.team.scene import is_at_rest
from driveagent_ros.team.time_to_collision import RouteProgress

# KoMA's scale: safety rises from 0 to 10 between these times to collision, and under 5 is bad.
UNSAFE_S, SAFE_S, TOP, BAD = 1.5, 3.0, 10.0, 5.0
SIGNAL_M = 45.0
# A shorter spell of slowness is only hesitation.
SLOW_SPELL_S = 4.0
HORIZON_S = STEPS * STEP_S
BLAMED_EVERY_S, MAX_BLAMED = 1.0, 4
PENALISED = ("collisions", "red_light", "stop_infraction")


class ScoredDecision(NamedTuple):
    """A decision, with its safety and efficiency from 0 to 10."""

    decision: Decision
    safety: float
    efficiency: float


class Trouble(NamedTuple):
    """The first thing that went wrong in a drive."""

    kind: Literal["safety", "efficiency"]
    time_s: float
    words: str


def score(decision: Decision, truth: Truth, track: RouteProgress) -> ScoredDecision:
    """Scores the moment of a decision.

    Slowness is not penalised while the car gains speed, or has a reason.
    """
    ego, bodies = truth.ego, [MovingBox.of(actor) for actor in truth.actors]
    track.follow(ego)
    contact_s = min(track.contacts_s(ego.speed_mps, bodies, SAFE_S), default=math.inf)
    safety = TOP * min(max((contact_s - UNSAFE_S) / (SAFE_S - UNSAFE_S), 0.0), 1.0)
    is_excused = (
        (decision.plan and decision.plan[0].speed == Speed.ACCELERATE)
        or min(track.contacts_s(ego.speed_limit_mps, bodies, SAFE_S), default=math.inf) < SAFE_S
        or any(
            truth.lights.get(signal.id) != "green" and math.dist(signal.centre_m, ego.position_m) < SIGNAL_M
            for signal in truth.signals
        )
    )
    efficiency = TOP if is_excused else TOP * min(ego.speed_mps / max(ego.speed_limit_mps, 1.0), 1.0)
    return ScoredDecision(decision, round(safety, 1), round(efficiency, 1))


def find_trouble(steps: Sequence[ScoredDecision], incidents: Sequence[Incident]) -> Trouble | None:
    """The first infraction, or else the first near miss, or else the first long spell of slowness."""
    if penalised := _penalised(incidents):
        first = min(penalised, key=lambda incident: incident.time_s)
        what = first.kind.replace("collisions_", "a collision: ").replace("_", " ")
        return Trouble("safety", first.time_s, what)
    if near := next((step for step in steps if step.safety < BAD), None):
        return Trouble("safety", near.decision.time_s, "a near miss")
    for is_slow, spell in itertools.groupby(steps, lambda step: step.efficiency < BAD):
        times_s = [step.decision.time_s for step in spell]
        if is_slow and times_s[-1] - times_s[0] >= SLOW_SPELL_S:
            return Trouble("efficiency", times_s[0], "needless slowness")
    return None


def suspects(steps: Sequence[ScoredDecision], trouble: Trouble) -> list[Decision]:
    """The decisions to try correcting, latest first. The last before a crash is mostly too late to matter."""
    if trouble.kind == "efficiency":
        return [s.decision for s in steps if s.decision.time_s == trouble.time_s and s.decision.plan]
    lead_up = [s for s in steps if trouble.time_s - HORIZON_S < s.decision.time_s <= trouble.time_s]
    alarm_s = next((step.decision.time_s for step in lead_up if step.safety < BAD), trouble.time_s)
    found: list[Decision] = []
    for decision in (step.decision for step in reversed(lead_up)):
        before_s = found[-1].time_s - BLAMED_EVERY_S + 0.01 if found else alarm_s
        if decision.time_s < before_s and decision.plan and decision.plan[0].speed != Speed.STOP:
            found.append(decision)
    # A halt passes the replay, but one that is learnt for a scene at rest would hold the ego there for ever.
    return [each for each in found[:MAX_BLAMED] if not (each.context and is_at_rest(each.context.scene))]


def trial_end_s(blamed: Decision, trouble: Trouble) -> float:
    """Returns when a correction's replay ends.

    A corrected plan is held until the trouble is past, or for as long as it lasts.
    """
    past_s = trouble.time_s + (STEP_S if trouble.kind == "safety" else SLOW_SPELL_S)
    return min(past_s, blamed.time_s + HORIZON_S)


def judge(
    trouble: Trouble,
    before: Sequence[ScoredDecision],
    after: Sequence[ScoredDecision],
    incidents: Sequence[Incident],
) -> tuple[float, float] | None:
    """The worst safety and mean efficiency that followed a correction, if it passes.

    `before` and `after` hold the steps that follow the blamed decision, in the drive and in its replay.
    """
    if _penalised(incidents) or not after:
        return None
    safety, efficiency = min(step.safety for step in after), fmean(step.efficiency for step in after)
    is_slow = trouble.kind == "efficiency" and efficiency <= fmean(s.efficiency for s in before[: len(after)])
    return None if safety < BAD or is_slow else (safety, round(efficiency, 1))


def _penalised(incidents: Sequence[Incident]) -> list[Incident]:
    return [incident for incident in incidents if incident.kind.startswith(PENALISED)]
