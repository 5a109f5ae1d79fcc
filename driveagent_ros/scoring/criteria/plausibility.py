"""Ego states that no driving can cause. They are faults of the simulator, and no criterion sees them."""

import math

from driveagent_ros.scoring.criteria.infractions import EgoSample, place
from driveagent_ros.scoring.criteria.nearest_lanes import NearestLanes

MAX_SPEED_MPS = 150.0
MAX_HEIGHT_M = 25.0
UNDER_ROAD_M = 3.0


class Plausibility:
    def __init__(self, lanes: NearestLanes) -> None:
        self._lanes = lanes
        self._was_on_road = True

    def fault(self, sample: EgoSample) -> str | None:
        location, rotation, velocity = sample.location, sample.transform.rotation, sample.velocity
        numbers = [location.x, location.y, location.z, velocity.x, velocity.y, velocity.z]
        if not all(map(math.isfinite, [*numbers, rotation.roll, rotation.pitch, rotation.yaw])):
            return "the ego's pose or velocity is not a number"
        if (speed_mps := math.hypot(*numbers[3:])) > MAX_SPEED_MPS:
            return f"the ego was thrown at {speed_mps:.0f} m/s"
        lane = self._lanes.driving(sample)
        height_m = location.z - lane.transform.location.z
        over_or_under = location.distance_2d(lane.transform.location) < lane.lane_width
        # A car can drive in under a bridge from the side, but it cannot get there from the deck.
        if height_m > -UNDER_ROAD_M or not over_or_under:
            self._was_on_road = over_or_under
        elif self._was_on_road:
            return f"the ego fell through the road at {place(location)}"
        if abs(height_m) > MAX_HEIGHT_M:
            side = "above" if height_m > 0 else "below"
            return f"the ego is {abs(height_m):.0f} m {side} the nearest road, at {place(location)}"
        return None
