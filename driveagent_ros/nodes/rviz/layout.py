"""Fits a bundled RViz layout to a rig."""

import re
import struct
from typing import Any

import yaml

from driveagent_ros.core import rig as rigs
from driveagent_ros.core.rig import Camera, Rig, Sensor
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.nodes import topics

# The field that colours the points, and their size in pixels.
CLOUDS = {rigs.LIDAR: ("intensity", 2), rigs.SEMANTIC_LIDAR: ("ObjTag", 2), rigs.RADAR: ("Velocity", 6)}
CAMERA_TOPIC = re.compile(r"carla/hero/\w+/image")
WINDOW_WIDTH_PX = 1600
# In the state that Qt saves of the window, the row of docks that holds the six default cameras.
CAMERA_ROW = re.compile("fc0100000006(?:fb.+?00ffffff){6}")


def fitted(bundled: str, rig: Rig, ego: str = HERO, shows_privileged: bool = True) -> str:
    """The layout with the rig's cameras and point clouds in place of the default cameras.

    A layout that shows one camera gets the front one.
    """
    layout = yaml.safe_load(bundled)
    manager, window = layout["Visualization Manager"], layout["Window Geometry"]
    kept = [each for each in manager["Displays"] if not CAMERA_TOPIC.fullmatch(_topic(each))]
    cameras = [sensor for sensor in rig.everything.values() if isinstance(sensor, Camera)]
    if len(manager["Displays"]) - len(kept) == 1:
        cameras = [camera for camera in cameras if camera.id == rig.front_view]
    clouds = [sensor for sensor in rig.sensors.values() if sensor.type in CLOUDS]
    added = [_display(each, shows_privileged or not each.is_privileged) for each in (*cameras, *clouds)]
    manager["Displays"] = kept + added
    for display in filter(_topic, manager["Displays"]):
        display["Topic"]["Value"] = topics.of(ego, _topic(display), topics.car_name(ego, rig))
    if state := window.get("QMainWindow State"):
        window["QMainWindow State"] = CAMERA_ROW.sub(_dock_row([camera.id for camera in cameras]), state)
    return str(yaml.safe_dump(layout, sort_keys=False))


def _topic(display: dict[str, Any]) -> str:
    return str(display.get("Topic", {}).get("Value", ""))


def _display(sensor: Sensor, enabled: bool) -> dict[str, Any]:
    display = {
        "Class": f"rviz_default_plugins/{'PointCloud2' if sensor.type in CLOUDS else 'Image'}",
        "Name": sensor.id,
        "Enabled": enabled,
        "Topic": {
            "Value": topics.sensor(sensor),
            "Depth": 2,
            "Durability Policy": "Volatile",
            "History Policy": "Keep Last",
            "Reliability Policy": "Reliable",
        },
    }
    if sensor.type in CLOUDS:
        channel, size_px = CLOUDS[sensor.type]
        display |= {"Style": "Points", "Size (Pixels)": size_px, "Position Transformer": "XYZ"}
        display |= {"Color Transformer": "Intensity", "Channel Name": channel}
    return display


def _dock_row(names: list[str]) -> str:
    """Docks of equal width side by side, in the form of `QMainWindow.saveState`."""
    row, width_px = struct.pack(">BBI", 0xFC, 1, len(names)), WINDOW_WIDTH_PX // max(len(names), 1)
    for number, name in enumerate(names):
        text = name.encode("utf-16-be")
        row += struct.pack(">BI", 0xFB, len(text)) + text
        row += struct.pack(">B4I", 1, number * width_px, width_px, 62, 0xFFFFFF)
    return row.hex()
