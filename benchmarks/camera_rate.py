"""Sets of six 1600x900 pictures a second at a subscriber: through the bridge's publisher, and bare rclpy's.

Both sides send the same pre-rendered frames, in turns, to one subscriber in another process. It answers
each whole set, as the agent does, and the next set goes then. Bare rclpy sends ready-made messages and only
changes their stamps; the bridge starts from arrays, and sends CameraInfo too.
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
from pathlib import Path

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Empty

from driveagent_ros.core import pictures, rig
from driveagent_ros.core.clock import TICK_NS
from driveagent_ros.nodes import convert, dds, topics
from driveagent_ros.nodes.domain import claim_domain, stay_local
from driveagent_ros.nodes.sensors import Sensors

FRAMES = Path(__file__).resolve().parents[1] / "docs" / "images" / "cameras-day.jpg"


def subscribe() -> None:
    node = Node("subscriber")
    done = node.create_publisher(Empty, "done", 10)
    seen: Counter[int] = Counter()

    def on_image(message: Image) -> None:
        seen[stamp_ns := convert.stamp_ns(message)] += 1
        if seen[stamp_ns] == len(rig.VIEWS):
            done.publish(Empty())

    for view in rig.VIEWS:
        for side in ("bare", "bridge"):
            node.create_subscription(Image, f"{side}/{topics.image(view)}", on_image, topics.PICTURES)
        jpeg = topics.compressed(f"jpeg/{topics.image(view)}")
        node.create_subscription(CompressedImage, jpeg, on_image, topics.PICTURES)
        node.create_subscription(CameraInfo, f"bridge/{topics.camera_info(view)}", lambda _: None, 10)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


def senders() -> dict[str, Callable[[int], None]]:
    mosaic = pictures.resize(pictures.decode(FRAMES.read_bytes()), (3 * rig.WIDTH_PX, 2 * rig.HEIGHT_PX))
    tiles = [np.ascontiguousarray(tile) for row in np.vsplit(mosaic, 2) for tile in np.hsplit(row, 3)]
    views = dict(zip(rig.VIEWS, tiles, strict=True))
    bare = Node("bare", namespace="bare")
    ready = [
        (
            bare.create_publisher(Image, topics.image(view), topics.PICTURES),
            convert.image(convert.header(0), picture),
        )
        for view, picture in views.items()
    ]

    def send_bare(stamp_ns: int) -> None:
        for publisher, message in ready:
            message.header.stamp = convert.time(stamp_ns)
            publisher.publish(message)

    ours = {
        name: partial(Sensors(Node(name, namespace=name)).publish_views, views=views)
        for name in ("bridge", "jpeg")
    }
    return {"bare": send_bare, **ours}


def measure(rounds: int, sets: int, stock_dds: bool) -> dict[str, list[float]]:
    # Both sides share this process's transport. The subscriber has Fast DDS's defaults.
    with nullcontext() if stock_dds else dds.tuned(for_cameras=True):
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
    stay_local()
    if options.subscriber:
        rclpy.init()
        subscribe()
        return
    with claim_domain() as domain:
        os.environ["ROS_DOMAIN_ID"] = str(domain)
        rclpy.init()
        with subprocess.Popen([sys.executable, __file__, "--subscriber"]) as subscriber:
            try:
                rates = measure(options.rounds, options.sets, options.stock_dds)
            finally:
                subscriber.terminate()
    for name, values in rates.items():
        ratio = statistics.median(np.divide(values, rates["bare"]))
        print(
            f"{name:7}{statistics.median(values):6.1f} sets/s ({min(values):.1f} to {max(values):.1f}),"
            f" {ratio:.0%} of bare rclpy"
        )


if __name__ == "__main__":
    main()
