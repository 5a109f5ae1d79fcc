"""Fast DDS settings, for pictures and for loopback. The user's own profile or middleware is left alone.

By default its shared memory holds 0.5 MB. A 4 MB picture overruns that, and what was lost is asked for only
at the next heartbeat, 3 s later: sets of six come late, or as five.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rclpy.utilities import get_rmw_implementation_identifier

# The variable that names a profile file, and how the heartbeat is spelt in it.
FAST_DDS_2 = "FASTRTPS_DEFAULT_PROFILES_FILE", "heartbeatPeriod"
FAST_DDS_3 = "FASTDDS_DEFAULT_PROFILES_FILE", "heartbeat_period"
# Room for two sets of six.
SEGMENT_BYTES = 64 << 20
HEARTBEAT = """
  <data_writer profile_name="driveagent" is_default_profile="true">
    <times><{tag}><sec>0</sec><nanosec>100000000</nanosec></{tag}></times>
  </data_writer>"""
RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
SHARED_MEMORY = """
    <transport_descriptor><transport_id>memory</transport_id><type>SHM</type>{size}</transport_descriptor>"""
PICTURES = """
  <transport_descriptors>{memory}</transport_descriptors>
  <participant profile_name="driveagent" is_default_profile="true">
    <rtps><userTransports><transport_id>memory</transport_id></userTransports></rtps>
  </participant>"""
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
      <builtin>
        <metatrafficUnicastLocatorList><locator/></metatrafficUnicastLocatorList>
        <initialPeersList><locator><udpv4><address>127.0.0.1</address></udpv4></locator></initialPeersList>
      </builtin>
    </rtps>
  </participant>"""


@contextmanager
def confined() -> Iterator[None]:
    """Start ROS inside this. It leaves the transports to the profile of `tuned`, where that is stricter."""
    if not _keeps_to_loopback():
        yield
        return
    os.environ[RANGE] = "SYSTEM_DEFAULT"
    try:
        yield
    finally:
        os.environ[RANGE] = "LOCALHOST"


@contextmanager
def tuned(for_cameras: bool) -> Iterator[None]:
    """Make the process's first node inside this."""
    if _has_own_profile():
        yield
        return
    variable, tag = FAST_DDS_2 if os.environ.get("ROS_DISTRO") in ("humble", "iron", "jazzy") else FAST_DDS_3
    size = f"<segment_size>{SEGMENT_BYTES}</segment_size>" * (for_cameras and _has_room())
    transports = LOOPBACK if _keeps_to_loopback() else PICTURES if size else ""
    profiles = HEARTBEAT.format(tag=tag) + transports.format(memory=SHARED_MEMORY.format(size=size))
    with tempfile.NamedTemporaryFile(suffix=".xml", buffering=0) as file:
        file.write(f"<profiles>{profiles}</profiles>".encode())
        os.environ[variable] = file.name
        try:
            yield
        finally:
            del os.environ[variable]


def _has_own_profile() -> bool:
    return FAST_DDS_2[0] in os.environ or FAST_DDS_3[0] in os.environ


def _keeps_to_loopback() -> bool:
    asks_for_more = _has_own_profile() or any(
        map(os.environ.get, ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"))
    )
    is_fast_dds = get_rmw_implementation_identifier().startswith("rmw_fastrtps")
    return os.environ.get(RANGE) == "LOCALHOST" and is_fast_dds and not asks_for_more


def _has_room() -> bool:
    """A container has 64 MB of shared memory unless it is given more."""
    with suppress(OSError):
        return shutil.disk_usage("/dev/shm").free > 2 * SEGMENT_BYTES
    return False
