"""A driver that rides in the car: it has sensors of its own, and works the pedals itself."""

from abc import abstractmethod
from dataclasses import dataclass

from driveagent_ros.core.messages import Control
from driveagent_ros.harness.roles import Driver
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.stage import Stage
from driveagent_ros.world.connection import Server
from driveagent_ros.world.course import Course


@dataclass(frozen=True)
class Seat:
    server: Server
    stage: Stage
    route: RouteSpec
    course: Course
    repetition: int = 0


class FullControl(Control):
    hand_brake: bool = False
    reverse: bool = False


class RiderCrashed(Exception):
    """The route ends, scored as far as it got, and the run goes on."""

    ending = "Agent crashed"


class Rider(Driver):
    @abstractmethod
    def board(self, seat: Seat) -> None:
        """Called once the route is set up, before `begin`."""

    @abstractmethod
    def leave(self) -> None:
        """Called while the car still exists, however the route ended and even if `board` raised."""
