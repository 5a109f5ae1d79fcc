"""A route's scenario whose type is not ours, and is in the user's fork of ScenarioRunner."""

import importlib
import math
from typing import Any
from xml.etree import ElementTree

import carla

from driveagent_ros.scenarios.behaviours import Behaviour
from driveagent_ros.scenarios.hosted.host import Host, ScenarioRunnerFailed, srunner
from driveagent_ros.scenarios.route_file import ScenarioSpec
from driveagent_ros.scenarios.stage import CannotStage, Scenario
from driveagent_ros.scoring.criteria.exemptions import EventKind
from driveagent_ros.world.lane_paths import lane_around
from driveagent_ros.world.route_commands import commands

# The Leaderboard's own.
TIMEOUT_S = 10_000
CLEARED_M = 200.0
EVENTS: dict[str, EventKind] = {
    "SCENARIO_TIMEOUT": "scenario_timeouts",
    "YIELD_TO_EMERGENCY_VEHICLE": "yield_emergency_vehicle_infractions",
}


class ForkScenario(Scenario):
    """ScenarioRunner plays it as it does on a route. The trigger, the traffic and the criteria are ours."""

    _failure: str | None = None

    def build(self, host: Host, spec: ScenarioSpec, number: int) -> None:
        """It is called before the drive, since ScenarioRunner ticks the world as it spawns."""
        self._host, self._variable = host, f"ScenarioRouteNumber{number}"
        self.stand_ins.add(f"{spec.type} is played by the ScenarioRunner checkout")
        warned = len(host.warnings)
        try:
            with host.running():
                kind = host.scenario_class(spec.type)
                self._theirs = kind(
                    host.world, [self.stage.ego], self._configuration(spec), timeout=TIMEOUT_S
                )
                host.keep(self._theirs)
        except ScenarioRunnerFailed as error:
            self._failure = str(error)
        self.stand_ins.update(f"ScenarioRunner warns: {text}" for text in list(host.warnings)[warned:])

    def set_up(self) -> None:
        if self._failure:
            raise CannotStage(self._failure)

    def play(self) -> Behaviour:
        host, theirs = self._host, self._theirs
        criteria, told = theirs.get_criteria(), set[int]()
        host.blackboard.set(self._variable, True)
        self.undo.callback(self._restore_criteria)
        is_playing = True
        while is_playing:
            with host.running():
                host.begin_tick()
                host.blackboard.set("AV_control", self.stage.control)
                for node in (theirs.behavior_tree, *criteria):
                    node.tick_once()
                is_running = theirs.behavior_tree.status == host.trees.common.Status.RUNNING
                if not (is_playing := is_running and host.blackboard.get(self._variable)):
                    for criterion in criteria:
                        criterion.stop()
            self._pass_requests_on()
            for event in (event for each in criteria for event in each.events if id(event) not in told):
                told.add(id(event))
                if kind := EVENTS.get(event.get_type().name):
                    self.stage.exemptions.events.append((kind, event.get_message()))
            yield

    def _configuration(self, spec: ScenarioSpec) -> Any:
        configs, stage = srunner("scenarioconfigs.scenario_configuration"), self.stage
        config = configs.ScenarioConfiguration()
        config.name, config.type, config.route_var_name = spec.name, spec.type, self._variable
        trigger = carla.Transform(carla.Location(*spec.trigger_m), carla.Rotation(yaw=spec.trigger_yaw_deg))
        config.trigger_points = [trigger]
        config.ego_vehicles = [
            configs.ActorConfigurationData(stage.ego.type_id, stage.ego.get_transform(), "hero")
        ]
        options, route = (
            importlib.import_module("agents.navigation.local_planner").RoadOption,
            stage.dense_route,
        )
        config.route = [
            (carla.Transform(point.location, point.rotation), options[command.name])
            for point, command in zip(route.transforms, commands(route.waypoints), strict=True)
        ]
        config.other_parameters = {
            name: {"value": value} if isinstance(value, str) else dict(value)
            for name, value in spec.parameters.items()
            if name != "other_actor"
        }
        config.other_actors = [
            configs.ActorConfigurationData.parse_from_node(ElementTree.Element(name, value), "scenario")
            for name, value, _ in spec.written
            if name == "other_actor" and isinstance(value, dict)
        ]
        return config

    def _restore_criteria(self) -> None:
        self.stage.exemptions.wrong_way_allowed = self.stage.exemptions.blocking_allowed = False

    def _pass_requests_on(self) -> None:
        """A scenario leaves its requests to the criteria and the background traffic on the blackboard."""
        board, stage = vars(self._host.blackboard), self.stage
        for name in [name for name in board if name.startswith(("AC_", "BA_"))]:
            match name[3:], board.pop(name):
                case _, None:
                    pass
                case "SwitchWrongDirectionTest", is_on:
                    stage.exemptions.wrong_way_allowed = not is_on
                case "SwitchActorBlockedTest", is_on:
                    stage.exemptions.blocking_allowed = not is_on
                case request, value if not self._ask_traffic(request, value) and stage.traffic.ambient:
                    self.stand_ins.add(f"the background traffic passed over its request {request}")

    def _ask_traffic(self, request: str, value: Any) -> bool:
        traffic, orders = self.stage.traffic, self.orders
        match request, value:
            case "SetMaxSpeed", speed_kmh:
                orders.top_speed_kmh = speed_kmh or type(orders)().top_speed_kmh
            case "StopFrontVehicles", _:
                traffic.halt_cars_ahead()
            case "StartFrontVehicles", _:
                traffic.resume()
            case (("StopBackVehicles" | "StartBackVehicles"), _):
                orders.hold_followers = request == "StopBackVehicles"
            case "SwitchRouteSources", is_on:
                orders.no_more_followers = not is_on
            case "LeaveSpaceInFront", space_m:
                traffic.leave_space(self.stage.roads.get_waypoint(self.stage.ego.get_location()), space_m)
            case "LeaveCrossingSpace", lane:
                traffic.leave_crossing_space(lane.transform.location)
            case "RemoveRoadLane", lane:
                self.close_lane(lane_around(lane, CLEARED_M, CLEARED_M))
            case "ReAddRoadLane", _:
                orders.kept_clear.clear()
                traffic.refill_lanes()
            case "ChangeOppositeBehavior", [None, spacing_m, is_on]:
                orders.oncoming_spacing_m = (
                    math.inf if is_on is False else spacing_m or orders.oncoming_spacing_m
                )
            case "HandleJunctionScenario", [inside, approach, entries, exits, side_roads, exit_space_m]:
                traffic.make_room_at_junction(
                    clear_inside=inside,
                    clear_approach=approach,
                    closed_entries=entries,
                    emptied_exits=exits,
                    hold_side_roads=side_roads,
                    exit_space_m=exit_space_m,
                )
            case _:
                return False
        return True
