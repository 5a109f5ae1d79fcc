"""Draws a decision's path into the front camera's image."""

import cv2
import numpy as np

from driveagent_ros.core import frames, pictures
from driveagent_ros.core.messages import Control, Decision, EgoState
from driveagent_ros.core.rig import Camera, RgbImage
from driveagent_ros.core.trajectory import from_the_car

MAX_WIDTH_PX = 800
NEAREST_M = 0.5
STEPS_PER_SEGMENT = 20
LINE_RGB, DOT_RGB = (40, 230, 90), (255, 255, 255)


def path_ego_m(decision: Decision, control: Control | None, ego: EgoState) -> np.ndarray:
    """The decision's trajectory, or the path that the controller has made of its plan, on level ground."""
    points_m = np.zeros((0, 2))
    if decision.trajectory:
        points_m = from_the_car(decision.trajectory)[:, 1:]
    elif control and control.path_m and control.plan_frame == decision.frame:
        map_m = [(x_m, y_m, 0.0) for x_m, y_m, _ in control.path_m]
        points_m = frames.to_body(map_m, ego.position_m, (0.0, 0.0, ego.yaw_rad))[:, :2]
    return np.asarray(np.c_[points_m, np.zeros(len(points_m))])


def front_view(image: RgbImage, camera: Camera, points_ego_m: np.ndarray) -> RgbImage:
    scale = min(MAX_WIDTH_PX / image.shape[1], 1.0)
    width_px, height_px = (max(round(side_px * scale), 1) for side_px in pictures.size_px(image))
    drawn = pictures.resize(image, (width_px, height_px)).copy()

    def pixels(points_m: np.ndarray) -> np.ndarray:
        optical_m = camera.to_optical(points_m.reshape(-1, 3))
        seen_m = optical_m[optical_m[:, 2] > NEAREST_M]
        projected = seen_m @ camera.intrinsics(width_px, height_px).T / seen_m[:, 2:]
        return np.asarray(projected[:, :2].round().astype(np.int32))

    # In short steps, so that a segment which starts behind the camera is still drawn.
    for segment_m in np.linspace(points_ego_m[:-1], points_ego_m[1:], STEPS_PER_SEGMENT, axis=1):
        cv2.polylines(drawn, [pixels(segment_m)], False, LINE_RGB, 3, cv2.LINE_AA)
    for centre_px in pixels(points_ego_m).tolist():
        cv2.circle(drawn, centre_px, 3, DOT_RGB, -1, cv2.LINE_AA)
    return drawn
