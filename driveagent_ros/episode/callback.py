"""The interface of an episode's observers, and what they are given."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import carla

from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame, Incident
from driveagent_ros.runlog.scene import SceneTick
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.staging_check import Staging
from driveagent_ros.scoring.criteria.evaluator import RouteResult


@dataclass(frozen=True)
class StepRecord:
    """One tick, after the driver has answered."""

    frame: Frame
    control: Control
    decision: Decision | None
    """The one that has just been made. In real time it belongs to an earlier frame."""
    completion_percent: float
    incidents: tuple[Incident, ...]
    """All so far, up to a second late."""
    scene: SceneTick | None = None
    """Simulator truth, if a callback has `wants_scene`."""


@dataclass(frozen=True)
class EpisodeResult:
    """How one ego's drive ended."""

    route: RouteSpec
    route_result: RouteResult
    incidents: tuple[Incident, ...]
    staging: Staging
    departures: tuple[str, ...]
    """From what the official rules ask for, besides the scenarios that were not staged."""
    caveats: tuple[str, ...]
    """What else bears on the score, such as the driver's crash, or a parameter that was passed over."""
    unreached: str | None
    """A sentence on the scenarios that the driver never came to."""
    stopped_by: str | None
    """The flag that ended the route early."""
    started: datetime
    wall_s: float
    wall_by_part_s: dict[str, float]

    @property
    def problems(self) -> tuple[str, ...]:
        """A sentence on each thing that did not go as the route file says."""
        return (
            *self.staging.unstaged,
            *self.caveats,
            *filter(None, [self.unreached, self.route.variation_note]),
        )


class EpisodeCallback:
    """An observer of one ego's drive. It can ask for sensor data, and cannot change the drive."""

    may_want_views_later = False
    """Whether it can start to ask for images in the middle of a drive, as for a viewer that connects."""
    wants_scene = False

    def set_folder(self, route_folder: Path) -> None:
        """Called before each drive."""

    def set_roads(self, roads: carla.Map) -> None:
        """Called before `begin`, with the town or the part of it that is loaded."""

    def begin(self, briefing: EpisodeInfo) -> None:
        pass

    def wants_views(self, frame: int) -> bool:
        """Whether it needs the images of all the rig's RGB cameras."""
        return False

    def wants_sensors(self, frame: int) -> Collection[str]:
        """The ids of single cameras and other sensors that it needs. It is also asked before `begin`."""
        return ()

    def will_want_views(self) -> bool:
        """Asked before `begin`, so that the cameras are delivering by the first frame."""
        return self.wants_views(0)

    def wants_truth(self, frame: int) -> bool:
        """Whether it needs ground truth on this frame, which has a decision.

        With views, it gets depth too.
        """
        return False

    def wants_readings(self) -> bool:
        return False

    def observe(self, record: StepRecord) -> None:
        pass

    def end(self, outcome: EpisodeResult) -> None:
        pass
