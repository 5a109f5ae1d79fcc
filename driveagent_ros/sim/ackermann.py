"""Ackermann control. As in CARLA, a speed loop sets the goal of an acceleration loop.

There that loop moves the pedal itself, which hunts at low speed with this throttle curve. Here it trims a
feed-forward.
"""

from dataclasses import dataclass
from typing import NamedTuple

from driveagent_ros.core import vehicle as lincoln

STANDING_MPS = 0.1
# These hold where the command gives no acceleration.
MOST_ACCELERATION_MPS2, MOST_BRAKING_MPS2 = 3.0, 8.0
# The weight of the newest step in the smoothed acceleration.
SMOOTHING = 0.2


class AckermannCommand(NamedTuple):
    """In wire order. A rate of 0 means as fast as possible. CARLA does not use the jerk either."""

    steer_rad: float
    steer_rad_per_s: float
    speed_mps: float
    acceleration_mps2: float
    jerk_mps3: float


class AckermannGains(NamedTuple):
    """CARLA's controller settings, in wire order, with its defaults."""

    speed_kp: float = 0.15
    speed_ki: float = 0.0
    speed_kd: float = 0.25
    accel_kp: float = 0.01
    accel_ki: float = 0.0
    accel_kd: float = 0.01


@dataclass
class _Pid:
    """A PID loop whose output, from -1 to 1, is the change for one step. It damps the measured value."""

    measured: float = 0.0
    integral: float = 0.0

    def change(self, goal: float, measured: float, gains: tuple[float, ...], dt_s: float) -> float:
        (kp, ki, kd), rate = gains, (measured - self.measured) / dt_s
        self.measured, self.integral = measured, _within(self.integral + ki * (goal - measured) * dt_s, 1)
        return _within(kp * (goal - measured) + self.integral - kd * rate, 1)


class AckermannController:
    """The state of one spell of Ackermann control. Speeds are negative backwards."""

    def __init__(self, command: AckermannCommand, speed_mps: float, wheel_angle_rad: float) -> None:
        self.command = command
        self.wheel_angle_rad = wheel_angle_rad
        self.reverse = speed_mps < -STANDING_MPS
        self._speed_loop, self._acceleration_loop = _Pid(speed_mps), _Pid()
        self._last_mps = speed_mps
        self._measured_mps2 = self._goal_mps2 = self._trim = 0.0

    def step(
        self, speed_mps: float, gains: AckermannGains, lock_rad: float, dt_s: float
    ) -> tuple[float, float]:
        """Turns the wheels, picks the direction, and returns the throttle and the brake."""
        command = self.command
        turn_rad = _within(command.steer_rad, lock_rad) - self.wheel_angle_rad
        self.wheel_angle_rad += _within(turn_rad, abs(command.steer_rad_per_s) * dt_s or abs(turn_rad))
        self._measured_mps2 += SMOOTHING * ((speed_mps - self._last_mps) / dt_s - self._measured_mps2)
        self._last_mps, goal_mps = speed_mps, command.speed_mps
        if abs(speed_mps) < STANDING_MPS:
            if abs(goal_mps) < STANDING_MPS:
                self._goal_mps2 = self._trim = 0.0
                return 0.0, 1.0
            self.reverse = goal_mps < 0
        most_mps2 = abs(command.acceleration_mps2)
        self._goal_mps2 += self._speed_loop.change(goal_mps, speed_mps, gains[:3], dt_s)
        self._goal_mps2 = min(
            max(self._goal_mps2, -(most_mps2 or MOST_BRAKING_MPS2)), most_mps2 or MOST_ACCELERATION_MPS2
        )
        self._trim += self._acceleration_loop.change(self._goal_mps2, self._measured_mps2, gains[3:], dt_s)
        self._trim = _within(self._trim, 1)
        wanted_mps2 = self._goal_mps2 + self._trim * lincoln.drive_mps2(1.0)
        return lincoln.pedals(speed_mps, -wanted_mps2 if self.reverse else wanted_mps2)


def _within(value: float, most: float) -> float:
    return min(max(value, -most), most)
