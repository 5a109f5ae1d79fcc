"""The reasoning loop, with answers that the test dictates."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driveagent_ros.agent.backend import ModelError
from driveagent_ros.agent.templates import BUNDLED, template_files
from driveagent_ros.core import rig
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Thought

from support import samples
from support.scripted_agent import FRAME, PLAN, agent_of, words

TEMPLATE = """{% block system %}{% endblock %}
{% block user %}Fahr vorsichtig, ü: {{ navigation }}
{{ view("back") }}{% endblock %}
{% block tool_result %}{{ result }}{{ picture }}{% endblock %}
"""


def call(name, **params):
    return f"<call_tool><tool_name>{name}</tool_name><params>{json.dumps(params)}</params></call_tool>"


def look(view):
    return call("get_view_with_frame", view_index=view, frame_index="current")


def colours(request):
    return [tuple(image[0, 0]) for image in request.pictures]


def test_the_model_gets_six_small_views_speed_and_navigation():
    agent, backend = agent_of(f"<think_text></think_text>{PLAN}")
    thought = agent.decide(FRAME)
    [request] = backend.requests
    assert colours(request) == list(samples.VIEW_RGB.values())
    assert all(image.shape[1] < rig.WIDTH_PX / 3 for image in request.pictures)
    assert "turn left in 30 m" in words(request) and "18.0 km/h" in words(request)
    assert (thought.mode, [str(step) for step in thought.plan]) == ("text", ["Decelerate, Left Turn"] * 4)


def test_the_repository_dialect_shows_the_front_view_and_asks_for_its_own_tags():
    agent, backend = agent_of(f"<think_no_tools></think_no_tools>{PLAN}", dialect="repository")
    assert agent.decide(FRAME).plan
    [request] = backend.requests
    assert colours(request) == [samples.VIEW_RGB["front"]]
    assert "<think_with_tools>" in words(request) and "<think_with_tools>" in request.grammar
    assert "<think_text>" not in words(request)


def test_a_tool_may_be_called_in_each_section_and_its_image_joins_the_conversation():
    agent, backend = agent_of(
        f"<think_tool><description>{look('back')}",
        f"</description><reasoning>{look('front')}",
        f"</reasoning><prediction>{look('back_left')}",
        f"</prediction></think_tool>{PLAN}",
    )
    thought = agent.decide(FRAME)
    assert thought.plan and thought.mode == "tool"
    assert colours(backend.requests[-1])[6:] == [samples.VIEW_RGB[v] for v in ("back", "front", "back_left")]
    assert ["call |" in request.grammar for request in backend.requests] == [True, True, True, False]


def test_a_bad_call_comes_back_as_an_error_and_the_model_goes_on():
    agent, backend = agent_of(f"<think_tool>{call('teleport')}", PLAN)
    thought = agent.decide(FRAME)
    assert "Error: There is no tool 'teleport'" in words(backend.requests[1], slice(-1, None))
    assert thought.tool_calls[0].failed and thought.plan


@pytest.mark.parametrize(
    ("replies", "options", "problem"),
    [
        (["Hello."], {}, "no <meta actions>"),
        ([look("front")], {"mode": "text"}, "called a tool in text mode"),
        ([look("front")] * 3, {"max_tool_calls": 2}, "more than 2 tools"),
    ],
)
def test_without_a_valid_plan_there_is_none_and_a_reason(replies, options, problem):
    thought = agent_of(*replies, **options)[0].decide(FRAME)
    assert thought.plan is None
    assert problem in thought.problem


def test_a_model_that_fails_leaves_no_thought():
    with pytest.raises(ModelError, match="nothing more to say"):
        agent_of()[0].decide(FRAME)


def test_the_prompt_is_kept_with_a_mark_for_each_image():
    prompt = agent_of(f"My words. {look('back')}", PLAN)[0].decide(FRAME).prompt
    assert prompt.startswith("system: You are the driver of a car.\n\nuser: <task>")
    assert prompt.count("<image>") == 7 and "front:<image>" in prompt
    assert "turn left in 30 m" in prompt and "<tool_result>" in prompt and "My words" not in prompt


@pytest.mark.parametrize(
    ("unit", "region", "said", "unsaid"),
    [
        ("pixels", (0.25, 0.25, 0.5, 0.5), "448 x 252 pixels.\n", "to 1000"),
        ("thousandths", (0.112, 0.063, 0.224, 0.126), "0 to 1000 on each axis.\n", "pixels"),
    ],
)
def test_a_box_is_read_in_the_unit_that_the_prompt_asks_for(unit, region, said, unsaid):
    zoom = call("RoI_Inspection", view_index="front", bbox=[112, 63, 224, 126])
    agent, _ = agent_of(zoom, PLAN, roi_boxes=unit)
    thought = agent.decide(FRAME)
    assert thought.tool_calls[0].region == pytest.approx(region)
    assert said in thought.prompt and unsaid not in thought.prompt
    assert agent.profile().details["roi_boxes"] == unit


def test_text_mode_offers_no_tool_and_reads_no_truth():
    agent, backend = agent_of(PLAN, mode="text")
    agent.decide(FRAME)
    assert "call_tool" not in words(backend.requests[0]) + backend.requests[0].grammar
    assert agent.profile().privileged == ()
    assert len(agent_of()[0].profile().privileged) == 2


JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=8) | st.sampled_from(rig.VIEWS),
    lambda inner: st.lists(inner, max_size=4),
    max_leaves=6,
)
CALLS = st.builds(
    lambda name, params: call(name, **params),
    st.sampled_from(["get_view_with_frame", "RoI_Inspection", "depth_estimation", "", "\ud800"]),
    st.dictionaries(st.sampled_from(["view_index", "frame_index", "bbox", "\ud800"]), JSON),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(CALLS | st.text() | st.just(PLAN), max_size=5))
def test_no_conversation_raises_or_leaves_a_thought_that_cannot_be_logged(replies):
    thought = agent_of(*replies, "")[0].decide(FRAME)
    assert (thought.plan is None) == bool(thought.problem)
    assert Thought.model_validate_json(thought.model_dump_json()).text == thought.text


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_users_template_replaces_the_prompt(tmp_path, encoding, newline):
    (tmp_path / "mine.jinja").write_text(TEMPLATE, encoding=encoding, newline=newline)
    agent, backend = agent_of(PLAN, prompt=tmp_path / "mine.jinja")
    agent.decide(FRAME)
    assert words(backend.requests[0]) == "Fahr vorsichtig, ü: turn left in 30 m\n"
    assert colours(backend.requests[0]) == [samples.VIEW_RGB["back"]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("navigation", "navigaton", "navigaton"),
        ('"back"', '"roof"', "roof"),
        ("block tool_result", "block other", "tool_result"),
        ("{{ navigation }}", "{% if %}", "line 2"),
        ("navigation", "navigation.__class__.__mro__", "unsafe"),
    ],
)
def test_a_faulty_template_is_refused_before_the_drive(tmp_path, old, new, cause):
    (tmp_path / "mine.jinja").write_text(TEMPLATE.replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        agent_of(prompt=tmp_path / "mine.jinja")


def test_a_templates_files_are_all_found_and_are_read_only_once(tmp_path):
    uses = """{% include "parts/a.txt" %}{% include ["none", "task.jinja"] %}"""
    uses += """{% include "by/" ~ manoeuvre ~ ".md" %}"""
    texts = {
        "mine.jinja": TEMPLATE.replace("Fahr", uses),
        "parts/a.txt": '{% from "b.jinja" import word %}{{ word() }}',
        "b.jinja": "{% macro word() %}Gently{% endmacro %}",
        "by/none.md": "No manoeuvre.",
        "unused.jinja": "",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    agent, _ = agent_of(PLAN, prompt=tmp_path / "mine.jinja")
    own = {name: tmp_path / name for name in texts if name != "unused.jinja"}
    bundled = {name: BUNDLED / name for name in ("task.jinja", "notes.jinja")}
    assert agent.prompt.files == template_files(tmp_path / "mine.jinja") == own | bundled
    (tmp_path / "parts/a.txt").write_text("Wildly")
    assert agent.decide(FRAME).prompt.startswith("user: Gently<task>")
