"""The messages between the bridge, agent, tools and controller.

On ROS each is JSON in a `std_msgs/String`.

Positions and angles are in the map frame (see `frames`).
"""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator, model_validator

from driveagent_ros.core.actions import STEPS, Direction, Plan, Speed
from driveagent_ros.core.clock import Latency
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.lanes import Lane, StopLine
from driveagent_ros.core.record import Record
from driveagent_ros.core.rig import DEFAULT_RIG, Camera, Depth, RgbImage, Rig
from driveagent_ros.core.team_context import Context
from driveagent_ros.core.trajectory import BadTrajectory, Trajectory, as_trajectory, in_words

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
    """The base of what topics carry. A new field needs a default. Any other change needs a new `version`."""

    version: Literal[1] = 1
    episode: str


class EpisodeInfo(Message):
    """The route, the lane map and the seed of an episode. It is latched on the `briefing` topic."""

    route_id: str
    town: str
    lanes: tuple[Lane, ...]
    stop_lines: tuple[StopLine, ...]
    route: tuple[RoutePoint, ...]
    decide_every_s: float
    latency: Latency = "wait"
    seed: int = 0
    """For all that is random in this episode."""
    repetition: int = 0
    """By how much `seed` exceeds the run's own."""
    memory_version: int | None = None
    """Of a shared memory that is still learning: the one that every ego reads in this episode."""
    rig: Rig = DEFAULT_RIG
    perturbations: dict[str, float] = Field(default_factory=dict)
    """The level of each sensor fault."""


class Stamped(Message):
    frame: int
    """Ticks since the episode began."""

    @property
    def key(self) -> tuple[str, int]:
        return self.episode, self.frame


class Tick(Stamped):
    """The ego's state and its navigation at one frame."""

    time_s: float
    stamp_ns: int
    """The stamp of this frame's ROS messages. It keeps rising from one episode to the next."""
    ego: EgoState
    navigation: Navigation
    manoeuvre: Manoeuvre = "none"
    decision_due: bool

    def at_speed(self, speed_mps: float) -> "Tick":
        velocity_mps = speed_mps * math.cos(self.ego.yaw_rad), speed_mps * math.sin(self.ego.yaw_rad), 0.0
        return self.model_copy(update={"ego": self.ego.model_copy(update={"velocity_mps": velocity_mps})})


class Planned(Record):
    """A plan of either kind, or why there is none. One of `plan` and `trajectory` must be given."""

    plan: Plan | None = None
    trajectory: Trajectory | None = None
    problem: str | None = None
    """Why there is neither. It is set here for a trajectory that no car could follow, which is dropped."""

    @property
    def has_plan(self) -> bool:
        return bool(self.plan or self.trajectory)

    @property
    def plan_in_words(self) -> str:
        return in_words(self.trajectory) if self.trajectory else " | ".join(map(str, self.plan or ()))

    @model_validator(mode="before")
    @classmethod
    def _has_one_kind(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        if not fields.keys() & {"plan", "trajectory"}:
            raise ValueError("plan is missing")
        if fields.get("trajectory") is None:
            return fields
        if fields.get("plan") is not None:
            raise ValueError("it has both a plan and a trajectory")
        try:
            return fields | {"trajectory": as_trajectory(fields["trajectory"])}
        except BadTrajectory as error:
            return fields | {"trajectory": None, "problem": str(error)}


class PlanMessage(Planned, Stamped):
    """A decision as the controller gets it, on the `plan` topic."""

    latency_s: float = Field(0.0, ge=0)
    text: str = Field("", exclude=True)
    """A user's node may give its reasons, for the report and the audit."""


class Control(Stamped):
    throttle: float = Field(ge=0, le=1)
    steer: float = Field(ge=-1, le=1)
    """From -1 (left) to 1 (right), as in CARLA and carla_ros_bridge."""
    brake: float = Field(ge=0, le=1)
    manoeuvre: Manoeuvre = "none"
    fallback: Literal["no plan", "stale plan", "no control"] | None = None
    plan_frame: int | None = None
    """The frame on which the plan in force was decided."""
    path_m: tuple[tuple[float, float, Speed], ...] = ()
    """Where a plan that has just come into force would take the car: x, y and the token there."""
    sender: str = ""
    """Set by our controller node, and anew each time that it starts."""


class TrueActor(Record):
    id: int
    label: str
    centre_m: Vec
    yaw_rad: float
    half_extent_m: Vec
    velocity_mps: Vec
    beacons: bool = False
    """Whether it is an emergency vehicle with its flashing lights on."""


class Truth(Stamped):
    """The simulator's ground truth at one tick. Whatever reads it is marked as privileged."""

    ego: EgoState
    stamp_ns: int
    actors: tuple[TrueActor, ...]
    lights: dict[int, Literal["red", "yellow", "green", "off"]]
    signals: tuple[TrueActor, ...] = ()
    """Each nearby head of a light and each stop sign, under its signal's id. Read for lessons alone."""
    hidden: tuple[int, ...] = ()
    """The ids of the actors that are out of the ego's sight, if the profile has `needs_sight`."""


class ToolOffer(Record):
    """A tool's name, description and provider. Each tool node latches one."""

    version: Literal[1] = 1
    name: str
    provider: str
    privileged: bool = False
    problem: str | None = None
    """Why the tool cannot be offered to the model."""


class PolicyInfo(Record):
    """What the policy is, and what it must be given. Sent once it is ready, and latched."""

    version: Literal[1] = 1
    policy: str
    details: dict[str, str] = Field(default_factory=dict)
    needs_views: bool = False
    needs_history: bool = False
    needs_truth: bool = False
    needs_depth: bool = False
    needs_sight: bool = False
    privileged: tuple[str, ...] = ()
    tools: tuple[ToolOffer, ...] = ()
    caveats: tuple[str, ...] = ()
    """Sentences on whatever about this policy bears on its score."""
    sha256: dict[str, str] = Field(default_factory=dict)
    """Of its code, weights and other files, by name."""
    rig: Rig = DEFAULT_RIG
    reads: tuple[str, ...] | None = None
    """The ids of the rig's sensors that each decision needs. If None, all RGB cameras or none."""

    @property
    def sensor_ids(self) -> tuple[str, ...]:
        """All that it reads, with the RGB cameras first."""
        if self.reads is None:
            return tuple(self.rig.cameras) if self.needs_views else ()
        return tuple(name for name in self.rig.everything if name in self.reads)

    @property
    def views(self) -> tuple[str, ...]:
        return tuple(name for name in self.sensor_ids if name in self.rig.cameras)


class ToolRequest(Stamped):
    call: int
    stamp_ns: int
    view: str | None
    """The camera that took the image; None for an image that a tool made."""
    camera: Camera | None = None
    """That camera's calibration. If it is left out, the camera is the default rig's."""
    age_s: int = 0
    picture_png: bytes
    """At full resolution."""
    seen_size_px: tuple[int, int]
    """Width and height of that image as the model saw it."""
    params: dict[str, Any]


class Detection(Record):
    """An upright box in the ego's frame: x forward, y left, z up from the ground under its middle."""

    label: str
    centre_ego_m: Vec
    size_m: Vec
    """Length, width and height."""
    yaw_ego_rad: float
    score: float = 1.0


class ToolResult(Record):
    text: str
    picture_png: bytes | None = None
    """The model gets the image where there is one, and else the text."""
    failed: bool = False
    detections: tuple[Detection, ...] = ()
    region: tuple[float, float, float, float] | None = None
    """The part of the image that was inspected: left, top, right and bottom, from 0 to 1."""


class ToolReply(Stamped):
    call: int
    result: ToolResult
    is_fault: bool = False
    """Whether the tool itself failed. The result's text then says how, and is not for the model."""


class ToolCall(ToolResult):
    name: str
    params: dict[str, Any]


class Thought(Planned):
    """What a policy answers."""

    mode: Mode = "text"
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    time_by_part_s: dict[str, float] = Field(default_factory=dict)
    context: Context | None = None
    reasoning: str = ""
    """What a reasoning model thought apart from its answer."""
    prompt: str = ""
    """The text that the model was given, with a mark in place of each image."""
    tokens: dict[str, int] = Field(default_factory=dict)
    """Counts over all turns, where they are known: `prompt`, `completion` and `reasoning`."""
    retries: int = Field(0, ge=0)
    """Requests to a server that failed and were sent again."""
    retry_s: float = Field(0.0, ge=0)
    """The wall-clock time lost to those, which is not the model's latency."""

    @field_validator("plan", mode="before")
    @classmethod
    def _has_four_steps(cls, plan: Any) -> Any:
        if isinstance(plan, list | tuple) and len(plan) != STEPS:
            raise ValueError(f"a plan has {STEPS} steps, not {len(plan)}")
        return plan


class Failure(Record):
    """An exception in place of an answer."""

    message: str
    is_fault: bool
    """Whether something around the driver failed. If not, the driver has crashed, and that is scored."""
    traceback: str = ""


class Decision(Thought, PlanMessage):
    """A policy's answer, with its frame and the time that it took."""

    time_s: float
    failure: Failure | None = None
    data_files: dict[str, str] = Field(default_factory=dict)
    """The digests of the files that a plug-in has newly read."""
    sender: str = ""
    """Set by our agent node, and anew each time that it starts."""

    def plan_message(self) -> PlanMessage:
        return PlanMessage(
            **{name: getattr(self, name) for name in PlanMessage.model_fields.keys() - {"text"}}
        )


class Incident(Record):
    """An infraction, where and when it happened."""

    kind: str
    message: str
    time_s: float
    position_m: Vec


class Readings(Record):
    """The measurements of the IMU and the GNSS receiver, both at the ego's origin."""

    specific_force_ego_mps2: Vec
    """At rest it points up."""
    angular_velocity_ego_rps: Vec
    latitude_deg: float
    longitude_deg: float
    altitude_m: float


@dataclass(frozen=True)
class Frame:
    """The state and the sensor data of one tick. Only the parts that are needed are filled in."""

    tick: Tick
    views: dict[str, RgbImage] = field(default_factory=dict)
    depths: dict[str, Depth] = field(default_factory=dict)
    truth: Truth | None = None
    readings: Readings | None = None
    missing: tuple[str, ...] = ()
    """Sensors that were listened to and sent nothing. The images of a tick come together or not at all."""
    sensors: dict[str, np.ndarray] = field(default_factory=dict)
    """The measurements of the rig's sensors other than its RGB cameras, by id."""
