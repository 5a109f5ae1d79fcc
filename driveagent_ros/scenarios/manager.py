"""Runs a route's scenarios, on simulation ticks and the seed alone."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import carla

from driveagent_ros.core.errors import InputError
from driveagent_ros.scenarios.behaviours import Behaviour, first_of, step, wait, wait_until
from driveagent_ros.scenarios.hosted import checkout
from driveagent_ros.scenarios.hosted.fork_type import ForkScenario
from driveagent_ros.scenarios.hosted.host import Host, ScenarioRunnerFailed
from driveagent_ros.scenarios.parameter_check import parameter_departures, read_parameters, unused_parameters
from driveagent_ros.scenarios.registry import scenario_class
from driveagent_ros.scenarios.route_file import RouteSpec, ScenarioSpec
from driveagent_ros.scenarios.stage import CannotStage, Scenario, Skipped, Stage
from driveagent_ros.world.dense_route import DenseRoute

TRIGGER_M = 2.0
TRIGGER_DEG = 10.0
SET_UP_WITHIN_M = 200.0
WINDOW_POINTS = 8
NAMES_LISTED = 5
UNSTAGED = "cannot be staged"
SKIPPED = "is left out, as in an official run"
OFF_ROUTE = f"its trigger is over {TRIGGER_M:g} m or {TRIGGER_DEG:g} degrees off the route"


def check_scenarios(routes: Sequence[RouteSpec]) -> None:
    """Refuse, before anything starts, a route that could not be run as written."""
    for route in routes:
        if problems := hosted_problems(route):
            raise InputError(" ".join(problems))
        for spec in (*route.scenarios, *route.candidates):
            try:
                kind = scenario_class(spec.type)
            except InputError as error:
                raise InputError(f"{spec.source}: in route {route.id}, {error}") from error
            read_parameters(spec, kind)


def hosted_problems(route: RouteSpec) -> list[str]:
    """What keeps an OpenSCENARIO or XML scenario from running, as far as is known without running it."""
    if not (hosted := route.hosted):
        return []
    problems = list(hosted.problems)
    if hosted.town_file and not hosted.town_file.is_file():
        problems.append(f"{hosted.path} names the road network {hosted.town_file}, which is not found.")
    try:
        checkout.require(hosted.name, hosted.is_openscenario)
        if not hosted.is_openscenario:
            checkout.module_of(hosted.type)
    except InputError as error:
        problems.append(str(error))
    return problems


def uses_checkout(route: RouteSpec) -> bool:
    return bool(route.hosted) or any(scenario_class(spec.type) is ForkScenario for spec in route.scenarios)


def with_parameter_notes(routes: Sequence[RouteSpec]) -> list[RouteSpec]:
    """The routes with a note on each parameter that is unused or departs from the official rules.

    They must have passed `check_scenarios`.
    """

    def noted(route: RouteSpec) -> RouteSpec:
        notes = (
            unused.text
            for spec in route.scenarios
            for unused in unused_parameters(spec, scenario_class(spec.type))
        )
        warnings = *route.file_warnings, *notes, *parameter_departures(route)
        return replace(route, file_warnings=tuple(dict.fromkeys(warnings)))

    return list(map(noted, routes))


def find_trigger(dense_route: DenseRoute, spec: ScenarioSpec) -> int | None:
    """The index of the first route point at which the scenario's trigger can fire."""
    trigger, points = carla.Location(*spec.trigger_m), dense_route.transforms
    near = dense_route.near(trigger, 2 * TRIGGER_M)
    return next((index for index in near if _matches(points[index], trigger, spec.trigger_yaw_deg)), None)


@dataclass(frozen=True)
class Staging:
    """Which of a route's scenarios a server can stage, whoever drives."""

    planned: int
    unstaged: tuple[str, ...] = ()
    """A sentence for each scenario that cannot be staged, with the reason."""
    stand_ins: tuple[str, ...] = ()
    """A sentence for each model or part of the town that is missing, with what stands in for it.

    It also names each scenario that an official run skips too, unless the route is then left with none.
    """
    fault: str | None = None
    """Why a scenario broke off that ScenarioRunner was playing. The drive then has no score."""

    @property
    def none_can_be_staged(self) -> bool:
        """Whether the route has scenarios and none can be staged."""
        return 0 < self.planned == len(self.unstaged)


class ScenarioManager:
    """Sets up, triggers and ends the scenarios of one route as the ego drives along it."""

    def __init__(
        self,
        stage: Stage,
        route: RouteSpec,
        dense_route: DenseRoute,
        seed: int,
        add_traffic: Callable[[], None] = lambda: None,
    ) -> None:
        """It calls `add_traffic` once a fork's scenarios have their actors, which need an empty road."""
        self._stage, self._dense_route, self._specs = stage, dense_route, route.scenarios
        # These three are by a scenario's number in the route.
        self._reasons: dict[int, CannotStage] = {}
        self._unreached: dict[int, str] = {}
        self._stand_ins: dict[int, set[str]] = {}
        self._pending: list[tuple[int, int, ScenarioSpec]] = []
        self._running: list[Behaviour] = []
        self._seed = seed
        self._host: Host | None = None
        self._fault: str | None = None
        self._built: dict[int, ForkScenario] = {}
        for number, spec in enumerate(route.scenarios):
            if (index := find_trigger(dense_route, spec)) is None:
                self._reasons[number] = Skipped(OFF_ROUTE)
            else:
                self._pending.append((index, number, spec))
                self._unreached[number] = spec.name
        self._pending.sort(key=lambda entry: entry[:2], reverse=True)
        self._trigger_indices = [index for index, _, _ in self._pending]
        for index, number, spec in reversed(self._pending):
            if scenario_class(spec.type) is ForkScenario:
                self._build(index, number, spec)
        add_traffic()
        self._set_up_those_near()

    @property
    def staging(self) -> Staging:
        """The staging result for the part of the route that has been driven."""
        specs, reasons = self._specs, self._reasons
        some_remain, unstaged, skipped = len(reasons) < len(specs), [], []
        for number, error in sorted(reasons.items()):
            if some_remain and isinstance(error, Skipped):
                skipped.append(f"{specs[number].name} {SKIPPED}: {error}.")
            else:
                unstaged.append(f"{specs[number].name} {UNSTAGED}: {error}.")
        stand_ins = (
            f"{specs[number].name}: {text}."
            for number in sorted(self._stand_ins.keys() - reasons.keys())
            for text in sorted(self._stand_ins[number])
        )
        return Staging(len(specs), tuple(unstaged), (*skipped, *stand_ins), self._fault)

    @property
    def unreached(self) -> str | None:
        """Names the scenarios whose trigger the ego has not come to. That is the driver's doing."""
        if not (names := list(self._unreached.values())):
            return None
        more = f" and {len(names) - NAMES_LISTED} more" if len(names) > NAMES_LISTED else ""
        listed = ", ".join(names[:NAMES_LISTED]) + more
        return f"{listed} did not take place: the drive ended before the trigger."

    def advance(self) -> None:
        if not (self._pending or self._running):
            return
        stage, points = self._stage, self._dense_route.locations
        here = stage.ego.get_location()
        window = range(min(stage.route_index + WINDOW_POINTS, len(points) - 1), stage.route_index - 1, -1)
        self.advance_to(min(window, key=lambda index: points[index].distance_2d(here)))

    def advance_to(self, route_index: int) -> None:
        """Runs one tick, with the ego at that point of the dense route."""
        stage = self._stage
        stage.route_index = route_index
        stage.footprints.forget()
        self._set_up_those_near()
        self._running = list(filter(step, self._running))
        if stage.commands:
            stage.actor_pool.client.apply_batch(stage.commands)
            stage.commands.clear()

    def close(self) -> None:
        """Gives the lights of unfinished scenarios back to their cycles. Actors go with the actor pool."""
        self._stage.held_lights.release_all()
        if self._host:
            self._built.clear()
            self._host.close()

    def _made(self, index: int, number: int, spec: ScenarioSpec) -> Scenario:
        trigger = self._stage.roads.get_waypoint(carla.Location(*spec.trigger_m))
        rng, kind = random.Random(f"scenario {self._seed} {number}"), scenario_class(spec.type)
        return kind(self._stage, trigger, index, read_parameters(spec, kind), rng)

    def _build(self, index: int, number: int, spec: ScenarioSpec) -> None:
        if not self._host:
            self._host = Host(self._stage.actor_pool, self._seed)
            self._host.add_ego(self._stage.ego)
        scenario = self._made(index, number, spec)
        assert isinstance(scenario, ForkScenario)
        scenario.build(self._host, spec, number)
        self._built[number] = scenario

    def _set_up_those_near(self) -> None:
        stage, along_m = self._stage, self._dense_route.along_m
        while self._pending and along_m[self._pending[-1][0]] - along_m[stage.route_index] < SET_UP_WITHIN_M:
            index, number, spec = self._pending.pop()
            scenario = self._built.get(number) or self._made(index, number, spec)
            self._stand_ins[number] = scenario.stand_ins
            try:
                scenario.set_up()
                self._running.append(self._run(scenario, number))
            except CannotStage as error:
                del self._unreached[number]
                self._reasons[number] = error
                scenario.undo.close()

    def _run(self, scenario: Scenario, number: int) -> Behaviour:
        stage = self._stage
        yield from wait_until(lambda: stage.route_index >= scenario.route_index)
        del self._unreached[number]
        stage.traffic.orders.append(scenario.orders)
        try:
            yield from self._play(scenario)
        except CannotStage as error:
            self._reasons[number] = error
        except ScenarioRunnerFailed as error:
            self._fault = f"{self._specs[number].name} could not be played. {error}."
        if scenario.time_limit_s is not None:
            stage.exemptions.blocking_allowed = False
        stage.traffic.orders.remove(scenario.orders)
        scenario.undo.close()

    def _play(self, scenario: Scenario) -> Behaviour:
        if scenario.time_limit_s is None:
            return scenario.play()
        self._stage.exemptions.blocking_allowed = True
        return first_of(scenario.play(), self._time_out(scenario.time_limit_s))

    def _time_out(self, limit_s: float) -> Behaviour:
        yield from wait(limit_s)
        self._stage.exemptions.events.append(("scenario_timeouts", "Agent timed out a scenario"))


def _matches(point: carla.Transform, trigger: carla.Location, yaw_deg: float) -> bool:
    near = point.location.distance_2d(trigger) < TRIGGER_M and abs(point.location.z - trigger.z) < TRIGGER_M
    return near and abs(math.remainder(point.rotation.yaw - yaw_deg, 360)) < TRIGGER_DEG
