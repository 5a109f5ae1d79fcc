"""The command as users meet it: bad input, settings, signals and the doctor."""

import signal
import socket
import subprocess
import time

import psutil
import pytest

from driveagent_ros.cli.options import resolve
from driveagent_ros.core.errors import InputError
from driveagent_ros.harness.checks import DEFAULT_ROUTES

from support.command import DRIVEAGENT, PATIENCE_S, TOUR, drive, driveagent, read_json

QUICK = "--policy", "blind", "--transport", "direct", "--max-decisions", 2


def refusal(*arguments, cwd=None):
    done = driveagent(*arguments, cwd=cwd)
    assert done.returncode == 2, done.stderr
    [message] = done.stderr.splitlines()
    return message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.xml"], "absent.xml: No such file"),
        ([TOUR, "--routes", "77"], "has no route '77'"),
        (["--maps", "absent"], "--maps absent is not a folder"),
        (["--model", "./absent", "--mode", "text"], "./absent: there is no such folder"),
        (["--carla", "localhost"], "HOST:PORT"),
        (["--latency", "soon"], "--latency"),
        (["--decide-every", "0.33"], "multiple of the 0.05 s tick"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_leaves_nothing(tmp_path, arguments, cause):
    assert cause in refusal("run", *arguments, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("</routes>", "", "not well-formed XML"),
        ("Gridford", "Town99", "CarlaUE4/Content/Carla/Maps/OpenDrive"),
        ('type="T_Junction"', 'type="Meteor"', "Meteor"),
    ],
)
def test_a_bad_route_file_is_refused_with_its_cause(tmp_path, old, new, cause):
    (tmp_path / "r.xml").write_text(DEFAULT_ROUTES.read_text().replace(old, new))
    assert cause in refusal("run", "r.xml", cwd=tmp_path)


def test_a_busy_port_and_an_absent_server_are_named():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        port = ours.getsockname()[1]
        assert f"No CARLA server answers at 127.0.0.1:{port}" in refusal(
            "run", "--carla", f"127.0.0.1:{port}"
        )
        ours.listen()
        assert f"port {port}: Address already in use" in refusal("sim", "--port", port)


def test_results_are_never_overwritten(tmp_path, simulator):
    for _ in range(2):
        assert driveagent("run", *QUICK, "--carla", simulator, cwd=tmp_path).returncode == 0
    first, _second = sorted((tmp_path / "runs").iterdir())
    before = (first / "results.json").read_bytes()
    assert "never overwritten" in refusal("run", *QUICK, "--seed", 5, "--out", first)
    assert (first / "results.json").read_bytes() == before


def test_a_run_says_what_it_was_and_that_it_was_cut_short(tmp_path):
    printed = drive(tmp_path, *QUICK, "--policy", "expert")
    run = read_json(tmp_path / "run.json")
    assert (run["privileged"], run["rules"], run["settings"]["max_decisions"]) == (
        ["expert"],
        "bench2drive",
        2,
    )
    assert run["simulator"].startswith("driveagent sim")
    assert "Driving score" in printed and "Privileged" in printed and "--max-decisions 2" in printed


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_no_process_outlives_an_interrupted_run(tmp_path, number):
    command = [DRIVEAGENT, "run", TOUR, "--policy", "expert", "--out", tmp_path / "run"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        while not any(log.stat().st_size for log in tmp_path.glob("run/routes/*/ticks.jsonl")):
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.05)
        processes = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(number)
        assert "Traceback" not in run.communicate(timeout=PATIENCE_S)[1]
    assert len(processes) >= 3
    alive = psutil.wait_procs(processes, timeout=10)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    if number == signal.SIGINT:
        assert run.returncode == 130
        assert (tmp_path / "run" / "report.html").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_settings_file_reads_as_typed_and_flags_win(tmp_path, encoding):
    text = "# mine\r\nroutes: [010, 4-7]\r\ndecide-every: 2\r\nmaps: towns\r\nseed: 3\r\ntraffic: no\r\n"
    (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
    chosen = resolve(tmp_path / "s.yaml", {"seed": "9", "policy": None})
    assert (chosen.routes, chosen.decide_every, chosen.seed, chosen.traffic) == ("010,4-7", 2.0, 9, False)
    assert chosen.maps == tmp_path / "towns"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("polcy: expert", "polcy"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is set twice"),
        ("seed: [1, 2]", "single value"),
        ("decide_every: 0,5", "decide_every"),
        ("version: 2", "version"),
        ("policy expert", "one setting a line"),
        ("a: b: c", "not valid YAML"),
    ],
)
def test_a_faulty_settings_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        resolve(tmp_path / "s.yaml", {})


def test_the_doctor_passes_a_working_set_up_and_warns_of_a_missing_tool():
    done = driveagent("doctor", "--depth-model", "./absent")
    assert done.returncode == 0, done.stdout
    for line in ("ROS 2: ", "Model: model HuggingFaceTB/SmolVLM", "Detection tool: google/owlvit"):
        assert f"ok      {line}" in done.stdout
    assert "warning Depth tool: " in done.stdout and "--depth-model a folder" in done.stdout


def test_the_doctor_gives_every_problem_with_its_fix():
    flags = "--carla", "nonsense", "--maps", "absent", "--device", "cuda:99", "--policy", "nobody"
    done = driveagent("doctor", *flags, env={"ROS_DOMAIN_ID": "999"})
    problems = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("PROBLEM")]
    assert (done.returncode, problems) == (1, ["Maps:", "Simulator", "ROS", "Device:", "Policy:"])
    assert "--device" in done.stdout and "ROS_DOMAIN_ID must be 0 to 232" in done.stdout
