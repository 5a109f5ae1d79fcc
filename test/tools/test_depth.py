"""Depth Anything V2: the real architecture, small and random, and the real weights where they are."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import ToolRequest
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.tools import depth, networks
from driveagent_ros.tools.server import ToolServer

from support import tool_calls

ROOT = Path(__file__).resolve().parents[2]
STREET = pictures.decode((ROOT / "docs/images/cameras-day.jpg").read_bytes())
FRONT = pictures.resize(
    STREET[: len(STREET) // 2, STREET.shape[1] // 3 : STREET.shape[1] * 2 // 3], (448, 252)
)
DULL_RED, DEEP_VIOLET = [162, 79, 94], [66, 1, 158]


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folders = {}
    for kind, max_depth in (("relative", 1), ("metric", 80)):
        torch.manual_seed(0)
        backbone = Dinov2Config(
            hidden_size=32,
            num_hidden_layers=4,
            num_attention_heads=2,
            image_size=126,
            out_indices=[1, 2, 3, 4],
            reshape_hidden_states=False,
        )
        config = DepthAnythingConfig(
            backbone_config=backbone,
            reassemble_hidden_size=32,
            neck_hidden_sizes=[8] * 4,
            fusion_hidden_size=8,
            head_hidden_size=8,
            depth_estimation_type=kind,
            max_depth=max_depth,
        )
        model = DepthAnythingForDepthEstimation(config)
        # The stock initialisation gives an almost constant map.
        for module in model.modules():
            if isinstance(module, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
                torch.nn.init.xavier_normal_(module.weight)
        model.head.conv3.weight.data.abs_()
        folders[kind] = str(tmp_path_factory.mktemp(kind))
        model.save_pretrained(folders[kind])
    return folders


def tool_server(name, **settings):
    return ToolServer(depth.DepthTool, ToolSettings(depth_model=str(name), **{"device": "cpu", **settings}))


def ask(tool_server, image=FRONT):
    moment = {"episode": "test", "frame": 0, "call": 0, "stamp_ns": 0, "seen_size_px": (448, 252)}
    return tool_server.serve(
        ToolRequest(
            **moment, view="front", picture_png=pictures.encode(image), params={"view_index": "front"}
        )
    )


def hub_load(**options):
    return torch.hub.load(str(ROOT), "depth_anything_v2", source="local", device="cpu", **options)


@pytest.mark.parametrize(("kind", "nearest"), [("relative", np.argmax), ("metric", np.argmin)])
def test_the_nearest_point_is_red_with_either_kind_of_model(checkpoints, kind, nearest):
    tool = tool_server(checkpoints[kind])
    result = ask(tool)
    estimate = hub_load(checkpoint=checkpoints[kind]).estimate(FRONT)
    colours = pictures.decode(result.picture_png).reshape(-1, 3)
    assert colours[nearest(estimate)].tolist() == DULL_RED
    assert colours[nearest(-estimate)].tolist() == DEEP_VIOLET
    assert (" m in the middle" in result.text) == (kind == "metric")
    assert (tool.offer.provider, tool.offer.privileged) == (checkpoints[kind], False)
    assert ask(tool) == result


def test_the_text_gives_the_nearest_thing_in_each_third():
    depth_m = np.full((90, 150), 60, np.float32)
    depth_m[40:60, 10:25], depth_m[40:60, 70:80], depth_m[70:] = 7, 21, 3
    assert "7 m on the left, 21 m in the middle, 60 m on the right" in depth.in_metres("", depth_m).text


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
def test_the_hub_model_computes_what_transformers_does(checkpoints, monkeypatch, dtype, tolerance):
    monkeypatch.setattr(networks, "fast_dtype", lambda _: dtype)
    image = pictures.resize(FRONT, (224, 126))
    pixels = torch.tensor((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    stock = DepthAnythingForDepthEstimation.from_pretrained(checkpoints["metric"])
    expected_m = stock(pixels.permute(2, 0, 1)[None]).predicted_depth[0].detach().numpy()
    assert np.ptp(expected_m) > 5
    estimate_m = hub_load(checkpoint=checkpoints["metric"], metric=True).estimate(image)
    np.testing.assert_allclose(estimate_m, expected_m, rtol=tolerance)


def test_the_hub_does_not_pass_relative_depth_off_as_metres(checkpoints):
    with pytest.raises(ValueError, match="relative depth"):
        hub_load(checkpoint=checkpoints["relative"], metric=True)


@pytest.mark.parametrize("size_px", [(1600, 29), (29, 900), (1, 1)])
def test_a_crop_of_any_shape_keeps_its_size(checkpoints, size_px):
    result = ask(tool_server(checkpoints["metric"]), pictures.resize(FRONT, size_px))
    assert pictures.size_px(pictures.decode(result.picture_png)) == size_px


def test_no_call_raises(checkpoints):
    tools, made = tool_calls.toolbox(depth_model=checkpoints["metric"], device="cpu"), []

    @tool_calls.seeded(30)
    @given(st.tuples(tool_calls.calls([tool_calls.ROI]), tool_calls.calls([tool_calls.DEPTH])))
    def check(calls):
        made.append(tool_calls.survives(tools, calls)[1])

    check()
    assert {call.failed for call in made} == {True, False}


def test_a_checkpoint_that_cannot_be_used_withholds_the_tool(checkpoints, tmp_path):
    assert "no device 'tpu'" in tool_server(checkpoints["metric"], device="tpu").offer.problem
    folder = shutil.copytree(checkpoints["metric"], tmp_path / "copy")
    weights = load_file(folder / "model.safetensors")
    save_file({k: v.clone() for k, v in weights.items() if "conv3" not in k}, folder / "model.safetensors")
    assert "lacks 2 of its weights" in tool_server(folder).offer.problem
    (folder / "model.safetensors").write_bytes(b"cut short")
    assert tool_server(folder).offer.problem.startswith(f"Cannot load the depth model {folder}: ")
    (folder / "config.json").write_text('{"model_type": "bert"}')
    assert "model_type is 'bert'" in tool_server(folder).offer.problem
    assert ask(tool_server(folder)).failed


def test_missing_weights_are_reported_before_torch_is_imported(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    script = (
        "import sys; from driveagent_ros.tools.client import LocalToolClient;"
        "from driveagent_ros.core.settings import ToolSettings;"
        "print([o.problem for o in LocalToolClient(ToolSettings()).offers()], 'torch' in sys.modules)"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert said.count("it has not been downloaded") == 2 and said.split()[-1] == "False"


@pytest.mark.parametrize("kind", ["", "Metric-Outdoor-"])
def test_real_weights_put_the_road_nearer_than_the_horizon(kind):
    tool = tool_server(f"depth-anything/Depth-Anything-V2-{kind}Small-hf")
    if tool.offer.problem:
        pytest.skip(tool.offer.problem)
    colours = pictures.decode(ask(tool).picture_png).astype(int)
    farness = np.abs(colours[:, 224, None] - depth.NEAR_TO_FAR_RGB).sum(axis=2).argmin(axis=1)
    assert farness[-5] + 50 < farness[126]
