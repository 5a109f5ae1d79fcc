"""Fast DDS settings for large images and for loopback. The user's own profile or middleware is left alone.

By default its shared memory holds 0.5 MB. A 4 MB image overruns that, and what was lost is asked for only
at the next heartbeat, 3 s later: sets of six come late, or as five.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

from driveagent_ros.core.environment import environment
from driveagent_ros.nodes.domain import (
    FAST_DDS_PROFILES,
    LOCALHOST_ONLY,
    RANGE,
    asks_for_network,
    discovery_environment,
    log_environment,
)

# The variable that names a profile file, and how the heartbeat is spelt in it.
FAST_DDS_2 = FAST_DDS_PROFILES[0], "heartbeatPeriod"
FAST_DDS_3 = FAST_DDS_PROFILES[1], "heartbeat_period"
# Room for two sets of six.
SEGMENT_BYTES = 64 << 20
HEARTBEAT = """
  <data_writer profile_name="driveagent" is_default_profile="true">
    <times><{tag}><sec>0</sec><nanosec>100000000</nanosec></{tag}></times>
  </data_writer>"""
SHARED_MEMORY = """
    <transport_descriptor><transport_id>memory</transport_id><type>SHM</type>{size}</transport_descriptor>"""
IMAGE_TRANSPORT = """
  <transport_descriptors>{memory}</transport_descriptors>
  <participant profile_name="driveagent" is_default_profile="true">
    <rtps><userTransports><transport_id>memory</transport_id></userTransports></rtps>
  </participant>"""
# A new node often misses a peer's answer, and then waits for its next announcement: 3 s by default.
ANNOUNCEMENTS = """
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>250000000</nanosec></leaseAnnouncement>
        </discovery_config>"""
# As ROS's LOCALHOST range finds its peers, which would still bind every interface.
LOOPBACK = """
  <transport_descriptors>
    {memory}
    <transport_descriptor>
      <transport_id>loopback</transport_id><type>UDPv4</type>
      <maxInitialPeersRange>32</maxInitialPeersRange>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="driveagent" is_default_profile="true">
    <rtps>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports>
        <transport_id>memory</transport_id><transport_id>loopback</transport_id>
      </userTransports>
      <builtin>{announcements}
        <metatrafficUnicastLocatorList><locator/></metatrafficUnicastLocatorList>
        <initialPeersList><locator><udpv4><address>127.0.0.1</address></udpv4></locator></initialPeersList>
      </builtin>
    </rtps>
  </participant>"""


@contextmanager
def init_environment() -> Iterator[None]:
    """Sets the environment in which to initialise ROS.

    It leaves the transports to the profile of `transport_profile`, where that is stricter.
    """
    with environment(_start_environment()):
        yield


@contextmanager
def transport_profile(for_cameras: bool) -> Iterator[None]:
    """Selects our Fast DDS profile. Make the process's first node inside this."""
    with (
        tempfile.NamedTemporaryFile(suffix=".xml") as file,
        environment(_write_profile(Path(file.name), for_cameras)),
    ):
        yield


def third_party_environment(profile: Path) -> dict[str, str]:
    """Writes the profile, and returns the environment for a third-party node such as RViz.

    It has the effect of `stay_local`, `init_environment` and `transport_profile` together.
    """
    return discovery_environment() | _start_environment() | _write_profile(profile, for_cameras=False)


def _start_environment() -> dict[str, str]:
    if not _keeps_to_loopback():
        return log_environment()
    # For either way of saying localhost, ROS adds a transport of its own to those of the profile.
    discovery = "OFF" if os.environ.get(RANGE) == "OFF" else "SYSTEM_DEFAULT"
    overruled = {LOCALHOST_ONLY: "0"} if LOCALHOST_ONLY in os.environ else {}
    return log_environment() | overruled | {RANGE: discovery}


def _write_profile(path: Path, for_cameras: bool) -> dict[str, str]:
    """Writes the XML profile, and returns the environment variable that names it."""
    if any(map(os.environ.get, FAST_DDS_PROFILES)):
        return {}
    variable, tag = FAST_DDS_2 if os.environ.get("ROS_DISTRO") in ("humble", "iron", "jazzy") else FAST_DDS_3
    size = f"<segment_size>{SEGMENT_BYTES}</segment_size>" * (for_cameras and _has_room())
    transports = LOOPBACK if _keeps_to_loopback() else IMAGE_TRANSPORT if size else ""
    memory = SHARED_MEMORY.format(size=size)
    profiles = HEARTBEAT.format(tag=tag) + transports.format(memory=memory, announcements=ANNOUNCEMENTS)
    path.write_text(f"<profiles>{profiles}</profiles>", encoding="utf-8")
    return {variable: str(path)}


def _keeps_to_loopback() -> bool:
    return get_rmw_implementation_identifier().startswith("rmw_fastrtps") and not asks_for_network()


def _has_room() -> bool:
    """Whether /dev/shm is large enough. A container has 64 MB of it unless it is given more."""
    with suppress(OSError):
        return shutil.disk_usage("/dev/shm").free > 2 * SEGMENT_BYTES
    return False
