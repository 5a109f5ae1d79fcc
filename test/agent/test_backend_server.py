"""A model behind a URL: what is sent, how replies are read, and how failures are retried."""

import json

import numpy as np
import pytest

from driveagent_ros.agent import parser
from driveagent_ros.agent.backend import ModelError

from support.chat_server import DRIP, HANG_UP, PLAN, SILENCE, fails, images_of, says
from support.server_backend import CALL, FRAME, KEY, REQUESTS, agent_of, backend

pytest_plugins = ["support.server_backend"]
pytestmark = pytest.mark.usefixtures("pauses", "key")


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
