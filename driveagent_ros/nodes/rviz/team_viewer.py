"""Publishes a whole team for RViz, on topics that do not depend on the egos' names."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from rclpy.node import Node
from visualization_msgs.msg import Marker, MarkerArray

from driveagent_ros.core.messages import EpisodeInfo, Tick
from driveagent_ros.core.team_context import Context, HeardMessage
from driveagent_ros.episode.callback import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.nodes import topics
from driveagent_ros.nodes.publishers import BaggedPublisher
from driveagent_ros.nodes.rviz import markers
from driveagent_ros.nodes.rviz.markers import Colour
from driveagent_ros.nodes.rviz.viewer import Viewer, marker_array, to_map_frame
from driveagent_ros.nodes.transforms import Transforms

TEAM_FRAME = "team"
COLOURS: tuple[Colour, ...] = (
    (0.35, 0.65, 1.0, 1.0),
    (1.0, 0.6, 0.25, 1.0),
    (0.45, 0.9, 0.55, 1.0),
    (1.0, 0.5, 0.75, 1.0),
    (0.95, 0.9, 0.35, 1.0),
    (0.35, 0.9, 0.9, 1.0),
    (0.75, 0.6, 1.0, 1.0),
    (0.8, 0.7, 0.6, 1.0),
)
# A message belongs to one decision, which is too short a time in which to read it.
MESSAGE_SHOWN_S = 3.0
LETTER_M, TEXT_FOOT_M, ANTENNA_M = 1.2, 4.0, 1.8
# The view looks down, which shortens heights.
LINE_M = 1.6 * LETTER_M


@dataclass(eq=False)
class _EgoView(EpisodeCallback):
    """Follows one ego through an episode, and draws it."""

    team: "TeamViewer"
    name: str
    colour: Colour
    viewer: Viewer
    tick: Tick | None = None
    context: Context = field(default_factory=Context)
    shown_message: HeardMessage | None = None
    status: str = ""

    def begin(self, episode_info: EpisodeInfo) -> None:
        self.episode_info = episode_info
        self.team.join(self)

    def observe(self, step_record: StepRecord) -> None:
        self.team.advance(step_record.frame.tick)
        self.tick = tick = step_record.frame.tick
        if decision := step_record.decision:
            self.context = decision.context or Context()
            self.status = str(decision.plan[0]) if decision.plan else decision.plan_in_words or "no plan"
            said, shown_message = self.context.said, self.shown_message
            if (
                (said and said.text)
                or not (shown_message and shown_message.text)
                or tick.time_s - shown_message.time_s > MESSAGE_SHOWN_S
            ):
                self.shown_message = said
            self.team.has_changed = True

    def end(self, outcome: EpisodeResult) -> None:
        self.status = f"score {outcome.route_result.score:.1f}"
        self.team.leave()

    def drawn(self, tick: Tick) -> Iterator[Marker]:
        yield from (to_map_frame(marker, tick.ego) for marker in markers.car(self.colour))
        blocks = [
            ("names", [f"{self.name}: {self.status}"], self.colour),
            (
                "said",
                markers.message_rows("says", self.shown_message) if self.shown_message else [],
                markers.WHITE,
            ),
            ("memories", markers.memory_rows(self.context.memories), markers.VIOLET),
        ]
        x_m, y_m, z_m = tick.ego.position_m
        yield from markers.stacked(blocks, (x_m, y_m, z_m + TEXT_FOOT_M), LETTER_M, LINE_M)


class TeamViewer:
    """Publishes a tick's markers once every ego has answered it, which it knows when the next one comes."""

    def __init__(self, node: Node, names: Sequence[str]) -> None:
        self.has_changed = False
        self._colours = {name: COLOURS[n % len(COLOURS)] for n, name in enumerate(sorted(names))}
        self._markers = BaggedPublisher(node, MarkerArray, topics.TEAM_MARKERS, topics.LATCHED, None)
        self._map = BaggedPublisher(node, MarkerArray, topics.TEAM_MAP, topics.LATCHED, None)
        self._transforms = Transforms(node, None)
        self._egos: list[_EgoView] = []
        self._ended = 0
        self._latest: Tick | None = None

    def callback(self, name: str, viewer: Viewer) -> EpisodeCallback:
        """Makes an ego's callback for one episode.

        `viewer` is that ego's own, whose plan, detections and infractions it shows.
        """
        return _EgoView(self, name, self._colours[name], viewer)

    def join(self, ego: _EgoView) -> None:
        self._egos.append(ego)

    def advance(self, tick: Tick) -> None:
        if self._latest is None:
            self._publish_map(tick.stamp_ns)
        elif tick.stamp_ns != self._latest.stamp_ns:
            self._publish(self._latest.stamp_ns)
        self._latest = tick

    def leave(self) -> None:
        self._ended += 1
        if self._ended == len(self._egos):
            if self._latest:
                self.has_changed = True
                self._publish(self._latest.stamp_ns, with_arrived=True)
            self._egos, self._ended, self._latest = [], 0, None

    def _publish_map(self, stamp_ns: int) -> None:
        routes = [(ego.episode_info.route, ego.colour) for ego in self._egos]
        self._map.publish(marker_array(stamp_ns, markers.town(self._egos[0].episode_info, routes)))

    def _publish(self, stamp_ns: int, with_arrived: bool = False) -> None:
        shown = [(e, e.tick) for e in self._egos if e.tick and (with_arrived or e.tick.stamp_ns == stamp_ns)]
        x_m, y_m, z_m = np.mean([tick.ego.position_m for _, tick in shown], axis=0)
        self._transforms.publish_point(stamp_ns, TEAM_FRAME, (x_m, y_m, z_m))
        if not (self.has_changed or self._markers.wanted):
            return
        self.has_changed, drawn = False, list[Marker]()
        antennas = {ego.name: (ego, np.add(tick.ego.position_m, (0, 0, ANTENNA_M))) for ego, tick in shown}
        for ego, tick in shown:
            drawn += [*ego.drawn(tick), *map(copy.copy, ego.viewer.map_markers)]
            for sender in sorted({message.sender for message in ego.context.heard} & antennas.keys()):
                sending_ego, from_m = antennas[sender]
                drawn.append(markers.link(from_m, antennas[ego.name][1], sending_ego.colour))
        self._markers.publish(marker_array(stamp_ns, drawn))
