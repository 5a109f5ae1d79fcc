"""Logged drives made by hand, on a straight road along x with a lane on each side of y = 1.75."""

from pathlib import Path

import numpy as np

from driveagent_ros.audit.logged_drive import LoggedDrive
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.rig import DEFAULT_CAMERAS
from driveagent_ros.runlog import scene
from driveagent_ros.runlog.reader import RouteLog
from driveagent_ros.runlog.schema import DecisionLine, MapLane, RouteMap, StoredIncident, TickLine

HALF_EXTENTS_M = {"car": (2.5, 1.0, 0.75), "truck": (4.0, 1.3, 1.8), "pedestrian": (0.25, 0.25, 0.9)}
HALF_EXTENTS_M["dirtdebris01"] = 0.9, 0.75, 0.07
EGO_ID, LIGHT_ID = 1, 99
ROAD = RouteMap(
    route_m=[(x_m, 0) for x_m in range(200)],
    lanes=[MapLane(centre_m=[(-50, y_m), (250, y_m)], width_m=3.5) for y_m in (0, 3.5)],
)


def actor(label, x_m, y_m=0.0, velocity_mps=(0, 0), yaw_rad=0.0):
    return label, x_m, y_m, velocity_mps, yaw_rad


def decision(plan=None, speed_mps=10.0, **fields):
    """`plan` has a letter for each step's speed, and may end in L or R for a turn."""
    speeds = {"A": "Accelerate", "K": "Keep Speed", "D": "Decelerate", "S": "Stop"}
    way = {"L": "Left Turn", "R": "Right Turn"}.get((plan or "")[4:], "Straight")
    steps = plan and [(speeds[letter], way) for letter in plan[:4]]
    usual = {"frame": 0, "time_s": 0, "mode": "text", "text": "", "tool_calls": [], "latency_s": 0}
    return DecisionLine(**usual | fields, plan=steps, speed_mps=speed_mps)


def logged(*actors, speed_mps=10.0, left_m=0.0, ticks=1, light=None, hits=None, walls=(), sensors=None):
    """The actors get the ids 2, 3 and so on. `light` is its stop line's x and its colour."""
    lines = [
        TickLine(
            **{"frame": frame, "time_s": frame * TICK_S, "yaw_rad": 0, "throttle": 0, "steer": 0, "brake": 0},
            position_m=(speed_mps * frame * TICK_S, left_m, 0),
            speed_mps=speed_mps,
        )
        for frame in range(ticks)
    ]
    bodies = [
        scene.Body(
            id=number,
            label=label,
            half_extent_m=HALF_EXTENTS_M[label],
            offset_m=(0, 0, HALF_EXTENTS_M[label][2]),
            is_ego=number == EGO_ID,
        )
        for number, (label, *_) in enumerate([actor("car", 0), *actors], EGO_ID)
    ]
    rows = np.array(
        [
            (
                frame,
                number,
                (*np.add((x_m, y_m), np.multiply(mps, frame * TICK_S)) * 100, 0),
                yaw * 1e3,
                np.multiply(mps, 100),
            )
            for frame in range(ticks)
            for number, (_, x_m, y_m, mps, yaw) in enumerate(actors, EGO_ID + 1)
        ],
        scene.ROW,
    )
    news = {"bodies": bodies, "walls": walls}
    if light:
        place = {
            "position_m": (light[0], -3, 0),
            "lines": [(light[0], 0, 0, 0)],
            "heads_m": [(light[0] + 10, 0, 5)],
        }
        news |= {
            "signals": [scene.SignalPlace(id=LIGHT_ID, is_light=True, **place)],
            "lights": {LIGHT_ID: light[1]},
        }
    crash = {"kind": "collisions_vehicle", "time_s": lines[-1].time_s, "position_m": (0, 0, 0)}
    incidents = [StoredIncident(**crash, message=f"type=x and id={hits} at")] if hits else []
    log = RouteLog("test", Path(), None, ROAD, lines, [], incidents)
    whole = scene.Scene([scene.SceneLine(frame=0, **news)], rows)
    return LoggedDrive(log, ROAD, whole, sensors or list(DEFAULT_CAMERAS.values()))
