"""Publishes the drive for RViz. Each array is the whole picture, so a late viewer lacks nothing."""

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
from driveagent_ros.core.rig import VIEWS, RgbImage
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.bag import Bag
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.publishers import BaggedPublisher, ImagePublisher
from driveagent_ros.nodes.rviz import markers
from driveagent_ros.nodes.rviz.tool_mosaic import tool_sheet

CAMERA_PICTURE = re.compile(rf"(?:(\d)s_ago_)?({'|'.join(VIEWS)})")


class Viewer:
    def __init__(
        self, node: RecordNode, bag: Bag | None, has_tf: bool, fixed_frame: str = convert.MAP_FRAME
    ) -> None:
        """With TF the viewer moves what rides on the car. Without it, that is sent again on each tick."""
        self._has_tf = has_tf
        self._ego_frame = node.ego
        self._fixed_frame = fixed_frame
        self._markers = BaggedPublisher(node, MarkerArray, topics.MARKERS, topics.LATCHED, bag)
        self._map = BaggedPublisher(node, MarkerArray, topics.MAP, topics.LATCHED, bag)
        self._path = BaggedPublisher(node, Path, topics.PLAN_PATH, topics.LATCHED, bag)
        self._sheet = ImagePublisher(node, topics.TOOL_SHEET, topics.LATCHED, bag)
        self._ticks: deque[Tick] = deque(maxlen=(HISTORY_S + 1) * TICKS_PER_S)
        self._asked: tuple[Sequence[Tick], Mapping[str, RgbImage]] = (), {}
        self._fixed: dict[str, list[Marker]] = {}
        self._riding: dict[str, list[Marker]] = {}
        self._incidents: Sequence[Incident] = ()
        self._fallback: str | None = None
        self._sheet_is_blank = False

    @property
    def on_the_map(self) -> list[Marker]:
        """What does not ride on the car."""
        return [marker for group in self._fixed.values() for marker in group]

    def begin(self, briefing: EpisodeInfo, stamp_ns: int) -> None:
        self._ticks.clear()
        self._fixed, self._riding, self._incidents, self._fallback = {}, {}, (), None
        self._route_m = [point.position_m for point in briefing.route]
        self._near_route = KDTree(self._route_m)
        self._map.publish(marker_array(stamp_ns, markers.town(briefing), self._fixed_frame))
        self._path.publish(convert.path(stamp_ns, ()))

    def show(
        self,
        frame: Frame,
        decision: Decision | None,
        control: Control | None = None,
        incidents: Sequence[Incident] = (),
    ) -> None:
        tick, news = frame.tick, not self._riding
        self._ticks.append(tick)
        if news:
            self._riding["car"] = markers.car()
        if tick.decision_due:
            self._asked = tuple(self._ticks), frame.views
        if decision:
            self._note_decision(decision, tick.stamp_ns)
        if control and (control.path_m or control.fallback != self._fallback):
            self._note_control(control, tick)
            news = True
        news |= self._note_incidents(incidents)
        if news or decision or (self._markers.wanted and not self._has_tf):
            self._publish()

    def end(self, incidents: Sequence[Incident], route_result: str) -> None:
        self._note_incidents(incidents)
        self._riding["notice"] = [markers.notice(route_result, markers.WHITE)]
        if self._ticks:
            self._publish()

    def _note_decision(self, decision: Decision, stamp_ns: int) -> None:
        ticks, views = self._asked
        self._riding["thought"] = list(markers.thought(decision))
        drawn: list[Marker] = []
        # By the name that a call may give a picture: the camera that took it, and how many seconds ago.
        retrieved: dict[str, str] = {}
        for number, call in enumerate(decision.tool_calls):
            name, when = str(call.params.get("view_index")), call.params.get("frame_index")
            name = retrieved.get(name, name)
            if when:
                retrieved[f"tool_image_{number}"] = name if when == "current" else f"{when}_{name}"
            source = CAMERA_PICTURE.fullmatch(name)
            then_ns = ticks[-1].stamp_ns - int((source and source[1]) or 0) * NS_PER_S
            ego = min(ticks, key=lambda tick: abs(tick.stamp_ns - then_ns)).ego
            drawn += markers.region(source[2], call.region, ego) if source and call.region else ()
            drawn += [marker for detection in call.detections for marker in markers.box(detection, ego)]
        self._fixed["tools"] = drawn
        if decision.tool_calls or not self._sheet_is_blank:
            self._sheet.publish(
                convert.header(stamp_ns, self._ego_frame), tool_sheet(decision.tool_calls, views)
            )
            self._sheet_is_blank = not decision.tool_calls

    def _note_control(self, control: Control, tick: Tick) -> None:
        self._fallback = control.fallback
        self._riding["notice"] = [markers.notice(f"BRAKING: {control.fallback}")] if control.fallback else []
        points, z_m = [], tick.ego.position_m[2]
        for x_m, y_m, token in control.path_m:
            z_m = self._route_m[self._near_route.query((x_m, y_m, z_m))[1]][2]
            points.append(((x_m, y_m, z_m), token))
        self._fixed["plan"] = markers.plan_path(points)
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
        self._fixed["incidents"] = [
            marker for incident in incidents for marker in markers.infraction(incident)
        ]
        return True

    def _publish(self) -> None:
        tick = self._ticks[-1]
        riding = [copy.copy(marker) for group in self._riding.values() for marker in group]
        array = marker_array(tick.stamp_ns, [*self.on_the_map, *riding], self._fixed_frame)
        for marker in riding:
            if self._has_tf:
                marker.header, marker.frame_locked = convert.header(tick.stamp_ns, self._ego_frame), True
            else:
                placed(marker, tick.ego)
        self._markers.publish(array)


def placed(marker: Marker, ego: EgoState) -> Marker:
    """Move it from the car's frame to the map's."""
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
