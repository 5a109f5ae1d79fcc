"""An ego's own perception: the detection tool's boxes in the views that it watches."""

import math
from collections.abc import Sequence

from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Detection, Frame, ToolRequest
from driveagent_ros.core.rig import Camera, Rig
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.tools.client import ToolClient
from driveagent_ros.tools.detection import ROAD_USERS, DetectionTool

SAME_M = 1.0
# A detector reads little more than this, and the image is packed and unpacked at every decision.
WATCHED_PX = (800, 450)


def watched_cameras(rig: Rig, watch: str) -> list[Camera]:
    """The cameras that `--watch` names. By default, a rig with other names has those that look forward."""
    names = watch.split(",")
    if not (absent := [name for name in names if name not in rig.cameras]):
        return [rig.cameras[name] for name in names]
    if watch != PolicySettings.model_fields["watch"].default:
        raise InputError(f"--watch names {absent[0]!r}, but the views are {', '.join(rig.cameras)}.")
    return [each for each in rig.cameras.values() if each.off_ahead_deg < 90 or each.id == rig.front_view]


class EgoPerception:
    """Runs the detection tool on the watched views."""

    def __init__(self, tool_client: ToolClient, cameras: Sequence[Camera]) -> None:
        self._tool_client, self._cameras = tool_client, cameras
        self.offer = next(offer for offer in tool_client.offers() if offer.name == DetectionTool.name)
        if self.offer.problem:
            raise InputError(f"Messages and memory need the detection tool. {self.offer.problem}")

    def detect(self, frame: Frame) -> list[Detection]:
        """Returns each road user once, though views overlap."""
        tick, found = frame.tick, list[Detection]()
        for number, camera in enumerate(self._cameras, start=1):
            view, size_px = camera.id, pictures.size_px(frame.views[camera.id])
            image = pictures.resize(frame.views[view], min(size_px, pictures.fitted_px(size_px, WATCHED_PX)))
            request = ToolRequest(
                episode=tick.episode,
                frame=tick.frame,
                call=-number,  # The model's own calls count up from zero.
                stamp_ns=tick.stamp_ns,
                view=view,
                camera=camera,
                picture_png=pictures.encode(image),
                seen_size_px=pictures.size_px(image),
                params={"view_index": view},
            )
            for box in self._tool_client.call(DetectionTool.name, request).detections:
                apart_m = (math.dist(box.centre_ego_m, b.centre_ego_m) for b in found if b.label == box.label)
                if box.label in ROAD_USERS and min(apart_m, default=math.inf) > SAME_M:
                    found.append(box)
        return found
