"""Scenarios on the open road. Their figures are ScenarioRunner's."""

from driveagent_ros.scenarios.stage import Behaviour, CannotStage, Scenario, wait
from driveagent_ros.world.traffic import along_road


class ControlLoss(Scenario):
    """Three patches of debris, each of which tugs at the wheel and the throttle."""

    PATCHES_AT_M = (14.0, 48.0, 74.0)
    PATCH_RADIUS_M = 2.0

    def set_up(self) -> None:
        self._patches = [self.lane_ahead(distance_m).transform for distance_m in self.PATCHES_AT_M]
        for patch in self._patches:
            if debris := self.stage.cast.spawn("static.prop.dirtdebris01", patch, role_name="prop"):
                debris.set_simulate_physics(False)

    def play(self) -> Behaviour:
        for patch in self._patches:
            while self.stage.ego_distance_m(patch.location) >= self.PATCH_RADIUS_M:
                yield
            throttle_bias, steer_bias = self.chance.choice((-0.03, 0.03)), self.chance.choice((-0.055, 0.055))
            while self.stage.ego_distance_m(patch.location) < self.PATCH_RADIUS_M:
                control = self.stage.control
                control.throttle = min(max(control.throttle + self.chance.gauss(throttle_bias, 0.01), 0), 1)
                control.steer = min(max(control.steer + self.chance.gauss(steer_bias, 0.015), -1), 1)
                yield


class HardBreakRoute(Scenario):
    """The cars ahead brake to a halt, and stand for ten seconds."""

    HALT_S = 10.0
    AHEAD_M = 60.0

    def set_up(self) -> None:
        self.stage.traffic.start_manager()

    def play(self) -> Behaviour:
        traffic = self.stage.traffic
        ahead = traffic.ahead_of_ego(self.AHEAD_M)
        if not ahead:
            spots = (along_road(self.trigger, distance_m) for distance_m in (25.0, 35.0, 45.0, 18.0))
            lead = next((car for spot in spots if spot and (car := traffic.add(spot))), None)
            if lead is None:
                raise CannotStage("there is no car ahead, and no open road to put one on")
            ahead = [lead]
        for car in ahead:
            traffic.halt(car)
        yield from wait(self.HALT_S)
        for car in ahead:
            if car in traffic.cars:
                traffic.resume(car)


class TJunction(Scenario):
    """Stages nothing, as in Bench2Drive: the junction, its signals and its traffic are the test."""
