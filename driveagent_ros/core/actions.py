"""The meta-actions of a plan: its speed tokens and direction tokens."""

import math
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

STEP_S = 2.0
STEPS = 4
TURN_RAD = math.radians(35)


class Speed(str, Enum):
    ACCELERATE = "Accelerate"
    KEEP = "Keep Speed"
    DECELERATE = "Decelerate"
    STOP = "Stop"


CAUTION = {Speed.ACCELERATE: 0, Speed.KEEP: 1, Speed.DECELERATE: 2, Speed.STOP: 3}


class Direction(str, Enum):
    STRAIGHT = "Straight"
    LEFT = "Left Turn"
    RIGHT = "Right Turn"

    @classmethod
    def of_turn(cls, leftward_rad: float) -> "Direction":
        if abs(leftward_rad) < TURN_RAD:
            return cls.STRAIGHT
        return cls.LEFT if leftward_rad > 0 else cls.RIGHT

    @property
    def side(self) -> str:
        return self.name.lower()


class Step(NamedTuple):
    speed: Speed
    direction: Direction

    def __str__(self) -> str:
        return f"{self.speed.value}, {self.direction.value}"


Plan = tuple[Step, Step, Step, Step]


def make_plan(speeds: Iterable[Speed], directions: Iterable[Direction]) -> Plan:
    first, second, third, fourth = map(Step, speeds, directions)
    return first, second, third, fourth


def is_sprint(steps: Iterable[Step]) -> bool:
    """Whether a plan is Accelerate in every step, which asks for all that the car can do."""
    return all(step.speed == Speed.ACCELERATE for step in steps)


def may_roll_to_line(steps: Sequence[Step]) -> bool:
    """Whether the first of these steps is a Stop that rolls on to a near stop line.

    With Keep Speed after it, Stop halts at once, as it must behind a car that waits at the line.
    """
    first, *rest = (step.speed for step in steps)
    return first == Speed.STOP and rest[:1] != [Speed.KEEP]


def without_sprint(speeds: Sequence[Speed]) -> list[Speed]:
    """The speeds of a plan, with Keep Speed as the last if they would make a sprint."""
    return [*speeds[:-1], Speed.KEEP] if set(speeds) == {Speed.ACCELERATE} else list(speeds)
