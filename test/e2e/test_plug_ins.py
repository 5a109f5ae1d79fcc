"""The examples in docs/guide/plug-ins.md, run as the page says."""

import re
import shlex
from pathlib import Path

import cv2
import pytest

from support.command import drive, driveagent, install, read_json, read_log

PAGE = (Path(__file__).parents[2] / "docs/guide/plug-ins.md").read_text()


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def example(number):
    return shlex.split(blocks("sh")[number])[2:]


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my_driver")
    (folder / "my_driver.py").write_text("\n".join(blocks("python")))
    groups = blocks("toml")[0].split("\n\n", 1)[1]
    return install(folder, groups.replace("project.entry-points.", "").replace('"', ""))


def test_the_policy_drives_through_ros(env, tmp_path):
    drive(tmp_path, *example(0), env=env)
    assert read_json(tmp_path / "run.json")["policy"]["name"] == "cruise"
    assert {line["text"] for line in read_log(tmp_path, "decisions")} == {"Cruising."}
    assert 3.5 < read_log(tmp_path, "ticks")[-1]["speed_mps"] < 5.5


def test_the_back_end_calls_the_tool(env, tmp_path):
    drive(tmp_path, *example(1), "--transport", "direct", "--tools", "simulator", env=env)
    [decision] = read_log(tmp_path, "decisions")
    [call] = decision["tool_calls"]
    assert (call["name"], call["failed"]) == ("brighten", False)
    assert decision["plan"] == [["Accelerate", "Straight"]] * 4
    route = tmp_path / "routes" / "demo"
    front = cv2.imread(str(route / decision["views"]))[:270, 480:960]
    assert cv2.imread(str(route / call["picture"])).mean() > front.mean() + 20


def test_an_unknown_name_lists_what_is_installed(env):
    done = driveagent("run", "--policy", "cruse", env=env)
    assert done.returncode == 2
    assert "vlm, expert, blind, wayward, line-of-sight, cruise" in done.stderr


def test_a_plug_in_that_cannot_be_imported_is_named(tmp_path):
    env = install(tmp_path, "[driveagent_ros.policies]\nlost = no_such_module:Lost\n")
    done = driveagent("run", "--policy", "lost", env=env)
    assert done.returncode == 2
    assert "no_such_module" in done.stderr
