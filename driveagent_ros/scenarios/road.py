"""Scenarios on the open road. The defaults are ScenarioRunner's."""

from typing import Annotated, Any

from pydantic import Field

from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.behaviours import (
    Behaviour,
    during,
    first_of,
    in_turn,
    is_past,
    nears,
    travels,
    wait,
    wait_until,
)
from driveagent_ros.scenarios.drivers import LAMPS, Driver, FollowingGap
from driveagent_ros.scenarios.junctions import emergency_vehicles
from driveagent_ros.scenarios.parameters import (
    Metres,
    Seconds,
    SpeedMps,
    TriggerDistance,
    distance_to,
    parameter,
)
from driveagent_ros.scenarios.stage import HALF_CAR_M, TIME_LIMIT_S, CannotStage, Scenario
from driveagent_ros.world.lane_paths import LanePath, lane_around, trace

DEBRIS = "static.prop.dirtdebris01"
PATCHES_PAST_FIRST_M = (0.0, 34.0, 60.0)


def _debris_distance(default_m: float) -> Any:
    return distance_to("the first patch of debris", default_m, (5.0, 50.0), official=False)


class ControlLoss(Scenario):
    """Three patches of debris, each of which tugs at the wheel and the throttle."""

    class Parameters(Record):
        debris_distance: Metres = _debris_distance(14.0)
        steer_noise: Annotated[float, Field(ge=0, le=1)] = parameter(
            0.055, "The mean tug at the wheel, where 1 is full lock.", search=(0.0, 0.3)
        )

    PATCH_RADIUS_M = 2.0
    END_PAST_FIRST_M = 96.0

    def set_up(self) -> None:
        # A patch that would lie beyond a junction lies at its mouth.
        first_m = self.parameters.debris_distance
        ways = [
            trace(self.trigger, first_m + by_m, to_junction=True, step_m=1.0) for by_m in PATCHES_PAST_FIRST_M
        ]
        self.require_before_finish(len(ways[0]) - 1, "the first patch of debris")
        self._patches = [way[-1].transform for way in ways]
        for patch in self._patches:
            self.spawn_prop(DEBRIS, patch, "the debris")

    def play(self) -> Behaviour:
        end_m = self.parameters.debris_distance + self.END_PAST_FIRST_M
        return during(travels(self.stage.ego, end_m), self._tug())

    def _tug(self) -> Behaviour:
        ego, tug = self.stage.ego, self.parameters.steer_noise
        for patch in self._patches:
            yield from nears(ego, patch.location, self.PATCH_RADIUS_M)
            throttle_bias, steer_bias = self.chance.choice((-0.03, 0.03)), self.chance.choice((-tug, tug))
            while ego.get_location().distance(patch.location) < self.PATCH_RADIUS_M:
                control = self.stage.control
                control.throttle = min(max(control.throttle + self.chance.gauss(throttle_bias, 0.01), 0), 1)
                control.steer = min(max(control.steer + self.chance.gauss(steer_bias, 0.015), -1), 1)
                yield


class Scenario1(Scenario):
    """Leaderboard 1.0's control loss. Its evaluator never applies the noise, so there is only the debris."""

    class Parameters(Record):
        debris_distance: Metres = _debris_distance(12.0)

    def play(self) -> Behaviour:
        first_m = self.parameters.debris_distance
        for by_m in PATCHES_PAST_FIRST_M:
            patch = trace(self.trigger, first_m + by_m, to_junction=True)[-1].transform
            self.spawn_prop(DEBRIS, patch, "the debris")
        yield from travels(self.stage.ego, first_m + 88)


class HardBreakRoute(Scenario):
    """The cars ahead brake to a halt, and stand for a while."""

    class Parameters(Record):
        stop_duration: Seconds = parameter(10.0, "The time until they drive on.", search=(2.0, 30.0))

    plays_with_traffic = True

    def play(self) -> Behaviour:
        traffic = self.stage.traffic
        if not traffic.ambient:
            yield from self._with_a_car_of_its_own()
        elif traffic.halt_cars_ahead():
            yield from wait(self.parameters.stop_duration)
            traffic.resume()
        else:
            self.stand_ins.add(
                "no car was leading the ego on the open road, so none braked, as in an official run"
            )

    def _with_a_car_of_its_own(self) -> Behaviour:
        path = LanePath.of(trace(self.trigger, 125))
        if path.length_m < 30:
            raise CannotStage("there is no car ahead, and no road to put one on")
        self.require_before_finish(25 - HALF_CAR_M, "the braking car")
        driver = Driver(self.stage, self.park(path.pose(25), lamps=LAMPS.Brake), path)
        yield from wait(self.parameters.stop_duration)
        yield from driver.drive(lambda: self.stage.ego.get_speed_limit() / 3.6)


class YieldToEmergencyVehicle(Scenario):
    """An emergency vehicle comes up behind, and has to be let by in time."""

    class Parameters(Record):
        distance: Metres = parameter(
            140.0, "How far behind the trigger point the vehicle starts.", search=(40.0, 160.0), official=True
        )
        speed_increment: SpeedMps = parameter(25.0, "How much faster than the ego it is.", search=(5.0, 30.0))
        trigger_distance: TriggerDistance = parameter(
            50.0, "`yield_time` starts when it is this near to the ego.", search=(20.0, 80.0)
        )
        yield_time: Seconds = parameter(10.0, "The time that the ego has to let it by.", search=(4.0, 20.0))

    def set_up(self) -> None:
        self._start = self.lane_ahead(-self.parameters.distance)
        self._models = emergency_vehicles(self)

    def play(self) -> Behaviour:
        stage, ego, dense_route = self.stage, self.stage.ego, self.stage.dense_route
        path = lane_around(self.trigger, self.parameters.distance, 800)
        self.close_lane(path, lane_around(self._start, 60, 0))
        car = self.park(self._start.transform, self._models, LAMPS.Special1 | LAMPS.Special2)
        driver = Driver(stage, car, path, FollowingGap(10.0, 1.0, by_outline=True), instant_speed=True)
        length_m = stage.footprints.of(car).half_length_m + stage.footprints.of(ego).half_length_m

        def is_behind() -> bool:
            return is_past(ego.get_location(), stage.actor_pool.pose(car))

        def is_clear_ahead() -> bool:
            marks = stage.roads.get_waypoint(ego.get_location()).next(length_m)
            return bool(marks) and is_past(stage.actor_pool.pose(car).location, marks[0].transform)

        near_m = self.parameters.trigger_distance
        near = wait_until(lambda: stage.actor_pool.pose(car).location.distance(ego.get_location()) < near_m)
        yield from first_of(
            in_turn(near, wait(self.parameters.yield_time)),
            in_turn(wait_until(is_clear_ahead), travels(car, 50)),
            driver.drive(lambda: stage.ego_mps + self.parameters.speed_increment),
            # The end of the route ends it too, and a route is complete just before its last point.
            wait_until(lambda: dense_route.along_m[stage.route_index] > stage.finish_m - 2),
        )
        if is_behind():
            message = "Agent failed to yield to an emergency vehicle"
            stage.exemptions.events.append(("yield_emergency_vehicle_infractions", message))


class PlainDrive(Scenario):
    """Stages nothing, as in Bench2Drive: the route and its traffic are the test, with a time limit."""

    time_limit_s = TIME_LIMIT_S

    def play(self) -> Behaviour:
        return travels(self.stage.ego, 200)
