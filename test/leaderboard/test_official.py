"""The official stack itself. Most of this needs its checkouts: see docs/reference/leaderboard.md."""

import os
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from driveagent_ros.harness.checks import DEFAULT_ROUTES
from driveagent_ros.harness.workers.processes import ProcessGroup

from support.command import PATIENCE_S, drive, driveagent, read_json

VARIABLES = ("LEADERBOARD_ROOT", "SCENARIO_RUNNER_ROOT", "CARLA_ROOT")
LEADERBOARD, SCENARIO_RUNNER, CARLA = (Path(os.environ.get(name, "")) for name in VARIABLES)
CHECKOUTS = [LEADERBOARD, SCENARIO_RUNNER, CARLA / "PythonAPI" / "carla"]
ENV = {"PYTHONPATH": os.pathsep.join([*map(str, CHECKOUTS), *filter(None, [os.environ.get("PYTHONPATH")])])}
NPC = LEADERBOARD / "leaderboard" / "autoagents" / "npc_agent.py"
needs_checkouts = pytest.mark.skipif(
    not all(name in os.environ for name in VARIABLES),
    reason=f"{', '.join(VARIABLES)} do not name the official Leaderboard 2.1's checkouts",
)


@pytest.fixture
def ports(tmp_path):
    """The server's, and a free one for the Traffic Manager. The official scripts leave a world changed."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    with closing(ProcessGroup(tmp_path)) as processes:
        yield processes.start_simulator(None).split(":")[1], free


def evaluate(ports, folder, *arguments):
    done = driveagent(
        *("official", LEADERBOARD / "leaderboard" / "leaderboard_evaluator.py", "--host=127.0.0.1"),
        *(
            f"--port={ports[0]}",
            f"--traffic-manager-port={ports[1]}",
            f"--routes={DEFAULT_ROUTES}",
            *arguments,
        ),
        cwd=folder,
        env=ENV,
    )
    return done, read_json(folder / "simulation_results.json")


def our_agent(folder):
    (folder / "settings.yaml").write_text("policy: blind\n")
    return f"--agent={driveagent('agent-file').stdout.strip()}", "--agent-config=settings.yaml"


def test_the_launcher_restores_getchildren_and_passes_arguments_on(tmp_path):
    (script := tmp_path / "old.py").write_text(
        "import sys, xml.etree.ElementTree as ET\n"
        "print(ET.parse(sys.argv[2]).getroot().getchildren()[0].get('id'), sys.argv[1], __name__)\n"
        "import srunner.no_such\n"
    )
    done = driveagent("official", script, "--help", DEFAULT_ROUTES)
    assert done.stdout == "demo --help __main__\n"
    assert done.returncode == 2
    assert "scenario_runner to PYTHONPATH" in done.stderr


@needs_checkouts
def test_the_evaluator_drives_its_own_agent_on_our_server(ports, tmp_path):
    done, results = evaluate(ports, tmp_path, f"--agent={NPC}")
    assert done.returncode == 0, done.stderr
    assert results["_checkpoint"]["records"][0]["scores"]["score_route"] == 100


@needs_checkouts
def test_scenario_runner_drives_a_route_on_our_server(ports):
    done = driveagent(
        *("official", SCENARIO_RUNNER / "scenario_runner.py", "--sync", "--timeout=60", f"--port={ports[0]}"),
        *(f"--trafficManagerPort={ports[1]}", f"--route={DEFAULT_ROUTES}"),
        f"--agent={SCENARIO_RUNNER / 'srunner' / 'autoagents' / 'npc_agent.py'}",
        "--output",
        env=ENV,
    )
    [completion] = [line for line in done.stdout.splitlines() if "RouteCompletionTest" in line]
    assert "SUCCESS" in completion


@needs_checkouts
def test_our_agent_completes_a_route_on_the_map_track(ports, tmp_path):
    done, results = evaluate(ports, tmp_path, *our_agent(tmp_path), "--track=MAP")
    assert done.returncode == 0, done.stderr
    [record] = results["_checkpoint"]["records"]
    assert record["scores"]["score_route"] == 100
    assert not record["infractions"]["outside_route_lanes"]


@needs_checkouts
def test_our_agent_refuses_the_default_sensors_track(ports, tmp_path):
    done, results = evaluate(ports, tmp_path, *our_agent(tmp_path))
    assert results["entry_status"] == "Rejected"
    assert "the controller needs the lane map" in done.stdout


@needs_checkouts
def test_their_agent_completes_a_route_in_our_harness(tmp_path):
    drive(tmp_path, "--agent", NPC, env=ENV)
    assert read_json(tmp_path / "results.json")["_checkpoint"]["records"][0]["scores"]["score_route"] == 100
    assert read_json(tmp_path / "run.json")["privileged"]


@needs_checkouts
def test_the_criteria_agree():
    script = Path(__file__).resolve().parents[2] / "benchmarks" / "criteria_parity.py"
    command = [sys.executable, script, *CHECKOUTS, "--only", "blind (crossing|stop-sign)|oncoming straight"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert "3 of 3 drives agree" in done.stdout, done.stdout + done.stderr
