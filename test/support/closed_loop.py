"""Closed-loop drives for tests: the real client, the embedded simulator, and a script at the wheel.

Places are given along, and to the left of, the route, in metres.
Nothing here asserts, so as a plug-in it needs no rewriting: PYTEST_DONT_REWRITE.
"""

import dataclasses
import itertools
import math

import carla
import numpy as np
import pytest

from driveagent_ros.control.controller import Controller
from driveagent_ros.core import frames, vehicle
from driveagent_ros.core.actions import STEPS
from driveagent_ros.core.clock import TICK_S, ticks
from driveagent_ros.core.messages import Control, Decision, PolicyInfo
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.episode.callback import EpisodeCallback
from driveagent_ros.episode.direct_driver import DirectDriver
from driveagent_ros.episode.driver import Driver
from driveagent_ros.episode.ego_session import DrivenEgo
from driveagent_ros.episode.job import EgoSpec
from driveagent_ros.episode.runner import EpisodeRunner
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.world.connection import CarlaConnection

CAR = "vehicle.lincoln.mkz_2017"
LANE_M = 3.5


def bundled(route_id, first=0, last=None):
    """A route of the town tour, or the part of it between two keypoints, which are about 15 m apart."""
    [route] = read_routes(BUNDLED / "routes" / "town_tour.xml", route_id)
    return dataclasses.replace(route, keypoints_m=route.keypoints_m[first:last])


def near(value, within):
    return pytest.approx(value, abs=within)


def route_line(briefing):
    return Polyline([point.position_m for point in briefing.route])


class Drive(EpisodeCallback):
    """The log of one drive, and the means to set its scene."""

    def __init__(self, client, prepare, each_tick):
        self.client, self._prepare, self._each_tick = client, prepare, each_tick
        self.rows = []

    def begin(self, briefing):
        self.briefing, self.line = briefing, route_line(briefing)
        self.world = self.client.get_world()
        self.ego = next(a for a in self.actors("vehicle.*") if a.attributes["role_name"] == "hero")
        if self._prepare:
            self._prepare(self)

    def observe(self, moment):
        tick, control = moment.frame.tick, moment.control
        along_m, left_m = self.line.project(*tick.ego.position_m[:2])
        row = {
            "time_s": tick.time_s,
            "along_m": along_m,
            "left_m": left_m,
            "speed_mps": tick.ego.speed_mps,
            "lateral_mps2": tick.ego.speed_mps * tick.ego.angular_velocity_rps[2],
            "turned_deg": math.degrees(math.remainder(tick.ego.yaw_rad - self.line.yaw_rad(0), math.tau)),
            "navigation": tick.navigation.text,
            "manoeuvre": control.manoeuvre,
            "fallback": control.fallback,
            "steer": control.steer,
            "brake": control.brake,
            "thought": moment.decision.text if moment.decision else "",
        }
        self.rows.append(row)
        if self._each_tick:
            self._each_tick(self, row)

    def end(self, outcome):
        self.outcome, self.route_result = outcome, outcome.route_result
        self.faults = [
            entry for entry in self.route_result.infractions if entry.kind != "min_speed_infractions"
        ]
        self.kinds = [entry.kind for entry in self.faults]

    def at(self, time_s):
        return self.rows[ticks(time_s)]

    def column(self, name):
        return [row[name] for row in self.rows]

    def changes(self, name):
        return [value for value, _ in itertools.groupby(self.column(name))]

    def actors(self, pattern):
        return list(self.world.get_actors().filter(pattern))

    def place_of(self, actor):
        return self.line.project(*frames.vector_from_carla(actor.get_location())[:2])

    def spawn(self, type_id, along_m, left_m=0.0, fixed=True):
        blueprint = self.world.get_blueprint_library().find(type_id)
        height_m = 1.0 if type_id.startswith("walker") else 0.02
        spot = carla.Location(*frames.vector_to_carla((*self.line.at(along_m, left_m), height_m)))
        facing = carla.Rotation(yaw=frames.yaw_to_carla(float(self.line.yaw_rad(along_m))))
        actor = self.world.spawn_actor(blueprint, carla.Transform(spot, facing))
        actor.set_simulate_physics(not fixed)
        return actor

    def set_lights(self, colour):
        self.world.freeze_all_traffic_lights(True)
        for light in self.actors("traffic.traffic_light"):
            light.set_state(getattr(carla.TrafficLightState, colour))

    def line_m(self):
        """How far along the route its first stop line is."""
        lane_id = self.briefing.route[0].lane_id
        line = next(line for line in self.briefing.stop_lines if line.lane_id == lane_id)
        lane = Polyline(next(lane for lane in self.briefing.lanes if lane.id == lane_id).centre_m)
        return self.line.project(*lane.at(line.along_m))[0]


class Pilot(Driver):
    """Works the pedals and wheel itself, so it can do what the controller never would.

    `speed` is in m/s, or a function of the time and the distance along the path. `path` lists places to
    drive through; the route itself if left out.
    """

    profile = PolicyInfo(policy="pilot")

    def __init__(self, speed=8.0, path=None):
        self._speed = speed if callable(speed) else lambda *_: speed
        self._places_m = path

    def begin(self, briefing):
        self._path = route_line(briefing)
        if self._places_m:
            self._path = Polyline(self._path.at(*np.array(self._places_m, dtype=float).T))

    def step(self, frame):
        tick, ego = frame.tick, frame.tick.ego
        along_m, _ = self._path.project(*ego.position_m[:2])
        x_m, y_m = self._path.at(along_m + 4.0) - ego.position_m[:2]
        steer = min(max(-1.5 * math.remainder(math.atan2(y_m, x_m) - ego.yaw_rad, math.tau), -1), 1)
        wanted_mps = self._speed(tick.time_s, along_m)
        pedals = vehicle.pedals(ego.speed_mps, (wanted_mps - ego.speed_mps) / TICK_S / 2)
        throttle, brake = pedals if wanted_mps else (0.0, 1.0)
        control = Control(episode=tick.episode, frame=tick.frame, throttle=throttle, steer=steer, brake=brake)
        return control, _decision(tick, None)


def stopping_at(stop_m, speed_mps=8.0):
    """A speed for a `Pilot` that brings the car to rest within a few centimetres of `stop_m`."""
    return lambda _, along_m: min(speed_mps, math.sqrt(2 * 3.0 * max(stop_m - along_m, 0.0)))


class Script(Driver):
    """Gives plans to the real controller.

    Each cue is a time ("2 s") or a distance along the route ("30 m"), and starts its plan once those before
    it have. A plan is four steps such as "Stop, Straight", one that stands for all four, or None.
    A single Accelerate ends in Keep Speed, so it is no sprint.
    """

    profile = PolicyInfo(policy="script")

    def __init__(self, cues):
        self._cues = list(cues.items())

    def cue(self, when, plan):
        self._cues.append((when, plan))

    def begin(self, briefing):
        self._controller, self._line = Controller(briefing), route_line(briefing)

    def step(self, frame):
        tick = frame.tick
        reached = {"s": tick.time_s, "m": self._line.project(*tick.ego.position_m[:2])[0]}
        while len(self._cues) > 1 and reached[self._cues[1][0][-1]] >= float(self._cues[1][0][:-1]):
            del self._cues[0]
        steps = self._cues[0][1]
        if isinstance(steps, str):
            steps = [*[steps] * (STEPS - 1), steps.replace("Accelerate", "Keep Speed")]
        if decision := _decision(tick, steps and [step.split(", ") for step in steps]):
            self._controller.accept(decision.plan_message())
        return self._controller.step(tick), decision


def _decision(tick, plan):
    if not tick.decision_due:
        return None
    return Decision(episode=tick.episode, frame=tick.frame, time_s=tick.time_s, plan=plan)


@pytest.fixture(scope="module")
def drive(simulator):
    """Drives a route with a `Pilot`, a `Script` or a policy's name; on empty roads unless told otherwise."""
    server = CarlaConnection(simulator, None)
    runner = EpisodeRunner(server)

    def drive(route, driver, seconds=None, prepare=None, each_tick=None, **settings):
        settings = {"traffic": False, "decide_every": 0.5, "transport": "direct", **settings}
        if seconds:
            settings["max_decisions"] = math.ceil(seconds / settings["decide_every"])
        if isinstance(driver, str):
            driver = DirectDriver(Settings(policy=driver, **settings))
        log = Drive(server.client, prepare, each_tick)
        ego = EgoSpec(bundled(route) if isinstance(route, str) else route)
        runner.run([DrivenEgo(ego, driver, [log])], Settings(**settings))
        return log

    yield drive
    server.release()
