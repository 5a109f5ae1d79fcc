"""A test node on a ROS domain of its own, which starts our executables, subscribes and publishes."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections import defaultdict
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosbags.highlevel import AnyReader
from std_msgs.msg import String

from driveagent_ros.core.environment import environment
from driveagent_ros.nodes.dds import ANNOUNCEMENTS
from driveagent_ros.nodes.domain import FAST_DDS_PROFILES, limit_discovery

from support.command import install, read_json

TIMEOUT_S = 120
ROOT = Path(__file__).resolve().parents[2]
HAS_TF = find_spec("tf2_msgs") is not None
DEEP = QoSProfile(depth=2000)
# For the whole of a topic of the agent or the controller, which may drive before they have discovered us.
FROM_THE_START = QoSProfile(depth=DEEP.depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Each of pytest-xdist's workers has domains of its own, above those that a run takes by itself.
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
DOMAINS = itertools.cycle(range(20 + WORKER % 8 * 10, 30 + WORKER % 8 * 10))
# A user's default transports. With the default announcements, a short run can end before it finds us.
PROFILE = f"""<profiles><participant profile_name="{{name}}" is_default_profile="true">
<rtps><builtin>{ANNOUNCEMENTS}</builtin></rtps></participant></profiles>"""
_LENS = {"image_size_x": 160, "image_size_y": 120, "spawn_point": {"x": 2.5, "z": 1.5, "pitch": 5}}
_ROOF = {
    "spawn_point": {"z": 2.4, "pitch": 4, "yaw": 30},
    "channels": 8,
    "points_per_second": 8000,
    "range": 40,
}
# A rig as carla_ros_bridge's objects.json has it.
OBJECTS = {
    "objects": [
        {"type": "sensor.pseudo.opendrive_map", "id": "map"},
        {
            "type": "vehicle.lincoln.mkz_2020",
            "id": "ego_vehicle",
            "sensors": [
                {"type": "sensor.camera.rgb", "id": "rgb_front", **_LENS},
                {
                    "type": "sensor.camera.rgb",
                    "id": "rear-view",
                    **_LENS,
                    "spawn_point": {"z": 2, "yaw": 180},
                },
                {"type": "sensor.camera.depth", "id": "depth", **_LENS},
                {"type": "sensor.camera.semantic_segmentation", "id": "tags", **_LENS},
                {"type": "sensor.camera.dvs", "id": "events"},
                {"type": "sensor.lidar.ray_cast", "id": "lidar", **_ROOF, "sensor_tick": 0.1},
                {"type": "sensor.lidar.ray_cast_semantic", "id": "semantic_lidar", **_ROOF},
                {"type": "sensor.other.radar", "id": "radar", "spawn_point": {"x": 2.5, "z": 1}},
                {"type": "sensor.other.imu", "id": "imu", "noise_accel_stddev_x": 0.1},
                {"type": "sensor.pseudo.odom", "id": "odom"},
            ],
        },
    ]
}
MODEL = '''
import json
from driveagent_ros.agent.backend import Backend

CALLS = [
    ("RoI_Inspection", {"bbox": [0, 0, 200, 100]}),
    ("detect_3d_objects", {"object_text": "car"}),
]
PLAN = ["Accelerate, Straight", "Keep Speed, Straight", "Decelerate, Straight", "Stop, Straight"]

class Model(Backend):
    """Uses tools in its first decision only, and says what it was shown."""
    decisions = 0

    def fit(self, size_px, sharp):
        return 400, 225

    def reply(self, request):
        made = sum(turn.role == "assistant" for turn in request.turns)
        if made < len(CALLS) and not self.decisions and self.settings.mode != "text":
            name, params = CALLS[made]
            params = json.dumps(params | {"view_index": "front"})
            return f"<call_tool><tool_name>{name}</tool_name><params>{params}</params></call_tool>"
        self.decisions += 1
        colours = [view.mean(axis=(0, 1)).round(-1).astype(int).tolist() for view in request.pictures[:6]]
        context = next(part for part in request.turns[1].parts if "Navigation:" in str(part))
        seen = f"Caf\\u00e9 ahead. {colours} {context.split('<context>')[1][:90]}"
        return f"<reasoning>{seen}</reasoning><meta actions>{PLAN}</meta actions>"
'''


def scripted_model(folder):
    """Returns the environment in which the model `scripted:` exists."""
    (folder / "scripted_model.py").write_text(MODEL)
    return install(folder, "[driveagent_ros.backends]\nscripted = scripted_model:Model\n")


def stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def read_bag(run_folder):
    messages = defaultdict(list)
    for route in read_json(run_folder / "run.json")["routes"]:
        with AnyReader([run_folder / "routes" / route / "bag"]) as reader:
            for connection, _, data in reader.messages():
                messages[connection.topic].append(reader.deserialize(data, connection.msgtype))
    return messages


def values(status):
    return {pair.key: pair.value for pair in status.values}


class Process:
    def __init__(self, command, log, env):
        self._log = log
        with log.open("w") as output:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                stdout=output,
                stderr=output,
                env=env,
                cwd=log.parent,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def finish(self, status=0):
        assert self.popen.wait(TIMEOUT_S) == status, self.output
        return self.output

    def stop(self):
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGINT)
        try:
            self.popen.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(self.popen.pid, signal.SIGKILL)
            raise


class RosProbe:
    def __init__(self, node, folder, domain):
        self.node, self.folder, self.out = node, folder, folder / "run"
        self.env = {"ROS_DOMAIN_ID": str(domain), "ROS_LOG_DIR": str(folder / "ros-logs")}
        self.received = defaultdict(list)
        self.processes = []

    def start(self, *command):
        log = self.folder / f"process-{len(self.processes)}.log"
        self.processes.append(Process(command, log, os.environ | self.env))
        return self.processes[-1]

    def run(self, *arguments):
        return self.start(sys.executable, "-m", "driveagent_ros", "run", *arguments, "--out", self.out)

    def start_node(self, executable, *ros_arguments, **parameters):
        pairs = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        return self.start(
            sys.executable,
            "-m",
            "driveagent_ros.nodes.main",
            executable,
            "--ros-args",
            *ros_arguments,
            *pairs,
        )

    def listen(self, kind, topic, qos=DEEP, keep=lambda message: message):
        self.node.create_subscription(kind, topic, lambda m: self.received[topic].append(keep(m)), qos)
        return self.received[topic]

    def listen_json(self, topic, qos=DEEP):
        return self.listen(String, topic, qos, lambda message: json.loads(message.data))

    def find_publishers(self):
        names = [topic for topic, _ in self.node.get_topic_names_and_types()]
        return {topic: self.node.get_publishers_info_by_topic(topic) for topic in names}

    def wait_until(self, condition):
        deadline_s = time.monotonic() + TIMEOUT_S
        while not (result := condition()):
            if time.monotonic() > deadline_s or any(process.popen.poll() for process in self.processes):
                pytest.fail("It never happened.\n" + "\n".join(process.output for process in self.processes))
            time.sleep(0.01)
        return result


@contextmanager
def ros_probe(folder):
    limit_discovery()
    context, domain = rclpy.Context(), next(DOMAINS)
    context.init([], domain_id=domain, initialize_logging=False)
    (profile := folder / "probe.xml").write_text(PROFILE.format(name=uuid.uuid4()))
    with environment({FAST_DDS_PROFILES[1]: str(profile)}):
        node = rclpy.create_node("probe", context=context, enable_rosout=False)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    stopping = threading.Event()

    def spin():
        while not stopping.is_set():
            executor.spin_once(0.05)

    spin_thread = threading.Thread(target=spin, daemon=True)
    spin_thread.start()
    ros = RosProbe(node, folder, domain)
    try:
        yield ros
    finally:
        for process in ros.processes:
            process.stop()
        stopping.set()
        spin_thread.join()
        node.destroy_node()
        context.shutdown()


@pytest.fixture
def ros(tmp_path):
    with ros_probe(tmp_path) as ros:
        yield ros
