"""The town's lights and stop signs, found from their actors as the official criteria find them."""

from dataclasses import dataclass

import carla
import numpy as np

from driveagent_ros.core import frames
from driveagent_ros.core.lanes import LaneMap, StopLine, Track
from driveagent_ros.world.lanes import lane_id

STEP_M = 0.5
MAX_STEPS = 400
# A car waiting at a line this far past a stop sign's trigger has its centre in the trigger.
SIGN_LINE_PAST_TRIGGER_M = 2.0


@dataclass(frozen=True)
class Signal:
    actor: carla.TrafficSign
    location: carla.Location
    trigger_centre: carla.Location
    trigger_extent: carla.Vector3D
    lines: list[carla.Waypoint]


@dataclass(frozen=True)
class Signals:
    lights: list[Signal]
    stop_signs: list[Signal]

    def stop_lines(self, lanes: LaneMap) -> tuple[StopLine, ...]:
        found = []
        for signals, is_light in ((self.lights, True), (self.stop_signs, False)):
            for signal in signals:
                for line in signal.lines:
                    if (lane := lane_id(line)) in lanes.lanes:
                        x_m, y_m, _ = frames.vector_from_carla(line.transform.location)
                        along_m, _ = lanes.line(Track(lane)).project(x_m, y_m)
                        found.append(
                            StopLine(
                                lane_id=lane, along_m=along_m, signal_id=signal.actor.id, is_light=is_light
                            )
                        )
        return tuple(found)


def find_signals(world: carla.World, roads: carla.Map) -> Signals:
    actors = sorted(world.get_actors(), key=lambda actor: actor.id)
    sign_steps = int(SIGN_LINE_PAST_TRIGGER_M / STEP_M)
    return Signals(
        lights=[_signal(a, roads, MAX_STEPS) for a in actors if a.type_id == "traffic.traffic_light"],
        stop_signs=[_signal(a, roads, sign_steps) for a in actors if a.type_id == "traffic.stop"],
    )


def _signal(actor: carla.TrafficSign, roads: carla.Map, steps: int) -> Signal:
    transform, box = actor.get_transform(), actor.trigger_volume
    centre = carla.Location(transform.transform(carla.Location(box.location)))
    across = transform.get_forward_vector()
    under: dict[tuple[int, int], carla.Waypoint] = {}
    for offset_m in np.arange(-0.9 * box.extent.x, 0.9 * box.extent.x, 1.0).tolist():
        waypoint = roads.get_waypoint(centre + carla.Location(across.x * offset_m, across.y * offset_m))
        under.setdefault((waypoint.road_id, waypoint.lane_id), waypoint)
    lines = [_towards_junction(waypoint, steps) for waypoint in under.values()]
    return Signal(actor, transform.location, centre, box.extent, lines)


def _towards_junction(waypoint: carla.Waypoint, steps: int) -> carla.Waypoint:
    for _ in range(steps):
        if waypoint.is_junction or not (ahead := waypoint.next(STEP_M)) or ahead[0].is_junction:
            break
        waypoint = ahead[0]
    return waypoint
