"""The server's actors, and how each moves when nothing is in its way."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from driveagent_ros.core import vehicle as lincoln
from driveagent_ros.sim.actor_catalogue import Model, Tag
from driveagent_ros.sim.light_cycles import Phase
from driveagent_ros.sim.pose import Pose, Vec
from driveagent_ros.sim.render_input import LightState
from driveagent_ros.sim.signals import MapSignal

ZERO: Vec = (0.0, 0.0, 0.0)
DEFAULT_LIMIT_KMH = 30.0
LONGEST_STEP_S = 0.05
ROLLING_MPS2 = 0.05
SKID_MPS2 = 8.0
WALKER_MPS2 = 20.0


class RpcError(Exception):
    """An error that the client receives as a RuntimeError."""


class VehicleControl(NamedTuple):
    throttle: float = 0.0
    steer: float = 0.0
    brake: float = 0.0
    hand_brake: bool = False
    reverse: bool = False
    manual_gear_shift: bool = False
    gear: int = 0


class WalkerControl(NamedTuple):
    direction: Vec = (1.0, 0.0, 0.0)
    speed_mps: float = 0.0
    jump: bool = False


@dataclass(eq=False, kw_only=True)
class Actor:
    id: int
    type_id: str
    pose: Pose
    uid: int = 0
    attributes: list[list[Any]] = field(default_factory=list)
    """[name, type, text], as on the wire."""
    parent: "Actor | None" = None
    mount: Pose = field(default_factory=Pose)
    box_centre_m: Vec = ZERO
    half_extent_m: Vec = ZERO
    tag: Tag = Tag.NONE
    velocity_mps: Vec = ZERO
    acceleration_mps2: Vec = ZERO
    yaw_rate_dps: float = 0.0

    def attribute(self, name: str, default: str = "") -> str:
        return next((text for key, _, text in self.attributes if key == name), default)


@dataclass(eq=False, kw_only=True)
class Sign(Actor):
    signal: MapSignal


class _StageTime:
    """How long a light shows a state. As in CARLA, setting it does so for all the lights of its phase."""

    def __init__(self, state: LightState) -> None:
        self._state = state

    def __get__(self, light: "Light", _: type) -> float:
        return light.phase.times_s[self._state]

    def __set__(self, light: "Light", time_s: float) -> None:
        light.phase.set_time(self._state, time_s)


class Light(Sign):
    """A traffic light. `LightCycles` gives it its phase and numbers, and hears of each change to it."""

    phase: Phase
    number: int
    """Its place among the town's lights."""
    pole_index: int
    _state = LightState.RED
    green_s = _StageTime(LightState.GREEN)
    yellow_s = _StageTime(LightState.YELLOW)
    red_s = _StageTime(LightState.RED)

    @property
    def state(self) -> LightState:
        return self._state

    @state.setter
    def state(self, state: LightState) -> None:
        self._state = state
        self.phase.group.cycles.changed.add(self)

    @property
    def frozen(self) -> bool:
        return self.phase.group.cycles.frozen

    @property
    def elapsed_s(self) -> float:
        cycles = self.phase.group.cycles
        return max(cycles.clock_s - float(cycles.since_s[self.number]), 0.0)


@dataclass(eq=False, kw_only=True)
class Body(Actor):
    """An actor that is rendered and can be hit. A plain Body is a prop."""

    model: Model
    colour_rgb: tuple[int, int, int] = (200, 200, 200)
    physics: bool = False
    gravity: bool = True
    collides: bool = True
    constant_velocity_mps: Vec | None = None
    """A velocity that the client has fixed, in the body's own frame."""
    travelled_m: float = 0.0

    def advance(self, dt_s: float) -> None:
        """Move over the ground for one step."""
        if self.constant_velocity_mps is not None:
            # As in CARLA, the velocity is set before each step, in which the wheels then steer as ever.
            forward_mps, right_mps, _ = self.constant_velocity_mps
            self._set_velocity(self.heading_rad, forward_mps, right_mps)
        self._drive(dt_s)

    @property
    def heading_rad(self) -> float:
        """The direction in which the body moves when it goes forwards."""
        return math.radians(self.pose.yaw_deg)

    def _drive(self, dt_s: float) -> None:
        if self.constant_velocity_mps is None:
            self._approach(0.0, 0.0, SKID_MPS2 * dt_s)
        self._coast(dt_s)

    def _approach(self, x_mps: float, y_mps: float, most_mps: float) -> None:
        now_x, now_y, z_mps = self.velocity_mps
        share = min(1.0, most_mps / max(math.hypot(x_mps - now_x, y_mps - now_y), 1e-9))
        self.velocity_mps = (now_x + share * (x_mps - now_x), now_y + share * (y_mps - now_y), z_mps)

    def _set_velocity(self, heading_rad: float, forward_mps: float, right_mps: float) -> None:
        cos, sin = math.cos(heading_rad), math.sin(heading_rad)
        x_mps, y_mps = forward_mps * cos - right_mps * sin, forward_mps * sin + right_mps * cos
        self.velocity_mps = (x_mps, y_mps, self.velocity_mps[2])

    def _coast(self, dt_s: float) -> None:
        x_mps, y_mps, _ = self.velocity_mps
        if x_mps or y_mps:
            self.shift(x_mps * dt_s, y_mps * dt_s)
            self.travelled_m += math.hypot(x_mps, y_mps) * dt_s

    def push(self, impulse_ns: Vec) -> None:
        if self.physics:
            x, y, z = (v + j / self.model.mass_kg for v, j in zip(self.velocity_mps, impulse_ns, strict=True))
            self.velocity_mps = (x, y, z)

    def shift(self, x_m: float, y_m: float) -> None:
        self.pose = Pose(self.pose.x_m + x_m, self.pose.y_m + y_m, *self.pose[2:])


@dataclass(eq=False, kw_only=True)
class Walker(Body):
    control: WalkerControl = field(default_factory=WalkerControl)

    def _drive(self, dt_s: float) -> None:
        (x, y, _), speed_mps, _ = self.control
        length = max(math.hypot(x, y), 1.0)
        self._approach(x * speed_mps / length, y * speed_mps / length, WALKER_MPS2 * dt_s)
        if speed_mps and (x or y):
            self.pose = self.pose._replace(yaw_deg=math.degrees(math.atan2(y, x)))
        self._coast(dt_s)


@dataclass(eq=False, kw_only=True)
class Vehicle(Body):
    """A kinematic bicycle with the Lincoln's pedals and grip, and a wheelbase to suit its length."""

    control: VehicleControl = field(default_factory=VehicleControl)
    lamps: int = 0
    slip_rad: float = 0.0
    limit_kmh: float = DEFAULT_LIMIT_KMH
    active_signal: Sign | None = None
    signals_read_at: Pose | None = None

    @property
    def centre_to_axle_m(self) -> float:
        return lincoln.CENTRE_TO_REAR_AXLE_M * self.half_extent_m[0] / lincoln.HALF_LENGTH_M

    @property
    def heading_rad(self) -> float:
        return math.radians(self.pose.yaw_deg) + self.slip_rad

    def _drive(self, dt_s: float) -> None:
        """The server's hottest code, so it keeps to local names. A standing car keeps its `pose` object."""
        throttle, steer, brake, hand_brake, reverse, manual, gear = self.control
        x_mps, y_mps, z_mps = self.velocity_mps
        brake = 1.0 if hand_brake or brake > 1.0 else brake if brake > 0.0 else 0.0
        if not (x_mps or y_mps) and (throttle <= 0.0 or brake == 1.0):
            self.yaw_rate_dps = 0.0
            return
        throttle = 1.0 if throttle > 1.0 else throttle if throttle > 0.0 else 0.0
        direction = (gear > 0) - (gear < 0) if manual else -1 if reverse else 1
        x_m, y_m, z_m, pitch_deg, yaw_deg, roll_deg = self.pose
        yaw_rad = math.radians(yaw_deg)
        cos, sin = math.cos(yaw_rad + self.slip_rad), math.sin(yaw_rad + self.slip_rad)
        # Only a collision or the client gives a car sideways speed; the tyres then scrub it off.
        speed_mps, skid_mps = x_mps * cos + y_mps * sin, y_mps * cos - x_mps * sin
        steer = 1.0 if steer > 1.0 else steer if steer > -1.0 else -1.0
        axle_m = self.centre_to_axle_m
        drive_mps2 = lincoln.drive_mps2(throttle) * direction
        drag_per_s = lincoln.drag_mps2(1.0, throttle)
        steps = 1 if dt_s <= LONGEST_STEP_S else round(dt_s / LONGEST_STEP_S)
        step_s = dt_s / steps
        for _ in range(steps):
            before_mps, pace_mps = speed_mps, abs(speed_mps)
            slowing_mps2 = drag_per_s * pace_mps + (0.0 if throttle else ROLLING_MPS2)
            if brake:
                slowing_mps2 += lincoln.brake_mps2(pace_mps, brake)
            speed_mps = _towards_zero(speed_mps + drive_mps2 * step_s, slowing_mps2 * step_s)
            skid_mps = skid_mps and _towards_zero(skid_mps, SKID_MPS2 * step_s)
            slip_rad = lincoln.SLIP_RAD_PER_STEER * steer
            curvature_per_m = math.sin(slip_rad) / axle_m
            if speed_mps * speed_mps * abs(curvature_per_m) > lincoln.GRIP_MPS2:
                # The front tyres slide, so the car runs wide on the tightest curve that they can hold.
                curvature_per_m = math.copysign(lincoln.GRIP_MPS2 / (speed_mps * speed_mps), steer)
                slip_rad = math.asin(curvature_per_m * axle_m)
            forward_m, right_m = (before_mps + speed_mps) / 2 * step_s, skid_mps * step_s
            turn_rad = forward_m * curvature_per_m
            chord_rad = yaw_rad + slip_rad + turn_rad / 2
            cos, sin = math.cos(chord_rad), math.sin(chord_rad)
            x_m += forward_m * cos - right_m * sin
            y_m += forward_m * sin + right_m * cos
            yaw_rad += turn_rad
            self.travelled_m += abs(forward_m)
        cos, sin = math.cos(yaw_rad + slip_rad), math.sin(yaw_rad + slip_rad)
        self.velocity_mps = (speed_mps * cos - skid_mps * sin, speed_mps * sin + skid_mps * cos, z_mps)
        self.slip_rad = slip_rad
        self.yaw_rate_dps = math.degrees(speed_mps * curvature_per_m)
        self.pose = Pose(x_m, y_m, z_m, pitch_deg, math.degrees(math.remainder(yaw_rad, math.tau)), roll_deg)


def _towards_zero(value: float, step: float) -> float:
    return value - step if value > step else value + step if value < -step else 0.0 * value
