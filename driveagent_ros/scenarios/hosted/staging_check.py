"""Tries a hosted scenario on a server, with no driver."""

from contextlib import ExitStack, closing

import carla

from driveagent_ros.scenarios.hosted.whole_drive import HostedDrive
from driveagent_ros.scenarios.manager import Staging
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.stage import Stage
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.ego import spawn_ego
from driveagent_ros.world.town_map import TownMap
from driveagent_ros.world.traffic import Traffic

# Enough for an OpenSCENARIO file's initial actions.
TRIED_TICKS = 5
TIME_LIMIT_S = 30.0


def check_hosted(
    client: carla.Client, world: carla.World, town_map: TownMap, route: RouteSpec, seed: int
) -> tuple[Staging, DenseRoute]:
    """Sets it up and plays its first ticks. Returns the start of the ego's route too."""
    actor_pool = ActorPool(client, world)
    with ExitStack() as exits:
        exits.callback(actor_pool.clear)
        drive = exits.enter_context(closing(HostedDrive(actor_pool, town_map, route, seed, TIME_LIMIT_S)))
        ego = spawn_ego(actor_pool, drive.start, drive.role_name)
        traffic = exits.enter_context(
            closing(Traffic(actor_pool, drive.dense_route, ego, seed, ambient=False))
        )
        world.tick()
        drive.build(Stage(actor_pool, town_map.roads, ego, traffic, carla.VehicleControl(brake=1)))
        for _ in range(TRIED_TICKS):
            world.tick()
            drive.advance()
        return drive.staging, drive.dense_route
