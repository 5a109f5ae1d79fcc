"""The unit in which a model gives the RoI tool its boxes."""

import re
from collections.abc import Sequence
from typing import Literal

from driveagent_ros.core.messages import ToolOffer, ToolRequest, ToolResult
from driveagent_ros.tools.client import ToolClient
from driveagent_ros.tools.roi import THOUSANDTHS, RoI

BoxUnit = Literal["pixels", "thousandths"]
# Qwen2.5-VL, between these two, gives pixels. In "qwen-3b" the digit is a size.
_IN_THOUSANDTHS = re.compile(r"qwen[-_ ]?(2[-_ ]?vl|3(?![0-9]*b))", re.IGNORECASE)


def box_unit_of(model: str) -> BoxUnit:
    """Infers the unit from a transformers model type, or from the name under which a model is served."""
    return "thousandths" if _IN_THOUSANDTHS.search(model.rstrip("/").rpartition("/")[2]) else "pixels"


class ThousandthsToolClient:
    """Tells the RoI tool, which may be another node, that the model saw each image as 1000 x 1000."""

    def __init__(self, tool_client: ToolClient) -> None:
        self._tool_client = tool_client

    def offers(self) -> Sequence[ToolOffer]:
        return self._tool_client.offers()

    def call(self, name: str, request: ToolRequest) -> ToolResult:
        if name == RoI.name:
            request = request.model_copy(update={"seen_size_px": (THOUSANDTHS, THOUSANDTHS)})
        return self._tool_client.call(name, request)
