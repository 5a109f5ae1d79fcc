"""A town's lights and signs as actors, which give each vehicle its limit and the signal that it is at."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.actors import Light, Sign, Vehicle
from driveagent_ros.sim.light_cycles import LightCycles, LightGroup
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.signals import MapSignal, SignalLine
from driveagent_ros.sim.town import Town

# CARLA's trigger boxes. That of a light, a stop or a yield lies this far before the line.
TRIGGER_SETBACK_M = 3.0
TRIGGER_HALF_LENGTH_M = 1.5
TRIGGER_LANE_SHARE = 0.5
SPEED_TRIGGER_LANE_SHARE = 0.7
TRIGGER_HEIGHT_M = 3.0
CELL_M = 16.0
# No vehicle touches a trigger from farther than this, centre to centre.
REACH_M = 8.0


class _Trigger(NamedTuple):
    """A box on one lane, which acts on any vehicle that touches it."""

    sign: Sign
    x_m: float
    y_m: float
    z_m: float
    yaw_rad: float
    half_length_m: float
    half_width_m: float

    @classmethod
    def of(cls, sign: Sign, line: SignalLine) -> "_Trigger":
        if sign.signal.kind == "speed_limit":
            setback_m = half_length_m = half_width_m = SPEED_TRIGGER_LANE_SHARE * line.width_m / 2
        else:
            setback_m, half_length_m = TRIGGER_SETBACK_M, TRIGGER_HALF_LENGTH_M
            half_width_m = TRIGGER_LANE_SHARE * line.width_m / 2
        centre = line.pose.compose(Pose(-setback_m))
        return cls(sign, *centre.xyz_m, math.radians(centre.yaw_deg), half_length_m, half_width_m)


class TrafficRules:
    def __init__(self, town: Town, ids: Iterator[int]) -> None:
        self.signs = [_actor(signal, next(ids)) for signal in town.signals]
        self.lights = {sign.signal.signal_id: sign for sign in self.signs if isinstance(sign, Light)}
        groups = [[[self.lights[key] for key in phase] for phase in phases] for phases in town.light_groups]
        self.cycles = LightCycles(list(self.lights.values()), groups)
        self._triggers: dict[tuple[float, float], list[_Trigger]] = defaultdict(list)
        for sign in self.signs:
            for line in sign.signal.lines:
                trigger = _Trigger.of(sign, line)
                for cell in itertools.product(_cells(trigger.x_m), _cells(trigger.y_m)):
                    self._triggers[cell].append(trigger)

    @staticmethod
    def group_of(light: Light) -> LightGroup:
        return light.phase.group

    def update_vehicle(self, vehicle: Vehicle) -> None:
        """Set the vehicle's speed limit, and the light or sign that it is at."""
        if vehicle.pose is vehicle.signals_read_at:
            return
        x_m, y_m, z_m, _, yaw_deg, _ = vehicle.signals_read_at = vehicle.pose
        vehicle.active_signal = None
        length_m, width_m, _ = vehicle.half_extent_m
        for sign, at_x_m, at_y_m, at_z_m, at_rad, half_length_m, half_width_m in self._triggers.get(
            (x_m // CELL_M, y_m // CELL_M), ()
        ):
            dx_m, dy_m = at_x_m - x_m, at_y_m - y_m
            if dx_m * dx_m + dy_m * dy_m > REACH_M * REACH_M or abs(at_z_m - z_m) > TRIGGER_HEIGHT_M:
                continue
            cos, sin, turn_rad = math.cos(at_rad), math.sin(at_rad), math.radians(yaw_deg) - at_rad
            along, across = abs(math.cos(turn_rad)), abs(math.sin(turn_rad))
            if (
                abs(dx_m * cos + dy_m * sin) > half_length_m + length_m * along + width_m * across
                or abs(dy_m * cos - dx_m * sin) > half_width_m + length_m * across + width_m * along
            ):
                continue
            cos, sin = math.cos(at_rad + turn_rad), math.sin(at_rad + turn_rad)
            if abs(dy_m * cos - dx_m * sin) > width_m + half_length_m * across + half_width_m * along:
                continue
            if sign.signal.kind == "speed_limit":
                vehicle.limit_kmh = sign.signal.limit_kmh
            else:
                vehicle.active_signal = sign


def _cells(at_m: float) -> set[float]:
    return {(at_m - REACH_M) // CELL_M, (at_m + REACH_M) // CELL_M}


def _actor(signal: MapSignal, actor_id: int) -> Sign:
    """A signal's actor. Clients find its lanes by sampling the trigger box along x, so x runs across them."""
    pose = signal.post._replace(yaw_deg=math.remainder(signal.post.yaw_deg + 90, 360))
    lines = [line for line in signal.lines if line.road_id == signal.lines[0].road_id]
    if signal.kind == "stop":
        # As with CARLA's painted stops, the actor is on the road, where Leaderboard 1.0 looks for it.
        x_m, y_m = (sum(line.pose[axis] for line in lines) / len(lines) for axis in (0, 1))
        pose = pose._replace(x_m=x_m, y_m=y_m)
    to_local = Pose(yaw_deg=-pose.yaw_deg).compose(Pose(-pose.x_m, -pose.y_m, -pose.z_m))
    centres = [to_local.compose(line.pose.compose(Pose(-TRIGGER_SETBACK_M))) for line in lines]
    xs_m, ys_m, zs_m = zip(*(centre.xyz_m for centre in centres), strict=True)
    x_m, y_m, z_m = ((min(parts_m) + max(parts_m)) / 2 for parts_m in (xs_m, ys_m, zs_m))
    half_width_m = (max(xs_m) - min(xs_m) + lines[0].width_m) / 2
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
