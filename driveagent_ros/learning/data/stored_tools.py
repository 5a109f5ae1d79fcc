"""A tool client that answers with the pictures that a dataset holds."""

from collections.abc import Iterable, Sequence

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import ToolOffer, ToolRequest, ToolResult
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.learning.data.samples import FRONT_PX, Sample
from driveagent_ros.tools.depth import DepthTool
from driveagent_ros.tools.detection import DetectionTool
from driveagent_ros.tools.roi import RoI
from driveagent_ros.tools.server import ToolServer, failure

PROVIDER = "dataset"


class StoredTools:
    """It needs no depth model and no detector, and so is privileged: those pictures are of simulator truth.

    A sample has the picture of one call. Any other call of depth or detection fails.
    """

    def __init__(self) -> None:
        self._roi = ToolServer(RoI, ToolSettings())
        self._samples: dict[tuple[str, int], Sample] = {}

    def show(self, samples: Iterable[Sample]) -> None:
        """Sets the samples that the next calls are about."""
        self._samples = {sample.tick.key: sample for sample in samples}

    def offers(self) -> Sequence[ToolOffer]:
        stored = (
            ToolOffer(name=tool.name, provider=PROVIDER, privileged=True)
            for tool in (DepthTool, DetectionTool)
        )
        return [self._roi.offer, *stored]

    def call(self, name: str, request: ToolRequest) -> ToolResult:
        sample = self._samples[request.key]
        call, picture = sample.call, sample.tool_picture
        if (
            call
            and picture
            and (name, request.view, request.age_s) == (call.name, call.params["view_index"], 0)
        ):
            box = zip(request.params.get("bbox", ()), call.region, request.seen_size_px * 2, strict=False)
            if all(abs(at_px / side_px - share) < 1 / min(FRONT_PX) for at_px, share, side_px in box):
                png = pictures.encode(pictures.decode(picture))
                return ToolResult(text="The dataset's picture.", picture_png=png, region=call.region)
        return self._roi.serve(request) if name == RoI.name else failure(f"{name} is not available.")
