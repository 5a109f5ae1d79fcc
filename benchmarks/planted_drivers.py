"""The expert, with one fault planted in its perception. Each drives well in most cases."""

import math
from collections import deque
from dataclasses import replace

from driveagent_ros.core.messages import EgoState, EpisodeInfo, Frame, Thought, TrueActor
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.policies.expert.policy import Expert


class Planted(Expert):
    """`level` says how bad the fault is, in the unit that each class names."""

    def __init__(self, settings: PolicySettings, level: float) -> None:
        super().__init__(settings)
        self.level = level

    def decide(self, frame: Frame) -> Thought:
        assert frame.truth
        actors = self.perceive(frame.truth.actors, frame.tick.ego)
        return super().decide(replace(frame, truth=frame.truth.model_copy(update={"actors": tuple(actors)})))

    def perceive(self, actors: tuple[TrueActor, ...], ego: EgoState) -> list[TrueActor]:
        raise NotImplementedError


class ShortSighted(Planted):
    """It sees pedestrians and cyclists only within `level` metres."""

    def perceive(self, actors: tuple[TrueActor, ...], ego: EgoState) -> list[TrueActor]:
        return [
            each
            for each in actors
            if each.label not in ("pedestrian", "bicycle")
            or math.dist(each.centre_m, ego.position_m) < self.level
        ]


class NarrowView(Planted):
    """It sees only `level` degrees to either side."""

    def perceive(self, actors: tuple[TrueActor, ...], ego: EgoState) -> list[TrueActor]:
        def bearing_deg(actor: TrueActor) -> float:
            x_m, y_m = (actor.centre_m[axis] - ego.position_m[axis] for axis in (0, 1))
            return abs(math.degrees(math.remainder(math.atan2(y_m, x_m) - ego.yaw_rad, math.tau)))

        return [each for each in actors if bearing_deg(each) < self.level]


class Lagging(Planted):
    """It acts on what it saw `level` decisions ago."""

    def begin(self, briefing: EpisodeInfo) -> None:
        super().begin(briefing)
        self._seen: deque[tuple[TrueActor, ...]] = deque(maxlen=round(self.level) + 1)

    def perceive(self, actors: tuple[TrueActor, ...], ego: EgoState) -> list[TrueActor]:
        self._seen.append(actors)
        return list(self._seen[0])


class SkipsFrames(Planted):
    """It looks anew only at one decision in `level`."""

    def begin(self, briefing: EpisodeInfo) -> None:
        super().begin(briefing)
        self._decisions = 0

    def perceive(self, actors: tuple[TrueActor, ...], ego: EgoState) -> list[TrueActor]:
        if self._decisions % self.level == 0:
            self._seen = list(actors)
        self._decisions += 1
        return self._seen


class MisjudgesRange(Planted):
    """It takes everything that moves to be `level` times as far away as it is."""

    def perceive(self, actors: tuple[TrueActor, ...], ego: EgoState) -> list[TrueActor]:
        def moved(actor: TrueActor) -> TrueActor:
            pairs = zip(actor.centre_m, ego.position_m, strict=True)
            return actor.model_copy(
                update={"centre_m": tuple(at + (to - at) * self.level for to, at in pairs)}
            )

        return [moved(each) if math.hypot(*each.velocity_mps) > 0.1 else each for each in actors]
