"""Simulated time."""

import math
from typing import Literal

TICKS_PER_S = 20
TICK_S = 1 / TICKS_PER_S
NS_PER_S = 1_000_000_000
TICK_NS = NS_PER_S // TICKS_PER_S
HISTORY_S = 5

Latency = Literal["wait", "measured", "realtime"] | float


def ticks(duration_s: float) -> int:
    """A duration in ticks, rounded up."""
    return math.ceil(round(duration_s * TICKS_PER_S, 6))


def delay_ticks(latency: Latency, thought_for_s: float) -> int:
    """How long a plan is held back. In real time it is already late when it comes."""
    if isinstance(latency, str):
        return ticks(thought_for_s) if latency == "measured" else 0
    return ticks(latency)
