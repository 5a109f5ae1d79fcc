"""Runs the traffic light cycles, and tells each vehicle its speed limit and the signal that it is at."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import carla
import numpy as np

from driveagent_ros.core.vehicle import braking_distance_m
from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.actors import Light, Sign, Vehicle
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render_input import LightState
from driveagent_ros.sim.signals import MapSignal, SignalLine
from driveagent_ros.sim.town import Town

TRIGGER_SETBACK_M = 2.0
# The Traffic Manager brakes fully once it is told of a light, so this is about where its cars wait.
NOTICE_M = 1.5
NOTICE_S = 0.15
CELL_M = 50.0


class LightGroup:
    """A junction's lights, whose phases take turns: green, yellow, then all red."""

    def __init__(self, phases: list[list[Light]]) -> None:
        self._phases = phases
        self.lights = [light for phase in phases for light in phase]
        for index, light in enumerate(self.lights):
            light.pole_index = index
        self.reset()

    def reset(self) -> None:
        for light in self.lights:
            light.state, light.elapsed_s = LightState.RED, 0.0
        self._enter(0, LightState.GREEN)

    def advance(self, dt_s: float) -> None:
        lead = self._phases[self._phase][0]
        if lead.frozen:
            return
        for light in self._phases[self._phase]:
            light.elapsed_s += dt_s
        stage_s = {LightState.GREEN: lead.green_s, LightState.YELLOW: lead.yellow_s}.get(
            self._stage, lead.red_s
        )
        if lead.elapsed_s < stage_s - 1e-6:
            return
        if self._stage == LightState.RED:
            self._enter((self._phase + 1) % len(self._phases), LightState.GREEN)
        else:
            self._enter(self._phase, LightState.YELLOW if self._stage == LightState.GREEN else LightState.RED)

    def _enter(self, phase: int, stage: LightState) -> None:
        self._phase, self._stage = phase, stage
        for light in self._phases[phase]:
            light.state, light.elapsed_s = stage, 0.0


class TrafficRules:
    def __init__(self, town: Town, ids: Iterator[int]) -> None:
        self._road_limits_kmh = town.road_limits_kmh
        self.signs = [_actor(signal, next(ids)) for signal in town.signals]
        self.lights = {sign.signal.signal_id: sign for sign in self.signs if isinstance(sign, Light)}
        self.groups = [
            LightGroup([[self.lights[signal_id] for signal_id in phase] for phase in phases])
            for phases in town.light_groups
        ]
        self._lines: dict[tuple[int, int], list[tuple[Sign, SignalLine, float, float]]] = defaultdict(list)
        for sign in self.signs:
            for line in sign.signal.lines:
                column, row = _cell(line.pose)
                yaw_rad = math.radians(line.pose.yaw_deg)
                for i, j in itertools.product((-1, 0, 1), repeat=2):
                    self._lines[column + i, row + j].append(
                        (sign, line, math.cos(yaw_rad), math.sin(yaw_rad))
                    )

    def group_of(self, light: Light) -> LightGroup:
        return next(group for group in self.groups if light in group.lights)

    def update_vehicle(self, vehicle: Vehicle, lane: carla.Waypoint, dt_s: float) -> None:
        """Set the vehicle's speed limit, and the light or sign that it is at."""
        if stretches := self._road_limits_kmh.get(lane.road_id):
            on_road_kmh = next((kmh for start_m, kmh in reversed(stretches) if start_m <= lane.s), None)
            if on_road_kmh and on_road_kmh != vehicle.road_limit_kmh:
                vehicle.limit_kmh = vehicle.road_limit_kmh = on_road_kmh

        speed_mps = math.hypot(*vehicle.velocity_mps[:2])
        notice_m = NOTICE_M + NOTICE_S * speed_mps + braking_distance_m(speed_mps)
        active_signal = None
        x_m, y_m, z_m, _, yaw_deg, _ = vehicle.pose
        for sign, line, cos, sin in self._lines.get(_cell(vehicle.pose), ()):
            at = line.pose
            in_lane = abs((at.y_m - y_m) * cos - (at.x_m - x_m) * sin) < line.width_m / 2
            if not (in_lane and abs(at.z_m - z_m) < 3 and math.cos(math.radians(at.yaw_deg - yaw_deg)) > 0.5):
                continue
            ahead_m = (at.x_m - x_m) * cos + (at.y_m - y_m) * sin
            if sign.signal.kind == "speed_limit":
                if abs(ahead_m) <= 1 + speed_mps * dt_s:
                    vehicle.limit_kmh = sign.signal.limit_kmh
            elif ahead_m > 0 and (
                sign is vehicle.active_signal or ahead_m < vehicle.half_extent_m[0] + notice_m
            ):
                active_signal = sign
        vehicle.active_signal = active_signal


def _cell(pose: Pose) -> tuple[int, int]:
    return int(pose.x_m // CELL_M), int(pose.y_m // CELL_M)


def _actor(signal: MapSignal, actor_id: int) -> Sign:
    """A signal's actor. Clients find its lanes by sampling the trigger box along x, so x runs across them."""
    pose = signal.post._replace(yaw_deg=math.remainder(signal.post.yaw_deg + 90, 360))
    lines = [line for line in signal.lines if line.road_id == signal.lines[0].road_id]
    if signal.kind == "stop":
        # As with CARLA's painted stops, the actor is on the road, where Leaderboard 1.0 looks for it.
        x_m, y_m, _ = np.mean([line.pose.xyz_m for line in lines], axis=0).tolist()
        pose = pose._replace(x_m=x_m, y_m=y_m)
    centres_m = np.array([pose.to_local(line.pose.compose(Pose(-TRIGGER_SETBACK_M)).xyz_m) for line in lines])
    x_m, y_m, z_m = ((centres_m.min(axis=0) + centres_m.max(axis=0)) / 2).tolist()
    half_width_m = float(np.ptp(centres_m[:, 0]) + lines[0].width_m) / 2
    is_light = signal.kind == "light"
    names = {"light": "traffic_light", "speed_limit": f"speed_limit.{signal.limit_kmh:.0f}"}
    return (Light if is_light else Sign)(
        id=actor_id,
        type_id=f"traffic.{names.get(signal.kind, signal.kind)}",
        pose=pose,
        box_centre_m=(x_m, y_m, z_m + 1),
        # ScenarioRunner ignores a stop sign's rotation, so a sign's box is square.
        half_extent_m=(half_width_m, 1.0 if is_light else half_width_m, 1.0),
        tag=Tag.TRAFFIC_LIGHT if is_light else Tag.TRAFFIC_SIGN,
        signal=signal,
    )
