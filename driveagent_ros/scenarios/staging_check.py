"""Tries a route's scenarios on a server, with no driver, to find those that cannot be staged."""

import bisect
from contextlib import ExitStack, closing

import carla

from driveagent_ros.scenarios.behaviours import Behaviour, step
from driveagent_ros.scenarios.manager import SET_UP_WITHIN_M, ScenarioManager, Staging
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.stage import Scenario, Stage
from driveagent_ros.scenarios.triggers_json import choose_scenarios
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.ego import spawn_ego
from driveagent_ros.world.town_map import TownMap
from driveagent_ros.world.traffic import Traffic

__all__ = ["Staging", "check_staging"]


def check_staging(
    client: carla.Client,
    world: carla.World,
    town_map: TownMap,
    route: RouteSpec,
    dense_route: DenseRoute,
    seed: int,
) -> Staging:
    """Tries each of a route's scenarios, and reports those that cannot be staged.

    `world` is the route's town, in synchronous mode. It is left as it was, but for a few ticks. Each scenario
    is cleared straight after its first step, so the only actors in its way are those that would be there in
    every drive. A drive may therefore lose a scenario that passes here.
    """
    route = choose_scenarios(route, dense_route)
    if not route.scenarios:
        return Staging(planned=0)
    actor_pool = ActorPool(client, world)
    ego = spawn_ego(actor_pool, dense_route.transforms[0])
    ego.set_simulate_physics(False)
    with closing(Traffic(actor_pool, dense_route, ego, seed, ambient=False)) as traffic, ExitStack() as exits:
        exits.callback(actor_pool.clear)
        world.tick()
        stage = Stage(actor_pool, town_map.roads, ego, traffic, carla.VehicleControl(brake=1))
        scenario_manager = exits.enter_context(closing(_StagingManager(stage, route, dense_route, seed)))
        for index in scenario_manager.stops():
            # At the start it stays where it is, which may be where a scenario has parked it.
            if index:
                actor_pool.move(ego, dense_route.transforms[index])
            world.tick()
            scenario_manager.advance_to(index)
    world.tick()
    return scenario_manager.staging


class _StagingManager(ScenarioManager):
    """A scenario manager that plays only the first tick of each scenario."""

    def stops(self) -> list[int]:
        """The route points at which a scenario is still to be set up, or triggered."""
        along_m = self._dense_route.along_m
        set_ups = {
            bisect.bisect_right(along_m, along_m[entry[0]] - SET_UP_WITHIN_M) for entry in self._pending
        }
        return sorted({*set_ups, *self._trigger_indices})

    def _play(self, scenario: Scenario) -> Behaviour:
        if not scenario.plays_with_traffic:
            step(scenario.play())
        return iter(())
