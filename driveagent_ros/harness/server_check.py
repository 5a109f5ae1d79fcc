"""Checks that a CARLA server behaves as a run assumes: timing, sensors, blueprints, the car and a drive."""

import platform
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import carla
from lxml.builder import E
from lxml.etree import ElementTree
from pydantic import Field

from driveagent_ros import __version__
from driveagent_ros.core import rig
from driveagent_ros.core.blueprint_sizes import SIZES_M
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.record import Record
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.run import supervise
from driveagent_ros.world import server_trials
from driveagent_ros.world.actor_pool import ActorPool, lifted
from driveagent_ros.world.cameras import Cameras
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.imu_gnss import ImuGnss
from driveagent_ros.world.sensor_group import warm_up

CHECKS = "Timing", "Sensors", "Blueprints", "Car", "Drive"
TIMED_TICKS, READ_FRAMES = 100, 5
GRAVITY_MPS2, GRAVITY_TOLERANCE_MPS2 = 9.81, 0.5
# The standard deviation of an image's bytes, under which it shows nothing.
BLANK_BELOW = 2.0
SIZE_TOLERANCE_M = 0.3
CLEAR_OF_ROAD_M = 5.0
TRIGGER_M, ROUTE_M = 5.0, 100.0


class Finding(Record):
    """The outcome of one check."""

    name: str
    summary: str
    problems: list[str] = Field(default_factory=list)
    values: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def unfinished(cls, name: str, cause: str) -> "Finding":
        return cls(name=name, summary="It could not be finished.", problems=[cause])


class ServerReport(Record):
    """The file of `driveagent check-server`. It holds no address, path or user name."""

    format_version: int = 1
    driveagent: str = __version__
    python: str = platform.python_version()
    system: str = f"{platform.system()} {platform.machine()}"
    client: str
    server: str
    simulator: str
    town: str
    is_finished: bool = False
    """Whether every check was tried."""
    findings: list[Finding] = Field(default_factory=list)

    def with_finding(self, finding: Finding) -> "ServerReport":
        findings = [*self.findings, finding]
        return self.model_copy(update={"findings": findings, "is_finished": len(findings) == len(CHECKS)})


class ServerCheck:
    """Loads a town on the server, and tries each thing in turn."""

    def __init__(self, address: str, town: str) -> None:
        self._address, self._town = address, town
        self._server = server = CarlaConnection(address, None)
        server.require_town(town)
        self.report = ServerReport(
            client=server.client.get_client_version(), server=server.version, simulator=server.name, town=town
        )

    def findings(self) -> Generator[Finding, None, None]:
        try:
            started_s = time.monotonic()
            self._world = self._server.open_town(self._town)
            self._load_s = time.monotonic() - started_s
            self._spot = server_trials.straight_road(self._world)
            yield from map(self._attempt, CHECKS, (self._timing, self._sensors, self._blueprints, self._car))
            route = self._route()
        finally:
            self._server.release()
        yield self._attempt(CHECKS[-1], lambda name: self._drive(name, route))

    def _attempt(self, name: str, check: Callable[[str], Finding]) -> Finding:
        try:
            return check(name)
        except (InputError, RunError, RuntimeError) as error:
            return Finding.unfinished(name, self._anonymous(error))

    def _anonymous(self, text: object) -> str:
        return str(text).replace(self._address, "the server's address").replace(str(Path.home()), "~")

    def _timing(self, name: str) -> Finding:
        world = self._world
        first, started_s = world.get_snapshot().timestamp, time.monotonic()
        for _ in range(TIMED_TICKS):
            world.tick()
        tick_ms, last = 1000 * (time.monotonic() - started_s) / TIMED_TICKS, world.get_snapshot().timestamp
        frames, step_s = (
            last.frame - first.frame,
            (last.elapsed_seconds - first.elapsed_seconds) / TIMED_TICKS,
        )
        is_in_step = frames == TIMED_TICKS and abs(step_s - TICK_S) < 1e-4
        slip = (
            f"{TIMED_TICKS} ticks gave {frames} frames, and {step_s:.4f} s each. Is another client ticking?"
        )
        return Finding(
            name=name,
            summary=f"{self._town} loads in {self._load_s:.1f} s, and a tick takes {tick_ms:.1f} ms.",
            problems=[] if is_in_step else [slip],
            values={"load_s": self._load_s, "tick_ms": tick_ms, "frames": frames, "step_s": step_s},
        )

    def _sensors(self, name: str) -> Finding:
        world, actor_pool, problems = self._world, ActorPool(self._server.client, self._world), []
        world.set_weather(carla.WeatherParameters.ClearNoon)
        with server_trials.standing_car(world, self._spot) as car, ExitStack() as exits:
            exits.callback(actor_pool.clear)
            cameras = exits.enter_context(closing(Cameras(actor_pool, car, "rgb")))
            imu_gnss = exits.enter_context(closing(ImuGnss(actor_pool, car, world.get_map())))
            warm_up(world.tick, cameras, imu_gnss)
            started_s = time.monotonic()
            for _ in range(READ_FRAMES):
                cameras.request()
                views = cameras.pictures(frame := world.tick())
                problems += [f"{sensor} lost a frame." for sensor in cameras.missing]
            frame_ms = 1000 * (time.monotonic() - started_s) / READ_FRAMES
            problems += filter(None, [imu_gnss.check_gnss(frame)])
            readings = imu_gnss.read(frame)
        contrasts = {view: float(image.std()) for view, image in views.items()}
        problems += [f"The {view} camera is blank." for view in views if contrasts[view] < BLANK_BELOW]
        up_mps2 = readings.specific_force_ego_mps2[2] if readings else 0.0
        if abs(up_mps2 - GRAVITY_MPS2) > GRAVITY_TOLERANCE_MPS2:
            problems.append(f"The IMU of a standing car reads {up_mps2:.2f} m/s² upwards.")
        depth_m = server_trials.depth_ahead_m(world, self._spot)
        if abs(depth_m - server_trials.GAP_M) > server_trials.DEPTH_TOLERANCE_M:
            problems.append(
                f"The depth camera reads {depth_m:.1f} m for a car {server_trials.GAP_M:g} m ahead."
            )
        return Finding(
            name=name,
            summary=f"A tick with {len(rig.VIEWS)} full-size cameras takes {frame_ms:.0f} ms.",
            problems=problems,
            values={"frame_ms": frame_ms, "contrasts": contrasts, "up_mps2": up_mps2, "depth_m": depth_m},
        )

    def _blueprints(self, name: str) -> Finding:
        actor_pool = ActorPool(self._server.client, self._world)
        absent, refused, other_sizes_m = sorted(SIZES_M.keys() - actor_pool.models), [], {}
        for type_id in sorted(SIZES_M.keys() & actor_pool.models):
            if not (actor := actor_pool.spawn(type_id, lifted(self._spot, CLEAR_OF_ROAD_M))):
                refused.append(type_id)
                continue
            self._world.tick()
            extent = actor.bounding_box.extent
            size_m = [round(2 * half_m, 2) for half_m in (extent.x, extent.y, extent.z)]
            if any(abs(a - b) > SIZE_TOLERANCE_M for a, b in zip(size_m, SIZES_M[type_id], strict=True)):
                other_sizes_m[type_id] = size_m
            actor_pool.remove(actor)
            self._world.tick()
        problems = [f"{type_id} does not spawn." for type_id in refused]
        return Finding(
            name=name,
            summary=f"It has {len(SIZES_M) - len(absent)} of CARLA's {len(SIZES_M)} vehicles, walkers and "
            f"props, {len(other_sizes_m)} of them in another size. Scenarios take substitutes for any other.",
            problems=problems if actor_pool.cars() else [*problems, "It has no car for the traffic."],
            values={"absent": absent, "other_sizes_m": other_sizes_m},
        )

    def _car(self, name: str) -> Finding:
        trials = server_trials.try_dynamics(self._world, self._spot)
        far = [trial for trial in trials if not trial.is_near]
        return Finding(
            name=name,
            summary=f"{len(trials) - len(far)} of {len(trials)} figures for speed, braking and steering are "
            f"within {server_trials.TOLERANCE:.0%} of those that the controller assumes.",
            problems=[f"{trial.name}: {trial.measured:.1f}, not {trial.reference}." for trial in far],
            values={trial.name: trial.measured for trial in trials},
        )

    def _route(self) -> ElementTree:
        """The straight road, on which a pedestrian steps out."""
        start = self._world.get_map().get_waypoint(self._spot.location).transform

        def ahead(distance_m: float) -> dict[str, str]:
            at = start.transform(carla.Location(distance_m))
            return {"x": str(at.x), "y": str(at.y), "z": str(at.z)}

        trigger = E.trigger_point(ahead(TRIGGER_M), yaw=str(start.rotation.yaw))
        scenario = E.scenario(trigger, E.distance(value="25"), name="crossing", type="DynamicObjectCrossing")
        waypoints = E.waypoints(E.position(ahead(0.0)), E.position(ahead(ROUTE_M)))
        return ElementTree(E.routes(E.route(waypoints, E.scenarios(scenario), id="check", town=self._town)))

    def _drive(self, name: str, route: ElementTree) -> Finding:
        with tempfile.TemporaryDirectory(prefix="driveagent-") as folder:
            route.write(path := Path(folder, "route.xml"))
            flags = {"policy": "expert", "transport": "direct", "pictures": True, "tries": 1}
            where = {"route_file": path, "carla": self._address, "out": Path(folder, "run")}
            store = supervise(Settings.model_validate(flags | where))
        if store.unscored:
            raise RunError(store.unscored[0])
        summary = store.finished[0]
        record = summary.record.model_dump(mode="json")
        score = record["scores"]["score_composed"]
        return Finding(
            name=name,
            summary=f"The expert scores {score:.1f} on {ROUTE_M:g} m with traffic and a pedestrian.",
            problems=[] if score == 100 else [f"It should score 100. Its status is: {record['status']}."],
            values={"record": record, "caveats": list(map(self._anonymous, summary.other_caveats))},
        )
