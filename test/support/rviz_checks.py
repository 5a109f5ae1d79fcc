"""Checks layouts and markers against RViz's rules, without RViz 2."""

import yaml
from rclpy.qos import DurabilityPolicy, QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible
from visualization_msgs.msg import Marker

from support.ros_graph import ROOT

DISPLAY_PACKAGES = {
    "MarkerArray": "visualization_msgs",
    "Path": "nav_msgs",
    "Image": "sensor_msgs",
    "PointCloud2": "sensor_msgs",
}


def layout(name, ego="hero"):
    text = (ROOT / "rviz" / f"{name}.rviz").read_text().replace("/hero/", f"/{ego}/")
    return yaml.safe_load(text)["Visualization Manager"]


def shown_by(layout, publishers):
    """Returns the enabled displays' topics. Fails unless each display is stock and matches its publisher."""
    shown = set()
    for display in layout["Displays"]:
        package, _, kind = display["Class"].partition("/")
        assert package == "rviz_default_plugins"
        if kind == "TF":
            continue
        wanted = display["Topic"]
        [publisher] = publishers["/" + wanted["Value"]]
        assert publisher.topic_type == f"{DISPLAY_PACKAGES[kind]}/msg/{kind}"
        qos = QoSProfile(
            depth=wanted["Depth"],
            reliability=ReliabilityPolicy[wanted["Reliability Policy"].upper().replace(" ", "_")],
            durability=DurabilityPolicy[wanted["Durability Policy"].upper().replace(" ", "_")],
        )
        assert qos_check_compatible(publisher.qos_profile, qos)[0] != QoSCompatibility.ERROR
        # A volatile display of a latched topic would connect, and stay empty.
        assert qos.durability == publisher.qos_profile.durability
        shown |= {"/" + wanted["Value"]} if display["Enabled"] else set()
    return shown


def check_drawable(array):
    clear, *drawn = array.markers
    assert clear.action == Marker.DELETEALL
    assert len({(marker.ns, marker.id) for marker in array.markers}) == len(array.markers)
    for marker in drawn:
        assert marker.color.a > 0 and marker.scale.x > 0 and marker.header.frame_id in ("map", "hero")
        assert len(marker.colors) in (0, len(marker.points))
        assert marker.type != Marker.LINE_LIST or len(marker.points) % 2 == 0


def named(array, ns):
    return [marker for marker in array.markers if marker.ns == ns]
