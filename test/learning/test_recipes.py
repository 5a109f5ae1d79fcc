"""Training recipes, and `--set`."""

import re

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.learning.train.recipe import RECIPES, read_recipe

LEAST = (
    "layout: {model: m}\nsft: {learning_rate: 2e-5}\nfcm: {learning_rate: 1e-6}\nams: {learning_rate: 1e-6}\n"
)


@pytest.mark.parametrize("name", ["cpu", "cpu-small", "gpu", "qwen-paper"])
def test_a_bundled_recipe_is_read_alike_from_a_copy_saved_on_windows(name, tmp_path):
    copy = tmp_path / "copy.yaml"
    copy.write_text((RECIPES / f"{name}.yaml").read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(str(copy), []) == read_recipe(name, [])
    assert read_recipe(name, []).template.is_file()


def test_the_papers_recipe_has_its_scripts_settings():
    recipe = read_recipe("qwen-paper", [])
    assert (recipe.sft.learning_rate, recipe.sft.epochs, recipe.sft.batch * recipe.sft.accumulate) == (
        2e-5,
        5,
        8,
    )
    assert (recipe.fcm.learning_rate, recipe.fcm.group, recipe.ams.tool_reward) == (1e-6, 4, "contrast")


def test_set_changes_numbers_and_lists_and_its_epochs_replace_the_recipes_steps():
    recipe = read_recipe(
        "cpu", ["fcm.steps=010", "sft.epochs=2", "layout.sharp_px=[64, 128]", "layout.version=1"]
    )
    assert (recipe.fcm.steps, recipe.sft.steps, recipe.sft.epochs) == (10, None, 2)
    assert recipe.layout.sharp_px == (64, 128)


@pytest.mark.parametrize(
    ("recipe", "named", "run"),
    [
        ("cpu", "SFT, sight", "sight planning sft"),
        ("cpu", "sight", "sight"),
        ("cpu", "ams,sft", "sft ams"),
        ("cpu-small", "sight,sft", "sight sft"),
        ("gpu", None, "sft fcm ams"),
    ],
)
def test_stages_run_in_order_and_none_reads_the_planner_of_another_detector(recipe, named, run):
    assert read_recipe(recipe, []).stages(named) == run.split()


def test_a_template_is_found_beside_its_recipe(tmp_path):
    (tmp_path / "r.yaml").write_text(LEAST + "prompt: mine.jinja")
    assert read_recipe(str(tmp_path / "r.yaml"), []).template == tmp_path / "mine.jinja"


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        (None, [], "Give a file, or one of cpu, cpu-small, gpu, qwen-paper."),
        ("", [], "must hold one setting a line"),
        ("sft: [", [], "is not valid YAML"),
        (LEAST + "sft: {}", [], "line 5: 'sft' is set twice."),
        (LEAST + "[seed]: 1", [], "line 5: a key must be a plain name."),
        (LEAST + "version: 2", [], "version cannot be '2'"),
        (LEAST.replace("model: m", ""), [], "layout.model is missing."),
        (
            LEAST,
            ["layout.small_encoder=true"],
            "the stage sight goes with layout.object_encoder or layout.small_encoder.",
        ),
        (
            LEAST,
            ["sight.learning_rate=1e-3"],
            "the stage sight goes with layout.object_encoder or layout.small_encoder.",
        ),
        (LEAST, ["sft.step=3"], "with its --set, sft.step is not known. Did you mean steps?"),
        (LEAST, ["fcm.group=3"], "fcm.group cannot be '3': input should be a multiple of 2."),
        (LEAST, ["sft.learning_rate=nan"], "sft.learning_rate cannot be 'nan'"),
        (LEAST, ["sft.steps"], "--set sft.steps needs a name and a value."),
        (LEAST, ["=3"], "--set =3 needs a name and a value."),
        (LEAST, ["layout.model.name=3"], "model is not a section of the recipe."),
        (LEAST, ["seed=["], "--set seed is not valid YAML"),
    ],
)
def test_a_fault_gets_one_line(tmp_path, text, changes, message):
    if text is not None:
        (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)) as refusal:
        read_recipe(str(tmp_path / "r.yaml"), changes)
    assert "\n" not in str(refusal.value)
