"""Turns commands that name no frame, as carla_ros_bridge's do, into a control for each tick."""

import math
from typing import NamedTuple

from driveagent_ros.core import vehicle
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.messages import EgoState, Tick
from driveagent_ros.episode.hosted_agent import FullControl

# As long as carla_ros_bridge waits for a command.
PATIENCE_S = 1.0
WHEELBASE_M = 2 * vehicle.CENTRE_TO_REAR_AXLE_M
STANDING_MPS = 0.1
PROPORTIONAL_PER_S, INTEGRAL_PER_S2 = 4.0, 2.0
# The integral takes up a slope. It rests while the speed is far from its target.
INTEGRAL_WITHIN_MPS = 0.5


class Pedals(NamedTuple):
    """The fields of `carla_msgs/CarlaEgoVehicleControl`."""

    throttle: float = 0.0
    steer: float = 0.0
    brake: float = 0.0
    hand_brake: bool = False
    reverse: bool = False
    manual_gear_shift: bool = False
    gear: int = 0


class Ackermann(NamedTuple):
    """The fields of `ackermann_msgs/AckermannDrive`, in radians, metres and seconds. Left is positive."""

    steering_angle: float = 0.0
    steering_angle_velocity: float = 0.0
    speed: float = 0.0
    acceleration: float = 0.0


class HeldCommand:
    """The newest command of one drive, which holds until the next, and how long to wait for that."""

    def __init__(self, patience_s: float | None = None) -> None:
        self._patience_s = patience_s or PATIENCE_S
        self._command: Pedals | Ackermann | None = None
        self._answered_frame = -1
        self._gap = 1
        self._angle_rad = self._integral_m = 0.0

    def receive(self, command: Pedals | Ackermann, frame: int) -> None:
        """Takes a command that came on this frame. Raises ValueError if it holds no usable numbers."""
        for name, value in command._asdict().items():
            if not math.isfinite(value):
                raise ValueError(f"{name} is {value}")
        self._command = command
        if frame > self._answered_frame:
            self._gap = frame - self._answered_frame if self._answered_frame >= 0 else 1
            self._answered_frame = frame

    def wait_s(self, frame: int, has_sensor_data: bool) -> float:
        """How long the world waits for a new command on this frame.

        One is expected in answer to an image or a point cloud, and at the interval of the last two. Otherwise
        the world goes on in real time, since the sender may be waiting for the clock or for its sensor.
        """
        is_expected = has_sensor_data or frame - self._answered_frame == self._gap
        return self._patience_s if is_expected else min(TICK_S, self._patience_s)

    def control(self, tick: Tick) -> FullControl | None:
        """This tick's control, or None before the first command. Call it once for each tick."""
        if (command := self._command) is None:
            return None
        pedals = self._follow(command, tick.ego) if isinstance(command, Ackermann) else command
        is_neutral = pedals.manual_gear_shift and pedals.gear == 0
        return FullControl(
            episode=tick.episode,
            frame=tick.frame,
            throttle=0.0 if is_neutral else _within(pedals.throttle, 0, 1),
            steer=_within(pedals.steer, -1, 1),
            brake=_within(pedals.brake, 0, 1),
            hand_brake=pedals.hand_brake,
            reverse=pedals.gear < 0 if pedals.manual_gear_shift else pedals.reverse,
        )

    def _follow(self, command: Ackermann, ego: EgoState) -> Pedals:
        step_rad = abs(command.steering_angle_velocity) * TICK_S or math.inf
        wanted_rad = _within(command.steering_angle, -math.pi / 2, math.pi / 2)
        self._angle_rad += _within(wanted_rad - self._angle_rad, -step_rad, step_rad)
        steer = -vehicle.steer_for(math.tan(self._angle_rad) / WHEELBASE_M)
        east_mps, north_mps, _ = ego.velocity_mps
        forward_mps = east_mps * math.cos(ego.yaw_rad) + north_mps * math.sin(ego.yaw_rad)
        is_standing = ego.speed_mps < STANDING_MPS
        # A car that moves the wrong way stops first.
        reverse = (command.speed if is_standing else forward_mps) < 0
        wanted_mps = max(-command.speed if reverse else command.speed, 0.0)
        if is_standing and not wanted_mps:
            self._integral_m = 0.0
            return Pedals(steer=steer, brake=1.0)
        error_mps, limit_mps2 = wanted_mps - ego.speed_mps, abs(command.acceleration) or math.inf
        if abs(error_mps) < INTEGRAL_WITHIN_MPS:
            self._integral_m += error_mps * TICK_S
        wanted_mps2 = PROPORTIONAL_PER_S * error_mps + INTEGRAL_PER_S2 * self._integral_m
        throttle, brake = vehicle.pedals(ego.speed_mps, _within(wanted_mps2, -limit_mps2, limit_mps2))
        return Pedals(throttle, steer, brake, reverse=reverse)


def _within(value: float, lowest: float, highest: float) -> float:
    return float(min(max(value, lowest), highest))
