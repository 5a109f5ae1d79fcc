"""One ego's part in an episode: its car, sensors, scenarios, referee and driver."""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import carla

from driveagent_ros.core.clock import TICK_S, TICKS_PER_S, ticks
from driveagent_ros.core.errors import RunError, ServerError
from driveagent_ros.core.messages import Decision, EpisodeInfo, Frame, Incident, Manoeuvre, Tick
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.stopwatch import Stopwatch
from driveagent_ros.episode.heartbeat import Heartbeat, Phase
from driveagent_ros.episode.hosted_agent import AgentContext, AgentCrashed, HostedAgent
from driveagent_ros.episode.interfaces import Driver, EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.episode.schedule import Schedule
from driveagent_ros.scenarios.manager import ScenarioManager
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.stage import Stage
from driveagent_ros.scenarios.triggers_json import choose_scenarios
from driveagent_ros.scoring.criteria.evaluator import RouteEvaluator, RouteResult
from driveagent_ros.scoring.criteria.infractions import Sample
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.cameras import Cameras
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.ego import HERO, Ego
from driveagent_ros.world.imu_gnss import ImuGnss
from driveagent_ros.world.navigation import Navigator
from driveagent_ros.world.sensor_group import DroppedFrames
from driveagent_ros.world.signals import Signals
from driveagent_ros.world.town_map import TownMap
from driveagent_ros.world.traffic import Traffic
from driveagent_ros.world.truth import read_truth
from driveagent_ros.world.visibility import Visibility

# Collision events come on a socket of their own, a moment after their tick.
STRAGGLERS_S = 0.1
CUT_SHORT = "Decision budget spent"
STUCK = "Stopped early as stuck"


@dataclass(frozen=True)
class EgoSpec:
    """An ego that is to drive."""

    route: RouteSpec
    driver: Driver
    callbacks: Sequence[EpisodeCallback]
    role: str = HERO
    head_start_m: float = 0.0
    """It starts this far along its route."""
    has_cameras: bool = True
    memory_version: int | None = None


@dataclass(frozen=True)
class EpisodeContext:
    """What the egos of an episode share."""

    server: CarlaConnection
    settings: Settings
    heartbeat: Heartbeat
    actor_pool: ActorPool
    town_map: TownMap
    repetition: int
    watch: Stopwatch = field(default_factory=Stopwatch)
    started_s: float = field(default_factory=time.monotonic)


class EgoSession:
    """The episode calls its methods in the order in which they stand here, and steps the world between."""

    def __init__(self, context: EpisodeContext, entry: EgoSpec, dense_route: DenseRoute) -> None:
        self.entry, self._context, self._dense_route = entry, context, dense_route
        self.route = choose_scenarios(entry.route, dense_route)
        self._schedule = Schedule(context.settings, entry.driver.profile)
        self._seed = context.settings.seed + context.repetition
        self._closers: list[Callable[[], None]] = []
        self._losses = DroppedFrames()
        self._progress = 0.0, 0
        """The completion, and the frame on which it last rose."""
        self._manoeuvre: Manoeuvre = "none"
        self._so_far: tuple[Incident, ...] = ()
        self._crash: str | None = None

    @property
    def completion_percent(self) -> float:
        return self._evaluator.completion.percent

    def spawn(self) -> None:
        actor_pool, roads, settings = (
            self._context.actor_pool,
            self._context.town_map.roads,
            self._context.settings,
        )
        self._ego = Ego(actor_pool, self._dense_route.transforms[0], self.entry.role)
        self._closers.append(self._ego.close)
        actor, views = self._ego.actor, VIEWS if self.entry.has_cameras else ()
        self._traffic = Traffic(actor_pool, self._dense_route, actor, self._seed, settings.traffic)
        self._closers.append(self._traffic.close)
        self._rgb = Cameras(actor_pool, actor, "rgb", settings.small_views, views)
        self._closers.append(self._rgb.close)
        self._depth = Cameras(actor_pool, actor, "depth", settings.small_views, views)
        self._closers.append(self._depth.close)
        self._imu_gnss = ImuGnss(actor_pool, actor, roads)
        self._closers.append(self._imu_gnss.close)
        self._stage = Stage(actor_pool, roads, actor, self._traffic, carla.VehicleControl(brake=1))

    def set_scene(self) -> None:
        context = self._context
        self._traffic.populate()
        self._scenario_manager = ScenarioManager(self._stage, self.route, self._dense_route, self._seed)
        if isinstance(hosted_agent := self.entry.driver, HostedAgent):
            self._closers.append(hosted_agent.destroy)
            context.heartbeat.beat(Phase.THINKING)
            hosted_agent.setup(
                AgentContext(context.server, self._stage, self.route, self._dense_route, context.repetition)
            )
            context.heartbeat.beat(Phase.LOADING)
        self._imu_gnss.set_listening(True)

    def brief(self, world_frame: int, signals: Signals) -> None:
        context, town_map, route = self._context, self._context.town_map, self.route
        self._gnss_fault = self._imu_gnss.check_gnss(world_frame)
        self._signals = signals
        self._sight = Visibility(context.actor_pool.world) if self.entry.driver.profile.needs_sight else None
        self._evaluator = RouteEvaluator(
            town_map.roads,
            self._dense_route,
            signals,
            rules=context.settings.rules_name,
            keypoints_m=route.keypoints_m,
            exemptions=self._stage.exemptions,
        )
        self._briefing = EpisodeInfo(
            episode=f"{route.id}/{secrets.token_hex(4)}",
            route_id=route.id,
            town=route.town,
            lanes=town_map.lanes,
            stop_lines=signals.stop_lines(town_map.lane_map),
            route=self._dense_route.in_map_frame(),
            decide_every_s=context.settings.decide_every,
            latency=context.settings.latency,
            repetition=context.repetition,
            memory_version=self.entry.memory_version,
        )
        self._navigator = Navigator(town_map.lane_map, self._briefing.route)
        # The ROS bridge is both.
        parties: list[EpisodeCallback | Driver] = [*self.entry.callbacks, self.entry.driver]
        context.heartbeat.beat(Phase.THINKING)
        for party in dict.fromkeys(parties):
            party.begin(self._briefing)

    def plan_tick(self, number: int) -> bool:
        """Work out what the coming tick must measure. Returns whether that takes a camera."""
        callbacks, self._due = self.entry.callbacks, self._schedule.is_due(number)
        self._views_wanted = self._schedule.needs_views(number) or any(
            w.wants_views(number) for w in callbacks
        )
        self._asking = [w for w in callbacks if self._due and w.wants_truth(number)]
        self._depth_wanted = (self._due and self.entry.driver.profile.needs_depth) or any(
            w.wants_views(number) for w in self._asking
        )
        return self._views_wanted or self._depth_wanted

    def keep_time(self, number: int) -> None:
        self._schedule.keep_time(number)

    def set_listening(self) -> None:
        self._rgb.set_listening(self._views_wanted)
        self._depth.set_listening(self._depth_wanted)
        self._imu_gnss.set_listening(any(callback.wants_readings() for callback in self.entry.callbacks))

    def collect(self, world_frame: int) -> None:
        self._views, self._depths = self._rgb.pictures(world_frame), self._depth.depths(world_frame)
        self._readings = self._imu_gnss.read(world_frame)

    def sense(self, number: int, world_frame: int) -> Frame | None:
        """None when its drive is over."""
        profile, actor = self.entry.driver.profile, self._ego.actor
        missing = self._losses.note(self._rgb, self._depth, self._imu_gnss)
        self._evaluator.update(
            Sample(
                number,
                world_frame,
                actor.get_transform(),
                actor.get_velocity(),
                self._traffic.mean_speed_mps(),
                actor.get_speed_limit() / 3.6,
            )
        )
        if not self._evaluator.ending and self._is_stuck(number):
            self._evaluator.ending = STUCK
        if self._evaluator.ending or self._schedule.is_spent(number):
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
            stamp_ns=self._context.heartbeat.stamp_ns,
            ego=ego,
            navigation=self._navigator.update(ego),
            manoeuvre=self._manoeuvre,
            decision_due=due,
        )
        truth = None
        if due and (profile.needs_truth or self._asking):
            world = self._context.actor_pool.world
            truth = read_truth(world, actor, self._signals, tick, with_signals=bool(self._asking))
            if self._sight:
                truth = truth.model_copy(update={"hidden": self._sight.hidden(ego, truth.actors)})
        return Frame(tick, self._views, self._depths, truth, self._readings, missing)

    def answer(self, frame: Frame) -> bool:
        """Have the driver answer, which changes nothing in the world yet. False if it has crashed."""
        context, driver, tick = self._context, self.entry.driver, frame.tick
        # Between decisions only our own controller is waited for. Anything else may be slow on any tick.
        is_brisk = context.settings.owns_driver and not isinstance(driver, HostedAgent)
        context.heartbeat.beat(Phase.STEPPING if is_brisk and not tick.decision_due else Phase.THINKING)
        try:
            with context.watch.part("policy"):
                control, decision = driver.step(frame)
        except AgentCrashed as crash:
            self._evaluator.ending, self._crash = crash.ending, str(crash)
            return False
        context.heartbeat.beat(Phase.STEPPING)
        self._raise_fault(decision)
        self._schedule.note(tick.decision_due, decision)
        if tick.frame % TICKS_PER_S == 0:
            self._so_far = self._incidents(
                self._evaluator.route_result(self._ego.collision_events, final=False)
            )
        record = StepRecord(frame, control, decision, self.completion_percent, self._so_far)
        with context.watch.part("recording"):
            for callback in self.entry.callbacks:
                callback.observe(record)
        if decision and decision.failure:
            self._evaluator.ending, self._crash = AgentCrashed.ending, decision.failure.message
            return False
        pedals = control.model_dump(include={"throttle", "steer", "brake", "hand_brake", "reverse"})
        self._stage.control, self._manoeuvre = carla.VehicleControl(**pedals), control.manoeuvre
        return True

    def advance_scene(self, number: int) -> None:
        self._scenario_manager.advance()
        self._traffic.advance(number, self._navigator.index)

    def drive(self, sun_altitude_deg: float) -> None:
        self._ego.drive(self._stage.control, sun_altitude_deg)

    def finish(self) -> EpisodeResult:
        context, evaluator = self._context, self._evaluator
        # A server that never answers would otherwise pass for a slow driver.
        context.heartbeat.beat(Phase.THINKING)
        self._raise_fault(self.entry.driver.late_decision())
        context.heartbeat.beat(Phase.LOADING)
        evaluator.ending = evaluator.ending or CUT_SHORT
        time.sleep(STRAGGLERS_S)
        route_result, wall_s = (
            evaluator.route_result(self._ego.collision_events),
            time.monotonic() - context.started_s,
        )
        parts_s = {**context.watch.seconds, "harness": wall_s - sum(context.watch.seconds.values())}
        sensors = self._gnss_fault, self._losses.summary()
        caveats = self._crash, *self.route.oddities, *self.entry.driver.caveats(), *sensors
        bare = f"The server lacks {self.route.town}, so it was bare roads, with no ground or buildings."
        return EpisodeResult(
            route=self.route,
            route_result=route_result,
            incidents=self._incidents(route_result),
            staging=self._scenario_manager.staging,
            departures=(bare,) if context.server.has_only_roads_of(self.route.town) else (),
            caveats=tuple(filter(None, caveats)),
            unreached=self._scenario_manager.unreached,
            stopped_by=self._stopped_by(evaluator.ending),
            wall_s=wall_s,
            wall_by_part_s=parts_s,
        )

    def withdraw(self) -> None:
        """Take the car off the road, so that it does not block those who drive on."""
        self.close()
        self._context.actor_pool.remove_with_sensors(self._ego.actor)

    def close(self) -> None:
        while self._closers:
            with suppress(RuntimeError):
                self._closers.pop()()

    def _raise_fault(self, decision: Decision | None) -> None:
        if decision and decision.failure and decision.failure.is_fault:
            raise ServerError(decision.failure.message)
        if decision and decision.retries and self._context.settings.latency == "realtime":
            raise ServerError("A request to the model server failed, and the world ran on meanwhile")

    def _stopped_by(self, ending: str) -> str | None:
        settings = self._context.settings
        if ending == STUCK:
            return f"--stop-stuck {settings.stop_stuck:g}"
        return f"--max-decisions {settings.max_decisions}" if ending == CUT_SHORT else None

    def _is_stuck(self, number: int) -> bool:
        if self.completion_percent > self._progress[0]:
            self._progress = self.completion_percent, number
        patience_s = self._context.settings.stop_stuck
        return patience_s is not None and number - self._progress[1] >= ticks(patience_s)

    def _incidents(self, route_result: RouteResult) -> tuple[Incident, ...]:
        return tuple(
            Incident(
                kind=entry.kind,
                message=entry.message,
                time_s=round(entry.frame * TICK_S, 2),
                position_m=self._evaluator.position_m(entry.frame),
            )
            for entry in route_result.infractions
            if not route_result.rules.is_log(entry.kind)
        )
