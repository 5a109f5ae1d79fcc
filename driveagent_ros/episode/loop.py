"""One drive of one or several egos in one world. This loop owns the clock."""

import bisect
import copy
import itertools
from collections.abc import Sequence
from contextlib import closing, suppress

import carla

from driveagent_ros.core.clock import TICK_NS
from driveagent_ros.core.errors import InputError, RouteError
from driveagent_ros.core.messages import Frame
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M
from driveagent_ros.episode.ego_session import EgoSession, EgoSpec, EpisodeContext
from driveagent_ros.episode.heartbeat import Heartbeat, Phase
from driveagent_ros.episode.interfaces import Driver, EpisodeCallback, EpisodeResult
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.staging import Staging, check_staging
from driveagent_ros.scenarios.weather import RouteWeather
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.signals import find_signals
from driveagent_ros.world.town_map import TownCache, TownMap

SETTLE_TICKS = 10


class Arena:
    """Runs episodes one after another on a server, under one clock."""

    def __init__(
        self, server: CarlaConnection, settings: Settings, heartbeat: Heartbeat | None = None
    ) -> None:
        self.server = server
        self.settings = settings
        self.heartbeat = heartbeat or Heartbeat()
        self._town_cache = TownCache()

    def with_settings(self, **changes: object) -> "Arena":
        """On the same server, with the towns that have been surveyed."""
        other = copy.copy(self)
        other.settings = self.settings.model_copy(update=changes)
        return other

    def check_staging(self, routes: Sequence[RouteSpec]) -> dict[str, Staging]:
        """By route id. The routes are in one town. One that cannot be planned is left to its drive."""
        self.heartbeat.beat(Phase.LOADING)
        world = self.server.open_town(routes[0].town)
        town_map, found = self._town_cache.town_map(routes[0].town, world), {}
        for route in routes:
            self.heartbeat.beat(Phase.LOADING)
            with suppress(RouteError):
                dense_route, seed = _plan(town_map, route), self.settings.seed
                found[route.id] = check_staging(self.server.client, world, town_map, route, dense_route, seed)
        return found

    def drive_together(self, entries: Sequence[EgoSpec], repetition: int = 0) -> dict[str, EpisodeResult]:
        """The routes are in one town. Returns each ego's outcome, by its role."""
        self.heartbeat.beat(Phase.LOADING)
        town = entries[0].route.town
        world = self.server.open_town(town)
        town_map, actor_pool = self._town_cache.town_map(town, world), ActorPool(self.server.client, world)
        context = EpisodeContext(self.server, self.settings, self.heartbeat, actor_pool, town_map, repetition)
        with closing(Episode(context, entries)) as episode:
            outcomes = episode.run()
        for entry in entries:
            for callback in entry.callbacks:
                callback.end(outcomes[entry.role])
        return outcomes


class Circuit(Arena):
    """An arena with one ego."""

    def __init__(
        self,
        server: CarlaConnection,
        settings: Settings,
        driver: Driver,
        callbacks: Sequence[EpisodeCallback],
        heartbeat: Heartbeat | None = None,
    ) -> None:
        super().__init__(server, settings, heartbeat)
        self.driver = driver
        self.callbacks = callbacks

    def drive(self, route: RouteSpec, repetition: int = 0) -> EpisodeResult:
        entry = EgoSpec(route, self.driver, self.callbacks)
        return self.drive_together([entry], repetition)[entry.role]


class Episode:
    """Every ego senses a tick before any answers, and answers before any acts."""

    def __init__(self, context: EpisodeContext, entries: Sequence[EgoSpec]) -> None:
        self._context, self._world = context, context.actor_pool.world
        # Actors are numbered as they are spawned, and those numbers are in the results.
        entries = sorted(entries, key=lambda entry: entry.role)
        planned = [(entry, _plan(context.town_map, entry.route, entry.head_start_m)) for entry in entries]
        _check_room(planned)
        self._entrants = [EgoSession(context, entry, dense_route) for entry, dense_route in planned]
        self._has_rendered = False

    def run(self) -> dict[str, EpisodeResult]:
        weather, outcomes = self._set_up(), {}
        driving, number = self._entrants, 0
        while driving:
            frames = self._next_frames(driving, number)
            ended = [e for e, frame in zip(driving, frames, strict=True) if not (frame and e.answer(frame))]
            driving = [entrant for entrant in driving if entrant not in ended]
            for entrant in ended:
                outcomes[entrant.entry.role] = entrant.finish()
                if driving:
                    entrant.withdraw()
            for entrant in driving:
                entrant.advance_scene(number)
                if entrant is self._entrants[0]:
                    weather.advance(entrant.completion_percent)
                entrant.drive(weather.sun_altitude_deg)
            number += 1
        return outcomes

    def close(self) -> None:
        self._context.heartbeat.beat(Phase.LOADING)
        # If the server has died, that is the error to report, and soon.
        with self._context.server.impatient():
            for entrant in self._entrants:
                entrant.close()
            with suppress(RuntimeError):
                self._context.actor_pool.clear()

    def _set_up(self) -> RouteWeather:
        world, entrants = self._world, self._entrants
        weather = RouteWeather(world, entrants[0].route)
        for entrant in entrants:
            entrant.spawn()
            entrant.drive(weather.sun_altitude_deg)
        world.tick()
        for entrant in entrants:
            entrant.set_scene()
        for _ in range(SETTLE_TICKS):
            world_frame = world.tick()
        signals = find_signals(world, self._context.town_map.roads)
        for entrant in entrants:
            entrant.brief(world_frame, signals)
        return weather

    def _next_frames(self, driving: Sequence[EgoSession], number: int) -> list[Frame | None]:
        """Step the world."""
        heartbeat, watch = self._context.heartbeat, self._context.watch
        renders = True in [entrant.plan_tick(number) for entrant in driving]
        # A server builds its scene for the first picture.
        heartbeat.beat(Phase.LOADING if renders and not self._has_rendered else Phase.STEPPING)
        self._has_rendered |= renders
        with watch.part("waiting"):
            for entrant in driving:
                entrant.keep_time(number)
        with watch.part("cameras" if renders else "simulator"):
            for entrant in driving:
                entrant.set_listening()
            world_frame = self._world.tick()
            for entrant in driving:
                entrant.collect(world_frame)
        heartbeat.stamp_ns += TICK_NS
        return [entrant.sense(number, world_frame) for entrant in driving]


def _plan(town_map: TownMap, route: RouteSpec, head_start_m: float = 0.0) -> DenseRoute:
    try:
        waypoints = town_map.planner.plan([carla.Location(*point_m) for point_m in route.keypoints_m])
        if not _leads_anywhere(waypoints):
            raise InputError("its waypoints are all at one place")
        if head_start_m:
            waypoints = waypoints[bisect.bisect_left(DenseRoute(waypoints).along_m, head_start_m) :]
            if not _leads_anywhere(waypoints):
                raise InputError(f"a head start of {head_start_m:.0f} m leaves nothing of it")
    except InputError as error:
        raise RouteError(
            f"{route.source}: route {route.id} cannot be driven in {route.town}: {error}."
        ) from error
    return DenseRoute(waypoints)


def _leads_anywhere(waypoints: Sequence[carla.Waypoint]) -> bool:
    return len({str(waypoint.transform.location) for waypoint in waypoints}) > 1


def _check_room(planned: Sequence[tuple[EgoSpec, DenseRoute]]) -> None:
    for (one, its), (other, theirs) in itertools.permutations(planned, 2):
        start, offset = its.transforms[0], theirs.locations[0] - its.locations[0]
        if (
            offset.length() < 2.2 * HALF_LENGTH_M
            and abs(start.get_right_vector().dot(offset)) < 2 * HALF_WIDTH_M
        ):
            raise RouteError(
                f"Routes {one.route.id} and {other.route.id} start {offset.length():.1f} m apart, "
                "which leaves no room for both cars."
            )
