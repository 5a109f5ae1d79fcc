"""What the object encoder is told of an image: the kind of picture, and the rays of its pixels."""

import math
from typing import NamedTuple

import torch

from driveagent_ros.core.image_source import ImageSource
from driveagent_ros.core.rig import DEFAULT_CAMERAS
from driveagent_ros.tools.depth import DepthTool
from driveagent_ros.tools.detection import DetectionTool
from driveagent_ros.tools.history import Retrieval
from driveagent_ros.tools.roi import RoI

KINDS = ("first look", "earlier view", "view", "region", "depth", "detection", "other")
_TOOL_KINDS = {
    Retrieval.name: "view",
    RoI.name: "region",
    DepthTool.name: "depth",
    DetectionTool.name: "detection",
}


class Geometry(NamedTuple):
    """Each field has a value for each image. The camera is taken to be level."""

    kind: torch.Tensor
    x_m: torch.Tensor
    y_m: torch.Tensor
    yaw_rad: torch.Tensor
    left: torch.Tensor
    """The image's edges, as tangents of angles from the camera's axis, which rise to the right and down."""
    top: torch.Tensor
    right: torch.Tensor
    bottom: torch.Tensor
    travelled_m: torch.Tensor
    """The ego's motion since the image was taken."""
    turned_rad: torch.Tensor

    @classmethod
    def of(cls, rows: torch.Tensor) -> "Geometry":
        """From the rows of `geometry_row`. Each field is a column, to broadcast over an image's points."""
        return cls(*rows[..., None].unbind(1))

    def tangents(self, across: torch.Tensor, down: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Of points that are given as shares of the image."""
        return self.left + across * (self.right - self.left), self.top + down * (self.bottom - self.top)

    def bearing_rad(self, across: torch.Tensor) -> torch.Tensor:
        return self.yaw_rad - self.tangents(across, across)[0].atan()


def kind_of(source: ImageSource) -> str:
    if source.camera and not source.tool:
        return "first look"
    kind = _TOOL_KINDS.get(source.tool or "", "other") if source.camera else "other"
    return "earlier view" if source.age_s and kind != "other" else kind


def geometry_row(source: ImageSource) -> list[float]:
    camera, ego = source.camera or DEFAULT_CAMERAS["front"], source.ego
    half_width = math.tan(math.radians(camera.horizontal_fov_deg) / 2)
    halves = (half_width, half_width * camera.height_px / camera.width_px) * 2
    rates = (ego.speed_mps, ego.angular_velocity_rps[2]) if ego else (0.0, 0.0)
    return [
        KINDS.index(kind_of(source)),
        *camera.position_ego_m[:2],
        camera.yaw_ego_rad,
        *((2 * share - 1) * half for share, half in zip(source.region, halves, strict=True)),
        *(rate * source.age_s for rate in rates),
    ]
