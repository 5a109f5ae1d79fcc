"""`driveagent run` with `--fail-under` and `--junit`."""

import pytest
from lxml import etree

from support.command import TOUR, driveagent

pytestmark = pytest.mark.slow
FAULTY = """
from driveagent_ros.core.errors import ServerError
from driveagent_ros.core.policy import Policy

class Down(Policy):
    def decide(self, frame):
        raise ServerError("<b>the server</b> is down")
"""


@pytest.fixture
def run(simulator, tmp_path):
    quick = ["--routes", "straight", "--transport", "direct", "--carla", simulator, "--max-decisions", 2]
    return lambda *flags: driveagent("run", TOUR, *quick, "--out", "run", *flags, cwd=tmp_path)


def test_the_gate_is_not_stored_and_does_not_stop_a_resume(run, tmp_path):
    done = run("--policy", "blind", "--fail-under", 90, "--junit", "run/ci/junit.xml")
    assert done.returncode == 3 and "is under --fail-under 90." in done.stderr
    report = etree.parse(tmp_path / "run" / "ci" / "junit.xml")
    assert report.xpath("//testcase[failure]/@name") == ["Route straight"]
    assert "driveagent sim" in report.findtext("testsuite/system-out")
    stored = "".join((tmp_path / "run" / name).read_text() for name in ("run.json", "results.json"))
    assert [word for word in ("junit", "fail_under", "fail-under") if word in stored] == []
    again = run("--policy", "blind", "--fail-under", 0, "--junit", "other.xml")
    assert again.returncode == 0 and "already holds 1 of 1" in again.stdout and "Gate passed" in again.stderr
    assert etree.tostring(etree.parse(tmp_path / "other.xml")) == etree.tostring(report)


def test_a_fault_wins_over_the_gate_and_is_an_error_in_junit(run, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    done = run("--policy", "faulty:Down", "--tries", 1, "--fail-under", 90, "--junit", "junit.xml")
    assert done.returncode == 1, done.stderr
    [error] = etree.parse(tmp_path / "junit.xml").xpath("//testcase[@name='Route straight']/error")
    assert "<b>the server</b> is down" in error.text


@pytest.mark.parametrize("flags", [("--fail-under", "101"), ("--junit", "file/junit.xml")])
def test_a_bad_gate_is_refused_before_any_drive(run, tmp_path, flags):
    (tmp_path / "file").touch()
    done = run("--policy", "blind", *flags)
    assert done.returncode == 2 and flags[0] in done.stderr and not (tmp_path / "run").exists()
