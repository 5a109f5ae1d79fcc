"""The Leaderboard agent that `official_speed.py` gives to both runners. It does as little as it can.

It follows the route at one speed, brakes for what is close ahead, and appends each route's timings to a file.
Its config is JSON: that file as `log`, and `camera_hz`.
"""

import json
import math
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import carla
from leaderboard.autoagents.autonomous_agent import AutonomousAgent
from srunner.scenariomanager.carla_data_provider import CarlaDataProvider

TICK_HZ = 20
SPEED_MPS = 8.0
LOOKAHEAD_M = 5.0
GAP_M, HALF_WIDTH_M = 11.0, 1.6
LOOK_EVERY_TICKS = 5
SIZE_PX = 1600, 900
YAWS_DEG = -55, 0, 55, -110, 180, 110
HEIGHT_M, FOV_DEG = 1.6, 70


def get_entry_point() -> str:
    return "PaceAgent"


class PaceAgent(AutonomousAgent):
    def setup(self, path_to_conf_file: str) -> None:
        self._config = json.loads(Path(path_to_conf_file).read_text(encoding="utf-8"))
        self._cameras: list[carla.Sensor] = []
        self._frames: list[int] = []
        self._steps_s: list[float] = []
        self._vehicle_counts: list[int] = []
        self._index = 0
        self._held_up = False

    def set_global_plan(self, _gps: Any, route: list[tuple[carla.Transform, Any]]) -> None:
        self._points = [carla.Location(transform.location) for transform, _ in route]

    def sensors(self) -> list[dict[str, Any]]:
        camera = {"type": "sensor.camera.rgb", "x": 0, "y": 0, "z": HEIGHT_M, "roll": 0, "pitch": 0}
        camera |= {"width": SIZE_PX[0], "height": SIZE_PX[1], "fov": FOV_DEG}
        yaws_deg = YAWS_DEG if self._config["camera_hz"] == TICK_HZ else ()
        return [camera | {"id": f"camera {yaw_deg}", "yaw": yaw_deg} for yaw_deg in yaws_deg]

    def run_step(self, input_data: dict[str, tuple[int, Any]], _timestamp: float) -> carla.VehicleControl:
        if not self._steps_s:
            self._attach_to_car()
        self._frames += [frame for frame, _ in input_data.values()]
        pose = self._car.get_transform()
        if len(self._steps_s) % LOOK_EVERY_TICKS == 0:
            self._check_ahead(pose)
        self._steps_s.append(time.monotonic())
        last = len(self._points) - 1
        while self._index < last and self._points[self._index].distance(pose.location) < LOOKAHEAD_M:
            self._index += 1
        goal = self._points[self._index] - pose.location
        bearing_rad = math.atan2(goal.dot(pose.get_right_vector()), goal.dot(pose.get_forward_vector()))
        slow = self._car.get_velocity().length() < SPEED_MPS
        return carla.VehicleControl(
            throttle=0.7 * (slow and not self._held_up),
            steer=min(max(1.2 * bearing_rad, -1.0), 1.0) if self._index < last else 0.0,
            brake=float(self._held_up),
        )

    def destroy(self) -> None:
        for camera in self._cameras:
            camera.stop()
            camera.destroy()
        if self._steps_s:
            line = {"ticks": len(self._steps_s), "driving_s": self._steps_s[-1] - self._steps_s[0]}
            line |= {"vehicles": fmean(self._vehicle_counts), "pictures": len(self._frames)}
            with Path(self._config["log"]).open("a", encoding="utf-8") as log:
                log.write(json.dumps(line) + "\n")

    def _attach_to_car(self) -> None:
        self._world, self._car = CarlaDataProvider.get_world(), CarlaDataProvider.get_hero_actor()
        # The evaluator's own cameras run at every tick, so slower ones must be the agent's.
        if 0 < (rate_hz := self._config["camera_hz"]) < TICK_HZ:
            blueprint = self._world.get_blueprint_library().find("sensor.camera.rgb")
            names = "image_size_x", "image_size_y", "fov", "sensor_tick"
            for name, value in zip(names, (*SIZE_PX, FOV_DEG, 1 / rate_hz), strict=True):
                blueprint.set_attribute(name, str(value))
            for yaw_deg in YAWS_DEG:
                mount = carla.Transform(carla.Location(z=HEIGHT_M), carla.Rotation(yaw=yaw_deg))
                self._cameras.append(self._world.spawn_actor(blueprint, mount, self._car))
                self._cameras[-1].listen(lambda image: self._frames.append(image.frame))

    def _check_ahead(self, pose: carla.Transform) -> None:
        others = [car for car in self._world.get_actors().filter("vehicle.*") if car.id != self._car.id]
        self._vehicle_counts.append(len(others))
        ahead, right = pose.get_forward_vector(), pose.get_right_vector()
        self._held_up = any(
            0 < offset.dot(ahead) < GAP_M and max(abs(offset.dot(right)), abs(offset.z)) < HALF_WIDTH_M
            for offset in (car.get_location() - pose.location for car in others)
        )
