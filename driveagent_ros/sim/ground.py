"""The road surface under a point."""

import math
from typing import NamedTuple

import carla

from driveagent_ros.sim.pose import Vec

KERB_HEIGHT_M = 0.15
ANY_LANE, PAVEMENT = carla.LaneType.Any, carla.LaneType.Sidewalk
CAR_LANES = carla.LaneType.Driving, carla.LaneType.Parking
ON_LANE_M = 1.0
# How far one look at the map holds. Away from the middle of a lane, a kerb may come at any time.
ALONG_LANE_M, ELSEWHERE_M = 1.5, 0.1


class Ground(NamedTuple):
    """The plane of the nearest lane. Searching the map would be most of a step, so it serves for some way."""

    asked_at_m: Vec
    height_m: float
    rise_per_m: tuple[float, float]
    """Along x, and along y."""
    is_mid_lane: bool
    is_for_cars: bool

    @classmethod
    def under(cls, roads: carla.Map, at_m: Vec) -> "Ground":
        """The search is in 3D, so bridges work."""
        lane = roads.get_waypoint(carla.Location(*at_m), True, ANY_LANE)
        centre, lane_type = lane.transform, lane.lane_type
        middle, rotation = centre.location, centre.rotation
        rise_per_m = (0.0, 0.0)
        # It uses heights, as a waypoint's pitch changes sign with the road's side.
        if abs(math.remainder(rotation.pitch, 360)) > 1e-3 and (ahead := lane.next(0.5)):
            there, yaw_rad = ahead[0].transform.location, math.radians(rotation.yaw)
            grade = (there.z - middle.z) / max(there.distance_2d(middle), 0.1)
            rise_per_m = (grade * math.cos(yaw_rad), grade * math.sin(yaw_rad))
        height_m = middle.z + (KERB_HEIGHT_M if lane_type == PAVEMENT else 0.0)
        is_mid_lane = math.hypot(at_m[0] - middle.x, at_m[1] - middle.y) < ON_LANE_M
        return cls(at_m, height_m, rise_per_m, is_mid_lane, lane_type in CAR_LANES)

    def holds_at(self, at_m: Vec) -> bool:
        reach_m = ALONG_LANE_M if self.is_mid_lane and self.is_for_cars else ELSEWHERE_M
        return math.dist(at_m, self.asked_at_m) < reach_m

    def height_at_m(self, x_m: float, y_m: float) -> float:
        (from_x_m, from_y_m, _), (x_rise, y_rise) = self.asked_at_m, self.rise_per_m
        return self.height_m + x_rise * (x_m - from_x_m) + y_rise * (y_m - from_y_m)
