"""Models behind a URL: a real `transformers serve`, and a scripted server for what that one never does."""

import base64
import json
import logging
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import tiny_models
from tiny_models import conversation

from driveagent_ros.agent.backend import ModelError
from driveagent_ros.agent.backends import load_backend
from driveagent_ros.cli.summary import summarise
from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import PolicySettings, Settings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.harness.children import Children
from driveagent_ros.harness.roles import Watcher
from driveagent_ros.harness.run import run

KEY = "sk-test/0123456789abcdef"
PLAN = f"<meta actions>{['Accelerate, Straight'] * 4}</meta actions>"
CALL = "<call_tool><tool_name>a</tool_name><params>{}</params></call_tool>"
ROUTES = BUNDLED / "routes" / "town_tour.xml"
REQUESTS = conversation((56, 56), (84, 56))
SILENCE = None


def backend(url, **fields):
    return load_backend(PolicySettings(model=url, **fields))


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """Its URL and its process. The model always accelerates, and talks on past its plan."""
    folder = tmp_path_factory.mktemp("served")
    model = tiny_models.parrot(folder / "model", ["The road is clear. ", PLAN, " And another thing."])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = ["serve", model, "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    with closing(Children(folder)) as children:
        env = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
        child = children.start("server", "transformers.cli.transformers", arguments, env)
        child.wait_for("INFO:     Uvicorn running")
        yield f"http://127.0.0.1:{port}/v1", child.process


class Scripted(ThreadingHTTPServer):
    """Gives its `answers`, each (status, body) or SILENCE, in order, and then the last one again."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.listing = 200, {"data": [{"id": "only"}]}
        self.answers, self.asked, self.keys = [says(PLAN)], [], []
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(*self.server.listing)

    def do_POST(self):
        server = self.server
        server.asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        server.keys.append(self.headers["Authorization"])
        answer = server.answers.pop(0) if len(server.answers) > 1 else server.answers[0]
        if answer is SILENCE:
            server.closing.wait()
        else:
            self.answer(*answer)

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_arguments):
        pass


def says(text, finish_reason="stop"):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish_reason}]}


def fails(status, message="no"):
    return status, {"error": {"message": message}}


@pytest.fixture
def scripted():
    with Scripted() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


def test_a_real_server_answers_each_turn_up_to_the_plan(real):
    served = backend(real[0])
    assert served.details["served_model"].endswith("model")
    assert [served.reply(request) for request in REQUESTS] == [f"The road is clear. {PLAN}"] * 3


def test_a_real_server_that_stops_answering_brakes_the_car_and_is_reported(real, simulator, tmp_path, capsys):
    url, process = real
    chosen = {"model": url, "mode": "text", "model_timeout_s": 3, "model_retries": 0, "traffic": False}
    where = {"carla": simulator, "route_file": ROUTES, "routes": "straight", "out": tmp_path}
    settings = Settings(**chosen, **where, transport="direct", decide_every=2, max_decisions=4)
    signals = {2: signal.SIGSTOP, 4: signal.SIGCONT}
    """By the time of the decision that they follow."""

    class Freezer(Watcher):
        def observe(self, moment):
            if moment.decision and (number := signals.get(round(moment.decision.time_s))):
                process.send_signal(number)

    try:
        summarise(run(settings, audience=Freezer()))
    finally:
        process.send_signal(signal.SIGCONT)
    route, problem = tmp_path / "routes" / "straight", f"the model server at {url} did not answer within 3 s"
    assert [line["problem"] for line in lines(route / "decisions.jsonl")] == [None, None, problem, None]
    ticks = lines(route / "ticks.jsonl")
    silent = [tick for tick in ticks if tick["fallback"]]
    assert len(silent) == 40
    assert all(tick["brake"] > 0 and tick["throttle"] == 0 for tick in silent)
    assert silent[0]["speed_mps"] > 5
    assert silent[-1]["speed_mps"] < 0.1
    assert ticks[-1]["speed_mps"] > 1
    assert f"1 decision(s) braked: {problem}." in capsys.readouterr().out
    assert problem in (route / "route.json").read_text()


def test_the_request_carries_the_exact_pictures_the_seed_and_the_key(scripted):
    request = REQUESTS[1]
    backend(scripted.url.removesuffix("/v1"), temperature=0.3).reply(request)
    (asked,) = scripted.asked
    assert (asked["model"], asked["seed"], asked["temperature"]) == ("only", request.seed, 0.3)
    assert asked["stop"] == ["</call_tool>", "</meta actions>"]
    assert [message["role"] for message in asked["messages"]] == ["system", "user", "assistant", "user"]
    parts = [part for message in asked["messages"][1::2] for part in message["content"]]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    for url, picture in zip(urls, request.pictures, strict=True):
        assert np.array_equal(pictures.decode(base64.b64decode(url.partition(",")[2])), picture)
    assert scripted.keys == [f"Bearer {KEY}"]


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        (says(PLAN), PLAN),
        (says(PLAN.removesuffix("</meta actions>")), PLAN),
        (says(CALL.removesuffix("</call_tool>")), CALL),
        (says(f"{CALL}<tool_result>made up</tool_result>{PLAN}"), CALL),
        (says("<meta actions>['Stop", "length"), "<meta actions>['Stop"),
        (says("No tags."), "No tags."),
        (says(None), ""),
    ],
)
def test_a_turn_ends_at_its_stop_string_whatever_the_server_did_with_it(scripted, answer, reply):
    scripted.answers = [answer]
    assert backend(scripted.url).reply(REQUESTS[0]) == reply


def test_a_server_that_refuses_stop_strings_is_not_sent_them_again(scripted):
    scripted.answers = [fails(400), says(f"{PLAN} More.")]
    served = backend(scripted.url)
    assert [served.reply(request) for request in REQUESTS[:2]] == [PLAN, PLAN]
    assert ["stop" in asked for asked in scripted.asked] == [True, False, False]


@pytest.mark.parametrize("retries", [0, 2])
@pytest.mark.parametrize(("failure", "words"), [(fails(503), "HTTP 503: no"), (fails(429), "HTTP 429")])
def test_retries_are_bounded_and_rest_while_the_server_is_down(scripted, retries, failure, words):
    served = backend(scripted.url, model_retries=retries)
    served.reply(REQUESTS[0])
    scripted.answers = [failure]
    for requests in (1 + retries, 1):
        scripted.asked.clear()
        with pytest.raises(ModelError, match=words):
            served.reply(REQUESTS[0])
        assert len(scripted.asked) == requests
    scripted.answers = [says(PLAN), *[failure] * retries, says(CALL)]
    assert [served.reply(request) for request in REQUESTS[:2]] == [PLAN, CALL]


def test_a_time_out_is_retried_and_then_reported(scripted):
    scripted.answers = [SILENCE]
    with pytest.raises(ModelError, match="did not answer within 1 s"):
        backend(scripted.url, model_timeout_s=1, model_retries=1).reply(REQUESTS[0])
    assert len(scripted.asked) == 2


@pytest.mark.parametrize(
    "body", [b"<html>", b"", b"\xff", [], {}, {"choices": []}, {"choices": [{}]}, says(5)[1], says(["a"])[1]]
)
def test_a_misshapen_answer_costs_one_decision(scripted, body):
    scripted.answers = [(200, body), says(PLAN)]
    served = backend(scripted.url)
    with pytest.raises(ModelError, match="OpenAI-compatible"):
        served.reply(REQUESTS[0])
    assert served.reply(REQUESTS[0]) == PLAN


def test_the_served_model_is_checked_at_the_start(scripted):
    scripted.listing = 200, {"data": [{"id": "llava:latest"}, {"id": "qwen"}]}
    with pytest.raises(InputError, match="needs --served-model; it lists llava:latest, qwen"):
        backend(scripted.url)
    with pytest.raises(InputError, match="has no model 'gpt'"):
        backend(scripted.url, served_model="gpt")
    assert backend(scripted.url, served_model="llava").details["served_model"] == "llava"
    scripted.listing = fails(403)
    assert backend(scripted.url, served_model="gpt").details["served_model"] == "gpt"


def test_a_server_that_is_not_there_is_refused_at_the_start():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot be reached"):
            backend(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", model_retries=0)


def test_a_server_that_repeats_the_key_gets_it_into_no_message_or_log(scripted, caplog):
    caplog.set_level(logging.DEBUG)
    scripted.answers = [says(f"You sent {KEY}."), fails(401, f"Bad key {KEY}"), fails(400, "x" * 290 + KEY)]
    served = backend(scripted.url)
    shown = [served.reply(REQUESTS[0])]
    scripted.listing = fails(401, f"Bad key {KEY}")
    for attempt in (*[lambda: served.reply(REQUESTS[0])] * 2, lambda: backend(scripted.url)):
        with pytest.raises((ModelError, InputError)) as failure:
            attempt()
        shown.append("".join(traceback.format_exception(failure.value)))
    assert all("[key]" in text for text in shown)
    assert "Check OPENAI_API_KEY" in shown[-1]
    assert KEY[:8] not in " ".join([*shown, caplog.text])


def drive(url, simulator, out):
    where = [ROUTES, "--routes=straight", f"--carla={simulator}", f"--out={out}", "--no-traffic"]
    command = ["-m", "driveagent_ros", "run", *where, f"--model={url}", "--mode=text", "--max-decisions=3"]
    return subprocess.run([sys.executable, *command], capture_output=True, text=True, timeout=180)


def test_the_key_reaches_no_file_of_a_run(scripted, simulator, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_LOG", "debug")
    scripted.answers = [says(f"You sent {KEY}. {PLAN}"), fails(401, f"Bad key {KEY}")]
    done = drive(scripted.url, simulator, tmp_path)
    assert done.returncode == 0, done.stderr
    assert "2 decision(s) braked" in done.stdout
    assert any("Bad key [key]" in log.read_text() for log in (tmp_path / "logs").iterdir())
    assert KEY[-16:] not in done.stdout + done.stderr
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and KEY[-16:].encode() in path.read_bytes()
    ]


def test_a_run_with_credentials_in_its_url_does_not_start(scripted, simulator, tmp_path):
    done = drive(scripted.url.replace("//", "//me:hunter2@"), simulator, tmp_path / "run")
    assert done.returncode == 2
    assert "no credentials" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "form",
    [
        "http://me:hunter2@{}/v1",
        "http://{}/v1?key=hunter2",
        "http://{}hunter2/v1",
        "htp://me:hunter2@{}/v1",
        " http://me:hunter2@{}/v1",
        "me:hunter2@{}/v1",
        "htp://{}/v1",
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(scripted, form):
    with pytest.raises(InputError, match="URL") as refusal:
        backend(form.format(f"127.0.0.1:{scripted.server_port}"))
    assert "hunter2" not in str(refusal.value)


def test_a_key_that_no_header_could_carry_is_refused_and_not_repeated(scripted, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2\nmore")
    with pytest.raises(InputError, match="OPENAI_API_KEY") as refusal:
        backend(scripted.url)
    assert "hunter2" not in str(refusal.value)
