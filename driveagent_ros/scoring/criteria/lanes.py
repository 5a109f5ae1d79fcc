"""The share of the route that was driven off the road or against the traffic."""

import math

import carla

from driveagent_ros.scoring.criteria.exemptions import Exemptions
from driveagent_ros.scoring.criteria.infractions import EgoSample, Infraction
from driveagent_ros.scoring.criteria.nearest_lanes import NearestLanes
from driveagent_ros.scoring.rules import Criteria
from driveagent_ros.world.dense_route import DenseRoute

OPPOSED_LANES_DEG = 150.0
OPPOSED_EXIT_DEG = 120.0


class OutsideLanes:
    def __init__(
        self, lanes: NearestLanes, dense_route: DenseRoute, criteria: Criteria, exemptions: Exemptions
    ) -> None:
        self._criteria = criteria
        self._exemptions = exemptions
        self._lanes = lanes
        self._dense_route = dense_route
        self._lane = dense_route.waypoints[0]
        self._wrong_way = False
        self._index = 0
        self._gained_m = 0.0
        self._outside_m = 0.0
        self._first_frame = 0

    def update(self, sample: EgoSample) -> None:
        lane = self._lanes.driving(sample)
        self._follow_lane(lane, sample.transform.rotation.yaw)
        wrong_way = self._wrong_way and not self._exemptions.wrong_way_allowed
        outside = wrong_way or self._is_off_road(sample, lane)
        points = self._dense_route.locations
        for index in self._dense_route.passed(sample.location, self._index, 3):
            step_m = points[self._index].distance(points[index])
            self._index = index
            self._gained_m += step_m
            if outside:
                self._first_frame = self._first_frame or sample.frame
                self._outside_m += step_m

    def finish(self) -> Infraction | None:
        if not self._outside_m:
            return None
        share = self._outside_m / self._gained_m
        message = (
            f"Agent went outside its route lanes for about {round(self._outside_m, 3)} meters "
            f"({round(100 * share, 2)}% of the completed route)"
        )
        return Infraction("outside_route_lanes", message, self._first_frame, share)

    def _is_off_road(self, sample: EgoSample, driving: carla.Waypoint) -> bool:
        location = sample.location
        parking = self._lanes.parking(sample, location.distance(driving.transform.location))
        distance_m, width_m = min(
            (location.distance(lane.transform.location), lane.lane_width)
            for lane in (driving, parking)
            if lane
        )
        return bool(distance_m > width_m / 2 + self._criteria.lane_margin_m)

    def _follow_lane(self, lane: carla.Waypoint, ego_yaw_deg: float) -> None:
        before, self._lane = self._lane, lane
        if lane.is_junction:
            self._wrong_way = False
        elif before.is_junction:
            self._wrong_way = _apart_deg(lane, ego_yaw_deg) >= OPPOSED_EXIT_DEG
        elif _apart_deg(lane, before.transform.rotation.yaw) > OPPOSED_LANES_DEG:
            self._wrong_way = not self._wrong_way
        elif self._criteria.generation == 1 and (lane.road_id, lane.lane_id) != (
            before.road_id,
            before.lane_id,
        ):
            # Leaderboard 1.0 forgets the wrong way at the next lane, even if that runs the same way.
            self._wrong_way = False


def _apart_deg(lane: carla.Waypoint, yaw_deg: float) -> float:
    return abs(math.remainder(lane.transform.rotation.yaw - yaw_deg, 360))
