"""How much a driving score moves from one repetition to the next."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from scipy.special import stdtrit

CONFIDENCE = 0.95
# Scores are shown to two decimals.
SAME_SCORE = 0.005


def spread(scores: Sequence[float]) -> dict[str, Any]:
    """The spread of two or more scores.

    The interval is Student's, for the mean over all seeds on these routes.
    """
    interval = mean_interval(scores, 0.0, 100.0)
    return {"driving_scores": list(scores), "standard_deviation": stdev(scores), "interval": interval}


def mean_interval(values: Sequence[float], least: float = -math.inf, most: float = math.inf) -> list[float]:
    reach = float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * stdev(values) / math.sqrt(len(values))
    return [max(fmean(values) - reach, least), min(fmean(values) + reach, most)]


def in_words(figures: dict[str, Any]) -> str:
    scores, (low, high) = ", ".join(f"{s:.2f}" for s in figures["driving_scores"]), figures["interval"]
    return (
        f"{scores}; standard deviation {figures['standard_deviation']:.2f}; "
        f"{CONFIDENCE * 100:.0f} % interval {low:.2f} to {high:.2f}"
    )
