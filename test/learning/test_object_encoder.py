"""The object encoder, and the stages that train it."""

import json
import math
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from driveagent_ros.agent.adapter_config import ENCODER_FILE, WORDS_FILE
from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backends import load_backend
from driveagent_ros.agent.backends.objects.backbone import Backbone
from driveagent_ros.agent.backends.objects.detector import CELL_PX, IMAGE, OBJECT, ROW, Detector
from driveagent_ros.agent.backends.objects.geometry import KINDS, Geometry
from driveagent_ros.agent.backends.objects.planner import CHOICES, Planner
from driveagent_ros.agent.backends.weights import find_file
from driveagent_ros.agent.parser import read_section
from driveagent_ros.agent.state_features import state_features_of
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import write_json
from driveagent_ros.core.image_source import ImageSource
from driveagent_ros.core.messages import Detection
from driveagent_ros.core.output_dir import whole_lines
from driveagent_ros.core.rig import DEFAULT_CAMERAS
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.data.samples import Samples
from driveagent_ros.learning.data.stored_tools import StoredTools
from driveagent_ros.learning.train import trainer
from driveagent_ros.learning.train.detection import targets_of
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.learning.train.planning import OPTIONS, UNKNOWN, Scenes, planning_losses
from driveagent_ros.learning.train.recipe import read_recipe
from driveagent_ros.learning.train.stages import SftStage
from driveagent_ros.learning.train.trainer import Trainer, TrainingJob
from driveagent_ros.runlog.lessons import Sighting

from support import dataset_fixtures, samples, tiny_models
from support.dataset_fixtures import GO, HALT, STORED, printed

pytest_plugins = ["support.dataset_fixtures"]
pytestmark = pytest.mark.usefixtures("isolated_learning", "one_thread")
STAGES = ["sight", "planning", "sft"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset_fixtures.dataset_of(
        tmp_path_factory.mktemp("data"), dataset_fixtures.three_needs([HALT, GO])
    )


@pytest.fixture(scope="module")
def changes(tmp_path_factory):
    model = tiny_models.idefics(tmp_path_factory.mktemp("model"))
    sizes = ["layout.sharp_px=[192, 128]", "layout.glance_px=[128, 64]", "sight.batch=2", "planning.batch=3"]
    return [f"layout.model={model}", *sizes, "sight.steps=20", "planning.steps=20", "sft.steps=2"]


@pytest.fixture(scope="module")
def trained(data, changes, tmp_path_factory):
    out, settings = tmp_path_factory.mktemp("trained"), [f"--set={change}" for change in changes]
    stages = "--stages", ",".join(STAGES)
    printed("train", data, "--recipe", "cpu", *settings, *stages, "--out", out, "--device", "cpu")
    return out


def test_the_backbone_takes_the_pretrained_weights_as_they_were_trained():
    state = load_file(find_file(read_recipe("cpu", []).backbone, "model.safetensors"))
    backbone, grid = Backbone(), torch.randn(1, 96, 4, 4)
    backbone.take(state)
    name = "blocks.2.3.pw_exp"
    norm = [state[f"{name}.bn.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
    unfolded = torch.nn.functional.batch_norm(torch.conv2d(grid, state[f"{name}.conv.weight"]), *norm).relu()
    assert torch.allclose(backbone.coarse[3].layers["pw_exp"](grid), unfolded, atol=1e-4)
    taken = sum(each.numel() for key, each in state.items() if each.dim() == 4 and key < "blocks.3")
    own = sum(each.numel() for each in backbone.parameters() if each.dim() == 4)
    assert own == taken + state["conv_stem.weight"].numel()


def test_a_backbone_of_another_network_is_refused(changes, tmp_path):
    save_file({"conv_stem.weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="not a checkpoint of timm's mobilenetv4_conv_small"):
        LoraModel(read_recipe("cpu", changes), "cpu").load_backbone(str(tmp_path))


@pytest.mark.parametrize(
    ("view", "region", "age_s", "wanted_m"),
    [
        ("front", (0, 0, 1, 1), 0, (20, 3)),
        ("front", (0.2, 0.3, 0.6, 0.7), 0, (20, 3)),
        ("back_right", (0, 0, 1, 1), 0, (-4, -15)),
        ("front", (0, 0, 1, 1), 1, (20, 3)),
    ],
)
def test_a_detector_that_meets_its_targets_places_the_object_where_it_is(view, region, age_s, wanted_m):
    body = Detection(label="car", centre_ego_m=(*wanted_m, 1), size_m=(4, 2, 2), yaw_ego_rad=0.5)
    mark = Sighting(
        id=1, label="cyclist", view=view, box=(0.3, 0.4, 0.4, 0.6), distance_m=0, speed_mps=4, body=body
    )
    source = ImageSource(
        DEFAULT_CAMERAS[view], "RoI_Inspection", region, age_s, samples.tick(0, speed_mps=5).ego
    )
    image = np.zeros((128, 192, 3), np.uint8)
    geometry, middles, cells, measures, *_ = map(
        torch.tensor, targets_of(image, source, [mark], None, random.Random(0))
    )
    assert middles.flatten(1).argmax() % middles[0].numel() == cells[0] == 64 // CELL_PX * 24 + 8
    detector = Detector()
    detector.middles.register_forward_hook(lambda *_: 10 * middles[None] - 5)
    detector.measures.register_forward_hook(lambda _, __, made: measures[0].nan_to_num().expand_as(made))
    found = detector.detect(torch.tensor(image)[None], Geometry.of(geometry[None]))[0, 1].detach()
    assert found[OBJECT["place_m"]].tolist() == pytest.approx(
        [wanted_m[0] - 5 * age_s, wanted_m[1]], abs=0.01
    )
    assert found[OBJECT["heading"]].tolist() == pytest.approx([math.cos(0.5), math.sin(0.5)], abs=1e-4)
    assert found[OBJECT["box"]].tolist() == pytest.approx(mark.box, abs=1e-4)
    assert found[OBJECT["classes"]].argmax() == 1


def leaders(count):
    """A car ahead, which stands or drives on. Only the earlier view tells which, and so whether to stop."""
    rows, moves = torch.zeros(count, 7, 13, ROW), torch.arange(count) % 2
    ahead_m = 10 + 10 * torch.rand(count)
    for image, kind, back_m in (0, "first look", 0), (6, "earlier view", 6):
        rows[:, image, 0, [IMAGE["kind"].start + KINDS.index(kind), IMAGE["facing"].start]] = 1
        rows[:, image, 1, [0, OBJECT["classes"].start, OBJECT["heading"].start]] = 1
        rows[:, image, 1, OBJECT["place_m"].start] = ahead_m - back_m * moves
    choices = torch.full((count, len(CHOICES)), UNKNOWN)
    choices[:, 0] = 3 * (1 - moves)
    unknown, states = (
        torch.full((count, 84), math.nan),
        torch.tensor([state_features_of(samples.tick(0))] * count),
    )
    return Scenes(rows, unknown, unknown, torch.arange(count), states, choices, unknown, moves < 0)


def test_the_planner_learns_from_an_earlier_view_what_the_first_look_cannot_tell():
    torch.manual_seed(0)
    planner = Planner()
    optimiser = torch.optim.Adam(planner.parameters(), 2e-3)
    for _ in range(60):
        optimiser.zero_grad()
        sum(planning_losses(planner, leaders(8), 1)[0].values()).backward()
        optimiser.step()
    scenes = leaders(40)

    def accuracy(picture):
        decision = planner.eval().decide(planner.read(scenes.rows[:, :6], picture), scenes.states)
        return (decision.logits[:, CHOICES["speed_0"]].argmax(1) == scenes.choices[:, 0]).float().mean()

    assert accuracy(scenes.rows[:, 6]) > 0.95
    assert accuracy(0 * scenes.rows[:, 6]) < 0.7


def test_the_planner_has_an_output_for_every_option():
    assert all(len(OPTIONS[name]) <= place.stop - place.start for name, place in CHOICES.items())


def test_each_stage_trains_its_own_part(trained):
    sight, planning, sft = (load_file(trained / stage / ENCODER_FILE) for stage in STAGES)

    def moved(first, second):
        return {name.split(".")[0] for name in first if not torch.equal(first[name], second[name])}

    assert (moved(sight, planning), moved(planning, sft)) == ({"planner"}, {"projectors"})
    log = list(map(json.loads, whole_lines(trained / "log.jsonl")))
    assert log[19]["middles loss"] < 0.8 * log[0]["middles loss"]
    assert log[39]["plan loss"] < 0.8 * log[20]["plan loss"]


def test_an_interrupted_run_ends_with_the_same_weights(trained, data, changes, tmp_path, monkeypatch):
    def interrupt(line):
        if (line["stage"], line["step"]) == ("planning", 18):
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "draw_curves", lambda *_: None)
    recipe, start = read_recipe("cpu", changes), str(trained / "sight")
    job = TrainingJob(recipe, [data], tmp_path, ["planning"], start, device="cpu", checkpoint_every_s=0)
    with pytest.raises(KeyboardInterrupt):
        Trainer(job, interrupt).run()
    assert (Trainer(job).run() / ENCODER_FILE).read_bytes() == (
        trained / "planning" / ENCODER_FILE
    ).read_bytes()


def test_a_start_that_cannot_work_is_refused_with_the_way_out(trained, data, changes, tmp_path):
    command = "train", data, *(f"--set={each}" for each in changes), "--stages=sft", "--out", tmp_path / "out"
    for start, way_out in (
        ((), "--start bundled"),
        (("--start", trained), "one of the adapters in its folders: .*sft"),
        (("--start", Path(__file__).parents[1] / "data" / "adapter-format-1"), "--recipe cpu-small"),
    ):
        with pytest.raises(InputError, match=way_out):
            printed(*command, *start)
    assert not (tmp_path / "out").exists()


def test_a_dataset_of_format_1_trains_it_too(changes, tmp_path):
    recipe = read_recipe("cpu", [*changes, "sight.steps=2", "planning.steps=2"])
    adapter = Trainer(TrainingJob(recipe, [STORED], tmp_path, STAGES, device="cpu")).run()
    assert all(each.isfinite().all() for each in load_file(adapter / ENCODER_FILE).values())


@pytest.mark.parametrize("number", [1, 2])
def test_a_tools_picture_gives_the_same_tokens_in_driving_as_in_training(trained, data, changes, number):
    sample, tools = Samples([data])[number], StoredTools()
    lora_model = LoraModel(read_recipe("cpu", changes), "cpu").eval()
    lora_model.load(str(trained / "sft"))
    stage = SftStage(
        "sft",
        lora_model.recipe.sft.model_copy(update={"forced_share": 0}),
        lora_model,
        Samples([data]),
        tools,
    )
    turns = stage.conversation(sample, sample.answers[0], {}, random.Random(0))
    batch = lora_model.collate([turns], states=[state_features_of(sample.tick)])
    taught = lora_model.embed(batch)[0][batch.ids == lora_model.family.image_token_id]

    settings = PolicySettings(adapter=str(trained / "sft"), device="cpu", precision="float32", mode="tool")
    backend, made, sources = load_backend(settings), [], []
    tokens, reply, replies = backend._family.tokens, backend.reply, iter(turns[1::2])

    def scripted(request):
        backend.max_tokens, sources[:] = 1, map(backend._family.describe, request.pictures, range(7))
        reply(request)
        return next(replies).parts[0]

    backend._family.tokens = lambda *given: made.append(tokens(*given)) or made[-1]
    backend.reply = scripted
    tools.show([sample])
    thought, _ = Agent(settings, tools, backend).think(sample.frame(), sample.history(), random.Random(0))
    assert thought.plan == HALT and not thought.tool_calls[0].failed
    assert torch.allclose(torch.tensor(sources), torch.cat(batch.descriptions), atol=0.02)
    assert len(taught) == 14 and torch.allclose(made[-1], taught, atol=0.05)
    assert not torch.allclose(taught[-2:], taught[:2], atol=0.05)


def test_a_share_of_the_conversations_have_notes_and_their_reasons_are_known_words(data, changes):
    lora_model = LoraModel(read_recipe("cpu", changes), "cpu")

    def taught(notes_share):
        stage = lora_model.recipe.sft.model_copy(update={"notes_share": notes_share, "batch": 12})
        batch, _ = SftStage("sft", stage, lora_model, Samples([data]), StoredTools()).prepare(0)
        assert set(batch.ids[batch.weights > 0].tolist()) <= set(lora_model.own_words)
        return "".join(map(lora_model.weights.text, batch.ids))

    for words in "Warning: ", "on a collision course", "Right of way: ":
        assert words in taught(1) and words not in taught(0)


def test_it_speaks_only_in_the_words_that_it_was_taught(trained, data, tmp_path):
    def said(adapter):
        settings = PolicySettings(adapter=str(adapter), device="cpu", mode="text", temperature=1)
        text = Agent(settings, StoredTools()).decide(Samples([data])[0].frame()).text
        # Where the grammar ends a long word, any of its marks may follow.
        return set(read_section(text, "description")) - set(",;:")

    adapter = shutil.copytree(trained / "sft", tmp_path / "adapter")
    tokenizer = load_backend(PolicySettings(adapter=str(adapter), device="cpu"))._weights.tokenizer
    taught = set(tokenizer.decode(json.loads((adapter / WORDS_FILE).read_text())))
    assert set("Red light") <= taught and said(adapter) <= taught
    write_json(adapter / WORDS_FILE, [])
    assert not said(adapter) <= taught
    for text, message in ("[1000000]", "made for another model"), ('["red"]', "not a list of token ids"):
        (adapter / WORDS_FILE).write_text(text)
        with pytest.raises(InputError, match=message):
            said(adapter)
