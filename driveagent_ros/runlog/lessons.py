"""What `--lessons` stores of one moment: the views, what they show, and what the expert would do."""

from typing import Literal

from driveagent_ros.core.actions import Direction, Plan
from driveagent_ros.core.messages import Detection, Tick
from driveagent_ros.core.record import Record
from driveagent_ros.core.team_context import Context
from driveagent_ros.core.trajectory import Trajectory

LESSONS = "lessons.jsonl"
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, from 0 to 1."""
Neighbour = Literal["none", "same way", "oncoming", "parking"]


class Sighting(Record):
    """Something that one camera shows."""

    id: int
    label: str
    """A light's is its colour, as in `red light`."""
    view: str
    box: Box
    distance_m: float
    speed_mps: float
    body: Detection | None = None
    """Its box in the ego's frame. Release 0.1.0 stored none."""
    beacons: bool = False
    left_of_lane_m: float | None = None
    """From the centre line of the ego's lane. Only a dataset's marks have it."""
    line_m: float | None = None
    """From the ego's bumper to a signal's stop line. Only a dataset's marks have it."""

    @property
    def area(self) -> float:
        """As a share of the image."""
        left, top, right, bottom = self.box
        return (right - left) * (bottom - top)


class OwnLane(Record):
    """The lane that the ego is in."""

    centre_ego_m: tuple[tuple[float, float], ...]
    """Its centre line, as x and y. It starts beside the ego, and takes the route's exits."""
    left: Neighbour
    right: Neighbour


class Fact(Record):
    """Something that the expert took into account."""

    role: Literal["signal", "leader", "crosser", "obstacle", "blocker"]
    """An obstacle is what a lane change is for, and a blocker is in the way of that change."""
    id: int
    label: str
    distance_m: float
    """To a signal's line or a leader's rear, from the front bumper; to the others, between centres."""
    binds: bool
    """Whether it alone would call for the plan's first step."""


class Advice(Record):
    """The expert's plan, were the car going at this speed."""

    speed_mps: float
    plan: Plan
    trajectory: Trajectory | None = None
    """The same plan as waypoints. Release 0.1.0 stored none."""
    facts: tuple[Fact, ...]
    moves_over: Direction | None = None
    remembered: bool = False
    """Whether the first step rests on what the expert remembers, and not on the scene."""


class Lesson(Record):
    version: Literal[1] = 1
    tick: Tick
    views: dict[str, str]
    """Each one's file, from the route's folder."""
    sightings: tuple[Sighting, ...]
    advice: tuple[Advice, ...]
    """At the car's true speed first."""
    driven: Plan | None
    """What the policy at the wheel planned."""
    context: Context | None = None
    """What messages and memory told it."""
    lane: OwnLane | None = None
    front_depth: str | None = None
    """The file of the front view's true depth, drawn as the depth tool draws it."""
