"""Draws one image of a decision's tool calls, with the input and the result of each."""

import textwrap
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import ToolCall
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.nodes.rviz.markers import MAGENTA, caption

TILE_PX = 400, 225
CAPTION_PX = 28
CAPTION_COLUMNS = 80
BACKGROUND = 32
REGION_RGB = tuple(round(255 * part) for part in MAGENTA[:3])


def tool_mosaic(calls: Sequence[ToolCall], views: Mapping[str, RgbImage]) -> RgbImage:
    sources, rows = dict(views), []
    for number, call in enumerate(calls):
        current = call.params.get("frame_index", "current") == "current"
        source = sources.get(str(call.params.get("view_index"))) if current else None
        result = pictures.decode(call.picture_png) if call.picture_png else None
        if result is not None:
            sources[f"tool_image_{number}"] = result
        rows += [
            _caption(f"{number + 1}. {caption(call)}"),
            np.hstack([_tile(source, call.region), _tile(result)]),
        ]
    return np.vstack(rows or [_caption("No tool was called."), np.hstack([_tile(None)] * 2)])


def _caption(text: str) -> RgbImage:
    strip = np.full((CAPTION_PX, 2 * TILE_PX[0], 3), BACKGROUND, np.uint8)
    line = textwrap.wrap(text, CAPTION_COLUMNS, max_lines=1)[0]
    cv2.putText(strip, line, (6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    return strip


def _tile(image: RgbImage | None, region: tuple[float, float, float, float] | None = None) -> RgbImage:
    tile = np.full((TILE_PX[1], TILE_PX[0], 3), BACKGROUND, np.uint8)
    if image is not None:
        size_px = np.array(pictures.size_px(image))
        width_px, height_px = np.maximum(size_px * min(TILE_PX / size_px), 1).round().astype(int).tolist()
        tile[:height_px, :width_px] = pictures.resize(image, (width_px, height_px))
        if region:
            corners_px = (
                (np.reshape(region, (2, 2)) * (width_px - 1, height_px - 1)).round().astype(int).tolist()
            )
            cv2.rectangle(tile, *map(tuple, corners_px), REGION_RGB, 2)
    return tile
