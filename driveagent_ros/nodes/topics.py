"""Topic names and qualities of service. Names are relative, so a namespace moves them all."""

from rclpy.qos import DurabilityPolicy, QoSProfile

STREAM = QoSProfile(depth=10)
# Deep enough for the history between two decisions; a set of six is 26 MB.
PICTURES = QoSProfile(depth=6)
LATEST = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

CLOCK = "/clock"
SPEED = "carla/hero/speedometer"
ODOMETRY = "carla/hero/odometry"
WAYPOINTS = "carla/hero/waypoints"

NAVIGATION = "driveagent/hero/navigation"
BRIEFING = "driveagent/hero/briefing"
TICK = "driveagent/hero/tick"
PROFILE = "driveagent/hero/profile"
PLAN = "driveagent/hero/plan"
REASONING = "driveagent/hero/reasoning"
DECISION = "driveagent/hero/decision"
CONTROL = "driveagent/hero/control"
MARKERS = "driveagent/hero/markers"
TRUTH = "driveagent/hero/privileged/truth"


def image(view: str) -> str:
    return f"carla/hero/rgb_{view}/image"


def camera_info(view: str) -> str:
    return f"carla/hero/rgb_{view}/camera_info"


def depth_image(view: str) -> str:
    return f"driveagent/hero/privileged/depth_{view}"


def tool(node_name: str, part: str) -> str:
    """`part` is offer, request or reply."""
    return f"driveagent/hero/{node_name}/{part}"
