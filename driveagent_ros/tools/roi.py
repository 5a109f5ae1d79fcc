"""The region-of-interest tool, which crops and enlarges a part of an image."""

import math
from typing import Annotated, Any, ClassVar

import cv2
from pydantic import Field

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import ToolResult
from driveagent_ros.tools.tool import Job, Tool, ToolError, ViewParams

SMALLEST_SIDE_PX = 28
ENLARGED_SIDE_PX = 512
THOUSANDTHS = 1000
Pixel = Annotated[float, Field(ge=0, le=9999, json_schema_extra={"type": "integer"})]


class RoI(Tool):
    name = "RoI_Inspection"
    description = (
        "Enlarges the box [left, top, right, bottom], given in the pixels of the picture as you saw it."
    )
    example: ClassVar[dict[str, Any]] = {
        "view_index": "front",
        "bbox": [90, 70, 170, 150],
        "description": "the traffic light",
    }

    class Params(ViewParams):
        bbox: list[Pixel] = Field(min_length=4, max_length=4)
        description: str = ""

    def run(self, job: Job) -> ToolResult:
        left, top, right, bottom = job.params.bbox
        seen_width, seen_height = job.seen_size_px
        if not (left < right <= seen_width and top < bottom <= seen_height):
            raise ToolError(
                f"bbox must be [left, top, right, bottom] inside the {seen_width} x {seen_height} picture."
            )
        region = left / seen_width, top / seen_height, right / seen_width, bottom / seen_height
        height, width = job.picture.shape[:2]
        # Multiplied first, so that an edge on a whole pixel stays on it.
        crop = job.picture[
            math.floor(top * height / seen_height) : math.ceil(bottom * height / seen_height),
            math.floor(left * width / seen_width) : math.ceil(right * width / seen_width),
        ]
        if min(crop.shape[:2]) <= SMALLEST_SIDE_PX:
            raise ToolError("bbox is too small to show anything; choose a larger one.")
        scale = max(ENLARGED_SIDE_PX / max(crop.shape[:2]), 1.0)
        enlarged = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_LANCZOS4)
        text = f"{crop.shape[1]} x {crop.shape[0]} pixels of {job.params.view_index}."
        return ToolResult(text=text, picture_png=pictures.encode(enlarged), region=region)


class RoIInThousandths(RoI):
    """The same tool, as it is described to a model that gives boxes from 0 to 1000."""

    description = (
        "Enlarges the box [left, top, right, bottom], given from 0 to 1000 across and down the picture."
    )
    example: ClassVar[dict[str, Any]] = RoI.example | {"bbox": [200, 280, 380, 600]}
