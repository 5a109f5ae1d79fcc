"""Degrades images, speed and position. Each draw depends on the seed, the frame and the sensor alone."""

import functools
import math
import zlib
from collections.abc import Collection, Mapping, Sequence

import cv2
import numpy as np

from driveagent_ros.core import pictures
from driveagent_ros.core.perturbations import CAMERA_FAULTS, Levels
from driveagent_ros.core.rig import RgbImage

# What level 1 comes to.
BLUR_SHARE_OF_WIDTH = 0.02
NOISE_GREY_LEVELS = 128
GLARE_SHARE_OF_WIDTH = 0.5
SPEED_NOISE_MPS, POSITION_NOISE_M = 5.0, 5.0
BEST_JPEG_QUALITY = 95
MUD_RGB = (62, 48, 34)


def _rng(seed: int, *what: object) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(repr(what).encode())])


def speed_error_mps(levels: Levels, seed: int, frame: int) -> float:
    return (
        SPEED_NOISE_MPS * levels.get("speed_noise", 0) * float(_rng(seed, "speed", frame).standard_normal())
    )


def position_error_m(levels: Levels, seed: int, frame: int) -> tuple[float, float]:
    """East and north."""
    spread_m = POSITION_NOISE_M * levels.get("position_noise", 0)
    east_m, north_m = (spread_m * _rng(seed, "position", frame).standard_normal(2)).tolist()
    return east_m, north_m


class CameraFaults:
    """The faults of one drive's cameras. At a higher level, the same frames and places are hit, and more."""

    def __init__(self, levels: Levels, seed: int, views: Sequence[str], period: int) -> None:
        """A frame is dropped or frozen for `period` ticks, which is the time between two decisions."""
        self._levels = {name: level for name, level in levels.items() if name in CAMERA_FAULTS}
        self._seed, self._period = seed, period
        order = _rng(seed, "camera_out").permutation(len(views)).tolist()
        self.dead = [views[n] for n in sorted(order[: math.ceil(levels.get("camera_out", 0) * len(views))])]
        self._last: dict[str, RgbImage] = {}

    def apply(
        self, frame: int, images: Mapping[str, RgbImage], driven_by: Collection[str]
    ) -> dict[str, RgbImage]:
        """`driven_by` names the images that the driver gets. Only those are kept for a freeze, so that a
        viewer, or a video, changes nothing.
        """
        if not self._levels:
            return dict(images)
        shown = {view: self._image(frame, view, image) for view, image in images.items()}
        if "frame_freeze" in self._levels:
            self._last |= {view: shown[view].copy() for view in driven_by if view in shown}
        return shown

    def _image(self, frame: int, view: str, image: RgbImage) -> RgbImage:
        if view in self.dead or self._strikes("frame_drop", frame, view):
            return np.zeros_like(image)
        if view in self._last and self._strikes("frame_freeze", frame, view):
            return self._last[view].copy()
        # In the order in which light meets them.
        for name, fault in _ON_THE_IMAGE.items():
            if level := self._levels.get(name):
                image = fault(image, level, _rng(self._seed, name, view, frame if name == "noise" else None))
        return image

    def _strikes(self, name: str, frame: int, view: str) -> bool:
        return (
            name in self._levels
            and _rng(self._seed, name, view, frame // self._period).random() < self._levels[name]
        )


def _darken(image: RgbImage, level: float, _: np.random.Generator) -> RgbImage:
    return np.asarray(cv2.convertScaleAbs(image, alpha=(1 - level) ** 2))


def _glare(image: RgbImage, level: float, rng: np.random.Generator) -> RgbImage:
    """A white glow about a point in the upper middle."""
    (width_px, height_px), (across, down) = pictures.size_px(image), rng.uniform((0.3, 0.25), (0.7, 0.45))
    spread_px = GLARE_SHARE_OF_WIDTH * width_px * level
    rows, columns = (
        np.exp(-0.5 * ((np.arange(side_px, dtype=np.float32) - share * side_px) / spread_px) ** 2)
        for side_px, share in ((height_px, down), (width_px, across))
    )
    glow = cv2.convertScaleAbs(np.outer(rows, columns), alpha=320)
    return np.asarray(cv2.add(image, cv2.merge([glow] * 3)))


def _occlude(image: RgbImage, level: float, rng: np.random.Generator) -> RgbImage:
    """A patch of the image's shape, over that share of its area."""
    size_px = np.array(pictures.size_px(image))
    patch_px = np.rint(size_px * math.sqrt(level)).astype(int)
    (left, top), covered = ((size_px - patch_px) * rng.random(2)).astype(int), image.copy()
    covered[top : top + patch_px[1], left : left + patch_px[0]] = MUD_RGB
    return covered


def _blur(image: RgbImage, level: float, _: np.random.Generator) -> RgbImage:
    # A stack blur is nearly Gaussian, with a deviation of a fifth of its side, and is quick at any size.
    side_px = 2 * round(2.5 * BLUR_SHARE_OF_WIDTH * image.shape[1] * level) + 1
    return np.asarray(cv2.stackBlur(image, (side_px, side_px)))


def _add_noise(image: RgbImage, level: float, rng: np.random.Generator) -> RgbImage:
    start = int(rng.integers(image.size))
    noise = _noise(image.size)[start : start + image.size].reshape(image.shape)
    return np.asarray(cv2.addWeighted(image, 1, noise, NOISE_GREY_LEVELS * level / 32, 0, dtype=cv2.CV_8U))


@functools.lru_cache(maxsize=4)
def _noise(size: int) -> np.ndarray:
    """Gaussian noise with a deviation of 32, to cut images' worth from: drawing each anew costs a tick."""
    return (
        (32 * np.random.default_rng(0).standard_normal(2 * size, np.float32))
        .clip(-127, 127)
        .round()
        .astype(np.int8)
    )


def _compress(image: RgbImage, level: float, _: np.random.Generator) -> RgbImage:
    return pictures.decode(pictures.encode(image, ".jpg", round(BEST_JPEG_QUALITY ** (1 - level))))


_ON_THE_IMAGE = {
    "darkness": _darken,
    "glare": _glare,
    "occlusion": _occlude,
    "blur": _blur,
    "noise": _add_noise,
    "compression": _compress,
}
