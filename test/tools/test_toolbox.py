"""What is offered to the model, what blanking hides, and calls that are malformed."""

import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from driveagent_ros.agent import agent
from driveagent_ros.agent.backend import Backend
from driveagent_ros.core import pictures, plugins
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.messages import Frame, ToolRequest, ToolResult, TrueActor, Truth
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.policies.runner import PolicyRunner
from driveagent_ros.tools.client import LocalToolClient
from driveagent_ros.tools.server import ToolServer
from driveagent_ros.tools.tool import Tool, ViewParams

from support import samples
from support.tool_calls import (
    DEPTH,
    DETECT,
    NAMES,
    NO_WEIGHTS,
    RETRIEVE,
    ROI,
    call,
    calls,
    colour,
    seeded,
    session,
    survives,
    toolbox,
)

CAR = TrueActor(
    id=1, label="car", centre_m=(12, 0, 0.8), yaw_rad=0, half_extent_m=(2, 1, 0.8), velocity_mps=samples.ZERO
)
TRUTH = Truth(episode="test", frame=0, ego=samples.tick().ego, stamp_ns=0, actors=(CAR,), lights={})
DEPTHS = {view: np.full((90, 160), 60, np.float32) for view in VIEWS}
DEPTHS["front"][45:60, 70:90] = 9.2  # The back of the car.
EVERY_TOOL = [
    (RETRIEVE, {"view_index": "back", "frame_index": "current"}),
    (RETRIEVE, {"view_index": "back", "frame_index": "1s_ago"}),
    (ROI, {"view_index": "1s_ago_front", "bbox": [10, 10, 90, 90]}),
    (DEPTH, {"view_index": "front"}),
    (DETECT, {"view_index": "front"}),
]


class Script(Backend):
    """Makes the given calls, and keeps what it was shown."""

    def __init__(self, script):
        super().__init__("script", PolicySettings())
        self._turns = iter(
            f"<call_tool><tool_name>{name}</tool_name><params>{json.dumps(params)}</params></call_tool>"
            for name, params in script
        )

    def reply(self, request):
        self.request = request
        return next(self._turns, "")


def think(monkeypatch, **fields):
    settings = PolicySettings(**NO_WEIGHTS, mode="tool", max_tool_calls=5, **fields)
    tool_client, model = LocalToolClient(settings), Script(EVERY_TOOL)
    tool_client.truth, tool_client.depths = TRUTH, DEPTHS
    monkeypatch.setattr(agent, "load_backend", lambda _: model)
    policy_runner = PolicyRunner(settings, tool_client)
    policy_runner.begin(samples.briefing())
    for view, image in samples.frame().views.items():
        policy_runner.remember(0, view, image)
    return policy_runner.profile, policy_runner.decide(samples.frame(20)).tool_calls, model.request


def probe(run, name="probe", privileged=False, params=ViewParams):
    members = {"name": name, "description": "", "privileged": privileged, "Params": params}
    return type("Probe", (Tool,), members | {"run": lambda _, job: run(job)})


def plug_in(monkeypatch, run, **members):
    monkeypatch.setattr(plugins, "load", lambda *_: probe(run, **members))
    return toolbox(extra_tools="probe")


def test_a_tool_without_weights_is_not_offered_though_truth_is_at_hand(monkeypatch):
    profile, made, request = think(monkeypatch)
    assert [(offer.name, offer.provider) for offer in profile.tools if offer.problem] == [
        (DEPTH, "none"),
        (DETECT, "none"),
    ]
    assert all("no such folder" in offer.problem for offer in profile.tools[2:])
    assert not (profile.privileged or profile.needs_truth or profile.needs_depth)
    prompt = str([part for turn in request.turns[:2] for part in turn.parts if isinstance(part, str)])
    assert [name for name in NAMES if name in prompt] == [RETRIEVE, ROI]
    assert [one.failed for one in made] == [False, False, False, True, True]
    assert made[-1].text == f"There is no tool '{DETECT}'. The tools are {RETRIEVE}, {ROI}."


def test_tools_backed_by_the_simulator_are_marked_privileged(monkeypatch):
    profile, made, request = think(monkeypatch, tools="simulator")
    assert profile.privileged == (DEPTH, DETECT) and profile.needs_truth and profile.needs_depth
    assert "9 m in the middle" in made[3].text and made[4].text == "car at 12 m."
    assert len(request.pictures) == 11 and all(image.any() for image in request.pictures)


def test_blanking_hides_every_view_the_history_and_the_truth(monkeypatch):
    _, made, request = think(monkeypatch, tools="simulator", blank_images=True)
    *views, depth_image, boxes = request.pictures
    assert len(views) == 9 and not any(image.any() for image in [*views, boxes])
    assert (depth_image == depth_image[0, 0]).all() and "9 m" not in made[3].text
    assert made[4].text == "Nothing was found." and not any(one.failed for one in made)


def test_a_tool_server_blanks_the_image_even_if_the_agent_did_not():
    decision = session(samples.frame(), tools=toolbox(blank_images=True))
    assert not call(decision, ROI, view_index="front", bbox=[0, 0, 90, 90])[1].any()


def test_a_tool_that_is_not_privileged_gets_no_truth():
    jobs = []
    request = ToolRequest(
        **{"episode": "test", "frame": 0, "call": 0, "stamp_ns": 0, "seen_size_px": (16, 9)},
        view="front",
        picture_png=pictures.encode(samples.plain((9, 9, 9))),
        params={"view_index": "front"},
    )
    for privileged in (True, False):
        tool = probe(lambda job: jobs.append(job) or ToolResult(text=""), privileged=privileged)
        ToolServer(tool, PolicySettings()).serve(request, TRUTH, DEPTHS)
    assert [(job.truth, job.depth_m is None) for job in jobs] == [(TRUTH, False), (None, True)]


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (lambda job: 1 / 0, "ZeroDivisionError"),
        (lambda job: "a text", "did not return a ToolResult"),
        (lambda job: ToolResult(text="", picture_png=b"junk"), "not a picture"),
    ],
)
def test_a_broken_plug_in_is_a_fault(monkeypatch, run, words):
    decision = session(samples.frame(), tools=plug_in(monkeypatch, run))
    with pytest.raises(ServerError, match=words):
        call(decision, "probe", view_index="front")


def test_a_plug_in_may_have_a_default_view_and_its_own_frame_index(monkeypatch):
    class Params(ViewParams):
        view_index: str = "back"
        frame_index: int = 0

    tools = plug_in(monkeypatch, lambda job: ToolResult(text=job.view), params=Params)
    decision = session(samples.frame(), tools=tools)
    assert call(decision, "probe", frame_index=3) == ("back", None)
    assert call(decision, "probe", view_index="ups_ago_down")[0] == "Error: There is no picture ups_ago_down."


def test_a_plug_in_cannot_take_the_name_of_another_tool(monkeypatch):
    with pytest.raises(InputError, match="Two tools have one name"):
        plug_in(monkeypatch, print, name=DEPTH)


def test_images_are_numbered_by_call_and_a_retrieved_view_keeps_its_camera():
    decision = session(samples.frame(), tools=toolbox(TRUTH, DEPTHS, tools="simulator"))
    assert call(decision, DETECT, view_index="tool_image_0")[0] == "Error: There is no picture tool_image_0."
    key, image = call(decision, RETRIEVE, view_index="front", frame_index="current")
    assert (key, colour(image)) == ("tool_image_1", list(samples.VIEW_RGB["front"]))
    call(decision, DETECT, view_index=key)
    assert decision.calls[2].text == "car at 12 m."
    assert call(decision, DETECT, view_index="tool_image_2")[0].startswith("Error: ")


def test_a_camera_that_sent_nothing_is_an_error_result():
    decision = session(Frame(samples.tick(), {}))
    assert "no picture back" in call(decision, RETRIEVE, view_index="back", frame_index="current")[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{'view_index': 'front'}", "one JSON object"),
        ('["front"]', "one JSON object"),
        ('{"view_index": "front", "bbox": [NaN, 0, 1e999, 9]}', "one JSON object"),
        ('{"view_index": "front"}', "bbox is missing"),
        ('{"view_index": "up", "bbox": [0, 0, 90, 90]}', "must be one of front_left, front,"),
        ('{"view_index": "front", "bbox": [0, 0, 90, 90], "zoom": 2}', "zoom is not known"),
        (" " * 2001, "at most 2000 characters"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_call_tells_the_model_what_is_wrong(text, words):
    assert words in session(samples.frame()).call(ROI, text)[0]


@seeded(300)
@given(st.lists(calls(), min_size=1, max_size=3))
@example([("\ud800", "{}"), ("x" * 100_000, "{}"), (ROI, '{"\\ud800": 1}'), (ROI, '{"\ud800": 1}')])
@example([(ROI, '{"bbox":' + "[" * 900 + "]" * 900 + "}"), (ROI, '{"bbox":' + "[" * 31 + "]" * 31 + "}")])
@example([(ROI, f'{{"view_index": "front", "bbox": [0, 0, 9, {10**1900}]}}'), (ROI, '{"": -Infinity}')])
def test_no_call_raises(some_calls):
    survives(toolbox(TRUTH, DEPTHS, tools="simulator"), some_calls)
