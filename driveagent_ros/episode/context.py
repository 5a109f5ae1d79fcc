"""What the egos of one episode share."""

import time
from dataclasses import dataclass, field
from datetime import datetime

from driveagent_ros.core.settings import Settings
from driveagent_ros.core.stopwatch import Stopwatch
from driveagent_ros.episode.heartbeat import Heartbeat
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.town_map import TownMap


@dataclass(frozen=True)
class EpisodeContext:
    """The server, settings, actors and map of one episode."""

    server: CarlaConnection
    settings: Settings
    heartbeat: Heartbeat
    actor_pool: ActorPool
    town_map: TownMap
    seed_offset: int
    memory_version: int | None
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    started_s: float = field(default_factory=time.monotonic)
    started: datetime = field(default_factory=datetime.now)
    """The one reading of the local time that goes into the names of the episode's drives."""

    @property
    def seed(self) -> int:
        return self.settings.seed + self.seed_offset
