"""The expert with a learner's faults. Its lessons show how to recover, which the expert's own never do."""

import random
from collections.abc import Sequence

from driveagent_ros.core.actions import Direction, Speed, Step
from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.messages import Briefing, Frame, Thought, Tick, TrueActor
from driveagent_ros.policies.expert import Expert
from driveagent_ros.policies.gaps import Occupant, occupants
from driveagent_ros.policies.itinerary import Itinerary, Stretch
from driveagent_ros.policies.lane_choice import Choice, LaneChooser
from driveagent_ros.policies.patience import Patience

MOST_CHANCES_MISSED = 12
STRAYS_PER_S, BALKS_PER_S = 0.03, 0.03
BALK_S = (0.5, 2.5)


class Wayward(Expert):
    def begin(self, briefing: Briefing) -> None:
        super().begin(briefing)
        self._chance = random.Random(f"{self.settings.seed + briefing.repetition} {briefing.route_id} faults")
        self._chooser = _Ditherer(self._lanes, self._itinerary, self._patience, self._chance, self._hold_s)
        self._balks_until_s = 0.0

    def decide(self, frame: Frame) -> Thought:
        thought, time_s = super().decide(frame), frame.tick.time_s
        if self._chance.random() < BALKS_PER_S * self._hold_s:
            self._balks_until_s = time_s + self._chance.uniform(*BALK_S)
        if not thought.plan or time_s >= self._balks_until_s:
            return thought
        plan = (Step(Speed.STOP, thought.plan[0].direction), *thought.plan[1:])
        return Thought(plan=plan, text="Stop: for no reason.")


class _Ditherer(LaneChooser):
    """It lets chances to change lane go by, and now and then changes for no reason."""

    def __init__(
        self, lanes: LaneMap, itinerary: Itinerary, patience: Patience, chance: random.Random, period_s: float
    ) -> None:
        super().__init__(lanes, itinerary, patience)
        self._chance, self._period_s = chance, period_s
        self._to_miss = chance.randint(0, MOST_CHANCES_MISSED)

    def _follow_route(self, tick: Tick, own: Stretch, actors: Sequence[TrueActor]) -> Choice:
        if self._chance.random() < STRAYS_PER_S * self._period_s and self._itinerary.junction_m(own) > 45:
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
        self._to_miss = self._chance.randint(0, MOST_CHANCES_MISSED // 3)
        return choice
