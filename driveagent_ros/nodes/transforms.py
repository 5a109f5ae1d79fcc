"""The TF tree: map, odom, base_link, hero, and the sensors on it. In a team, each ego has such a branch."""

from geometry_msgs.msg import Quaternion, Transform, TransformStamped
from rclpy.node import Node
from scipy.spatial.transform import Rotation

from driveagent_ros.core import frames
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.rig import Camera, Rig
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.nodes import convert, sensor_messages, topics
from driveagent_ros.nodes.bag import Bag

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

HAS_TF = TFMessage is not None
ODOM_FRAME = "odom"
BASE_FRAME = "base_link"
ORIGIN = (0.0, 0.0, 0.0)
NO_ROTATION = Rotation.identity()
NO_TF = "/tf and /tf_static are not published: tf2_msgs comes only with a ROS 2 installation."


class Transforms:
    _must_log_notice = not HAS_TF

    def __init__(self, node: Node, bag: Bag | None, ego: str = HERO) -> None:
        self._node = node
        self._bag = bag
        self._ego = ego
        prefix = "" if ego == HERO else f"{ego}/"
        self._odom, self._base = prefix + ODOM_FRAME, prefix + BASE_FRAME
        self._qos_profiles = {topics.TF: topics.STREAM, topics.TF_STATIC: topics.LATCHED}
        self._publishers = {
            topic: node.create_publisher(TFMessage, topic, qos)
            for topic, qos in self._qos_profiles.items()
            if HAS_TF
        }

    def publish_rig(self, stamp_ns: int, rig: Rig, car: str) -> None:
        if self._must_log_notice:  # Not sooner, so that bad input gets its one message alone.
            Transforms._must_log_notice = False
            self._node.get_logger().info(NO_TF)
        # The simulator's odometry does not drift, so odom stays on map.
        links = [
            _link(stamp_ns, convert.MAP_FRAME, self._odom),
            *(_link(stamp_ns, self._base, name) for name in dict.fromkeys((self._ego, car))),
            *(_link(stamp_ns, car, f"{car}/{name}") for name in built_in_sensors(rig)),
        ]
        optical = Rotation.from_matrix(frames.OPTICAL_FROM_BODY.T)
        for sensor in rig.everything.values():
            body, rotation = f"{car}/{sensor.ros_name}", frames.rotation(sensor.roll_pitch_yaw_rad)
            measured_in = sensor_messages.frame_id(sensor, car)
            if isinstance(sensor, Camera) and measured_in == body:
                rotation *= optical
            links.append(_link(stamp_ns, car, body, sensor.position_ego_m, rotation))
            if measured_in != body:
                links.append(_link(stamp_ns, body, measured_in, ORIGIN, optical))
        self._publish(topics.TF_STATIC, links)

    def publish_ego(self, stamp_ns: int, ego: EgoState) -> None:
        if HAS_TF or self._bag:
            rotation = frames.rotation(ego.roll_pitch_yaw_rad)
            self._publish(topics.TF, [_link(stamp_ns, self._odom, self._base, ego.position_m, rotation)])

    def publish_point(self, stamp_ns: int, frame: str, position_m: Vec) -> None:
        self._publish(topics.TF, [_link(stamp_ns, convert.MAP_FRAME, frame, position_m)])

    def _publish(self, topic: str, links: list[TransformStamped]) -> None:
        if HAS_TF:
            self._publishers[topic].publish(TFMessage(transforms=links))
        if self._bag:
            self._bag.write_transforms(self._node.resolve_topic_name(topic), self._qos_profiles[topic], links)


def built_in_sensors(rig: Rig) -> list[str]:
    """The IMU and the GNSS receiver that every car has, unless a sensor of the rig has that name."""
    taken = {sensor.ros_name for sensor in rig.everything.values()}
    return [name for name in ("imu", "gnss") if name not in taken]


def _link(
    stamp_ns: int, parent: str, child: str, position_m: Vec = ORIGIN, rotation: Rotation = NO_ROTATION
) -> TransformStamped:
    x, y, z, w = rotation.as_quat().tolist()
    return TransformStamped(
        header=convert.header(stamp_ns, parent),
        child_frame_id=child,
        transform=Transform(translation=convert.vector(position_m), rotation=Quaternion(x=x, y=y, z=z, w=w)),
    )
