"""A team's metrics, for one episode and over many."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from scipy.stats import binomtest

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.scoring.analysis.statistics import CONFIDENCE, mean_interval
from driveagent_ros.scoring.results import faults, is_success
from driveagent_ros.team.channel import Transmission

Json = dict[str, Any]
# Cars that give way to each other often crawl, as Decelerate never stops one.
CRAWLING_MPS = 2.0
# A shorter spell is the start, or hesitation.
DEADLOCK_S = 2.0
MEANS = ("deadlock_s", "duration_s", "bytes", "worst_score")


def deadlock_s(speeds_mps: Sequence[Sequence[float]]) -> float:
    """Returns the time spent in long spells in which several egos crawled, from each ego's speed on each tick
    that it drove.
    """
    at_each_tick = itertools.zip_longest(*speeds_mps, fillvalue=math.inf)
    locked = (sum(speed_mps < CRAWLING_MPS for speed_mps in row) > 1 for row in at_each_tick)
    spells_s = (len(list(spell)) * TICK_S for is_locked, spell in itertools.groupby(locked) if is_locked)
    return round(sum(spell_s for spell_s in spells_s if spell_s >= DEADLOCK_S), 2)


def episode_metrics(
    summaries: Mapping[str, Json], speeds_mps: Sequence[Sequence[float]], sent: Sequence[Transmission]
) -> Json:
    """Returns one episode's metrics. `summaries` holds each ego's `route.json`, by its name."""
    records = {name: summaries[name]["record"] for name in sorted(summaries)}
    crashes_s = [
        incident["time_s"]
        for summary in summaries.values()
        for incident in summary["incidents"]
        if incident["kind"].startswith("collisions")
    ]
    # Cars that are wedged together are not waiting for each other.
    end = round(min(crashes_s) / TICK_S) if crashes_s else None
    return {
        "success": all(map(is_success, records.values())),
        "collision": bool(crashes_s),
        "deadlock_s": deadlock_s([own[:end] for own in speeds_mps]),
        "duration_s": round(max(map(len, speeds_mps)) * TICK_S, 2),
        "worst_score": min(record["scores"]["score_composed"] for record in records.values()),
        "messages": len(sent),
        "bytes": sum(len(each.packet.payload) for each in sent),
        "fates": dict(sorted(Counter(fate for each in sent for fate in each.fates.values()).items())),
        "egos": {
            name: {
                "route": summaries[name]["id"],
                "status": record["status"],
                "score": record["scores"]["score_composed"],
                "infractions": {kind: len(entries) for kind, entries in faults(record).items()},
            }
            for name, record in records.items()
        },
    }


def team_metrics(episodes: Sequence[Json]) -> Json:
    """Aggregates the episodes' metrics. Rates are out of 100, and the rest are means for an episode."""
    count = len(episodes)
    successes, collisions = (sum(episode[key] for episode in episodes) for key in ("success", "collision"))
    series = {name: [episode[name] for episode in episodes] for name in MEANS}
    intervals: Json = {
        "success_rate": _share_interval(successes, count),
        "collision_rate": _share_interval(collisions, count),
    }
    for name, values in series.items():
        top = 100.0 if name == "worst_score" else math.inf
        intervals[name] = mean_interval(values, 0.0, top) if count > 1 else None
    return {
        "episodes": count,
        "collisions": collisions,
        "success_rate": 100 * successes / count,
        "collision_rate": 100 * collisions / count,
        **{name: fmean(values) for name, values in series.items()},
        "intervals": intervals,
        "messages": sum(episode["messages"] for episode in episodes),
        "fates": dict(sum((Counter(episode["fates"]) for episode in episodes), Counter())),
    }


def _share_interval(hits: int, count: int) -> list[float]:
    return [100 * float(end) for end in binomtest(hits, count).proportion_ci(CONFIDENCE, "wilson")]
