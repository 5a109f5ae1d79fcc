"""Tries a route's scenarios on a server, with no driver, to find those that cannot be staged."""

import bisect
from contextlib import closing

import carla

from driveagent_ros.scenarios.behaviours import Behaviour, step
from driveagent_ros.scenarios.director import BUILT_WITHIN_M, Director, Staging
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.stage import Scenario, Stage
from driveagent_ros.scenarios.triggers_json import choose_scenarios
from driveagent_ros.world.atlas import Atlas
from driveagent_ros.world.cast import Cast
from driveagent_ros.world.course import Course
from driveagent_ros.world.ego import spawn_ego
from driveagent_ros.world.traffic import Traffic

__all__ = ["Staging", "check_staging"]


def check_staging(
    client: carla.Client, world: carla.World, atlas: Atlas, route: RouteSpec, course: Course, seed: int
) -> Staging:
    """`world` is the route's town, in synchronous mode. It is left as it was, but for a few ticks.

    Each scenario is cleared straight after its first step, so the only actors in its way are those that
    would be there in every drive. A drive may therefore lose a scenario that passes here.
    """
    route = choose_scenarios(route, course)
    if not route.scenarios:
        return Staging(planned=0)
    cast = Cast(client, world)
    ego = spawn_ego(cast, course.transforms[0])
    ego.set_simulate_physics(False)
    with closing(Traffic(cast, course, ego, seed, ambient=False)) as traffic:
        try:
            world.tick()
            stage = Stage(cast, atlas.roads, ego, traffic, carla.VehicleControl(brake=1))
            director = _FirstSteps(stage, route, course, seed)
            for index in director.stops():
                # At the start it stays where it is, which may be where a scenario has parked it.
                if index:
                    cast.move(ego, course.transforms[index])
                world.tick()
                director.advance_to(index)
        finally:
            cast.clear()
    world.tick()
    return director.staging


class _FirstSteps(Director):
    """A director that plays only the first tick of each scenario."""

    def stops(self) -> list[int]:
        """The route points at which a scenario is still to be set up, or triggered."""
        along_m = self._course.along_m
        set_ups = {bisect.bisect_right(along_m, along_m[cue[0]] - BUILT_WITHIN_M) for cue in self._cues}
        return sorted({*set_ups, *self._trigger_indices})

    def _play(self, scenario: Scenario) -> Behaviour:
        if not scenario.plays_with_traffic:
            step(scenario.play())
        return iter(())
