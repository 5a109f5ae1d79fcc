"""Image augmentation, against overfitting. Hue hardly moves, and nothing is mirrored: both carry meaning."""

import random
from collections.abc import Sequence

import cv2
import numpy as np
import torch

from driveagent_ros.core import pictures
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.runlog.lessons import Sighting

# Of width and height, at an amount of 1. Height in the image tells distance, so it moves less.
MOST_SHIFT = (0.2, 0.06)


def jitter_colours(stack: torch.Tensor, amount: float) -> torch.Tensor:
    if not amount:
        return stack

    def noise(channels: int) -> torch.Tensor:
        return (torch.rand(len(stack), 1, 1, channels, device=stack.device) * 2 - 1) * amount

    gain = 1 + 1.5 * noise(1) + 0.5 * noise(3)
    return (stack * gain + 100 * noise(1)).clamp_(0, 255)


def random_shift(
    image: RgbImage, marks: Sequence[Sighting], amount: float, rng: random.Random
) -> tuple[RgbImage, Sequence[Sighting]]:
    if not amount:
        return image, marks
    size_px = pictures.size_px(image)
    shift_px = np.rint([rng.uniform(-amount, amount) * most for most in np.multiply(MOST_SHIFT, size_px)])
    moved = cv2.warpAffine(
        image, np.c_[np.eye(2), shift_px], size_px, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
    )
    boxes = (np.clip(mark.box + np.tile(shift_px / size_px, 2), 0, 1).tolist() for mark in marks)
    return moved.astype(np.uint8, copy=False), [
        mark.model_copy(update={"box": tuple(box)}) for mark, box in zip(marks, boxes, strict=True)
    ]
