"""The TF tree: map, odom, base_link, hero, and the sensors on it. In a team, each ego has such a branch."""

from geometry_msgs.msg import Quaternion, Transform, TransformStamped
from rclpy.node import Node
from scipy.spatial.transform import Rotation

from driveagent_ros.core import frames, rig
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.bag import Bag

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

ODOM_FRAME = "odom"
BASE_FRAME = "base_link"
ORIGIN = (0.0, 0.0, 0.0)
NO_ROTATION = Rotation.identity()
NO_TF = "/tf and /tf_static are not published: tf2_msgs comes only with a ROS 2 installation."


class Transforms:
    _must_log_notice = TFMessage is None

    def __init__(self, node: Node, bag: Bag | None, ego: str = HERO) -> None:
        self.live = TFMessage is not None
        self._node = node
        self._bag = bag
        self._ego = ego
        prefix = "" if ego == HERO else f"{ego}/"
        self._odom, self._base = prefix + ODOM_FRAME, prefix + BASE_FRAME
        self._qos_profiles = {topics.TF: topics.STREAM, topics.TF_STATIC: topics.LATCHED}
        self._publishers = {
            topic: node.create_publisher(TFMessage, topic, qos)
            for topic, qos in self._qos_profiles.items()
            if self.live
        }

    def publish_rig(self, stamp_ns: int) -> None:
        if self._must_log_notice:  # Not sooner, so that bad input gets its one message alone.
            Transforms._must_log_notice = False
            self._node.get_logger().info(NO_TF)
        # The simulator's odometry does not drift, so odom stays on map.
        links = [
            _link(stamp_ns, convert.MAP_FRAME, self._odom),
            _link(stamp_ns, self._base, self._ego),
            _link(stamp_ns, self._ego, f"{self._ego}/imu"),
            _link(stamp_ns, self._ego, f"{self._ego}/gnss"),
        ]
        optical = Rotation.from_matrix(frames.OPTICAL_FROM_BODY.T)
        for view, mount in rig.DEFAULT_CAMERAS.items():
            body, rotation = (
                convert.camera_frame(view, self._ego),
                frames.rotation((0.0, 0.0, mount.yaw_ego_rad)),
            )
            links.append(_link(stamp_ns, self._ego, body, mount.position_ego_m, rotation))
            links.append(_link(stamp_ns, body, convert.optical_frame(view, self._ego), ORIGIN, optical))
        self._publish(topics.TF_STATIC, links)

    def publish_ego(self, stamp_ns: int, ego: EgoState) -> None:
        if self.live or self._bag:
            rotation = frames.rotation(ego.roll_pitch_yaw_rad)
            self._publish(topics.TF, [_link(stamp_ns, self._odom, self._base, ego.position_m, rotation)])

    def publish_point(self, stamp_ns: int, frame: str, position_m: Vec) -> None:
        self._publish(topics.TF, [_link(stamp_ns, convert.MAP_FRAME, frame, position_m)])

    def _publish(self, topic: str, links: list[TransformStamped]) -> None:
        if self.live:
            self._publishers[topic].publish(TFMessage(transforms=links))
        if self._bag:
            self._bag.write_transforms(self._node.resolve_topic_name(topic), self._qos_profiles[topic], links)


def _link(
    stamp_ns: int, parent: str, child: str, position_m: Vec = ORIGIN, rotation: Rotation = NO_ROTATION
) -> TransformStamped:
    x, y, z, w = rotation.as_quat().tolist()
    return TransformStamped(
        header=convert.header(stamp_ns, parent),
        child_frame_id=child,
        transform=Transform(translation=convert.vector(position_m), rotation=Quaternion(x=x, y=y, z=z, w=w)),
    )
