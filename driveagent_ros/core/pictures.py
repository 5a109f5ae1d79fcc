"""Pictures as bytes, and at other sizes."""

import cv2
import numpy as np

from driveagent_ros.core.rig import Picture


def encode(picture: Picture, suffix: str = ".png") -> bytes:
    return bytes(cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1])


def decode(data: bytes) -> Picture:
    return cv2.cvtColor(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def shrink(picture: Picture, size_px: tuple[int, int]) -> Picture:
    return cv2.resize(picture, size_px, interpolation=cv2.INTER_AREA)


def mosaic(pictures: list[Picture], size_px: tuple[int, int]) -> Picture:
    """Six views in two rows."""
    tiles = [shrink(picture, size_px) for picture in pictures]
    return np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])])
