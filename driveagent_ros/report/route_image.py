"""Draws a checked route on its town, from above, as CARLA shows it: x to the right and y down."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from driveagent_ros.core import frames
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.scenarios.validation import RouteCheck
from driveagent_ros.world.town_map import TownMap

SIDE_PX = 1200
LABEL_ROOM_PX = 120
MARGIN_M = 20.0
PAPER, ROAD, INK = (250, 250, 247), (205, 208, 212), (30, 30, 30)
ROUTE, TRIGGER, PROBLEM = (25, 100, 210), (225, 130, 0), (210, 30, 40)


def draw_route(findings: RouteCheck, town_map: TownMap) -> RgbImage:
    route = findings.route
    points = findings.dense_route.transforms if findings.dense_route else []
    dense_m = np.reshape([(point.location.x, point.location.y) for point in points], (-1, 2))
    # A scenario that ScenarioRunner plays has no keypoints.
    keypoints_m = route.keypoints_m or [(at.location.x, at.location.y, 0.0) for at in (points[0], points[-1])]
    marks_m = np.array([*keypoints_m, *(spec.trigger_m for spec in route.scenarios)])[:, :2]
    shown_m = np.vstack([dense_m, marks_m])
    middle_m = (shown_m.min(axis=0) + shown_m.max(axis=0)) / 2
    px_per_m = (SIDE_PX - 2 * LABEL_ROOM_PX) / (np.ptp(shown_m, axis=0).max() + 2 * MARGIN_M)
    picture = np.full((SIDE_PX, SIDE_PX, 3), PAPER, np.uint8)

    def px(points_m: ArrayLike) -> NDArray[np.int32]:
        return np.round((np.asarray(points_m)[..., :2] - middle_m) * px_per_m + SIDE_PX / 2).astype(np.int32)

    def write(text: str, at_px: ArrayLike, colour: tuple[int, int, int]) -> None:
        cv2.putText(
            picture, text, np.asarray(at_px).tolist(), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA
        )

    for lane in town_map.lanes:
        width_px = max(round(lane.width_m * px_per_m * 0.92), 1)
        centre_m = [frames.vector_to_carla(point_m) for point_m in lane.centre_m]
        cv2.polylines(picture, [px(centre_m)], False, ROAD, width_px, cv2.LINE_AA)
    cv2.polylines(picture, [px(dense_m)], False, ROUTE, 3, cv2.LINE_AA)
    for point_m in keypoints_m:
        cv2.circle(picture, px(point_m).tolist(), 5, ROUTE, -1, cv2.LINE_AA)
    write("start", px(keypoints_m[0]) + np.array([10, -10]), INK)
    write("end", px(keypoints_m[-1]) + np.array([10, -10]), INK)
    for spec in route.scenarios:
        cv2.drawMarker(picture, px(spec.trigger_m).tolist(), TRIGGER, cv2.MARKER_DIAMOND, 16, 3, cv2.LINE_AA)
        write(spec.type, px(spec.trigger_m) + np.array([10, 24]), TRIGGER)
    for number, problem in enumerate(findings.problems, start=1):
        if problem.at_m:
            cv2.circle(picture, px(problem.at_m).tolist(), 14, PROBLEM, 2, cv2.LINE_AA)
            write(str(number), px(problem.at_m) + np.array([-32, -12]), PROBLEM)
    write(f"Route {route.id} in {route.town}; the image is {SIDE_PX / px_per_m:.0f} m wide", (16, 28), INK)
    return picture
