"""The interface of a driver that spawns its own sensors and gives controls, as a Leaderboard agent does."""

from abc import abstractmethod
from dataclasses import dataclass, field
from datetime import datetime

from driveagent_ros.core.messages import Control, Decision
from driveagent_ros.core.perturbations import Levels
from driveagent_ros.episode.driver import Driver
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.stage import Stage
from driveagent_ros.scoring.criteria.evaluator import RouteResult
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.dense_route import DenseRoute


@dataclass(frozen=True)
class AgentContext:
    server: CarlaConnection
    stage: Stage
    route: RouteSpec
    dense_route: DenseRoute
    started: datetime
    repetition: int = 0
    index: int = 0
    """The drive's place in `results.json`."""
    perturbations: Levels = field(default_factory=dict)
    seed: int = 0


class FullControl(Control):
    hand_brake: bool = False
    reverse: bool = False


class LoggedDecision(Decision):
    """What an agent that gives its own controls says of its plan. No controller follows it."""

    log_only: bool = True


class AgentCrashed(Exception):
    """The driver raised an exception. The route ends, scored as far as it got, and the run goes on."""

    ending = "Agent crashed"


class HostedAgent(Driver):
    sensors: tuple[str, ...] = ()
    """As `results.json` names them. They are known only after `setup`, which is too late for the profile."""

    @abstractmethod
    def setup(self, agent_context: AgentContext) -> None:
        """Called once the route is set up, before `begin`."""

    def end(self, route_result: RouteResult, wall_s: float) -> None:
        """Called before `destroy`, unless a fault has cut the drive short."""

    @abstractmethod
    def destroy(self) -> None:
        """Called while the car still exists, however the route ended and even if `setup` raised."""
