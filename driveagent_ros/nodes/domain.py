"""Isolates a run's ROS graph from other runs on this machine, and from the network."""

import os
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from driveagent_ros.core.cache import cache_folder
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.network_exposure import is_exposed

LAST_SAFE_DOMAIN = 101
LAST_DOMAIN = 232
RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
LOCALHOST_ONLY = "ROS_LOCALHOST_ONLY"
PEERS = "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"
FAST_DDS_PROFILES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
# The variables by which users configure each middleware themselves.
OWN_SETTINGS = {"rmw_fastrtps": FAST_DDS_PROFILES, "rmw_cyclonedds": ("CYCLONEDDS_URI",)}


@contextmanager
def claim_domain(namespace: str = "", may_move: bool = True) -> Iterator[int]:
    """Locks and yields a ROS domain.

    It is ROS_DOMAIN_ID if that is set; else 0, or with `may_move` the first domain that no other run holds.
    """
    wanted = os.environ.get("ROS_DOMAIN_ID", "").strip()
    if wanted and not (wanted.isdecimal() and int(wanted) <= LAST_DOMAIN):
        raise InputError(f"ROS_DOMAIN_ID must be 0 to {LAST_DOMAIN}, not {wanted!r}.")
    for domain in [int(wanted or 0)] if wanted or not may_move else range(LAST_SAFE_DOMAIN + 1):
        # An abstract socket, which goes with its process and is private to its network namespace.
        with socket.socket(socket.AF_UNIX) as lock:
            try:
                lock.bind(f"\0driveagent_ros/domain/{domain}/{zlib.crc32(namespace.strip('/').encode())}")
            except OSError:
                continue
            yield domain
            return
    raise InputError(f"Another run is using ROS domain {domain}. Set ROS_DOMAIN_ID to another number.")


def limit_discovery() -> None:
    """Keeps discovery to this machine, here and in child processes, unless the user asks for the network."""
    os.environ.update(discovery_environment())


def discovery_environment() -> dict[str, str]:
    if is_exposed("ros"):
        return {}
    if os.environ.get("ROS_DISTRO") == "humble":
        return {} if asks_for_network() else {LOCALHOST_ONLY: "1"}
    # Static peers and a discovery server are reached at the LOCALHOST range too.
    is_chosen = os.environ.get(RANGE) == "OFF" or (RANGE in os.environ and asks_for_network())
    return {} if is_chosen else {RANGE: "LOCALHOST"}


def asks_for_network() -> bool:
    """Whether the user's environment asks for ROS beyond this machine.

    SUBNET and ROS_LOCALHOST_ONLY=0 do not count: sourcing ROS sets them, whatever the user wants.
    """
    is_narrowed = os.environ.get(RANGE) in ("LOCALHOST", "OFF") or os.environ.get(LOCALHOST_ONLY) == "1"
    middleware = os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"
    own_settings = next(
        (names for prefix, names in OWN_SETTINGS.items() if middleware.startswith(prefix)), ()
    )
    return (
        (is_exposed("ros") and not is_narrowed)
        or os.environ.get(RANGE) == "SYSTEM_DEFAULT"
        or any(map(os.environ.get, (*PEERS, *own_settings)))
    )


def log_environment() -> dict[str, str]:
    """Sends ROS's log files to the user's cache in place of ~/.ros, unless the user has chosen a folder."""
    if os.environ.get("ROS_LOG_DIR") or os.environ.get("ROS_HOME") or not (folder := cache_folder("ros-log")):
        return {}
    return {"ROS_LOG_DIR": str(folder)}
