"""The port that a Traffic Manager is given."""

import socket

import pytest

from driveagent_ros.core.errors import RunError
from driveagent_ros.world import traffic_manager


def test_it_is_below_those_that_linux_hands_out_by_default():
    assert all(traffic_manager.free_manager_port() < 32768 for _ in range(20))


def test_a_port_in_use_is_passed_over(monkeypatch):
    free = traffic_manager.free_manager_port()
    with socket.create_server(("127.0.0.1", 0)) as server:
        taken = server.getsockname()[1]
        monkeypatch.setattr(traffic_manager, "PORTS", [taken, free])
        assert {traffic_manager.free_manager_port() for _ in range(10)} == {free}
        monkeypatch.setattr(traffic_manager, "PORTS", [taken])
        with pytest.raises(RunError, match="is free for the Traffic Manager"):
            traffic_manager.free_manager_port()
