"""Finds out whether ROS works here, for `driveagent doctor`."""

import os
import time
from importlib.metadata import distributions

from driveagent_ros.core.errors import InputError
from driveagent_ros.nodes.domain import claim_domain, limit_discovery

TIMEOUT_S = 10.0


def check_ros() -> str:
    """Sends one message through the middleware, and says which ROS that was."""
    distro = os.environ.get("ROS_DISTRO")
    if distro and any(distributions(name="ros-rclpy")):
        raise InputError(
            f"ROS {distro} is sourced, and the ros-rclpy wheels are installed too; the two cannot be mixed. "
            "Run `make setup` again in this shell, or use a shell with no ROS sourced."
        )
    try:
        import rclpy
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.utilities import get_rmw_implementation_identifier
        from std_msgs.msg import String
    except ImportError as error:
        raise InputError(
            f"rclpy cannot be imported ({str(error).splitlines()[0]}). Source a ROS 2 installation that is "
            "built for this Python, run `make setup` for the wheels, or use --transport direct."
        ) from error
    from driveagent_ros.nodes import dds

    limit_discovery()
    with claim_domain() as domain:
        context = rclpy.Context()
        with dds.init_environment():
            context.init([], domain_id=domain)
        with dds.transport_profile(for_cameras=False):
            node = rclpy.create_node("doctor", context=context)
        executor = SingleThreadedExecutor(context=context)
        executor.add_node(node)
        received: list[String] = []
        node.create_subscription(String, "~/echo", received.append, 1)
        publisher = node.create_publisher(String, "~/echo", 1)
        deadline_s = time.monotonic() + TIMEOUT_S
        while not received and time.monotonic() < deadline_s:
            publisher.publish(String())
            executor.spin_once(0.1)
        node.destroy_node()
        context.try_shutdown()
    if not received:
        raise InputError("A ROS message did not arrive. Check RMW_IMPLEMENTATION and the DDS settings.")
    return f"{distro or 'Kilted wheels'}, {get_rmw_implementation_identifier()}, domain {domain}"
