"""Publishes the drive for RViz. Each marker array holds the whole scene, so a late viewer lacks nothing."""

import copy
import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence

from nav_msgs.msg import Path
from scipy.spatial import KDTree
from visualization_msgs.msg import Marker, MarkerArray

from driveagent_ros.core import frames
from driveagent_ros.core.clock import HISTORY_S, NS_PER_S, TICKS_PER_S
from driveagent_ros.core.messages import Control, Decision, EgoState, EpisodeInfo, Frame, Incident, Tick
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.nodes import convert, sensor_messages, topics
from driveagent_ros.nodes.bag import Bag
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.publishers import BaggedPublisher, ImagePublisher
from driveagent_ros.nodes.rviz import markers
from driveagent_ros.nodes.rviz.front_view import front_view, path_ego_m
from driveagent_ros.nodes.rviz.tool_mosaic import tool_mosaic

CAMERA_IMAGE_NAME = re.compile(r"(?:(\d)s_ago_)?(.*)", re.DOTALL)


class Viewer:
    def __init__(
        self, node: RecordNode, bag: Bag | None, has_tf: bool, fixed_frame: str = convert.MAP_FRAME
    ) -> None:
        """With TF, RViz moves the markers in the car's frame. Without it, they are sent on each tick."""
        self._node = node
        self._has_tf = has_tf
        self._ego_frame = node.ego
        self._fixed_frame = fixed_frame
        self._markers = BaggedPublisher(node, MarkerArray, topics.MARKERS, topics.LATCHED, bag)
        self._map = BaggedPublisher(node, MarkerArray, topics.MAP, topics.LATCHED, bag)
        self._path = BaggedPublisher(node, Path, topics.PLAN_PATH, topics.LATCHED, bag)
        self._mosaic = ImagePublisher(node, topics.TOOL_MOSAIC, topics.LATCHED, bag)
        self._front_view = ImagePublisher(node, topics.FRONT_VIEW, topics.LATEST, bag)
        self._ticks: deque[Tick] = deque(maxlen=(HISTORY_S + 1) * TICKS_PER_S)
        self._asked: tuple[Sequence[Tick], Mapping[str, RgbImage]] = (), {}
        self._map_groups: dict[str, list[Marker]] = {}
        self._ego_groups: dict[str, list[Marker]] = {}
        self._incidents: Sequence[Incident] = ()
        self._fallback: str | None = None
        self._mosaic_is_blank = False

    @property
    def map_markers(self) -> list[Marker]:
        """The markers that are fixed in the map frame."""
        return [marker for group in self._map_groups.values() for marker in group]

    @property
    def wants_front_view(self) -> bool:
        return bool(self._front_view.raw.listeners or self._front_view.jpeg.listeners)

    def begin(self, episode_info: EpisodeInfo, stamp_ns: int) -> None:
        self._ticks.clear()
        self._map_groups, self._ego_groups, self._incidents, self._fallback = {}, {}, (), None
        self._route_m = [point.position_m for point in episode_info.route]
        self._near_route = KDTree(self._route_m)
        self._map.publish(marker_array(stamp_ns, markers.town(episode_info), self._fixed_frame))
        self._path.publish(convert.path(stamp_ns, ()))

    def show(
        self,
        frame: Frame,
        decision: Decision | None,
        control: Control | None = None,
        incidents: Sequence[Incident] = (),
    ) -> None:
        tick, changed = frame.tick, not self._ego_groups
        self._ticks.append(tick)
        if changed:
            self._ego_groups["car"] = markers.car()
        if tick.decision_due:
            self._asked = tuple(self._ticks), frame.views
        if decision:
            self._note_decision(decision, tick.stamp_ns)
            self._note_trajectory(decision, control)
        if control and (control.path_m or control.fallback != self._fallback):
            self._note_control(control, tick)
            changed = True
        changed |= self._note_incidents(incidents)
        if changed or decision or (self._markers.wanted and not self._has_tf):
            self._publish()

    def end(self, incidents: Sequence[Incident], route_result: str) -> None:
        self._note_incidents(incidents)
        self._ego_groups["notice"] = [markers.notice(route_result, markers.WHITE)]
        if self._ticks:
            self._publish()

    def _note_decision(self, decision: Decision, stamp_ns: int) -> None:
        ticks, views = self._asked
        self._ego_groups["thought"] = list(markers.decision_text(decision))
        drawn: list[Marker] = []
        # By the name that a call may give an image: the camera that took it, and how many seconds ago.
        retrieved: dict[str, str] = {}
        for number, call in enumerate(decision.tool_calls):
            name, when = str(call.params.get("view_index")), call.params.get("frame_index")
            name = retrieved.get(name, name)
            if when:
                retrieved[f"tool_image_{number}"] = name if when == "current" else f"{when}_{name}"
            source = CAMERA_IMAGE_NAME.fullmatch(name)
            then_ns = ticks[-1].stamp_ns - int((source and source[1]) or 0) * NS_PER_S
            ego = min(ticks, key=lambda tick: abs(tick.stamp_ns - then_ns)).ego
            camera = self._node.rig.cameras.get(source[2]) if source else None
            drawn += markers.region(camera, call.region, ego) if camera and call.region else ()
            drawn += [marker for detection in call.detections for marker in markers.box(detection, ego)]
        self._map_groups["tools"] = drawn
        if decision.tool_calls or not self._mosaic_is_blank:
            self._mosaic.publish(
                convert.header(stamp_ns, self._ego_frame), tool_mosaic(decision.tool_calls, views)
            )
            self._mosaic_is_blank = not decision.tool_calls

    def _note_trajectory(self, decision: Decision, control: Control | None) -> None:
        (*_, asked), views = self._asked
        points_ego_m = path_ego_m(decision, control, asked.ego)
        self._map_groups["trajectory"] = (
            [markers.trajectory(points_ego_m, asked.ego)] if decision.trajectory else []
        )
        view = self._node.rig.front_view
        if view and view in views and (self.wants_front_view or self._front_view.jpeg.wanted):
            camera = self._node.rig.cameras[view]
            header = convert.header(asked.stamp_ns, sensor_messages.frame_id(camera, self._node.car))
            self._front_view.publish(header, front_view(views[view], camera, points_ego_m))

    def _note_control(self, control: Control, tick: Tick) -> None:
        self._fallback = control.fallback
        self._ego_groups["notice"] = (
            [markers.notice(f"BRAKING: {control.fallback}")] if control.fallback else []
        )
        points, z_m = [], tick.ego.position_m[2]
        for x_m, y_m, token in control.path_m:
            z_m = self._route_m[self._near_route.query((x_m, y_m, z_m))[1]][2]
            points.append(((x_m, y_m, z_m), token))
        self._map_groups["plan"] = markers.plan_path(points)
        poses, yaw_rad = [], tick.ego.yaw_rad
        for (here_m, _), (next_m, _) in zip(points, points[1:] + points[-1:], strict=True):
            if here_m[:2] != next_m[:2]:
                yaw_rad = math.atan2(next_m[1] - here_m[1], next_m[0] - here_m[0])
            poses.append((here_m, yaw_rad))
        self._path.publish(convert.path(tick.stamp_ns, poses))

    def _note_incidents(self, incidents: Sequence[Incident]) -> bool:
        if incidents == self._incidents:
            return False
        self._incidents = incidents
        self._map_groups["incidents"] = [
            marker for incident in incidents for marker in markers.infraction(incident)
        ]
        return True

    def _publish(self) -> None:
        tick = self._ticks[-1]
        ego_markers = [copy.copy(marker) for group in self._ego_groups.values() for marker in group]
        array = marker_array(tick.stamp_ns, [*self.map_markers, *ego_markers], self._fixed_frame)
        for marker in ego_markers:
            if self._has_tf:
                marker.header, marker.frame_locked = convert.header(tick.stamp_ns, self._ego_frame), True
            else:
                to_map_frame(marker, tick.ego)
        self._markers.publish(array)


def to_map_frame(marker: Marker, ego: EgoState) -> Marker:
    """Moves a marker from the car's frame to the map's."""
    at = marker.pose.position
    x_m, y_m, z_m = frames.from_body((at.x, at.y, at.z), ego.position_m, ego.roll_pitch_yaw_rad)
    marker.pose = convert.pose((x_m, y_m, z_m), ego.roll_pitch_yaw_rad)
    return marker


def marker_array(stamp_ns: int, drawn: Iterable[Marker], frame: str = convert.MAP_FRAME) -> MarkerArray:
    header = convert.header(stamp_ns, frame)
    everything = [Marker(header=header, action=Marker.DELETEALL)]
    counts: Counter[str] = Counter()
    for marker in drawn:
        marker.header, marker.id = header, counts[marker.ns]
        counts[marker.ns] += 1
        everything.append(marker)
    return MarkerArray(markers=everything)
