"""The lanes nearest to the ego. Searching the map is most of what the criteria cost, so they share it."""

import math

import carla

from driveagent_ros.scoring.criteria.infractions import EgoSample

# LibCarla searches among chords of the lanes, so its nearest point can be a little off the true one.
SLACK_M = 3.0


class NearestLanes:
    def __init__(self, roads: carla.Map) -> None:
        self._roads = roads
        self._asked_at: carla.Location | None = None
        self._driving: carla.Waypoint = None
        self._searched_from = carla.Location()
        self._no_parking_within_m = 0.0

    def driving(self, sample: EgoSample) -> carla.Waypoint:
        if self._asked_at is None or sample.location != self._asked_at:
            self._asked_at, self._driving = sample.location, self._roads.get_waypoint(sample.location)
        return self._driving

    def parking(self, sample: EgoSample, within_m: float) -> carla.Waypoint | None:
        """The nearest parking lane within that distance, if any.

        A search costs more the farther off it is.
        """
        here = sample.location
        if self._no_parking_within_m - here.distance(self._searched_from) - SLACK_M > within_m:
            return None
        lane = self._roads.get_waypoint(here, lane_type=carla.LaneType.Parking)
        self._searched_from = here
        self._no_parking_within_m = here.distance(lane.transform.location) if lane else math.inf
        return lane if self._no_parking_within_m <= within_m else None
