"""A pedestrian who steps out from behind something. The figures are ScenarioRunner's."""

import math
from typing import Literal

import carla
from pydantic import Field

from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.stage import Behaviour, CannotStage, Scenario, wait, wait_until

WALK_MPS = 2.0
REACTION_S = 2.1
NEAREST_START_M = 6.0
# Where there is no pavement, the two stand this far out from the middle of the last lane.
BLOCKER_OUT_M, WALKER_OUT_M = 1.5, 1.2
CLEARED_M = 30.0


class DynamicObjectCrossing(Scenario):
    class Parameters(Record):
        distance: float = Field(12.0, ge=0, le=1000)
        direction: Literal["left", "right"] = "right"
        blocker_model: str = "static.prop.vendingmachine"
        crossing_angle: float = Field(0.0, ge=-90, le=90)

    def set_up(self) -> None:
        self._side = 1 if self.parameters.direction == "right" else -1
        self._lane = self.lane_ahead(self.parameters.distance)
        cast, model = self.stage.cast, self.parameters.blocker_model
        if not (models := cast.type_ids(model)):
            raise CannotStage(f"the simulator has no blocker_model {model!r}")
        spot = self._roadside(self._lane, BLOCKER_OUT_M, 0.0 if "vehicle" in model else 90.0)
        self._blocker = cast.spawn(self.chance.choice(models), spot, role_name="scenario")
        if self._blocker is None:
            raise CannotStage("there is no room for the blocker")
        self._blocker.set_simulate_physics(False)
        hidden = self.lane_ahead(self._blocker.bounding_box.extent.x + 0.5, self._lane)
        self._start = self._roadside(hidden, WALKER_OUT_M, 270 - self.parameters.crossing_angle)
        self._start.location.z += 1.2

    def play(self) -> Behaviour:
        stage, crossing = self.stage, self._lane.transform
        walker = stage.cast.spawn(self.chance.choice(stage.cast.type_ids("walker.pedestrian.*")), self._start)
        if walker is None:
            raise CannotStage("there is no room for the pedestrian")
        # A car just ahead would shield the ego, or stop for the pedestrian itself.
        for car in stage.traffic.ahead_of_ego(self.parameters.distance + 10):
            stage.traffic.remove(car)

        reaction_s = REACTION_S + 0.1 * math.floor(self.parameters.crossing_angle / 5)
        yield from wait_until(
            lambda: (
                stage.ego_distance_m(crossing.location)
                < max(NEAREST_START_M, reaction_s * stage.ego.get_velocity().length())
            )
        )
        for car in stage.traffic.cars:
            oncoming = car.get_transform().get_forward_vector().dot(crossing.get_forward_vector()) < 0
            if oncoming and car.get_location().distance(crossing.location) < CLEARED_M:
                stage.traffic.remove(car)
        walker.apply_control(carla.WalkerControl(self._start.get_forward_vector(), WALK_MPS))
        yield from wait(2 * crossing.location.distance(self._start.location) / WALK_MPS)
        stage.cast.remove(walker)
        stage.cast.remove(self._blocker)

    def _roadside(self, lane: carla.Waypoint, out_m: float, turn_deg: float) -> carla.Transform:
        """The middle of the pavement beside `lane`, or a spot beyond the outermost lane."""
        edge = lane
        while edge.lane_type != carla.LaneType.Sidewalk:
            # Past the centre line, a lane's own left and right are swapped.
            to_right = (self._side > 0) == (edge.lane_id * lane.lane_id > 0)
            if (beside := edge.get_right_lane() if to_right else edge.get_left_lane()) is None:
                break
            edge = beside
        location = edge.transform.location
        if edge.lane_type != carla.LaneType.Sidewalk:
            location += carla.Location(lane.transform.get_right_vector() * (self._side * out_m))
        return carla.Transform(
            location, carla.Rotation(yaw=lane.transform.rotation.yaw + self._side * turn_deg)
        )
