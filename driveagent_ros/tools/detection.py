"""What every provider of 3D detection shares: its parameters, and its image."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core import frames, pictures
from driveagent_ros.core.messages import Detection, ToolResult
from driveagent_ros.core.rig import Camera, RgbImage
from driveagent_ros.tools.tool import Job, Tool, ToolError, ViewParams

ROAD_USERS = ("car", "van", "truck", "bus", "motorcycle", "bicycle", "pedestrian")
SIGNS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
EDGES = [(a, b) for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]
NEAR_M = 0.2
BOX_RGB = (40, 255, 90)
SMALL_PX = 80
LABEL_ROWS = 2
MAX_PHRASES = 8
MAX_PHRASE_CHARACTERS = 40


class DetectionTool(Tool):
    name = "detect_3d_objects"
    description = 'Draws 3D boxes round road users, and round whatever object_text lists ("cone . barrier").'
    example: ClassVar[dict[str, Any]] = {"view_index": "front", "object_text": "cone"}

    class Params(ViewParams):
        object_text: str = ""


def phrases(job: Job) -> list[str]:
    """What `object_text` lists, as plain words: no control token or stray byte reaches a detector."""
    listed = (re.findall(r"[^\W_]+", part) for part in re.split(r"[.,;\n]", job.params.object_text.lower()))
    plain = (" ".join(words)[:MAX_PHRASE_CHARACTERS].strip() for words in listed if words)
    return list(dict.fromkeys(plain))[:MAX_PHRASES]


def camera_of(job: Job) -> Camera:
    if job.camera is None:
        raise ToolError("Detection needs a camera's whole view, not a picture that a tool made.")
    return job.camera


def corners_ego_m(box: Detection) -> NDArray[np.float64]:
    return frames.rotation((0.0, 0.0, box.yaw_ego_rad)).apply(SIGNS * box.size_m) + box.centre_ego_m


def to_pixels(
    points_optical_m: NDArray[np.float64], camera: Camera, size_px: tuple[int, int]
) -> NDArray[np.float64]:
    projected = points_optical_m @ camera.intrinsics(*size_px).T
    return projected[..., :2] / projected[..., 2:]


def result(job: Job, boxes: Sequence[Detection]) -> ToolResult:
    image = job.picture.copy()
    nearest_first = sorted(boxes, key=_range_m)
    outlines = [(box.label, _edges_px(box, camera_of(job), pictures.size_px(image))) for box in nearest_first]
    _draw(image, [(label, edges_px) for label, edges_px in outlines if len(edges_px)])
    text = "; ".join(f"{box.label} at {_range_m(box):.0f} m" for box in nearest_first) or "Nothing was found"
    return ToolResult(text=f"{text}.", picture_png=pictures.encode(image), detections=tuple(nearest_first))


def _range_m(box: Detection) -> float:
    return math.hypot(*box.centre_ego_m[:2])


def _edges_px(box: Detection, camera: Camera, size_px: tuple[int, int]) -> NDArray[np.int32]:
    """The parts of the box's edges that are in the image."""
    corners_m = camera.to_optical(corners_ego_m(box))
    edges_px = []
    for edge in EDGES:
        behind, ahead = sorted(corners_m[list(edge)], key=lambda corner: corner[2])
        if ahead[2] > NEAR_M:
            # An edge that passes the camera is cut where it does.
            share = min((ahead[2] - NEAR_M) / max(ahead[2] - behind[2], 1e-9), 1.0)
            ends_px = to_pixels(np.array([ahead + share * (behind - ahead), ahead]), camera, size_px)
            shows, *clipped_px = cv2.clipLine((0, 0, *size_px), *ends_px.clip(-1e6, 1e6).astype(int).tolist())
            if shows:
                edges_px.append(clipped_px)
    return np.array(edges_px, np.int32)


def _draw(image: RgbImage, nearest_first: list[tuple[str, NDArray[np.int32]]]) -> None:
    # Thick enough to survive being shrunk for the model, but not so as to bury a distant object.
    scale = image.shape[1] / 1600
    font = cv2.FONT_HERSHEY_SIMPLEX, 1.2 * scale
    for _, edges_px in nearest_first:
        thickness = 4 if np.ptp(edges_px[..., 1]) > SMALL_PX * scale else 2
        cv2.polylines(image, list(edges_px), False, BOX_RGB, max(round(thickness * scale), 1), cv2.LINE_AA)
    labelled = np.zeros(image.shape[:2], bool)
    for label, edges_px in nearest_first:
        (width_px, height_px), below_px = cv2.getTextSize(label, *font, 2)
        left, bottom = edges_px.reshape(-1, 2).min(axis=0).tolist()
        left, tall_px = max(min(left, image.shape[1] - width_px), 0), height_px + below_px
        # In a crowd a label moves up a row, or is left out, rather than cover a nearer one.
        for row in range(LABEL_ROWS):
            top = max(bottom - (row + 1) * tall_px, 0)
            area = np.s_[top : top + tall_px, left : left + width_px]
            if not labelled[area].any():
                labelled[area], image[area] = True, BOX_RGB
                cv2.putText(image, label, (left, top + height_px), *font, (0, 0, 0), 2, cv2.LINE_AA)
                break
