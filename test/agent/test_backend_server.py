"""Models behind a URL: a real `transformers serve`, and a scripted server for what that one never does."""

import json
import logging
import re
import socket
import subprocess
import sys
import traceback
from contextlib import closing, suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from driveagent_ros.agent import parser
from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backend import ModelError, Usage
from driveagent_ros.agent.backends import chat_client, load_backend
from driveagent_ros.agent.backends.chat_format import GRAMMAR_FIELDS
from driveagent_ros.agent.backends.server import PROBE_WORD
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.tools.client import LocalToolClient

from support import samples, tiny_models
from support.chat_server import DRIP, HANG_UP, PLAN, SILENCE, fails, images_of, is_probe, says, serving
from support.tiny_models import conversation

KEY = "sk-test/0123456789abcdef"
CALL = (
    "<call_tool><tool_name>RoI_Inspection</tool_name>"
    '<params>{"view_index": "front", "bbox": [0, 0, 200, 100]}</params></call_tool>'
)
ROUTES = BUNDLED / "routes" / "town_tour.xml"
REQUESTS = conversation((56, 56), (84, 56))
FIELDS = {"stop": ["</a>\n", "it's: é"], "top_k": 5}
FRAME = samples.frame()


def backend(url, **fields):
    return load_backend(PolicySettings(model=url, **fields))


def agent_of(url, **fields):
    settings = PolicySettings(**{"model": url, "mode": "text", "tools": "simulator", **fields})
    return Agent(settings, LocalToolClient(settings))


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Those between retries, which are noted and not waited for."""
    noted = []
    clock = SimpleNamespace(sleep=noted.append, perf_counter=lambda: sum(noted), time=lambda: 0.0)
    monkeypatch.setattr(chat_client, "time", clock)
    return noted


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """Its URL. The model always accelerates, and talks on past its plan."""
    folder = tmp_path_factory.mktemp("served")
    model = tiny_models.fixed_reply_model(
        folder / "model", ["The road is clear. ", PLAN, " And another thing."]
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = ["serve", model, "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    with closing(ProcessGroup(folder)) as processes:
        env = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
        child = processes.start("server", "transformers.cli.transformers", arguments, env)
        child.wait_for("INFO:     Uvicorn running")
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture
def scripted():
    with serving() as server:
        yield server


def test_a_real_server_starts_without_a_grammar_and_answers(real):
    agent = agent_of(real, dialect="repository")
    profile, thought = agent.profile(), agent.decide(FRAME)
    assert profile.details["served_model"].endswith("model")
    assert profile.details["grammar"] == "none" and "no grammar" in profile.caveats[0]
    assert list(map(str, thought.plan)) == ["Accelerate, Straight"] * 4
    assert thought.tokens["prompt"] > 100 > thought.tokens["completion"] > 0


def test_the_request_carries_the_exact_images_the_seed_the_key_and_the_users_fields(scripted):
    request, own = REQUESTS[1], '{"top_p": 0.5, "chat_template_kwargs": {"enable_thinking": false}}'
    backend(scripted.url.removesuffix("/v1"), temperature=0.3, max_tokens=77, request_fields=own).reply(
        request
    )
    (asked,) = scripted.asked
    for sent, image in zip(images_of(asked), request.pictures, strict=True):
        assert np.array_equal(sent, image)
    assert [message["role"] for message in asked.pop("messages")] == ["system", "user", "assistant", "user"]
    ours = {"model": "only", "seed": request.seed, "temperature": 0.3, "max_tokens": 77}
    assert asked == ours | json.loads(own)
    assert scripted.keys == [f"Bearer {KEY}"]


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


def test_request_fields_may_be_a_mapping_and_may_take_a_parameter_out(scripted):
    backend(scripted.url, request_fields={"seed": None, "max_completion_tokens": 9}).reply(REQUESTS[0])
    assert scripted.asked[0].keys() == {"model", "messages", "temperature", "max_completion_tokens"}


@pytest.mark.parametrize(
    "answer",
    [
        says(PLAN, reasoning="Hm."),
        says(PLAN, reasoning_content="Hm."),
        says([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": PLAN}]),
        says([{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": PLAN}]),
    ],
)
def test_separate_reasoning_is_kept(scripted, answer):
    scripted.answers = [answer]
    thought = agent_of(scripted.url).decide(FRAME)
    assert (thought.reasoning, thought.text) == ("Hm.", PLAN)


def test_tokens_are_summed_over_the_turns(scripted):
    usage = {
        "prompt_tokens": 900,
        "completion_tokens": 30,
        "completion_tokens_details": {"reasoning_tokens": 7},
    }
    scripted.answers = [says(f"{CALL} I made this up. {PLAN}", usage=usage), says(PLAN, usage=usage)]
    thought = agent_of(scripted.url, mode="tool").decide(FRAME)
    assert thought.text == f"{CALL} {PLAN}"
    assert thought.tokens == {"prompt": 1800, "completion": 60, "reasoning": 14}


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (says(None, "length", reasoning=PLAN), parser.CUT_OFF),
        (says(PLAN[:-30], "length"), parser.CUT_OFF),
        (says(f"{PLAN} And", "length"), None),
        (says(PLAN.removesuffix("</meta actions>")), None),
        (says(f"<think>{'Hm. ' * 9000}</think>{PLAN}"), None),
        (says(None), parser.EMPTY),
    ],
)
def test_a_cut_off_is_reported_as_one(scripted, answer, problem):
    scripted.answers = [answer]
    assert agent_of(scripted.url).decide(FRAME).problem == problem


def test_retries_pause_for_longer_each_time_or_as_asked_and_are_counted(scripted, pauses):
    agent = agent_of(scripted.url, model_retries=6)
    asking = [
        fails(429, headers={"Retry-After": wait}) for wait in ("7", "3600", "Thu, 01 Jan 1970 00:00:09 GMT")
    ]
    scripted.answers = [fails(503, headers={}), HANG_UP, (200, b"<html>"), *asking, says(PLAN)]
    thought = agent.decide(FRAME)
    assert pauses == [1, 2, 4, 7, 30, 9]
    assert thought.plan and (thought.retries, thought.retry_s) == (6, sum(pauses))
    assert all(asked == scripted.asked[0] for asked in scripted.asked)


@pytest.mark.parametrize(
    ("answer", "words", "requests"),
    [
        (fails(503), "HTTP 503: no", 2),
        (fails(400, "Unsupported: temperature"), "HTTP 400: Unsupported", 1),
        (fails(200, "The provider is down"), "provider is down", 2),
        (says("", "abort"), "finish_reason abort", 2),
        (says(PLAN[:30], "error"), "finish_reason error", 2),
        (says(None, "content_filter"), "content filter .finish_reason content_filter", 1),
        (says(PLAN[:30], "content_filter"), "content filter", 1),
        ((200, {"choices": [{"finish_reason": "content_filter"}]}), "content filter", 1),
        (HANG_UP, "broke off", 2),
    ],
)
def test_a_server_that_fails_leaves_no_thought(scripted, answer, words, requests):
    agent = agent_of(scripted.url, model_retries=1)
    scripted.answers = [answer]
    with pytest.raises(ModelError, match=words):
        agent.decide(FRAME)
    assert len(scripted.asked) == requests


def said_by(model):
    status, body = says(PLAN)
    return status, body | {"model": model}


def test_a_model_that_changes_in_mid_run_is_a_fault_that_names_both(scripted):
    scripted.start_answers = [said_by("only-may")]
    scripted.answers = [said_by("only-may"), says(PLAN), said_by(f"only-june\n{KEY}")]
    agent = agent_of(scripted.url)
    assert agent.decide(FRAME).plan and agent.decide(FRAME).plan
    for _ in range(2):  # The new name never becomes the expected one.
        with pytest.raises(ModelError, match=r"changed its model from 'only-may' to 'only-june \[key\]'"):
            agent.decide(FRAME)


@pytest.mark.parametrize("name", ["only-may", "only", None])
def test_the_name_in_the_replies_is_recorded_beside_the_served_one(scripted, name):
    scripted.start_answers = [said_by(name)]
    details = agent_of(scripted.url).profile().details
    assert (details["served_model"], details.get("reply_model")) == ("only", name)


@pytest.mark.parametrize("answer", [SILENCE, DRIP])
def test_a_request_has_a_total_deadline(scripted, answer):
    scripted.answers = [answer]
    with pytest.raises(ModelError, match="did not answer within 1 s"):
        backend(scripted.url, model_timeout_s=1, model_retries=0).reply(REQUESTS[0])


@pytest.mark.parametrize(
    "body", [b"<html>", b"", b"\xff", [], {}, {"choices": []}, {"choices": [{}]}, says(5)[1], says(["a"])[1]]
)
def test_a_malformed_answer_is_the_servers_fault(scripted, body):
    scripted.answers = [(200, body)]
    with pytest.raises(ModelError, match="OpenAI-compatible"):
        backend(scripted.url).reply(REQUESTS[0])


def test_the_start_makes_one_request_of_the_runs_own_shape(scripted):
    agent_of(scripted.url).decide(FRAME)
    (first,), (later,) = [body for body in scripted.asked_at_start if not is_probe(body)], scripted.asked
    assert len(scripted.asked_at_start) == 5 and first.keys() == later.keys()
    assert [each.shape for each in images_of(first)] == [each.shape for each in images_of(later)]
    assert first["messages"][1]["content"][0] == later["messages"][1]["content"][0]


@pytest.mark.parametrize(
    ("refusal", "fix"),
    [
        (fails(400, "At most 1 image(s) may be provided"), "At most 1 image.*--dialect repository"),
        (fails(400, "The request exceeds the context size"), "exceeds the context size.*longer context"),
        (fails(401), "OPENAI_API_KEY"),
    ],
)
def test_a_server_that_fails_that_request_is_refused_with_its_words_and_the_fix(scripted, refusal, fix):
    scripted.start_answers = [lambda body: says("42") if is_probe(body) else refusal]
    with pytest.raises(ServerError, match=fix):
        agent_of(scripted.url)


def test_refused_parameters_are_negotiated_at_the_start_and_recorded(scripted):
    def reasoning_model(body):
        if "max_tokens" in body:
            return fails(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        if "temperature" in body:
            return 400, {"error": {"message": "Only the default (1) is supported.", "param": "temperature"}}
        if "seed" in body:
            return 422, {"detail": [{"loc": ["body", "seed"], "msg": "Not permitted", "input": body}]}
        return says(PLAN)

    scripted.start_answers = scripted.answers = [reasoning_model]
    agent = agent_of(scripted.url)
    assert agent.decide(FRAME).plan
    assert [asked.keys() for asked in scripted.asked] == [{"model", "messages", "max_completion_tokens"}]
    details = agent.profile().details
    assert details["token_limit"] == "max_completion_tokens=8192"
    assert details["dropped_parameters"] == "seed and temperature"
    assert "refused seed and temperature" in agent.profile().caveats[1]
    assert agent_of(scripted.url).profile() == agent.profile()


def test_the_default_token_limit_yields_to_a_small_context_and_the_users_does_not(scripted):
    too_large = fails(400, "'max_tokens' or 'max_completion_tokens' is too large: the context length is 4096")
    scripted.start_answers = [lambda body: too_large if body.get("max_tokens", 0) > 2000 else says(PLAN)]
    assert agent_of(scripted.url).profile().details["token_limit"] == "not sent"
    with pytest.raises(ServerError, match="lower --max-tokens"):
        agent_of(scripted.url, max_tokens=3000)
    scripted.start_answers, scripted.listing = (
        [says(PLAN)],
        (200, {"data": [{"id": "a", "max_model_len": 10_000}]}),
    )
    assert agent_of(scripted.url).profile().details["token_limit"] == "not sent"


def honouring(*kinds, thinks_under=(), others=None):
    """A server that enforces these kinds of grammar, and ignores the others or answers them with `others`."""

    def answer(body):
        kind = next((kind for kind, field in GRAMMAR_FIELDS.items() if field in body), None)
        thinking = {"reasoning": "Hm."} if kind in thinks_under else {}
        if kind not in kinds:
            return others if kind and others else says(PLAN, **thinking)
        if is_probe(body):
            return says(PROBE_WORD, **thinking)
        steps = {f"step_{n}": "Stop, Left Turn" for n in (1, 2, 3, 4)}
        said = {"description": "A", "reasoning": "B", "prediction": "C", "meta_actions": steps}
        return says(
            json.dumps({"answer": said}) if kind == "json-schema" else f"<think_text>{PLAN}", **thinking
        )

    return answer


@pytest.mark.parametrize(
    ("server", "fields", "kind"),
    [
        (honouring("lark", "json-schema"), {}, "lark"),
        (honouring("gbnf", "json-schema"), {}, "gbnf"),
        (honouring("json-schema", others=fails(400, "Unknown field")), {}, "json-schema"),
        (honouring(others=fails(500)), {}, "none"),
        (honouring(), {}, "none"),
        (honouring("gbnf"), {"server_grammar": "none"}, "none"),
        (honouring("gbnf", "json-schema"), {"server_grammar": "json-schema"}, "json-schema"),
        (honouring("lark", thinks_under=(None, "lark")), {}, "lark"),
        (honouring("gbnf", "json-schema", thinks_under=(None, "json-schema")), {}, "json-schema"),
    ],
)
def test_the_first_grammar_that_is_honoured_and_lets_the_model_think_is_sent(scripted, server, fields, kind):
    scripted.start_answers = scripted.answers = [server]
    agent = agent_of(scripted.url, **fields)
    thought = agent.decide(FRAME)
    assert thought.plan and thought.text.endswith("</meta actions>")
    assert agent.profile().details["grammar"] == kind
    assert bool(agent.profile().caveats) == (kind == "none")
    sent = [name for name, field in GRAMMAR_FIELDS.items() if field in scripted.asked[0]]
    assert sent == ([] if kind == "none" else [kind])


@pytest.mark.parametrize("failure", [fails(400), fails(500), fails(503), HANG_UP])
def test_a_transient_failure_at_the_start_never_changes_the_grammar(scripted, failure):
    for moment in range(4):
        server = honouring("gbnf")
        scripted.start_answers = [*[server] * moment, failure, server]
        with suppress(ServerError):
            agent = agent_of(scripted.url, model_retries=0, dialect="repository")
            assert agent.profile().details["grammar"] == "gbnf"


def test_a_grammar_that_is_asked_for_and_ignored_is_refused(scripted):
    with pytest.raises(InputError, match="does not honour --server-grammar gbnf"):
        agent_of(scripted.url, server_grammar="gbnf")


def with_context(context_tokens, kept_tokens, text=PLAN):
    """As Ollama: an image costs 1,024 tokens, and a prompt that is too long is cut without a word."""

    def answer(body):
        words = re.sub(r"base64,[^']*", "", str(body["messages"]))
        count = len(words) // 4 + 1024 * len(images_of(body))
        return says(text, usage={"prompt_tokens": count if count <= context_tokens else kept_tokens})

    return answer


@pytest.mark.parametrize(("owner", "kept_tokens"), [("me", 4096), ("me", 2050), ("library", 3300)])
def test_a_server_that_drops_part_of_the_prompt_is_refused(scripted, owner, kept_tokens):
    scripted.listing = 200, {"data": [{"id": "a", "owned_by": owner}]}
    scripted.start_answers = [with_context(4096, kept_tokens)]
    with pytest.raises(ServerError, match=f"kept only {kept_tokens} tokens.*OLLAMA_CONTEXT_LENGTH"):
        agent_of(scripted.url)
    scripted.start_answers = scripted.answers = [with_context(7500, kept_tokens, CALL)]
    agent = agent_of(scripted.url, mode="tool")
    with pytest.raises(ModelError, match="kept only"):
        agent.decide(FRAME)
    assert len(scripted.asked) == 2


@pytest.mark.parametrize(
    ("model", "unit"),
    [
        ({"id": "Qwen/Qwen2-VL-7B-Instruct"}, "thousandths"),
        ({"id": "qwen3-vl:8b"}, "thousandths"),
        ({"id": "driver", "root": "/models/Qwen3-VL-8B"}, "thousandths"),
        ({"id": "qwen2.5vl"}, "pixels"),
        ({"id": "my-qwen-3b"}, "pixels"),
    ],
)
def test_the_unit_of_boxes_follows_the_served_name(scripted, model, unit):
    scripted.listing = 200, {"data": [model]}
    assert backend(scripted.url).box_unit == unit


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
        with pytest.raises(ServerError, match=r"cannot be reached\. Start the server"):
            backend(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", model_retries=0)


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
