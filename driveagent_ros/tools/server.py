"""Loads a tool and serves requests with it. Each tool node holds one server."""

from collections.abc import Mapping

import numpy as np
from pydantic import ValidationError

from driveagent_ros.core import pictures
from driveagent_ros.core.credentials import redact
from driveagent_ros.core.errors import InputError, ServerError, describe
from driveagent_ros.core.messages import ToolOffer, ToolRequest, ToolResult, Truth
from driveagent_ros.core.record import explain
from driveagent_ros.core.rig import DEFAULT_CAMERAS, Depth
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.tools.depth import DepthTool, ModelDepth
from driveagent_ros.tools.detany3d import DetAny3D
from driveagent_ros.tools.detection import DetectionTool
from driveagent_ros.tools.ground_truth_depth import SimulatorDepth
from driveagent_ros.tools.ground_truth_detection import SimulatorDetection
from driveagent_ros.tools.lifted_boxes import LiftedDetection
from driveagent_ros.tools.roi import RoI
from driveagent_ros.tools.tool import Job, Tool, ToolError, params_for

# The tools that have a node of their own, by that node's name.
NODE_TOOLS: dict[str, type[Tool]] = {
    "roi_tool": RoI,
    "depth_tool": DepthTool,  # type: ignore[type-abstract]  # provider_of chooses the class to build.
    "detection_tool": DetectionTool,  # type: ignore[type-abstract]
}


def provider_of(kind: type[Tool], settings: ToolSettings) -> type[Tool]:
    """Returns the class that implements a tool under these settings."""
    if settings.tools == "simulator":
        return {DepthTool: SimulatorDepth, DetectionTool: SimulatorDetection}.get(kind, kind)
    if kind is DetectionTool:
        return DetAny3D if settings.detector.lower().startswith(("http://", "https://")) else LiftedDetection
    return ModelDepth if kind is DepthTool else kind


class ToolServer:
    """Holds one tool. A tool that cannot be loaded is offered with the reason why not."""

    def __init__(self, kind: type[Tool], settings: ToolSettings) -> None:
        self._blank = settings.blank_images
        self._tool: Tool | None = None
        provider = provider_of(kind, settings)
        try:
            self._tool = provider(settings)
            self.offer = ToolOffer(
                name=kind.name, provider=self._tool.provider, privileged=self._tool.privileged
            )
        except InputError as error:
            if provider is DetAny3D:  # The user has asked for this server, where weights are only a default.
                raise
            self.offer = ToolOffer(name=kind.name, provider="none", problem=redact(str(error)))

    def serve(
        self, request: ToolRequest, truth: Truth | None = None, depths: Mapping[str, Depth] = {}
    ) -> ToolResult:
        """Runs one call.

        A bad call gives the model an error result. A tool that fails by itself raises ServerError.
        """
        if self._tool is None:
            return failure(f"{self.offer.name} is not available.")
        current = self._tool.privileged and not request.age_s
        depth_m = depths.get(request.view or "") if current else None
        params = params_for(self._tool.Params, (request.camera.id,)) if request.camera else self._tool.Params
        try:
            image = pictures.decode(request.picture_png)
            job = Job(
                picture=np.zeros_like(image) if self._blank else image,
                params=params.model_validate(request.params),
                seen_size_px=request.seen_size_px,
                view=request.view,
                age_s=request.age_s,
                depth_m=np.zeros_like(depth_m) if self._blank and depth_m is not None else depth_m,
                truth=truth if current else None,
                camera=request.camera or DEFAULT_CAMERAS.get(request.view or ""),
            )
            result = self._tool.run(job)
            if not isinstance(result, ToolResult):
                raise TypeError("its run method did not return a ToolResult")
            return result
        except ValidationError as error:
            return failure(f"{explain(error)}.")
        except ToolError as error:
            return failure(str(error))
        except ServerError:
            raise
        except Exception as error:
            raise ServerError(f"The tool {self.offer.name} failed: {describe(error)}.") from error


def failure(text: str) -> ToolResult:
    return ToolResult(text=text, failed=True)
