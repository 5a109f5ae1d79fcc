"""How many more drives would settle the gap between two runs: a power analysis of the paired t test."""

from bisect import bisect_left
from collections.abc import Sequence
from statistics import fmean, variance
from typing import Any

from scipy.special import stdtrit

from driveagent_ros.scoring.analysis.statistics import CONFIDENCE, SAME_SCORE

Json = dict[str, Any]
Scores = Sequence[float]
Way = tuple[int, dict[str, int], str]
"""A way to settle the gap: its drives, its entry in the answer, and its words."""
POWER = 0.8
# The most that one run can have.
MAX_ROUTES, MAX_REPETITIONS = 100_000, 1000
METHOD = (
    f"That gives the paired t test a power of {100 * POWER:.0f} % at {100 * CONFIDENCE:.0f} % confidence, "
    "if the true gap and its spread are those seen here."
)


def drives_to_settle(pairs: Sequence[tuple[Scores, Scores]], driving_score: Json, is_whole: bool) -> Json:
    """`pairs` has each route's scores in A and in B. `driving_score` has the gap and its interval."""
    gap, interval = driving_score["difference"], driving_score["interval"]
    if not is_whole:
        return _answer("Drive the routes that have no score before asking how many more are needed.")
    if interval is None:
        return _answer("It takes two routes or more to say how many drives would settle the gap.")
    if abs(gap) < SAME_SCORE:
        return _answer("The driving scores are equal, so there is no gap for more drives to settle.")
    if not interval[0] <= 0 <= interval[1]:
        return _answer("The gap is settled, and needs no more drives.", more_drives=0)
    spread = variance(fmean(b) - fmean(a) for a, b in pairs)
    ways = [way for way in (_by_routes(pairs, gap, spread), _by_repetitions(pairs, gap, spread)) if way]
    if not ways:
        return _answer(f"The gap of {gap:+.2f} is too small for {MAX_ROUTES:,} routes to settle.")
    drives, counts, words = zip(*ways, strict=True)
    text = f"To settle the gap of {gap:+.2f}, give each side about {', or '.join(words)}. {METHOD}"
    return _answer(text, more_drives=min(drives), **{key: n for each in counts for key, n in each.items()})


def _answer(text: str, **counts: int) -> Json:
    return {**dict.fromkeys(("more_drives", "more_routes", "more_repetitions")), **counts, "text": text}


def _by_routes(pairs: Sequence[tuple[Scores, Scores]], gap: float, spread: float) -> Way | None:
    counts = range(len(pairs) + 1, MAX_ROUTES + 1)
    index = bisect_left(counts, True, key=lambda routes: _has_power(gap, spread, routes))
    if index == len(counts):
        return None
    more = counts[index] - len(pairs)
    drives = round(more * fmean(len(a) + len(b) for a, b in pairs))
    return drives, {"more_routes": more}, f"{more:,} more route(s) like these ({drives:,} drives in all)"


def _by_repetitions(pairs: Sequence[tuple[Scores, Scores]], gap: float, spread: float) -> Way | None:
    """Repetitions average away the spread that comes from the seeds, and leave that of the routes."""
    if any(len(side) < 2 for pair in pairs for side in pair):
        return None
    sides = [(variance(side), len(side)) for pair in pairs for side in pair]

    def from_seeds(more: int) -> float:
        return sum(each / (count + more) for each, count in sides) / len(pairs)

    from_routes = max(spread - from_seeds(0), 0.0)
    # The seeds cannot account for more spread than there is.
    share = (spread - from_routes) / (from_seeds(0) or 1.0)
    counts = range(1, MAX_REPETITIONS - max(count for _, count in sides) + 1)
    index = bisect_left(
        counts, True, key=lambda more: _has_power(gap, from_routes + share * from_seeds(more), len(pairs))
    )
    if index == len(counts):
        return None
    more, drives = counts[index], counts[index] * len(sides)
    words = f"{more:,} more repetition(s) of these routes ({drives:,} drives in all)"
    return drives, {"more_repetitions": more}, words


def _has_power(gap: float, spread: float, routes: int) -> bool:
    """`spread` is the variance of one route's difference."""
    reach = stdtrit(routes - 1, (1 + CONFIDENCE) / 2) + stdtrit(routes - 1, POWER)
    return bool(reach**2 * spread / routes <= gap**2)
