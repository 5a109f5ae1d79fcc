"""The closed loop: one episode of one or more egos in one world. This loop owns the clock."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

import carla

from driveagent_ros.core.clock import TICK_NS
from driveagent_ros.core.errors import RouteError
from driveagent_ros.core.messages import Frame
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.episode.callback import EpisodeResult
from driveagent_ros.episode.context import EpisodeContext
from driveagent_ros.episode.ego_routes import check_room, plan_route, with_route
from driveagent_ros.episode.ego_session import DrivenEgo, EgoSession
from driveagent_ros.episode.ego_vehicle import EgoVehicle, SensorNeeds
from driveagent_ros.episode.heartbeat import Heartbeat, Phase
from driveagent_ros.episode.hosted_agent import AgentContext, HostedAgent
from driveagent_ros.scenarios.hosted.whole_drive import HostedDrive
from driveagent_ros.scenarios.manager import ScenarioManager
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.route_outline import outline_of
from driveagent_ros.scenarios.staging_check import Staging, check_staging
from driveagent_ros.scenarios.variations import settings_for
from driveagent_ros.scenarios.weather import RouteWeather
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.cameras import Size
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.lamps import Lamps
from driveagent_ros.world.sensor_group import warm_up
from driveagent_ros.world.signals import find_signals
from driveagent_ros.world.spectator import Spectator
from driveagent_ros.world.town_loader import TownLoader
from driveagent_ros.world.town_map import TownMap

SETTLE_TICKS = 10


class EpisodeRunner:
    """Runs episodes one after another on one server. Every drive, live or replayed, is made here."""

    def __init__(self, server: CarlaConnection, heartbeat: Heartbeat | None = None) -> None:
        self.server = server
        self.heartbeat = heartbeat or Heartbeat()
        self._towns = TownLoader(server)

    def run(
        self,
        egos: Sequence[DrivenEgo],
        settings: Settings,
        seed_offset: int = 0,
        memory_version: int | None = None,
    ) -> dict[str, EpisodeResult]:
        """Drives one episode, and returns each ego's result by its role. The routes are in one town."""
        world, town_map = self._open([ego.spec.route for ego in egos])
        settings = settings_for(settings, egos[0].spec.route.variation)
        actor_pool = ActorPool(self.server.client, world)
        # The Traffic Manager measures from cars named exactly so, and would take the physics from the others.
        actor_pool.traffic_manager.hybrid_physics = all(ego.spec.role == HERO for ego in egos)
        context = EpisodeContext(
            self.server, settings, self.heartbeat, actor_pool, town_map, seed_offset, memory_version
        )
        exits = ExitStack()
        try:
            results = _Episode(context, egos, exits).run()
        finally:
            self.heartbeat.beat(Phase.LOADING)
            # If the server has died, that is the error to report, and soon.
            with self.server.short_timeout(), suppress(RuntimeError):
                exits.close()
                actor_pool.clear()
        for ego in egos:
            for callback in ego.callbacks:
                callback.end(results[ego.spec.role])
        return results

    def check_staging(self, routes: Sequence[RouteSpec], seed: int) -> dict[str, Staging]:
        """Tries the scenarios of one town's routes, by id.

        It leaves out a route that cannot be planned, and those of a large town, which would each need a load.
        """
        self.heartbeat.beat(Phase.LOADING)
        if self._towns.is_large(routes[0].town):
            return {}
        (world, town_map), found = self._open(routes), {}
        for route in routes:
            self.heartbeat.beat(Phase.LOADING)
            with suppress(RouteError):
                dense_route = plan_route(town_map, route)
                found[route.id] = check_staging(self.server.client, world, town_map, route, dense_route, seed)
        return found

    def _open(self, routes: Sequence[RouteSpec]) -> tuple[carla.World, TownMap]:
        self.heartbeat.beat(Phase.LOADING)
        opened = self._towns.open(routes[0].town, [outline_of(route) for route in routes])
        self.heartbeat.beat(Phase.LOADING)
        return opened


class _Episode:
    """The tick loop of one episode. Every ego senses before any decides, and decides before any acts."""

    def __init__(self, context: EpisodeContext, egos: Sequence[DrivenEgo], exits: ExitStack) -> None:
        """Sets the world up, as far as the first tick."""
        self._context, self._world = context, context.actor_pool.world
        self._has_rendered = False
        self._hosted = hosted = _hosted_drive(context, egos[0].spec.route, exits)
        # Actors are numbered as they are spawned, and those numbers are in the results.
        planned = [
            (ego, hosted.dense_route) if hosted else with_route(context.town_map, ego)
            for ego in sorted(egos, key=lambda ego: ego.spec.role)
        ]
        check_room([(ego.spec.route, dense_route) for ego, dense_route in planned])
        self._lamps = exits.enter_context(closing(Lamps(context.actor_pool)))
        self._spectator = Spectator(self._world, has_window=not context.server.is_embedded)
        self._weather = hosted or RouteWeather(self._world, planned[0][0].spec.route)
        spawned = []
        for ego, dense_route in planned:
            role_name = hosted.role_name if hosted else _role_name(ego.spec.role, context.town_map)
            needs, start = _sensor_needs(ego, context.settings), hosted.start if hosted else None
            vehicle = EgoVehicle(context, role_name, dense_route, needs, exits, start)
            vehicle.apply_control(self._weather.is_dark)
            spawned.append((ego, vehicle))
        self._world.tick()
        staged = [(ego, vehicle, self._set_scene(ego, vehicle)) for ego, vehicle in spawned]
        cars = [vehicle.ego.actor for _, vehicle in spawned]
        groups = [group for _, vehicle in spawned for group in vehicle.groups_to_warm_up]
        world_frame = warm_up(lambda: self._tick(cars), *groups, ticks=SETTLE_TICKS)
        signals = find_signals(self._world, context.town_map.roads)
        self._sessions = [EgoSession(context, *parts, signals, world_frame) for parts in staged]
        if hosted:
            hosted.set_initial_speed()

    def run(self) -> dict[str, EpisodeResult]:
        results, driving, number = {}, self._sessions, 0
        while driving:
            frames = self._step_world(driving, number)
            ended = [s for s, frame in zip(driving, frames, strict=True) if not (frame and s.decide(frame))]
            driving = [session for session in driving if session not in ended]
            for session in ended:
                results[session.role] = session.finish()
                if driving:
                    session.vehicle.remove()
            for session in driving:
                session.advance(number)
                if session is self._sessions[0] and isinstance(self._weather, RouteWeather):
                    self._weather.advance(session.completion_percent)
                session.vehicle.apply_control(self._weather.is_dark)
            number += 1
        return results

    def _set_scene(self, ego: DrivenEgo, vehicle: EgoVehicle) -> ScenarioManager | HostedDrive:
        context, route = self._context, ego.spec.route
        scenario_manager: ScenarioManager | HostedDrive
        if self._hosted:
            (scenario_manager := self._hosted).build(vehicle.stage)
            vehicle.traffic.populate()
        else:
            scenario_manager = ScenarioManager(
                vehicle.stage, route, vehicle.dense_route, context.seed, vehicle.traffic.populate
            )
            vehicle.on_close(scenario_manager.close)
        if isinstance(ego.driver, HostedAgent):
            vehicle.on_close(ego.driver.destroy)
            context.heartbeat.beat(Phase.THINKING)
            ego.driver.setup(
                AgentContext(
                    context.server,
                    vehicle.stage,
                    route,
                    vehicle.dense_route,
                    context.started,
                    context.seed_offset,
                    ego.spec.index,
                    context.settings.perturbation_levels,
                    context.seed,
                )
            )
            context.heartbeat.beat(Phase.LOADING)
        return scenario_manager

    def _tick(self, cars: Sequence[carla.Vehicle]) -> int:
        world_frame: int = self._world.tick()
        self._lamps.advance(world_frame, cars, self._weather.is_dark)
        self._spectator.follow(cars[0])
        return world_frame

    def _step_world(self, driving: Sequence[EgoSession], number: int) -> list[Frame | None]:
        heartbeat, stopwatch = self._context.heartbeat, self._context.stopwatch
        requests = {session: session.sensor_request(number) for session in driving}
        renders = any(request.sensor_ids or request.depths for request in requests.values())
        # A server builds its scene for the first image.
        heartbeat.beat(Phase.LOADING if renders and not self._has_rendered else Phase.STEPPING)
        self._has_rendered |= renders
        with stopwatch.part("waiting"):
            for session in driving:
                session.schedule.wait_for_real_time(number)
        with stopwatch.part("cameras" if renders else "simulator"):
            for session in driving:
                session.prepare(number, requests[session])
            world_frame = self._tick([session.vehicle.ego.actor for session in driving])
            data = {session: session.vehicle.read(world_frame) for session in driving}
        heartbeat.stamp_ns += TICK_NS
        return [session.sense(number, world_frame, requests[session], data[session]) for session in driving]


def _hosted_drive(context: EpisodeContext, route: RouteSpec, exits: ExitStack) -> HostedDrive | None:
    if not route.hosted:
        return None
    limit_s = context.settings.scenario_timeout_s
    drive = HostedDrive(context.actor_pool, context.town_map, route, context.seed, limit_s)
    return exits.enter_context(closing(drive))


def _sensor_needs(ego: DrivenEgo, settings: Settings) -> SensorNeeds:
    profile, readers = ego.driver.profile, [each for each in ego.callbacks if each.will_want_views()]
    is_seen = profile.needs_views or profile.needs_history or bool(readers)
    depths = profile.needs_depth or any(each.wants_truth(0) for each in readers)
    size: Size = "small" if settings.small_views else "full"
    if not (is_seen or depths or any(each.may_want_views_later for each in ego.callbacks)):
        size = "thumbnail"  # Only the logs can read them.
    sensor_ids = {*profile.sensor_ids, *(profile.rig.cameras if readers or settings.pictures else ())}
    sensor_ids.update(*(each.wants_sensors(0) for each in ego.callbacks))
    return SensorNeeds(profile.rig, size if ego.has_cameras else None, frozenset(sensor_ids), depths)


def _role_name(role: str, town_map: TownMap) -> str:
    """The car's role name. CARLA loads a large map's ground only around a car with "hero" in that name."""
    return f"{role}_{HERO}" if town_map.part and HERO not in role else role
