"""The adapter that the package ships, on its real base model and in a town that it was not trained in."""

from driveagent_ros.agent.adapter_config import BUNDLED_DRIVER, CONFIG_FILE, PROMPT_FILE, AdapterConfig
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.core.vehicle import HALF_LENGTH_M
from driveagent_ros.harness.run import run
from driveagent_ros.learning.train.recipe import read_recipe
from driveagent_ros.scenarios import junctions
from driveagent_ros.scenarios import manager as scenario_manager

from support.command import read_json, read_log

RED_S = 7.0
# The car drives along x.
TRIGGER_X_M, LINE_X_M = 395.5, 420.3


def test_it_is_small_and_fits_the_recipe_that_tunes_it():
    recipe = read_recipe("cpu", [])
    assert sum(file.stat().st_size for file in BUNDLED_DRIVER.iterdir()) < 25e6
    assert AdapterConfig(**read_json(BUNDLED_DRIVER / CONFIG_FILE)) == recipe.layout
    assert (BUNDLED_DRIVER / PROMPT_FILE).read_text() == recipe.template.read_text()


def test_it_halts_before_a_red_light_says_why_and_goes_on_at_green(simulator, tmp_path, monkeypatch):
    monkeypatch.setattr(junctions, "RED_FIRST_S", RED_S)  # The usual 5 s are over as the car arrives.
    route_file, route = BUNDLED / "routes" / "scenario_types.xml", "VanillaSignalizedTurnEncounterRedLight"
    options = {"carla": simulator, "out": tmp_path, "transport": "direct", "traffic": False}
    model = {"model": "bundled", "device": "cpu", "precision": "float32"}
    run(Settings(route_file=route_file, routes=route, max_decisions=22, **options, **model))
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
    assert not read_json(tmp_path / "routes" / route / "route.json")["record"]["infractions"]["red_light"]
