"""The depth tool, its colour image, and its default provider, a depth model."""

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import ToolResult
from driveagent_ros.core.rig import Depth, RgbImage
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.tools.checkpoints import read_config
from driveagent_ros.tools.tool import Job, Tool

# ColorBrewer's Spectral scheme, from red to violet.
SPECTRAL_RGB = np.array(
    [
        (158, 1, 66), (213, 62, 79), (244, 109, 67), (253, 174, 97), (254, 224, 139), (255, 255, 191),
        (230, 245, 152), (171, 221, 164), (102, 194, 165), (50, 136, 189), (94, 79, 162),
    ]
)  # fmt: skip
# DriveAgent-R1 was trained on the reversed scheme with red and blue swapped.
NEAR_TO_FAR_RGB = np.stack(
    [np.interp(np.linspace(0, 10, 256), range(11), channel) for channel in SPECTRAL_RGB[::-1, ::-1].T], axis=1
).astype(np.uint8)
NEAREST_M = 0.1


def colour(inverse_depth: NDArray[np.floating]) -> RgbImage:
    """Colours a depth map. Dull red is the nearest point of this image, and deep violet the farthest."""
    nearness = (inverse_depth - inverse_depth.min()) / max(float(np.ptp(inverse_depth)), 1e-9)
    return NEAR_TO_FAR_RGB[((1 - nearness) * 255).astype(np.uint8)]


def inverse(depth_m: Depth) -> NDArray[np.floating]:
    return 1 / np.maximum(depth_m, NEAREST_M)


def in_metres(heading: str, depth_m: Depth) -> ToolResult:
    """Returns the result for a metric depth map.

    The text reads the band just under the horizon, where whatever stands on the road shows.
    """
    height_px = len(depth_m)
    band_m = depth_m[height_px // 2 : height_px * 11 // 20 + 1]
    thirds_m = np.array_split(band_m, 3, axis=1) if band_m.shape[1] >= 3 else [band_m] * 3
    left_m, middle_m, right_m = (np.percentile(third_m, 5) for third_m in thirds_m)
    return ToolResult(
        text=f"{heading} Nearest at mid-height: {left_m:.0f} m on the left, {middle_m:.0f} m in the middle, "
        f"{right_m:.0f} m on the right.",
        picture_png=pictures.encode(colour(inverse(depth_m))),
    )


def is_metric(name: str) -> bool:
    """Whether the model gives metres. It raises InputError unless that is a Depth Anything checkpoint."""
    return read_config("depth model", name, "depth_anything").get("depth_estimation_type") == "metric"


class DepthTool(Tool):
    name = "depth_estimation"
    description = "Colours a view by distance: red is near and violet is far."


class ModelDepth(DepthTool):
    def __init__(self, settings: ToolSettings) -> None:
        super().__init__(settings)
        self._metric = is_metric(settings.depth_model)
        # Only now, since importing torch takes seconds.
        from driveagent_ros.tools.depth_anything import DepthAnything

        self.model = DepthAnything(settings.depth_model, settings.device)
        self.provider = settings.depth_model

    def run(self, job: Job) -> ToolResult:
        estimate = self.model.estimate(job.picture)
        if self._metric:
            return in_metres(f"Estimated depth of {job.params.view_index}.", estimate)
        text = f"Relative depth of {job.params.view_index}, with no unit."
        return ToolResult(text=text, picture_png=pictures.encode(colour(estimate)))
