"""What the start finds out about a model server: a real `transformers serve`, and scripted ones."""

import json
import re
import socket
from contextlib import closing, suppress

import pytest

from driveagent_ros.agent.backend import ModelError
from driveagent_ros.agent.backends.chat_format import GRAMMAR_FIELDS
from driveagent_ros.agent.backends.server import PROBE_WORD
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.harness.workers.processes import ProcessGroup

from support import tiny_models
from support.chat_server import HANG_UP, PLAN, fails, images_of, is_probe, says
from support.server_backend import CALL, FRAME, agent_of, backend

pytest_plugins = ["support.server_backend"]
pytestmark = pytest.mark.usefixtures("pauses", "key")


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


def test_a_real_server_starts_without_a_grammar_and_answers(real):
    agent = agent_of(real, dialect="repository")
    profile, thought = agent.profile(), agent.decide(FRAME)
    assert profile.details["served_model"].endswith("model")
    assert profile.details["grammar"] == "none" and "no grammar" in profile.caveats[0]
    assert list(map(str, thought.plan)) == ["Accelerate, Straight"] * 4
    assert thought.tokens["prompt"] > 100 > thought.tokens["completion"] > 0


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
