"""The adapter that the package ships, on its real base model and in a town that it was not trained in."""

from command import read_json, read_log

from driveagent_ros.agent.layout import BUNDLED_DRIVER, LAYOUT_FILE, PROMPT_FILE, Layout
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.harness.run import run
from driveagent_ros.learning.recipe import read_recipe


def test_it_is_small_and_fits_the_recipe_that_tunes_it():
    recipe = read_recipe("cpu", [])
    assert sum(file.stat().st_size for file in BUNDLED_DRIVER.iterdir()) < 25e6
    assert Layout(**read_json(BUNDLED_DRIVER / LAYOUT_FILE)) == recipe.layout
    assert (BUNDLED_DRIVER / PROMPT_FILE).read_text() == recipe.template.read_text()


def test_it_drives_up_to_a_red_light_and_says_why_it_brakes(simulator, tmp_path):
    route_file, route = BUNDLED / "routes" / "scenario_types.xml", "VanillaSignalizedTurnEncounterRedLight"
    options = {"carla": simulator, "out": tmp_path, "transport": "direct", "traffic": False}
    model = {"model": "bundled", "device": "cpu", "precision": "float32"}
    run(Settings(route_file=route_file, routes=route, max_decisions=22, **options, **model))
    speeds_mps = [tick["speed_mps"] for tick in read_log(tmp_path, "ticks")]
    stop = next(each for each in read_log(tmp_path, "decisions") if each["plan"][0][0] == "Stop")
    before, after = speeds_mps[: stop["frame"]], speeds_mps[stop["frame"] :]
    assert max(before) > 5 and min(after) < 3 and after[-1] > 3  # The light turns green.
    assert "red light" in stop["text"].lower()
    assert not read_json(tmp_path / "routes" / route / "route.json")["record"]["infractions"]["red_light"]
