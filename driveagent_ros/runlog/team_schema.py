"""The files that a team's run adds to its folder."""

from typing import Any

from pydantic import ConfigDict

from driveagent_ros.runlog.schema import Stored


class EgoSummary(Stored):
    route: str
    status: str
    score: float
    infractions: dict[str, int]


class Learnt(Stored):
    """The records that an episode added to the memory, and the corrections that failed their replay."""

    good: int
    corrected: int
    failed_corrections: int = 0


class EpisodeSummary(Stored):
    """`episode.json`. It is written last, and marks the episode as finished."""

    format_version: int
    seed: int
    layout: str
    success: bool
    collision: bool
    deadlock_s: float
    duration_s: float
    worst_score: float
    messages: int
    bytes: int
    fates: dict[str, int]
    egos: dict[str, EgoSummary]
    learnt: Learnt | None = None


class MemorySummary(Stored):
    frozen: bool
    records: int
    sha256: str = ""


class TeamSummary(Stored):
    """`team.json`."""

    format_version: int
    suite: str
    policy: str
    with_messages: bool
    loss: float
    memory: MemorySummary | None = None
    simulator: str
    privileged: list[str]
    episodes: int
    collisions: int
    success_rate: float
    collision_rate: float
    deadlock_s: float
    duration_s: float
    bytes: float
    worst_score: float
    intervals: dict[str, list[float] | None]
    messages: int
    fates: dict[str, int]
    notes: list[str]
    by_seed: list[dict[str, Any]]


class MessageLine(Stored):
    """A line of `messages.jsonl`."""

    time_s: float
    sender: str
    bytes: int
    message: dict[str, Any] | None
    fates: dict[str, str]


class StoredTrouble(Stored):
    model_config = ConfigDict(extra="allow")

    time_s: float
    words: str


class Correction(Stored):
    time_s: float
    plan: list[tuple[str, str]]
    passed: bool


class EgoReflection(Stored):
    steps: list[tuple[float, float, float]]
    """Each decision's time, safety and efficiency."""
    trouble: StoredTrouble | None
    corrections: list[Correction]


class Reflection(Stored):
    """`reflection.json`, which an episode has if the memory learnt from it."""

    format_version: int
    egos: dict[str, EgoReflection]
