"""What tests of the tools share: a decision's session, and whatever a model might send to it."""

import json

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import Frame, ToolCall
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.tools.client import LocalToolClient
from driveagent_ros.tools.history import History
from driveagent_ros.tools.toolbox import Toolbox, ToolSession

from support import samples

NO_WEIGHTS = {"depth_model": "./no-such-folder", "detector": "./no-such-folder"}
RETRIEVE, ROI, DEPTH, DETECT = NAMES = (
    "get_view_with_frame",
    "RoI_Inspection",
    "depth_estimation",
    "detect_3d_objects",
)


def fit(size_px, high_res):
    """A whole view is seen at 400 x 225, or at 800 x 450 at high resolution."""
    scale = min((800 if high_res else 400) / size_px[0], 1)
    return max(round(size_px[0] * scale), 1), max(round(size_px[1] * scale), 1)


def toolbox(truth=None, depths=None, **fields):
    settings = PolicySettings(**NO_WEIGHTS | fields)
    tool_client = LocalToolClient(settings)
    tool_client.truth, tool_client.depths = truth, depths or {}
    return Toolbox(settings, tool_client)


def session(frame, history=None, tools=None):
    return ToolSession(tools or toolbox(), frame, history or History(), fit)


def call(session, name, **params):
    return session.call(name, json.dumps(params))


def colour(image):
    return pytest.approx(image.mean(axis=(0, 1)).tolist(), abs=3)


def seeded(examples):
    return hypothesis.settings(max_examples=examples, derandomize=True, database=None, deadline=None)


CHARACTERS = st.characters(exclude_categories=()) | st.sampled_from('\ud800\udfff\0\n .,s"\\{[é交🚧')
TEXT = st.one_of(
    st.lists(CHARACTERS, max_size=20).map("".join),
    st.builds(str.__mul__, CHARACTERS, st.sampled_from([300, 1900, 100_000])),
    st.sampled_from(["cone . s . a s", "<|endoftext|>", "police cars, light", "a." * 900]),
)
NUMBERS = st.one_of(
    st.integers(-5, 450), st.floats(), st.sampled_from([2**63, 10**400, -(10**1500), 5e-324, -0.0, True])
)
VALUES = st.recursive(
    st.none() | NUMBERS | TEXT,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
_GOOD = {
    "view_index": st.sampled_from([*VIEWS, "1s_ago_front", "5s_ago_back", "tool_image_0", "tool_image_1"]),
    "frame_index": st.sampled_from(["current", "1s_ago", "5s_ago"]),
    "bbox": st.tuples(*[st.floats(0, 100)] * 2, *[st.floats(100, 225)] * 2) | st.tuples(*[NUMBERS] * 4),
    "description": TEXT,
    "object_text": TEXT,
}
_FIELDS = {RETRIEVE: ["frame_index"], ROI: ["bbox", "description"], DEPTH: [], DETECT: ["object_text"]}


@st.composite
def calls(draw, names=NAMES):
    """Most are a step from a good call, so that they get past the first check."""
    name = draw(st.sampled_from(names))
    params = {key: draw(_GOOD[key]) for key in ["view_index", *_FIELDS[name]]}
    fault = draw(st.sampled_from([None, None, None, "value", "key", "missing", "name", "cut", "raw"]))
    if fault in ("value", "missing"):
        del params[key := draw(st.sampled_from(list(params)))]
        params |= {key: draw(VALUES)} if fault == "value" else {}
    elif fault == "key":
        params[draw(TEXT | st.sampled_from(list(_GOOD)))] = draw(VALUES)
    text = json.dumps(params, ensure_ascii=draw(st.booleans()))
    if fault == "cut":
        text = text[: draw(st.integers(0, len(text)))]
    elif fault == "raw":
        text = draw(TEXT | VALUES.map(json.dumps))
    return draw(TEXT) if fault == "name" else name, text


def survives(tools, some_calls, size_px=(320, 180)):
    """Each call gets a short answer that the log can hold, and not from a tool server's last resort."""
    image = np.random.default_rng(0).integers(0, 255, (9, 16, 3), np.uint8)
    frame = Frame(samples.tick(40), dict.fromkeys(VIEWS, pictures.resize(image, size_px)))
    history = History()
    history.add(samples.tick(20).stamp_ns, "front", frame.views["front"])
    decision = session(frame, history, tools)
    for name, text in some_calls:
        answer, shown = decision.call(name, text)
        made = decision.calls[-1]
        assert answer.startswith("Error: ") == made.failed == (shown is None)
        assert not answer.startswith(f"Error: {name} failed:") and len(answer.encode()) < 2000
        assert ToolCall.model_validate_json(made.model_dump_json()) == made
    return decision.calls
