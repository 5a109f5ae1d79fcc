"""The `wayward` policy: the expert with injected mistakes.

Its lessons show how to recover, which the expert's own never do.
"""

import random
from collections.abc import Sequence

from driveagent_ros.core.actions import Direction, Speed, Step
from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.messages import EpisodeInfo, Frame, Thought, Tick, TrueActor
from driveagent_ros.policies.expert.gap_margins import GapMargins
from driveagent_ros.policies.expert.gaps import Occupant, occupants
from driveagent_ros.policies.expert.lane_choice import LaneChoice, LaneChooser
from driveagent_ros.policies.expert.lane_sequence import LaneSequence, Stretch
from driveagent_ros.policies.expert.policy import Expert
from driveagent_ros.policies.expert.prediction import Predictor

MOST_CHANCES_MISSED = 12
NEEDLESS_CHANGES_PER_S, FALSE_STOPS_PER_S = 0.03, 0.03
FALSE_STOP_S = (0.5, 2.5)


class NoisyExpert(Expert):
    """An expert that now and then stops for no reason."""

    def begin(self, briefing: EpisodeInfo) -> None:
        super().begin(briefing)
        self._rng = random.Random(f"{briefing.seed} {briefing.route_id} faults")
        self._chooser = NoisyLaneChooser(
            self._lanes, self._lane_sequence, self._margins, self._predictor, self._rng, self._hold_s
        )
        self._stops_until_s = 0.0

    def decide(self, frame: Frame) -> Thought:
        thought, time_s = super().decide(frame), frame.tick.time_s
        if self._rng.random() < FALSE_STOPS_PER_S * self._hold_s:
            self._stops_until_s = time_s + self._rng.uniform(*FALSE_STOP_S)
        if not thought.plan or time_s >= self._stops_until_s:
            return thought
        plan = (Step(Speed.STOP, thought.plan[0].direction), *thought.plan[1:])
        return Thought(plan=plan, text="Stop: for no reason.")


class NoisyLaneChooser(LaneChooser):
    """A lane chooser that misses chances to change lane, and now and then changes for no reason."""

    def __init__(
        self,
        lanes: LaneMap,
        lane_sequence: LaneSequence,
        margins: GapMargins,
        predictor: Predictor,
        rng: random.Random,
        period_s: float,
    ) -> None:
        super().__init__(lanes, lane_sequence, margins, predictor)
        self._rng, self._period_s = rng, period_s
        self._to_miss = rng.randint(0, MOST_CHANCES_MISSED)

    def _follow_route(self, tick: Tick, own: Stretch, actors: Sequence[TrueActor]) -> LaneChoice:
        if (
            self._rng.random() < NEEDLESS_CHANGES_PER_S * self._period_s
            and self._lane_sequence.junction_m(own) > 45
        ):
            for side, lane in self._neighbours(tick, own):
                needless = super()._move(tick, own, side, lane, occupants(lane, actors), "for no reason")
                if needless.side and not lane.tracks[0].backwards:
                    return needless
        return super()._follow_route(tick, own, actors)

    def _move(
        self,
        tick: Tick,
        own: Stretch,
        side: Direction,
        lane: Stretch,
        there: Sequence[Occupant],
        why: str,
        unseen_s: float | None = None,
    ) -> LaneChoice:
        choice = super()._move(tick, own, side, lane, there, why, unseen_s)
        if not choice.side:
            return choice
        self._to_miss -= 1
        if self._to_miss >= 0:
            return LaneChoice(own, f"dithering {why}", waits=True, keeps_room=True)
        self._to_miss = self._rng.randint(0, MOST_CHANCES_MISSED // 3)
        return choice
