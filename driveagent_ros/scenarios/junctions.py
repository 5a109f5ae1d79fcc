"""Scenarios at the route's next junction. The constants are ScenarioRunner's and Bench2Drive's."""

import math
from typing import ClassVar

from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.behaviours import Behaviour, during, first_of, in_turn, nears, wait, wait_until
from driveagent_ros.scenarios.crossroads import Arm, Crossroads
from driveagent_ros.scenarios.drivers import LAMPS, Driver, flow
from driveagent_ros.scenarios.parameters import Interval, Speed, between
from driveagent_ros.scenarios.stage import HALF_CAR_M, TIME_LIMIT_S, CannotStage, Scenario
from driveagent_ros.world.lane_paths import lane_around, lanes_across

RED_FIRST_S = 5.0
BEYOND_M = 10.0


class JunctionScenario(Scenario):
    """The base of scenarios that play at the route's next junction."""

    signalized = False
    """Whether it needs lights, and sets them."""

    def set_up(self) -> None:
        self.junction = Crossroads(self)
        if self.signalized:
            self.light = self.junction.light_of(self.junction.entry)


class TurnThroughFlow(JunctionScenario):
    """A flow from one arm has the right of way."""

    class Parameters(Record):
        flow_speed: Speed = 20.0
        source_dist_interval: Interval = between(25, 50)

    time_limit_s = TIME_LIMIT_S
    arm: ClassVar[Arm] = "opposite"
    flow_turns_deg: ClassVar[float] = 0.0
    # The flow starts and ends this far from the junction, at its own speed.
    before_s: ClassVar[float] = 4.0
    after_s: ClassVar[float] = 2.5

    def set_up(self) -> None:
        super().set_up()
        lanes, speed_mps = self.junction.entries(self.arm), self.parameters.flow_speed
        self._entry = self.chance.choice(lanes) if self.arm == "opposite" else lanes[-1]
        self._path = self.junction.path_through(
            self._entry, self.flow_turns_deg, self.before_s * speed_mps, self.after_s * speed_mps
        )

    def play(self) -> Behaviour:
        speed_mps, gaps_m = self.parameters.flow_speed, self.parameters.source_dist_interval
        self.junction.clear(hold_others=not self.signalized, space_m=self.after_s * speed_mps + 20)
        self.orders.kept_clear += [self._path, *(lane_around(w, 120, 0) for w in lanes_across(self._entry))]
        if self.arm == "opposite":
            self.orders.oncoming_spacing_m = math.inf
        others = [flow(self, self._path, speed_mps, gaps_m, filled=self.arm != "opposite")]
        if self.signalized:
            theirs = self.junction.light_of(self._entry)
            first = [] if theirs.id == self.light.id else [theirs]
            others.append(self.junction.play_light_phases((first, RED_FIRST_S), ([theirs, self.light], None)))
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
    signalized = True


class SignalizedJunctionLeftTurnEnterFlow(NonSignalizedJunctionLeftTurnEnterFlow):
    signalized = True


class SignalizedJunctionRightTurn(NonSignalizedJunctionRightTurn):
    signalized = True


class OppositeVehicleTakingPriority(JunctionScenario):
    """An emergency vehicle shoots across just as the ego gets there."""

    class Parameters(Record):
        direction: Arm = "right"

    SPEED_MPS = 60 / 3.6

    def set_up(self) -> None:
        super().set_up()
        self._path = self.junction.path_through(
            self.junction.entries(self.parameters.direction)[0], 0, 30, 10
        )
        self._models = emergency_vehicles(self)

    def play(self) -> Behaviour:
        self.junction.clear(hold_others=not self.signalized)
        self.orders.kept_clear.append(self._path)
        lights = [self.junction.play_light_phases(([self.light], None))] if self.signalized else []
        return during(in_turn(self._shoot_across(), self.junction.ego_leaves()), *lights)

    def _shoot_across(self) -> Behaviour:
        stage, path = self.stage, self._path
        car = self.park(path.pose(0), self._models, LAMPS.Special1 | LAMPS.Special2)
        spots = [lane.transform.location for lane in self.junction.inside]
        # Where the two paths merge, the first point that they share is the meeting place.
        meeting = min(spots, key=lambda spot: max(abs(path.place_of(spot)[1]), 1.0))
        yield from nears(stage.ego, meeting, 12.0, 2.2)
        driver = Driver(stage, car, path, following_gap=None, instant_speed=True)
        crashed = in_turn(wait_until(lambda: driver.touches(stage.ego)), wait(0.1))
        yield from first_of(driver.drive(self.SPEED_MPS), crashed, wait(path.length_m / self.SPEED_MPS))
        stage.actor_pool.remove(car)


class OppositeVehicleRunningRedLight(OppositeVehicleTakingPriority):
    signalized = True

    def set_up(self) -> None:
        junction = Crossroads(self)
        # Bench2Drive has this type at a junction with stop signs, and ScenarioRunner plays it there.
        if not junction.lights() and (junction.has_stop_sign() or junction.has_painted_stop()):
            self.signalized = False
            self.stand_ins.add(
                "its junction has no traffic lights, so it plays at a stop sign or line instead"
            )
        super().set_up()


class BlockedIntersection(JunctionScenario):
    """A car stands just beyond the junction, until ten seconds after the ego has come up to it."""

    time_limit_s = TIME_LIMIT_S

    def set_up(self) -> None:
        super().set_up()
        self.require_before_finish(self.junction.exit_m + 5 - HALF_CAR_M, "the standing car")
        self._spot = self.lane_ahead(5, self.junction.exit).transform

    def play(self) -> Behaviour:
        self.junction.clear(hold_others=True)
        self.park(self._spot, lamps=LAMPS.Brake)
        yield from nears(self.stage.ego, self._spot.location, 13.0)
        yield from wait(10)


class PriorityAtJunction(JunctionScenario):
    """The ego's light is green until it is through."""

    signalized = True

    def play(self) -> Behaviour:
        return during(self.junction.ego_leaves(), self.junction.play_light_phases(([self.light], None)))


class VanillaSignalizedTurnEncounterGreenLight(JunctionScenario):
    """The ego's light is green for five seconds, then red for five, with no yellow between."""

    signalized = True

    def play(self) -> Behaviour:
        return first_of(
            self.junction.ego_leaves(BEYOND_M),
            self.junction.play_light_phases(([self.light], 5.0), ([], 5.0)),
        )


class VanillaSignalizedTurnEncounterRedLight(JunctionScenario):
    """The ego's light is red for five seconds, then green."""

    signalized = True

    def play(self) -> Behaviour:
        lights = self.junction.play_light_phases(([], RED_FIRST_S), ([self.light], None))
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
