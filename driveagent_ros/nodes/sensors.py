"""Publishes what the car senses, on carla_ros_bridge's topics."""

from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Imu, NavSatFix
from std_msgs.msg import Float32, String

from driveagent_ros.core.messages import Control, EpisodeInfo, Frame, Tick
from driveagent_ros.core.rig import VIEWS, RgbImage
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.bag import Bag
from driveagent_ros.nodes.publishers import BaggedPublisher, ImagePublisher
from driveagent_ros.nodes.transforms import Transforms


class SimClock:
    """Publishes /clock, once for each time, however many egos share it."""

    def __init__(self, node: Node, bag: Bag | None = None) -> None:
        self._publisher = BaggedPublisher(node, Clock, topics.CLOCK, topics.STREAM, bag)
        self._stamp_ns: int | None = None

    def show(self, stamp_ns: int) -> None:
        if stamp_ns != self._stamp_ns:
            self._stamp_ns = stamp_ns
            self._publisher.publish(Clock(clock=convert.time(stamp_ns)))


class Sensors:
    def __init__(
        self, node: Node, bag: Bag | None = None, ego: str = HERO, clock: SimClock | None = None
    ) -> None:
        self.transforms = Transforms(node, bag, ego)
        self._ego = ego
        self._clock = clock or SimClock(node, bag)
        self._speed = BaggedPublisher(node, Float32, topics.SPEED, topics.STREAM, bag)
        self._odometry = BaggedPublisher(node, Odometry, topics.ODOMETRY, topics.STREAM, bag)
        self._imu = BaggedPublisher(node, Imu, topics.IMU, topics.STREAM, bag)
        self._gnss = BaggedPublisher(node, NavSatFix, topics.GNSS, topics.STREAM, bag)
        self._status = BaggedPublisher(node, DiagnosticArray, topics.VEHICLE_STATUS, topics.STREAM, bag)
        self._navigation = BaggedPublisher(node, String, topics.NAVIGATION, topics.STREAM, bag)
        self._waypoints = BaggedPublisher(node, Path, topics.WAYPOINTS, topics.LATCHED, bag)
        self._images = {v: ImagePublisher(node, topics.image(v), topics.IMAGES, bag) for v in VIEWS}
        self._infos = {
            v: BaggedPublisher(node, CameraInfo, topics.camera_info(v), topics.STREAM, bag) for v in VIEWS
        }

    def image_subscription_counts(self) -> list[int]:
        return [publisher.raw.listeners for publisher in self._images.values()]

    def wants_views(self, own: int) -> bool:
        """Whether anyone wants images, beyond the `own` subscriptions that the driver has to each."""
        others = [*self._infos.values(), *(publisher.jpeg for publisher in self._images.values())]
        return max(self.image_subscription_counts()) > own or any(publisher.wanted for publisher in others)

    def wants_readings(self) -> bool:
        return self._imu.wanted or self._gnss.wanted

    def publish_route(self, episode_info: EpisodeInfo, stamp_ns: int) -> None:
        self.transforms.publish_rig(stamp_ns)
        self._waypoints.publish(
            convert.path(stamp_ns, ((p.position_m, p.yaw_rad) for p in episode_info.route))
        )

    def publish_state(self, frame: Frame) -> None:
        tick = frame.tick
        self._clock.show(tick.stamp_ns)
        self.transforms.publish_ego(tick.stamp_ns, tick.ego)
        self._speed.publish(Float32(data=tick.ego.speed_mps))
        self._odometry.offer(convert.odometry, tick.stamp_ns, tick.ego, self._ego)
        self._navigation.publish(String(data=tick.navigation.text))
        if frame.readings:
            self._imu.offer(convert.imu, tick.stamp_ns, tick.ego, frame.readings, self._ego)
            self._gnss.offer(convert.gnss, tick.stamp_ns, frame.readings, self._ego)

    def publish_views(self, stamp_ns: int, views: Mapping[str, RgbImage], again: bool = False) -> None:
        for view, image in views.items():
            size_px, header = (
                image.shape[1::-1],
                convert.header(stamp_ns, convert.optical_frame(view, self._ego)),
            )
            self._infos[view].offer(convert.camera_info, stamp_ns, view, size_px, self._ego, again=again)
            self._images[view].publish(header, image, again)

    def publish_status(self, tick: Tick, control: Control, completion_percent: float) -> None:
        if self._status.wanted:
            values = {
                "speed_mps": tick.ego.speed_mps,
                "speed_limit_mps": tick.ego.speed_limit_mps,
                **control.model_dump(include={"throttle", "steer", "brake", "manoeuvre"}),
                "completion_percent": float(completion_percent),
            }
            status = convert.status("vehicle", control.fallback, values, self._ego)
            self._status.publish(
                DiagnosticArray(header=convert.header(tick.stamp_ns, self._ego), status=[status])
            )

    def drain(self) -> None:
        for publisher in self._images.values():
            publisher.raw.drain()
