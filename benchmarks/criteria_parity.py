"""The official criteria and ours watch the same drives on the embedded server. Exits 1 if they differ.

    python benchmarks/criteria_parity.py LEADERBOARD SCENARIO_RUNNER CARLA/PythonAPI/carla

The three folders are your own checkouts. Their planner makes the route that their criteria measure by,
their `RouteScenario` chooses the criteria, and their `StatisticsManager` gives the score.
"""

import argparse
import inspect
import math
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import carla

from driveagent_ros.core import vehicle
from driveagent_ros.core.checkouts import explaining_imports
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.episode.direct_driver import DirectDriver
from driveagent_ros.episode.ego_session import DrivenEgo
from driveagent_ros.episode.hosted_agent import AgentContext, HostedAgent
from driveagent_ros.episode.job import EgoSpec
from driveagent_ros.episode.runner import EpisodeRunner
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.leaderboard.provider import ScenarioRunnerGlobals
from driveagent_ros.scenarios.route_file import RouteSpec, read_routes
from driveagent_ros.world.connection import CarlaConnection

TOLERANCE = 0.01
LOOKAHEAD_POINTS = 5
# The official collision callback reads the last tick's state if it comes before the next update, as it
# nearly always does on CARLA. This server is quicker, so the event is given time to arrive.
EVENT_WAIT_S = 0.004
MAX_EXTRA_TICKS = 20
# The values in ScenarioRunner's scenario classes, which cannot be built without their own actors.
SCENARIO_LIMIT_S = 240
EMERGENCY_NEAR_M, EMERGENCY_WAIT_S, EMERGENCY_GONE_M = 50, 10, 50


class DrivingStyle(NamedTuple):
    """How to drive: by a policy, or with `speed_mps` along the route at that speed, ignoring all else."""

    policy: str = "blind"
    speed_mps: float | None = None
    right_m: float = 0.0
    """How far beside the route, over `beside`."""
    beside: tuple[float, float] = (0.15, 0.6)
    halt_at: float = math.inf
    steers: bool = True
    traffic: bool = True


STYLES = {
    "expert": DrivingStyle("expert"),
    "blind": DrivingStyle(),
    "dawdles": DrivingStyle(speed_mps=3.0),
    "speeds": DrivingStyle(speed_mps=14.0, traffic=False),
    "oncoming": DrivingStyle(speed_mps=7.0, right_m=-3.5, traffic=False),
    "oncoming in traffic": DrivingStyle(speed_mps=7.0, right_m=-3.5, beside=(0.1, 0.4)),
    "overtakes": DrivingStyle(speed_mps=7.0, right_m=-3.5, beside=(0.1, 0.9), traffic=False),
    "kerb": DrivingStyle(speed_mps=6.0, right_m=2.6, traffic=False),
    "pavement": DrivingStyle(speed_mps=6.0, right_m=5.0, traffic=False),
    "never turns": DrivingStyle(speed_mps=8.0, steers=False, traffic=False),
    "halts": DrivingStyle(speed_mps=6.0, halt_at=0.2, traffic=False),
    "crawls": DrivingStyle(speed_mps=0.15, traffic=False),
}
# A bundled route's id, or the type of a scenario that one holds.
DRIVES = {
    "expert": "straight signal-left signal-right stop-sign lane-change crossing hard-brake hill-bends "
    "YieldToEmergencyVehicle",
    "blind": "avenue signal-straight signal-left signal-right stop-sign crossing hard-brake control-loss "
    "t-junction YieldToEmergencyVehicle",
    "dawdles": "straight signal-right",
    "speeds": "signal-left stop-sign",
    "oncoming": "straight t-junction",
    "oncoming in traffic": "straight",
    "overtakes": "ParkedObstacleTwoWays",
    "kerb": "straight hill-bends",
    "pavement": "straight",
    "never turns": "signal-left signal-right",
    "halts": "straight ParkedObstacle",
    "crawls": "straight",
}


class OfficialCriteria:
    """One route's official criteria."""

    def __init__(self, agent_context: AgentContext) -> None:
        self._agent_context = agent_context
        self._trees = import_module("py_trees")
        self._atoms = SimpleNamespace(
            **{
                name: member
                for part in ("behaviors", "trigger_conditions", "criteria")
                for name, member in vars(
                    import_module(f"srunner.scenariomanager.scenarioatomics.atomic_{part}")
                ).items()
            }
        )
        scenario = import_module("leaderboard.scenarios.route_scenario")
        self._globals = ScenarioRunnerGlobals(agent_context, with_world=True)
        _, self.route = scenario.interpolate_trajectory(
            [carla.Location(*p) for p in agent_context.route.keypoints_m]
        )
        self.route[0][0].location.z += 0.5
        stand_in = SimpleNamespace(ego_vehicles=[agent_context.stage.ego], route=self.route)
        criteria = scenario.RouteScenario._create_test_criteria(stand_in)
        self.timeout_node = scenario.RouteScenario._create_timeout_behavior(stand_in)
        self._criteria = list(criteria.children)
        self._tree = self._any_of(criteria, self.timeout_node)
        self._time_limit: Any = None
        self._emergency: Any = None
        self._was_timed = False
        self._blackboard = self._trees.blackboard.Blackboard()
        self._blackboard.set("AC_SwitchActorBlockedTest", None, overwrite=True)
        self.ticks = 0

    @property
    def running(self) -> bool:
        return not self.ticks or self._tree.status == self._trees.common.Status.RUNNING

    def get_criteria(self) -> list[Any]:
        return self._criteria

    def tick(self) -> None:
        if self.running:
            time.sleep(EVENT_WAIT_S)
            self._globals.advance(self._agent_context.stage.actor_pool.world.get_snapshot().timestamp)
            self._follow_scenarios()
            self._tree.tick_once()
            self.ticks += 1

    def record(self, failure: str) -> dict[str, Any]:
        # As the evaluator does, although most have been ended already.
        for criterion in self._criteria:
            criterion.terminate(self._trees.common.Status.INVALID)
        manager = import_module("leaderboard.utils.statistics_manager").StatisticsManager("", "")
        names = inspect.signature(manager.create_route_data).parameters
        manager.create_route_data(**dict.fromkeys(names, "") | {"index": 0})
        manager.set_scenario(self)
        manager.compute_route_statistics(0, failure_message=failure)
        self._globals.close()
        return dict(manager._results.checkpoint.records[0].to_json())

    def _follow_scenarios(self) -> None:
        """Our scenarios say when they begin. The official behaviours then time and judge them."""
        atoms, agent_context, car = self._atoms, self._agent_context, self._agent_context.stage.ego
        self._blackboard.set(
            "AC_SwitchWrongDirectionTest",
            not agent_context.stage.exemptions.wrong_way_allowed,
            overwrite=True,
        )
        is_timed = agent_context.stage.exemptions.blocking_allowed
        if is_timed and not self._was_timed:
            self._criteria.append(test := atoms.ScenarioTimeoutTest(car, "timed"))
            self._time_limit = self._any_of(atoms.ScenarioTimeout(SCENARIO_LIMIT_S, "timed"), test)
        if self._emergency is None and (ambulance := self._approaching_emergency_vehicle()):
            self._criteria.append(test := atoms.YieldToEmergencyVehicleTest(car, ambulance))
            waited = [
                atoms.InTriggerDistanceToVehicle(car, ambulance, EMERGENCY_NEAR_M),
                atoms.Idle(EMERGENCY_WAIT_S),
            ]
            gone = [atoms.WaitUntilInFront(ambulance, car), atoms.DriveDistance(ambulance, EMERGENCY_GONE_M)]
            ends = (self._trees.composites.Sequence(children=steps) for steps in (waited, gone))
            self._emergency = self._any_of(*ends, test)
        for tree in filter(None, [self._time_limit, self._emergency]):
            if tree.status != self._trees.common.Status.SUCCESS:
                tree.tick_once()
        if self._was_timed and not is_timed and self._time_limit.status == self._trees.common.Status.RUNNING:
            self._time_limit.stop(self._trees.common.Status.SUCCESS)
        self._was_timed = is_timed

    def _approaching_emergency_vehicle(self) -> carla.Actor | None:
        if not any(spec.type == "YieldToEmergencyVehicle" for spec in self._agent_context.route.scenarios):
            return None
        actors = self._agent_context.stage.actor_pool.actors.values()
        special = (actor for actor in actors if actor.attributes.get("special_type") == "emergency")
        return next((actor for actor in special if actor.get_velocity().length() > 1), None)

    def _any_of(self, *children: Any) -> Any:
        policy = self._trees.common.ParallelPolicy.SUCCESS_ON_ONE
        return self._trees.composites.Parallel(policy=policy, children=children)


class ParityDriver(HostedAgent):
    """Drives in a style, and ticks the official criteria as it goes."""

    def __init__(self, settings: Settings, style: DrivingStyle) -> None:
        self._style = style
        self._policy = DirectDriver(settings)
        self._index = 0
        self.profile = self._policy.profile

    def setup(self, agent_context: AgentContext) -> None:
        self._agent_context = agent_context
        self._official = OfficialCriteria(agent_context)

    def begin(self, episode_info: EpisodeInfo) -> None:
        self._policy.begin(episode_info)

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        self._official.tick()
        return self._policy.step(frame) if self._style.speed_mps is None else (self._follow(frame), None)

    def destroy(self) -> None:
        """Ticks the official criteria on from our evaluator's last tick, until they end too."""
        self._official.tick()
        for _ in range(MAX_EXTRA_TICKS):
            if not self._official.running or self._is_capped():
                break
            self._agent_context.stage.actor_pool.world.tick()
            self._official.tick()
        self.ticks = self._official.ticks
        self.record = self._official.record("TickRuntime" if self._is_capped() else "")

    def _is_capped(self) -> bool:
        """Whether Bench2Drive's tick cap is passed. The cap is in its evaluator, not in a criterion."""
        capping = hasattr(import_module("leaderboard.autoagents.agent_wrapper"), "TickRuntimeError")
        return capping and self._official.ticks > 4000

    def _follow(self, frame: Frame) -> Control:
        style, dense_route, pose = (
            self._style,
            self._agent_context.dense_route,
            self._agent_context.stage.ego.get_transform(),
        )
        self._index = max([self._index, *dense_route.passed(pose.location, self._index, 5)])
        share = dense_route.along_m[self._index] / dense_route.length_m
        point = dense_route.transforms[min(self._index + 1, len(dense_route.transforms) - 1)]
        right_m = style.right_m if style.beside[0] <= share <= style.beside[1] else 0.0
        ahead = dense_route.transforms[min(self._index + LOOKAHEAD_POINTS, len(dense_route.transforms) - 1)]
        beyond_m = 3.0 if point is ahead else 0.0
        goal = ahead.transform(carla.Location(beyond_m, right_m)) - pose.location
        curvature_per_m = 2 * goal.dot(pose.get_right_vector()) / max(goal.squared_length(), 1.0)
        speed_mps = frame.tick.ego.speed_mps
        throttle, brake = vehicle.pedals(speed_mps, min(2 * ((style.speed_mps or 0) - speed_mps), 3.0))
        halted = share >= style.halt_at
        return Control(
            episode=frame.tick.episode,
            frame=frame.tick.frame,
            throttle=0.0 if halted else throttle,
            steer=vehicle.steer_for(curvature_per_m) * style.steers,
            brake=1.0 if halted else brake,
        )


def bundled_drives() -> Iterator[tuple[str, RouteSpec]]:
    routes = [
        route for path in sorted((BUNDLED / "routes").glob("*.xml")) for route in read_routes(path, None)
    ]
    by_name = {spec.type: route for route in reversed(routes) for spec in route.scenarios}
    by_name |= {route.id: route for route in routes}
    for style, names in DRIVES.items():
        yield from ((style, by_name[name]) for name in names.split())


def differences(ours: Any, theirs: dict[str, Any]) -> list[str]:
    """Lists how two results differ. Messages hold places, ids and percentages, so they must match exactly."""
    our_entries = Counter((entry.kind, entry.message) for entry in ours.infractions)
    their_entries = Counter((kind, text) for kind, texts in theirs["infractions"].items() for text in texts)
    found = [f"only ours: {text}" for _, text in (our_entries - their_entries).elements()]
    found += [f"only official: {text}" for _, text in (their_entries - our_entries).elements()]
    if ours.status != theirs["status"]:
        found.append(f"status: ours {ours.status}, official {theirs['status']}")
    if abs(ours.score - theirs["scores"]["score_composed"]) > TOLERANCE:
        found.append("the scores differ")
    return found


def compare(arguments: argparse.Namespace) -> bool:
    drives = list(bundled_drives())
    if arguments.route_file:
        routes = read_routes(arguments.route_file, arguments.routes)
        drives = [(style, route) for route in routes for style in ("expert", "blind")]
    drives = [(style, route) for style, route in drives if re.search(arguments.only, f"{style} {route.id}")]
    seen: Counter[str] = Counter()
    agreed, largest = 0, 0.0
    with ExitStack() as exits:
        processes = exits.enter_context(
            closing(ProcessGroup(Path(exits.enter_context(tempfile.TemporaryDirectory()))))
        )
        server = CarlaConnection(processes.start_simulator(arguments.maps), arguments.maps)
        exits.callback(server.release)
        for name, route in drives:
            style = STYLES[name]
            settings = Settings(policy=style.policy, traffic=style.traffic, rules=arguments.rules)
            driver = ParityDriver(settings, style)
            [result] = EpisodeRunner(server).run([DrivenEgo(EgoSpec(route), driver)], settings).values()
            ours, theirs = result.route_result, driver.record
            their_score = theirs["scores"]["score_composed"]
            kinds = {kind: len(texts) for kind, texts in theirs["infractions"].items() if texts}
            print(f"{name:20}{route.id:28}{ours.score:8.3f}{their_score:9.3f}  {kinds or ''}", flush=True)
            for line in (found := differences(ours, theirs)):
                print(f"    {line}")
            seen.update({kind: len(texts) for kind, texts in theirs["infractions"].items()})
            agreed, largest = agreed + (not found), max(largest, abs(ours.score - their_score))
    print(f"\n{agreed} of {len(drives)} drives agree. The scores differ by {largest:.6f} at most.")
    for kind, count in seen.items():
        print(f"{count:5} {kind}")
    return 0 < agreed == len(drives)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkouts", nargs=3, type=Path, metavar="FOLDER")
    rule_sets = ("leaderboard-2.1", "leaderboard-2.0", "bench2drive")
    parser.add_argument("--rules", choices=rule_sets, default=rule_sets[0], help="those of the checkouts")
    parser.add_argument("--route-file", type=Path, help="drive these routes, with expert and with blind")
    parser.add_argument("--routes", help="a subset of them, such as 1,4-7")
    parser.add_argument("--maps", type=Path, help="a folder of OpenDRIVE towns")
    parser.add_argument("--only", default="", help="a pattern that 'STYLE ROUTE' must match")
    arguments = parser.parse_args()
    sys.path[:0] = map(str, arguments.checkouts)
    try:
        with explaining_imports("The comparison"):
            import_module("leaderboard.scenarios.route_scenario")
            return 0 if compare(arguments) else 1
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
