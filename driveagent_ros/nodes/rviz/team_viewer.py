"""Publishes a whole team for RViz, on topics that do not depend on the egos' names."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from rclpy.node import Node
from visualization_msgs.msg import Marker, MarkerArray

from driveagent_ros.core.messages import Context, EpisodeInfo, HeardMessage, Tick
from driveagent_ros.episode.callback import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.nodes import topics
from driveagent_ros.nodes.publishers import BaggedPublisher
from driveagent_ros.nodes.rviz import markers
from driveagent_ros.nodes.rviz.markers import Colour
from driveagent_ros.nodes.rviz.viewer import Viewer, marker_array, placed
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
# Words are said on one decision, which is too short a time in which to read them.
WORDS_STAY_S = 3.0
LETTER_M, TEXT_FOOT_M, ANTENNA_M = 1.2, 4.0, 1.8
# The view looks down, which shortens heights.
LINE_M = 1.6 * LETTER_M


@dataclass(eq=False)
class _Ego(EpisodeCallback):
    team: "TeamViewer"
    name: str
    colour: Colour
    viewer: Viewer
    tick: Tick | None = None
    context: Context = field(default_factory=Context)
    words: HeardMessage | None = None
    status: str = ""

    def begin(self, briefing: EpisodeInfo) -> None:
        self.briefing = briefing
        self.team.join(self)

    def observe(self, moment: StepRecord) -> None:
        self.team.advance(moment.frame.tick)
        self.tick = tick = moment.frame.tick
        if decision := moment.decision:
            self.context = decision.context or Context()
            self.status = str(decision.plan[0]) if decision.plan else "no plan"
            said, words = self.context.said, self.words
            if (
                (said and said.text)
                or not (words and words.text)
                or tick.time_s - words.time_s > WORDS_STAY_S
            ):
                self.words = said
            self.team.has_news = True

    def end(self, outcome: EpisodeResult) -> None:
        self.status = f"score {outcome.route_result.score:.1f}"
        self.team.leave()

    def drawn(self, tick: Tick) -> Iterator[Marker]:
        yield from (placed(marker, tick.ego) for marker in markers.car(self.colour))
        blocks = [
            ("names", [f"{self.name}: {self.status}"], self.colour),
            ("said", markers.remark_rows("says", self.words) if self.words else [], markers.WHITE),
            ("memories", markers.memory_rows(self.context.memories), markers.VIOLET),
        ]
        x_m, y_m, z_m = tick.ego.position_m
        yield from markers.stacked(blocks, (x_m, y_m, z_m + TEXT_FOOT_M), LETTER_M, LINE_M)


class TeamViewer:
    """It shows a tick once every ego has answered it, which it knows when the next one comes."""

    def __init__(self, node: Node, names: Sequence[str]) -> None:
        self.has_news = False
        self._colours = {name: COLOURS[n % len(COLOURS)] for n, name in enumerate(sorted(names))}
        self._markers = BaggedPublisher(node, MarkerArray, topics.TEAM_MARKERS, topics.LATCHED, None)
        self._map = BaggedPublisher(node, MarkerArray, topics.TEAM_MAP, topics.LATCHED, None)
        self._transforms = Transforms(node, None)
        self._egos: list[_Ego] = []
        self._ended = 0
        self._latest: Tick | None = None

    def callback(self, name: str, viewer: Viewer) -> EpisodeCallback:
        """For one episode. `viewer` is that ego's own, whose plan, detections and infractions it shows."""
        return _Ego(self, name, self._colours[name], viewer)

    def join(self, ego: _Ego) -> None:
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
                self.has_news = True
                self._publish(self._latest.stamp_ns, with_arrived=True)
            self._egos, self._ended, self._latest = [], 0, None

    def _publish_map(self, stamp_ns: int) -> None:
        routes = [(ego.briefing.route, ego.colour) for ego in self._egos]
        self._map.publish(marker_array(stamp_ns, markers.town(self._egos[0].briefing, routes)))

    def _publish(self, stamp_ns: int, with_arrived: bool = False) -> None:
        shown = [(e, e.tick) for e in self._egos if e.tick and (with_arrived or e.tick.stamp_ns == stamp_ns)]
        x_m, y_m, z_m = np.mean([tick.ego.position_m for _, tick in shown], axis=0)
        self._transforms.publish_point(stamp_ns, TEAM_FRAME, (x_m, y_m, z_m))
        if not (self.has_news or self._markers.wanted):
            return
        self.has_news, drawn = False, list[Marker]()
        antennas = {ego.name: (ego, np.add(tick.ego.position_m, (0, 0, ANTENNA_M))) for ego, tick in shown}
        for ego, tick in shown:
            drawn += [*ego.drawn(tick), *map(copy.copy, ego.viewer.on_the_map)]
            for sender in sorted({remark.sender for remark in ego.context.heard} & antennas.keys()):
                teller, from_m = antennas[sender]
                drawn.append(markers.link(from_m, antennas[ego.name][1], teller.colour))
        self._markers.publish(marker_array(stamp_ns, drawn))
