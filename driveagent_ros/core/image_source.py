"""Where an image that a model is shown came from: which camera, which part of its view, and when."""

from typing import NamedTuple

import numpy as np

from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.rig import Camera, RgbImage

WHOLE = (0.0, 0.0, 1.0, 1.0)


class ImageSource(NamedTuple):
    camera: Camera | None = None
    """None for an image that is of no one camera."""
    tool: str | None = None
    """The tool that returned it. None for a view of the first look."""
    region: tuple[float, float, float, float] = WHOLE
    """The part of the camera's view: left, top, right and bottom, from 0 to 1."""
    age_s: int = 0
    ego: EgoState | None = None
    """The ego's state now, from which its motion since an earlier image is reckoned."""


class _SourcedImage(np.ndarray):
    """An image that carries its source, so that a chat's parts stay plain texts and arrays."""

    source = ImageSource()


def with_source(image: RgbImage, source: ImageSource) -> RgbImage:
    sourced = image.view(_SourcedImage)
    sourced.source = source
    return sourced


def source_of(image: RgbImage) -> ImageSource:
    return image.source if isinstance(image, _SourcedImage) else ImageSource()
