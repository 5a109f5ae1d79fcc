"""The expert with a learner's faults. Its lessons show how to recover, which the expert's own never do."""

import random
from collections.abc import Sequence

from driveagent_ros.core.actions import Direction, Speed, Step
from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.messages import EpisodeInfo, Frame, Thought, Tick, TrueActor
from driveagent_ros.policies.expert.gap_margins import GapMargins
from driveagent_ros.policies.expert.gaps import Occupant, occupants
from driveagent_ros.policies.expert.lane_choice import Choice, LaneChooser
from driveagent_ros.policies.expert.lane_sequence import LaneSequence, Stretch
from driveagent_ros.policies.expert.policy import Expert

MOST_CHANCES_MISSED = 12
STRAYS_PER_S, BALKS_PER_S = 0.03, 0.03
BALK_S = (0.5, 2.5)


class NoisyExpert(Expert):
    def begin(self, briefing: EpisodeInfo) -> None:
        super().begin(briefing)
        self._rng = random.Random(f"{self.settings.seed + briefing.repetition} {briefing.route_id} faults")
        self._chooser = NoisyLaneChooser(
            self._lanes, self._lane_sequence, self._patience, self._rng, self._hold_s
        )
        self._balks_until_s = 0.0

    def decide(self, frame: Frame) -> Thought:
        thought, time_s = super().decide(frame), frame.tick.time_s
        if self._rng.random() < BALKS_PER_S * self._hold_s:
            self._balks_until_s = time_s + self._rng.uniform(*BALK_S)
        if not thought.plan or time_s >= self._balks_until_s:
            return thought
        plan = (Step(Speed.STOP, thought.plan[0].direction), *thought.plan[1:])
        return Thought(plan=plan, text="Stop: for no reason.")


class NoisyLaneChooser(LaneChooser):
    """It lets chances to change lane go by, and now and then changes for no reason."""

    def __init__(
        self,
        lanes: LaneMap,
        lane_sequence: LaneSequence,
        patience: GapMargins,
        rng: random.Random,
        period_s: float,
    ) -> None:
        super().__init__(lanes, lane_sequence, patience)
        self._rng, self._period_s = rng, period_s
        self._to_miss = rng.randint(0, MOST_CHANCES_MISSED)

    def _follow_route(self, tick: Tick, own: Stretch, actors: Sequence[TrueActor]) -> Choice:
        if self._rng.random() < STRAYS_PER_S * self._period_s and self._lane_sequence.junction_m(own) > 45:
            for side, lane in self._neighbours(tick, own):
                stray = super()._move(tick, own, side, lane, occupants(lane, actors), "for no reason")
                if stray.side and not lane.tracks[0].backwards:
                    return stray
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
    ) -> Choice:
        choice = super()._move(tick, own, side, lane, there, why, unseen_s)
        if not choice.side:
            return choice
        self._to_miss -= 1
        if self._to_miss >= 0:
            return Choice(own, f"dithering {why}", waits=True, keeps_room=True)
        self._to_miss = self._rng.randint(0, MOST_CHANCES_MISSED // 3)
        return choice
