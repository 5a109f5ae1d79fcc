"""One ego's drive, tick by tick: it joins the car, the driver, the scenarios and the criteria."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

import carla

from driveagent_ros.core.clock import TICK_S, TICKS_PER_S, ticks
from driveagent_ros.core.errors import RunError, ServerError
from driveagent_ros.core.messages import Decision, EpisodeInfo, Frame, Incident, Manoeuvre, Tick, Truth
from driveagent_ros.core.sensor_faults import CameraFaults
from driveagent_ros.episode.callback import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.episode.context import EpisodeContext
from driveagent_ros.episode.driver import Driver
from driveagent_ros.episode.ego_vehicle import EgoVehicle, SensorData, SensorRequest
from driveagent_ros.episode.heartbeat import Phase
from driveagent_ros.episode.hosted_agent import AgentCrashed, HostedAgent
from driveagent_ros.episode.job import EgoSpec
from driveagent_ros.episode.schedule import Schedule
from driveagent_ros.scenarios.hosted.whole_drive import HostedDrive
from driveagent_ros.scenarios.manager import ScenarioManager
from driveagent_ros.scoring.criteria.evaluator import RouteEvaluator, RouteResult
from driveagent_ros.scoring.criteria.infractions import EgoSample
from driveagent_ros.scoring.verdicts import with_verdict
from driveagent_ros.world.ego import half_length_m
from driveagent_ros.world.navigation import Navigator
from driveagent_ros.world.scene_reader import SceneReader
from driveagent_ros.world.signals import Signals
from driveagent_ros.world.truth import TruthReader
from driveagent_ros.world.visibility import Visibility

# Collision events come on a socket of their own, a moment after their tick.
LATE_EVENTS_S = 0.1
CUT_SHORT = "Decision budget spent"
TIME_UP = "Time limit reached"
STUCK = "Stopped early as stuck"
SCENARIO_ENDED = "The scenario has ended"


@dataclass(frozen=True)
class DrivenEgo:
    """An ego, with what drives it and what observes it."""

    spec: EgoSpec
    driver: Driver
    callbacks: Sequence[EpisodeCallback] = ()
    has_cameras: bool = True


class EgoSession:
    """One ego's part in an episode. It is made once the world is set up, ready for the first tick.

    On each tick the episode asks what to measure (`sensor_request`), steps the world, and calls `sense`,
    `decide` and `advance`.
    """

    def __init__(
        self,
        context: EpisodeContext,
        ego: DrivenEgo,
        vehicle: EgoVehicle,
        scenario_manager: ScenarioManager | HostedDrive,
        signals: Signals,
        world_frame: int,
    ) -> None:
        self.role, self.vehicle = ego.spec.role, vehicle
        self._context, self._route = context, ego.spec.route
        self._truth_reader = TruthReader(context.actor_pool.world, vehicle.ego.actor, signals)
        self._driver, self._callbacks, self._scenario_manager = ego.driver, ego.callbacks, scenario_manager
        self._hosted = scenario_manager if isinstance(scenario_manager, HostedDrive) else None
        settings, town_map = context.settings, context.town_map
        self.schedule = Schedule(settings, ego.driver.profile)
        self._gnss_fault = vehicle.imu_gnss.check_gnss(world_frame)
        self._visibility = Visibility(context.actor_pool.world) if ego.driver.profile.needs_sight else None
        self._scene_reader = None
        if any(each.wants_scene for each in ego.callbacks):
            has_sensors = bool(ego.driver.profile.sensor_ids) or isinstance(ego.driver, HostedAgent)
            self._scene_reader = SceneReader(
                context.actor_pool.world, vehicle.ego.actor, signals, has_sensors
            )
        self._evaluator = RouteEvaluator(
            town_map.roads,
            vehicle.dense_route,
            signals,
            rules=settings.rules_name,
            keypoints_m=self._route.keypoints_m,
            exemptions=vehicle.stage.exemptions,
            half_length_m=half_length_m(vehicle.ego.actor),
        )
        self._briefing = EpisodeInfo(
            episode=f"{self._route.id}/{secrets.token_hex(4)}",
            route_id=self._route.id,
            town=self._route.town,
            lanes=town_map.lanes,
            stop_lines=signals.stop_lines(town_map.lane_map),
            route=vehicle.dense_route.in_map_frame(),
            decide_every_s=settings.decide_every,
            latency=settings.latency,
            seed=context.seed,
            repetition=context.seed_offset,
            memory_version=context.memory_version,
            rig=ego.driver.profile.rig,
            perturbations=settings.perturbation_levels,
        )
        cameras = list(ego.driver.profile.views or ego.driver.profile.rig.cameras)
        self._camera_faults = CameraFaults(
            self._briefing.perturbations, context.seed, cameras, ticks(settings.decide_every)
        )
        self._navigator = Navigator(town_map.lane_map, self._briefing.route)
        self._best_percent, self._best_frame = 0.0, 0
        self._manoeuvre: Manoeuvre = "none"
        self._incidents_so_far: tuple[Incident, ...] = ()
        self._crash: str | None = None
        self._time_limit_s = ego.spec.time_limit_s
        context.heartbeat.beat(Phase.THINKING)
        for callback in ego.callbacks:
            callback.set_roads(town_map.roads)
        # The ROS bridge is both a callback and the driver.
        parties: list[EpisodeCallback | Driver] = [*ego.callbacks, ego.driver]
        for party in dict.fromkeys(parties):
            party.begin(self._briefing)

    @property
    def completion_percent(self) -> float:
        return self._evaluator.completion.percent

    def sensor_request(self, number: int) -> SensorRequest:
        needs_depth = self.schedule.is_due(number) and self._driver.profile.needs_depth
        profile, wanted = self._driver.profile, self._needed_ids(number)
        is_pictured = self._context.settings.pictures and self.schedule.is_due(number)
        if is_pictured or any(each.wants_views(number) for each in self._callbacks):
            wanted.update(profile.rig.cameras)
        return SensorRequest(
            sensor_ids=frozenset(wanted.union(*(each.wants_sensors(number) for each in self._callbacks))),
            depths=needs_depth or any(each.wants_views(number) for each in self._truth_readers(number)),
            readings=any(each.wants_readings() for each in self._callbacks),
        )

    def prepare(self, number: int, request: SensorRequest) -> None:
        self._driver.before_tick(number)
        self.vehicle.listen(request)

    def sense(self, number: int, world_frame: int, request: SensorRequest, data: SensorData) -> Frame | None:
        """Judges the tick, and returns what the driver is given of it. None when the drive is over."""
        actor, evaluator = self.vehicle.ego.actor, self._evaluator
        traffic_mps, limit_mps = self.vehicle.traffic.mean_speed_mps(), actor.get_speed_limit() / 3.6
        evaluator.update(
            EgoSample(
                number, world_frame, actor.get_transform(), actor.get_velocity(), traffic_mps, limit_mps
            )
        )
        if not evaluator.ending and self._is_stuck(number):
            evaluator.ending = STUCK
        if not evaluator.ending and self.schedule.is_past(number, self._time_limit_s):
            evaluator.ending = TIME_UP
        # With no scenario left to stage the route gets no score, so driving on would be wasted.
        staging = self._scenario_manager.staging if (number + 1) % TICKS_PER_S == 0 else None
        is_void = staging and (staging.none_can_be_staged or staging.fault)
        if self._hosted and self._hosted.has_ended:
            evaluator.ending = evaluator.ending or SCENARIO_ENDED
        if evaluator.ending or is_void or self.schedule.is_past_max_decisions(number):
            return None
        if self._needed_ids(number) - {*data.views, *data.sensors} or (request.depths and not data.depths):
            raise RunError(f"The simulator lost a frame of {', '.join(data.missing)}")
        state = self.vehicle.ego.state()
        tick = Tick(
            episode=self._briefing.episode,
            frame=number,
            time_s=round(number * TICK_S, 2),
            stamp_ns=self._context.heartbeat.stamp_ns,
            ego=state,
            navigation=self._navigator.update(state),
            manoeuvre=self._manoeuvre,
            decision_due=self.schedule.is_due(number),
        )
        views = self._camera_faults.apply(number, data.views, self._needed_ids(number))
        return Frame(tick, views, data.depths, self._truth(tick), data.readings, data.missing, data.sensors)

    def decide(self, frame: Frame) -> bool:
        """Asks the driver for a control, without applying it yet. Returns False if the driver has crashed."""
        context, tick = self._context, frame.tick
        # Between decisions only our own controller is waited for. Anything else may be slow on any tick.
        is_quick = context.settings.starts_all_nodes and not isinstance(self._driver, HostedAgent)
        context.heartbeat.beat(Phase.STEPPING if is_quick and not tick.decision_due else Phase.THINKING)
        try:
            with context.stopwatch.part("policy"):
                control, decision = self._driver.step(frame)
        except AgentCrashed as crash:
            self._evaluator.ending, self._crash = crash.ending, str(crash)
            return False
        context.heartbeat.beat(Phase.STEPPING)
        self._raise_fault(decision)
        self.schedule.update(tick.decision_due, decision)
        if tick.frame % TICKS_PER_S == 0:
            self._incidents_so_far = self._incidents(self._route_result(final=False))
        with context.stopwatch.part("recording"):
            scene = self._scene_reader.read(tick.frame) if self._scene_reader else None
            record = StepRecord(
                frame, control, decision, self.completion_percent, self._incidents_so_far, scene
            )
            for callback in self._callbacks:
                callback.observe(record)
        if decision and decision.failure:
            self._evaluator.ending, self._crash = AgentCrashed.ending, decision.failure.message
            return False
        pedals = control.model_dump(include={"throttle", "steer", "brake", "hand_brake", "reverse"})
        self.vehicle.stage.control, self._manoeuvre = carla.VehicleControl(**pedals), control.manoeuvre
        return True

    def advance(self, number: int) -> None:
        """Moves its scenarios and its traffic on."""
        self._scenario_manager.advance()
        self.vehicle.traffic.advance(number, self._navigator.index)

    def finish(self) -> EpisodeResult:
        context, evaluator, town = self._context, self._evaluator, self._route.town
        # A server that never answers would otherwise pass for a slow driver.
        context.heartbeat.beat(Phase.THINKING)
        self._raise_fault(self._driver.late_decision())
        context.heartbeat.beat(Phase.LOADING)
        evaluator.ending = evaluator.ending or CUT_SHORT
        time.sleep(LATE_EVENTS_S)
        route_result, wall_s = self._route_result(final=True), time.monotonic() - context.started_s
        if self._hosted and not route_result.fault:
            self._hosted.stop(evaluator.ending)
            if verdict := self._hosted.verdict:
                route_result = with_verdict(route_result, verdict, evaluator.driven_m)
        if isinstance(self._driver, HostedAgent):
            self._driver.end(route_result, wall_s)
        world = self._gnss_fault, self.vehicle.dropped_frames.summary(), self.vehicle.traffic.caveat
        is_blinded = self._camera_faults.dead and self._driver.profile.views
        dead = f"The dead cameras were {', '.join(self._camera_faults.dead)}." if is_blinded else None
        caveats = dead, self._crash, *self._route.file_warnings, *self._driver.caveats(), *world
        bare = f"The server lacks {town}, so it was bare roads, with no ground or buildings."
        parts_s = context.stopwatch.seconds
        return EpisodeResult(
            route=self._route,
            route_result=route_result,
            incidents=self._incidents(route_result),
            staging=self._scenario_manager.staging,
            departures=(bare,) if context.server.has_only_roads_of(town) else (),
            caveats=tuple(filter(None, caveats)),
            unreached=self._scenario_manager.unreached,
            stopped_by=self._stopped_by(evaluator.ending),
            started=context.started,
            wall_s=wall_s,
            wall_by_part_s={**parts_s, "harness": wall_s - sum(parts_s.values())},
        )

    def _needed_ids(self, number: int) -> set[str]:
        """The sensors that the driver needs: all its own at a decision, and its cameras for the history."""
        profile = self._driver.profile
        if self.schedule.is_due(number):
            return set(profile.sensor_ids)
        return set(profile.views if self.schedule.needs_views(number) else ())

    def _truth_readers(self, number: int) -> list[EpisodeCallback]:
        return [each for each in self._callbacks if self.schedule.is_due(number) and each.wants_truth(number)]

    def _truth(self, tick: Tick) -> Truth | None:
        readers = self._truth_readers(tick.frame)
        if not (tick.decision_due and (self._driver.profile.needs_truth or readers)):
            return None
        truth = self._truth_reader.read(tick, with_signals=bool(readers))
        if self._visibility:
            return truth.model_copy(update={"hidden": self._visibility.hidden(tick.ego, truth.actors)})
        return truth

    def _route_result(self, final: bool) -> RouteResult:
        return self._evaluator.route_result(self.vehicle.ego.collision_events, final=final)

    def _raise_fault(self, decision: Decision | None) -> None:
        if decision and decision.failure and decision.failure.is_fault:
            raise ServerError(decision.failure.message)
        if decision and decision.retries and self._context.settings.latency == "realtime":
            raise ServerError("A request to the model server failed, and the world ran on meanwhile")

    def _stopped_by(self, ending: str) -> str | None:
        settings = self._context.settings
        if ending == TIME_UP:
            return f"the suite's time limit of {self._time_limit_s:g} s"
        if ending == STUCK:
            return f"--stop-stuck {settings.stop_stuck:g}"
        return f"--max-decisions {settings.max_decisions}" if ending == CUT_SHORT else None

    def _is_stuck(self, number: int) -> bool:
        if self.completion_percent > self._best_percent:
            self._best_percent, self._best_frame = self.completion_percent, number
        limit_s = self._context.settings.stop_stuck
        return limit_s is not None and number - self._best_frame >= ticks(limit_s)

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
