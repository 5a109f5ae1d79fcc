"""The import rule that keeps simulator truth from the vlm policy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LINT = "from importlinter.cli import lint_imports_command; lint_imports_command()"
RULE = "Simulator truth stays out of the agent and the controller"
LEAKS = {
    "policies.vlm": "driveagent_ros.policies.expert.policy",
    "team.context_builder": "driveagent_ros.scenarios.stage",
    "team.perception": "driveagent_ros.tools.ground_truth_detection",
    "team.memory": "driveagent_ros.scoring",
    "tools.lifted_boxes": "driveagent_ros.world",
    "tools.depth_anything": "carla",
}


def lint(folder):
    command, env = [sys.executable, "-c", LINT, "--no-cache"], os.environ | {"COLUMNS": "200"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    return " ".join(done.stdout.split())


def test_the_rule_catches_a_leak_in_the_policy_in_what_it_imports_and_in_a_default_tool(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for source in ROOT.glob("driveagent_ros/**/*.py"):
        copy = tmp_path / source.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    assert f"{RULE} KEPT" in lint(tmp_path)
    for module, leak in LEAKS.items():
        with (tmp_path / "driveagent_ros" / f"{module.replace('.', '/')}.py").open("a") as file:
            file.write(f"import {leak}\n")
    report = lint(tmp_path)
    assert f"{RULE} BROKEN" in report
    for module, leak in LEAKS.items():
        assert f"driveagent_ros.{module} -> {leak}" in report.rpartition(RULE)[2]


def test_loading_the_policy_loads_no_source_of_truth():
    """The rule does not see a package's `__init__.py`, which Python runs on the way to a module."""
    code = "import sys, driveagent_ros.policies.vlm; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split())
    truth = {f"driveagent_ros.{name}" for name in ("world", "scenarios", "scoring", "sim", "policies.expert")}
    assert "driveagent_ros.team.perception" in loaded
    assert not loaded & {*truth, "carla"}
