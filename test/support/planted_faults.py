"""Drivers that each have one known fault, and say what they see in plain sentences."""

import math
from contextlib import contextmanager
from dataclasses import replace

from driveagent_ros.core import frames
from driveagent_ros.core.actions import Speed, make_plan
from driveagent_ros.core.messages import Thought
from driveagent_ros.core.vehicle import HALF_LENGTH_M
from driveagent_ros.episode.direct_driver import DirectDriver
from driveagent_ros.episode.driver import DriverSet
from driveagent_ros.episode.job import DriverSpec
from driveagent_ros.policies.expert.policy import Expert

NOUNS = {"pedestrian": "pedestrian", "bicycle": "cyclist", "car": "car", "van": "van", "truck": "truck"}


class Narrator(Expert):
    """It drives as if it were alone, until `stops` says otherwise. It describes what is ahead."""

    def decide(self, frame):
        lights = dict.fromkeys(frame.truth.lights, "green")
        alone = self.assess(
            replace(frame, truth=frame.truth.model_copy(update={"actors": (), "lights": lights}))
        )
        seen = sorted([*self._lights(frame, alone), *self._actors(frame)])
        plan, text = alone.thought.plan, " ".join(dict.fromkeys(sentence for _, _, sentence in seen))
        gap_m = min((gap_m for gap_m, is_in_way, _ in seen if is_in_way), default=math.inf)
        if self.stops(frame.tick, gap_m):
            plan = make_plan([Speed.STOP] * 4, [step.direction for step in plan])
        return Thought(plan=plan, text=self.words(frame.tick, text or "The road is clear.", gap_m))

    def stops(self, tick, gap_m):
        return gap_m < 6 + 1.5 * tick.ego.speed_mps

    def words(self, tick, seen, gap_m):
        return seen

    def _lights(self, frame, assessment):
        for to_go_m, line in assessment.lines[:1]:
            if line.is_light and to_go_m < 40:
                colour = frame.truth.lights[line.signal_id]
                # The infraction comes when the tail crosses.
                yield to_go_m + 4, colour != "green", f"The traffic light ahead is {colour}."

    def _actors(self, frame):
        ego = frame.tick.ego
        for actor in frame.truth.actors:
            x_m, y_m, _ = frames.to_body(actor.centre_m, ego.position_m, ego.roll_pitch_yaw_rad)
            if 0 < x_m < 30 and abs(y_m) < min(5, x_m):
                noun, half_length_m = NOUNS.get(actor.label, "barrier"), actor.half_extent_m[0]
                is_in_way = abs(y_m) < (4 if noun == "pedestrian" else 2)
                yield x_m - HALF_LENGTH_M - half_length_m, is_in_way, f"There is a {noun} ahead."


class DoesNotSee(Narrator):
    def stops(self, tick, gap_m):
        return False

    def words(self, tick, seen, gap_m):
        return "The road is clear."


class Invents(Narrator):
    def stops(self, tick, gap_m):
        return tick.time_s > 1

    def words(self, tick, seen, gap_m):
        return "A cyclist is 3 m ahead of us." if tick.time_s > 1 else seen


class SaysStopAndGoes(Narrator):
    def stops(self, tick, gap_m):
        return False

    def words(self, tick, seen, gap_m):
        return f"{seen} I will stop." if super().stops(tick, gap_m) else seen


class PlansTooLate(Narrator):
    has_stopped = False

    def begin(self, briefing):
        super().begin(briefing)
        self.has_stopped = False

    def stops(self, tick, gap_m):
        self.has_stopped |= gap_m < 0.2 * tick.ego.speed_mps
        return self.has_stopped


class Crashes(Narrator):
    def stops(self, tick, gap_m):
        return 1 / (1 - tick.time_s) < 0


class StopsByTheClock(Narrator):
    """It names what is ahead, and stops for another reason."""

    def stops(self, tick, gap_m):
        return tick.time_s >= 4.5


class NeverGoesAgain(PlansTooLate):
    """It stops in good time, and stays there."""

    def stops(self, tick, gap_m):
        self.has_stopped |= Narrator.stops(self, tick, gap_m)
        return self.has_stopped


class _NoBrakes(DirectDriver):
    def step(self, frame):
        control, decision = super().step(frame)
        coasting = {"brake": 0.0, "throttle": 0.45} if control.brake > 0.5 else {}
        return control.model_copy(update=coasting), decision


@contextmanager
def without_brakes(settings, *_):
    """A transport whose controller goes on when it is told to stop."""
    yield DriverSet({DriverSpec(): _NoBrakes(settings)})
