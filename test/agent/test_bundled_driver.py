"""The adapter that the package ships, on its real base model and in a town that it was not trained in."""

import shutil
from pathlib import Path

import pytest

from driveagent_ros.agent.adapter_config import BUNDLED_DRIVER, CONFIG_FILE, PROMPT_FILE, AdapterConfig
from driveagent_ros.agent.backends.fast.backend import CachedBackend
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import write_json
from driveagent_ros.core.messages import PolicyInfo
from driveagent_ros.core.settings import PolicySettings, Settings
from driveagent_ros.core.team_context import Context
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.core.vehicle import HALF_LENGTH_M
from driveagent_ros.harness import manifest
from driveagent_ros.harness.audit import AuditOptions, audit_run
from driveagent_ros.harness.run import run
from driveagent_ros.harness.workers.events import Ready
from driveagent_ros.learning.train.recipe import read_recipe
from driveagent_ros.policies.vlm import VlmPolicy
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.scenarios import manager as scenario_manager
from driveagent_ros.tools.client import LocalToolClient

from support import samples
from support.command import read_json, read_log
from support.reports import FORMAT_1

FIRST_RELEASE = Path(__file__).parents[1] / "data" / "adapter-format-1"
RED_S = 7.0
# The car drives along x.
TRIGGER_X_M, LINE_X_M = 395.5, 420.3


def test_it_is_small_and_fits_the_recipe_that_tunes_it():
    recipe = read_recipe("cpu", [])
    assert sum(file.stat().st_size for file in BUNDLED_DRIVER.iterdir()) < 25e6
    assert AdapterConfig(**read_json(BUNDLED_DRIVER / CONFIG_FILE) | {"version": 1}) == recipe.layout
    assert (BUNDLED_DRIVER / PROMPT_FILE).read_text() == recipe.template.read_text()


def test_the_first_releases_driver_fits_the_recipe_that_made_it():
    assert AdapterConfig(**read_json(FIRST_RELEASE / CONFIG_FILE)) == read_recipe("cpu-small", []).layout


def test_it_does_not_finish_a_run_that_the_first_releases_driver_began():
    begun = RunFolder(FORMAT_1).run
    begun = begun.model_copy(update={"policy": {"name": "vlm", "adapter": "bundled"}})
    ready = Ready(begun.simulator, PolicyInfo(policy="vlm", details={"adapter": "bundled"}))
    with pytest.raises(InputError, match="begun with the bundled driver of release"):
        manifest.check_worker(begun, ready, FORMAT_1)


@pytest.mark.parametrize(
    ("version", "has_prompt", "last_speed"),
    [(1, True, "Keep Speed"), (2, True, "Accelerate"), (1, False, "Accelerate")],
)
def test_only_a_model_that_knows_of_sprints_sprints(tmp_path, monkeypatch, version, has_prompt, last_speed):
    adapter = shutil.copytree(BUNDLED_DRIVER, tmp_path / "adapter")
    write_json(adapter / CONFIG_FILE, read_json(adapter / CONFIG_FILE) | {"version": version})
    if not has_prompt:  # The default prompt tells of sprints.
        (adapter / PROMPT_FILE).unlink()
    answer = f"<meta actions>{['Accelerate, Left Turn'] * 4}</meta actions>"
    monkeypatch.setattr(CachedBackend, "reply", lambda *_: answer)
    settings = PolicySettings(adapter=str(adapter), device="cpu", mode="text")
    policy, frame = VlmPolicy(settings, LocalToolClient(settings)), samples.frame()
    for thought in policy.decide(frame), policy.correct(frame, Context()):
        assert list(map(str, thought.plan)) == [*["Accelerate, Left Turn"] * 3, f"{last_speed}, Left Turn"]
        assert thought.text == answer


def test_the_audit_asks_its_decisions_again_without_tools(simulator, tmp_path):
    options = {
        "carla": simulator,
        "out": tmp_path,
        "transport": "direct",
        "traffic": False,
        "small_views": True,
    }
    model = {
        "model": "bundled",
        "device": "cpu",
        "precision": "float32",
        "mode": "tool",
        "tools": "simulator",
    }
    run(Settings(max_decisions=2, **options, **model))
    [drive] = audit_run(RunFolder(tmp_path), AuditOptions(without_tools=True, carla=simulator))
    counts, asked = (
        drive.audit.counts,
        [each.text for each in drive.audit.findings if each.kind == "tool call"],
    )
    assert counts.tool_decisions_asked_again == len(asked) == 2 and counts.tool_s > 0 < counts.claims
    assert all("With no tools it took" in text for text in asked)
    [again] = audit_run(RunFolder(tmp_path), AuditOptions())
    assert again.audit == drive.audit, "an audit that does not ask keeps the answers"


@pytest.mark.parametrize(
    "driver", [{"model": "bundled"}, {"adapter": str(FIRST_RELEASE)}], ids=["now", "0.1.0"]
)
def test_it_halts_before_a_red_light_says_why_and_goes_on_at_green(simulator, tmp_path, driver):
    vary = {"scenario.green_light_delay": str(RED_S)}  # The usual 5 s are over as the car arrives.
    route_file, route = BUNDLED / "routes" / "scenario_types.xml", "VanillaSignalizedTurnEncounterRedLight"
    options = {"carla": simulator, "out": tmp_path, "transport": "direct", "traffic": False}
    model = {**driver, "device": "cpu", "precision": "float32"}
    run(Settings(route_file=route_file, routes=route, vary=vary, max_decisions=22, **options, **model))
    ticks = read_log(tmp_path, "ticks")
    triggered = next(
        tick for tick in ticks if tick["position_m"][0] > TRIGGER_X_M - scenario_manager.TRIGGER_M
    )
    red = [tick for tick in ticks if 0 <= tick["time_s"] - triggered["time_s"] < RED_S]
    slowest = min(red, key=lambda tick: tick["speed_mps"])
    assert max(tick["speed_mps"] for tick in red) > 5 and slowest["speed_mps"] < 0.5
    for tick in slowest, red[-1]:
        assert 0 < LINE_X_M - tick["position_m"][0] - HALF_LENGTH_M < 10
    assert ticks[-1]["speed_mps"] > 2
    stop = next(each for each in read_log(tmp_path, "decisions") if each["plan"][0][0] == "Stop")
    assert "red light" in stop["text"].lower()
    record = read_json(tmp_path / "routes" / f"{route}~1" / "route.json")["record"]
    assert not record["infractions"]["red_light"]
