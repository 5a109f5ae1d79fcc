"""The next junction on a scenario's route: its arms, the paths through it and its lights."""

from collections.abc import Sequence
from typing import Literal

import carla

from driveagent_ros.scenarios.behaviours import Behaviour, forever, travels, wait, wait_until
from driveagent_ros.scenarios.stage import CannotStage, Scenario, Skipped
from driveagent_ros.world.lane_paths import (
    LONGEST_CROSSING_M,
    LanePath,
    junction_crossings,
    next_junction,
    trace,
    turn_deg,
)

Arm = Literal["left", "opposite", "right"]
# The headings of each arm's traffic, in degrees to the right of the ego's.
ARMS_DEG: dict[Arm, tuple[float, float]] = {"left": (30, 135), "opposite": (135, 225), "right": (225, 330)}
COLOURS = carla.TrafficLightState
SIGN_WITHIN_M = 15.0


class Crossroads:
    """The first junction at or after a scenario's trigger, or after the route's point `from_index`.

    Raises `Skipped` if there is none.
    """

    def __init__(self, scenario: Scenario, from_index: int | None = None) -> None:
        self._scenario, self._stage = scenario, scenario.stage
        dense_route = scenario.stage.dense_route
        if not (span := next_junction(dense_route, from_index or scenario.route_index)):
            raise Skipped("the route comes to no junction after the trigger")
        first, self._exit_index = span
        self.inside = dense_route.waypoints[first : max(self._exit_index, first + 1)]
        self.entry = trace(dense_route.waypoints[max(first - 1, 0)], 3, to_junction=True, step_m=0.5)[-1]
        """The waypoint at which the route's lane enters the junction."""
        lanes_to_exit = _lanes_to_exit(dense_route.waypoints[self._exit_index])
        self.exit = lanes_to_exit[-1]
        self.exit_m = scenario.distance_to_m(self._exit_index) + len(lanes_to_exit) - 1
        """The distance from the trigger to `exit`, which is off the route if that ends in the junction."""
        scenario.require_before_finish(scenario.distance_to_m(first), "the junction")

    def entries(self, arm: Arm) -> list[carla.Waypoint]:
        """The last points of that arm's lanes, in the order in which the junction lists them."""
        lanes = {(lane.road_id, lane.lane_id): lane for lane, _ in junction_crossings(self.inside[0])}
        if not (found := [lane for lane in lanes.values() if self.arm_of(lane) == arm]):
            raise Skipped(f"no traffic enters the junction from the {arm.replace('opposite', 'far side')}")
        return found

    def arm_of(self, lane: carla.Waypoint) -> Arm | None:
        """The arm whose traffic has this lane's heading. None for the ego's own."""
        heading_deg = turn_deg(self.entry, lane) % 360
        return next((arm for arm, (low, high) in ARMS_DEG.items() if low < heading_deg <= high), None)

    def path_through(
        self, entry: carla.Waypoint, turning_deg: float, before_m: float, after_m: float
    ) -> LanePath:
        """The path from `entry` to the exit that best matches that turn.

        It starts no farther back than the junction before.
        """
        if not (branches := [_lanes_to_exit(lane) for lane in entry.next(1.0)]):
            raise CannotStage("a lane ends at the junction")
        chosen = min(branches, key=lambda branch: abs(turn_deg(entry, branch[-1]) - turning_deg))
        before = trace(entry, -before_m, to_junction=True)
        return LanePath.of([*reversed(before), *chosen, *trace(chosen[-1], after_m)[1:]])

    def ego_leaves(self, by_m: float = 0.0) -> Behaviour:
        """Waits until the ego has driven out of the junction, and that much farther."""
        yield from wait_until(lambda: self._stage.route_index >= self._exit_index)
        yield from travels(self._stage.ego, by_m)

    def lights(self) -> list[carla.TrafficLight]:
        found = self._stage.actor_pool.world.get_traffic_lights_in_junction(self.inside[0].junction_id)
        return sorted(found, key=lambda light: light.id)

    def town_has_lights(self) -> bool:
        """A copy of a town's file may have lost all its lights, which CARLA's own town still has."""
        return bool(self._stage.actor_pool.world.get_actors().filter("traffic.traffic_light"))

    def has_stop_sign(self) -> bool:
        """Whether the ego's own approach has a stop sign."""
        line = self.entry.transform.location
        signs = self._stage.actor_pool.world.get_actors().filter("traffic.stop")
        triggers = (
            sign.get_transform().transform(carla.Location(sign.trigger_volume.location)) for sign in signs
        )
        return any(line.distance(trigger) < SIGN_WITHIN_M for trigger in triggers)

    def light_of(self, lane: carla.Waypoint) -> carla.TrafficLight:
        here = lane.transform.location
        lines = [(line, light) for light in self.lights() for line in light.get_stop_waypoints()]
        if not lines:
            raise (Skipped if self.town_has_lights() else CannotStage)("its junction has no traffic lights")
        return min(lines, key=lambda entry: entry[0].transform.location.distance(here))[1]

    def hold_lights(self, lit: Sequence[carla.TrafficLight], colour: int = COLOURS.Green) -> None:
        """Holds these lights at that colour and the junction's others at red, until the scenario ends."""
        lights, held_lights = self.lights(), self._stage.held_lights
        self._scenario.undo.callback(held_lights.release, lights)
        for light in lights:
            held_lights.hold(light, colour if any(light.id == other.id for other in lit) else COLOURS.Red)

    def play_light_phases(self, *phases: tuple[Sequence[carla.TrafficLight], float | None]) -> Behaviour:
        """Plays light phases.

        In each, those lights are green and the rest red, for that many seconds or for good.
        """
        for green, duration_s in phases:
            self.hold_lights(green)
            yield from forever() if duration_s is None else wait(duration_s)


def _lanes_to_exit(lane: carla.Waypoint) -> list[carla.Waypoint]:
    """The waypoints from `lane` up to the first that is not in a junction."""
    found = [lane]
    while found[-1].is_junction and len(found) < LONGEST_CROSSING_M and (ahead := trace(found[-1], 1.0)[1:]):
        found += ahead
    return found
