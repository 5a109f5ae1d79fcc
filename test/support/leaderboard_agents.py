"""Small Leaderboard agents that need no checkout of it. Each keeps what it was given in `SEEN`."""

import math
import queue
import time

import carla
import numpy as np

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
EXTRA = []
# What makes each log, and the problem that is named.
BAD_LOGS = [
    (lambda: {"text": "Kept.", "trajectory": [(1, math.nan, 0)]}, "NaN"),
    (lambda: {"trajectory": [(5, 0), (10, 0)]}, "each lacks its time"),
    (lambda: {"waypoints": []}, "takes the keys text and trajectory, not 'waypoints'"),
    (lambda: "Going on.", "is a str, not a dict"),
    (lambda: 1 / 0, "could not be read: ZeroDivisionError"),
    (lambda: {"text": "Only text \ud83d"}, None),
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


class SlowToLoad(Bench2Drive):
    def setup(self, config):
        super().setup(config)
        time.sleep(1)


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


class Equipped(Follower):
    """Has the sensors that a test has put in `EXTRA`."""

    def sensors(self):
        return [*NAVIGATION_SENSORS, *EXTRA]


class OldEquipped(Old, Equipped):
    pass


class SensorInterface:
    """Like the Leaderboard's, it stops reading once it has all but the map."""

    def __init__(self):
        self.types, self.actors, self._queue = {}, {}, queue.SimpleQueue()

    def register_sensor(self, tag, sensor_type, sensor):
        self.types[tag], self.actors[tag] = sensor_type, sensor

    def update_sensor(self, tag, data, frame):
        self._queue.put((tag, (frame, data)))

    def get_data(self):
        found = {}
        while self.types.keys() - found.keys() - {"map"}:
            found.update([self._queue.get_nowait()])
        return found


class Garage(Follower):
    """Has the signatures of carla_garage's agents for Leaderboard 2."""

    def __init__(self, path_to_conf_file, route_index=None):
        super().__init__(None, None, False)
        self.sensor_interface = SensorInterface()
        SEEN.update(init=(path_to_conf_file, route_index), interface=self.sensor_interface)

    @staticmethod
    def get_ros_version():
        return -1

    def setup(self, path_to_conf_file, route_index=None, traffic_manager=None):
        super().setup(path_to_conf_file)
        SEEN.update(route_name=route_index, manager=type(traffic_manager))

    def sensors(self):
        return [*NAVIGATION_SENSORS, {"type": "sensor.opendrive_map", "id": "map", "reading_frequency": 2}]

    def __call__(self, sensors=None):
        SEEN["listed"] = {name: actor and actor.type_id for name, actor in sensors}
        return self.run_step(self.sensor_interface.get_data(), 0.0)

    def destroy(self, results=None):
        super().destroy()
        SEEN["results"] = vars(results)


class GarageSubclass(Garage):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)


class OldGarage(Follower):
    """Has the signatures of the Leaderboard 1.0 forks: carla_garage's, TCP's and LMDrive's."""

    def __init__(self, path_to_conf_file, route_index=None, cfg=None):
        super().__init__(None, None, False)
        self.sampled_scenarios = None
        SEEN.update(init=(path_to_conf_file, route_index, cfg), agent=self)

    def set_global_plan(self, gps, world, wp_route):
        super().set_global_plan(gps, world)
        SEEN["waypoints"] = wp_route


class OwnOptions(Follower):
    """Its optional parameters are no evaluator's."""

    def __init__(self, config, verbose=False):
        super().__init__(None, None, False)
        SEEN["options"] = [verbose]

    def destroy(self, force=False):
        SEEN["options"].append(force)


class Logger(Follower):
    """Logs on every third step, from the second, and changes its log in place."""

    def setup(self, config):
        self.driveagent_log = None

    def run_step(self, input_data, timestamp):
        if (step := len(SEEN["steps"])) % 3 == 1:
            self.driveagent_log = self.driveagent_log or {}
            self.driveagent_log["text"] = f"Step {step}, <b>clear</b> ahead."
            self.driveagent_log["trajectory"] = np.array(
                [(t, 6.0 * t, 0.2 * t * t) for t in (0.5, 1, 1.5, 2)]
            )
        return super().run_step(input_data, timestamp)


class BadLogger(Follower):
    """Logs another of `BAD_LOGS` in each half second."""

    @property
    def driveagent_log(self):
        return BAD_LOGS[(len(SEEN["steps"]) - 1) // 10][0]()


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
