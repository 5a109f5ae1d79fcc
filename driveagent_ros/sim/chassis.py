"""A vehicle's mass and wheels, in the form of CARLA's physics control."""

import math
from typing import Any

from driveagent_ros.core import vehicle as lincoln
from driveagent_ros.sim.actors import Vehicle
from driveagent_ros.sim.pose import Pose

FRONT_WHEELS = (0, 1)
WHEEL_RADIUS_M = 0.355
CM_PER_M = 100


def steer_angle_deg(steer: float) -> float:
    """The front wheels' angle. With the centre midway between the axles, its tangent is twice the slip's."""
    slip_rad = lincoln.SLIP_RAD_PER_STEER * min(max(steer, -1.0), 1.0)
    return math.degrees(math.atan(2 * math.tan(slip_rad)))


def physics(vehicle: Vehicle) -> list[Any]:
    """The physics control. Mass, wheel places and steering lock are as simulated; the rest are defaults."""
    side_m = vehicle.half_extent_m[1] - 0.25
    wheels = []
    for x_m, lock_deg in ((vehicle.centre_to_axle_m, steer_angle_deg(1.0)), (-vehicle.centre_to_axle_m, 0.0)):
        for y_m in (-side_m, side_m):
            hub_m = vehicle.pose.compose(Pose(x_m, y_m, WHEEL_RADIUS_M)).xyz_m
            hub_cm = [CM_PER_M * part for part in hub_m]  # CARLA gives these in world centimetres.
            wheels.append([2.0, 0.25, lock_deg, CM_PER_M * WHEEL_RADIUS_M, 1500, 3000, 2, 17, 1000, hub_cm])
    engine = [[[0, 500], [5000, 500]], 5000, 1.0, 0.15, 2.0, 0.35]
    gearbox = [True, 0.5, 10.0, 4.0, [[1.0, 0.5, 0.65]]]
    return [*engine, *gearbox, vehicle.model.mass_kg, 0.3, [0, 0, 0], [[0, 1], [120, 1]], wheels, False]
