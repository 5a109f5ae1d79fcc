"""Cars that pull into the ego's lane, and the ego pulling out. The defaults are ScenarioRunner's."""

import math
from typing import Annotated, Any

import carla
from pydantic import Field

from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.behaviours import Behaviour, during, first_of, is_past, nears, travels, wait
from driveagent_ros.scenarios.crossroads import Crossroads
from driveagent_ros.scenarios.drivers import Driver
from driveagent_ros.scenarios.parameters import (
    Metres,
    Point,
    Seconds,
    Side,
    Spacing,
    TriggerDistance,
    Unit,
    VehicleSpeed,
    distance_to,
    latest_distance,
    parameter,
    side_of,
    sign_of,
    time_before_arrival,
)
from driveagent_ros.scenarios.stage import TIME_LIMIT_S, CannotStage, Scenario, aside
from driveagent_ros.world.actor_pool import lifted
from driveagent_ros.world.lane_paths import LanePath, lane_around, towards, trace

PULL_OUT_M = 7.0
LONGEST_S = 30.0
PULLS_OUT = "The car pulls out"


def _adversary_speed(default_kmh: float) -> Any:
    return parameter(default_kmh, "The speed that the car gathers as it pulls out.", search=(5.0, 70.0))


def _vehicle_spacing(default_m: float) -> Any:
    return parameter(default_m, "From one standing car's middle to the next.", search=(7.0, 20.0))


class RoadsideScenario(Scenario):
    """The base of scenarios with cars that stand in the lane beside the ego's."""

    def parking_spot(self, lane: carla.Waypoint, outwards: bool = True) -> carla.Transform:
        """A spot in the lane beside this one, on the side that `direction` gives, and facing its way."""
        side = sign_of(self.parameters.direction)
        beside = self.lane_beside(lane, side)
        across_m = (lane.lane_width + beside.lane_width) / 2
        return aside(lane, side * (across_m + outwards * (beside.lane_width - 1) / 4))

    def ego_nears(self, lane: carla.Waypoint) -> Behaviour:
        within_m, within_s = self.parameters.trigger_distance, self.parameters.reaction_time
        return nears(self.stage.ego, lane.transform.location, within_m, within_s)

    def pull_out(self, car: carla.Vehicle, lane: carla.Waypoint, distance_m: float) -> Behaviour:
        path = LanePath.of(trace(lane, distance_m))
        _, right_m = path.place_of(self.stage.actor_pool.pose(car).location)
        driver = Driver(self.stage, car, path.shifted([0, PULL_OUT_M], [right_m, 0]))
        return first_of(driver.drive(self.parameters.adversary_speed / 3.6), wait(LONGEST_S))


class ParkingCutIn(RoadsideScenario):
    """A parked car pulls out from behind another."""

    class Parameters(Record):
        direction: Side = side_of("the cars are parked")
        cut_in_distance: Metres = distance_to("the car that pulls out", 35.0, (25.0, 70.0), official=False)
        vehicle_spacing: Spacing = _vehicle_spacing(7.0)
        adversary_speed: VehicleSpeed = _adversary_speed(20.0)
        reaction_time: Seconds = time_before_arrival(PULLS_OUT, 2.35)
        trigger_distance: TriggerDistance = latest_distance(PULLS_OUT, 10.0)

    def set_up(self) -> None:
        distance_m = self.parameters.cut_in_distance
        self.require_before_finish(distance_m, "the car that pulls out")
        self._lane = self.lane_ahead(distance_m)
        self.park(self.parking_spot(self.lane_ahead(distance_m - self.parameters.vehicle_spacing)))
        self._car = self.park(self.parking_spot(self._lane))

    def play(self) -> Behaviour:
        self.stage.traffic.leave_space(self.trigger, self.parameters.cut_in_distance + 10)
        yield from self.ego_nears(self._lane)
        self.orders.extra_space_m = 20
        yield from self.pull_out(self._car, self._lane, 30)


class StaticCutIn(RoadsideScenario):
    """The third of six cars that stand in the next lane pulls out."""

    class Parameters(Record):
        distance: Metres = distance_to("the first car", 100.0, (30.0, 120.0))
        direction: Side = side_of("the cars stand")
        vehicle_spacing: Spacing = _vehicle_spacing(11.0)
        adversary_speed: VehicleSpeed = _adversary_speed(60.0)
        reaction_time: Seconds = time_before_arrival(PULLS_OUT, 2.7)
        trigger_distance: TriggerDistance = latest_distance(PULLS_OUT, 15.0)

    def set_up(self) -> None:
        first_m, spacing_m = self.parameters.distance, self.parameters.vehicle_spacing
        self.require_before_finish(first_m + 2 * spacing_m, "the car that pulls out")
        self._lanes = [self.lane_ahead(first_m + spacing_m * place) for place in range(6)]
        self._spots = [self.parking_spot(lane, outwards=False) for lane in self._lanes]

    def play(self) -> Behaviour:
        self.stage.traffic.leave_space(
            self.trigger, self.parameters.distance + 6 * self.parameters.vehicle_spacing
        )
        cars = [self.park(spot) for spot in self._spots]
        yield from self.ego_nears(self._lanes[2])
        self.orders.extra_space_m = 30
        beside = self.lane_beside(self._lanes[2], sign_of(self.parameters.direction))
        self.close_lane(lane_around(beside, 120, 150))
        yield from self.pull_out(cars[2], self._lanes[2], 70)


class ParkingExit(RoadsideScenario):
    """The ego starts parked between two cars, and has to join the traffic."""

    class Parameters(Record):
        direction: Side = side_of("the ego is parked")
        front_vehicle_distance: Metres = distance_to("the car ahead", 20.0, (7.0, 25.0))
        behind_vehicle_distance: Metres = distance_to("the car behind", 10.0, (7.0, 20.0))
        flow_distance: Metres = parameter(
            25.0, "The gap between the background cars that pass.", search=(15.0, 60.0), official=True
        )

    time_limit_s = TIME_LIMIT_S

    def set_up(self) -> None:
        if self.stage.dense_route.along_m[self.route_index] > 10:
            raise CannotStage("its trigger is not at the start of the route")
        spot = self.parking_spot(self.trigger)
        self.park(self.parking_spot(self.lane_ahead(self.parameters.front_vehicle_distance)))
        self.park(self.parking_spot(self.lane_ahead(-self.parameters.behind_vehicle_distance)))
        self.stage.actor_pool.move(self.stage.ego, lifted(spot, 0.2))
        self._passer = self.park(self.trigger.transform)

    def play(self) -> Behaviour:
        self.orders.spacing_m = self.parameters.flow_distance
        yield from during(travels(self.stage.ego, self.parameters.front_vehicle_distance + 15), self._pass())

    def _pass(self) -> Behaviour:
        driver = Driver(self.stage, self._passer, LanePath.of(trace(self.trigger, 50)))
        yield from driver.drive(lambda: self.stage.ego.get_speed_limit() / 3.6)
        self.stage.actor_pool.remove(self._passer)


class HighwayCutIn(Scenario):
    """A car comes up a ramp so as to be just ahead of the ego, and moves over at the speed that it has."""

    class Parameters(Record):
        other_actor_location: Point = parameter(..., "Where the car starts on the ramp.", official=True)
        cut_in_gap: Annotated[float, Field(ge=0, le=100), Unit("m")] = parameter(
            10.0, "How far ahead of the ego the car aims to be at the merge.", search=(5.0, 30.0)
        )
        lane_change_duration: Annotated[float, Field(ge=0.5, le=20), Unit("s")] = parameter(
            2.0, "The time that the car takes to move over.", search=(1.0, 5.0)
        )

    TOP_SPEED_MPS = 50.0

    def set_up(self) -> None:
        self._junction = Crossroads(self)
        self.require_before_finish(self._junction.exit_m, "the cut-in")
        start = self.lane_at(self.parameters.other_actor_location.location, "other_actor_location")
        self._ramp = towards(start, self._junction.exit.transform.location)
        if not any(lane.is_junction for lane in self._ramp):
            raise CannotStage("the lane at other_actor_location does not lead to the route's next junction")

    def play(self) -> Behaviour:
        stage, merge = self.stage, self._junction.exit.transform
        path = LanePath.of([*self._ramp, *trace(self._ramp[-1], 300)[1:]])
        mark_m = path.place_of(merge.location)[0] + self.parameters.cut_in_gap
        self.orders.kept_clear.append(LanePath.of(self._ramp))
        stage.traffic.make_room_at_junction(
            clear_approach=False, closed_entries=self._ramp[:1], exit_space_m=170
        )
        car = self.spawn(stage.actor_pool.cars(), path.pose(0), "the car on the ramp")
        driver = Driver(stage, car, path, following_gap=None, instant_speed=True)
        while mark_m - driver.along_m > 5:
            here = stage.ego.get_location()
            to_go_m = here.distance(merge.location)
            if to_go_m < 20 and is_past(here, merge):
                break
            driver.step(
                min((mark_m - driver.along_m) * stage.ego_mps / max(to_go_m, 1.0), self.TOP_SPEED_MPS)
            )
            yield
        # ScenarioRunner asks for 80% of the ego's speed, but leaves the constant velocity on, which wins.
        speed_mps = driver.speed_mps
        width_m = self._junction.exit.lane_width
        _, right_m = path.place_of(merge.location)
        over_m = math.copysign(min(abs(right_m), width_m), right_m)
        over_s = 0.3 + self.parameters.lane_change_duration
        marks_m = [driver.along_m + max(speed_mps, 4.0) * after_s for after_s in (0.3, over_s)]
        driver.path = path.shifted(marks_m, [0, over_m])
        yield from first_of(driver.drive(speed_mps), wait(over_s + 3))
