"""Closed-loop CARLA evaluation and a ROS 2 bridge for vision-language driving agents."""

import os

from driveagent_ros.core.cache import redirect_library_caches

__version__ = "0.1.0"

# Read when torch loads. Its threads otherwise spin while they wait, which makes a decision twenty times
# slower once the simulator and the other nodes want the same cores.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
redirect_library_caches()
