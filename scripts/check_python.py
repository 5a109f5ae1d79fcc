"""Says what to do on a Python that CARLA has no client for. It must run on any Python."""

import sys

if not (3, 10) <= sys.version_info[:2] <= (3, 12):
    sys.exit(
        "This is Python " + sys.version.split()[0] + ", and CARLA's client is built for 3.10 to 3.12 only.\n"
        "Install one of those (for example with `uv python install 3.12`) and name it: "
        "make demo PYTHON=python3.12"
    )
