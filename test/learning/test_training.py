"""The three stages, on real architectures that are small enough to learn in seconds."""

import dataclasses
import json
import math
import random
import signal
import threading
from functools import partial

import numpy as np
import pytest
import torch

from driveagent_ros.agent import parser
from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backend import Request, Turn
from driveagent_ros.agent.backends import load_backend
from driveagent_ros.agent.backends.grammar_mask import GrammarMask
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.messages import Frame
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.data.samples import FRONT_PX, ReasoningTrace, Samples
from driveagent_ros.learning.train import augment, rewards, trainer
from driveagent_ros.learning.train.batches import images_of
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.learning.train.recipe import read_recipe
from driveagent_ros.learning.train.rollouts import RolloutBackend
from driveagent_ros.learning.train.stages import SftStage, answer_text, call_text, policy_loss
from driveagent_ros.learning.train.trainer import Trainer, TrainingJob
from driveagent_ros.tools.client import LocalToolClient

from support import dataset_fixtures, tiny_models
from support.command import read_json
from support.dataset_fixtures import GO, HALT, STORED, printed
from support.training_process import training_processes

pytest_plugins = ["support.dataset_fixtures"]
pytestmark = pytest.mark.usefixtures("isolated_learning", "one_thread")

RECIPE = """
layout:
  model: {model}
  vision_layers: 2
  text_layers: 2
  sharp_px: [{sharp}]
  glance_px: [{glance}]
  temperature: 0
  max_sentences: 1
prompt: compact
ranks: {{text: 16, projector: 4, vision: 2}}
sft: {{steps: 150, batch: 1, speeds: 2, learning_rate: 2e-2, schedule: cosine, grounding_weight: 1}}
fcm: {{steps: 2, batch: 2, group: 8, learning_rate: 1e-3, max_tool_calls: 1}}
ams: {{steps: 2, batch: 2, group: 8, learning_rate: 1e-3, max_tool_calls: 1}}
"""
SIZES_PX = {"idefics": ((128, 64), (64, 32)), "qwen": ((112, 56), (56, 28))}
WEIGHTS = "adapter_model.safetensors"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Imitation is shown both plans alike, and only the first is rewarded."""
    return dataset_fixtures.dataset_of(
        tmp_path_factory.mktemp("data"), dataset_fixtures.three_needs([HALT, GO])
    )


@pytest.fixture(scope="module")
def recipes(data, tmp_path_factory):
    """A file for each family."""
    folder, rows = tmp_path_factory.mktemp("models"), list(Samples([data]))
    said = [" ".join(answer_text(answer, "tool", 1)) for sample in rows for answer in sample.answers]
    said += [call_text(sample.call, FRONT_PX) for sample in rows if sample.call]
    models = {
        "idefics": tiny_models.idefics(folder / "idefics", " ".join([tiny_models.CORPUS, *said])),
        "qwen": tiny_models.qwen(folder / "qwen"),
    }
    for family, model in models.items():
        sharp, glance = (f"{width}, {height}" for width, height in SIZES_PX[family])
        (folder / f"{family}.yaml").write_text(RECIPE.format(model=model, sharp=sharp, glance=glance))
    return {family: str(folder / f"{family}.yaml") for family in models}


@pytest.fixture(scope="module")
def trained(data, recipes, tmp_path_factory):
    """The folder, what the command printed, and each pass's groups with the tool reward that they got."""
    out, passes, score = tmp_path_factory.mktemp("trained"), [], rewards.rewards

    def noting(groups, labels, kind, *rest):
        passes.append((groups, kind))
        return score(groups, labels, kind, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rewards, "rewards", noting)
        return (
            out,
            printed("train", data, "--recipe", recipes["idefics"], "--out", out, "--device", "cpu"),
            passes,
        )


@pytest.fixture(scope="module")
def train_in_subprocess(tmp_path_factory):
    with training_processes(tmp_path_factory.mktemp("cache")) as train:
        yield train


@pytest.fixture(scope="module", params=list(SIZES_PX))
def lora_model(request, recipes):
    return LoraModel(read_recipe(recipes[request.param], []), "cpu").eval()


def imitation(lora_model, data, **changes):
    stage = lora_model.recipe.sft.model_copy(update=changes)
    return SftStage("sft", stage, lora_model, Samples([data]), LocalToolClient(PolicySettings()))


def test_the_policy_loss_is_a_mean_over_own_tokens_and_then_over_rollouts():
    log_probs = torch.tensor([[-1.0, -2.0, 0.0], [0.0, 0.0, -3.0]], requires_grad=True)
    before = torch.tensor([[-1.0, -1.0, 0.0], [0.0, 0.0, -3.0]])
    is_own = torch.tensor([[True, True, False], [False, False, True]])
    loss, drift = policy_loss(log_probs, before, is_own, [1.0, -1.0], kl_weight=0.5)
    # One token has moved, by -1: e^1 - 1 - 1, over its rollout's two tokens, over two rollouts.
    assert float(drift) == pytest.approx((math.e - 2) / 2 / 2)
    # The gains are 1 x -1.5 and -1 x -3.
    assert loss.item() == pytest.approx(0.5 * (math.e - 2) / 4 - (-1.5 + 3) / 2)
    loss.backward()
    assert log_probs.grad[is_own].tolist() == pytest.approx([-1 / 4, -1 / 4 - 0.5 * (math.e - 1) / 4, 1 / 2])


def test_each_stage_raises_the_likelihood_of_what_it_rewards(trained, data, recipes):
    lora_model = LoraModel(read_recipe(recipes["idefics"], []), "cpu").eval()
    training_stage = imitation(lora_model, data, forced_share=0)
    batch = lora_model.collate(
        [
            training_stage.conversation(sample, answer, {}, random.Random(0))
            for sample in Samples([data])
            for answer in sample.answers
        ]
    )
    found = {}
    for stage in ("untrained", "sft", "fcm", "ams"):
        if stage != "untrained":
            lora_model.load(str(trained[0] / stage))
        with torch.no_grad():
            found[stage] = lora_model(batch).log_probs.sum(1).view(-1, 2).mean(0)
    assert found["untrained"].max() < -100
    assert found["sft"].min() > -30
    leads = {stage: float(halt - go) for stage, (halt, go) in found.items()}
    assert leads["sft"] + 0.1 < leads["fcm"] < leads["ams"] - 0.1


def test_half_of_each_forced_group_takes_each_mode_and_calls_real_tools(trained):
    kinds = [kind for _, kind in trained[2]]
    forced = [group for groups, kind in trained[2] if kind is None for group in groups]
    assert (kinds, len(forced)) == ([None, None, "contrast", "contrast"], 4)
    for group in forced:
        found = sorted((parser.read_mode(thought.text), len(thought.tool_calls)) for thought in group)
        assert found == [("text", 0)] * 4 + [("tool", 1)] * 4
        assert all(thought.plan for thought in group)
    assert any(call.picture_png for group in forced for thought in group for call in thought.tool_calls)


def test_the_command_leaves_each_stages_adapter_a_log_and_curves(trained, data, recipes):
    out, said, _ = trained
    names = sorted(path.name for path in out.iterdir())
    assert names == ["ams", "curves.png", "fcm", "log.jsonl", "sft", "training.json", "training.lock"]
    log = [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]
    assert [line["stage"] for line in log] == ["sft"] * 150 + ["fcm"] * 2 + ["ams"] * 2
    assert log[149]["grounding loss"] < log[0]["grounding loss"]
    # Each of the last two stages is held to the model that it began with.
    assert [line["divergence"] > 0 for line in log[150:]] == [False, True, False, True]
    assert "FCM-RL step 2 of 2: reward " in said
    assert said.endswith(f"Drive it: driveagent run --adapter {out / 'ams'}\n")
    again = printed("train", data, "--recipe", recipes["idefics"], "--out", out, "--device", "cpu")
    assert "step" not in again.replace(str(out), "")


def test_the_adapter_alone_brings_its_base_layout_prompt_and_temperature(trained, data):
    settings = PolicySettings(adapter=str(trained[0] / "ams"), device="cpu", precision="float32")
    backend = load_backend(settings)
    assert (backend.temperature, backend.max_sentences) == (0, 1)
    agent, (near, far, _) = Agent(settings, LocalToolClient(settings), backend), Samples([data])
    thought, turns = agent.think(near.frame(), near.history(), random.Random(0))
    assert thought.plan in (HALT, GO)
    # So small a model may choose either mode, and has learnt the reasoning in the one that this sample has.
    in_text = Agent(settings.model_copy(update={"mode": "text"}), LocalToolClient(settings), backend)
    said, _ = in_text.think(near.frame(), near.history(), random.Random(0))
    assert parser.read_section(said.text, "reasoning") == "I must not pass the line."
    assert [image.shape[1::-1] for image in images_of(turns[:1])] == [(128, 64)] + [(64, 32)] * 5
    assert turns[0].parts[-1].strip().startswith("Manoeuvre: ")
    assert agent.decide(far.frame()).plan
    assert load_backend(settings.model_copy(update={"temperature": 0.5})).temperature == 0.5


@pytest.mark.parametrize(
    ("changes", "plan", "message"),
    [
        (["fcm.group=4"], {}, "was begun with another recipe.fcm.group. Go on with the same, or choose"),
        (["prompt=paper"], {}, "was begun with another recipe.prompt"),
        ([], {"stages": ["sft"]}, "was begun with another stages"),
        (["ranks.text=8"], {"start": "sft"}, "it was made with other layers or ranks than the recipe's"),
        (["layout.text_layers=3"], {}, "3 layers are asked of a part that has 2"),
        (["layout.sharp_px=[100, 64]"], {}, "the sides of its pictures must be multiples of 32 pixels"),
        (["prompt=lost.jinja"], {}, "Cannot read the prompt template lost.jinja"),
    ],
)
def test_a_run_that_does_not_fit_is_refused(trained, data, recipes, monkeypatch, changes, plan, message):
    monkeypatch.chdir(trained[0])
    begun = TrainingJob(read_recipe(recipes["idefics"], changes), [data], trained[0], ["sft", "fcm", "ams"])
    with pytest.raises(InputError, match=message):
        Trainer(dataclasses.replace(begun, device="cpu", **plan)).run()


def test_a_killed_run_resumes_and_ends_as_an_undisturbed_one(
    trained, data, recipes, train_in_subprocess, tmp_path, monkeypatch
):
    monkeypatch.setattr(trainer, "draw_curves", lambda *_: None)  # It is slower than these steps.
    changes = ["sft.steps=4", "sft.accumulate=2", "sft.jitter=0.2", "sft.learning_rate=1e-3", "fcm.group=2"]
    recipe, start = read_recipe(recipes["idefics"], changes), str(trained[0] / "sft")
    killed = TrainingJob(
        recipe, [data], tmp_path / "killed", ["sft", "fcm"], start, "cpu", checkpoint_every_s=0
    )
    for last in ("sft", 3), ("fcm", 2):
        assert train_in_subprocess(killed, last) == -signal.SIGKILL
    resumed, calm = [], []
    Trainer(killed, resumed.append).run()
    Trainer(dataclasses.replace(killed, out=tmp_path / "calm"), calm.append).run()
    assert [(line["stage"], line["step"]) for line in resumed] == [("fcm", 2)]
    assert len(calm) == 6
    for file in (f"sft/{WEIGHTS}", f"fcm/{WEIGHTS}", "log.jsonl"):
        assert (tmp_path / "killed" / file).read_bytes() == (tmp_path / "calm" / file).read_bytes()
    assert len({(tmp_path / "calm" / stage / WEIGHTS).read_bytes() for stage in ("sft", "fcm")}) == 2


def test_qwen_learns_with_the_papers_recipe_and_its_adapter_loads(
    data, recipes, train_in_subprocess, tmp_path
):
    model = read_recipe(recipes["qwen"], []).layout.model
    sizes = ["layout.sharp_px=[112, 56]", "layout.glance_px=[56, 28]", "prompt=compact"]
    changes = [f"layout.model={model}", *sizes, "sft.accumulate=1", "sft.epochs=4", "sft.learning_rate=1e-2"]
    plan = TrainingJob(read_recipe("qwen-paper", changes), [data], tmp_path, ["sft"], device="cpu", loaders=1)
    assert train_in_subprocess(plan) == 0
    adapter, lines = (
        tmp_path / "sft",
        list(map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())),
    )
    # Four epochs of three samples, two at a time.
    assert [line["steps"] for line in lines] == [6] * 6
    assert lines[-1]["answer loss"] < 0.95 * lines[0]["answer loss"]
    assert read_json(adapter / "driver.json")["sharp_px"] == [112, 56]
    assert read_json(adapter / "driver.json")["version"] == 2
    assert load_backend(PolicySettings(adapter=str(adapter), device="cpu")).details["model"] == model


def test_an_adapter_that_learnt_from_the_first_releases_drives_does_not_sprint(data, recipes, tmp_path):
    recipe = read_recipe(recipes["idefics"], ["sft.steps=1"])
    adapter = Trainer(TrainingJob(recipe, [data, STORED], tmp_path, ["sft"], device="cpu")).run()
    assert not load_backend(PolicySettings(adapter=str(adapter), device="cpu")).knows_sprints


def test_a_run_that_diverges_stops_and_saves_no_adapter(data, recipes, tmp_path):
    recipe = read_recipe(recipes["idefics"], ["sft.first_step_weight=1e38"])
    with pytest.raises(RunError, match="sft diverged at step 1"):
        Trainer(TrainingJob(recipe, [data], tmp_path, ["sft"], device="cpu")).run()
    assert not (tmp_path / "sft").exists()


def test_only_the_models_own_tokens_have_a_weight(lora_model, data):
    sample = Samples([data])[1]
    turns = imitation(lora_model, data, forced_share=0).conversation(
        sample, sample.answers[0], {}, random.Random()
    )
    asked, rest = (turn.parts[0] for turn in turns if turn.role == "assistant")
    # As where a prompt's example, or a tool's words, repeat the answer.
    echo = [Turn("user", [asked, rest, *turns[0].parts]), turns[1], Turn("user", [rest]), turns[3]]
    batch = lora_model.collate([turns, echo, turns[:1]], first_step_weight=8)
    for ids, weights in zip(batch.ids[:2], batch.weights, strict=False):
        own = lora_model.weights.text(ids[weights > 0].tolist())
        assert own.replace(" ", "") == (asked + rest).replace(" ", "")
        assert lora_model.weights.text(ids[weights == 8].tolist()).strip("'") == "Stop, Straight"
    assert [int(batch.weights[row].nonzero().max()) + 1 for row in (0, 1)] == batch.lengths[:2]
    assert not batch.weights[2].any()
    with torch.no_grad():
        together, alone = lora_model(batch).log_probs, lora_model(lora_model.collate([turns])).log_probs[0]
    assert torch.equal(together != 0, batch.weights > 0)
    assert torch.allclose(together[0, : len(alone)], alone, atol=1e-3)


def test_a_share_of_the_vocabulary_always_holds_the_models_own_words(lora_model, data, monkeypatch):
    monkeypatch.setattr(lora_model, "own_words", [])
    batch, _ = imitation(lora_model, data, rival_share=1e-9, grounding_weight=0).prepare(0)
    is_own, rivals = batch.weights > 0, lora_model.own_words
    assert set(lora_model.weights.tokenizer.encode("Accelerate, Straight", add_special_tokens=False)) & {
        *rivals
    }
    with torch.no_grad():
        whole, few = lora_model(batch).log_probs, lora_model(batch, rival_share=1e-9).log_probs
        monkeypatch.setattr(lora_model, "own_words", [])
        fewest = lora_model(batch, rival_share=1e-9).log_probs
        monkeypatch.setattr(lora_model, "own_words", list(range(lora_model.model.lm_head.out_features)))
        assert torch.allclose(lora_model(batch, rival_share=1e-9).log_probs, whole, atol=1e-4)
    assert (whole < few)[is_own].all()
    assert (few < fewest)[is_own].all()


@pytest.mark.parametrize("seed", range(5))
def test_a_shifted_image_takes_its_marks_along(seed):
    image = np.zeros((100, 200, 3), np.uint8)
    image[20:80, 80:120] = 255
    marks = [
        dataset_fixtures.seen(dataset_fixtures.LIGHT, "front", box)
        for box in (dataset_fixtures.LARGE, (0, 0, 1, 1))
    ]
    moved, (mark, whole) = augment.random_shift(image, marks, 0.5, random.Random(seed))
    rows, columns = moved[..., 0].nonzero()
    assert mark.box != dataset_fixtures.LARGE
    assert np.multiply(mark.box, (200, 100) * 2) == pytest.approx(
        [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    )
    assert 0 <= min(whole.box) <= max(whole.box) <= 1


class ScriptedBackend(RolloutBackend):
    """Says its lines, if the grammar lets it."""

    def learn(self, turns):
        self.lines = [turn.parts[0] for turn in turns if turn.role == "assistant"]

    def reply(self, request):
        line, weights = self.lines.pop(0), self._lora_model.weights
        grammar_mask = self.grammar_mask = getattr(self, "guide", None) or GrammarMask(weights)
        grammar_mask.start(request.grammar)
        grammar_mask.accept(weights.tokenizer.encode(line, add_special_tokens=False))
        return line if grammar_mask.finished else ""


@pytest.mark.parametrize("prompt", ["compact", "paper"])
def test_a_taught_conversation_is_the_one_that_the_agent_would_have(lora_model, data, prompt, monkeypatch):
    monkeypatch.setattr(lora_model, "recipe", lora_model.recipe.model_copy(update={"prompt": prompt}))
    backend, tool_client, modes = (
        ScriptedBackend(lora_model, PolicySettings()),
        LocalToolClient(PolicySettings()),
        set(),
    )
    wordy = ReasoningTrace(
        description="It is wet. It is 2.5 m wide.", reasoning="I must wait.", prediction="It will dry."
    )
    for is_forced in (False, True):
        training_stage = imitation(lora_model, data, forced_share=is_forced)
        for sample in Samples([data]):
            answer = sample.answers[1].model_copy(update={"speed_mps": 2.0})
            answer = answer.model_copy(update={"trace": wordy}) if is_forced else answer
            taught = training_stage.conversation(sample, answer, {}, random.Random(sample.tick.frame))
            mode = parser.read_mode(next(turn.parts[0] for turn in taught if turn.role == "assistant"))
            assert is_forced or mode == ("text" if sample.need == "none" else "tool")
            modes.add((is_forced, mode))
            backend.learn(taught)
            frame = Frame(sample.tick.at_speed(2.0), sample.frame().views)
            agent = backend.agent(mode if is_forced else "adaptive", tool_client)
            thought, turns = agent.think(frame, sample.history(), random.Random(0))
            assert (thought.plan, thought.problem) == (GO, None)
            assert lora_model.family.expanded_text(turns) == lora_model.family.expanded_text(taught)
            for real, stored in zip(images_of(turns), images_of(taught), strict=True):
                assert np.abs(real.astype(int) - stored).mean() < 2  # A tool's result is stored as JPEG.
    assert len(modes) == 4


def test_rollouts_in_a_batch_equal_the_driving_back_ends_one_at_a_time(lora_model):
    layout = lora_model.recipe.layout
    requests = tiny_models.conversation(layout.glance_px, layout.sharp_px)
    requests += tiny_models.conversation(layout.sharp_px[::-1], layout.sharp_px, seed=5)[:1]
    requests += [Request([Turn("user", ["Is the road clear?"])], tiny_models.BRIEF, 9)]
    backend = RolloutBackend(lora_model, PolicySettings(temperature=1e-5))
    together = backend.together([partial(backend.reply, request) for request in requests])
    alone = load_backend(PolicySettings(model=layout.model, device="cpu", precision="float32", temperature=0))
    assert together == [alone.reply(request) for request in requests]
    assert len(set(together)) == len(requests)


@pytest.mark.parametrize("when", ["generating", "waiting for a tool"])
def test_ctrl_c_leaves_no_rollout_waiting(recipes, when, monkeypatch):
    backend = RolloutBackend(LoraModel(read_recipe(recipes["idefics"], []), "cpu"), PolicySettings())
    request, before = Request([Turn("user", ["Go."])], tiny_models.BRIEF, 0), threading.active_count()

    def interrupt(*_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def slow():
        if when != "generating":
            threading.Event().wait(0.05)
            interrupt()
        return backend.reply(request)

    if when == "generating":
        monkeypatch.setattr(backend, "_generate", lambda _: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        backend.together([partial(backend.reply, request), slow])
    assert threading.active_count() <= before


def test_idefics_features_are_the_models_own_and_go_row_by_row(recipes):
    lora_model = LoraModel(read_recipe(recipes["idefics"], []), "cpu").eval()
    family, model = lora_model.family, lora_model.model
    with torch.no_grad():
        for side_px in (128, 64):
            squares = torch.from_numpy(np.stack([tiny_models.noise((side_px,) * 2, seed) for seed in (0, 1)]))
            own = model.get_image_features(**family.vision_inputs(squares)).pooler_output
            assert torch.allclose(
                family.features(squares, torch.arange(len(squares))).flatten(0, 1),
                torch.cat(list(own)),
                atol=1e-4,
            )
        # With no layer to mix the patches, a square of the image moves its own token alone.
        model.model.vision_model.encoder.layers = torch.nn.ModuleList()
        wide = torch.zeros(2, 64, 128, 3)
        wide[1, 32:, 64:96] = 255
        plain, marked = family.features(wide, torch.arange(2))
    assert (plain - marked).abs().amax(1).gt(1e-4).tolist() == [token == 1 * 4 + 2 for token in range(8)]
