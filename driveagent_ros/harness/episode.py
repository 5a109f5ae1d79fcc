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
from driveagent_ros.harness.entrant import Entrant, Entry, Venue
from driveagent_ros.harness.pulse import Phase, Pulse
from driveagent_ros.harness.roles import Driver, Outcome, Watcher
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.staging import Staging, check_staging
from driveagent_ros.scenarios.weather import RouteWeather
from driveagent_ros.world.atlas import Atlas, Shelf
from driveagent_ros.world.cast import Cast
from driveagent_ros.world.connection import Server
from driveagent_ros.world.course import Course
from driveagent_ros.world.signals import survey

SETTLE_TICKS = 10


class Arena:
    """Runs episodes one after another on a server, under one clock."""

    def __init__(self, server: Server, settings: Settings, pulse: Pulse | None = None) -> None:
        self.server = server
        self.settings = settings
        self.pulse = pulse or Pulse()
        self._shelf = Shelf()

    def with_settings(self, **changes: object) -> "Arena":
        """On the same server, with the towns that have been surveyed."""
        other = copy.copy(self)
        other.settings = self.settings.model_copy(update=changes)
        return other

    def check_staging(self, routes: Sequence[RouteSpec]) -> dict[str, Staging]:
        """By route id. The routes are in one town. One that cannot be planned is left to its drive."""
        self.pulse.beat(Phase.LOADING)
        world = self.server.open_town(routes[0].town)
        atlas, found = self._shelf.atlas(routes[0].town, world), {}
        for route in routes:
            self.pulse.beat(Phase.LOADING)
            with suppress(RouteError):
                course, seed = _plan(atlas, route), self.settings.seed
                found[route.id] = check_staging(self.server.client, world, atlas, route, course, seed)
        return found

    def drive_together(self, entries: Sequence[Entry], repetition: int = 0) -> dict[str, Outcome]:
        """The routes are in one town. Returns each ego's outcome, by its role."""
        self.pulse.beat(Phase.LOADING)
        town = entries[0].route.town
        world = self.server.open_town(town)
        atlas, cast = self._shelf.atlas(town, world), Cast(self.server.client, world)
        venue = Venue(self.server, self.settings, self.pulse, cast, atlas, repetition)
        with closing(Episode(venue, entries)) as episode:
            outcomes = episode.run()
        for entry in entries:
            for watcher in entry.watchers:
                watcher.end(outcomes[entry.role])
        return outcomes


class Circuit(Arena):
    """An arena with one ego."""

    def __init__(
        self,
        server: Server,
        settings: Settings,
        driver: Driver,
        watchers: Sequence[Watcher],
        pulse: Pulse | None = None,
    ) -> None:
        super().__init__(server, settings, pulse)
        self.driver = driver
        self.watchers = watchers

    def drive(self, route: RouteSpec, repetition: int = 0) -> Outcome:
        entry = Entry(route, self.driver, self.watchers)
        return self.drive_together([entry], repetition)[entry.role]


class Episode:
    """Every ego senses a tick before any answers, and answers before any acts."""

    def __init__(self, venue: Venue, entries: Sequence[Entry]) -> None:
        self._venue, self._world = venue, venue.cast.world
        # Actors are numbered as they are spawned, and those numbers are in the results.
        entries = sorted(entries, key=lambda entry: entry.role)
        planned = [(entry, _plan(venue.atlas, entry.route, entry.head_start_m)) for entry in entries]
        _check_room(planned)
        self._entrants = [Entrant(venue, entry, course) for entry, course in planned]
        self._has_rendered = False

    def run(self) -> dict[str, Outcome]:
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
        self._venue.pulse.beat(Phase.LOADING)
        # If the server has died, that is the error to report, and soon.
        with self._venue.server.impatient():
            for entrant in self._entrants:
                entrant.close()
            with suppress(RuntimeError):
                self._venue.cast.clear()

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
        signals = survey(world, self._venue.atlas.roads)
        for entrant in entrants:
            entrant.brief(world_frame, signals)
        return weather

    def _next_frames(self, driving: Sequence[Entrant], number: int) -> list[Frame | None]:
        """Step the world."""
        pulse, watch = self._venue.pulse, self._venue.watch
        renders = True in [entrant.plan_tick(number) for entrant in driving]
        # A server builds its scene for the first picture.
        pulse.beat(Phase.LOADING if renders and not self._has_rendered else Phase.STEPPING)
        self._has_rendered |= renders
        with watch.part("waiting"):
            for entrant in driving:
                entrant.keep_time(number)
        with watch.part("cameras" if renders else "simulator"):
            for entrant in driving:
                entrant.expose()
            world_frame = self._world.tick()
            for entrant in driving:
                entrant.collect(world_frame)
        pulse.stamp_ns += TICK_NS
        return [entrant.sense(number, world_frame) for entrant in driving]


def _plan(atlas: Atlas, route: RouteSpec, head_start_m: float = 0.0) -> Course:
    try:
        waypoints = atlas.planner.plan([carla.Location(*point_m) for point_m in route.keypoints_m])
        if not _leads_anywhere(waypoints):
            raise InputError("its waypoints are all at one place")
        if head_start_m:
            waypoints = waypoints[bisect.bisect_left(Course(waypoints).along_m, head_start_m) :]
            if not _leads_anywhere(waypoints):
                raise InputError(f"a head start of {head_start_m:.0f} m leaves nothing of it")
    except InputError as error:
        raise RouteError(
            f"{route.source}: route {route.id} cannot be driven in {route.town}: {error}."
        ) from error
    return Course(waypoints)


def _leads_anywhere(waypoints: Sequence[carla.Waypoint]) -> bool:
    return len({str(waypoint.transform.location) for waypoint in waypoints}) > 1


def _check_room(planned: Sequence[tuple[Entry, Course]]) -> None:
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
