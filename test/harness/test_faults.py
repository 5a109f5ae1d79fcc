"""A score is the driver's, or it is not given."""

import random
import signal
from contextlib import suppress

import psutil
import pytest
from runs import faults

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness import dispatcher
from driveagent_ros.harness.run import run, supervise

from support.command import TOUR, driveagent, read_json, read_log
from support.faulty_server import FAULTS, faulty_server
from support.result_files import figures

ROUTES = "straight", "avenue"
KILLS = "driveagent_ros.sim", "driveagent_ros.cli.worker_entry"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(dispatcher, "PAUSES_S", (0.0,))


@pytest.fixture(scope="module")
def server():
    with faulty_server() as server:
        yield server


def settings(server, out, **changes):
    where = {
        "route_file": TOUR,
        "routes": ",".join(ROUTES),
        "traffic": False,
        "transport": "direct",
        "out": out,
    }
    driver = {"model": f"{server.url}/v1", "detector": server.url, "depth_model": "./absent"}
    short = {"dialect": "repository", "small_views": True, "decide_every": 1, "max_decisions": 2}
    patience = {"model_timeout_s": 3, "tool_timeout_s": 3, "model_retries": 1, "tries": 2}
    return Settings(**where | driver | short | patience | changes)


def scored(out):
    """Of each route that has a score: the score, every tick and every answer."""
    records = read_json(out / "results.json")["_checkpoint"]["records"] if out.exists() else []
    names = [record["route_id"].split("_")[1] for record in records]
    return {
        name: (
            record["scores"],
            read_log(out, "ticks", name),
            [d["text"] for d in read_log(out, "decisions", name)],
        )
        for name, record in zip(names, records, strict=True)
    }


@pytest.fixture(scope="module")
def undisturbed(server, tmp_path_factory):
    """Its results, and the numbers of its requests: those of its start, then those of its drives."""
    out, server.count, server.fault_at = tmp_path_factory.mktemp("undisturbed") / "run", 0, lambda _: None
    supervise(settings(server, out))
    results, requests = scored(out), 3 * 2 * len(ROUTES)
    assert len(results) == len(ROUTES) and all(score["score_route"] > 0 for score, *_ in results.values())
    return results, range(server.count - requests, server.count)


def outage(server, kind, first, length):
    """From that request on. A process is killed while it waits for the answer."""

    def fault_at(number):
        if kind in KILLS and number == first:
            for process in set(psutil.Process().children(recursive=True)) - others:
                with suppress(psutil.Error):
                    if kind in process.cmdline():
                        process.send_signal(signal.SIGKILL)
        return kind if kind in FAULTS and first <= number < first + length else None

    others, server.count, server.fault_at = set(psutil.Process().children(recursive=True)), 0, fault_at


@pytest.mark.parametrize("kind", [*FAULTS, *KILLS])
def test_whatever_the_fault_and_its_moment_a_score_is_the_undisturbed_one_or_absent(
    server, undisturbed, tmp_path, kind
):
    (expected, moments), rng, out = undisturbed, random.Random(kind), tmp_path / "run"
    first = rng.choice(moments)
    outage(server, kind, first, rng.choice([1, 2] if kind == "silence" else [1, 2, 10**6]))
    with suppress(RunError):
        supervise(settings(server, out))
    found, results = scored(out), read_json(out / "results.json")
    assert server.count > first and found.items() <= expected.items()
    assert figures("score", out)["missing"] == len(ROUTES) - len(found)
    assert any(word in " ".join(results["caveats"]) for word in ("sent again", "Driven again", "No score"))


def test_a_server_that_dies_stops_the_run_and_the_resume_drives_what_is_left(server, undisturbed, tmp_path):
    (expected, moments), out = undisturbed, tmp_path / "run"
    outage(server, "500", moments[len(moments) // 2], 10**6)
    with pytest.raises(RunError, match=r"HTTP 500.* a score for 1 of 2 route"):
        supervise(settings(server, out))
    assert list(scored(out)) == ["straight"] and faults(out)[0]["route"] == "avenue"
    assert "Route avenue: No score. The model server" in (out / "report.html").read_text()
    server.fault_at = lambda _: None
    supervise(settings(server, out, transport="direct", model_timeout_s=30))
    assert scored(out) == expected and not read_json(out / "run.json")["unscored"]


def test_over_ros_a_failing_tool_server_is_a_fault_too(server, undisturbed, simulator, tmp_path):
    (expected, moments), out = undisturbed, tmp_path / "run"
    outage(server, "500", moments[1], 1)
    store = supervise(settings(server, out, transport="ros", carla=simulator, tries=1))
    assert "DetAny3D" in store.unscored[0] and scored(out) == {"avenue": expected["avenue"]}


def test_in_real_time_a_server_that_never_answers_does_not_pass_for_a_slow_driver(
    server, simulator, tmp_path
):
    chosen = {
        "latency": "realtime",
        "stop_stuck": 0.5,
        "mode": "text",
        "carla": simulator,
        "model_retries": 0,
    }
    server.fault_at = lambda _: "silence" if any(tmp_path.glob("routes/*/ticks.jsonl")) else None
    with pytest.raises(RunError, match="did not answer within 3 s"):
        run(settings(server, tmp_path, **chosen))
    assert not scored(tmp_path)


def test_a_server_that_refuses_every_request_fails_doctor_and_starts_no_run(server, simulator, tmp_path):
    server.fault_at = lambda _: "400"
    with pytest.raises(InputError, match="HTTP 400"):
        supervise(settings(server, tmp_path / "run", carla=simulator, mode="text"))
    done = driveagent("doctor", "--model", server.url, "--mode", "text", "--transport", "direct")
    assert done.returncode == 1 and "HTTP 400" in done.stdout and not (tmp_path / "run").exists()
