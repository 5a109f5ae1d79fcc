"""3D detection from simulator truth: the actors that the depth camera shows some of."""

import math
from collections.abc import Sequence

import numpy as np

from driveagent_ros.core import frames
from driveagent_ros.core.messages import Detection, EgoState, ToolResult, TrueActor, Truth
from driveagent_ros.core.rig import Camera, Depth
from driveagent_ros.tools import detection
from driveagent_ros.tools.tool import Job, ToolError

SEEN_PX = 6
BOX_MARGIN_M = 0.1
ABOVE_ROAD_M = 0.15


class SimulatorDetection(detection.DetectionTool):
    privileged = True
    provider = "simulator"

    def run(self, job: Job) -> ToolResult:
        if job.truth is None or job.depth_m is None:
            raise ToolError("Detection is there for the current views only.")
        # Props have names such as trafficcone01, which "traffic light" must not bring up.
        asked = {word for phrase in detection.phrases(job) for word in phrase.split()} - {"traffic", "street"}
        boxes = [
            box
            for box in visible_boxes(job.truth, detection.camera_of(job), job.depth_m)
            if box.label in detection.ROAD_USERS
            or any(word.removesuffix("s") in box.label for word in asked if word[2:])
        ]
        return detection.result(job, boxes)


def visible_boxes(truth: Truth, camera: Camera, depth_m: Depth) -> list[Detection]:
    boxes = [box_of(actor, truth.ego) for actor in truth.actors]
    return [box for box in boxes if pixels_seen(box, camera, depth_m) >= SEEN_PX]


def box_of(actor: TrueActor, ego: EgoState) -> Detection:
    return Detection(
        label=actor.label,
        centre_ego_m=frames.to_body(actor.centre_m, ego.position_m, ego.roll_pitch_yaw_rad).tolist(),
        size_m=np.multiply(actor.half_extent_m, 2).tolist(),
        yaw_ego_rad=math.remainder(actor.yaw_rad - ego.yaw_rad, math.tau),
    )


def pixels_seen(
    box: Detection, camera: Camera, depth_m: Depth, within: Sequence[float] = (0, 0, 1, 1)
) -> int:
    """How many of the depth image's points lie inside the box. `within` saves searching all of it."""
    height_px, width_px = depth_m.shape
    corners_m = camera.to_optical(detection.corners_ego_m(box))
    nearest_m, farthest_m = corners_m[:, 2].min() - BOX_MARGIN_M, corners_m[:, 2].max() + BOX_MARGIN_M
    left, top, right, bottom = np.multiply(within, (width_px, height_px) * 2).astype(int)
    part_m = depth_m[top : bottom + 1, left : right + 1]
    rows, columns = np.nonzero((part_m > max(nearest_m, detection.NEAR_M)) & (part_m < farthest_m))
    rows, columns = rows + top, columns + left
    rays = (
        np.c_[columns + 0.5, rows + 0.5, np.ones(len(rows))]
        @ np.linalg.inv(camera.intrinsics(width_px, height_px)).T
    )
    points_ego_m = camera.to_ego(rays * depth_m[rows, columns, None])
    local_m = frames.to_body(points_ego_m, box.centre_ego_m, (0.0, 0.0, box.yaw_ego_rad))
    half_m = np.array(box.size_m) / 2
    inside = (np.abs(local_m) < half_m + BOX_MARGIN_M).all(axis=1) & (
        local_m[:, 2] > ABOVE_ROAD_M - half_m[2]
    )
    return int(inside.sum())
