"""Keeps two runs on one machine from hearing each other."""

import os
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from driveagent_ros.core.errors import InputError

LAST_SAFE_DOMAIN = 101
LAST_DOMAIN = 232


@contextmanager
def claim_domain(namespace: str = "", may_move: bool = True) -> Iterator[int]:
    """ROS_DOMAIN_ID if it is set; else 0, or with `may_move` the first domain that no other run holds."""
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


def stay_local() -> None:
    """Unless the user has chosen, discovery keeps to this machine."""
    if not {"ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"} & os.environ.keys():
        humble = os.environ.get("ROS_DISTRO") == "humble"
        os.environ.update(
            {"ROS_LOCALHOST_ONLY": "1"} if humble else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
        )
