"""CARLA's Traffic Manager on the embedded server.

Each client is a process of its own, because the Traffic Manager's way to fail is to abort or hang.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from support.traffic_clients import drive_episodes, in_subprocess, keep_manager_across_loads, watch_traffic

STOCK_CLIENT = Path(__file__).resolve().parents[2] / "benchmarks" / "stock_client.py"


def test_traffic_keeps_its_lane_and_stops_and_goes_at_lights_and_signs(simulator):
    passed, off_centre_m, nearest_m = in_subprocess(watch_traffic, simulator)
    at_lights = [(on_red, stopped) for is_light, on_red, stopped in passed if is_light]
    at_signs = [stopped for is_light, _, stopped in passed if not is_light]
    assert sum(stopped for _, stopped in at_lights) >= 3
    assert not any(on_red for on_red, _ in at_lights)
    assert len(at_signs) >= 2
    assert all(at_signs)
    assert off_centre_m < 1.0
    assert nearest_m > 2.5


def test_the_same_calls_give_the_same_drive_whatever_came_before(simulator):
    first, _, again = in_subprocess(drive_episodes, simulator, ["Gridford", "Hillcrest", "Gridford"])
    [elsewhere] = in_subprocess(drive_episodes, simulator, ["Gridford"])
    assert first[20][0] != first[90][0]
    assert first == again == elsewhere


@pytest.mark.parametrize(
    "synchronous", [(True, True), (True, False), (False, False)], ids=["both wait", "world waits", "both run"]
)
def test_a_manager_outlives_load_world(simulator, synchronous):
    assert min(in_subprocess(keep_manager_across_loads, simulator, *synchronous)) > 2


def test_the_stock_client_finds_the_reference_values(simulator, public_data):
    command = [sys.executable, STOCK_CLIENT, simulator, "--ticks", "100"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
