"""A vehicle's physics control, and what it does to the bicycle model."""

import math
from typing import Any, NamedTuple

import numpy as np

from driveagent_ros.core import vehicle as lincoln
from driveagent_ros.sim.pose import Pose, Vec

FRONT_WHEELS = (0, 1)
CM_PER_M = 100
GRAVITY_MPS2 = 9.81
# The grip, in g, that a tyre friction of 1 gives.
ROAD_FRICTION = 0.7
AIR_KG_PER_M3 = 1.2
# With the centre midway between the axles, the front wheels' angle has twice the tangent of the slip angle.
LOCK_DEG = math.degrees(math.atan(2 * math.tan(lincoln.SLIP_RAD_PER_STEER)))

Curve = tuple[tuple[float, float], ...]


class Wheel(NamedTuple):
    """CARLA's wheel physics control, in wire order, less the position."""

    tire_friction: float = 3.5
    damping_rate: float = 0.25
    max_steer_angle: float = 0.0
    radius: float = 35.5
    max_brake_torque: float = 1500.0
    max_handbrake_torque: float = 3000.0
    lat_stiff_max_load: float = 2.0
    lat_stiff_value: float = 17.0
    long_stiff_value: float = 1000.0


class PhysicsControl(NamedTuple):
    """CARLA's vehicle physics control, in wire order and with its names."""

    torque_curve: Curve = ((0.0, 500.0), (5000.0, 500.0))
    max_rpm: float = 5000.0
    moi: float = 1.0
    damping_rate_full_throttle: float = 0.15
    damping_rate_zero_throttle_clutch_engaged: float = 2.0
    damping_rate_zero_throttle_clutch_disengaged: float = 0.35
    use_gear_autobox: bool = True
    gear_switch_time: float = 0.5
    clutch_strength: float = 10.0
    final_ratio: float = 4.0
    forward_gears: tuple[Vec, ...] = ((1.0, 0.5, 0.65),)
    mass: float = 1000.0
    drag_coefficient: float = 0.3
    center_of_mass: Vec = (0.0, 0.0, 0.0)
    steering_curve: Curve = ((0.0, 1.0), (120.0, 1.0))
    wheels: tuple[Wheel, ...] = (*[Wheel(max_steer_angle=LOCK_DEG)] * 2, Wheel(), Wheel())
    use_sweep_wheel_collision: bool = False

    def with_friction(self, friction: float) -> "PhysicsControl":
        return self._replace(wheels=tuple(wheel._replace(tire_friction=friction) for wheel in self.wheels))

    def to_wire(self, pose: Pose, centre_to_axle_m: float, half_width_m: float) -> list[Any]:
        wheels = []
        for (ahead, right), wheel in zip(((1, -1), (1, 1), (-1, -1), (-1, 1)), self.wheels, strict=True):
            hub = Pose(ahead * centre_to_axle_m, right * (half_width_m - 0.25), wheel.radius / CM_PER_M)
            # CARLA gives the position in world centimetres.
            wheels.append([*wheel, [CM_PER_M * part_m for part_m in pose.compose(hub).xyz_m]])
        return [*self[:-2], wheels, self.use_sweep_wheel_collision]


class Handling(NamedTuple):
    """How a vehicle differs from the Lincoln to which the model is fitted. A scale of 1 is no difference."""

    drive_scale: float = 1.0
    brake_scale: float = 1.0
    hand_brake_scale: float = 1.0
    drag_scale: float = 1.0
    extra_air_drag_per_m: float = 0.0
    """Times the square of the speed, it is a deceleration."""
    grip_mps2: float = lincoln.GRIP_MPS2
    slip_rad_per_steer: float = lincoln.SLIP_RAD_PER_STEER
    steering_curve: Curve = ()
    """The share of the steering that is left at each speed in km/h. Empty if all is, at any speed."""

    @classmethod
    def of(cls, physics: PhysicsControl, own_mass_kg: float, frontal_area_m2: float) -> "Handling":
        """The handling under a physics control, of a model that normally has that mass."""
        usual, lightness = PhysicsControl(), _ratio(own_mass_kg, physics.mass)
        wheel, usual_wheel = (Wheel(*np.mean(each.wheels, axis=0).tolist()) for each in (physics, usual))
        torque, usual_torque = (max(torque for _, torque in each.torque_curve) for each in (physics, usual))
        # A torque on the wheels accelerates the car less for more mass, and less for larger wheels.
        per_torque = lightness * _ratio(usual_wheel.radius, wheel.radius)
        extra_drag = usual.drag_coefficient * (_ratio(physics.drag_coefficient, usual.drag_coefficient) - 1)
        lock_deg = max(physics.wheels[index].max_steer_angle for index in FRONT_WHEELS)
        slip_rad = math.atan(math.tan(math.radians(lock_deg)) / 2)
        is_flat = all(share == 1 for _, share in physics.steering_curve)
        return cls(
            per_torque * _ratio(torque, usual_torque) * _ratio(physics.final_ratio, usual.final_ratio),
            per_torque * _ratio(wheel.max_brake_torque, usual_wheel.max_brake_torque),
            per_torque * _ratio(wheel.max_handbrake_torque, usual_wheel.max_handbrake_torque),
            lightness,
            AIR_KG_PER_M3 * extra_drag * frontal_area_m2 / (2 * physics.mass),
            min(wheel.tire_friction * ROAD_FRICTION * GRAVITY_MPS2, lincoln.GRIP_MPS2),
            lincoln.SLIP_RAD_PER_STEER if _ratio(lock_deg, LOCK_DEG) == 1 else slip_rad,
            () if is_flat else tuple(sorted(physics.steering_curve)),
        )

    def slip_rad(self, steer: float, speed_mps: float) -> float:
        """The angle between the way that the car points and the way that its centre moves."""
        if self.steering_curve:
            speeds_kmh, shares = zip(*self.steering_curve, strict=True)
            steer *= float(np.interp(3.6 * abs(speed_mps), speeds_kmh, shares))
        return self.slip_rad_per_steer * (1.0 if steer > 1.0 else steer if steer > -1.0 else -1.0)

    def wheel_angle_rad(self, steer: float, speed_mps: float = 0.0) -> float:
        return math.atan(2 * math.tan(self.slip_rad(steer, speed_mps)))

    def steer_for(self, wheel_angle_rad: float) -> float:
        """The steer that turns the front wheels of a standing car so far, or as far as they go."""
        lock_rad = math.atan(2 * math.tan(self.slip_rad_per_steer))
        slip_rad = math.atan(math.tan(min(max(wheel_angle_rad, -lock_rad), lock_rad)) / 2)
        return slip_rad and slip_rad / self.slip_rad_per_steer


def _ratio(value: float, usual: float) -> float:
    """The ratio in the client's 32 bits, so that a value that was only read and sent back gives exactly 1."""
    return float(np.float32(value)) / float(np.float32(usual))
