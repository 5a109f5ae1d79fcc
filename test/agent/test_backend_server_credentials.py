"""A model server's key, and credentials in its URL or fields, reach no message, log or file."""

import json
import logging
import subprocess
import sys
import traceback
from dataclasses import replace

import pytest

from driveagent_ros.agent.backend import Usage
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.core.towns import BUNDLED

from support.chat_server import PLAN, fails, says
from support.server_backend import KEY, REQUESTS, backend

pytest_plugins = ["support.server_backend"]
pytestmark = pytest.mark.usefixtures("pauses", "key")

ROUTES = BUNDLED / "routes" / "town_tour.xml"
FIELDS = {"stop": ["</a>\n", "it's: é"], "top_k": 5}


@pytest.mark.parametrize(
    "fields",
    [
        '{"api_key": "hunter2"}',
        '{"headers": {"Authorization": "hunter2"}}',
        '{"hunter2"',
        '{"stream": "hunter2"}',
    ],
)
def test_bad_request_fields_are_refused_and_not_repeated(fields):
    with pytest.raises(InputError, match="--request-fields") as refusal:
        PolicySettings(request_fields=fields)
    assert "hunter2" not in str(refusal.value)


def test_a_server_that_repeats_the_key_gets_it_into_no_message_or_log(scripted, caplog):
    caplog.set_level(logging.DEBUG)
    scripted.answers = [
        says(f"You sent {KEY}.", reasoning=KEY),
        fails(401, f"Bad key {KEY}"),
        fails(400, "x" * 290 + KEY),
    ]
    served = backend(scripted.url)
    request = replace(REQUESTS[0], usage=Usage())
    shown = [served.reply(request), *request.usage.reasoning]
    scripted.listing = fails(401, f"Bad key {KEY}")
    for attempt in (*[lambda: served.reply(REQUESTS[0])] * 2, lambda: backend(scripted.url)):
        with pytest.raises(ServerError) as failure:
            attempt()
        shown.append("".join(traceback.format_exception(failure.value)))
    assert all("[key]" in text for text in shown)
    assert "Check OPENAI_API_KEY" in shown[-1]
    assert KEY[:8] not in " ".join([*shown, caplog.text])


def drive(url, simulator, out):
    where = [ROUTES, "--routes=straight", f"--carla={simulator}", f"--out={out}", "--no-traffic"]
    command = ["-m", "driveagent_ros", "run", *where, f"--model={url}", "--mode=text", "--max-decisions=2"]
    command.append(f"--request-fields={json.dumps(FIELDS)}")
    return subprocess.run([sys.executable, *command], capture_output=True, text=True, timeout=180)


def test_a_run_sends_the_users_fields_and_the_key_reaches_no_file(scripted, simulator, tmp_path):
    scripted.answers = [fails(503, f"Bad key {KEY}"), says(f"You sent {KEY}. {PLAN}", reasoning=KEY)]
    done = drive(scripted.url, simulator, tmp_path)
    assert done.returncode == 0, done.stderr
    assert scripted.asked[0].items() >= FIELDS.items()
    assert "You sent [key]" in (tmp_path / "routes" / "straight" / "decisions.jsonl").read_text()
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
