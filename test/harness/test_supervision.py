"""Faults, resume and workers: none may change a result."""

import ipaddress
import json
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import carla
import psutil
import pytest
from runs import drives, faults, run_to_end, running
from workers import TOKEN, head

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.checks import DEFAULT_ROUTES
from driveagent_ros.harness.run import supervise
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.harness.workers.watchdog import SEGMENT_LOCK

from support.command import DRIVEAGENT, TOUR, drive, driveagent, install, read_json

ROUTES = "straight", "hard-brake", "t-junction"
SHORT = TOUR, "--routes", ",".join(ROUTES), "--policy", "expert", "--max-decisions", 10
DIRECT = *SHORT, "--transport", "direct"
FAULTY = """
import ctypes, time
from driveagent_ros.policies.blind import Blind

class Faulty(Blind):
    def begin(self, briefing):
        super().begin(briefing)
        self.route = briefing.route_id
        self.hoard = [*getattr(self, "hoard", []), b"x" * 350_000_000 * (self.route == "crossing")]

    def decide(self, frame):
        if self.route == "straight":
            ctypes.string_at(0)
        time.sleep(4 * (self.route == "avenue"))
        return super().decide(frame)
"""


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed") / "run"
    drive(out, *DIRECT)
    return out


@pytest.fixture
def faulty_policy(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    return install(tmp_path, "[driveagent_ros.policies]\nfaulty = faulty:Faulty\n")


def again(out, **changes):
    same = {"route_file": TOUR, "routes": ",".join(ROUTES), "policy": "expert", "max_decisions": 10}
    return supervise(Settings(**same | {"transport": "direct", "out": out} | changes))


def written_since(paths, time_ns):
    with suppress(FileNotFoundError):
        return any(path.stat().st_mtime_ns > time_ns for path in paths)
    return False


def strike(run, word, number):
    """Signal a process in mid-route, and wait until the attempt has been thrown away."""
    before = run.said.count("starts again")
    # A spoilt attempt's log stays until the next one begins, and that waits for its processes.
    spoilt_ns = time.time_ns()
    logs = partial(run.out.glob, "routes/*/ticks.jsonl")
    run.wait_until(lambda: run.processes(word) and run.is_driving() and written_since(logs(), spoilt_ns))
    run.processes(word)[-1].send_signal(number)
    run.wait_until(lambda: run.said.count("starts again") > before)


def test_dead_and_frozen_processes_change_no_result_and_leave_nothing(undisturbed, tmp_path):
    with running(tmp_path / "run", *SHORT, "--tries", 5) as run:
        run.wait_until(run.is_driving)
        held = [file.path for process in run.processes("driveagent_ros.") for file in process.open_files()]
        bound = {link.laddr.ip for process in run.processes() for link in process.net_connections("udp")}
        strike(run, "driveagent_ros.sim", signal.SIGKILL)
        strike(run, "nodes.main agent", signal.SIGSTOP)
        strike(run, "nodes.main controller", signal.SIGKILL)
        assert "3 fault(s)" in run.finish()
    assert drives(run.out) == drives(undisturbed)
    assert [fault["cause"] for fault in faults(run.out)] == [
        "The simulator was killed by signal 9",
        "The agent node is frozen",
        "The controller node was killed by signal 9",
    ]
    assert "Listening on" in (run.out / faults(run.out)[0]["logs"] / "simulator.log").read_text()
    segments = [Path(match[1]) for match in map(SEGMENT_LOCK.fullmatch, held) if match]
    assert bound == {"127.0.0.1"}
    assert segments and not any(map(Path.exists, segments))


def test_a_route_that_always_crashes_is_a_simulator_fault_and_a_slow_policy_is_no_hang(
    simulator, tmp_path, faulty_policy
):
    flags = "--policy", "faulty", "--routes", "straight,avenue", "--max-decisions", 1, "--no-traffic"
    patience = "--tries", 2, "--hang-timeout-s", 2, "--carla", simulator
    with running(tmp_path / "run", *DIRECT, *flags, *patience, env=faulty_policy) as run:
        assert "Route straight has no score. The client was killed by signal 11." in run.finish(1)
    assert [(fault["route"], fault["attempt"], fault["cause"]) for fault in faults(run.out)] == [
        ("straight", attempt, "The client was killed by signal 11") for attempt in (1, 2)
    ]
    results = read_json(run.out / "results.json")
    statuses = [record["status"] for record in results["_checkpoint"]["records"]]
    assert statuses == ["Failed - Decision budget spent"] and not results["eligible"]
    scores = json.loads(driveagent("score", run.out, "--json").stdout)
    assert (scores["scored"], scores["missing_routes"]) == (1, ["straight"])
    assert "Route straight: No score. The client was killed" in (run.out / "report.html").read_text()


def test_a_client_that_grows_makes_way_for_a_new_one(tmp_path, faulty_policy):
    flags = "--policy", "faulty", "--routes", "crossing", "--repetitions", 3, "--max-decisions", 1
    drive(tmp_path / "run", *DIRECT, *flags, "--no-traffic", env=faulty_policy)
    assert (tmp_path / "run/logs/simulator.log").read_text().count("Listening on") == 2
    assert len(drives(tmp_path / "run")[1]) == 3 and not faults(tmp_path / "run")


def test_a_server_that_stays_away_ends_the_run_and_the_faults_are_kept(tmp_path):
    with pytest.raises(
        RunError, match=r"No worker could start, in 2 tries\. The CARLA server ended with status 1"
    ):
        again(tmp_path / "run", carla_command="false {port}", tries=2)
    with pytest.raises(InputError, match="cannot run"):
        again(tmp_path / "run", carla_command="./absent.sh {port}")
    assert len(faults(tmp_path / "run")) == 2


def test_a_folder_that_has_lost_its_routes_keeps_its_results(undisturbed, tmp_path):
    out = shutil.copytree(undisturbed, tmp_path / "run", ignore=shutil.ignore_patterns("routes"))
    with pytest.raises(InputError, match="has results but no routes folder"):
        again(out)
    assert (out / "results.json").read_bytes() == (undisturbed / "results.json").read_bytes()


def test_a_client_that_hangs_in_a_tick_is_replaced_and_the_server_is_left_as_found(undisturbed, tmp_path):
    with closing(ProcessGroup(tmp_path)) as processes:
        address = processes.start_simulator(None)
        server = processes.all[0].process
        with running(tmp_path / "run", *DIRECT, "--carla", address, "--hang-timeout-s", 3) as run:
            run.wait_until(run.is_driving)
            server.send_signal(signal.SIGSTOP)
            [fault] = run.wait_until(lambda: faults(run.out))
            server.send_signal(signal.SIGCONT)
            run.finish()
        host, port = address.split(":")
        assert not carla.Client(host, int(port)).get_world().get_settings().synchronous_mode
    assert "a tick took over 3 s" in fault["cause"]
    assert "episode/runner.py" in (run.out / fault["logs"] / "client.log").read_text()
    assert drives(run.out) == drives(undisturbed)


def test_a_servers_command_is_run_again_and_kill_9_ends_it_and_the_run_goes_on(undisturbed, tmp_path):
    # As CarlaUE4.sh does, the script stays as the server's parent. Neither knows of the run.
    command = shlex.join(["sh", "-c", f"{shlex.quote(DRIVEAGENT)} sim --port {{port}}; exit 7"])
    with running(tmp_path / "run", *DIRECT, "--carla-command", command) as run:
        strike(run, "driveagent_ros.sim", signal.SIGKILL)
        run.wait_until(lambda: run.is_driving(ROUTES[1]))
        processes = [*run.processes("driveagent_ros.sim"), *run.processes("cli.worker_entry")]
        for process in processes:
            process.suspend()
        with pytest.raises(InputError, match="Another command is using"):
            again(run.out)
        run.popen.kill()
        run.finish(-signal.SIGKILL)
    assert len(processes) >= 2 and "ended with status 7" in faults(run.out)[0]["cause"]
    first = run.out / "routes" / ROUTES[0] / "route.json"
    written_ns = first.stat().st_mtime_ns
    (run.out / "results.json").write_text("")
    assert "already holds 1 of 3 routes" in drive(run.out, *DIRECT)
    assert drives(run.out) == drives(undisturbed) and first.stat().st_mtime_ns == written_ns


def test_a_finished_run_is_not_driven_again_even_if_its_route_file_has_moved(undisturbed, tmp_path):
    out = shutil.copytree(undisturbed, tmp_path / "run")
    store = again(out, route_file=shutil.copy(TOUR, tmp_path), carla="127.0.0.1:1", tries=1)
    assert len(store.records) == len(ROUTES)
    assert (out / "results.json").read_bytes() == (undisturbed / "results.json").read_bytes()


def test_another_run_is_refused_a_folder_with_the_reason(undisturbed, tmp_path):
    edited = tmp_path / "edited.xml"
    edited.write_text(TOUR.read_text().replace('x="1.75"', 'x="1.76"'))
    before = {path: path.read_bytes() for path in undisturbed.glob("*.*")}
    for changes, reason in (
        ({"seed": 4}, "with --seed 0, not 4"),
        ({"max_decisions": None}, "with --max-decisions 10, not unset"),
        ({"routes": "straight"}, "of other routes"),
        ({"route_file": edited}, "with another route file"),
    ):
        with pytest.raises(InputError, match=reason):
            again(undisturbed, **changes)
    assert {path: path.read_bytes() for path in undisturbed.glob("*.*")} == before
    with pytest.raises(InputError, match="holds files, and is not a run's folder"):
        again(tmp_path)
    assert list(tmp_path.iterdir()) == [edited]


def test_a_run_does_not_go_on_on_another_simulator(undisturbed, simulator, tmp_path):
    out = shutil.copytree(undisturbed, tmp_path / "run")
    shutil.rmtree(out / "routes" / ROUTES[1])
    (out / "run.json").write_text(json.dumps(read_json(out / "run.json") | {"simulator": "CARLA 0.9.16"}))
    with pytest.raises(InputError, match=r"whose simulator is CARLA 0\.9\.16, and here it is driveagent sim"):
        again(out, carla=simulator)
    assert len(drives(out)[1]) == 2


def test_a_full_disk_stops_the_run_and_keeps_what_was_finished(undisturbed, tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*unshare, "mount -t tmpfs small /mnt"], capture_output=True).returncode:
        pytest.skip("this system allows no private mount")
    first = undisturbed / "routes" / ROUTES[0]
    room = sum(path.stat().st_size + 4096 for path in first.iterdir() if path.name != "report.js") + 30_000
    script = f'mount -t tmpfs -o size={room} small small && "$@" --out small; s=$?; cp -r small run; exit $s'
    (tmp_path / "small").mkdir()
    command = [*unshare, script, "sh", DRIVEAGENT, "run", *map(str, DIRECT)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "The disk is full. 1 finished route(s) are kept" in done.stderr
    again(tmp_path / "run")
    assert drives(tmp_path / "run") == drives(undisturbed)


def test_a_route_that_cannot_be_planned_does_not_keep_the_others_from_a_score(simulator, tmp_path):
    point = '<position x="1.75" y="-47.5" z="0"/>'
    nowhere = f'<route id="nowhere" town="Gridford"><waypoints>{point * 2}</waypoints></route><route '
    (tmp_path / "r.xml").write_text(DEFAULT_ROUTES.read_text().replace("<route ", nowhere))
    with pytest.raises(InputError, match="route nowhere cannot be driven"):
        again(tmp_path / "run", route_file=tmp_path / "r.xml", routes=None, max_decisions=1, carla=simulator)
    assert [record[:2] for record in drives(tmp_path / "run")[1]] == [(1, "RouteScenario_demo_rep0")]


def test_two_workers_on_a_local_ray_drive_as_one_does_though_one_is_lost(undisturbed, tmp_path):
    with running(tmp_path / "run", *SHORT, "--workers", 2, env={"ROS_DOMAIN_ID": "60"}) as run:
        run.wait_until(lambda: len(run.processes("nodes.main agent")) == 2)
        clients = run.processes("cli.worker_entry")
        assert sorted(client.environ()["ROS_DOMAIN_ID"] for client in clients) == ["60", "61"]
        ours = {process.pid for process in [psutil.Process(run.popen.pid), *run.processes("ray")]}
        listeners = [c for c in psutil.net_connections("tcp") if c.pid in ours and c.status == "LISTEN"]
        clients[0].parent().kill()
        run.finish()
    addresses = [ipaddress.ip_address(c.laddr.ip.removeprefix("::ffff:")) for c in listeners]
    assert addresses and all(address.is_loopback for address in addresses)
    assert "The worker was lost" in faults(run.out)[0]["cause"]
    assert drives(run.out) == drives(undisturbed)


def test_a_cluster_is_joined_with_its_token_and_refused_without(undisturbed, tmp_path):
    with head(str(tmp_path)) as address:
        wrong = TOKEN | {"RAY_AUTH_TOKEN": "another", "RAY_NUM_REDIS_GET_RETRIES": "1"}
        with running(tmp_path / "refused", *DIRECT, "--ray", address, env=wrong) as run:
            assert "set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN" in run.finish(2)
        joined = run_to_end(tmp_path / "joined", *DIRECT, "--ray", address, env=TOKEN)
    assert drives(joined) == drives(undisturbed)


def test_a_lost_server_costs_only_its_worker_and_sigterm_stops_ray_in_order(simulator, tmp_path):
    with closing(ProcessGroup(tmp_path)) as processes:
        servers = f"{simulator},{processes.start_simulator(None)}"
        flags = "--policy", "blind", "--transport", "direct", "--no-traffic", "--repetitions", 50
        patience = "--tries", 1, "--start-timeout-s", 15, "--carla", servers
        with running(tmp_path / "run", TOUR, "--routes", "straight", *flags, *patience) as run:
            run.wait_until(
                lambda: (
                    len(list(run.out.glob("routes/*"))) > len(list(run.out.glob("routes/*/route.json"))) + 1
                )
            )
            port = int(servers.rpartition(":")[2])
            [client] = [
                process
                for process in run.processes("cli.worker_entry")
                if any(link.raddr and link.raddr.port == port for link in process.net_connections())
            ]
            processes.all[0].process.kill()
            client.parent().kill()
            run.wait_until(lambda: "This worker is given up" in run.said)
            done = len(list(run.out.glob("routes/*/route.json")))
            run.wait_until(lambda: len(list(run.out.glob("routes/*/route.json"))) > done)
            run.popen.terminate()
            assert "To go on, give the same command" in run.finish(130)
    assert (run.out / "report.html").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"carla": "a:2000,b:2000", "workers": 3}, "needs as many servers"),
        ({"carla": "a:2000, a:2000"}, "names a server twice"),
        ({"carla_command": "CarlaUE4.sh"}, "needs {port} in it"),
        ({"carla_command": "./absent.sh {port}"}, "cannot run ./absent.sh: No such file"),
        ({"ray": "head"}, "No Ray cluster answers at head"),
        ({"workers": 2, "transport": "ros", "driver": "plan"}, "a node of yours cannot drive them"),
    ],
)
def test_workers_and_servers_that_do_not_fit_are_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        again(tmp_path / "runs" / "run", **changes)
    assert not list(tmp_path.iterdir())


def test_a_port_clash_with_a_servers_command_is_named(simulator, tmp_path):
    with pytest.raises(InputError, match=f"already listens at {simulator}"):
        again(tmp_path / "run", carla=simulator, carla_command="true")
