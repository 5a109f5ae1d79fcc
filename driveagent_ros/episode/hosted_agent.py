"""The interface of a driver that spawns its own sensors and gives controls, as a Leaderboard agent does."""

from abc import abstractmethod
from dataclasses import dataclass

from driveagent_ros.core.messages import Control
from driveagent_ros.episode.driver import Driver
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.stage import Stage
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.dense_route import DenseRoute


@dataclass(frozen=True)
class AgentContext:
    server: CarlaConnection
    stage: Stage
    route: RouteSpec
    dense_route: DenseRoute
    repetition: int = 0


class FullControl(Control):
    hand_brake: bool = False
    reverse: bool = False


class AgentCrashed(Exception):
    """The driver raised an exception. The route ends, scored as far as it got, and the run goes on."""

    ending = "Agent crashed"


class HostedAgent(Driver):
    @abstractmethod
    def setup(self, agent_context: AgentContext) -> None:
        """Called once the route is set up, before `begin`."""

    @abstractmethod
    def destroy(self) -> None:
        """Called while the car still exists, however the route ended and even if `setup` raised."""
