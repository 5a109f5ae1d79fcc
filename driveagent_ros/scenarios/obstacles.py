"""Obstacles in the ego's lane that it has to drive round. The defaults are ScenarioRunner's."""

import math
from typing import Annotated, Any

import carla
from pydantic import Field

from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.behaviours import (
    Behaviour,
    during,
    in_turn,
    is_past,
    nears,
    passes,
    travels,
    wait,
    wait_until,
)
from driveagent_ros.scenarios.drivers import LAMPS, Driver, FollowingGap, flow
from driveagent_ros.scenarios.parameters import (
    Interval,
    Metres,
    Seconds,
    Side,
    Spacing,
    SpeedKmh,
    TriggerDistance,
    Unit,
    VehicleSpeed,
    between,
    distance_to,
    latest_distance,
    parameter,
    side_of,
    sign_of,
    time_before_arrival,
)
from driveagent_ros.scenarios.stage import HALF_CAR_M, TIME_LIMIT_S, CannotStage, Scenario, aside
from driveagent_ros.world.lane_paths import LanePath, lane_around, lanes_across, towards, trace

END_M = 50.0
SHORTEST_REACH_M = 30.0
CONE = "static.prop.constructioncone"
# The embedded server's cars have no doors, and it has this prop instead.
DOOR = "static.prop.cardoor"
BEACONS = LAMPS.Special1 | LAMPS.Special2 | LAMPS.Position
HAZARD_LAMPS = LAMPS.LeftBlinker | LAMPS.RightBlinker | LAMPS.Position
ONCOMING_FOLLOWING_GAP = FollowingGap(10.0, 1.6)


def _trigger_distance(default_m: float) -> Any:
    return parameter(default_m, "`wait_duration` starts when the ego is this near.", search=(25.0, 80.0))


def _oncoming_speed() -> Any:
    return parameter(None, "The speed of the flow. If not given, it is the speed limit.", search=(20.0, 90.0))


class _PassingParameters(Record):
    speed: SpeedKmh = parameter(
        60.0, "The speed to which the traffic slows, to let the ego in.", search=(20.0, 90.0), official=True
    )
    trigger_distance: TriggerDistance = _trigger_distance(50.0)
    wait_duration: Seconds = parameter(
        5.0, "The time from the ego's coming near until the traffic lets it past.", search=(0.0, 15.0)
    )


class Obstacle(Scenario):
    """The base of obstacle scenarios. A few seconds after the ego comes near, the traffic lets it past."""

    class Parameters(_PassingParameters):
        distance: Metres = distance_to("the obstacle", 120.0, (30.0, 150.0))
        direction: Side = side_of("the obstacle stands")
        frequency: Interval = parameter(
            between(20, 100), "The gaps in the flow are drawn from this.", search=(20.0, 150.0), official=True
        )
        oncoming_speed: VehicleSpeed | None = _oncoming_speed()

    time_limit_s = TIME_LIMIT_S
    two_ways = False
    length_m = 0.0
    first: carla.Waypoint
    """The ego's nearness is measured to this point."""
    last: carla.Waypoint

    @classmethod
    def parameter_names(cls) -> set[str]:
        return super().parameter_names() - ({"speed"} if cls.two_ways else {"frequency", "oncoming_speed"})

    def set_up(self) -> None:
        self.side = sign_of(self.parameters.direction)
        self.place()
        if self.two_ways:
            self._flow_lane = self.flow_lane()
            self._flow_path(SHORTEST_REACH_M)

    def flow_lane(self) -> carla.Waypoint:
        """The point beside the obstacle that the flow of a two-way type passes."""
        return oncoming_lane(self.last)

    def place(self) -> None:
        """Places the obstacle, and sets `first` and `last`."""

    def play(self) -> Behaviour:
        self.make_room()
        end = self.on_this_road(END_M, self.last).transform
        yield from during(passes(self.stage.ego, end), self.open_passing_gap())

    def make_room(self) -> None:
        self.stage.traffic.leave_space(self.trigger, self.parameters.distance + self.length_m + 20)

    def ego_approaches(self) -> Behaviour:
        return nears(self.stage.ego, self.first.transform.location, self.parameters.trigger_distance)

    def open_passing_gap(self) -> Behaviour:
        yield from self.ego_approaches()
        yield from wait(self.parameters.wait_duration)
        if not self.two_ways:
            self.orders.top_speed_kmh = self.parameters.speed
            return
        self.stage.exemptions.wrong_way_allowed = True
        self.undo.callback(setattr, self.stage.exemptions, "wrong_way_allowed", False)
        self.orders.oncoming_spacing_m = math.inf
        speed_kmh = self.parameters.oncoming_speed or self.stage.ego.get_speed_limit()
        path = self._flow_path(SHORTEST_REACH_M + 1.5 * speed_kmh)
        yield from flow(self, path, speed_kmh / 3.6, self.parameters.frequency, ONCOMING_FOLLOWING_GAP)

    def _flow_path(self, reach_m: float) -> LanePath:
        before, after = (trace(self._flow_lane, by_m, to_junction=True) for by_m in (-reach_m, reach_m))
        if len(lanes := [*reversed(before), *after[1:]]) < 2:
            raise CannotStage("it stands in a junction, where no oncoming flow can pass it")
        return LanePath.of(lanes)

    def on_this_road(self, distance_m: float, start: carla.Waypoint | None = None) -> carla.Waypoint:
        """The waypoint that far ahead, or just before the next junction."""
        return trace(start or self.trigger, distance_m, to_junction=True, step_m=1.0)[-1]

    def obstacle_lane(self, what: str) -> carla.Waypoint:
        """The point at `distance`, or the last before the next junction. The route has to reach it."""
        ahead = trace(self.trigger, self.parameters.distance, to_junction=True, step_m=1.0)
        self.require_before_finish(len(ahead) - 1 - HALF_CAR_M, what)
        return ahead[-1]

    def place_warning_sign(self, model: str) -> None:
        """Puts a warning sign beside the road at the trigger, if there is anywhere to stand it."""
        lane = self.trigger
        while lane and lane.lane_type in (carla.LaneType.Driving, carla.LaneType.Parking):
            # Past the centre line, a lane's own left and right are swapped.
            side = self.side if lane.lane_id * self.trigger.lane_id > 0 else -self.side
            width_m, lane = lane.lane_width, lane.get_right_lane() if side > 0 else lane.get_left_lane()
        if lane:
            self.try_spawn(model, aside(lane, side * 0.3 * width_m, 90))


class Accident(Obstacle):
    """A police car behind two crashed cars."""

    length_m = 16.0

    def place(self) -> None:
        self.place_warning_sign("static.prop.warningaccident")
        police = self.obstacle_lane("the accident")
        self.first = self.on_this_road(10, police)
        self.last = self.on_this_road(6, self.first)
        spots = [aside(lane, self.side * 0.3 * lane.lane_width) for lane in (police, self.first, self.last)]
        self.park(spots[0], "vehicle.dodge.charger_police_2020", BEACONS)
        self.park(spots[1])
        self.park(spots[2])


class ParkedObstacle(Obstacle):
    """A car with its hazard lamps on."""

    def place(self) -> None:
        self.place_warning_sign("static.prop.warningaccident")
        self.first = self.last = lane = self.obstacle_lane("the parked car")
        self.park(aside(lane, self.side * 0.35 * lane.lane_width), lamps=HAZARD_LAMPS)


class ConstructionObstacle(Obstacle):
    """A warning trailer and a ring of cones, which appear at the trigger."""

    class Parameters(Obstacle.Parameters):
        distance: Metres = distance_to("the road works", 100.0, (30.0, 150.0))
        trigger_distance: TriggerDistance = _trigger_distance(30.0)

    def place(self) -> None:
        # The trailer stands 5 m before the cones.
        self.require_before_finish(self.parameters.distance - 5 - HALF_CAR_M, "the road works")
        self.place_warning_sign("static.prop.warningconstruction")
        self.first = self.last = self.lane_ahead(self.parameters.distance)

    def make_room(self) -> None:
        self.close_lane(lane_around(self.trigger, 60, self.parameters.distance + 2 * END_M))
        site = self.first.transform
        edge_m = 0.425 * self.first.lane_width
        cones = [(ahead_m, -edge_m) for ahead_m in (2, 4, 6, 8)] + [(8, step - edge_m) for step in (1, 2, 3)]
        props = [("static.prop.trafficwarning", -5, 0.0, 270), ("static.prop.dirtdebris02", 2, 0.0, 90)]
        for model, ahead_m, out_m, turn_deg in [*props, *((CONE, *spot, 0) for spot in cones)]:
            location = site.transform(carla.Location(ahead_m, self.side * out_m))
            facing = carla.Rotation(yaw=site.rotation.yaw + turn_deg)
            self.spawn(model, carla.Transform(carla.Location(location), facing), "the road works")


class AccidentTwoWays(Accident):
    """An accident that the ego has to pass in the oncoming lane."""

    two_ways = True


class ParkedObstacleTwoWays(ParkedObstacle):
    """A standing car that the ego has to pass in the oncoming lane."""

    two_ways = True


class ConstructionObstacleTwoWays(ConstructionObstacle):
    """Road works that the ego has to pass in the oncoming lane."""

    two_ways = True


class VehicleOpensDoorTwoWays(Obstacle):
    """A parked car's door swings into the lane."""

    class Parameters(Obstacle.Parameters):
        distance: Metres = distance_to("the parked car", 50.0, (20.0, 100.0))
        reaction_time: Seconds = time_before_arrival("The door opens", 3.0)
        trigger_distance: TriggerDistance = latest_distance("The door opens", 10.0)

    two_ways = True

    def place(self) -> None:
        self.require_before_finish(self.parameters.distance, "the door")
        self.first = self.last = self.lane_ahead(self.parameters.distance)
        actor_pool = self.stage.actor_pool
        if not (
            models := actor_pool.cars()
            if actor_pool.type_ids(DOOR)
            else actor_pool.cars(has_dynamic_doors="true")
        ):
            raise CannotStage("the simulator has no car whose doors open")
        parking_spot = self.lane_beside(self.first, self.side)
        self._car = self.park(aside(parking_spot, -self.side * (parking_spot.lane_width - 1) / 4), models)
        if actor_pool.type_ids(DOOR):
            self.stand_ins.add(f"on this simulator {DOOR} stands in for the car's own door")

    def flow_lane(self) -> carla.Waypoint:
        """ScenarioRunner takes the lane to the left of the parked car's, so its flow follows the ego."""
        return self.last if self.side > 0 else next(iter(lanes_across(self.last, oncoming=True)), self.last)

    def ego_approaches(self) -> Behaviour:
        within_m, within_s = self.parameters.trigger_distance, self.parameters.reaction_time
        yield from nears(self.stage.ego, self.first.transform.location, within_m, within_s)
        if self.stage.actor_pool.type_ids(DOOR):
            car, out_m = self._car.get_transform(), self._car.bounding_box.extent.y + 0.4
            middle = carla.Location(car.transform(carla.Location(0.6, -self.side * out_m)))
            facing = carla.Rotation(yaw=car.rotation.yaw + self.side * 65)
            self.spawn_prop(DOOR, carla.Transform(middle, facing), "the door")
        else:
            self._car.open_door(carla.VehicleDoor.FL if self.side > 0 else carla.VehicleDoor.FR)
        self.orders.hold_followers = True


class HazardAtSideLane(Obstacle):
    """Two cyclists ride along the edge of the lane, then stop there."""

    class Parameters(_PassingParameters):
        distance: Metres = distance_to("the rear cyclist", 100.0, (30.0, 150.0))
        bicycle_speed: SpeedKmh = parameter(10.0, "How fast they ride.", search=(5.0, 25.0), official=True)
        bicycle_drive_distance: Metres = parameter(
            50.0, "How far they ride before they stop.", search=(20.0, 150.0), official=True
        )
        vehicle_spacing: Spacing = parameter(9.0, "From one cyclist to the other.", search=(6.0, 25.0))

    def set_up(self) -> None:
        self.length_m = self.parameters.vehicle_spacing
        first = self.obstacle_lane("the cyclists")
        self._cyclists = []
        for lane in (first, self.on_this_road(self.length_m, first)):
            path = LanePath.of(trace(lane, self.parameters.bicycle_drive_distance))
            path = path.shifted([0], [0.275 * lane.lane_width])
            self._cyclists.append(Driver(self.stage, self.park(path.pose(0), bicycles(self)), path))

    def play(self) -> Behaviour:
        self.make_room()
        self.orders.extra_space_m = 30
        ego, (rear, front) = self.stage.ego, (cyclist.actor for cyclist in self._cyclists)
        overtaken = wait_until(
            lambda: (
                is_past(ego.get_location(), front.get_transform())
                and ego.get_location().distance(front.get_location()) < END_M
            )
        )
        rides = (in_turn(r.drive(self.parameters.bicycle_speed / 3.6), r.stop()) for r in self._cyclists)
        yield from during(in_turn(overtaken, travels(ego, END_M + 3)), self._ease_traffic(rear), *rides)

    def _ease_traffic(self, rear: carla.Vehicle) -> Behaviour:
        yield from wait_until(
            lambda: (
                self.stage.ego.get_location().distance(rear.get_location()) < self.parameters.trigger_distance
            )
        )
        yield from wait(self.parameters.wait_duration)
        if self.two_ways:
            # ScenarioRunner never takes this back, and scores are held to it.
            self.stage.exemptions.wrong_way_allowed = True
            self.orders.oncoming_spacing_m = self.parameters.frequency
        else:
            self.orders.top_speed_kmh = self.parameters.speed


class HazardAtSideLaneTwoWays(HazardAtSideLane):
    """Two cyclists whom the ego has to pass in the oncoming lane."""

    class Parameters(HazardAtSideLane.Parameters):
        frequency: Metres = parameter(
            100.0, "The gap between the oncoming cars.", search=(30.0, 150.0), official=True
        )

    two_ways = True


class InvadingTurn(Scenario):
    """Cones push the oncoming cars partly into the ego's lane."""

    class Parameters(Record):
        distance: Metres = distance_to("the far end of the narrowed lane", 100.0, (50.0, 150.0))
        offset: Annotated[float, Field(ge=-5, le=5), Unit("m")] = parameter(
            0.25, "How far the oncoming cars reach into the ego's lane.", search=(0.0, 1.0), official=True
        )
        oncoming_speed: VehicleSpeed | None = _oncoming_speed()
        vehicle_spacing: Spacing = parameter(40.0, "From one oncoming car to the next.", search=(15.0, 80.0))

    time_limit_s = TIME_LIMIT_S

    def set_up(self) -> None:
        # The cones take up the far half of `distance`, and the cars reach a moving ego at about the nearest.
        self.require_before_finish(self.parameters.distance / 2 + 15, "the narrowed lane")
        self._end = self.lane_ahead(self.parameters.distance + 30)
        source = oncoming_lane(self._end)
        self._width_m = oncoming_lane(self.trigger).lane_width
        self._lane = LanePath.of(towards(source, oncoming_lane(self.trigger).transform.location))

    def play(self) -> Behaviour:
        distance_m = self.parameters.distance
        self.close_lane(lane_around(self.trigger, 60, distance_m + 2 * END_M))
        self.orders.oncoming_spacing_m = math.inf
        for step in range(math.ceil(distance_m / 10)):
            self.spawn(CONE, self._lane.pose(15 + 5 * step, 0.4 * self._width_m), "the cones")
        path = self._lane.shifted([0, 8], [0, 0.7 - self._width_m / 2 - self.parameters.offset])
        cars = flow(
            self,
            path,
            (self.parameters.oncoming_speed or self.stage.ego.get_speed_limit()) / 3.6,
            between(self.parameters.vehicle_spacing, self.parameters.vehicle_spacing),
            FollowingGap(10.0, 2.0, by_outline=True),
        )
        yield from during(passes(self.stage.ego, self._end.transform), cars)


def bicycles(scenario: Scenario) -> list[str]:
    if not (models := scenario.stage.actor_pool.type_ids("vehicle.*", base_type="bicycle")):
        raise CannotStage("the simulator has no bicycle")
    return models


def oncoming_lane(lane: carla.Waypoint) -> carla.Waypoint:
    if not (lanes := lanes_across(lane, oncoming=True)):
        raise CannotStage("the road has no oncoming lane")
    return lanes[0]
