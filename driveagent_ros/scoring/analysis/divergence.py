"""Where two drives of one route first part: in their decisions, their speeds and their paths."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from driveagent_ros.core.trajectory import positions_at
from driveagent_ros.runlog.reader import RouteLog
from driveagent_ros.runlog.schema import DecisionLine, TickLine

WAYPOINT_GAP_M, SPEED_GAP_MPS, PATH_GAP_M = 0.5, 1.0, 1.0
PATH_STEP_M = 0.1
KMH_PER_MPS = 3.6


class Divergence(NamedTuple):
    kind: str
    """decision, first_step, speed or path."""
    time_s: float
    text: str


def divergences(a: RouteLog, b: RouteLog) -> list[Divergence]:
    """The first divergence of each kind, earliest first."""
    if not a.ticks or not b.ticks:
        return []
    found = *_in_decisions(a, b), _in_speeds(a.ticks, b.ticks), _in_paths(a.ticks, b.ticks)
    return sorted(filter(None, found), key=lambda each: each.time_s)


def _in_decisions(a: RouteLog, b: RouteLog) -> Iterator[Divergence]:
    """A plan is often replaced before its later steps run, so the first steps' divergence is given too."""
    has_parted = False
    for time_s, latest_a, latest_b in _latest_of_both(a, b):
        first_steps = [each.plan[0] if each.plan else None for each in (latest_a, latest_b)]
        if not (text := _difference(latest_a, latest_b)):
            continue
        if not all(first_steps) or first_steps[0] != first_steps[1]:
            yield Divergence("first_step" if has_parted else "decision", time_s, text)
            return
        if not has_parted:
            yield Divergence("decision", time_s, text)
        has_parted = True


def _latest_of_both(a: RouteLog, b: RouteLog) -> Iterator[tuple[float, DecisionLine, DecisionLine]]:
    """The sides may decide at different times, so each decision meets the other side's latest."""
    end_s = min(a.ticks[-1].time_s, b.ticks[-1].time_s)
    for time_s in sorted({each.time_s for each in (*a.decisions, *b.decisions) if each.time_s <= end_s}):
        latest_a, latest_b = _latest(a.decisions, time_s), _latest(b.decisions, time_s)
        if latest_a and latest_b:
            yield time_s, latest_a, latest_b


def _latest(decisions: Sequence[DecisionLine], time_s: float) -> DecisionLine | None:
    count = bisect_right(decisions, time_s, key=lambda each: each.time_s)
    return decisions[count - 1] if count else None


def _difference(a: DecisionLine, b: DecisionLine) -> str | None:
    if a.trajectory and b.trajectory:
        horizon_s = min(a.trajectory[-1][0], b.trajectory[-1][0])
        times_s = np.minimum([time_s for time_s, _, _ in (*a.trajectory, *b.trajectory)], horizon_s)
        offsets_m = positions_at(tuple(a.trajectory), times_s) - positions_at(tuple(b.trajectory), times_s)
        gap_m = np.linalg.norm(offsets_m, axis=1).max()
        return f"The trajectories are up to {gap_m:.1f} m apart." if gap_m > WAYPOINT_GAP_M else None
    if any(each.log_only and not each.trajectory for each in (a, b)):
        return None  # A hosted agent need not log what it plans.
    if _kind(a) != _kind(b):
        return f"A gives {_kind(a)}, and B {_kind(b)}."
    for number, (step_a, step_b) in enumerate(zip(a.plan or (), b.plan or (), strict=False), 1):
        if step_a != step_b:
            return f"In step {number}, A plans ({', '.join(step_a)}) and B ({', '.join(step_b)})."
    return None


def _kind(decision: DecisionLine) -> str:
    return "a trajectory" if decision.trajectory else "meta-actions" if decision.plan else "no plan"


def _in_speeds(a: Sequence[TickLine], b: Sequence[TickLine]) -> Divergence | None:
    for tick_a, tick_b in zip(a, b, strict=False):
        if abs(tick_a.speed_mps - tick_b.speed_mps) > SPEED_GAP_MPS:
            a_kmh, b_kmh = tick_a.speed_mps * KMH_PER_MPS, tick_b.speed_mps * KMH_PER_MPS
            return Divergence("speed", tick_a.time_s, f"A is at {a_kmh:.0f} km/h, and B at {b_kmh:.0f} km/h.")
    return None


def _in_paths(a: Sequence[TickLine], b: Sequence[TickLine]) -> Divergence | None:
    found = [
        Divergence("path", tick.time_s, f"{one} is more than {PATH_GAP_M:g} m from {other}'s path.")
        for one, other, tick in (("A", "B", _first_off_path(a, b)), ("B", "A", _first_off_path(b, a)))
        if tick
    ]
    return min(found, key=lambda each: each.time_s, default=None)


def _first_off_path(ticks: Sequence[TickLine], other: Sequence[TickLine]) -> TickLine | None:
    corners_m = [tick.position_m[:2] for tick in (other[0], *other)]
    line = shapely.LineString(corners_m)
    # A damaged log may have any length, so the number of points is bounded too.
    step_m = max(PATH_STEP_M, line.length / (100 * len(corners_m)))
    path_m = shapely.get_coordinates(line.segmentize(step_m)) if line.length else np.array(corners_m)
    positions_m = np.array([tick.position_m[:2] for tick in ticks])
    gaps_m, _ = KDTree(np.unique(path_m, axis=0)).query(positions_m)
    if not (is_off := gaps_m > PATH_GAP_M).any():
        return None
    first = int(is_off.argmax())
    # A car that drives on where the other stopped has not left its path.
    is_past_end = np.linalg.norm(positions_m[first] - path_m[-1]) < gaps_m[first] + PATH_STEP_M
    return None if is_past_end else ticks[first]
