"""A pytest plug-in that marks the slow tests, which `make test-fast` leaves out.

A single test can also be marked with `@pytest.mark.slow`.
"""

from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
# These load real models, train, render many frames or start many processes. A new file is fast until listed.
SLOW_FILES = {
    "agent/test_backend_local.py",
    "agent/test_backend_server.py",
    "agent/test_backend_server_credentials.py",
    "agent/test_backend_server_start.py",
    "agent/test_bundled_driver.py",
    "audit/test_reader.py",
    "cli/test_check.py",
    "cli/test_cli.py",
    "core/test_credentials.py",
    "e2e/test_exposure.py",
    "e2e/test_loop.py",
    "episode/test_repeatable.py",
    "harness/test_faults.py",
    "harness/test_policy_failures.py",
    "harness/test_supervision.py",
    "harness/test_team.py",
    "learning/test_dataset.py",
    "learning/test_object_encoder.py",
    "learning/test_small_encoder.py",
    "learning/test_training.py",
    "nodes/test_drivers.py",
    "nodes/test_launch.py",
    "nodes/test_own_nodes.py",
    "nodes/test_rig_topics.py",
    "nodes/test_team.py",
    "nodes/test_tool_nodes.py",
    "nodes/test_topics.py",
    "report/test_live.py",
    "report/test_page.py",
    "report/test_video.py",
    "runlog/test_caveats.py",
    "scenarios/test_types.py",
    "scoring/test_criteria.py",
    "sim/test_render.py",
    "sim/test_roadside_objects.py",
    "sim/test_static_world.py",
    "sim/test_traffic.py",
    "team/test_notes.py",
    "team/test_reflection.py",
    "tools/test_detect.py",
}


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out by `make test-fast`")


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    slow_paths = {TESTS / name for name in SLOW_FILES}
    for item in items:
        if item.path in slow_paths:
            item.add_marker(pytest.mark.slow)
