"""By default a run listens only on loopback, and leaves files only in its folder and the user's cache."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from runs import wait_until

from driveagent_ros.core.cache import LIBRARY_CACHES, cache_folder
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.network_exposure import EXPOSE, is_exposed
from driveagent_ros.nodes import dds
from driveagent_ros.nodes.domain import LOCALHOST_ONLY, RANGE, asks_for_network, discovery_environment

from support.command import PATIENCE_S, TOUR, read_log
from support.namespaces import ADDRESS, two_machines

ROOT = Path(__file__).resolve().parents[2]
DRIVEAGENT = sys.executable, "-m", "driveagent_ros"
SHORT = TOUR, "--routes", "straight", "--max-decisions", 2
CHOICES = (
    "ROS_STATIC",
    "ROS_DISCOVERY",
    "ROS_LOG",
    "ROS_HOME",
    "RAY_",
    "NUMBA_",
    "FAST",
    "RMW_",
    "XDG_",
    EXPOSE,
)
PARTING_S = 5
SOURCED = {RANGE: "SUBNET"}
NO_PRIVILEGE = "setpriv", "--bounding-set=-all", "--inh-caps=-all"
MANAGERS = """
import json, os, sys
from contextlib import closing
from pathlib import Path
import carla
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.world import loopback

with closing(ProcessGroup(Path.cwd())) as processes:
    host, port = processes.start_simulator(None).split(":")
    client = carla.Client(host, int(port))
    world = client.get_world()
    model, spots = world.get_blueprint_library().filter("vehicle.*")[0], world.get_map().get_spawn_points()
    with loopback.loopback_only():
        client.get_trafficmanager(8000)
    world.spawn_actor(model, spots[0]).set_autopilot(True, 8001)
    autopilot = carla.command.SetAutopilot(carla.command.FutureActor, True, 8002)
    client.apply_batch_sync([carla.command.SpawnActor(model, spots[9]).then(autopilot)])
    os.environ["DRIVEAGENT_EXPOSE"] = "traffic-manager"
    client.get_trafficmanager(8003)
    del os.environ["DRIVEAGENT_EXPOSE"]
    refusals = {}
    # The kernel refuses first the device, and then the filter too.
    for port, name, value in (8004, "DEVICE", b"absent"), (8005, "FILTER", ()):
        setattr(loopback, name, value)
        try:
            client.get_trafficmanager(port)
        except loopback.InputError as error:
            refusals[port] = str(error)
    print(json.dumps(refusals), flush=True)
    sys.stdin.read()
os._exit(0)
"""
FOREIGN_NODE = """
import sys, rclpy
rclpy.init()
node = rclpy.create_node("viewer")
print("ready", flush=True)
sys.stdin.read()
rclpy.shutdown()
"""


@pytest.fixture(scope="module")
def machines():
    with two_machines() as both:
        yield both


@pytest.fixture
def plain_shell(monkeypatch):
    """An environment in which the user has chosen nothing, but for where the cache is."""
    cache = cache_folder("").parent
    for name in list(os.environ):
        if name.startswith((*CHOICES, *LIBRARY_CACHES, RANGE, LOCALHOST_ONLY)):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))


@pytest.fixture
def private_folders(plain_shell, tmp_path):
    """The variables for an empty home and an empty temporary folder, short enough for Ray's sockets."""
    (tmp_path / "home").mkdir()
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp") as temporary:
        yield {"HOME": str(tmp_path / "home"), "TMPDIR": temporary}


@contextmanager
def started(machine, *command, env, **options):
    words = [*machine.prefix, *map(str, command)]
    with subprocess.Popen(words, env=os.environ | env, text=True, **options) as process:
        try:
            yield process
        finally:
            (process.stdin.close if process.stdin else process.terminate)()
            with suppress(subprocess.TimeoutExpired):
                process.wait(PARTING_S)
            process.kill()


def watch_run(machines, folder, env, *flags, ignored_pid=None):
    """Runs it, and checks every socket that it listened on and every file that it left."""
    machine, neighbour = machines
    (work := folder / "work").mkdir()
    began_s, last_seen, probed = time.time(), {}, set()
    with started(
        machine, *DRIVEAGENT, "run", *SHORT, *flags, "--out", folder / "run", env=env, cwd=work
    ) as run:
        while run.poll() is None:
            assert time.time() < began_s + PATIENCE_S
            for each in machine.listeners():
                last_seen[each.protocol, each.port, each.pid] = each
                if each.host == "0.0.0.0%lo" and not probed:
                    # Held still, so that it is not a closed port that turns the neighbour away.
                    (owner := psutil.Process(each.pid)).suspend()
                    if machine.reaches("127.0.0.1", [each.port]):
                        probed.add(bool(neighbour.reaches(ADDRESS, [each.port])))
                    owner.resume()
            time.sleep(0.05)
    assert run.returncode == 0
    listeners = [each for each in last_seen.values() if each.pid != ignored_pid]
    assert {each.protocol for each in listeners} == {"tcp", "udp"}
    assert [each for each in listeners if not each.is_on_loopback] == []
    assert probed == {False}
    assert [path for place in (work, env["HOME"], env["TMPDIR"]) for path in Path(place).iterdir()] == []
    assert not [path for path in (ROOT / "driveagent_ros").rglob("*.nb?") if path.stat().st_mtime > began_s]
    return folder / "run"


def test_a_scripts_traffic_managers_are_out_of_reach_unless_asked_for(machines, plain_shell, tmp_path):
    machine, neighbour = machines
    (script := tmp_path / "script.py").write_text(MANAGERS)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started(
        machine, *NO_PRIVILEGE, *DRIVEAGENT, "official", script, env={}, cwd=tmp_path, **pipes
    ) as run:
        refusals = json.loads(run.stdout.readline())
        ports = set(range(8000, 8006))
        assert neighbour.reaches(ADDRESS, ports) == {8003}
        assert machine.reaches("127.0.0.1", ports) == ports - set(map(int, refusals))
    assert f"Set {EXPOSE}=traffic-manager" in refusals["8005"]
    assert refusals.keys() <= {"8004", "8005"}


def test_a_sourced_ros_opens_nothing_and_the_users_own_node_still_drives(machines, private_folders, tmp_path):
    own = SOURCED | {"ROS_LOG_DIR": str(tmp_path / "logs")}
    with started(machines[0], sys.executable, ROOT / "examples/ros/drive_by_plan.py", env=own) as node:
        wait_until(lambda: any(each.host == "0.0.0.0" for each in machines[0].listeners()), 60)
        flags = "--driver", "plan", "--bag"
        out = watch_run(machines, tmp_path, private_folders | SOURCED, *flags, ignored_pid=node.pid)
    assert len(read_log(out, "decisions")) == 2 and read_log(out, "ticks")[-1]["speed_mps"] > 1


def test_two_workers_open_nothing_and_leave_nothing(machines, private_folders, tmp_path):
    flags = "--workers", 2, "--repetitions", 2, "--policy", "blind"
    out = watch_run(machines, tmp_path, private_folders | SOURCED, *flags)
    assert len(list(out.glob("routes/*/route.json"))) == 2


@pytest.mark.parametrize(
    ("chosen", "is_open"), [(SOURCED, False), ({RANGE: "OFF"}, False), (SOURCED | {EXPOSE: "ros"}, True)]
)
def test_a_viewer_that_we_start_keeps_to_loopback_unless_asked(
    machines, plain_shell, monkeypatch, tmp_path, chosen, is_open
):
    for name, value in chosen.items():
        monkeypatch.setenv(name, value)
    env = dds.third_party_environment(tmp_path / "profile.xml")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started(machines[0], sys.executable, "-c", FOREIGN_NODE, env=env, **pipes) as node:
        assert node.stdout.readline() == "ready\n"
        listeners = [each for each in machines[0].listeners() if each.pid == node.pid]
    assert listeners and any(not each.is_on_loopback for each in listeners) == is_open


@pytest.mark.parametrize(
    ("chosen", "asks", "changes"),
    [
        ({}, False, {RANGE: "LOCALHOST"}),
        (SOURCED, False, {RANGE: "LOCALHOST"}),
        ({"ROS_DISTRO": "humble", LOCALHOST_ONLY: "0"}, False, {LOCALHOST_ONLY: "1"}),
        ({RANGE: "OFF"}, False, {}),
        (SOURCED | {EXPOSE: "traffic-manager"}, False, {RANGE: "LOCALHOST"}),
        (SOURCED | {"CYCLONEDDS_URI": "unused.xml"}, False, {RANGE: "LOCALHOST"}),
        ({RANGE: "LOCALHOST", EXPOSE: "ros"}, False, {}),
        ({EXPOSE: "traffic-manager, ros"}, True, {}),
        ({"ROS_DISTRO": "humble", LOCALHOST_ONLY: "0", EXPOSE: "ros"}, True, {}),
        ({RANGE: "SYSTEM_DEFAULT"}, True, {}),
        ({"ROS_STATIC_PEERS": ADDRESS}, True, {RANGE: "LOCALHOST"}),
        (SOURCED | {"ROS_DISCOVERY_SERVER": ADDRESS}, True, {}),
        (SOURCED | {"FASTDDS_DEFAULT_PROFILES_FILE": "mine.xml"}, True, {}),
        (SOURCED | {"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp", "CYCLONEDDS_URI": "mine.xml"}, True, {}),
    ],
)
def test_only_the_users_own_choices_ask_for_the_network(plain_shell, monkeypatch, chosen, asks, changes):
    for name, value in ({"ROS_DISTRO": "jazzy"} | chosen).items():
        monkeypatch.setenv(name, value)
    assert (asks_for_network(), discovery_environment()) == (asks, changes)


def test_a_misspelt_exposure_is_refused(monkeypatch):
    monkeypatch.setenv(EXPOSE, "ros,trafic")
    with pytest.raises(InputError, match="not 'trafic'"):
        is_exposed("ros")


def test_the_cache_follows_xdg_and_may_be_absent(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    (file := tmp_path / "file").touch()
    for chosen, root in (tmp_path / "xdg", tmp_path / "xdg"), ("relative", tmp_path / ".cache"), (file, None):
        monkeypatch.setenv("XDG_CACHE_HOME", str(chosen))
        assert cache_folder("numba") == (root and root / "driveagent_ros" / "numba")


def test_torchs_caches_are_in_the_users_unless_they_have_chosen(plain_shell, tmp_path):
    code = "import os, sys, driveagent_ros; print(*map(os.environ.get, sys.argv[1:]))"
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "CUDA_CACHE_PATH": "mine"}
    said = subprocess.check_output(
        [sys.executable, "-c", code, "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH"], env=env, text=True
    )
    assert said.split() == [str(tmp_path / "driveagent_ros" / "torchinductor"), "mine"]
    assert not any(tmp_path.iterdir())
