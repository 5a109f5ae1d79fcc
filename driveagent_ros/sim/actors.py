"""The server's actors, and how each moves when nothing is in its way."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from driveagent_ros.core import vehicle as lincoln
from driveagent_ros.sim.ackermann import AckermannCommand, AckermannController, AckermannGains
from driveagent_ros.sim.actor_catalogue import Model, Tag
from driveagent_ros.sim.chassis import Handling, PhysicsControl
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
JUMP_MPS = 4.2
# A velocity that rises faster than this is no longer one along a road.
STEEPEST_GRADE = 0.5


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
class FrictionTrigger(Actor):
    """A box in which the tyres of vehicles have another friction."""

    friction: float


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
    mass_kg: float
    colour_rgb: tuple[int, int, int] = (200, 200, 200)
    physics: bool = False
    gravity: bool = True
    collides: bool = True
    constant_velocity_mps: Vec | None = None
    """A velocity that the client has fixed, in the body's own frame."""
    travelled_m: float = 0.0
    spin_dps: float = 0.0
    """A yaw rate that the client has given it, beside that of steering. The ground scrubs it off."""
    is_airborne: bool = False
    """Whether it was thrown upwards, and has yet to land."""

    def advance(self, dt_s: float) -> None:
        """Move over the ground for one step."""
        if self.constant_velocity_mps is not None:
            # As in CARLA, the velocity is set before each step, in which the wheels then steer as ever.
            forward_mps, right_mps, _ = self.constant_velocity_mps
            self._set_velocity(self.heading_rad, forward_mps, right_mps)
        self._drive(dt_s)
        if self.spin_dps:
            self._spin(dt_s)

    @property
    def heading_rad(self) -> float:
        """The direction in which the body moves when it goes forwards."""
        return math.radians(self.pose.yaw_deg)

    @property
    def skid_mps2(self) -> float:
        return SKID_MPS2

    def _spin(self, dt_s: float) -> None:
        self.pose = self.pose._replace(yaw_deg=math.remainder(self.pose.yaw_deg + self.spin_dps * dt_s, 360))
        self.yaw_rate_dps += self.spin_dps
        if self.gravity and not self.is_airborne:
            slowing_dps2 = math.degrees(self.skid_mps2 / math.hypot(*self.half_extent_m[:2]))
            self.spin_dps = _towards_zero(self.spin_dps, slowing_dps2 * dt_s)

    def _drive(self, dt_s: float) -> None:
        self.yaw_rate_dps = 0.0
        if self.constant_velocity_mps is None and not self.is_airborne:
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
            x, y, z = (v + j / self.mass_kg for v, j in zip(self.velocity_mps, impulse_ns, strict=True))
            self.velocity_mps = (x, y, z)
            self.is_airborne |= impulse_ns[2] > 0

    def twist(self, impulse_kg_m2_dps: float) -> None:
        """Adds an angular impulse about the vertical, as to a solid box."""
        if self.physics:
            x_m, y_m, _ = self.half_extent_m
            self.spin_dps += impulse_kg_m2_dps / (self.mass_kg * (x_m * x_m + y_m * y_m) / 3)

    def set_velocity(self, velocity_mps: Vec) -> None:
        x_mps, y_mps, z_mps = velocity_mps
        rise_mps = z_mps - max(self.velocity_mps[2], 0.0)
        self.is_airborne |= self.physics and rise_mps > 0.1 + STEEPEST_GRADE * math.hypot(x_mps, y_mps)
        self.velocity_mps = velocity_mps

    def shift(self, x_m: float, y_m: float) -> None:
        self.pose = Pose(self.pose.x_m + x_m, self.pose.y_m + y_m, *self.pose[2:])


@dataclass(eq=False, kw_only=True)
class Walker(Body):
    control: WalkerControl = field(default_factory=WalkerControl)

    def _drive(self, dt_s: float) -> None:
        (x, y, _), speed_mps, jump = self.control
        self.yaw_rate_dps = 0.0
        if jump and not (self.is_airborne or self.velocity_mps[2]):
            self.push((0.0, 0.0, self.mass_kg * JUMP_MPS))
        length = max(math.hypot(x, y), 1.0)
        if self.constant_velocity_mps is None:
            self._approach(x * speed_mps / length, y * speed_mps / length, WALKER_MPS2 * dt_s)
        if speed_mps and (x or y):
            self.pose = self.pose._replace(yaw_deg=math.degrees(math.atan2(y, x)))
        self._coast(dt_s)


@dataclass(eq=False, kw_only=True)
class Vehicle(Body):
    """A kinematic bicycle with a wheelbase to suit its length. It starts with the handling of the Lincoln."""

    control: VehicleControl = field(default_factory=VehicleControl)
    lamps: int = 0
    slip_rad: float = 0.0
    limit_kmh: float = DEFAULT_LIMIT_KMH
    active_signal: Sign | None = None
    signals_read_at: Pose | None = None
    is_control_sticky: bool = True
    """Whether a control holds until the next, and not for one step."""
    ackermann: AckermannController | None = None
    ackermann_gains: AckermannGains = field(default_factory=AckermannGains)
    handling: Handling = field(default_factory=Handling)
    _physics_control: PhysicsControl | None = None
    _road_friction: float | None = None

    @property
    def physics_control(self) -> PhysicsControl:
        """As in CARLA, it has a friction trigger's friction while the vehicle is in one."""
        own = self._physics_control or PhysicsControl(mass=self.model.mass_kg)
        return own if self._road_friction is None else own.with_friction(self._road_friction)

    def set_physics_control(self, physics: PhysicsControl) -> None:
        self._physics_control, self.mass_kg = physics, physics.mass
        self._update_handling()

    def set_road_friction(self, friction: float | None) -> None:
        if friction != self._road_friction:
            self._road_friction = friction
            self._update_handling()

    def _update_handling(self) -> None:
        _, y_m, z_m = self.half_extent_m
        self.handling = Handling.of(self.physics_control, self.model.mass_kg, 4 * y_m * z_m)

    def follow(self, command: AckermannCommand) -> None:
        if self.ackermann:
            self.ackermann.command = command
        else:
            wheel_angle_rad = self.handling.wheel_angle_rad(self.control.steer)
            self.ackermann = AckermannController(command, self.forward_mps, wheel_angle_rad)

    def advance(self, dt_s: float) -> None:
        if ackermann := self.ackermann:
            lock_rad = self.handling.wheel_angle_rad(1.0)
            throttle, brake = ackermann.step(self.forward_mps, self.ackermann_gains, lock_rad, dt_s)
            steer, reverse = self.handling.steer_for(ackermann.wheel_angle_rad), ackermann.reverse
            self.control = VehicleControl(throttle, steer, brake, reverse=reverse, gear=-1 if reverse else 1)
        Body.advance(self, dt_s)
        if not (self.is_control_sticky or ackermann):
            self.control = VehicleControl()

    @property
    def forward_mps(self) -> float:
        heading_rad, (x_mps, y_mps, _) = self.heading_rad, self.velocity_mps
        return x_mps * math.cos(heading_rad) + y_mps * math.sin(heading_rad)

    @property
    def skid_mps2(self) -> float:
        return min(SKID_MPS2, self.handling.grip_mps2)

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
        axle_m, handling = self.centre_to_axle_m, self.handling
        drive_scale, brake_scale, hand_brake_scale, drag_scale, air_drag_per_m, grip_mps2, _, _ = handling
        steered_rad = handling.slip_rad(steer, speed_mps)
        drive_mps2 = min(lincoln.drive_mps2(throttle) * drive_scale, grip_mps2) * direction
        drag_per_s = lincoln.drag_mps2(1.0, throttle) * drag_scale
        brake *= hand_brake_scale if hand_brake else brake_scale
        steps = 1 if dt_s <= LONGEST_STEP_S else round(dt_s / LONGEST_STEP_S)
        step_s = dt_s / steps
        for _ in range(steps):
            before_mps, pace_mps = speed_mps, abs(speed_mps)
            slowing_mps2 = drag_per_s * pace_mps + (0.0 if throttle else ROLLING_MPS2)
            if air_drag_per_m:
                slowing_mps2 = max(slowing_mps2 + air_drag_per_m * pace_mps * pace_mps, 0.0)
            if brake:
                slowing_mps2 += min(lincoln.brake_mps2(pace_mps, brake), grip_mps2)
            speed_mps = _towards_zero(speed_mps + drive_mps2 * step_s, slowing_mps2 * step_s)
            skid_mps = skid_mps and _towards_zero(skid_mps, self.skid_mps2 * step_s)
            slip_rad = steered_rad
            curvature_per_m = math.sin(slip_rad) / axle_m
            if speed_mps * speed_mps * abs(curvature_per_m) > grip_mps2:
                # The front tyres slide, so the car runs wide on the tightest curve that they can hold.
                curvature_per_m = math.copysign(grip_mps2 / (speed_mps * speed_mps), steered_rad)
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
