"""Publishes the clock, the car's state and its route, on carla_ros_bridge's topics."""

from collections import Counter
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, NavSatFix
from std_msgs.msg import Float32, String

from driveagent_ros.core import frames
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Control, EpisodeInfo, Frame, Tick
from driveagent_ros.core.rig import Rig
from driveagent_ros.core.rig_file import ODOMETRY, OPENDRIVE_MAP, SPEEDOMETER
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.bag import Bag
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.publishers import BaggedPublisher
from driveagent_ros.nodes.transforms import Transforms, built_in_sensors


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
    """What every car has, and the rig's pseudo sensors. `RigPublishers` has the rest of the rig."""

    def __init__(self, node: RecordNode, bag: Bag | None, clock: SimClock) -> None:
        def publishers(kind: type, names: list[str], latched: bool = False) -> list[BaggedPublisher]:
            qos = topics.LATCHED if latched else topics.STREAM
            distinct = {node.resolve_topic_name(topic): topic for topic in names}
            return [BaggedPublisher(node, kind, topic, qos, bag) for topic in distinct.values()]

        def pseudo(kind: str) -> list[str]:
            return [topics.on_car(name) for each, name in node.rig.pseudo_sensors.items() if each == kind]

        _check_names(node.rig)
        self._transforms = Transforms(node, bag, node.ego)
        self._rig, self._car = node.rig, node.car
        self._clock = clock
        self._speed = publishers(Float32, [topics.SPEED, *pseudo(SPEEDOMETER)])
        self._odometry = publishers(Odometry, [topics.ODOMETRY, *pseudo(ODOMETRY)])
        built_in = built_in_sensors(node.rig)
        self._imu = publishers(Imu, [topics.IMU] * ("imu" in built_in))
        self._gnss = publishers(NavSatFix, [topics.GNSS] * ("gnss" in built_in))
        self._status = BaggedPublisher(node, DiagnosticArray, topics.VEHICLE_STATUS, topics.STREAM, bag)
        self._navigation = BaggedPublisher(node, String, topics.NAVIGATION, topics.STREAM, bag)
        # A node that reads our tick and the route works with any rig.
        self._waypoints = publishers(Path, [topics.WAYPOINTS, node.under_ego(topics.WAYPOINTS)], latched=True)
        # That bridge has it in one place or the other, as the file has it on the car or not.
        name = node.rig.pseudo_sensors.get(OPENDRIVE_MAP)
        self._opendrive = publishers(String, [f"carla/{name}", topics.on_car(name)] if name else [], True)

    def wants_readings(self) -> bool:
        return any(publisher.wanted for publisher in (*self._imu, *self._gnss))

    def publish_route(self, episode_info: EpisodeInfo, stamp_ns: int, opendrive: Callable[[], str]) -> None:
        self._transforms.publish_rig(stamp_ns, self._rig, self._car)
        route = convert.path(stamp_ns, ((p.position_m, p.yaw_rad) for p in episode_info.route))
        for publisher in self._waypoints:
            publisher.publish(route)
        for publisher in self._opendrive:
            publisher.publish(String(data=opendrive()))

    def publish_state(self, frame: Frame) -> None:
        tick = frame.tick
        self._clock.show(tick.stamp_ns)
        self._transforms.publish_ego(tick.stamp_ns, tick.ego)
        for publisher in self._speed:
            publisher.publish(Float32(data=tick.ego.speed_mps))
        for publisher in self._odometry:
            publisher.offer(convert.odometry, tick.stamp_ns, tick.ego, self._car)
        self._navigation.publish(String(data=tick.navigation.text))
        if readings := frame.readings:
            for publisher in self._imu:
                publisher.offer(
                    convert.imu,
                    convert.header(tick.stamp_ns, f"{self._car}/imu"),
                    frames.rotation(tick.ego.roll_pitch_yaw_rad),
                    readings.specific_force_ego_mps2,
                    readings.angular_velocity_ego_rps,
                )
            for publisher in self._gnss:
                fix = readings.latitude_deg, readings.longitude_deg, readings.altitude_m
                publisher.offer(convert.gnss, convert.header(tick.stamp_ns, f"{self._car}/gnss"), *fix)

    def publish_status(self, tick: Tick, control: Control, completion_percent: float) -> None:
        if self._status.wanted:
            values = {
                "speed_mps": tick.ego.speed_mps,
                "speed_limit_mps": tick.ego.speed_limit_mps,
                **control.model_dump(include={"throttle", "steer", "brake", "manoeuvre"}),
                "completion_percent": float(completion_percent),
            }
            status = convert.status("vehicle", control.fallback, values, self._car)
            self._status.publish(
                DiagnosticArray(header=convert.header(tick.stamp_ns, self._car), status=[status])
            )


def _check_names(rig: Rig) -> None:
    """One topic cannot have two types, nor one frame two parents."""
    if rig.ros_name in ("map", "odom", "base_link"):
        raise InputError(f"On ROS the rig's car cannot be named {rig.ros_name}, which is a TF frame.")
    usual = {ODOMETRY: "odometry", SPEEDOMETER: "speedometer", OPENDRIVE_MAP: None}
    names = Counter(["odometry", "speedometer", "waypoints", "vehicle_status", *built_in_sensors(rig)])
    names.update(sensor.ros_name for sensor in rig.everything.values())
    for kind, name in rig.pseudo_sensors.items():
        if name != usual.get(kind, name):
            if names[name]:
                raise InputError(f"The rig's {kind} has the id {name}, which is the name of another topic.")
            names[name] += 1
