"""Publishes what the car senses, on carla_ros_bridge's topics."""

from nav_msgs.msg import Odometry, Path
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Float32, String

from driveagent_ros.core.messages import Briefing, Frame
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.base import RecordNode


class Sensors:
    def __init__(self, node: RecordNode) -> None:
        self._clock = node.create_publisher(Clock, topics.CLOCK, topics.STREAM)
        self._speed = node.create_publisher(Float32, topics.SPEED, topics.STREAM)
        self._odometry = node.create_publisher(Odometry, topics.ODOMETRY, topics.STREAM)
        self._navigation = node.create_publisher(String, topics.NAVIGATION, topics.STREAM)
        self._waypoints = node.create_publisher(Path, topics.WAYPOINTS, topics.LATCHED)
        self._images = {v: node.create_publisher(Image, topics.image(v), topics.PICTURES) for v in VIEWS}
        self._infos = {
            v: node.create_publisher(CameraInfo, topics.camera_info(v), topics.STREAM) for v in VIEWS
        }

    def viewers(self, own: int) -> bool:
        """Whether anyone wants pictures, beyond the `own` subscriptions that the agent has to each."""
        return any(publisher.get_subscription_count() > own for publisher in self._images.values()) or any(
            publisher.get_subscription_count() for publisher in self._infos.values()
        )

    def all_seen(self) -> bool:
        return all(publisher.get_subscription_count() for publisher in self._images.values())

    def publish_route(self, briefing: Briefing, stamp_ns: int) -> None:
        self._waypoints.publish(convert.path(stamp_ns, ((p.position_m, p.yaw_rad) for p in briefing.route)))

    def publish_state(self, frame: Frame) -> None:
        tick = frame.tick
        self._clock.publish(Clock(clock=convert.time(tick.stamp_ns)))
        self._speed.publish(Float32(data=tick.ego.speed_mps))
        self._odometry.publish(convert.odometry(tick.stamp_ns, tick.ego))
        self._navigation.publish(String(data=tick.navigation.text))

    def publish_views(self, frame: Frame) -> None:
        for view, picture in frame.views.items():
            self._infos[view].publish(convert.camera_info(frame.tick.stamp_ns, view))
            if self._images[view].get_subscription_count():
                self._images[view].publish(convert.image(frame.tick.stamp_ns, view, picture))
