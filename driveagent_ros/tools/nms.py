"""Non-maximum suppression: reduces a detector's overlapping boxes to one for each object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driveagent_ros.tools.lifting import Array
from driveagent_ros.tools.object_classes import STANDARD, ObjectClass

SAME_IOU = 0.4
SAME_IOU_ACROSS_FAMILIES = 0.7
PART_SHARE = 0.8
RIDER_SHARE = 0.25
ALTERNATIVE_SHARE = 0.3
MAX_BOXES = 40


class ScoredBox(NamedTuple):
    """A 2D detection."""

    kind: ObjectClass
    box: Array
    """Left, top, right and bottom, from 0 to 1."""
    score: float
    alternatives: tuple[tuple[ObjectClass, float], ...] = ()
    """The other kinds of its family that it may be, with their scores."""


def suppress_duplicates(boxes: Array, scores: Array, kinds: Sequence[ObjectClass]) -> list[ScoredBox]:
    """Returns one box for each object, the most confident first.

    `scores` has a row for each box and a column for each class.
    """
    kept: list[ScoredBox] = []
    for index in np.argsort(-scores.max(axis=1), kind="stable"):
        seen = ScoredBox(kinds[scores[index].argmax()], boxes[index], float(scores[index].max()))
        sure = seen.kind.reported and seen.score >= seen.kind.least_score and _area(seen.box) > 0
        if sure and len(kept) < MAX_BOXES and not any(_repeats(seen, other) for other in kept):
            kept.append(seen._replace(alternatives=_alternatives(seen, scores[index], kinds)))
    return _merge_riders(kept)


def _alternatives(
    seen: ScoredBox, scores: Array, kinds: Sequence[ObjectClass]
) -> tuple[tuple[ObjectClass, float], ...]:
    """Returns the other vehicle classes that a box may be.

    A phrase that was asked for has none: it keeps its own words.
    """
    if seen.kind not in STANDARD or seen.kind.family != "vehicle":
        return ()
    return tuple(
        (kind, float(score))
        for kind, score in zip(kinds, scores, strict=True)
        if kind in STANDARD
        and kind.family == "vehicle"
        and ALTERNATIVE_SHARE * seen.score < score < seen.score
    )


def _repeats(seen: ScoredBox, better: ScoredBox) -> bool:
    shared = _shared(seen.box, better.box)
    iou = shared / (_area(seen.box) + _area(better.box) - shared)
    if seen.kind.family != better.kind.family:
        return iou > SAME_IOU_ACROSS_FAMILIES and not _rides(seen, better) and not _rides(better, seen)
    return iou > SAME_IOU or shared > PART_SHARE * min(_area(seen.box), _area(better.box))


def _merge_riders(scored_boxes: list[ScoredBox]) -> list[ScoredBox]:
    """Merges a rider and the two-wheeler under them into one road user."""
    merged = dict(enumerate(scored_boxes))
    for number, rider in enumerate(scored_boxes):
        index = next((index for index, mount in merged.items() if _rides(rider, mount)), None)
        if index is not None:
            both = np.array([rider.box, merged[index].box])
            box = np.r_[both[:, :2].min(axis=0), both[:, 2:].max(axis=0)]
            merged[index] = merged[index]._replace(box=box, score=max(rider.score, merged[index].score))
            del merged[number]
    return list(merged.values())


def _rides(rider: ScoredBox, mount: ScoredBox) -> bool:
    if (rider.kind.family, mount.kind.family) != ("person", "two-wheeler"):
        return False
    # Feet well below the wheels belong to someone who stands in front.
    behind = rider.box[3] - mount.box[3] > 0.15 * (rider.box[3] - rider.box[1])
    return bool(not behind and _shared(rider.box, mount.box) > RIDER_SHARE * _area(rider.box))


def _area(box: Array) -> float:
    return float(max(box[2] - box[0], 0) * max(box[3] - box[1], 0))


def _shared(a: Array, b: Array) -> float:
    return _area(np.concatenate([np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])]))
