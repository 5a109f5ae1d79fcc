"""Where boxes that move along their paths would touch the ego, at each metre of its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core.messages import TrueActor
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M
from driveagent_ros.policies.expert.prediction import MOVING_MPS, Poses, speed_of

SIDE_GAP_M = {"pedestrian": 1.35, "bicycle": 0.65}
DEFAULT_SIDE_GAP_M = 0.25
END_GAP_M = 2.0
COARSE_M = 6

Floats = NDArray[np.float64]


class SweptPath(NamedTuple):
    """The ego's pose at each metre ahead."""

    points_m: Floats
    yaws_rad: Floats
    changing_lane: bool
    against_traffic: bool


class Contacts(NamedTuple):
    """By actor's path and metre of the ego's: how far the actor has gone when it first and last touches.

    They are plus and minus infinity where it never does.
    """

    first_m: Floats
    last_m: Floats
    alignment: Floats
    """The cosine between the two headings there."""


def find_contacts(
    sweep: SweptPath, paths: Sequence[tuple[TrueActor, Poses]], end_gap_m: float, step_m: float = 0.0
) -> Contacts:
    """Tests the paths, whose poses are `step_m` apart, by the separating axis theorem.

    Each pose slides half a step either way, so the distances do not depend on the step. The end gap is kept
    in front of the ego only.
    """
    shape = len(paths), len(sweep.points_m)
    found = Contacts(np.full(shape, np.inf), np.full(shape, -np.inf), np.zeros(shape))
    if not paths:
        return found
    counts = [len(yaws_rad) for _, (_, yaws_rad) in paths]
    owners = np.repeat(np.arange(len(paths)), counts)
    centres_m = np.concatenate([centres_m for _, (centres_m, _) in paths]) @ (1, 1j)
    sizes_m = np.array([_sizes_m(actor, end_gap_m) for actor, _ in paths])
    length_m, width_m, side_m, end_m = sizes_m.T
    reach_m = (np.hypot(length_m, width_m) + np.hypot(HALF_LENGTH_M + end_m, HALF_WIDTH_M + side_m))[owners]
    points_m = sweep.points_m @ (1, 1j)
    poses, metres = _near_pairs(centres_m, points_m, reach_m + step_m / 2)

    # In the actor's frame, along whose x it slides.
    to_actor = np.exp(-1j * np.concatenate([yaws_rad for _, (_, yaws_rad) in paths]))[poses]
    headings = np.exp(1j * sweep.yaws_rad)[metres] * to_actor
    length_m, width_m, side_m, end_m = sizes_m[owners[poses]].T
    offsets_m = (points_m[metres] - centres_m[poses]) * to_actor + headings * end_m / 2
    own_length_m, own_width_m = HALF_LENGTH_M + end_m / 2, HALF_WIDTH_M + side_m
    cos, sin = np.abs(headings.real), np.abs(headings.imag)
    along_m = length_m + own_length_m * cos + own_width_m * sin
    low_m = np.maximum(offsets_m.real - along_m, -step_m / 2)
    high_m = np.minimum(offsets_m.real + along_m, step_m / 2)
    in_ego_m = offsets_m * headings.conj()
    for apart_m, rate, within_m in (
        (in_ego_m.real, headings.real, own_length_m + length_m * cos + width_m * sin),
        (in_ego_m.imag, -headings.imag, own_width_m + length_m * sin + width_m * cos),
    ):
        rate = np.where(np.abs(rate) < 1e-9, 1e-9, rate)
        middle_m, half_m = apart_m / rate, within_m / np.abs(rate)
        low_m, high_m = np.maximum(low_m, middle_m - half_m), np.minimum(high_m, middle_m + half_m)
    met = (low_m <= high_m) & (np.abs(offsets_m.imag) < width_m + own_length_m * sin + own_width_m * cos)

    poses = poses[met]
    cells = owners[poses], metres[met]
    gone_m = (poses - (np.cumsum(counts) - counts)[cells[0]]) * step_m
    np.minimum.at(found.first_m, cells, gone_m + low_m[met])
    np.maximum.at(found.last_m, cells, gone_m + high_m[met])
    found.alignment[cells] = headings.real[met]
    return found


def _near_pairs(
    centres_m: NDArray[Any], points_m: NDArray[Any], reach_m: Floats
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The indices of each centre and point, as complex numbers, that are within reach of one another."""
    middles = np.minimum(np.arange(COARSE_M // 2, len(points_m) + COARSE_M // 2, COARSE_M), len(points_m) - 1)
    apart_m = centres_m[:, None] - points_m[middles]
    poses, blocks = np.nonzero(apart_m.real**2 + apart_m.imag**2 < (reach_m[:, None] + COARSE_M / 2) ** 2)
    metres = np.minimum((blocks[:, None] * COARSE_M + np.arange(COARSE_M)).ravel(), len(points_m) - 1)
    poses = np.repeat(poses, COARSE_M)
    apart_m = centres_m[poses] - points_m[metres]
    is_near = apart_m.real**2 + apart_m.imag**2 < reach_m[poses] ** 2
    return poses[is_near], metres[is_near]


def _sizes_m(actor: TrueActor, end_gap_m: float) -> tuple[float, float, float, float]:
    """Its half length and half width, and the gaps that the ego keeps from it at the side and in front."""
    moving = speed_of(actor) > MOVING_MPS
    side_m = SIDE_GAP_M.get(actor.label, DEFAULT_SIDE_GAP_M) if moving else DEFAULT_SIDE_GAP_M
    return *actor.half_extent_m[:2], side_m, END_GAP_M if actor.label == "pedestrian" else end_gap_m
