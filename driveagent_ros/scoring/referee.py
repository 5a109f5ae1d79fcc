"""Watches one drive under Bench2Drive's rules."""

from collections.abc import Sequence
from dataclasses import dataclass

import carla

from driveagent_ros.core import frames
from driveagent_ros.core.frames import Vec
from driveagent_ros.scoring.collisions import count_collisions
from driveagent_ros.scoring.infractions import Infraction, Sample, penalty
from driveagent_ros.scoring.lanes import OutsideLanes
from driveagent_ros.scoring.progress import Blocked, Completion, Deviation, RelativeSpeed
from driveagent_ros.scoring.signals import RedLights, StopSigns
from driveagent_ros.world.course import Course
from driveagent_ros.world.ego import Bump
from driveagent_ros.world.signals import Signals

MAX_TICKS = 4000
FINISHED = "Completed"
ENDINGS = {"route_dev": "Agent deviated from the route", "vehicle_blocked": "Agent got blocked"}


@dataclass(frozen=True)
class Verdict:
    status: str
    completion_percent: float
    infractions: tuple[Infraction, ...]
    length_m: float
    ticks: int

    @property
    def penalty(self) -> float:
        return penalty(self.infractions)

    @property
    def score(self) -> float:
        return self.completion_percent * self.penalty


class Referee:
    def __init__(self, roads: carla.Map, course: Course, signals: Signals) -> None:
        self.completion = Completion(course)
        self.ending: str | None = None
        self._length_m = course.length_m
        self._lanes = OutsideLanes(roads, course)
        self._speed = RelativeSpeed(course, self.completion)
        self._checks = [
            self._lanes.update,
            self._speed.update,
            RedLights(roads, signals.lights).update,
            StopSigns(roads, signals.stop_signs).update,
            Deviation(course).update,
            Blocked().update,
        ]
        self._samples: list[Sample] = []
        self._infractions: list[Infraction] = []

    def update(self, sample: Sample) -> None:
        self._samples.append(sample)
        self.completion.update(sample)
        for check in self._checks:
            if infraction := check(sample):
                self._infractions.append(infraction)
                self.ending = ENDINGS.get(infraction.kind, self.ending)
        if self.completion.arrived:
            self.ending = FINISHED
        elif sample.frame >= MAX_TICKS:
            self.ending = self.ending or "TickRuntime"

    def position_m(self, frame: int) -> Vec:
        """Where the ego was, in the map frame."""
        return frames.vector_from_carla(self._samples[frame].location)

    def verdict(self, bumps: Sequence[Bump]) -> Verdict:
        ticks = self._samples[-1].frame
        closing = filter(None, [self._lanes.finish(), self._speed.finish(ticks)])
        infractions = [*self._infractions, *count_collisions(bumps, self._samples), *closing]
        infractions.sort(key=lambda entry: entry.frame)
        status = f"Failed - {self.ending}"
        # A car that passes the last point far to one side drives on, yet has completed the route.
        if self.completion.percent >= 100:
            status = FINISHED if infractions else "Perfect"
        return Verdict(status, self.completion.percent, tuple(infractions), self._length_m, ticks)
