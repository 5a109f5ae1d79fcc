"""Pedestrians and cyclists who cross the ego's path. The defaults are ScenarioRunner's."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import carla

from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.behaviours import (
    Behaviour,
    all_of,
    first_of,
    in_turn,
    nears,
    travels,
    wait,
    wait_until,
)
from driveagent_ros.scenarios.crossroads import Crossroads
from driveagent_ros.scenarios.drivers import Driver, cross
from driveagent_ros.scenarios.parameters import (
    Angle,
    CyclistSpeed,
    Metres,
    Seconds,
    Side,
    Spacing,
    TriggerDistance,
    WalkerSpeed,
    distance_to,
    latest_distance,
    parameter,
    side_of,
    sign_of,
    time_before_arrival,
)
from driveagent_ros.scenarios.stage import HALF_CAR_M, CannotStage, Scenario, aside
from driveagent_ros.world.actor_pool import lifted
from driveagent_ros.world.lane_paths import LanePath, trace, turn_deg

WALKER = "walker.pedestrian.*"
BICYCLE = "vehicle.diamondback.century"
NEAREST_START_M = 6.0
END_M = 30.0
TRIES, RETRY_M = 6, 0.4
WALKS, RIDES = "The pedestrian sets off", "The cyclist sets off"


def _walker_speed(default_mps: float | None, otherwise: str = "") -> Any:
    return parameter(default_mps, f"How fast a pedestrian crosses. {otherwise}".strip(), search=(0.5, 5.0))


def _cyclist_speed(default_mps: float) -> Any:
    return parameter(default_mps, "How fast the cyclist crosses.", search=(1.0, 12.0))


def _exit_distance(default_m: float) -> Any:
    return parameter(default_m, "From the junction's exit to the place of the crossing.", search=(0.5, 25.0))


class _StepOutParameters(Record):
    distance: Metres = distance_to("what hides the pedestrian", 12.0, (10.0, 80.0))
    direction: Side = side_of("the pedestrian waits")
    crossing_angle: Angle = parameter(
        0.0,
        "The slant of the pedestrian's path. Each 5 degrees add 0.1 s to `reaction_time`.",
        search=(-30.0, 30.0),
        official=True,
    )
    walker_speed: WalkerSpeed = _walker_speed(2.0)
    trigger_distance: TriggerDistance = latest_distance(WALKS, NEAREST_START_M)


class _DashParameters(Record):
    reaction_time: Seconds | None = parameter(
        None,
        "The crossing starts this long before the ego would arrive. If not given, only the distance counts.",
        search=(0.5, 5.0),
    )
    trigger_distance: TriggerDistance | None = parameter(
        None,
        "The crossing starts when the ego is this near, at the latest. If not given, it is 6 m with a "
        "`reaction_time`, and otherwise 13 m and more for each lane to the kerb.",
        search=(5.0, 30.0),
    )


class CrossingScenario(Scenario):
    """The base of scenarios in which a pedestrian or cyclist crosses the road."""

    clears_oncoming_cars = True
    """Whether the oncoming cars that would run the actor over, or hide it, are taken away."""

    def spawn_near(
        self,
        models: str | Sequence[str],
        lane: carla.Waypoint,
        spot_at: Callable[[carla.Waypoint], carla.Transform],
    ) -> carla.Actor:
        """Spawns an actor at `spot_at(lane)`, or a little farther on if a post is there."""
        for tried in trace(lane, (TRIES - 1) * RETRY_M, step_m=RETRY_M):
            if actor := self.try_spawn(models, spot_at(tried)):
                return actor
        raise CannotStage("there is no room beside the road")

    def cross_when_near(
        self,
        actor: carla.Actor,
        lane: carla.Waypoint,
        within_s: float,
        speed_mps: float,
        distance_m: float = 0.0,
    ) -> Behaviour:
        """Sends the actor across when the ego is `within_s` away, or `trigger_distance`.

        Without a distance, it goes as far beyond the middle of the lane as it starts from it.
        """
        spot = lane.transform.location
        distance_m = distance_m or 2 * self.stage.actor_pool.pose(actor).location.distance_2d(spot)
        yield from nears(self.stage.ego, spot, self.parameters.trigger_distance, within_s)
        if self.clears_oncoming_cars:
            self.stage.traffic.leave_crossing_space(spot)
        yield from cross(self.stage, actor, speed_mps, distance_m)


class DynamicObjectCrossing(CrossingScenario):
    """A pedestrian steps out from behind something on the pavement."""

    class Parameters(_StepOutParameters):
        reaction_time: Seconds = time_before_arrival(WALKS, 2.1)
        blocker_model: str = parameter(
            "static.prop.vendingmachine", "The blueprint of what hides the pedestrian.", official=True
        )

    def set_up(self) -> None:
        self._side, model = sign_of(self.parameters.direction), self.parameters.blocker_model
        self.require_before_finish(self.parameters.distance + 1, "the pedestrian")
        self._lane = self.lane_ahead(self.parameters.distance)
        facing_deg = 0.0 if "vehicle" in model else 90.0
        self._blocker = self.spawn_near(model, self._lane, lambda at: roadside(at, self._side, facing_deg))
        self._hidden = self.lane_ahead(self._blocker.bounding_box.extent.x + 0.5, self._lane)

    def play(self) -> Behaviour:
        angle_deg, hidden = self.parameters.crossing_angle, self._hidden
        walker = self.spawn_near(WALKER, hidden, lambda at: roadside(at, self._side, 270 - angle_deg, 1.2))
        self.stage.traffic.leave_space(self.trigger, self.parameters.distance + 10)
        within_s = self.parameters.reaction_time + _head_start_s(angle_deg)
        yield from self.cross_when_near(walker, self._lane, within_s, self.parameters.walker_speed)


class ParkingCrossingPedestrian(CrossingScenario):
    """A pedestrian steps out from in front of a parked car."""

    class Parameters(_StepOutParameters):
        reaction_time: Seconds = time_before_arrival(WALKS, 2.15)

    clears_oncoming_cars = False

    def set_up(self) -> None:
        self._side = sign_of(self.parameters.direction)
        self.require_before_finish(self.parameters.distance + HALF_CAR_M + 0.5, "the pedestrian")
        lane = self.lane_ahead(self.parameters.distance)
        car = self.spawn_near(
            self.stage.actor_pool.cars(), lane, lambda at: aside(at, self._side * at.lane_width)
        )
        car.apply_control(carla.VehicleControl(hand_brake=True))
        self._lane = self.lane_ahead(car.bounding_box.extent.x + 0.5, lane)

    def play(self) -> Behaviour:
        side, angle_deg = self._side, self.parameters.crossing_angle
        walker = self.spawn_near(
            WALKER, self._lane, lambda at: aside(at, side * at.lane_width, side * (270 - angle_deg))
        )
        self.stage.traffic.leave_space(self.trigger, self.parameters.distance + 15)
        within_s = self.parameters.reaction_time + _head_start_s(angle_deg)
        yield from self.cross_when_near(
            walker, self._lane, within_s, self.parameters.walker_speed, distance_m=8.0
        )


class HiddenPedestrian(CrossingScenario):
    """A pedestrian crosses in front of trucks that stand in the lane to the right. This one is ours."""

    class Parameters(Record):
        distance: Metres = distance_to("the pedestrian", 60.0, (30.0, 100.0), official=False)
        walker_speed: WalkerSpeed | None = _walker_speed(None, "If not given, it is drawn from 1.4 to 2.2.")
        reaction_time: Seconds | None = parameter(
            None,
            f"{WALKS} this long before the ego would arrive. If not given, the seed sets a near miss.",
            search=(0.5, 5.0),
        )
        trigger_distance: TriggerDistance = latest_distance(WALKS, NEAREST_START_M)
        vehicle_spacing: Spacing = parameter(6.0, "From one truck's middle to the next.", search=(6.0, 12.0))

    TRUCK = "vehicle.carlamotors.carlacola"
    TRUCKS, TRUCK_AHEAD_M = 4, 3.6
    SPEED_MPS = (1.4, 2.2)
    # By how much the pedestrian would beat an ego that kept its speed to the middle of its lane.
    LEAD_S = (-0.5, 1.5)

    def set_up(self) -> None:
        self.require_before_finish(self.parameters.distance, "the pedestrian")
        self._lane = self.lane_ahead(self.parameters.distance)
        beside = self.lane_beside(self._lane, 1)
        for number in range(self.TRUCKS):
            spot = self.lane_ahead(-self.TRUCK_AHEAD_M - number * self.parameters.vehicle_spacing, beside)
            self.park(spot.transform, self.TRUCK)
        self._walker = self.spawn_near(WALKER, beside, lambda at: aside(at, at.lane_width / 2 + 0.6, 270))

    def play(self) -> Behaviour:
        # Both are always drawn, so that giving one leaves the other as it was.
        drawn_mps, lead_s = self.chance.uniform(*self.SPEED_MPS), self.chance.uniform(*self.LEAD_S)
        speed_mps = self.parameters.walker_speed or drawn_mps
        to_go_m = self.stage.actor_pool.pose(self._walker).location.distance_2d(self._lane.transform.location)
        if (within_s := self.parameters.reaction_time) is None:
            within_s = to_go_m / speed_mps + lead_s
        yield from self.cross_when_near(self._walker, self._lane, within_s, speed_mps)
        yield from travels(self.stage.ego, END_M)


class PedestrianCrossing(CrossingScenario):
    """Three pedestrians cross from the right at the mouth of the next junction."""

    class Parameters(Record):
        walker_speed: WalkerSpeed | None = _walker_speed(None, "If not given, each draws from 1.3 to 2.")
        reaction_time: Seconds = time_before_arrival("The crossing starts", 3.5)
        trigger_distance: TriggerDistance = latest_distance("The crossing starts", 12.0)
        longest_pause: Seconds = parameter(
            1.5, "Each pedestrian first waits for a random time of up to this.", search=(0.0, 4.0)
        )

    # Ahead of, and to the right of, the middle of the pavement.
    PLACES_M = ((0.4, 1.5), (1.0, 2.5), (1.6, 0.5))

    def set_up(self) -> None:
        self._junction = Crossroads(self)

    def play(self) -> Behaviour:
        self.stage.traffic.make_room_at_junction(clear_inside=False)
        line = self._junction.entry
        spot, pavement = line.transform.location, roadside(line, 1, 0.0)
        walks = []
        for ahead_m, right_m in self.PLACES_M:
            # Where a wall or a post is in the way, they stand nearer to the road.
            places = (
                pavement.transform(carla.Location(ahead_m, right_m - step / 2)) for step in range(TRIES)
            )
            facing = carla.Rotation(yaw=pavement.rotation.yaw + 270)
            tried = (self.try_spawn(WALKER, carla.Transform(carla.Location(at), facing)) for at in places)
            if not (walker := next(filter(None, tried), None)):
                raise CannotStage("there is no room for the pedestrians")
            distance_m = 2.3 * self.stage.actor_pool.pose(walker).location.distance(spot)
            # The speed is always drawn, so that giving it leaves the next pedestrian's draws as they were.
            pause_s, drawn_mps = (
                self.chance.uniform(0, self.parameters.longest_pause),
                self.chance.uniform(1.3, 2.0),
            )
            speed_mps = self.parameters.walker_speed or drawn_mps
            walks.append(in_turn(wait(pause_s), cross(self.stage, walker, speed_mps, distance_m)))
        yield from nears(
            self.stage.ego, spot, self.parameters.trigger_distance, self.parameters.reaction_time
        )
        yield from all_of(*walks)


class VehicleTurningRoute(CrossingScenario):
    """A cyclist crosses from the right just after the next junction."""

    class Parameters(Record):
        exit_distance: Metres = _exit_distance(11.0)
        cyclist_speed: CyclistSpeed = _cyclist_speed(1.8)
        reaction_time: Seconds = time_before_arrival(RIDES, 1.8)
        trigger_distance: TriggerDistance = latest_distance(RIDES, NEAREST_START_M)

    def set_up(self) -> None:
        junction = Crossroads(self)
        self.require_before_finish(junction.exit_m + self.parameters.exit_distance, "the cyclist")
        self._lane = self.lane_ahead(self.parameters.exit_distance, junction.exit)
        self._bicycle = self.spawn_near(BICYCLE, self._lane, lambda at: roadside(at, 1, 270))
        self._bicycle.apply_control(carla.VehicleControl(hand_brake=True))

    def play(self) -> Behaviour:
        return self.cross_when_near(
            self._bicycle, self._lane, self.parameters.reaction_time, self.parameters.cyclist_speed
        )


class VehicleTurningRoutePedestrian(CrossingScenario):
    """A pedestrian crosses the road that the ego turns into, from the outside of the turn."""

    class Parameters(Record):
        exit_distance: Metres = _exit_distance(0.5)
        walker_speed: WalkerSpeed = _walker_speed(1.8)
        reaction_time: Seconds = time_before_arrival(WALKS, 2.2)
        trigger_distance: TriggerDistance = latest_distance(WALKS, NEAREST_START_M)

    def set_up(self) -> None:
        junction = Crossroads(self)
        self.require_before_finish(junction.exit_m + self.parameters.exit_distance, "the pedestrian")
        self._lane = self.lane_ahead(self.parameters.exit_distance, junction.exit)
        self._side = 1 if turn_deg(junction.entry, junction.exit) < 0 else -1

    def play(self) -> Behaviour:
        walker = self.spawn_near(WALKER, self._lane, lambda at: roadside(at, self._side, 270))
        left, right = (roadside(self._lane, side, 0.0).location for side in (-1, 1))
        yield from self.cross_when_near(
            walker,
            self._lane,
            self.parameters.reaction_time,
            self.parameters.walker_speed,
            left.distance(right),
        )


class Scenario3(CrossingScenario):
    """Leaderboard 1.0: a pedestrian runs out from behind a vending machine."""

    class Parameters(_DashParameters):
        walker_speed: WalkerSpeed | None = _walker_speed(
            None, "If not given, it is 3.4 and 0.4 more for each lane to the kerb."
        )

    def play(self) -> Behaviour:
        count = len(_lanes_to_kerb(self.trigger))
        ahead = trace(self.trigger, 10.5 + 1.5 * count, to_junction=not self.trigger.is_junction, step_m=0.5)
        self.require_before_finish((len(ahead) - 1) * 0.5, "the pedestrian")
        lane = ahead[-1]
        walker = self.spawn_near(WALKER, lane, _at_kerb)
        start, here = self.stage.actor_pool.pose(walker).location, self.trigger.transform.location
        between = carla.Location(here + (start - here) * 0.9)
        between.z = lane.transform.location.z
        spot = carla.Transform(between, aside(lane, 0, 90).rotation)
        self.spawn_prop("static.prop.vendingmachine", spot, "the vending machine")
        yield from self._is_within(lane, 13 + count)
        distance_m = self.trigger.lane_width * (1 + 1.25 * (count + 1)) / 2
        speed_mps = self.parameters.walker_speed or 3 + 0.4 * (count + 1)
        yield from cross(self.stage, walker, speed_mps, distance_m)

    def _is_within(self, lane: carla.Waypoint, official_m: float) -> Behaviour:
        """Waits until the ego is near, along the route, to the route's point nearest to `lane`.

        Near is `official_m`, unless the parameters say otherwise.
        """
        within_s = self.parameters.reaction_time
        within_m = self.parameters.trigger_distance or (official_m if within_s is None else NEAREST_START_M)
        stage, spot = self.stage, lane.transform.location
        points, along_m = stage.dense_route.transforms, stage.dense_route.along_m
        soon = range(self.route_index, min(self.route_index + 200, len(points)))
        mark_m = along_m[min(soon, key=lambda index: points[index].location.distance(spot))]
        return wait_until(
            lambda: mark_m - along_m[stage.route_index] < max(within_m, (within_s or 0) * stage.ego_mps)
        )


class Scenario4(Scenario3):
    """Leaderboard 1.0: a cyclist dashes across just after the next junction."""

    class Parameters(_DashParameters):
        cyclist_speed: CyclistSpeed = _cyclist_speed(10.0)

    def set_up(self) -> None:
        junction = Crossroads(self)
        self._count = len(_lanes_to_kerb(self.lane_ahead(8, junction.exit)))
        self.require_before_finish(junction.exit_m + 8 + self._count, "the cyclist")
        self._lane = self.lane_ahead(8 + self._count, junction.exit)

    def play(self) -> Behaviour:
        count, lane = self._count, self._lane
        bicycle = self.spawn_near(BICYCLE, lane, _at_kerb)
        bicycle.apply_control(carla.VehicleControl(hand_brake=True))
        start, distance_m = self.stage.actor_pool.pose(bicycle), self.trigger.lane_width * (1 + 1.1 * count)
        yield from self._is_within(lane, 13 + distance_m)
        cyclist = Driver(
            self.stage, bicycle, LanePath.onwards([start.location], start, distance_m), following_gap=None
        )
        speed_mps = self.parameters.cyclist_speed
        yield from first_of(cyclist.drive(speed_mps), wait(max(10, distance_m / speed_mps)))
        yield from all_of(cyclist.stop(), wait(5))


def roadside(lane: carla.Waypoint, side: int, turned_deg: float, out_m: float = 1.5) -> carla.Transform:
    """The middle of the pavement on that side, or else `out_m` beyond the middle of the outermost lane.

    `turned_deg` is for the right side, and is mirrored on the left.
    """
    edge = lane
    while edge.lane_type != carla.LaneType.Sidewalk:
        # Past the centre line, a lane's own left and right are swapped.
        to_right = (side > 0) == (edge.lane_id * lane.lane_id > 0)
        if (beside := edge.get_right_lane() if to_right else edge.get_left_lane()) is None:
            break
        edge = beside
    here, location = lane.transform, edge.transform.location
    if edge.lane_type != carla.LaneType.Sidewalk:
        location += carla.Location(here.get_right_vector() * (side * out_m))
    return carla.Transform(location, carla.Rotation(yaw=here.rotation.yaw + side * turned_deg))


def _head_start_s(angle_deg: float) -> float:
    """The extra time that a pedestrian gets for a slanting path, which is longer."""
    return 0.1 * math.floor(angle_deg / 5)


def _lanes_to_kerb(lane: carla.Waypoint) -> list[carla.Waypoint]:
    """This lane and those to its right. A shoulder counts if a car could park on it."""
    lanes = [lane]
    while (beside := lanes[-1].get_right_lane()) and beside.lane_type != carla.LaneType.Sidewalk:
        is_shoulder = beside.lane_type == carla.LaneType.Shoulder
        if not is_shoulder or beside.lane_width > 2:
            lanes.append(beside)
        if is_shoulder:
            break
    return lanes


def _at_kerb(lane: carla.Waypoint) -> carla.Transform:
    outermost = _lanes_to_kerb(lane)[-1]
    return lifted(aside(outermost, outermost.lane_width, 270), 0.1)
