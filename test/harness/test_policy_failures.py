"""What a user's policy does wrong is its own failure, and a change to it is another run."""

import re
import shutil
from pathlib import Path

import pytest
from runs import faults

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.run import run

from support.chat_server import serving
from support.command import TOUR, drive, driveagent, install, read_json, read_log

FAULTY = """
import time
from pathlib import Path

from driveagent_ros.core.errors import ServerError
from driveagent_ros.core.messages import Thought
from driveagent_ros.policies.blind import Blind

class Faulty(Blind):
    def __init__(self, settings):
        super().__init__(settings)
        self.words = Path(__file__).with_name("words.txt").read_text()

    def begin(self, briefing):
        super().begin(briefing)
        self.route = briefing.route_id
        self.limit = Path(__file__).with_name("limit.txt").read_text()

    def decide(self, frame):
        import faulty_helper

        if frame.tick.time_s < 1.5:
            return super().decide(frame)
        if self.route == "straight":
            raise KeyError("oops")
        if self.route == "parking":
            return None
        if self.route == "crossing":
            return Thought(plan=["Stop"] * 4)
        if self.route == "t-junction":
            raise ServerError("my own server is down")
        if self.route == "hard-brake":
            time.sleep(600)
        return Thought(plan=None, problem="it could not decide")
"""


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    """The environment in which the policy `faulty` is installed."""
    code = tmp_path / "code"
    code.mkdir()
    files = {"faulty.py": FAULTY, "faulty_helper.py": "GAIN = 1", "words.txt": "Drive.", "limit.txt": "30"}
    for name, text in files.items():
        (code / name).write_text(text)
    return install(code, "[driveagent_ros.policies]\nfaulty = faulty:Faulty\n")


def flags(simulator, routes, transport="direct"):
    return TOUR, "--routes", routes, "--policy", "faulty", "--carla", simulator, "--transport", transport


@pytest.mark.parametrize(
    ("route", "transport", "message"),
    [
        ("straight", "direct", "The policy raised KeyError: 'oops' ("),
        ("straight", "ros", "faulty.py, line 25)."),
        ("parking", "direct", "returned None, not a Thought. Is a return statement missing?"),
        ("crossing", "direct", "ValidationError: plan.0 cannot be 'Stop'"),
    ],
)
def test_an_exception_or_a_wrong_answer_is_the_drivers_failure_once_and_with_its_logs(
    faulty, simulator, tmp_path, route, transport, message
):
    out = tmp_path / "run"
    said = drive(out, *flags(simulator, route, transport), "--no-traffic", env=faulty)
    [record] = read_json(out / "results.json")["_checkpoint"]["records"]
    assert record["status"] == "Failed - Agent crashed" and record["scores"]["score_route"] > 0
    assert message in said and not faults(out)
    *good, last = read_log(out, "decisions")
    assert len(good) == 3 and len(read_log(out, "ticks")) == 31 and message.rstrip(".") in last["problem"]
    assert ("faulty.py" in last["failure"]["traceback"]) == (route != "parking")


def test_a_hang_and_a_policys_own_server_leave_no_score_and_two_in_a_row_stop_the_run(
    faulty, simulator, tmp_path
):
    out, patience = tmp_path / "run", ("--policy-timeout-s", 12, "--tries", 1, "--no-traffic")
    done = driveagent("run", *flags(simulator, "hard-brake,t-junction"), *patience, "--out", out, env=faulty)
    causes = {fault["route"]: fault for fault in faults(out)}
    assert done.returncode == 1 and not read_json(out / "results.json")["_checkpoint"]["records"]
    assert causes["t-junction"]["cause"] == "My own server is down"
    assert "hung: it gave no answer within 12 s" in causes["hard-brake"]["cause"]
    assert 'faulty.py", line 33 in decide' in (out / causes["hard-brake"]["logs"] / "client.log").read_text()


def test_doctor_finds_a_policy_that_cannot_be_set_up(faulty, tmp_path):
    (tmp_path / "code" / "words.txt").unlink()
    done = driveagent("doctor", "--policy", "faulty", "--transport", "direct", env=faulty)
    assert done.returncode == 1 and "policy cannot be set up: FileNotFoundError" in done.stdout


def test_a_resume_refuses_other_code_and_data(faulty, simulator, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(code := tmp_path / "code")
    where = {"route_file": TOUR, "routes": "straight,avenue", "carla": simulator, "out": tmp_path / "run"}
    settings = Settings(**where, policy="faulty", transport="direct", traffic=False, max_decisions=1)
    run(settings)
    shutil.rmtree(tmp_path / "run" / "routes" / "avenue")
    for name in ("faulty.py", "faulty_helper.py", "words.txt", "limit.txt"):
        what = f"module {name}" if name.endswith(".py") else f"data file {code / name}"
        text = Path(code, name).read_text()
        Path(code, name).write_text(f"{text}\n# Changed.")
        with pytest.raises(InputError, match=re.escape(f"another version of the {what}")):
            run(settings)
        Path(code, name).write_text(text)
    assert len(run(settings).records) == 2


def test_a_resume_refuses_another_file_that_the_prompt_includes(simulator, tmp_path):
    prompt, part = tmp_path / "mine.jinja", tmp_path / "rules.txt"
    blocks = "{% block system %}{% endblock %}{% block tool_result %}{% endblock %}"
    prompt.write_text(blocks + '{% block user %}{% include "rules.txt" %}{% endblock %}')
    part.write_text("Drive on.")
    with serving() as server:
        driver = {"model": server.url, "mode": "text", "prompt": prompt, "small_views": True}
        settings = Settings(
            **driver, transport="direct", max_decisions=1, carla=simulator, out=tmp_path / "run"
        )
        run(settings)
        part.write_text("Stop.")
        with pytest.raises(InputError, match=r"another version of the prompt template rules\.txt"):
            run(settings)
    assert read_log(tmp_path / "run", "decisions")[0]["prompt"].endswith("Drive on.")
