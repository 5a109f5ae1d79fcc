"""The server's actors, and how each moves when nothing is in its way."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from driveagent_ros.core import vehicle as lincoln
from driveagent_ros.sim.actor_catalogue import Model, Tag
from driveagent_ros.sim.pose import Pose, Vec
from driveagent_ros.sim.render_input import LightState
from driveagent_ros.sim.signals import MapSignal

ZERO: Vec = (0.0, 0.0, 0.0)
DEFAULT_LIMIT_KMH = 30.0
SUBSTEP_S = 0.01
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


@dataclass(eq=False, kw_only=True)
class Light(Sign):
    state: LightState = LightState.RED
    green_s: float = 10.0
    yellow_s: float = 3.0
    red_s: float = 2.0
    elapsed_s: float = 0.0
    pole_index: int = 0
    frozen: bool = False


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
        if self.constant_velocity_mps is None:
            self._drive(dt_s)
            return
        forward_mps, right_mps, _ = self.constant_velocity_mps
        self._set_velocity(math.radians(self.pose.yaw_deg), forward_mps, right_mps)
        self._coast(dt_s)

    def _drive(self, dt_s: float) -> None:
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
    """A kinematic bicycle with the Lincoln's pedals, and a wheelbase to suit its length."""

    control: VehicleControl = field(default_factory=VehicleControl)
    lamps: int = 0
    slip_rad: float = 0.0
    limit_kmh: float = DEFAULT_LIMIT_KMH
    road_limit_kmh: float | None = None
    active_signal: Sign | None = None

    @property
    def centre_to_axle_m(self) -> float:
        return lincoln.CENTRE_TO_REAR_AXLE_M * self.half_extent_m[0] / lincoln.HALF_LENGTH_M

    def _drive(self, dt_s: float) -> None:
        throttle, steer, brake, hand_brake, reverse, manual, gear = self.control
        direction = (gear > 0) - (gear < 0) if manual else -1 if reverse else 1
        throttle, brake = min(max(throttle, 0.0), 1.0), 1.0 if hand_brake else min(max(brake, 0.0), 1.0)
        yaw_rad = math.radians(self.pose.yaw_deg)
        cos, sin = math.cos(yaw_rad + self.slip_rad), math.sin(yaw_rad + self.slip_rad)
        x_mps, y_mps, _ = self.velocity_mps
        # Only a collision or the client gives a car sideways speed; the tyres then scrub it off.
        speed_mps, skid_mps = x_mps * cos + y_mps * sin, y_mps * cos - x_mps * sin
        self.slip_rad = lincoln.SLIP_RAD_PER_STEER * min(max(steer, -1.0), 1.0)
        drive_mps2 = lincoln.drive_mps2(throttle) * direction
        brake_mps2 = lincoln.brake_mps2(speed_mps, brake) if brake else 0.0
        steps = max(1, round(dt_s / SUBSTEP_S))
        step_s = dt_s / steps
        braking_mps2 = brake_mps2 + (0.0 if throttle else 0.05)
        drag_per_s = lincoln.drag_mps2(1.0, throttle)
        slip_rad, slip_sin, axle_m = self.slip_rad, math.sin(self.slip_rad), self.centre_to_axle_m
        x_m, y_m, z_m, pitch_deg, _, roll_deg = self.pose
        # This loop is the server's hottest, so it keeps to local names.
        for _ in range(steps):
            speed_mps += drive_mps2 * step_s
            speed_mps = _towards_zero(speed_mps, (braking_mps2 + drag_per_s * abs(speed_mps)) * step_s)
            skid_mps = skid_mps and _towards_zero(skid_mps, SKID_MPS2 * step_s)
            yaw_rate = speed_mps * slip_sin / axle_m
            yaw_rad += yaw_rate * step_s
            cos, sin = math.cos(yaw_rad + slip_rad), math.sin(yaw_rad + slip_rad)
            x_mps, y_mps = speed_mps * cos - skid_mps * sin, speed_mps * sin + skid_mps * cos
            x_m += x_mps * step_s
            y_m += y_mps * step_s
            self.travelled_m += math.hypot(x_mps, y_mps) * step_s
        self.velocity_mps = (x_mps, y_mps, self.velocity_mps[2])
        self.yaw_rate_dps = math.degrees(yaw_rate)
        self.pose = Pose(x_m, y_m, z_m, pitch_deg, math.degrees(math.remainder(yaw_rad, math.tau)), roll_deg)


def _towards_zero(value: float, step: float) -> float:
    return value - step if value > step else value + step if value < -step else 0.0 * value
