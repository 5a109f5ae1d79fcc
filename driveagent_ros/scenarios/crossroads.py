"""The next junction on a scenario's route: its arms, the paths through it and its lights."""

from collections.abc import Sequence
from typing import Literal

import carla

from driveagent_ros.core.towns import parse_town
from driveagent_ros.scenarios.behaviours import Behaviour, forever, travels, wait, wait_until
from driveagent_ros.scenarios.stage import CannotStage, Scenario
from driveagent_ros.world.lane_paths import LanePath, junction_entries, next_junction, trace, turn_deg

Arm = Literal["left", "opposite", "right"]
# The headings of each arm's traffic, in degrees to the right of the ego's.
ARMS_DEG: dict[Arm, tuple[float, float]] = {"left": (30, 135), "opposite": (135, 225), "right": (225, 330)}
COLOURS = carla.TrafficLightState
HELD_S = 100_000.0
LONGEST_CROSSING_M = 300
SIGN_WITHIN_M = 15.0


class Crossroads:
    """The first junction at or after a scenario's trigger. Raises `CannotStage` if there is none."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._stage = scenario, scenario.stage
        dense_route = scenario.stage.dense_route
        if not (span := next_junction(dense_route, scenario.route_index)):
            raise CannotStage("the route comes to no junction after the trigger")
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
        """The last points of that arm's lanes, from the middle of the road outwards."""
        low_deg, high_deg = ARMS_DEG[arm]
        lanes = junction_entries(self.inside[0])
        if not (found := [lane for lane in lanes if low_deg < turn_deg(self.entry, lane) % 360 <= high_deg]):
            raise CannotStage(
                f"no traffic enters the junction from the {arm.replace('opposite', 'far side')}"
            )
        return sorted(found, key=lambda lane: abs(lane.lane_id))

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

    def clear(self, hold_others: bool = False, space_m: float = 0.0) -> None:
        """Keeps background traffic from going ahead of the ego or into the junction."""
        orders = self._scenario.orders
        orders.cleared_junctions.add(self.inside[0].junction_id)
        orders.hold_others = hold_others
        self.clear_approach(space_m)

    def clear_approach(self, space_m: float = 0.0) -> None:
        """Keeps background traffic from going ahead of the ego."""
        self._scenario.orders.stay_behind = True
        self._scenario.orders.extra_space_m = space_m
        self._stage.traffic.clear_ahead()

    def ego_leaves(self, by_m: float = 0.0) -> Behaviour:
        """Waits until the ego has driven out of the junction, and that much farther."""
        yield from wait_until(lambda: self._stage.route_index >= self._exit_index)
        yield from travels(self._stage.ego, by_m)

    def lights(self) -> list[carla.TrafficLight]:
        found = self._stage.actor_pool.world.get_traffic_lights_in_junction(self.inside[0].junction_id)
        return sorted(found, key=lambda light: light.id)

    def has_stop_sign(self) -> bool:
        """Whether the ego's own approach has a stop sign."""
        line = self.entry.transform.location
        signs = self._stage.actor_pool.world.get_actors().filter("traffic.stop")
        triggers = (
            sign.get_transform().transform(carla.Location(sign.trigger_volume.location)) for sign in signs
        )
        return any(line.distance(trigger) < SIGN_WITHIN_M for trigger in triggers)

    def has_painted_stop(self) -> bool:
        """Whether any arm has STOP painted on it.

        The client lists no landmark for that, so this reads the town's file.
        """
        town = parse_town(self._stage.roads.to_opendrive().encode(), "the town", encoding="utf-8")
        stops = "road[@id = $road]/objects/object[contains(@name, 'Stencil_STOP')][@s > $low and @s < $high]"
        return any(
            town.xpath(stops, road=lane.road_id, low=lane.s - SIGN_WITHIN_M, high=lane.s + SIGN_WITHIN_M)
            for lane in junction_entries(self.inside[0])
        )

    def light_of(self, lane: carla.Waypoint) -> carla.TrafficLight:
        here = lane.transform.location
        lines = [(line, light) for light in self.lights() for line in light.get_stop_waypoints()]
        if not lines:
            raise CannotStage("its junction has no traffic lights")
        return min(lines, key=lambda entry: entry[0].transform.location.distance(here))[1]

    def play_light_phases(self, *phases: tuple[Sequence[carla.TrafficLight], float | None]) -> Behaviour:
        """Plays light phases.

        In each, those lights are green and the rest red, for that many seconds or for good.
        """
        lights = self.lights()
        for light in lights:
            times_s = light.get_green_time(), light.get_yellow_time(), light.get_red_time()
            self._scenario.undo.callback(_set, light, light.state, *times_s)
        for green, duration_s in phases:
            for light in lights:
                is_green = any(light.id == other.id for other in green)
                # Freezing would stop every light in the town.
                _set(light, COLOURS.Green if is_green else COLOURS.Red, HELD_S, HELD_S, HELD_S)
            yield from forever() if duration_s is None else wait(duration_s)


def _lanes_to_exit(lane: carla.Waypoint) -> list[carla.Waypoint]:
    """The waypoints from `lane` up to the first that is not in a junction."""
    found = [lane]
    while found[-1].is_junction and len(found) < LONGEST_CROSSING_M and (ahead := trace(found[-1], 1.0)[1:]):
        found += ahead
    return found


def _set(light: carla.TrafficLight, state: int, green_s: float, yellow_s: float, red_s: float) -> None:
    light.set_state(state)
    light.set_green_time(green_s)
    light.set_yellow_time(yellow_s)
    light.set_red_time(red_s)
