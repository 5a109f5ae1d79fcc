"""Runs the steps of the job in docs/guide/ci.md, on a pull request that makes the driver hit a person."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from lxml import etree

from support.command import DRIVEAGENT, PATIENCE_S, TOUR

pytestmark = pytest.mark.slow
GUIDE = (Path(__file__).resolve().parents[2] / "docs" / "guide" / "ci.md").read_text()
DRIVER = "from driveagent_ros.policies.{} import {}\n\nclass Driver({}):\n    pass\n"


def block(language):
    [text] = re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)
    return text


def shell(script, folder):
    """As GitHub runs a step."""
    path = os.pathsep.join([str(Path(DRIVEAGENT).parent), os.environ["PATH"]])
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_S}
    return subprocess.run(
        ["bash", "-e", "-c", script], cwd=folder, env=os.environ | {"PATH": path}, **options
    )


def test_the_job_fails_a_pull_request_that_collides_and_keeps_the_evidence(tmp_path):
    routes = etree.parse(TOUR)
    for route in routes.xpath("route[@id!='crossing']"):
        routes.getroot().remove(route)
    routes.write(tmp_path / "routes.xml")
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "my_driver.py").write_text(DRIVER.format("expert.policy", *["Expert"] * 2))
    (tmp_path / "my_driver.py").write_text(DRIVER.format("blind", *["Blind"] * 2))
    [job] = yaml.safe_load(block("yaml"))["jobs"].values()
    steps = [step for step in job["steps"] if "driveagent" in step.get("run", "")]
    base, change, compared = (shell(s["run"], tmp_path / s.get("working-directory", "")) for s in steps)
    assert [done.returncode for done in (base, change, compared)] == [0, 3, 3], base.stderr + change.stderr
    assert compared.stderr == block("text")
    artifact = tmp_path / job["steps"][-1]["with"]["path"]
    assert etree.parse(artifact / "junit.xml").xpath("//failure/@type") == ["collisions_pedestrian"]
    assert 'href="./change/report.html"' in (artifact / "compare.html").read_text()

    (tmp_path / "baseline.json").write_bytes((artifact / "change" / "results.json").read_bytes())
    accepted = shell(block("sh"), tmp_path)
    assert accepted.returncode == 0 and "Gate passed" in accepted.stderr
