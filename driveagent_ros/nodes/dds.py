"""Fast DDS settings for pictures. A profile file of the user's own, or another middleware, is left alone.

By default its shared memory holds 0.5 MB. A 4 MB picture overruns that, and what was lost is asked for only
at the next heartbeat, 3 s later: sets of six come late, or as five.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# The variable that names a profile file, and how the heartbeat is spelt in it.
FAST_DDS_2 = "FASTRTPS_DEFAULT_PROFILES_FILE", "heartbeatPeriod"
FAST_DDS_3 = "FASTDDS_DEFAULT_PROFILES_FILE", "heartbeat_period"
# Room for two sets of six.
SEGMENT_BYTES = 64 << 20
HEARTBEAT = """
  <data_writer profile_name="driveagent" is_default_profile="true">
    <times><{tag}><sec>0</sec><nanosec>100000000</nanosec></{tag}></times>
  </data_writer>"""
SEGMENT = f"""
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>pictures</transport_id><type>SHM</type><segment_size>{SEGMENT_BYTES}</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="driveagent" is_default_profile="true">
    <rtps><userTransports><transport_id>pictures</transport_id></userTransports></rtps>
  </participant>"""


@contextmanager
def tuned(for_cameras: bool) -> Iterator[None]:
    """Make the process's first node inside this."""
    if FAST_DDS_2[0] in os.environ or FAST_DDS_3[0] in os.environ:
        yield
        return
    variable, tag = FAST_DDS_2 if os.environ.get("ROS_DISTRO") in ("humble", "iron", "jazzy") else FAST_DDS_3
    profiles = HEARTBEAT.format(tag=tag) + SEGMENT * (for_cameras and _has_room())
    with tempfile.NamedTemporaryFile(suffix=".xml", buffering=0) as file:
        file.write(f"<profiles>{profiles}</profiles>".encode())
        os.environ[variable] = file.name
        try:
            yield
        finally:
            del os.environ[variable]


def _has_room() -> bool:
    """A container has 64 MB of shared memory unless it is given more."""
    with suppress(OSError):
        return shutil.disk_usage("/dev/shm").free > 2 * SEGMENT_BYTES
    return False
