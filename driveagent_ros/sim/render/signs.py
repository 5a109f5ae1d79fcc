"""Stop, yield and speed signs."""

import cv2
import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.render.furniture import STEEL_RGB
from driveagent_ros.sim.render.mesh import BACKWARD, FORWARD, Floats, Mesh, alpha_of, circle, fan, upright
from driveagent_ros.sim.signals import MapSignal
from driveagent_ros.sim.static_object import SIGN_HEIGHT_M

SIDE_PX = 128
# Larger than life, because a model reads images that have been scaled down.
RADIUS_M = 0.6
RED_BGR = (36, 30, 200)
WHITE_BGR = (245, 245, 245)
BLACK_BGR = (20, 20, 20)
OUTLINES: dict[str, Floats] = {
    "stop": circle(8),
    "yield": np.array([(-1.0, 0.75), (0.0, -1.0), (1.0, 0.75)]),
    "speed_limit": circle(16),
}


def sign_texture(signal: MapSignal) -> NDArray[np.uint8]:
    """A sign's BGRA texture. It glows, as a real sign reflects the headlights."""
    image = np.full((SIDE_PX, SIDE_PX, 3), WHITE_BGR if signal.kind == "stop" else RED_BGR, np.uint8)
    outline = OUTLINES[signal.kind]
    share, bgr = {"stop": (0.92, RED_BGR), "yield": (0.6, WHITE_BGR)}.get(signal.kind, (0.78, WHITE_BGR))
    inner = outline.mean(axis=0) + (outline - outline.mean(axis=0)) * share
    cv2.fillConvexPoly(image, np.rint((inner * (1, -1) + 1) * SIDE_PX / 2).astype(np.int32), bgr)
    if signal.kind == "stop":
        write(image, "STOP", (14, 44, 100, 40), WHITE_BGR)
    elif signal.kind == "yield":
        write(image, "YIELD", (37, 34, 54, 16), BLACK_BGR)
    else:
        write(image, str(round(signal.limit_kmh)), (28, 38, 72, 52), BLACK_BGR)
    return np.dstack([image, np.full(image.shape[:2], alpha_of(Tag.TRAFFIC_SIGN, glows=True), np.uint8)])


def write(
    image: NDArray[np.uint8], text: str, box_px: tuple[int, int, int, int], bgr: tuple[int, ...]
) -> None:
    """Stretches the text to fill (left, top, width, height), whichever font this OpenCV has."""
    ink = np.zeros((200, 120 * len(text)), np.uint8)
    cv2.putText(ink, text, (20, 140), cv2.FONT_HERSHEY_SIMPLEX, 3.5, 255, 12, cv2.LINE_AA)
    left, top, width, height = cv2.boundingRect(ink)
    ink = cv2.resize(ink[top : top + height, left : left + width], box_px[2:], interpolation=cv2.INTER_AREA)
    area = image[box_px[1] :, box_px[0] :][: box_px[3], : box_px[2]]
    area[:] = area + (np.array(bgr) - area) * (ink[..., None] / 255)


def sign_face(signal: MapSignal) -> Mesh:
    """A sign's face, which like its post is in the frame of the traffic that reads it."""
    mesh, outline = Mesh(), OUTLINES[signal.kind]
    mesh.quads(fan(_plate_m(outline)), (255, 255, 255), BACKWARD, fan((outline + 1) / 2))
    return mesh


def sign_post(signal: MapSignal) -> Mesh:
    mesh = Mesh(Tag.POLE)
    mesh.tube((0, 0, -1.2), (0, 0, SIGN_HEIGHT_M - RADIUS_M), 0.05, STEEL_RGB, sides=4)
    mesh.tag = Tag.TRAFFIC_SIGN
    mesh.quads(fan(_plate_m(OUTLINES[signal.kind])), (150, 152, 154), FORWARD)
    return mesh


def _plate_m(outline: Floats) -> Floats:
    return upright((-0.07, 0.0, SIGN_HEIGHT_M - RADIUS_M), outline * RADIUS_M)
