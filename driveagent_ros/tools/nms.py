"""Sifts a detector's many overlapping boxes down to one for each object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driveagent_ros.tools.lifting import Array
from driveagent_ros.tools.object_classes import STANDARD, Kind

SAME_IOU = 0.4
SAME_IOU_ACROSS_FAMILIES = 0.7
PART_SHARE = 0.8
RIDER_SHARE = 0.25
RIVAL_SHARE = 0.3
MAX_SIGHTINGS = 40


class Sighting(NamedTuple):
    kind: Kind
    box: Array
    """Left, top, right and bottom, from 0 to 1."""
    score: float
    rivals: tuple[tuple[Kind, float], ...] = ()
    """The other kinds of its family that it may be, with their scores."""


def sift(boxes: Array, scores: Array, kinds: Sequence[Kind]) -> list[Sighting]:
    """`scores` has a row for each box and a column for each kind. The surest comes first."""
    kept: list[Sighting] = []
    for index in np.argsort(-scores.max(axis=1), kind="stable"):
        seen = Sighting(kinds[scores[index].argmax()], boxes[index], float(scores[index].max()))
        sure = seen.kind.reported and seen.score >= seen.kind.least_score and _area(seen.box) > 0
        if sure and len(kept) < MAX_SIGHTINGS and not any(_repeats(seen, other) for other in kept):
            kept.append(seen._replace(rivals=_rivals(seen, scores[index], kinds)))
    return _mounted(kept)


def _rivals(seen: Sighting, scores: Array, kinds: Sequence[Kind]) -> tuple[tuple[Kind, float], ...]:
    """None for a phrase that was asked for: it keeps its own words."""
    if seen.kind not in STANDARD or seen.kind.family != "vehicle":
        return ()
    return tuple(
        (kind, float(score))
        for kind, score in zip(kinds, scores, strict=True)
        if kind in STANDARD and kind.family == "vehicle" and RIVAL_SHARE * seen.score < score < seen.score
    )


def _repeats(seen: Sighting, surer: Sighting) -> bool:
    shared = _shared(seen.box, surer.box)
    iou = shared / (_area(seen.box) + _area(surer.box) - shared)
    if seen.kind.family != surer.kind.family:
        return iou > SAME_IOU_ACROSS_FAMILIES and not _rides(seen, surer) and not _rides(surer, seen)
    return iou > SAME_IOU or shared > PART_SHARE * min(_area(seen.box), _area(surer.box))


def _mounted(sightings: list[Sighting]) -> list[Sighting]:
    """A rider and what is ridden are one road user."""
    merged = dict(enumerate(sightings))
    for number, rider in enumerate(sightings):
        index = next((index for index, mount in merged.items() if _rides(rider, mount)), None)
        if index is not None:
            both = np.array([rider.box, merged[index].box])
            box = np.r_[both[:, :2].min(axis=0), both[:, 2:].max(axis=0)]
            merged[index] = merged[index]._replace(box=box, score=max(rider.score, merged[index].score))
            del merged[number]
    return list(merged.values())


def _rides(rider: Sighting, mount: Sighting) -> bool:
    if (rider.kind.family, mount.kind.family) != ("person", "two-wheeler"):
        return False
    # Feet well below the wheels belong to someone who stands in front.
    behind = rider.box[3] - mount.box[3] > 0.15 * (rider.box[3] - rider.box[1])
    return bool(not behind and _shared(rider.box, mount.box) > RIDER_SHARE * _area(rider.box))


def _area(box: Array) -> float:
    return float(max(box[2] - box[0], 0) * max(box[3] - box[1], 0))


def _shared(a: Array, b: Array) -> float:
    return _area(np.concatenate([np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])]))
