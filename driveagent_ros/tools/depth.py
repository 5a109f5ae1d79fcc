"""The depth tool's picture, and its simulator-backed provider."""

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import ToolResult
from driveagent_ros.core.rig import Picture
from driveagent_ros.tools.tool import Job, Tool, ToolError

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


def colour(inverse_depth: NDArray[np.float32]) -> Picture:
    """Dull red is the nearest point of this picture, and deep violet the farthest."""
    nearness = (inverse_depth - inverse_depth.min()) / max(float(np.ptp(inverse_depth)), 1e-9)
    return NEAR_TO_FAR_RGB[((1 - nearness) * 255).astype(np.uint8)]


class DepthTool(Tool):
    name = "depth_estimation"
    description = "Colours a view by distance: red is near and violet is far."


class SimulatorDepth(DepthTool):
    privileged = True
    provider = "simulator"

    def run(self, job: Job) -> ToolResult:
        if job.depth_m is None:
            raise ToolError("Depth is there for the six current views only.")
        picture = colour(1 / np.maximum(job.depth_m, 0.1))
        return ToolResult(text=f"True depth of the {job.view} view.", picture_png=pictures.encode(picture))
