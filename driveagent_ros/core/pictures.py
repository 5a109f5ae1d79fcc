"""Encodes, decodes, resizes and pads images."""

import cv2
import numpy as np

from driveagent_ros.core.rig import RgbImage


def encode(picture: RgbImage, suffix: str = ".png", quality: int = 95) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return bytes(cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), options)[1])


def decode(data: bytes) -> RgbImage:
    return cv2.cvtColor(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def size_px(picture: RgbImage) -> tuple[int, int]:
    return picture.shape[1], picture.shape[0]


def resize(picture: RgbImage, to_px: tuple[int, int]) -> RgbImage:
    # Halving has a fast path, and leaves a quarter of the pixels for the slow one.
    if all(side % 2 == 0 and side >= 3 * to for side, to in zip(size_px(picture), to_px, strict=True)):
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    shrinks = to_px[0] * to_px[1] < picture.shape[0] * picture.shape[1]
    return cv2.resize(picture, to_px, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def fitted_px(picture_px: tuple[int, int], box_px: tuple[int, int]) -> tuple[int, int]:
    """The largest size of a picture's shape that fits in a box."""
    scale = min(box_px[0] / picture_px[0], box_px[1] / picture_px[1])
    return max(round(picture_px[0] * scale), 1), max(round(picture_px[1] * scale), 1)


def letterbox(picture: RgbImage, box_px: tuple[int, int]) -> RgbImage:
    """The picture in the middle of a black box, as large as its shape allows."""
    inner_px = fitted_px(size_px(picture), box_px)
    sides, ends = ((gap // 2, gap - gap // 2) for gap in np.subtract(box_px, inner_px).tolist())
    return cv2.copyMakeBorder(resize(picture, inner_px), *ends, *sides, cv2.BORDER_CONSTANT)
