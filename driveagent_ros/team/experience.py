"""A record of the shared memory. docs/reference/memory.md describes the format."""

import hashlib
from collections.abc import Sequence
from typing import Literal

from driveagent_ros.core.actions import Plan
from driveagent_ros.core.record import Record
from driveagent_ros.core.team_context import RetrievedMemory

Kind = Literal["good", "efficiency", "safety"]
RANKS: dict[Kind, int] = {"good": 0, "efficiency": 1, "safety": 2}


class Origin(Record):
    """The drive and the moment that a record came from."""

    trial: str
    """See `trial_of`."""
    run: str
    route: str
    seed: int
    ego: str
    time_s: float
    policy: str


class Experience(Record):
    """A scene, and a plan that worked in it."""

    scene: str
    """The scene's description, which is the key: a store has one record for each."""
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

    def as_retrieved(self, similarity: float) -> RetrievedMemory:
        fields = self.model_dump(include={"scene", "plan", "failed_plan", "planning", "trouble"})
        return RetrievedMemory(id=self.id, similarity=round(similarity, 3), ego=self.origin.ego, **fields)


def trial_of(town: str, keypoints_m: Sequence[Sequence[float]], seed: int) -> str:
    """Hashes a drive's town, keypoints and seed, so that it is recognised under another file or id."""
    rounded = [[round(part_m) for part_m in point_m[:2]] for point_m in keypoints_m]
    return hashlib.sha256(repr((town, rounded, seed)).encode()).hexdigest()[:16]
