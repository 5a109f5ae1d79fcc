"""One drive of one route. This loop owns the clock."""

import secrets
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import carla

from driveagent_ros.core.clock import TICK_NS, TICK_S, TICKS_PER_S, ticks
from driveagent_ros.core.errors import InputError, RouteError
from driveagent_ros.core.messages import Briefing, Control, Frame, Incident, Manoeuvre, Tick
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.stopwatch import Stopwatch
from driveagent_ros.harness.pulse import Phase, Pulse
from driveagent_ros.harness.rider import Rider, RiderCrashed, Seat
from driveagent_ros.harness.roles import Driver, Moment, Outcome, Watcher
from driveagent_ros.harness.schedule import Schedule
from driveagent_ros.scenarios.director import Director
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.stage import Stage
from driveagent_ros.scenarios.triggers_json import choose_scenarios
from driveagent_ros.scenarios.weather import RouteWeather
from driveagent_ros.scoring.infractions import Sample
from driveagent_ros.scoring.referee import Referee, Verdict
from driveagent_ros.world.atlas import Atlas, Shelf
from driveagent_ros.world.cameras import Cameras
from driveagent_ros.world.cast import Cast
from driveagent_ros.world.connection import Server
from driveagent_ros.world.course import Course
from driveagent_ros.world.ego import Ego
from driveagent_ros.world.feeds import Losses
from driveagent_ros.world.instruments import Instruments
from driveagent_ros.world.navigation import Navigator
from driveagent_ros.world.signals import survey
from driveagent_ros.world.traffic import Traffic
from driveagent_ros.world.truth import read_truth

SETTLE_TICKS = 10
# Collision events come on a socket of their own, a moment after their tick.
STRAGGLERS_S = 0.1
CUT_SHORT = "Decision budget spent"
STUCK = "Stopped early as stuck"


class Circuit:
    """Drives routes one after another on a server, under one clock."""

    def __init__(
        self,
        server: Server,
        settings: Settings,
        driver: Driver,
        watchers: Sequence[Watcher],
        pulse: Pulse | None = None,
    ) -> None:
        self.server = server
        self.settings = settings
        self.driver = driver
        self.watchers = watchers
        self.pulse = pulse or Pulse()
        self._shelf = Shelf()

    def drive(self, route: RouteSpec, repetition: int = 0) -> Outcome:
        self.pulse.beat(Phase.LOADING)
        world = self.server.open_town(route.town)
        atlas = self._shelf.atlas(route.town, world)
        with ExitStack() as exits:
            outcome = Episode(self, world, atlas, route, repetition, exits).run()
        for watcher in self.watchers:
            watcher.end(outcome)
        return outcome


class Episode:
    def __init__(
        self,
        circuit: Circuit,
        world: carla.World,
        atlas: Atlas,
        route: RouteSpec,
        repetition: int,
        exits: ExitStack,
    ) -> None:
        self._circuit, self._world = circuit, world
        self._started_s = time.monotonic()
        self._watch = Stopwatch()
        settings, course = circuit.settings, _plan(atlas, route)
        seed, self._pulse = settings.seed + repetition, circuit.pulse
        self._has_rendered = False
        self._progress = 0.0, 0
        """The completion, and the frame on which it last rose."""
        self._route = route = choose_scenarios(route, course)
        self._schedule = Schedule(settings, circuit.driver.profile)
        self._cast = Cast(circuit.server.client, world)
        exits.callback(self._clear_up)
        self._closers = [self._cast.clear]
        self._ego = Ego(self._cast, course.transforms[0])
        self._closers.append(self._ego.close)
        self._traffic = Traffic(self._cast, course, self._ego.actor, seed, settings.traffic)
        self._closers.append(self._traffic.close)
        self._rgb = Cameras(self._cast, self._ego.actor, "rgb", settings.small_views)
        self._closers.append(self._rgb.close)
        self._depth = Cameras(self._cast, self._ego.actor, "depth", settings.small_views)
        self._closers.append(self._depth.close)
        self._instruments = Instruments(self._cast, self._ego.actor, atlas.roads)
        self._closers.append(self._instruments.close)
        self._losses = Losses()
        self._weather = RouteWeather(world, route)
        self._stage = Stage(
            self._cast, atlas.roads, self._ego.actor, self._traffic, carla.VehicleControl(brake=1)
        )
        self._ego.drive(self._stage.control, self._weather.sun_altitude_deg)
        world.tick()
        self._traffic.populate()
        self._director = Director(self._stage, route, course, seed)
        if isinstance(rider := circuit.driver, Rider):
            self._closers.append(rider.leave)
            self._pulse.beat(Phase.THINKING)
            rider.board(Seat(circuit.server, self._stage, route, course, repetition))
            self._pulse.beat(Phase.LOADING)
        self._instruments.expose(True)
        for _ in range(SETTLE_TICKS):
            world_frame = world.tick()
        self._gnss_fault = self._instruments.check_gnss(world_frame)
        self._signals = survey(world, atlas.roads)
        self._referee = Referee(
            atlas.roads,
            course,
            self._signals,
            rules=settings.rules,
            keypoints_m=route.keypoints_m,
            allowances=self._stage.allowances,
        )
        self._briefing = Briefing(
            episode=f"{route.id}/{secrets.token_hex(4)}",
            route_id=route.id,
            town=route.town,
            lanes=atlas.lanes,
            stop_lines=self._signals.stop_lines(atlas.lane_map),
            route=course.in_map_frame(),
            decide_every_s=settings.decide_every,
            latency=settings.latency,
            repetition=repetition,
        )
        self._navigator = Navigator(atlas.lane_map, self._briefing.route)

    def run(self) -> Outcome:
        circuit, referee = self._circuit, self._referee
        # The ROS bridge is both.
        parties: list[Watcher | Driver] = [*circuit.watchers, circuit.driver]
        self._pulse.beat(Phase.THINKING)
        for party in dict.fromkeys(parties):
            party.begin(self._briefing)
        number = 0
        crashes: list[str] = []
        # Between decisions only our own controller is waited for. Anything else may be slow on any tick.
        is_brisk = circuit.settings.owns_driver and not isinstance(circuit.driver, Rider)
        manoeuvre: Manoeuvre = "none"
        incidents: tuple[Incident, ...] = ()
        while frame := self._next_frame(number, manoeuvre):
            self._pulse.beat(Phase.STEPPING if is_brisk and not frame.tick.decision_due else Phase.THINKING)
            try:
                with self._watch.part("policy"):
                    control, decision = circuit.driver.step(frame)
            except RiderCrashed as crash:
                referee.ending, crashes = crash.ending, [str(crash)]
                break
            self._pulse.beat(Phase.STEPPING)
            self._schedule.note(frame.tick.decision_due, decision)
            if number % TICKS_PER_S == 0:
                incidents = self._incidents(referee.verdict(self._ego.bumps, final=False))
            moment = Moment(frame, control, decision, referee.completion.percent, incidents)
            with self._watch.part("recording"):
                for watcher in circuit.watchers:
                    watcher.observe(moment)
            self._act(number, control)
            number, manoeuvre = number + 1, control.manoeuvre
        self._pulse.beat(Phase.LOADING)
        referee.ending = referee.ending or CUT_SHORT
        time.sleep(STRAGGLERS_S)
        verdict, wall_s = referee.verdict(self._ego.bumps), time.monotonic() - self._started_s
        parts_s = {**self._watch.seconds, "harness": wall_s - sum(self._watch.seconds.values())}
        faults = filter(None, [*crashes, verdict.fault, self._gnss_fault, self._losses.summary()])
        problems = (*self._route.oddities, *self._director.problems, *faults)
        stopped_by = self._stopped_by(referee.ending)
        return Outcome(self._route, verdict, self._incidents(verdict), problems, stopped_by, wall_s, parts_s)

    def _stopped_by(self, ending: str) -> str | None:
        settings = self._circuit.settings
        if ending == STUCK:
            return f"--stop-stuck {settings.stop_stuck:g}"
        return f"--max-decisions {settings.max_decisions}" if ending == CUT_SHORT else None

    def _is_stuck(self, number: int) -> bool:
        if (percent := self._referee.completion.percent) > self._progress[0]:
            self._progress = percent, number
        patience_s = self._circuit.settings.stop_stuck
        return patience_s is not None and number - self._progress[1] >= ticks(patience_s)

    def _next_frame(self, number: int, manoeuvre: Manoeuvre) -> Frame | None:
        """Step the world. None when the drive is over."""
        circuit, profile, actor = self._circuit, self._circuit.driver.profile, self._ego.actor
        due = self._schedule.is_due(number)
        views_wanted = self._schedule.needs_views(number) or any(
            w.wants_views(number) for w in circuit.watchers
        )
        asking = [w for w in circuit.watchers if due and w.wants_truth(number)]
        depth_wanted = (due and profile.needs_depth) or any(w.wants_views(number) for w in asking)
        # A server builds its scene for the first picture.
        is_first_picture = (views_wanted or depth_wanted) and not self._has_rendered
        self._has_rendered |= is_first_picture
        self._pulse.beat(Phase.LOADING if is_first_picture else Phase.STEPPING)
        with self._watch.part("waiting"):
            self._schedule.keep_time(number)
        with self._watch.part("cameras" if views_wanted or depth_wanted else "simulator"):
            self._rgb.expose(views_wanted)
            self._depth.expose(depth_wanted)
            self._instruments.expose(any(watcher.wants_readings() for watcher in circuit.watchers))
            world_frame = self._world.tick()
            views, depths = self._rgb.pictures(world_frame), self._depth.depths(world_frame)
            readings = self._instruments.read(world_frame)
        missing = self._losses.note(self._rgb, self._depth, self._instruments)
        self._pulse.stamp_ns += TICK_NS
        self._referee.update(
            Sample(
                number,
                world_frame,
                actor.get_transform(),
                actor.get_velocity(),
                self._traffic.mean_speed_mps(),
                actor.get_speed_limit() / 3.6,
            )
        )
        if not self._referee.ending and self._is_stuck(number):
            self._referee.ending = STUCK
        if self._referee.ending or self._schedule.is_spent(number):
            return None
        if due and ((profile.needs_views and not views) or (depth_wanted and not depths)):
            self._schedule.postpone()
            due = False
        ego = self._ego.state()
        tick = Tick(
            episode=self._briefing.episode,
            frame=number,
            time_s=round(number * TICK_S, 2),
            stamp_ns=self._pulse.stamp_ns,
            ego=ego,
            navigation=self._navigator.update(ego),
            manoeuvre=manoeuvre,
            decision_due=due,
        )
        truth = None
        if due and (profile.needs_truth or asking):
            truth = read_truth(self._world, actor, self._signals, tick, with_signals=bool(asking))
        return Frame(tick, views, depths, truth, readings, missing)

    def _act(self, number: int, control: Control) -> None:
        pedals = control.model_dump(include={"throttle", "steer", "brake", "hand_brake", "reverse"})
        self._stage.control = carla.VehicleControl(**pedals)
        self._director.advance()
        self._traffic.advance(number, self._navigator.index)
        self._weather.advance(self._referee.completion.percent)
        self._ego.drive(self._stage.control, self._weather.sun_altitude_deg)

    def _incidents(self, verdict: Verdict) -> tuple[Incident, ...]:
        return tuple(
            Incident(
                kind=entry.kind,
                message=entry.message,
                time_s=round(entry.frame * TICK_S, 2),
                position_m=self._referee.position_m(entry.frame),
            )
            for entry in verdict.infractions
            if not verdict.rules.is_log(entry.kind)
        )

    def _clear_up(self) -> None:
        self._pulse.beat(Phase.LOADING)
        # If the server has died, that is the error to report, and soon.
        with self._circuit.server.impatient():
            for close in reversed(self._closers):
                with suppress(RuntimeError):
                    close()


def _plan(atlas: Atlas, route: RouteSpec) -> Course:
    try:
        waypoints = atlas.planner.plan([carla.Location(*point_m) for point_m in route.keypoints_m])
        if len({str(waypoint.transform.location) for waypoint in waypoints}) < 2:
            raise InputError("its waypoints are all at one place")
    except InputError as error:
        raise RouteError(
            f"{route.source}: route {route.id} cannot be driven in {route.town}: {error}."
        ) from error
    return Course(waypoints)
