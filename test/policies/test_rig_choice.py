"""Which rig a policy drives with, what it reads of it, and how the VLM follows it."""

import json

import numpy as np
import pytest

from driveagent_ros.core import rig
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Frame, Thought
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.policies.rig_choice import with_rig
from driveagent_ros.team.perception import watched_cameras

from support import samples
from support.scripted_agent import PLAN, agent_of, words

NOSE = {"type": rig.RGB, "id": "nose", "x": 2, "z": 1.5, "width": 640, "height": 480, "fov": 100}
SIDE = NOSE | {"id": "cam-2", "yaw": 100, "pitch": -10, "width": 320, "height": 120}
ROOF, TAGS = {"type": rig.LIDAR, "id": "roof"}, {"type": rig.SEMANTIC_LIDAR, "id": "tags"}


@pytest.fixture
def rig_file(tmp_path):
    (tmp_path / "rig.json").write_text(json.dumps([NOSE, SIDE, ROOF, TAGS]))
    return tmp_path / "rig.json"


def profile(path=None, **needs):
    settings = PolicySettings(policy="mine", rig=path)
    policy = type("Mine", (Policy,), {"decide": lambda *_: Thought(plan=None), **needs})(settings)
    return with_rig(policy.profile(), policy, settings)


@pytest.mark.parametrize(
    ("needs", "reads"),
    [
        ({}, ()),
        ({"needs_views": True}, ("nose", "cam-2")),
        ({"needs_views": ["cam-2"], "needs_sensors": "roof"}, ("cam-2", "roof")),
        ({"needs_sensors": True}, ("roof", "tags")),
        ({"needs_rig": [NOSE | {"x": 1}, ROOF], "needs_views": True}, ("nose", "roof")),
    ],
)
def test_a_policy_reads_what_it_asks_for_and_truth_marks_it(rig_file, needs, reads):
    found = profile(rig_file, **needs)
    assert found.sensor_ids == reads and found.rig.cameras["nose"].position_ego_m[0] == 2
    assert bool(found.privileged) == ("tags" in reads)


def test_a_policy_may_name_a_file(rig_file):
    assert profile(needs_rig=str(rig_file)).sensor_ids == ("nose", "cam-2", "roof", "tags")


@pytest.mark.parametrize(
    ("needs", "cause"),
    [
        ({"needs_views": ["front"]}, "reads 'front', and the rig has no such RGB camera. It has nose, cam-2"),
        ({"needs_rig": [ROOF | {"id": "tags"}]}, "declares tags as a sensor.lidar.ray_cast,"),
        ({"needs_rig": [{"type": rig.RGB, "id": "x"}]}, "needs_rig of mine, sensor x: width is missing"),
    ],
)
def test_a_rig_that_lacks_what_the_policy_reads_is_refused(rig_file, needs, cause):
    with pytest.raises(InputError, match=cause):
        profile(rig_file, **needs)


def test_the_default_rig_has_no_lidar_to_give():
    with pytest.raises(InputError, match="Give one with --rig"):
        profile(needs_sensors=True)


def test_the_prompt_the_grammar_the_history_and_the_tools_have_the_rigs_cameras(rig_file):
    def call(name, **params):
        return f"<call_tool><tool_name>{name}</tool_name><params>{json.dumps(params)}</params></call_tool>"

    agent, backend = agent_of(
        call("get_view_with_frame", view_index="cam-2", frame_index="1s_ago"),
        call("RoI_Inspection", view_index="1s_ago_cam-2", bbox=[0, 0, 60, 60]),
        call("RoI_Inspection", view_index="front", bbox=[0, 0, 60, 60]),
        PLAN,
        rig=rig_file,
    )
    views = {"nose": np.zeros((480, 640, 3), np.uint8), "cam-2": np.zeros((120, 320, 3), np.uint8)}
    agent.remember(samples.tick(20).stamp_ns, "cam-2", views["cam-2"] + 90)
    thought = agent.decide(Frame(samples.tick(40), views))
    assert [each.failed for each in thought.tool_calls] == [False, False, True]
    assert thought.tool_calls[2].text == "view_index must be one of nose, cam-2."
    first, [*_, retrieved] = backend.requests[0], backend.requests[1].turns
    assert "nose (looking ahead):" in words(first) and "front" not in words(first) + first.grammar
    assert "cam-2 (looking 100 degrees right, 10 degrees down):" in words(first)
    assert "nose|cam-2" in first.grammar
    assert [part.mean() for part in retrieved.parts if not isinstance(part, str)] == [90]


def test_a_team_watches_the_cameras_that_look_forward_unless_told_otherwise(rig_file):
    own, default = profile(rig_file).rig, PolicySettings().watch
    assert [each.id for each in watched_cameras(own, default)] == ["nose"]
    assert [each.id for each in watched_cameras(own, "cam-2")] == ["cam-2"]
    with pytest.raises(InputError, match="the views are nose, cam-2"):
        watched_cameras(own, "back")
