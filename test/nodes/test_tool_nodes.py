"""Each of the four tools, called by the agent node over ROS while the car follows another."""

import cv2
import numpy as np
import pytest

from driveagent_ros.core.rig import DEFAULT_CAMERAS

from support.command import TOUR, drive, install, read_json, read_log

SEEN_PX = 448, 252
BOX_PX = 168, 98, 280, 182
TOOL_CALLING_MODEL = f"""
import json
from driveagent_ros.agent.backend import Backend

CALLS = [
    ("get_view_with_frame", {{"frame_index": "current"}}),
    ("get_view_with_frame", {{"frame_index": "2s_ago"}}),
    ("RoI_Inspection", {{"bbox": {list(BOX_PX)}}}),
    ("depth_estimation", {{}}),
    ("detect_3d_objects", {{"object_text": "car"}}),
]

class Curious(Backend):
    def fit(self, size_px, sharp):
        return {SEEN_PX}

    def reply(self, request):
        made = sum(turn.role == "assistant" for turn in request.turns)
        if made == len(CALLS):
            return "<meta actions>" + str(["Accelerate, Straight"] * 4) + "</meta actions>"
        name, params = CALLS[made]
        params = json.dumps(params | {{"view_index": "front"}})
        return f"<call_tool><tool_name>{{name}}</tool_name><params>{{params}}</params></call_tool>"
"""


class ToolDrive:
    def __init__(self, folder, *flags):
        (folder / "curious.py").write_text(TOOL_CALLING_MODEL)
        env = install(folder, "[driveagent_ros.backends]\ncurious = curious:Curious\n")
        route = TOUR, "--routes", "hard-brake", "--decide-every", 2, "--max-decisions", 2
        self.out = folder / "run"
        self.printed = drive(self.out, *route, "--model", "curious:", "--max-tool-calls", 5, *flags, env=env)
        self.first, self.second = (line["tool_calls"] for line in read_log(self.out, "decisions"))
        self.now, self.earlier, self.roi, self.depth, self.detection = self.second

    def image(self, call):
        assert not call["failed"], call["text"]
        return cv2.imread(str(self.out / "routes" / "hard-brake" / call["picture"]))[..., ::-1].astype(float)

    def car_ahead(self):
        """Its distance, and its place in a saved image."""
        ahead = [box for box in self.detection["detections"] if abs(box["centre_ego_m"][1]) < 1.5]
        centre_m = min(box["centre_ego_m"] for box in ahead)
        u, v, w = DEFAULT_CAMERAS["front"].intrinsics(800, 450) @ DEFAULT_CAMERAS["front"].to_optical(
            centre_m
        )
        return centre_m[0], round(v / w), round(u / w)


def difference(one, other):
    return np.abs(one - cv2.resize(other, one.shape[1::-1], interpolation=cv2.INTER_AREA)).mean()


@pytest.fixture(scope="module")
def simulator_tools(tmp_path_factory):
    return ToolDrive(tmp_path_factory.mktemp("true"), "--tools", "simulator")


@pytest.fixture(scope="module")
def model_tools(tmp_path_factory):
    return ToolDrive(tmp_path_factory.mktemp("seen"), "--depth-model", "./absent")


def test_retrieval_gives_the_view_of_two_seconds_ago(simulator_tools):
    earlier = simulator_tools.image(simulator_tools.earlier)
    assert (
        difference(earlier, simulator_tools.image(simulator_tools.first[0]))
        < 1.5
        < difference(earlier, simulator_tools.image(simulator_tools.now))
    )
    assert "began less than 2 s ago" in simulator_tools.first[1]["text"]


def test_the_roi_node_enlarges_the_box_as_the_model_saw_it(simulator_tools):
    left, top, right, bottom = (round(edge * 800 / SEEN_PX[0]) for edge in BOX_PX)
    whole, crop = simulator_tools.image(simulator_tools.now), simulator_tools.image(simulator_tools.roi)
    assert difference(whole[top:bottom, left:right], crop) < 3
    assert difference(whole[top + 20 : bottom + 20, left:right], crop) > 6
    assert simulator_tools.roi["text"].startswith("400 x 300 pixels")


def test_the_depth_node_shows_the_road_near_the_sky_far_and_the_car_between(simulator_tools):
    image = simulator_tools.image(simulator_tools.depth)
    distance_m, row, column = simulator_tools.car_ahead()
    road, sky = image[-3, 400], image[3, 400]
    assert road[0] > road[2] and sky[2] > sky[0]
    assert np.abs(image[row, column] - sky).sum() > 30 and np.abs(image[row, column] - road).sum() > 30
    middle_m = float(simulator_tools.depth["text"].split(" m in the middle")[0].split()[-1])
    assert distance_m - 5 < middle_m < distance_m


@pytest.mark.parametrize("provider", ["simulator_tools", "model_tools"])
def test_the_detection_node_draws_a_box_on_the_car_ahead(request, simulator_tools, provider):
    run = request.getfixturevalue(provider)
    distance_m, row, column = simulator_tools.car_ahead()
    assert run.car_ahead()[0] == pytest.approx(distance_m, rel=0.25)
    drawn = np.abs(run.image(run.detection) - run.image(run.now)).max(axis=2) > 60
    assert drawn[row - 60 : row + 60, column - 60 : column + 60].sum() > 100
    assert not drawn[:40].any()


def test_only_simulator_tools_are_privileged_and_one_without_weights_is_withheld(
    simulator_tools, model_tools
):
    assert read_json(simulator_tools.out / "run.json")["privileged"] == [
        "depth_estimation",
        "detect_3d_objects",
    ]
    run = read_json(model_tools.out / "run.json")
    assert run["privileged"] == []
    assert [tool["name"] for tool in run["tools"] if tool["problem"]] == ["depth_estimation"]
    assert "depth_estimation is not offered" in model_tools.printed
    assert "There is no tool 'depth_estimation'" in model_tools.depth["text"]
