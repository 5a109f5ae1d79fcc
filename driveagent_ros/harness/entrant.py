"""One ego's part in an episode: its car, sensors, scenarios, referee and driver."""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import carla

from driveagent_ros.core.clock import TICK_S, TICKS_PER_S, ticks
from driveagent_ros.core.errors import RunError, ServerError
from driveagent_ros.core.messages import Briefing, Decision, Frame, Incident, Manoeuvre, Tick
from driveagent_ros.core.rig import VIEWS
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
from driveagent_ros.scoring.infractions import Sample
from driveagent_ros.scoring.referee import Referee, Verdict
from driveagent_ros.world.atlas import Atlas
from driveagent_ros.world.cameras import Cameras
from driveagent_ros.world.cast import Cast
from driveagent_ros.world.connection import Server
from driveagent_ros.world.course import Course
from driveagent_ros.world.ego import HERO, Ego
from driveagent_ros.world.feeds import Losses
from driveagent_ros.world.instruments import Instruments
from driveagent_ros.world.navigation import Navigator
from driveagent_ros.world.sight import Sight
from driveagent_ros.world.signals import Signals
from driveagent_ros.world.traffic import Traffic
from driveagent_ros.world.truth import read_truth

# Collision events come on a socket of their own, a moment after their tick.
STRAGGLERS_S = 0.1
CUT_SHORT = "Decision budget spent"
STUCK = "Stopped early as stuck"


@dataclass(frozen=True)
class Entry:
    """An ego that is to drive."""

    route: RouteSpec
    driver: Driver
    watchers: Sequence[Watcher]
    role: str = HERO
    head_start_m: float = 0.0
    """It starts this far along its route."""
    has_cameras: bool = True
    memory_version: int | None = None


@dataclass(frozen=True)
class Venue:
    """What the egos of an episode share."""

    server: Server
    settings: Settings
    pulse: Pulse
    cast: Cast
    atlas: Atlas
    repetition: int
    watch: Stopwatch = field(default_factory=Stopwatch)
    started_s: float = field(default_factory=time.monotonic)


class Entrant:
    """The episode calls its methods in the order in which they stand here, and steps the world between."""

    def __init__(self, venue: Venue, entry: Entry, course: Course) -> None:
        self.entry, self._venue, self._course = entry, venue, course
        self.route = choose_scenarios(entry.route, course)
        self._schedule = Schedule(venue.settings, entry.driver.profile)
        self._seed = venue.settings.seed + venue.repetition
        self._closers: list[Callable[[], None]] = []
        self._losses = Losses()
        self._progress = 0.0, 0
        """The completion, and the frame on which it last rose."""
        self._manoeuvre: Manoeuvre = "none"
        self._so_far: tuple[Incident, ...] = ()
        self._crash: str | None = None

    @property
    def completion_percent(self) -> float:
        return self._referee.completion.percent

    def spawn(self) -> None:
        cast, roads, settings = self._venue.cast, self._venue.atlas.roads, self._venue.settings
        self._ego = Ego(cast, self._course.transforms[0], self.entry.role)
        self._closers.append(self._ego.close)
        actor, views = self._ego.actor, VIEWS if self.entry.has_cameras else ()
        self._traffic = Traffic(cast, self._course, actor, self._seed, settings.traffic)
        self._closers.append(self._traffic.close)
        self._rgb = Cameras(cast, actor, "rgb", settings.small_views, views)
        self._closers.append(self._rgb.close)
        self._depth = Cameras(cast, actor, "depth", settings.small_views, views)
        self._closers.append(self._depth.close)
        self._instruments = Instruments(cast, actor, roads)
        self._closers.append(self._instruments.close)
        self._stage = Stage(cast, roads, actor, self._traffic, carla.VehicleControl(brake=1))

    def set_scene(self) -> None:
        venue = self._venue
        self._traffic.populate()
        self._director = Director(self._stage, self.route, self._course, self._seed)
        if isinstance(rider := self.entry.driver, Rider):
            self._closers.append(rider.leave)
            venue.pulse.beat(Phase.THINKING)
            rider.board(Seat(venue.server, self._stage, self.route, self._course, venue.repetition))
            venue.pulse.beat(Phase.LOADING)
        self._instruments.expose(True)

    def brief(self, world_frame: int, signals: Signals) -> None:
        venue, atlas, route = self._venue, self._venue.atlas, self.route
        self._gnss_fault = self._instruments.check_gnss(world_frame)
        self._signals = signals
        self._sight = Sight(venue.cast.world) if self.entry.driver.profile.needs_sight else None
        self._referee = Referee(
            atlas.roads,
            self._course,
            signals,
            rules=venue.settings.rules_name,
            keypoints_m=route.keypoints_m,
            allowances=self._stage.allowances,
        )
        self._briefing = Briefing(
            episode=f"{route.id}/{secrets.token_hex(4)}",
            route_id=route.id,
            town=route.town,
            lanes=atlas.lanes,
            stop_lines=signals.stop_lines(atlas.lane_map),
            route=self._course.in_map_frame(),
            decide_every_s=venue.settings.decide_every,
            latency=venue.settings.latency,
            repetition=venue.repetition,
            memory_version=self.entry.memory_version,
        )
        self._navigator = Navigator(atlas.lane_map, self._briefing.route)
        # The ROS bridge is both.
        parties: list[Watcher | Driver] = [*self.entry.watchers, self.entry.driver]
        venue.pulse.beat(Phase.THINKING)
        for party in dict.fromkeys(parties):
            party.begin(self._briefing)

    def plan_tick(self, number: int) -> bool:
        """Work out what the coming tick must measure. Returns whether that takes a camera."""
        watchers, self._due = self.entry.watchers, self._schedule.is_due(number)
        self._views_wanted = self._schedule.needs_views(number) or any(
            w.wants_views(number) for w in watchers
        )
        self._asking = [w for w in watchers if self._due and w.wants_truth(number)]
        self._depth_wanted = (self._due and self.entry.driver.profile.needs_depth) or any(
            w.wants_views(number) for w in self._asking
        )
        return self._views_wanted or self._depth_wanted

    def keep_time(self, number: int) -> None:
        self._schedule.keep_time(number)

    def expose(self) -> None:
        self._rgb.expose(self._views_wanted)
        self._depth.expose(self._depth_wanted)
        self._instruments.expose(any(watcher.wants_readings() for watcher in self.entry.watchers))

    def collect(self, world_frame: int) -> None:
        self._views, self._depths = self._rgb.pictures(world_frame), self._depth.depths(world_frame)
        self._readings = self._instruments.read(world_frame)

    def sense(self, number: int, world_frame: int) -> Frame | None:
        """None when its drive is over."""
        profile, actor = self.entry.driver.profile, self._ego.actor
        missing = self._losses.note(self._rgb, self._depth, self._instruments)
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
        due = self._due
        lacks_views = profile.needs_views and self._schedule.needs_views(number) and not self._views
        if lacks_views or (self._depth_wanted and not self._depths):
            raise RunError(f"The simulator lost a frame of {', '.join(missing)}")
        ego = self._ego.state()
        tick = Tick(
            episode=self._briefing.episode,
            frame=number,
            time_s=round(number * TICK_S, 2),
            stamp_ns=self._venue.pulse.stamp_ns,
            ego=ego,
            navigation=self._navigator.update(ego),
            manoeuvre=self._manoeuvre,
            decision_due=due,
        )
        truth = None
        if due and (profile.needs_truth or self._asking):
            world = self._venue.cast.world
            truth = read_truth(world, actor, self._signals, tick, with_signals=bool(self._asking))
            if self._sight:
                truth = truth.model_copy(update={"hidden": self._sight.hidden(ego, truth.actors)})
        return Frame(tick, self._views, self._depths, truth, self._readings, missing)

    def answer(self, frame: Frame) -> bool:
        """Have the driver answer, which changes nothing in the world yet. False if it has crashed."""
        venue, driver, tick = self._venue, self.entry.driver, frame.tick
        # Between decisions only our own controller is waited for. Anything else may be slow on any tick.
        is_brisk = venue.settings.owns_driver and not isinstance(driver, Rider)
        venue.pulse.beat(Phase.STEPPING if is_brisk and not tick.decision_due else Phase.THINKING)
        try:
            with venue.watch.part("policy"):
                control, decision = driver.step(frame)
        except RiderCrashed as crash:
            self._referee.ending, self._crash = crash.ending, str(crash)
            return False
        venue.pulse.beat(Phase.STEPPING)
        self._raise_fault(decision)
        self._schedule.note(tick.decision_due, decision)
        if tick.frame % TICKS_PER_S == 0:
            self._so_far = self._incidents(self._referee.verdict(self._ego.bumps, final=False))
        moment = Moment(frame, control, decision, self.completion_percent, self._so_far)
        with venue.watch.part("recording"):
            for watcher in self.entry.watchers:
                watcher.observe(moment)
        if decision and decision.failure:
            self._referee.ending, self._crash = RiderCrashed.ending, decision.failure.message
            return False
        pedals = control.model_dump(include={"throttle", "steer", "brake", "hand_brake", "reverse"})
        self._stage.control, self._manoeuvre = carla.VehicleControl(**pedals), control.manoeuvre
        return True

    def advance_scene(self, number: int) -> None:
        self._director.advance()
        self._traffic.advance(number, self._navigator.index)

    def drive(self, sun_altitude_deg: float) -> None:
        self._ego.drive(self._stage.control, sun_altitude_deg)

    def finish(self) -> Outcome:
        venue, referee = self._venue, self._referee
        # A server that never answers would otherwise pass for a slow driver.
        venue.pulse.beat(Phase.THINKING)
        self._raise_fault(self.entry.driver.late_decision())
        venue.pulse.beat(Phase.LOADING)
        referee.ending = referee.ending or CUT_SHORT
        time.sleep(STRAGGLERS_S)
        verdict, wall_s = referee.verdict(self._ego.bumps), time.monotonic() - venue.started_s
        parts_s = {**venue.watch.seconds, "harness": wall_s - sum(venue.watch.seconds.values())}
        sensors = self._gnss_fault, self._losses.summary()
        caveats = self._crash, *self.route.oddities, *self.entry.driver.caveats(), *sensors
        bare = f"The server lacks {self.route.town}, so it was bare roads, with no ground or buildings."
        return Outcome(
            route=self.route,
            verdict=verdict,
            incidents=self._incidents(verdict),
            staging=self._director.staging,
            departures=(bare,) if venue.server.has_only_roads_of(self.route.town) else (),
            caveats=tuple(filter(None, caveats)),
            unreached=self._director.unreached,
            stopped_by=self._stopped_by(referee.ending),
            wall_s=wall_s,
            wall_by_part_s=parts_s,
        )

    def withdraw(self) -> None:
        """Take the car off the road, so that it does not block those who drive on."""
        self.close()
        self._venue.cast.remove_with_sensors(self._ego.actor)

    def close(self) -> None:
        while self._closers:
            with suppress(RuntimeError):
                self._closers.pop()()

    def _raise_fault(self, decision: Decision | None) -> None:
        if decision and decision.failure and decision.failure.is_fault:
            raise ServerError(decision.failure.message)
        if decision and decision.retries and self._venue.settings.latency == "realtime":
            raise ServerError("A request to the model server failed, and the world ran on meanwhile")

    def _stopped_by(self, ending: str) -> str | None:
        settings = self._venue.settings
        if ending == STUCK:
            return f"--stop-stuck {settings.stop_stuck:g}"
        return f"--max-decisions {settings.max_decisions}" if ending == CUT_SHORT else None

    def _is_stuck(self, number: int) -> bool:
        if self.completion_percent > self._progress[0]:
            self._progress = self.completion_percent, number
        patience_s = self._venue.settings.stop_stuck
        return patience_s is not None and number - self._progress[1] >= ticks(patience_s)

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
