"""Runs a route's scenarios, on simulation ticks and the seed alone."""

import math
import random
from collections.abc import Sequence

import carla
from pydantic import ValidationError

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record, explain
from driveagent_ros.scenarios.crossing import DynamicObjectCrossing
from driveagent_ros.scenarios.road import ControlLoss, HardBreakRoute, TJunction
from driveagent_ros.scenarios.route_file import RouteSpec, ScenarioSpec
from driveagent_ros.scenarios.stage import Behaviour, CannotStage, Scenario, Stage, wait_until
from driveagent_ros.world.course import Course

TYPES: dict[str, type[Scenario]] = {
    "ControlLoss": ControlLoss,
    "DynamicObjectCrossing": DynamicObjectCrossing,
    "HardBreakRoute": HardBreakRoute,
    "T_Junction": TJunction,
}
TRIGGER_M = 2.0
TRIGGER_DEG = 10.0


def check_scenarios(routes: Sequence[RouteSpec]) -> None:
    """Refuse, before anything starts, a route that could not be run as written."""
    for route in routes:
        for spec in (*route.scenarios, *route.candidates):
            if spec.type not in TYPES:
                raise InputError(
                    f"{spec.source}: route {route.id} has a {spec.type} scenario, which is not supported. "
                    f"The supported types are {', '.join(TYPES)}; choose other routes with --routes."
                )
            _parameters(spec)


class Director:
    def __init__(self, stage: Stage, route: RouteSpec, course: Course, seed: int) -> None:
        self.problems: list[str] = []
        """Scenarios that did not take place, and why."""
        self._playing: dict[Behaviour, str] = {}
        for number, spec in enumerate(route.scenarios):
            trigger = carla.Location(*spec.trigger_m)
            try:
                if find_trigger(course, spec) is None:
                    raise CannotStage(
                        f"its trigger is over {TRIGGER_M:g} m or {TRIGGER_DEG:g} degrees off the route"
                    )
                chance = random.Random(f"scenario {seed} {number}")
                scenario = TYPES[spec.type](
                    stage, stage.roads.get_waypoint(trigger), _parameters(spec), chance
                )
                self._playing[_from_trigger(scenario, trigger)] = spec.name
            except CannotStage as error:
                self.problems.append(f"{spec.name} did not take place: {error}.")

    def advance(self) -> None:
        for behaviour, name in list(self._playing.items()):
            try:
                next(behaviour)
            except StopIteration:
                del self._playing[behaviour]
            except CannotStage as error:
                self.problems.append(f"{name} did not take place: {error}.")


def find_trigger(course: Course, spec: ScenarioSpec) -> int | None:
    """The first route point at which it can fire."""
    trigger, points = carla.Location(*spec.trigger_m), enumerate(course.transforms)
    return next((index for index, point in points if _matches(point, trigger, spec.trigger_yaw_deg)), None)


def _from_trigger(scenario: Scenario, trigger: carla.Location) -> Behaviour:
    yield from wait_until(lambda: scenario.stage.ego.get_location().distance_2d(trigger) < TRIGGER_M)
    yield from scenario.play()


def _matches(point: carla.Transform, trigger: carla.Location, yaw_deg: float) -> bool:
    near = point.location.distance_2d(trigger) < TRIGGER_M and abs(point.location.z - trigger.z) < TRIGGER_M
    return near and abs(math.remainder(point.rotation.yaw - yaw_deg, 360)) < TRIGGER_DEG


def _parameters(spec: ScenarioSpec) -> Record:
    kind = TYPES[spec.type].Parameters
    try:
        # ScenarioRunner passes over parameters that a type does not use, and route files rely on it.
        return kind.model_validate({k: v for k, v in spec.parameters.items() if k in kind.model_fields})
    except ValidationError as error:
        raise InputError(f"{spec.source}: in {spec.name}, {explain(error)}.") from error
