"""`driveagent check-server`, against the embedded server."""

from contextlib import closing

import carla
import pytest

from driveagent_ros.harness import server_check
from driveagent_ros.harness.server_check_process import reports
from driveagent_ros.harness.workers.processes import LISTENING, ProcessGroup
from driveagent_ros.world import server_trials

from support.command import driveagent, read_json

pytestmark = pytest.mark.slow


def test_a_sound_server_passes_and_is_left_as_it_was(simulator, tmp_path):
    host, port = simulator.split(":")
    done = driveagent("check-server", simulator, "--town", "Gridford", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    path = tmp_path / "server-check.json"
    findings = {finding["name"]: finding for finding in read_json(path)["findings"]}
    assert list(findings) == ["Timing", "Sensors", "Blueprints", "Car", "Drive"]
    assert read_json(path)["is_finished"]
    assert findings["Sensors"]["values"]["depth_m"] == pytest.approx(15, abs=0.1)
    assert findings["Drive"]["values"]["record"]["scores"]["score_composed"] == 100
    assert host not in path.read_text() and str(tmp_path) not in path.read_text()
    assert not carla.Client(host, int(port)).get_world().get_settings().synchronous_mode
    again = driveagent("check-server", simulator, cwd=tmp_path)
    assert again.returncode == 2 and "exists" in again.stderr


def test_a_second_ticking_client_and_another_car_are_problems(simulator, monkeypatch):
    tick = carla.World.tick
    monkeypatch.setattr(carla.World, "tick", lambda world: tick(world) and tick(world))
    monkeypatch.setattr(server_check, "SIZES_M", {server_trials.LINCOLN: (9.0, 2.0, 2.0)})
    monkeypatch.setattr(server_check.ServerCheck, "_sensors", server_check.ServerCheck._timing)
    findings = server_check.ServerCheck(simulator, "Gridford").findings()
    timing, _, blueprints, car = (next(findings) for _ in range(4))
    findings.close()
    assert "gave 200 frames" in timing.problems[0]
    assert list(blueprints.values["other_sizes_m"]) == [server_trials.LINCOLN]
    assert car.problems[0].startswith("Throttle 0.5, km/h after 1 s: 8.9, not 4.6")


def test_a_server_that_dies_ends_the_check_and_is_named_in_the_report(tmp_path):
    with closing(ProcessGroup(tmp_path)) as processes:
        server = processes.launch_simulator(None)
        for report in reports(server.wait_for(LISTENING), "Gridford"):
            if report.findings:
                server.process.kill()
    assert [finding.name for finding in report.findings] == ["Timing", "Sensors"] and not report.is_finished
    assert "crashed" in report.findings[-1].problems[0]
