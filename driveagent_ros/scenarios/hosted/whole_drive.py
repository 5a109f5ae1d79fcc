"""A drive that is one scenario of ScenarioRunner's, which ends it and gives its verdict."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import carla

from driveagent_ros.core.clock import TICK_S, ticks
from driveagent_ros.core.errors import InputError, RouteError
from driveagent_ros.runlog.verdict import PASSING, CriterionResult, Verdict
from driveagent_ros.scenarios.hosted.configuration import configure
from driveagent_ros.scenarios.hosted.ego_route import ego_route
from driveagent_ros.scenarios.hosted.files import HostedSpec
from driveagent_ros.scenarios.hosted.host import Host, ScenarioRunnerFailed, srunner
from driveagent_ros.scenarios.manager import UNSTAGED, Staging
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.stage import CannotStage, Stage
from driveagent_ros.world.actor_pool import ActorPool, lifted
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.lamps import is_dark
from driveagent_ros.world.town_map import TownMap

# These three are scenario_runner.py's.
SPAWN_LIFT_M = 0.2
OPENSCENARIO_TIMEOUT_S = 100_000
FOLLOWING_GAP_M = 2.0
# The route is long enough for this mean speed until the time limit.
ROUTE_MPS, MAX_ROUTE_M = 15.0, 20_000.0
ARRIVED_M, ROUTE_END_M, OFF_LANE_M = 5.0, 10.0, 10.0
STANDING_MPS, BLOCKED_S = 0.1, 60.0
# Sensors' events come on sockets of their own, a moment after their tick.
LATE_EVENTS_S = 0.1
TURNS = {"Left": -1, "Right": 1}
NO_CRITERIA = "The scenario has no criteria of its own, so ScenarioRunner's CollisionTest judged it."
OWN_ROUTE = "The file has no route, so the driver was sent along its lane, and past the other actors."


class HostedDrive:
    """It is made before the ego, since it says where the ego starts. `build` then gives it that car.

    It raises `RouteError` for a fault of the file's, and `CannotStage` for one of the varied values.
    """

    unreached = None

    def __init__(
        self, actor_pool: ActorPool, town_map: TownMap, route: RouteSpec, seed: int, time_limit_s: float
    ) -> None:
        assert route.hosted
        self._spec, self._time_limit_s = route.hosted, time_limit_s
        self._scenario: Any = None
        self._fault: str | None = None
        self._unstaged: tuple[str, ...] = ()
        self._notes: list[str] = []
        self._failed_at: dict[int, int] = {}
        self._frame = self._moved_at = 0
        self.verdict: Verdict | None = None
        """It is there once the scenario has ended."""
        actor_pool.traffic_manager.hybrid_physics = False
        self._host = Host(actor_pool, seed, route.weathers[0][1], not self._spec.is_openscenario)
        try:
            self._host.traffic_manager.set_global_distance_to_leading_vehicle(FOLLOWING_GAP_M)
            if problem := self._lay_out(town_map, self._spec):
                if self._spec.values and problem != self._lay_out(town_map, replace(self._spec, values={})):
                    raise CannotStage(problem)
                raise RouteError(problem)
        except BaseException:
            with suppress(RuntimeError):  # If the server has died, that is the error to report.
                self.close()
            raise

    @property
    def is_dark(self) -> bool:
        weather = self._host.world.weather
        return bool(weather and is_dark(weather.sun_altitude_angle, weather.cloudiness, weather.fog_density))

    @property
    def staging(self) -> Staging:
        warnings = (f"ScenarioRunner warns: {text}." for text in self._host.warnings)
        return Staging(1, self._unstaged, (*self._notes, *warnings), self._fault)

    @property
    def has_ended(self) -> bool:
        return bool(self.verdict or self._fault or self._unstaged)

    def build(self, stage: Stage) -> None:
        """Has ScenarioRunner spawn the other actors, and build its behaviours and criteria."""
        self._stage, host, config = stage, self._host, self._config
        ego, *further = config.ego_vehicles
        if ego.model != stage.ego.type_id:
            self._notes.append(f"The ego is the rig's {stage.ego.type_id}, and not the file's {ego.model}.")
        if further:
            self._notes.append("The driver has the first of its egos, and no policy drives the others.")
        with self._noting_faults():
            kind = host.scenario_class("OpenScenario" if self._spec.is_openscenario else self._spec.type)
            host.add_ego(stage.ego)
            egos = [stage.ego]
            for each in further:
                egos.append(host.provider.request_new_actor(each.model, each.transform, each.rolename))
            host.provider.on_carla_tick()
            is_xml = not self._spec.is_openscenario
            scenario = kind(host.world, egos, config) if is_xml else self._openscenario(kind, egos)
            self._criteria = scenario.get_criteria() or [self._stand_in_criterion(scenario)]
            host.keep(scenario)
            self._check_spawned(scenario.other_actors)
            self._take_the_wheel(scenario)
            self._scenario = scenario

    def set_initial_speed(self) -> None:
        """To be called just before the first tick."""
        if self._spec.is_openscenario and (speed_mps := self._config.ego_vehicles[0].speed):
            self._stage.ego.set_target_velocity(self.start.get_forward_vector() * speed_mps)

    def advance(self) -> None:
        if self.has_ended:
            return
        host, tree = self._host, self._scenario.scenario_tree
        with self._noting_faults():
            host.begin_tick()
            host.blackboard.set("AV_control", self._stage.control)
            tree.tick_once()
            self._note_failures()
            if self._stage.ego_mps > STANDING_MPS:
                self._moved_at = self._frame
            behaviours = self._scenario.behavior_tree
            if behaviours.status == host.trees.common.Status.FAILURE:
                raise ScenarioRunnerFailed(f"Its behaviour {behaviours.tip().name!r} has failed")
            if tree.status != host.trees.common.Status.RUNNING:
                has_timed_out = getattr(self._scenario.timeout_node, "timeout", False)
                self._conclude("the scenario's time-out" if has_timed_out else "the scenario", has_timed_out)
            elif self._frame >= ticks(self._time_limit_s):
                # ScenarioRunner would wait for such a car until its own time-out.
                is_blocked = self._frame - self._moved_at >= ticks(min(BLOCKED_S, self._time_limit_s / 2))
                self._cut(f"--scenario-timeout-s {self._time_limit_s:g}", is_blocked)
            elif self._is_at_route_end():
                self._cut("the end of the ego's route", False)
        self._frame += 1

    def stop(self, why: str) -> None:
        """Ends a scenario that is still playing, which cannot pass then."""
        if not self.has_ended:
            self._frame = max(self._frame - 1, 0)
            with self._noting_faults():
                self._conclude(why, is_stopped=True)

    def close(self) -> None:
        self._scenario = None
        # It would stay in a server that the user keeps.
        for trigger in self._host.world.get_actors().filter("static.trigger.friction"):
            trigger.destroy()
        self._host.close()

    def _lay_out(self, town_map: TownMap, spec: HostedSpec) -> str | None:
        """Reads the scenario, and plans the ego's route. Returns what keeps it from that, if anything."""
        try:
            self._config, weather, goals = configure(self._host, spec)
            self._host.world.set_weather(weather)
            ego = self._config.ego_vehicles[0]
            self.role_name: str = ego.rolename
            self.start = lifted(ego.transform, SPAWN_LIFT_M)
            self.dense_route = self._plan(town_map, goals)
        except ScenarioRunnerFailed as error:
            return f"{spec.path} cannot be set up. {error}."
        except RouteError as error:
            return str(error)
        return None

    def _plan(self, town_map: TownMap, goals: list[carla.Location]) -> DenseRoute:
        lead, start = f"{self._spec.path}: {self.role_name} cannot be driven in {town_map.town}", self.start
        lane = town_map.roads.get_waypoint(start.location).transform
        if (off_m := lane.location.distance_2d(start.location)) > OFF_LANE_M:
            raise RouteError(f"{lead}: it starts {off_m:.0f} m from the nearest lane.")
        if lane.get_forward_vector().dot(start.get_forward_vector()) < 0:
            self._notes.append(
                "The ego starts against the direction of its lane, and its route goes with it."
            )
        named = re.search(r"(Left|Right)Turn|Turning(Left|Right)", self._spec.type)
        try:
            waypoints = ego_route(
                town_map.roads,
                town_map.planner,
                start,
                min(ROUTE_MPS * self._time_limit_s, MAX_ROUTE_M),
                goals,
                [each.transform.location for each in self._config.other_actors],
                TURNS[named[1] or named[2]] if named else 0,
            )
        except InputError as error:
            raise RouteError(f"{lead}: {error}.") from error
        if len(waypoints) < 2:
            raise RouteError(f"{lead}: its lane ends where it starts.")
        self._notes += [] if goals else [OWN_ROUTE]
        self._route_index = 0
        return DenseRoute(waypoints)

    def _is_at_route_end(self) -> bool:
        route = self.dense_route
        passed = route.passed(self._stage.ego.get_location(), self._route_index, window=5)
        self._route_index = max(passed, default=self._route_index)
        return route.length_m - route.along_m[self._route_index] < min(ROUTE_END_M, route.length_m / 2)

    def _stand_in_criterion(self, scenario: Any) -> Any:
        self._notes.append(NO_CRITERIA)
        criterion = srunner("scenariomanager.scenarioatomics.atomic_criteria").CollisionTest(self._stage.ego)
        scenario.scenario_tree.add_child(criterion)
        return criterion

    def _openscenario(self, kind: Any, egos: list[carla.Vehicle]) -> Any:
        world, path = self._host.world, str(self._spec.path)
        stops = self._config.storyboard.iterfind("StopTrigger//Condition")
        if unread := [name for each in stops if not (name := each.get("name")).startswith("criteria_")]:
            self._notes.append(f"ScenarioRunner ignores the storyboard's stop condition {unread[0]!r}.")
        try:
            return kind(world, egos, self._config, path, timeout=OPENSCENARIO_TIMEOUT_S)
        except Exception as error:  # It raises nothing more exact.
            if "Unable to add actors" in str(error):
                self._check_spawned([])
            raise

    def _check_spawned(self, spawned: list[carla.Actor]) -> None:
        """ScenarioRunner would play on without an entity for which there was no room."""
        if self._spec.is_openscenario:
            placed = {each.get("entityRef") for each in self._config.init.iter("Private")}
            wanted = placed & {each.rolename for each in self._config.other_actors}
            if lost := wanted - {each.attributes.get("role_name") for each in spawned}:
                raise CannotStage(f"there is no room for {', '.join(sorted(lost))}")

    def _take_the_wheel(self, scenario: Any) -> None:
        """Puts the driver in the place of whatever controller the file assigns to the ego."""
        ego, actions = self._stage.ego, srunner("scenariomanager.scenarioatomics.atomic_behaviors")
        external = srunner("scenariomanager.actorcontrols.external_control").ExternalControl

        class Driven(external):  # type: ignore[misc, valid-type]
            def check_reached_waypoint_goal(self) -> bool:
                return (
                    not self._waypoints
                    or self._waypoints[-1].location.distance(ego.get_location()) < ARRIVED_M
                )

        is_replaced = False
        for node in scenario.scenario_tree.iterate():
            if isinstance(node, actions.ChangeActorControl) and node._actor.id == ego.id:
                is_replaced |= type(node._actor_control.control_instance).__name__ != external.__name__
                node._actor_control.control_instance = Driven(ego)
            elif isinstance(node, actions.ChangeAutoPilot) and node._actor.id == ego.id:
                is_replaced, node._activate = True, False
        if is_replaced:
            self._notes.append(
                "The driver replaces the ego's controller, so no action sets its speed or lane."
            )

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            with self._host.running():
                yield
        except CannotStage as error:
            self._unstaged = (f"{self._spec.name} {UNSTAGED}: {error}.",)
        except ScenarioRunnerFailed as error:
            # Other values may well be played, so this must not stop a search.
            if self._spec.values:
                self._unstaged = (f"{self._spec.name} {UNSTAGED}: {error}.",)
            else:
                self._fault = f"{self._spec.name} could not be played. {error}."

    def _note_failures(self) -> None:
        for number, criterion in enumerate(self._criteria):
            if criterion.test_status == "FAILURE":
                self._failed_at.setdefault(number, self._frame)

    def _cut(self, why: str, has_timed_out: bool) -> None:
        self._notes.append(f"The scenario had not ended at {why}, so its criteria were judged there.")
        self._conclude(why, has_timed_out)

    def _conclude(self, ended_by: str, has_timed_out: bool = False, is_stopped: bool = False) -> None:
        time.sleep(LATE_EVENTS_S)
        self._host.collisions.deliver()
        self._host.end(self._scenario)
        self._note_failures()
        criteria = [
            CriterionResult(
                name=str(each.name),
                status=str(each.test_status),
                actual=_shown(each.actual_value),
                expected=_shown(each.success_value),
                optional=bool(each.optional),
                time_s=None
                if each.test_status in PASSING
                else round(self._failed_at.get(n, self._frame) * TICK_S, 2),
            )
            for n, each in enumerate(self._criteria)
        ]
        self.verdict = Verdict.of(criteria, ended_by, has_timed_out, is_stopped)


def _shown(value: object) -> str:
    return f"{round(value, 2):g}" if isinstance(value, float) else str(value)
