"""Fills a detector's square input with a wide image and, under it, the middle of its horizon enlarged.

Distant objects gather there, so one pass finds more of them than it does in a stretched image.
"""

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core import pictures
from driveagent_ros.core.rig import RgbImage

# Left, top, right and bottom, from 0 to 1: the parts of the image, and where each is in the detector's input.
SOURCES = np.array([(0, 0, 1, 1), (1 / 4, 7 / 18, 3 / 4, 13 / 18)])
SEAM = 7 / 12
PANES = np.array([(0, 0, 1, SEAM), (0, SEAM, 1, 1)])
BORDER_SHARE = 0.01


def compose(image: RgbImage, side_px: int) -> RgbImage:
    left, top, right, bottom = (SOURCES[1] * np.tile(pictures.size_px(image), 2)).round().astype(int)
    seam_px = round(SEAM * side_px)
    whole = pictures.resize(image, (side_px, seam_px))
    return np.vstack([whole, pictures.resize(image[top:bottom, left:right], (side_px, side_px - seam_px))])


def to_image(boxes: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Maps boxes from the detector's input to the image, and says which the enlargement did not cut."""
    enlarged = boxes[:, 1::2].mean(axis=1) >= SEAM
    pane, source = PANES[enlarged.astype(int)], SOURCES[enlarged.astype(int)]
    within = ((boxes - np.tile(pane[:, :2], 2)) / np.tile(pane[:, 2:] - pane[:, :2], 2)).clip(0, 1)
    cut = enlarged & (np.abs(within - 0.5) > 0.5 - BORDER_SHARE).any(axis=1)
    return within * np.tile(source[:, 2:] - source[:, :2], 2) + np.tile(source[:, :2], 2), ~cut
