"""The noise on the speed and the position that a policy is told. The controller keeps the true state."""

import math
from dataclasses import replace

import numpy as np

from driveagent_ros.core import rig
from driveagent_ros.core.geodesy import M_PER_DEG
from driveagent_ros.core.messages import EpisodeInfo, Frame, Tick
from driveagent_ros.core.sensor_faults import position_error_m, speed_error_mps


def noisy_tick(tick: Tick, briefing: EpisodeInfo) -> Tick:
    levels, seed = briefing.perturbations, briefing.seed
    if "speed_noise" in levels:
        tick = tick.at_speed(max(tick.ego.speed_mps + speed_error_mps(levels, seed, tick.frame), 0.0))
    if "position_noise" in levels:
        (east_m, north_m), (x_m, y_m, z_m) = position_error_m(levels, seed, tick.frame), tick.ego.position_m
        ego = tick.ego.model_copy(update={"position_m": (x_m + east_m, y_m + north_m, z_m)})
        tick = tick.model_copy(update={"ego": ego})
    return tick


def with_state_noise(frame: Frame, briefing: EpisodeInfo | None) -> Frame:
    if not briefing:
        return frame
    sensors = dict(frame.sensors)
    if "position_noise" in briefing.perturbations:
        east_m, north_m = position_error_m(briefing.perturbations, briefing.seed, frame.tick.frame)
        for name, fix in frame.sensors.items():
            if briefing.rig.sensors[name].type == rig.GNSS:
                east_deg = east_m / M_PER_DEG / math.cos(math.radians(fix[0]))
                sensors[name] = np.add(fix, (north_m / M_PER_DEG, east_deg, 0.0))
    return replace(frame, tick=noisy_tick(frame.tick, briefing), sensors=sensors)
