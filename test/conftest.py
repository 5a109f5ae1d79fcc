import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from driveagent_ros.core.towns import TOWNS_VARIABLE
from driveagent_ros.harness.workers.processes import ProcessGroup

pytest_plugins = ["support.tiers"]

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LONGEST = {
    "faults",
    "exposure",
    "supervision",
    "loop",
    "tool_nodes",
    "topics",
    "drivers",
    "team",
    "training",
}

# No test may depend on whether the developer has installed CARLA's towns.
os.environ[TOWNS_VARIABLE] = str(Path(__file__).parent / "data" / "no-installed-towns")

# A shell's background job ignores Ctrl-C, and so would every process that the tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Long files go first, so that no job is left to finish one alone."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in LONGEST)


@pytest.fixture(scope="session")
def public_data():
    """CARLA's towns and Bench2Drive's routes, whose licences keep them out of this repository."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip(f"the public towns and routes are not in {PUBLIC_DATA}")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def simulator(tmp_path_factory):
    """The address of an embedded server that all tests share."""
    maps = PUBLIC_DATA / "maps"
    with closing(ProcessGroup(tmp_path_factory.mktemp("simulator"))) as processes:
        yield processes.start_simulator(maps if maps.is_dir() else None)
