"""Sets of six 1600x900 images a second at a subscriber: through the bridge's publisher, and bare rclpy's.

Both sides send the same pre-rendered frames, in turns, to one subscriber in another process. It answers
each whole set, as the agent does, and the next set goes then. Bare rclpy sends ready-made messages and only
changes their stamps; the bridge starts from arrays.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Empty

from driveagent_ros.core import pictures, rig
from driveagent_ros.core.clock import TICK_NS
from driveagent_ros.nodes import convert, dds, sensor_messages, topics
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.domain import claim_domain, limit_discovery
from driveagent_ros.nodes.rig_publishers import RigPublishers

FRAMES = Path(__file__).resolve().parents[1] / "docs" / "images" / "cameras-day.jpg"
# Each side, and the side that it is compared with. Those ending in `info` deliver CameraInfo too.
BASELINES = {
    "bare": "bare",
    "bridge": "bare",
    "bare_info": "bare_info",
    "bridge_info": "bare_info",
    "bridge_jpeg": "bare",
}


def subscribe() -> None:
    node = Node("subscriber")
    done = node.create_publisher(Empty, "done", 10)
    seen: Counter[int] = Counter()

    def on_image(message: Image) -> None:
        seen[stamp_ns := convert.stamp_ns(message)] += 1
        if seen[stamp_ns] == len(rig.VIEWS):
            done.publish(Empty())

    for side, view in product(BASELINES, rig.VIEWS):
        topic = f"{side}/{topics.sensor(rig.DEFAULT_CAMERAS[view])}"
        kind, topic = (CompressedImage, topics.compressed(topic)) if side.endswith("jpeg") else (Image, topic)
        node.create_subscription(kind, topic, on_image, topics.IMAGES)
        if side.endswith("info"):
            node.create_subscription(
                CameraInfo, f"{side}/{topics.camera_info(rig.DEFAULT_CAMERAS[view])}", lambda _: None, 10
            )
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


def senders() -> dict[str, Callable[[int], None]]:
    mosaic = pictures.resize(pictures.decode(FRAMES.read_bytes()), (3 * rig.WIDTH_PX, 2 * rig.HEIGHT_PX))
    tiles = [np.ascontiguousarray(tile) for row in np.vsplit(mosaic, 2) for tile in np.hsplit(row, 3)]
    views = dict(zip(rig.VIEWS, tiles, strict=True))
    bridges = {
        name: RigPublishers(RecordNode(name, namespace=name)) for name in BASELINES if "bridge" in name
    }
    return {
        name: partial(bridges[name].publish, measured=views, ego=None)
        if name in bridges
        else bare(name, views)
        for name in BASELINES
    }


def bare(name: str, views: dict[str, rig.RgbImage]) -> Callable[[int], None]:
    node, ready = Node(name, namespace=name), []
    for view, image in views.items():
        camera = rig.DEFAULT_CAMERAS[view]
        if name.endswith("info"):
            ready.append(
                (
                    node.create_publisher(CameraInfo, topics.camera_info(camera), 10),
                    sensor_messages.camera_info(convert.header(0), camera, camera.size_px),
                )
            )
        ready.append(
            (
                node.create_publisher(Image, topics.sensor(camera), topics.IMAGES),
                convert.image(convert.header(0), image),
            )
        )

    def send(stamp_ns: int) -> None:
        for publisher, message in ready:
            message.header.stamp = convert.time(stamp_ns)
            publisher.publish(message)

    return send


def measure(rounds: int, sets: int, stock_dds: bool) -> dict[str, list[float]]:
    # Both sides share this process's transport. The subscriber has Fast DDS's defaults.
    with nullcontext() if stock_dds else dds.transport_profile(for_cameras=True):
        node = Node("benchmark")
    answers: list[Empty] = []
    node.create_subscription(Empty, "done", answers.append, 10)
    sides = senders()
    while not node.count_publishers("done"):
        time.sleep(0.1)
    time.sleep(2)
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds + 1):
        for name, send in sides.items():
            started_s = time.perf_counter()
            for _ in range(sets):
                sent = len(answers) + 1
                send(sent * TICK_NS)
                while len(answers) < sent:
                    rclpy.spin_once(node, timeout_sec=1)
            rates[name].append(sets / (time.perf_counter() - started_s))
    # The first round warms up.
    return {name: values[1:] for name, values in rates.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--sets", type=int, default=5, help="in each side's turn")
    parser.add_argument("--stock-dds", action="store_true", help="without the bridge's Fast DDS settings")
    parser.add_argument("--subscriber", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    limit_discovery()
    if options.subscriber:
        rclpy.init()
        subscribe()
        return
    with claim_domain() as domain:
        os.environ["ROS_DOMAIN_ID"] = str(domain)
        with nullcontext() if options.stock_dds else dds.init_environment():
            rclpy.init()
        with subprocess.Popen([sys.executable, __file__, "--subscriber"]) as subscriber:
            try:
                rates = measure(options.rounds, options.sets, options.stock_dds)
            finally:
                subscriber.terminate()
    for name, values in rates.items():
        ratio = statistics.median(np.divide(values, rates[BASELINES[name]]))
        print(
            f"{name:12}{statistics.median(values):6.1f} sets/s ({min(values):.1f} to {max(values):.1f}),"
            f" {ratio:.0%} of {BASELINES[name]}"
        )


if __name__ == "__main__":
    main()
