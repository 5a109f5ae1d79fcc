"""A policy and the controller, on nothing but what the Leaderboard's MAP track gives an agent."""

import functools
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import carla
import cv2

from driveagent_ros.core import frames
from driveagent_ros.core.clock import TICK_NS, TICK_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Decision, EpisodeInfo, Frame, Manoeuvre, Tick
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.direct_driver import DirectDriver
from driveagent_ros.episode.schedule import Schedule
from driveagent_ros.leaderboard import map_queries
from driveagent_ros.leaderboard.localiser import Localiser
from driveagent_ros.world.navigation import Navigator
from driveagent_ros.world.town_map import TownMap

MAP = "map"
QUALIFIER_CAMERAS = 4
# The evaluator always sends the map at the start, and copying it again would be slow.
ONCE_HZ = 1e-9
AT_ORIGIN = dict.fromkeys(("x", "y", "z", "roll", "pitch", "yaw"), 0.0)


@functools.lru_cache(maxsize=1)
def _driver(settings: Settings) -> DirectDriver:
    """Returns a cached driver: the evaluator makes an agent for each route, and a model is slow to load."""
    return DirectDriver(settings)


class MapTrackAgent:
    """Drives one route from the MAP track's sensors."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._driver = _driver(settings)
        profile = self._driver.profile
        if others := [name for name in profile.sensor_ids if name not in profile.views]:
            raise InputError(
                f"Under the official evaluator a policy gets only RGB cameras, and not {others[0]}."
            )
        if profile.needs_truth or profile.needs_depth:
            raise InputError(
                f"A Leaderboard agent gets no simulator truth, which {', '.join(profile.privileged)} would "
                "read. Choose a policy such as vlm or blind, and `tools: models`."
            )
        self._schedule = Schedule(settings, profile)
        self._views = {view: profile.rig.cameras[view] for view in profile.views}
        self._frame = 0
        self._manoeuvre: Manoeuvre = "none"
        self.has_begun = False

    def track_error(self, track: str) -> str | None:
        if not track.startswith("MAP"):
            return (
                f"The {track} track gives no OpenDRIVE map, and the controller needs the lane map to turn "
                "meta-actions into steering. Pass --track MAP."
            )
        if track == "MAP_QUALIFIER" and len(self._views) > QUALIFIER_CAMERAS:
            return f"The {track} track allows four cameras, and this policy needs more. Pass --track MAP."
        return None

    def sensors(self) -> list[dict[str, Any]]:
        cameras = [
            dict(zip("xyz", frames.vector_to_carla(mount.position_ego_m), strict=True))
            | frames.angles_to_carla(mount.roll_pitch_yaw_rad)
            | {"type": mount.type, "id": view}
            | {"width": mount.width_px, "height": mount.height_px, "fov": mount.horizontal_fov_deg}
            for view, mount in self._views.items()
        ]
        return [
            *cameras,
            AT_ORIGIN | {"type": "sensor.other.gnss", "id": "gnss"},
            AT_ORIGIN | {"type": "sensor.other.imu", "id": "imu"},
            {"type": "sensor.speedometer", "id": "speed"},
            {"type": "sensor.opendrive_map", "id": MAP, "reading_frequency": ONCE_HZ},
        ]

    def begin(self, opendrive: str, downsampled_route: Sequence[carla.Transform]) -> None:
        town_map = TownMap("OpenDriveMap", carla.Map("OpenDriveMap", opendrive))
        dense_route = map_queries.replan_dense_route(town_map, downsampled_route)
        self._limits_mps = map_queries.speed_limits_mps(town_map.roads, dense_route)
        self._localiser = Localiser(town_map.roads, downsampled_route[0])
        self._episode_info = EpisodeInfo(
            episode=secrets.token_hex(4),
            route_id="leaderboard",
            town=town_map.town,
            lanes=town_map.lanes,
            stop_lines=map_queries.stop_lines(town_map),
            route=dense_route.in_map_frame(),
            decide_every_s=self._settings.decide_every,
            latency=self._settings.latency,
            seed=self._settings.seed,
            rig=self._driver.profile.rig,
        )
        self._navigator = Navigator(town_map.lane_map, self._episode_info.route)
        self._driver.begin(self._episode_info)
        self.has_begun = True

    def step(self, input_data: Mapping[str, tuple[int, Any]]) -> tuple[carla.VehicleControl, Decision | None]:
        number, data = self._frame, {name: reading for name, (_, reading) in input_data.items()}
        self._schedule.wait_for_real_time(number)
        limit_mps = self._limits_mps[self._navigator.index]
        ego = self._localiser.update(data["gnss"], data["imu"], float(data["speed"]["speed"]), limit_mps)
        tick = Tick(
            episode=self._episode_info.episode,
            frame=number,
            time_s=round(number * TICK_S, 2),
            # The server's frame number keeps rising from one route to the next, as stamps must.
            stamp_ns=input_data["gnss"][0] * TICK_NS,
            ego=ego,
            navigation=self._navigator.update(ego),
            manoeuvre=self._manoeuvre,
            decision_due=self._schedule.is_due(number),
        )
        wanted = self._views if self._schedule.needs_views(number) else ()
        views = {view: cv2.cvtColor(data[view], cv2.COLOR_BGRA2RGB) for view in wanted}
        control, decision = self._driver.step(Frame(tick, views))
        self._schedule.update(tick.decision_due, decision)
        self._frame, self._manoeuvre = number + 1, control.manoeuvre
        return carla.VehicleControl(control.throttle, control.steer, control.brake), decision

    def close(self) -> None:
        self._driver.close()
