"""What the parts say to each other. On ROS each message is this JSON in a `std_msgs/String`.

Positions and angles are in the map frame (see `frames`).
"""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from driveagent_ros.core.actions import Direction, Plan
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.lanes import Lane, StopLine
from driveagent_ros.core.record import Record
from driveagent_ros.core.rig import Depth, Picture

Mode = Literal["text", "tool"]
Manoeuvre = Literal["none", "changing lane left", "changing lane right", "turning left", "turning right"]


class RoutePoint(Record):
    position_m: Vec
    yaw_rad: float
    lane_id: str


class EgoState(Record):
    position_m: Vec
    """On the ground, under the middle of the car."""
    roll_pitch_yaw_rad: Vec
    velocity_mps: Vec
    angular_velocity_rps: Vec
    speed_limit_mps: float

    @property
    def yaw_rad(self) -> float:
        return self.roll_pitch_yaw_rad[2]

    @property
    def speed_mps(self) -> float:
        return math.hypot(*self.velocity_mps[:2])


class Navigation(Record):
    text: str
    turn: Direction | None = None
    """The way to take at the next junction, if the route has one."""
    turn_in_m: float | None = None
    in_junction: bool = False
    lanes_left_of_route: int = 0


class Message(Record):
    version: Literal[1] = 1
    episode: str


class Briefing(Message):
    """Sent once an episode, and latched."""

    route_id: str
    town: str
    lanes: tuple[Lane, ...]
    stop_lines: tuple[StopLine, ...]
    route: tuple[RoutePoint, ...]
    decide_every_s: float


class Framed(Message):
    frame: int
    """Ticks since the episode began."""

    @property
    def key(self) -> tuple[str, int]:
        return self.episode, self.frame


class Tick(Framed):
    time_s: float
    stamp_ns: int
    """The stamp of this frame's ROS messages. It keeps rising from one episode to the next."""
    ego: EgoState
    navigation: Navigation
    manoeuvre: Manoeuvre = "none"
    decision_due: bool


class PlanMessage(Framed):
    plan: Plan | None


class Control(Framed):
    throttle: float
    steer: float
    """From -1 (left) to 1 (right), as in CARLA and carla_ros_bridge."""
    brake: float
    manoeuvre: Manoeuvre = "none"
    fallback: Literal["no plan", "stale plan"] | None = None


class TrueActor(Record):
    id: int
    label: str
    centre_m: Vec
    yaw_rad: float
    half_extent_m: Vec
    velocity_mps: Vec


class Truth(Framed):
    """Privileged: read from the simulator, not seen."""

    ego: EgoState
    stamp_ns: int
    actors: tuple[TrueActor, ...]
    lights: dict[int, Literal["red", "yellow", "green", "off"]]


class ToolRequest(Framed):
    call: int
    view: str
    picture_png: bytes
    """The view at full resolution."""
    seen_size_px: tuple[int, int]
    """Width and height of that view as the model saw it."""
    params: dict[str, Any]


class ToolReply(Framed):
    call: int
    text: str
    picture_png: bytes | None = None
    """None when the call failed, and `text` says why."""


class ToolCall(Record):
    name: str
    params: dict[str, Any]
    text: str
    picture_png: bytes | None = None


class Decision(Framed):
    time_s: float
    mode: Mode
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    plan: Plan | None
    latency_s: float = 0.0


@dataclass(frozen=True)
class Frame:
    """All that was gathered at one tick. Only what someone needs is filled in."""

    tick: Tick
    views: dict[str, Picture] = field(default_factory=dict)
    depths: dict[str, Depth] = field(default_factory=dict)
    truth: Truth | None = None
