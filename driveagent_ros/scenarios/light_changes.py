"""Leaderboard 1.0's types 7 to 10, in which the hazard is the background traffic at a junction.

The defaults are ScenarioRunner's.
"""

from collections.abc import Mapping
from typing import ClassVar

import carla

from driveagent_ros.core.actions import Direction
from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.behaviours import Behaviour, during, nears, wait
from driveagent_ros.scenarios.crossroads import COLOURS, Arm, Crossroads
from driveagent_ros.scenarios.parameters import Seconds, TriggerDistance, parameter
from driveagent_ros.scenarios.stage import Scenario, Skipped
from driveagent_ros.scenarios.triggers_json import next_turn

RED_S_PER_M = 0.04


class Scenario7(Scenario):
    """The ego's light turns red as it arrives, and then green together with that of a conflicting arm."""

    class Parameters(Record):
        trigger_distance: TriggerDistance = parameter(
            10.0, "The light turns yellow when the ego is this near to the junction.", search=(5.0, 40.0)
        )
        yellow_duration: Seconds = parameter(2.0, "How long the ego's light is yellow.", search=(0.0, 5.0))
        green_light_delay: Seconds = parameter(
            1.5,
            f"How long it is then red, with {RED_S_PER_M} s added for each metre between the two stop lines.",
            search=(0.0, 15.0),
        )

    arms_by_turn: ClassVar[Mapping[Direction | None, tuple[Arm, ...]]] = {
        Direction.LEFT: ("left", "opposite", "right"),
        Direction.STRAIGHT: ("right", "left", "opposite"),
        Direction.RIGHT: ("left", "opposite"),
    }
    """For each way that the route may go, the arms that conflict with it. The first with a light is taken."""

    def set_up(self) -> None:
        self._junction = junction = Crossroads(self)
        self._own = junction.light_of(junction.entry)
        others = [
            light for light in junction.lights() if light.id != self._own.id and light.get_stop_waypoints()
        ]
        for arm in self.arms_by_turn.get(next_turn(self.stage.dense_route, self.route_index), ()):
            self._theirs = [light for light in others if junction.arm_of(_stop_line(light)) == arm]
            if self._theirs:
                return
        raise Skipped("no light of its junction serves traffic that conflicts with the route")

    def play(self) -> Behaviour:
        return during(self._junction.ego_leaves(), self._change_lights())

    def _change_lights(self) -> Behaviour:
        junction, own, theirs = self._junction, self._own, self._theirs
        junction.hold_lights([own])
        yield from nears(self.stage.ego, junction.entry.transform.location, self.parameters.trigger_distance)
        junction.hold_lights([own], COLOURS.Yellow)
        yield from wait(self.parameters.yellow_duration)
        apart_m = _stop_line(own).transform.location.distance(_stop_line(theirs[0]).transform.location)
        red_s = self.parameters.green_light_delay + RED_S_PER_M * apart_m
        yield from junction.play_light_phases((theirs, red_s), ([own, *theirs], None))


class Scenario8(Scenario7):
    """The ego turns left while the oncoming traffic has green."""

    arms_by_turn: ClassVar[Mapping[Direction | None, tuple[Arm, ...]]] = {Direction.LEFT: ("opposite",)}


class Scenario9(Scenario7):
    """The ego turns right while the traffic from its left has green."""

    arms_by_turn: ClassVar[Mapping[Direction | None, tuple[Arm, ...]]] = {
        Direction.RIGHT: ("left", "opposite")
    }


class Scenario10(Scenario):
    """Stages nothing, as in Leaderboard 1.0: a junction with no lights and its traffic are the test."""


def _stop_line(light: carla.TrafficLight) -> carla.Waypoint:
    return light.get_stop_waypoints()[0]
