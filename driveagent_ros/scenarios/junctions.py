"""Scenarios at the route's next junction. The defaults are ScenarioRunner's and Bench2Drive's."""

import math
from typing import Any, ClassVar

import carla

from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.behaviours import Behaviour, during, first_of, in_turn, nears, wait, wait_until
from driveagent_ros.scenarios.crossroads import COLOURS, Arm, Crossroads
from driveagent_ros.scenarios.drivers import LAMPS, Driver, flow
from driveagent_ros.scenarios.parameters import (
    Interval,
    Metres,
    Seconds,
    SpeedMps,
    TriggerDistance,
    VehicleSpeed,
    between,
    latest_distance,
    parameter,
    time_before_arrival,
)
from driveagent_ros.scenarios.stage import HALF_CAR_M, TIME_LIMIT_S, CannotStage, Scenario
from driveagent_ros.world.lane_paths import lanes_across

BEYOND_M = 10.0
# Lanes that are nearer than this to parallel have no useful crossing point.
PARALLEL_DEG = 10.0


def speed_of_flow(default_mps: float, search: tuple[float, float]) -> Any:
    return parameter(default_mps, "The speed of the flow.", search=search, official=True)


def gaps_in_flow(low_m: float, high_m: float) -> Any:
    description = "The gaps in the flow are drawn from this."
    return parameter(between(low_m, high_m), description, search=(10.0, 80.0), official=True)


def red_time() -> Any:
    return parameter(5.0, "How long the ego's light, if it has one, is red.", search=(0.0, 15.0))


class JunctionScenario(Scenario):
    """The base of scenarios that play at the route's next junction."""

    signalized = False
    """Whether it sets the junction's lights."""
    needs_lights = True
    """If not, a `signalized` type also plays at a junction that has none, as ScenarioRunner's does."""

    def set_up(self) -> None:
        self.junction = Crossroads(self)
        is_unlit = self.signalized and not (self.needs_lights or self.junction.lights())
        if is_unlit and self.junction.town_has_lights():
            self.stand_ins.add("its junction has no traffic lights, so it plays without them")
            self.light = None
        else:
            self.light = self.junction.light_of(self.junction.entry) if self.signalized else None


class TurnThroughFlow(JunctionScenario):
    """A flow from one arm has the right of way."""

    class Parameters(Record):
        flow_speed: SpeedMps = speed_of_flow(20.0, (5.0, 25.0))
        source_dist_interval: Interval = gaps_in_flow(25, 50)
        green_light_delay: Seconds = red_time()

    time_limit_s = TIME_LIMIT_S
    arm: ClassVar[Arm] = "opposite"
    flow_turns_deg: ClassVar[float] = 0.0
    # The flow starts and ends this far from the junction, at its own speed.
    before_s: ClassVar[float] = 4.0
    after_s: ClassVar[float] = 2.5

    @classmethod
    def parameter_names(cls) -> set[str]:
        return super().parameter_names() - (set() if cls.signalized else {"green_light_delay"})

    def set_up(self) -> None:
        super().set_up()
        lanes, speed_mps = self.junction.entries(self.arm), self.parameters.flow_speed
        self._entry = self.chance.choice(lanes) if self.arm == "opposite" else lanes_across(lanes[0])[-1]
        self._path = self.junction.path_through(
            self._entry, self.flow_turns_deg, self.before_s * speed_mps, self.after_s * speed_mps
        )

    def play(self) -> Behaviour:
        speed_mps, gaps_m = self.parameters.flow_speed, self.parameters.source_dist_interval
        is_oncoming, path = self.arm == "opposite", self._path
        sink = self.stage.roads.get_waypoint(path.pose(path.length_m).location)
        self.stage.traffic.make_room_at_junction(
            closed_entries=lanes_across(self._entry),
            emptied_exits=lanes_across(sink) if is_oncoming else (),
            hold_side_roads=not self.signalized,
            exit_space_m=self.after_s * speed_mps + 20,
        )
        self.orders.kept_clear.append(path)
        if is_oncoming:
            self.orders.oncoming_spacing_m = math.inf
        others = [flow(self, path, speed_mps, gaps_m, filled=not is_oncoming, fills_junctions=False)]
        if self.light:
            theirs = self.junction.light_of(self._entry)
            first = [] if theirs.id == self.light.id else [theirs]
            red = first, self.parameters.green_light_delay
            others.append(self.junction.play_light_phases(red, ([theirs, self.light], None)))
        return during(self.junction.ego_leaves(BEYOND_M), *others)


class NonSignalizedJunctionLeftTurn(TurnThroughFlow):
    """The ego turns left across an oncoming flow."""


class NonSignalizedJunctionLeftTurnEnterFlow(TurnThroughFlow):
    """The oncoming flow turns into the same road as the ego."""

    flow_turns_deg = 90.0


class NonSignalizedJunctionRightTurn(TurnThroughFlow):
    """The ego turns right into a flow from its left."""

    arm = "left"
    before_s, after_s = 5.0, 3.0


class SignalizedJunctionLeftTurn(NonSignalizedJunctionLeftTurn):
    """At traffic lights, the ego turns left across an oncoming flow."""

    signalized = True


class SignalizedJunctionLeftTurnEnterFlow(NonSignalizedJunctionLeftTurnEnterFlow):
    """At traffic lights, the oncoming flow turns into the same road as the ego."""

    signalized = True


class SignalizedJunctionRightTurn(NonSignalizedJunctionRightTurn):
    """At traffic lights, the ego turns right into a flow from its left."""

    signalized, needs_lights = True, False


class OppositeVehicleTakingPriority(JunctionScenario):
    """An emergency vehicle shoots across just as the ego gets there."""

    class Parameters(Record):
        direction: Arm = parameter("right", "The arm from which the vehicle comes.", official=True)
        adversary_speed: VehicleSpeed = parameter(60.0, "How fast the vehicle crosses.", search=(20.0, 90.0))
        reaction_time: Seconds = time_before_arrival("The vehicle sets off", 2.2)
        trigger_distance: TriggerDistance = latest_distance("The vehicle sets off", 12.0)

    def set_up(self) -> None:
        super().set_up()
        self._entry = self.junction.entries(self.parameters.direction)[0]
        self._path = self.junction.path_through(self._entry, 0, 30, 10)
        self._models = emergency_vehicles(self)

    def play(self) -> Behaviour:
        sink = self.stage.roads.get_waypoint(self._path.pose(self._path.length_m).location)
        self.stage.traffic.make_room_at_junction(
            closed_entries=[self._entry], emptied_exits=[sink], hold_side_roads=not self.signalized
        )
        self.orders.kept_clear.append(self._path)
        lights = [self.junction.play_light_phases(([self.light], None))] if self.light else []
        return during(in_turn(self._shoot_across(), self.junction.ego_leaves()), *lights)

    def _shoot_across(self) -> Behaviour:
        stage, path, speed_mps = self.stage, self._path, self.parameters.adversary_speed / 3.6
        car = self.park(path.pose(0), self._models, LAMPS.Special1 | LAMPS.Special2)
        yield from nears(
            stage.ego, self._meeting_place(), self.parameters.trigger_distance, self.parameters.reaction_time
        )
        driver = Driver(stage, car, path, following_gap=None, instant_speed=True)
        crashed = in_turn(wait_until(lambda: driver.touches(stage.ego)), wait(0.1))
        yield from first_of(driver.drive(speed_mps), crashed, wait(path.length_m / speed_mps))
        stage.actor_pool.remove(car)

    def _meeting_place(self) -> carla.Location:
        """Where the two lanes would cross if both went straight on, or else where the two paths meet."""
        own, other = self.junction.inside[0].transform, self._entry.transform
        across = other.get_right_vector()
        if abs(closing := own.get_forward_vector().dot(across)) > math.sin(math.radians(PARALLEL_DEG)):
            ahead_m = across.dot(other.location - own.location) / closing
            return carla.Location(own.transform(carla.Location(ahead_m)))
        spots = [lane.transform.location for lane in self.junction.inside]
        return min(spots, key=lambda spot: max(abs(self._path.place_of(spot)[1]), 1.0))


class OppositeVehicleRunningRedLight(OppositeVehicleTakingPriority):
    """An emergency vehicle shoots across while the ego has green."""

    signalized, needs_lights = True, False


class BlockedIntersection(JunctionScenario):
    """A car stands just beyond the junction, until a while after the ego has come up to it."""

    class Parameters(Record):
        exit_distance: Metres = parameter(5.0, "From the junction's exit to the car.", search=(2.0, 20.0))
        trigger_distance: TriggerDistance = parameter(
            13.0, "`stop_duration` starts when the ego is this near.", search=(10.0, 30.0)
        )
        stop_duration: Seconds = parameter(10.0, "How long the car then stays.", search=(2.0, 30.0))

    time_limit_s = TIME_LIMIT_S

    def set_up(self) -> None:
        super().set_up()
        beyond_m = self.parameters.exit_distance
        self.require_before_finish(self.junction.exit_m + beyond_m - HALF_CAR_M, "the standing car")
        self._spot = self.lane_ahead(beyond_m, self.junction.exit).transform

    def play(self) -> Behaviour:
        self.stage.traffic.make_room_at_junction(hold_side_roads=True)
        self.park(self._spot, lamps=LAMPS.Brake)
        yield from nears(self.stage.ego, self._spot.location, self.parameters.trigger_distance)
        yield from wait(self.parameters.stop_duration)


class PriorityAtJunction(JunctionScenario):
    """The ego's light is green until it is through."""

    signalized = True

    def play(self) -> Behaviour:
        return during(self.junction.ego_leaves(), self.junction.play_light_phases(([self.light], None)))


class VanillaSignalizedTurnEncounterGreenLight(JunctionScenario):
    """The ego's light is green, then red with no yellow between, then green."""

    class Parameters(Record):
        green_duration: Seconds = parameter(5.0, "How long the light is green at first.", search=(1.0, 10.0))
        green_light_delay: Seconds = red_time()

    signalized = True

    def play(self) -> Behaviour:
        return first_of(self.junction.ego_leaves(BEYOND_M), self._change_lights())

    def _change_lights(self) -> Behaviour:
        green_s, red_s = self.parameters.green_duration, self.parameters.green_light_delay
        yield from self.junction.play_light_phases(([self.light], green_s), ([], red_s))
        # ScenarioRunner goes back to the first phase's colours, and the cycle carries on from those.
        self.stage.held_lights.release(lights := self.junction.lights())
        for light in lights:
            light.set_state(COLOURS.Green if self.light and light.id == self.light.id else COLOURS.Red)


class VanillaSignalizedTurnEncounterRedLight(JunctionScenario):
    """The ego's light is red, then green."""

    class Parameters(Record):
        green_light_delay: Seconds = red_time()

    signalized = True

    def play(self) -> Behaviour:
        lights = self.junction.play_light_phases(
            ([], self.parameters.green_light_delay), ([self.light], None)
        )
        return during(self.junction.ego_leaves(BEYOND_M), lights)


class VanillaNonSignalizedTurn(JunctionScenario):
    """Stages nothing: the junction and its traffic are the test."""


class VanillaNonSignalizedTurnEncounterStopsign(JunctionScenario):
    """Stages nothing, but needs the town's stop sign."""

    def set_up(self) -> None:
        super().set_up()
        if not self.junction.has_stop_sign():
            raise CannotStage("its junction has no stop sign")


def emergency_vehicles(scenario: Scenario) -> list[str]:
    if not (models := scenario.stage.actor_pool.type_ids("vehicle.*", special_type="emergency")):
        raise CannotStage("the simulator has no emergency vehicle")
    return models
