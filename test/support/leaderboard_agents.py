"""Small Leaderboard agents that need no checkout of it. Each keeps what it was given in `SEEN`."""

import math

import carla

from driveagent_ros.core.settings import Settings
from driveagent_ros.leaderboard.map_track_agent import MAP, MapTrackAgent

SEEN = {}
M_PER_DEG = 111_319.5
CAMERA = {"type": "sensor.camera.rgb", "id": "eye", "x": 1, "z": 1.6, "width": 64, "height": 32, "fov": 90}
NAVIGATION_SENSORS = [
    {"type": "sensor.other.gnss", "id": "gps"},
    {"type": "sensor.other.imu", "id": "imu"},
    {"type": "sensor.speedometer", "id": "speed"},
]


class Follower:
    """Steers by GNSS and compass towards the GPS route, as agents written for CARLA 0.9.15 do."""

    def __init__(self, host, port, debug):
        SEEN.clear()
        SEEN.update(calls=["init"], address=(host, port), steps=[])

    def set_global_plan(self, gps, world):
        SEEN["calls"].append("plan")
        SEEN.update(gps=gps, world=world)
        self._ahead = [(point["lat"], point["lon"]) for point, _ in gps]

    def setup(self, config):
        SEEN["calls"].append("setup")
        SEEN["config"] = config

    def sensors(self):
        return NAVIGATION_SENSORS

    def run_step(self, input_data, timestamp):
        SEEN["steps"].append((timestamp, input_data))
        latitude, longitude, _ = input_data["gps"][1]
        while len(self._ahead) > 1 and math.dist(self._ahead[0], (latitude, longitude)) * M_PER_DEG < 5:
            self._ahead.pop(0)
        bearing = math.atan2(self._ahead[0][1] - longitude, self._ahead[0][0] - latitude)
        right = math.remainder(bearing - input_data["imu"][1][6], math.tau)
        return carla.VehicleControl(0.7 * (input_data["speed"][1]["speed"] < 7), right)

    def destroy(self):
        SEEN["calls"].append("destroy")


class Old(Follower):
    def __init__(self, config):
        super().__init__(None, None, False)
        self.setup(config)


class Bench2Drive(Follower):
    def get_metric_info(self):
        return {}


class Reverser(Follower):
    def sensors(self):
        return [
            *NAVIGATION_SENSORS,
            CAMERA,
            {"type": "sensor.opendrive_map", "id": "map", "reading_frequency": 2},
        ]

    def run_step(self, input_data, timestamp):
        super().run_step(input_data, timestamp)
        return carla.VehicleControl(throttle=3.0, reverse=True)


class Crasher(Follower):
    def run_step(self, input_data, timestamp):
        if timestamp > 2:
            raise RuntimeError("the simulator is not to blame")
        return super().run_step(input_data, timestamp)


class NotANumber(Follower):
    def run_step(self, input_data, timestamp):
        return carla.VehicleControl(steer=math.nan)


class Silent(Follower):
    def run_step(self, input_data, timestamp):
        return None


class Unready(Follower):
    def setup(self, config):
        raise FileNotFoundError(config)


class WithLidar(Follower):
    def sensors(self):
        return [*NAVIGATION_SENSORS, {"type": "sensor.lidar.ray_cast", "id": "roof"}]


class MapTrackWrapper(Follower):
    """Runs our own MAP-track agent on a downsampled route."""

    def setup(self, config):
        self._agent = MapTrackAgent(Settings(policy=config))
        self.sensors = self._agent.sensors

    def run_step(self, input_data, timestamp):
        if not self._agent.has_begun:
            downsampled = [SEEN["world"][index][0] for index in (0, -1)]
            self._agent.begin(input_data[MAP][1]["opendrive"], downsampled)
        return self._agent.step(input_data)[0]
