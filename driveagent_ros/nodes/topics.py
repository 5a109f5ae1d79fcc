"""Topic names and qualities of service. Names are relative, so a namespace moves them all."""

import re

from rclpy.qos import DurabilityPolicy, QoSProfile

from driveagent_ros.core import rig
from driveagent_ros.core.rig import Camera, Rig, Sensor
from driveagent_ros.core.vehicle import HERO

# Five seconds of ticks, for a subscriber that falls behind a world running flat out.
STREAM = QoSProfile(depth=100)
# A drive begins once the bridge has found its nodes, which may be before they have found their other readers.
LATCHED_STREAM = QoSProfile(depth=STREAM.depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Deep enough for the history between two decisions; a set of six is 26 MB.
IMAGES = QoSProfile(depth=6)
LATEST = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


CLOCK = "/clock"
TF = "/tf"
TF_STATIC = "/tf_static"
DIAGNOSTICS = "/diagnostics"
SPEED = "carla/hero/speedometer"
ODOMETRY = "carla/hero/odometry"
WAYPOINTS = "carla/hero/waypoints"
IMU = "carla/hero/imu"
GNSS = "carla/hero/gnss"
VEHICLE_STATUS = "carla/hero/vehicle_status"
VEHICLE_CONTROL = "carla/hero/vehicle_control_cmd"
ACKERMANN = "carla/hero/ackermann_cmd"

NAVIGATION = "driveagent/hero/navigation"
BRIEFING = "driveagent/hero/briefing"
TICK = "driveagent/hero/tick"
PROFILE = "driveagent/hero/profile"
PLAN = "driveagent/hero/plan"
TRAJECTORY = "driveagent/hero/trajectory"
REASONING = "driveagent/hero/reasoning"
DECISION = "driveagent/hero/decision"
CONTROL = "driveagent/hero/control"
MARKERS = "driveagent/hero/markers"
MAP = "driveagent/hero/map"
PLAN_PATH = "driveagent/hero/plan_path"
TOOL_MOSAIC = "driveagent/hero/tool_calls/image"
FRONT_VIEW = "driveagent/hero/front_view/image"
TRUTH = "driveagent/hero/privileged/truth"
SENT = "driveagent/hero/messages/sent"
HEARD = "driveagent/hero/messages/heard"
TEAM_MARKERS = "driveagent/team/markers"
TEAM_MAP = "driveagent/team/map"


def car_name(ego: str, sensor_rig: Rig) -> str:
    """The name under `carla/` and in the sensors' TF frames. In a team it is the ego's own."""
    return sensor_rig.ros_name if ego == HERO else ego


def of(ego: str, topic: str, car: str | None = None) -> str:
    """Returns that ego's topic in place of the hero's. `car` is its name under `carla/`, if that differs."""
    topic = re.sub(f"^carla/{HERO}/", f"carla/{car or ego}/", topic)
    return re.sub(f"^driveagent/{HERO}/", f"driveagent/{ego}/", topic)


def on_car(name: str) -> str:
    return f"carla/hero/{name}"


def sensor(mounted: Sensor) -> str:
    return on_car(f"{mounted.ros_name}/image" if isinstance(mounted, Camera) else mounted.ros_name)


def sensor_qos(mounted: Sensor) -> QoSProfile:
    return STREAM if mounted.type in (rig.IMU, rig.GNSS) else IMAGES


def compressed(image_topic: str) -> str:
    """Returns the topic on which image_transport looks for the compressed version."""
    return f"{image_topic}/compressed"


def camera_info(camera: Sensor) -> str:
    return on_car(f"{camera.ros_name}/camera_info")


def depth_image(view: str) -> str:
    return f"driveagent/hero/privileged/depth_{rig.ros_name_of(view)}"


def tool(node_name: str, part: str) -> str:
    """Returns a tool node's topic. `part` is offer, request or reply."""
    return f"driveagent/hero/{node_name}/{part}"
