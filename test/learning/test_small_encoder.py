"""An adapter's own vision encoder, and the stage that trains it."""

import json
import math
import random
import shutil
from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file

from driveagent_ros.agent.adapter_config import ENCODER_FILE as FILE
from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backends import load_backend
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Frame
from driveagent_ros.core.output_dir import whole_lines
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.data import rule_traces
from driveagent_ros.learning.data.samples import Answer, ReasoningTrace, Samples
from driveagent_ros.learning.train import trainer
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.learning.train.recipe import read_recipe
from driveagent_ros.learning.train.rollouts import RolloutBackend
from driveagent_ros.learning.train.stages import EncoderPretraining, SftStage
from driveagent_ros.learning.train.trainer import Trainer, TrainingJob
from driveagent_ros.tools.client import LocalToolClient

from support import dataset_fixtures, tiny_models
from support.dataset_fixtures import GO, HALT, printed

pytest_plugins = ["support.dataset_fixtures"]
pytestmark = pytest.mark.usefixtures("isolated_learning", "one_thread")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset_fixtures.dataset_of(
        tmp_path_factory.mktemp("data"), dataset_fixtures.three_needs([HALT, GO])
    )


@pytest.fixture(scope="module")
def changes(tmp_path_factory):
    """To the recipe cpu-small."""
    model = tiny_models.idefics(tmp_path_factory.mktemp("model"))
    sizes = ["layout.sharp_px=[128, 64]", "layout.glance_px=[64, 64]", "sight.batch=3", "sft.accumulate=1"]
    return [f"layout.model={model}", *sizes, "sight.steps=25", "sft.steps=2"]


@pytest.fixture(scope="module")
def trained(data, changes, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    settings = [f"--set={change}" for change in changes]
    printed(
        "train",
        data,
        "--recipe=cpu-small",
        *settings,
        "--stages",
        "sight,sft",
        "--out",
        out,
        "--device",
        "cpu",
    )
    return out


def test_pretraining_trains_the_encoder_and_sft_only_its_projectors(trained, changes):
    before = LoraModel(read_recipe("cpu-small", changes), "cpu").encoder.half().state_dict()
    sight, sft = (load_file(trained / stage / FILE) for stage in ("sight", "sft"))

    def moved(first, second):
        return {name.split(".")[0] for name in first if not torch.equal(first[name], second[name])}

    assert (moved(before, sight), moved(sight, sft)) == ({"retinas", "situation", "gist"}, {"projectors"})
    first, *_, last = map(json.loads, whole_lines(trained / "log.jsonl")[:25])
    assert all(last[f"{name} loss"] < 0.9 * first[f"{name} loss"] for name in ("grounding", "scene", "plan"))


def test_an_interrupted_run_keeps_its_statistics_and_momentum(trained, data, changes, tmp_path, monkeypatch):
    def interrupt(line):
        if line["step"] == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "draw_curves", lambda *_: None)
    recipe = read_recipe("cpu-small", changes)
    plan = TrainingJob(recipe, [data], tmp_path, ["sight", "sft"], device="cpu", checkpoint_every_s=0)
    with pytest.raises(KeyboardInterrupt):
        Trainer(plan, interrupt).run()
    lines = []
    Trainer(plan, lines.append).run()
    assert (lines[0]["stage"], lines[0]["step"]) == ("sight", 4)
    for file in FILE, "adapter_model.safetensors":
        assert (tmp_path / "sft" / file).read_bytes() == (trained / "sft" / file).read_bytes()


def test_the_auxiliary_targets_hold_what_the_description_says_and_each_speeds_plan(data, changes):
    lora_model = LoraModel(read_recipe("cpu-small", changes), "cpu")
    training_stage = EncoderPretraining("sight", lora_model.recipe.sight, lora_model, Samples([data]))
    targets, (drawn, _) = training_stage.prepare(0), training_stage._draw(0)
    for sample, told in zip(drawn, targets.told[::2], strict=True):
        [[number]] = told[:, 0].nonzero()
        distance_m = round(20 * math.exp(told[number, 1]) - 4)
        wanted = ("pedestrian crossing", 8) if sample.need == "over time" else ("red light", 30)
        assert (rule_traces.SUBJECTS[number], distance_m) == wanted
    assert targets.owners.tolist() == [0, 0, 1, 1, 2, 2]
    assert targets.weights.tolist() == [2, 1] * 3  # Of a halt, and of going on.
    assert targets.plans[:2, 0].tolist() == [[3, 0], [0, 0]]
    assert [tuple(stack.shape[:3]) for stack in targets.stacks] == [(3, 64, 128), (15, 64, 64)]


def test_a_description_of_the_first_release_is_read_back_clause_by_clause():
    def subjects(description):
        trace = ReasoningTrace(description=description, reasoning="", prediction="")
        return rule_traces.subjects(Answer(speed_mps=0, plan=GO, trace=trace))

    told = subjects("Red light at 15 m, vehicle ahead at 0 m, obstacle to pass.")
    assert told == {"red light": 15, "vehicle ahead": 0, "obstacle to pass": None}
    assert subjects("The road is clear.") == {}


def test_an_image_has_the_same_place_in_training_and_in_driving(trained, changes):
    driving = load_backend(PolicySettings(adapter=str(trained / "sft"), device="cpu", precision="float32"))
    lora_model = LoraModel(read_recipe("cpu-small", changes), "cpu").eval()
    training, image_numbers = RolloutBackend(lora_model, PolicySettings()), {"driving": [], "training": []}
    for name, encoder in ("driving", driving._model.own_encoder), ("training", lora_model.encoder):
        encoder.register_forward_pre_hook(
            lambda _, given, name=name: image_numbers[name].extend(given[1].flatten().tolist())
        )
    # Two views, and then a tool's image. They are all black, and still none may stand in for another.
    first, second, _ = tiny_models.conversation((64, 64), (128, 64))
    for image in second.pictures:
        image[:] = 0
    driving.reply(first)
    driving.reply(second)
    training.together([partial(training.reply, second)])
    assert image_numbers == {"driving": [0, 1, 2], "training": [0, 1, 2]}
    assert not torch.allclose(*lora_model.encoder(torch.zeros(2, 64, 64, 3), torch.tensor([1, 2])), atol=1e-3)


def test_the_same_images_at_another_speed_are_read_anew_and_as_in_training(trained, data, changes):
    settings = PolicySettings(adapter=str(trained / "sft"), device="cpu", precision="float32", mode="text")
    driving, sample, read = load_backend(settings), Samples([data])[0], []
    agent = Agent(settings, LocalToolClient(settings), driving)
    driving._model.own_encoder.projectors[0].register_forward_hook(lambda _, __, made: read.append(made))
    for speed_mps in 5.0, 5.1:  # They are alike in the prompt's words.
        frame = Frame(sample.tick.at_speed(speed_mps), sample.frame().views)
        agent.think(frame, sample.history(), random.Random(0))
    lora_model = LoraModel(read_recipe("cpu-small", [*changes, "sft.jitter=0"]), "cpu").eval()
    lora_model.load(str(trained / "sft"))
    lora_model.encoder.projectors[0].register_forward_hook(lambda _, __, made: read.append(made))
    training_stage = SftStage(
        "sft", lora_model.recipe.sft, lora_model, Samples([data]), LocalToolClient(settings)
    )
    training_stage._draw = lambda _: ([sample], random.Random(0))
    lora_model.embed(training_stage.prepare(0)[0])
    slower, faster, taught = read
    assert not torch.allclose(slower, faster, atol=1e-4)
    assert torch.allclose(slower, taught[: len(slower)], atol=1e-4)


def test_an_adapter_whose_encoder_is_lost_or_foreign_is_refused(trained, tmp_path):
    adapter = shutil.copytree(trained / "sft", tmp_path / "adapter")
    settings = PolicySettings(adapter=str(adapter), device="cpu")
    save_file(load_file(adapter / FILE) | {"projectors.0.bias": torch.zeros(3)}, adapter / FILE)
    with pytest.raises(InputError, match=f"its {FILE} was made for another model"):
        load_backend(settings)
    (adapter / FILE).unlink()
    with pytest.raises(InputError, match=f"it has no {FILE}"):
        load_backend(settings)


def test_qwen_takes_no_small_encoder(tmp_path):
    with pytest.raises(InputError, match="only SmolVLM and Idefics3 take an adapter's encoder"):
        LoraModel(read_recipe("cpu-small", [f"layout.model={tiny_models.qwen(tmp_path)}"]), "cpu")
