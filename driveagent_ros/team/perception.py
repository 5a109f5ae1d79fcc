"""An ego's own perception: the detection tool's boxes, tracked from one decision to the next."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Detection, Frame, Tick, ToolRequest
from driveagent_ros.core.rig import Camera, Rig
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.team.communicator import VULNERABLE
from driveagent_ros.team.message import MovingBox
from driveagent_ros.tools.client import ToolClient
from driveagent_ros.tools.detection import ROAD_USERS, DetectionTool

SAME_M = 1.0
# A detector reads little more than this, and the image is packed and unpacked at every decision.
WATCHED_PX = (800, 450)
FASTEST_MPS = {"pedestrian": 5.0, "bicycle": 12.0}
FASTEST_VEHICLE_MPS = 30.0
# The share of its old velocity that a thing keeps, when the detector is not sure of it at all.
SMOOTHING = 0.8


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


class _TrackedBox(NamedTuple):
    body: MovingBox
    has_velocity: bool


class Tracker:
    """A nearest-neighbour tracker that estimates the boxes' velocities. Make one for each episode."""

    def __init__(self) -> None:
        self._last: list[_TrackedBox] = []
        self._time_s = -math.inf

    def update(self, tick: Tick, boxes: Sequence[Detection]) -> list[MovingBox]:
        """Returns the tracked boxes in the ego's frame.

        A vehicle counts from its second detection, or it would seem to stand still.
        """
        gap_s, now = (
            tick.time_s - self._time_s,
            [_TrackedBox(_body(b).to_map(tick.ego), False) for b in boxes],
        )
        pairs = sorted(
            (new.body.apart_m(old.body.after(gap_s)), number, before)
            for number, new in enumerate(now)
            for before, old in enumerate(self._last)
            if new.body.label == old.body.label
            and new.body.apart_m(old.body) < gap_s * FASTEST_MPS.get(new.body.label, FASTEST_VEHICLE_MPS)
        )
        taken = set()
        for _, number, before in pairs:
            if now[number].has_velocity or before in taken:
                continue
            taken.add(before)
            new, (old, had_velocity) = now[number].body, self._last[before]
            kept = SMOOTHING * (1 - min(boxes[number].score, 1.0)) * had_velocity
            velocity_mps = tuple(
                kept * old.velocity_mps[axis] + (1 - kept) * (new.centre_m[axis] - old.centre_m[axis]) / gap_s
                for axis in (0, 1)
            )
            now[number] = _TrackedBox(new.model_copy(update={"velocity_mps": velocity_mps}), True)
        self._last, self._time_s = now, tick.time_s
        return [body.to_ego(tick.ego) for body, is_known in now if is_known or body.label in VULNERABLE]


def _body(box: Detection) -> MovingBox:
    length_m, width_m, height_m = box.size_m
    return MovingBox(
        label=box.label,
        centre_m=box.centre_ego_m,
        yaw_rad=box.yaw_ego_rad,
        half_extent_m=(length_m / 2, width_m / 2, height_m / 2),
        velocity_mps=(0.0, 0.0),
    )
