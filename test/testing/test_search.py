"""Whole searches, as a user runs them."""

import json
import shlex
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect
from runs import drives, running

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.checks import checked
from driveagent_ros.scenarios.parameter_values import with_parameters
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.scenarios.route_writer import route_xml
from driveagent_ros.scenarios.variations import settings_for
from driveagent_ros.testing.search_run import checked_search

from support.command import TOUR, driveagent, read_json, read_log
from support.reports import chromium, watched_page

POLICIES = """
import os


from driveagent_ros.core.errors import ServerError
from driveagent_ros.policies.blind import Blind
from driveagent_ros.policies.expert.policy import Expert

class Touchy(Expert):
    '''It ignores everything once its images are blurred enough. It fails to reach a server that is down.'''

    def __init__(self, settings):
        super().__init__(settings)
        self._blind = Blind(settings)
        os.mkdir(f"{os.environ['LOADS']}/{os.getpid()}")

    def begin(self, briefing):
        if briefing.route_id == os.environ.get("DOWN_AT"):
            raise ServerError("The model server is down")
        super().begin(briefing)
        self._blind.begin(briefing)
        self._is_blind = briefing.perturbations.get("blur", 0) > 0.3

    def decide(self, frame):
        return self._blind.decide(frame) if self._is_blind else super().decide(frame)

class Broken(Blind):
    def decide(self, frame):
        return frame.no_such_field
"""
QUICK = "--routes=crossing", "--transport=direct", "--max-decisions=22"


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    (folder / "touchy.py").write_text(POLICIES)
    return folder


@pytest.fixture(scope="module")
def flags(simulator):
    return TOUR, *QUICK, "--policy=touchy:Touchy", "--vary=perturb.blur=0..1", "--carla", simulator, "--json"


def environment(place, name, **more):
    (loads := place / f"loads of {name}").mkdir()
    return {"PYTHONPATH": f"{place}:{Path(__file__).parents[2]}", "LOADS": str(loads), **more}


@pytest.fixture(scope="module")
def found(place, flags):
    done = driveagent("search", *flags, "--budget=9", "--out", place / "a", env=environment(place, "a"))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_a_failure_is_shrunk_to_a_file_that_fails_again_with_no_further_flag(place, found):
    [failure] = found["failures"]
    assert found["drives"] == 9 == len(list((place / "a" / "routes").iterdir()))
    assert found["expert_drives"] == len(list((place / "a" / "expert" / "routes").iterdir())) > 0
    assert len(list((place / "loads of a").iterdir())) == 1, "the policy is loaded once"
    assert failure["is_shrunk"] and failure["infractions"] == {"collisions_pedestrian": 1}
    assert 0.3 < failure["values"]["perturb.blur"] < 0.43 < failure["first"]["values"]["perturb.blur"]
    assert not failure["traffic"] and failure["length_m"] < failure["first"]["length_m"] - 30
    assert any("simpler than CARLA" in text for text in found["caveats"])
    assert read_json(place / "a" / "expert" / "run.json")["policy"]["name"] == "expert"
    _, *command = shlex.split(failure["command"])
    assert not any("perturb" in word or "traffic" in word for word in command)
    done = driveagent(*command, "--out", place / "again", env=environment(place, "again"))
    assert done.returncode == 0 and "their own perturb.blur, run.traffic" in done.stdout
    assert read_log(place / "again", "ticks") == read_log(place / "a", "ticks", failure["drive"])


@pytest.mark.slow
def test_a_failures_file_holds_what_the_flags_set_and_a_crash_is_named_at_once(place, simulator):
    given = "--latency=0.35", "--seed=3", "--no-traffic", "--decide-every=1", "--perturb=speed_noise=0.2"
    flags = *QUICK, *given, "--policy=touchy:Broken", "--vary=run.latency=0.1..0.2", "--carla", simulator
    done = driveagent("search", TOUR, *flags, "--budget=1", "--out=flags", cwd=place)
    [progress] = (line for line in done.stdout.splitlines() if line.startswith("crossing~1:"))
    assert "no_such_field" in progress
    [route] = read_routes(place / "flags" / "failures" / "1.xml")
    kept = settings_for(Settings(), route.overrides)
    assert (kept.latency, kept.seed, kept.traffic, kept.decide_every) == (0.2, 3, False, 1)
    assert kept.perturbation_levels == {"speed_noise": 0.2}


@pytest.mark.slow
def test_a_failure_leads_to_its_drive_and_replays(place, found, simulator):
    [failure] = found["failures"]
    with chromium() as browser, watched_page(browser) as page:
        for name in ("report", "expert_report"):
            page.goto(f"file://{failure[name]}")
            expect(page.locator("#notes")).to_contain_text(f"blur={failure['values']['perturb.blur']}")
    done = driveagent("replay", place / "a", "--routes", failure["drive"], "--carla", simulator)
    assert done.stdout.count("is the same") == 1, done.stderr


@pytest.mark.slow
def test_a_fault_is_no_failure_and_neither_it_nor_a_kill_changes_the_result(place, flags, found):
    out, down = place / "b", environment(place, "down", DOWN_AT="crossing~2")
    done = driveagent("search", *flags, "--budget=5", "--tries=1", "--out", out, env=down)
    stopped = json.loads(done.stdout)
    assert done.returncode == 1 and "server is down" in stopped["fault"] and stopped["failures"] == []
    with running(out, *flags, "--budget=9", env=environment(place, "killed"), command="search") as run:
        run.wait_until(lambda: run.is_driving("crossing~5"))
        run.popen.send_signal(signal.SIGKILL)
        run.finish(-signal.SIGKILL)
    kept = (out / "routes" / "crossing~3" / "ticks.jsonl").stat().st_mtime_ns
    done = driveagent("search", *flags, "--budget=9", "--out", out, env=environment(place, "b"))
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.replace(str(out), str(place / "a"))) == found
    assert drives(out) == drives(place / "a")
    assert (out / "routes" / "crossing~3" / "ticks.jsonl").stat().st_mtime_ns == kept
    for other, cause in (("--budget=8", "already holds 9 drives"), ("--batch=2", "--batch 1, not 2")):
        done = driveagent("search", *flags, "--budget=9", other, "--out", out, env=environment(place, other))
        assert done.returncode == 2 and cause in done.stderr


@pytest.mark.slow
def test_what_the_expert_fails_too_or_cannot_be_staged_is_left_out(tmp_path, simulator):
    [route] = read_routes(TOUR, "crossing")
    (tmp_path / "late.xml").write_text(route_xml(with_parameters(route, {"reaction_time": "0.6"})))
    varied = "--vary=scenario.walker_speed=4.9,5", "--vary=scenario.distance=40,500"
    flags = *QUICK, "--policy=blind", "--no-traffic", "--carla", simulator
    done = driveagent("search", "late.xml", *flags, *varied, "--budget=20", "--out=out", cwd=tmp_path)
    assert done.returncode == 0 and "No failure of the driver's own in 4 of 20 drives" in done.stdout
    result = read_json(tmp_path / "out" / "search.json")
    assert (len(result["left_out"]), len(result["unstaged"]), result["failures"]) == (2, 2, [])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"vary": None}, r"try: .*--vary scenario.walker_speed=0.5..5"),
        ({"vary": {"scenario.walker_sped": "1..2"}}, "Did you mean walker_speed"),
        ({"vary": {"walker_speed": "1..2"}}, "starts with scenario."),
        ({"vary": {"scenario.walker_speed": "3..1"}}, "from a lower number to a higher"),
        ({"vary": {"scenario.walker_speed": "2..2"}}, "from a lower number to a higher"),
        ({"vary": {"scenario.walker_speed": "2"}}, "takes a range"),
        ({"vary": {"scenario.walker_speed": "1..inf"}}, "takes a range"),
        ({"vary": {"scenario.walker_speed": "1...3"}}, "takes a range"),
        ({"vary": {"scenario.walker_speed": "1..99"}}, "at most 10 m/s"),
        ({"vary": {"scenario.direction": "left,up"}}, "direction"),
        ({"vary": {"scenario.direction": "left,left"}}, "given twice"),
        ({"vary": {"perturb.blur": "0..2"}}, "from 0 to 1"),
        ({"vary": {"weather.fog": "0..50"}}, "The weather has no 'fog'"),
        ({"vary": {"run.model": "a,b"}}, "cannot be varied"),
        ({"vary": {"run.traffic": "0..1"}}, "run.traffic"),
        ({"vary": {"run.decide_every": "0.33..1"}}, "multiple of the 0.05 s tick"),
        ({"vary": {"perturb.blur": "0..1"}, "lessons": True}, "--lessons cannot"),
        ({"repetitions": 2}, "run.seed"),
        ({"budget": 0}, "from 1 to the limit"),
        ({"budget": 10**6}, "limit of 2,000"),
        ({"budget": 2, "routes": None}, "each of the 13 routes"),
    ],
)
def test_a_bad_search_is_refused_before_any_drive(given, cause):
    fields = {"route_file": TOUR, "routes": "crossing", "vary": {"run.latency": "0..1"}, "budget": 10} | given
    budget = fields.pop("budget")
    with pytest.raises(InputError, match=cause):
        checked_search(Settings(**fields), budget, 1)


def test_the_help_offers_no_flag_that_a_search_refuses(tmp_path):
    offered = driveagent("search", "--help").stdout
    assert "--budget" in offered and "--repetitions" not in offered and "--scenarios" not in offered
    done = driveagent("search", "--budget", 5, "--repetitions", 2, cwd=tmp_path)
    assert done.returncode == 2 and "--vary run.seed" in done.stderr


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ('scenario.distance="3"', r"line 3: <driveagent> takes each run"),
        ('run.latency="soon"', r"line 2: run.latency"),
        ('perturb.blurr="1"', "Is it blur"),
    ],
)
def test_a_route_files_own_settings_are_checked(tmp_path, attributes, cause):
    [route] = read_routes(TOUR, "crossing")
    text = route_xml(route).replace("<waypoints>", f"<driveagent {attributes}/><waypoints>")
    (tmp_path / "route.xml").write_text(text)
    with pytest.raises(InputError, match=cause):
        checked(Settings(route_file=tmp_path / "route.xml"))
