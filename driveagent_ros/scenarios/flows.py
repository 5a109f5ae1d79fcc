"""Streams of vehicles, between two places that the route file gives, for the ego to join or cross.

The defaults are ScenarioRunner's.
"""

import math
from contextlib import suppress

import carla

from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.behaviours import Behaviour, during, first_of, forever, in_turn, nears, passes
from driveagent_ros.scenarios.crossroads import Crossroads
from driveagent_ros.scenarios.drivers import flow
from driveagent_ros.scenarios.junctions import gaps_in_flow, red_time, speed_of_flow
from driveagent_ros.scenarios.obstacles import bicycles
from driveagent_ros.scenarios.parameters import Interval, Point, Seconds, SpeedMps, parameter
from driveagent_ros.scenarios.stage import TIME_LIMIT_S, CannotStage, Scenario, aside
from driveagent_ros.world.lane_paths import (
    STEP_M,
    LanePath,
    junction_entries,
    lane_around,
    lanes_across,
    towards,
    trace,
)

AT_SINK_M = 2.0
# A flow keeps to its lane, so it may end a few lanes beside the place that the file gives.
BESIDE_SINK_M = 20.0


class FlowScenario(Scenario):
    """The base of scenarios with a flow from `start_actor_flow` to `end_actor_flow`."""

    class Parameters(Record):
        start_actor_flow: Point = parameter(..., "Where the flow starts.", official=True)
        end_actor_flow: Point = parameter(..., "Where the flow ends.", official=True)
        flow_speed: SpeedMps = speed_of_flow(10.0, (5.0, 25.0))
        source_dist_interval: Interval = gaps_in_flow(20, 50)

    time_limit_s = TIME_LIMIT_S

    def set_up(self) -> None:
        self.source = self.lane_at(self.parameters.start_actor_flow.location, "start_actor_flow")
        self.sink = self.lane_at(self.parameters.end_actor_flow.location, "end_actor_flow")
        self.paths = self.find_paths()
        self.junction = self.find_junction()

    def find_junction(self) -> Crossroads:
        return Crossroads(self)

    def find_paths(self) -> list[LanePath]:
        return [_path(self.source, self.sink)]

    def flow_until(self, end: Behaviour, filled: bool) -> Behaviour:
        self.orders.kept_clear += self.paths
        speed_mps, gaps_m = self.parameters.flow_speed, self.parameters.source_dist_interval
        return during(end, *(flow(self, path, speed_mps, gaps_m, filled=filled) for path in self.paths))

    def space_m(self) -> float:
        """The gap that makes background traffic beyond the junction wait past the end of the flow."""
        return 20.0 + STEP_M * len(trace(self.sink, -self.paths[-1].length_m, to_junction=True))

    def side_road_entries(self) -> list[carla.Waypoint]:
        """The lanes that come towards the junction along the road by which the ego leaves."""
        return lanes_across(trace(self.junction.exit, 8)[-1], oncoming=True)


class MergerIntoSlowTraffic(FlowScenario):
    """The ego joins a flow from a ramp."""

    def play(self) -> Behaviour:
        self.orders.no_more_followers = True
        sinks = (
            nears(self.stage.ego, lane.transform.location, AT_SINK_M) for lane in lanes_across(self.sink)
        )
        return self.flow_until(first_of(*sinks, in_turn(self.make_room(), forever())), filled=True)

    def make_room(self) -> Behaviour:
        self.stage.traffic.make_room_at_junction(closed_entries=self.sources(), exit_space_m=self.space_m())
        yield

    def sources(self) -> list[carla.Waypoint]:
        return [self.source]


class MergerIntoSlowTrafficV2(MergerIntoSlowTraffic):
    """A flow joins the ego's road, and other traffic may use the junction."""

    def make_room(self) -> Behaviour:
        traffic, exits = self.stage.traffic, lanes_across(trace(self.junction.exit, 10)[-1])
        traffic.make_room_at_junction(clear_inside=False, closed_entries=self.sources(), emptied_exits=exits)
        yield from self.junction.ego_leaves()
        traffic.make_room_at_junction(clear_inside=False, clear_approach=False, exit_space_m=self.space_m())


class EnterActorFlowV2(MergerIntoSlowTrafficV2):
    """The ego turns into a road with a flow in one lane, and other traffic may use the junction."""


class EnterActorFlow(MergerIntoSlowTraffic):
    """The ego turns into a road with a flow in every lane."""

    def sources(self) -> list[carla.Waypoint]:
        return lanes_across(self.source)

    def find_paths(self) -> list[LanePath]:
        paths = []
        for source, sink in zip(lanes_across(self.source), lanes_across(self.sink), strict=False):
            with suppress(CannotStage):  # A lane that must turn off elsewhere is no part of the flow.
                paths.append(_path(source, sink))
        return paths or super().find_paths()


class HighwayExit(FlowScenario):
    """The ego has to get through a flow to reach its exit."""

    def find_junction(self) -> Crossroads:
        """The first junction that the flow and the route both pass."""
        route, flowing = self.stage.dense_route.waypoints, towards(self.source, self.sink.transform.location)
        ids = {lane.junction_id for lane in flowing if lane.is_junction}
        shared = (index for index in range(self.route_index, len(route)) if route[index].junction_id in ids)
        return Crossroads(self, next(shared, None))

    def play(self) -> Behaviour:
        self.orders.kept_clear.append(lane_around(self.source, 60, 0))
        return self.flow_until(self.junction.ego_leaves(), filled=True)


class InterurbanActorFlow(FlowScenario):
    """The ego turns off a main road across the oncoming flow."""

    def play(self) -> Behaviour:
        entries = [self.junction.entry, self.source, *self.side_road_entries()]
        self.stage.traffic.make_room_at_junction(clear_inside=False, closed_entries=entries)
        self.orders.oncoming_spacing_m = math.inf
        return self.flow_until(self.junction.ego_leaves(), filled=False)


class InterurbanAdvancedActorFlow(FlowScenario):
    """The ego crosses one flow to join the other."""

    ONCOMING_OFFSETS_M = (3.5, 7.0, 10.5)

    def find_paths(self) -> list[LanePath]:
        source, sink = self._find_oncoming_lane(self.sink), self._find_oncoming_lane(self.source)
        if source and sink:
            return [*super().find_paths(), _path(source, sink)]
        # ScenarioRunner's second flow then starts beside the first one's end, and never meets the ego.
        self.stand_ins.add("the road is one-way, so it has one flow and not two")
        return super().find_paths()

    def _find_oncoming_lane(self, lane: carla.Waypoint) -> carla.Waypoint | None:
        """The oncoming lane beside this one.

        In a junction or on a divided road, it is another OpenDRIVE road.
        """
        if not lanes_across(lane, oncoming=True):
            heading = lane.transform.get_forward_vector()
            for left_m in self.ONCOMING_OFFSETS_M:
                found = self.stage.roads.get_waypoint(aside(lane, -left_m).location, project_to_road=False)
                if found and found.transform.get_forward_vector().dot(heading) < -0.7:
                    return found
        return next(iter(lanes_across(lane, oncoming=True)), None)

    def play(self) -> Behaviour:
        entries = [lane for lane in junction_entries(self.junction.inside[0]) if self.junction.arm_of(lane)]
        self.stage.traffic.make_room_at_junction(closed_entries=entries, exit_space_m=self.paths[-1].length_m)
        self.orders.oncoming_spacing_m, self.orders.no_more_followers = math.inf, True
        end = self.paths[-1].pose(self.paths[-1].length_m)
        return self.flow_until(passes(self.stage.ego, end, within_m=10), filled=False)


class CrossingBicycleFlow(Scenario):
    """The ego turns across a busy cycle lane."""

    class Parameters(Record):
        start_actor_flow: Point = parameter(..., "Where the flow starts, on a cycle lane.", official=True)
        flow_speed: SpeedMps = speed_of_flow(10.0, (3.0, 15.0))
        source_dist_interval: Interval = gaps_in_flow(20, 50)
        green_light_delay: Seconds = red_time()

    time_limit_s = TIME_LIMIT_S

    def set_up(self) -> None:
        self._junction = Crossroads(self)
        source = self.lane_at(self.parameters.start_actor_flow.location, "start_actor_flow", "Biking")
        before = trace(source, 1000, to_junction=True, step_m=0.5)
        self._path = self._junction.path_through(before[-1], 0, (len(before) - 1) * 0.5, 40)
        self._light = self._junction.light_of(self._junction.entry) if self._junction.lights() else None
        self._bicycles = bicycles(self)

    def play(self) -> Behaviour:
        self.stage.traffic.make_room_at_junction(hold_side_roads=True)
        speed_mps, gaps_m = self.parameters.flow_speed, self.parameters.source_dist_interval
        others = [
            flow(
                self, self._path, speed_mps, gaps_m, filled=True, models=self._bicycles, fills_junctions=False
            )
        ]
        if self._light:
            red_s = self.parameters.green_light_delay
            others.append(self._junction.play_light_phases(([], red_s), ([self._light], None)))
        return during(self._junction.ego_leaves(), *others)


def _path(source: carla.Waypoint, sink: carla.Waypoint) -> LanePath:
    lanes = towards(source, sink.transform.location)
    if len(lanes) < 2 or lanes[-1].transform.location.distance(sink.transform.location) > BESIDE_SINK_M:
        raise CannotStage("no lane leads from start_actor_flow to end_actor_flow")
    return LanePath.of(lanes)
