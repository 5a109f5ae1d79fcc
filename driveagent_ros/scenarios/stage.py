"""What a scenario can see and do, and the base of all scenarios."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import carla

from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.core.record import Record
from driveagent_ros.world.cast import Cast
from driveagent_ros.world.traffic import Traffic

Behaviour = Iterator[None]
"""A generator that yields once for each tick that it waits."""


class CannotStage(Exception):
    """The town has no room for the scenario where the route puts it."""


@dataclass
class Stage:
    cast: Cast
    roads: carla.Map
    ego: carla.Vehicle
    traffic: Traffic
    control: carla.VehicleControl
    """This tick's control, which a scenario may disturb before it is applied."""

    def ego_distance_m(self, location: carla.Location) -> float:
        return float(self.ego.get_location().distance(location))


class Scenario:
    """Set up when made, before the drive; `play` starts when the ego reaches the trigger."""

    Parameters: ClassVar[type[Record]] = Record

    def __init__(self, stage: Stage, trigger: carla.Waypoint, parameters: Any, chance: random.Random) -> None:
        self.stage = stage
        self.trigger = trigger
        self.parameters = parameters
        self.chance = chance
        self.set_up()

    def set_up(self) -> None:
        pass

    def play(self) -> Behaviour:
        yield from ()

    def lane_ahead(self, distance_m: float, start: carla.Waypoint | None = None) -> carla.Waypoint:
        """Metre by metre from the trigger, taking the straightest way at each fork."""
        lane = start or self.trigger
        while distance_m > 1e-3:
            heading = lane.transform.get_forward_vector()
            if not (options := lane.next(min(distance_m, 1.0))):
                raise CannotStage("the lane ends too soon after the trigger")
            lane = max(
                options, key=lambda w: (w.next(8.0) or [w])[0].transform.get_forward_vector().dot(heading)
            )
            distance_m -= 1.0
        return lane


def wait(duration_s: float) -> Behaviour:
    for _ in range(round(duration_s * TICKS_PER_S)):
        yield


def wait_until(condition: Callable[[], bool]) -> Behaviour:
    while not condition():
        yield
