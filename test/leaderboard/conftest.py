import sys

import pytest

from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.run import run
from driveagent_ros.leaderboard.agent_host import hosted_driver, with_agent_settings


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    """Loading an agent puts its folder on the path."""
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture
def host(simulator, tmp_path):
    """Drives with the class of that name in `support.leaderboard_agents`."""

    def drive_with(name, **settings):
        (path := tmp_path / "my_agent.py").write_text(
            f"from support.leaderboard_agents import {name}\ndef get_entry_point(): return {name!r}\n"
        )
        defaults = {"agent": path, "carla": simulator, "traffic": False, "out": tmp_path / "run"}
        return run(with_agent_settings(Settings(**defaults | settings)), hosted_driver)

    return drive_with
