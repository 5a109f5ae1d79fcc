"""Encodes, decodes, resizes and tiles images."""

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
    shrinks = to_px[0] * to_px[1] < picture.shape[0] * picture.shape[1]
    return cv2.resize(picture, to_px, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def mosaic(pictures: list[RgbImage], tile_px: tuple[int, int]) -> RgbImage:
    """Six views in two rows."""
    tiles = [resize(picture, tile_px) for picture in pictures]
    return np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])])
