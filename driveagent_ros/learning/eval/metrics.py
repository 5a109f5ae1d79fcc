"""Open-loop metrics. docs/reference/evaluation.md says which definitions are the paper's."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from driveagent_ros.core.actions import STEPS, Plan, Speed
from driveagent_ros.core.trajectory import STAND_STILL, Trajectory, positions_at

BY_CAUTION = (Speed.ACCELERATE, Speed.KEEP, Speed.DECELERATE, Speed.STOP)
# For a speed that is this many steps more cautious than the label.
RELAXED_CREDIT = {0: 1.0, 1: 0.5, 2: 0.2}
RESAMPLES = 2000


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float
    samples: int


def joint(plan: Plan | None, label: Plan, relaxed: bool) -> list[float]:
    """Returns each step's joint accuracy of speed and direction. The direction has to be right."""
    credits = RELAXED_CREDIT if relaxed else {0: 1.0}
    return (
        [
            credits.get(BY_CAUTION.index(step.speed) - BY_CAUTION.index(true.speed), 0.0)
            * (step.direction == true.direction)
            for step, true in zip(plan, label, strict=True)
        ]
        if plan
        else [0.0] * STEPS
    )


def accuracies(plan: Plan | None, label: Plan) -> dict[str, float]:
    strict, relaxed = joint(plan, label, False), joint(plan, label, True)
    return {
        "first_frame": strict[0],
        "first_frame_relaxed": relaxed[0],
        "sequence": fmean(strict),
        "sequence_relaxed": fmean(relaxed),
    }


def displacement_errors(trajectory: Trajectory | None, label: Trajectory) -> dict[str, float]:
    """The mean and the final distance from the label's waypoints. With no trajectory, the car would stand."""
    times_s = [time_s for time_s, _, _ in label]
    errors_m = np.linalg.norm(
        positions_at(trajectory or STAND_STILL, times_s) - positions_at(label, times_s), axis=1
    )
    return {"ade_m": float(errors_m.mean()), "fde_m": float(errors_m[-1])}


def chose_well(mode: str, text_score: float, tool_score: float) -> bool:
    """Whether the mode that scores better was chosen. On a tie text is the better mode, as it costs less."""
    return mode == ("tool" if tool_score > text_score else "text")


def estimate(values: Sequence[float], clusters: Sequence[str]) -> Estimate:
    """Returns the mean with a 95 % bootstrap interval.

    Whole drives are resampled, since one drive's samples are alike.
    """
    grouped = defaultdict(list)
    for value, cluster in zip(values, clusters, strict=True):
        grouped[cluster].append(value)
    sums, counts = np.array([(sum(each), len(each)) for each in grouped.values()]).T
    drawn = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    low, high = np.percentile(sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1), [2.5, 97.5]).tolist()
    return Estimate(fmean(values), low, high, len(values))
