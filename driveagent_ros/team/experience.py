"""A record of the shared memory. docs/memory.md describes the format."""

import hashlib
from collections.abc import Sequence
from typing import Literal

from driveagent_ros.core.actions import Plan
from driveagent_ros.core.messages import RetrievedMemory
from driveagent_ros.core.record import Record

Kind = Literal["good", "efficiency", "safety"]
RANKS: dict[Kind, int] = {"good": 0, "efficiency": 1, "safety": 2}


class Origin(Record):
    trial: str
    """See `trial_of`."""
    run: str
    route: str
    seed: int
    ego: str
    time_s: float
    policy: str


class Experience(Record):
    scene: str
    """The key: a store has one record for each."""
    kind: Kind
    """A good decision, or what a correction was made for."""
    planning: str
    plan: Plan
    failed_plan: Plan | None = None
    trouble: str | None = None
    """What the failed plan led to."""
    safety: float
    efficiency: float
    origin: Origin

    @property
    def id(self) -> str:
        return hashlib.sha256(self.scene.encode()).hexdigest()[:12]

    def recollection(self, similarity: float) -> RetrievedMemory:
        fields = self.model_dump(include={"scene", "plan", "failed_plan", "planning", "trouble"})
        return RetrievedMemory(id=self.id, similarity=round(similarity, 3), ego=self.origin.ego, **fields)


def trial_of(town: str, keypoints_m: Sequence[Sequence[float]], seed: int) -> str:
    """Names a drive by what it is, so that a test is known again under another file or id."""
    rounded = [[round(part_m) for part_m in point_m[:2]] for point_m in keypoints_m]
    return hashlib.sha256(repr((town, rounded, seed)).encode()).hexdigest()[:16]
