"""Sweeps and sensor faults, in whole runs."""

import json
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.perturbations import CAMERA_FAULTS, NAMES
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.checks import checked
from driveagent_ros.runlog.caveats import caveats_of
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.scenarios.route_writer import route_xml

from support.command import TOUR, driveagent, read_json, read_log
from support.reports import chromium, watched_page

pytestmark = pytest.mark.slow
WITNESS = """
from driveagent_ros.policies.blind import Blind

class Witness(Blind):
    needs_rig = [{"type": "sensor.camera.rgb", "id": "nose", "z": 2, "width": 64, "height": 32, "fov": 90}]

    def decide(self, frame):
        ego = frame.tick.ego
        text = f"{frame.views['nose'].mean():.3f} {ego.speed_mps:.3f} {ego.position_m[0]:.3f}"
        return super().decide(frame).model_copy(update={"text": text})
"""


def test_a_sweep_finds_the_latency_at_which_the_expert_fails_and_goes_on_where_it_was(tmp_path, simulator):
    flags = "--routes=crossing", "--policy=expert", "--no-traffic", "--transport=direct", "--max-decisions=24"
    varied = "--vary=run.latency=3,0", "--vary=scenario.walker_speed=2,2.5"

    def sweep():
        done = driveagent("sweep", TOUR, *flags, *varied, "--carla", simulator, "--out", tmp_path, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["rows"]

    rows = sweep()
    assert [tuple(row["values"].values()) for row in rows] == [(3, 2), (3, 2.5), (0, 2), (0, 2.5)]
    assert [bool(row["infractions"]) for row in rows] == [True, False, False, False]
    assert rows[0]["min_ttc_s"] == 0 < rows[2]["min_ttc_s"] != rows[3]["min_ttc_s"]
    departures = " ".join(read_json(tmp_path / "run.json")["departures"])
    assert "a sweep over run.latency" in departures and "ScenarioRunner ignores" in departures
    kept = (tmp_path / "routes" / "crossing~1" / "ticks.jsonl").stat().st_mtime_ns
    shutil.rmtree(tmp_path / "routes" / "crossing~2")
    assert sweep() == rows and (tmp_path / "routes" / "crossing~1" / "ticks.jsonl").stat().st_mtime_ns == kept
    assert driveagent("replay", tmp_path, "--carla", simulator).stdout.count("is the same") == 4
    with chromium() as browser, watched_page(browser) as page:
        page.goto((tmp_path / "sweep.html").as_uri())
        expect(page.locator(".curves polyline")).to_have_count(2)
        page.locator(".heat a").nth(1).click()
        expect(page.locator("#notes")).to_contain_text("run.latency=3, scenario.walker_speed=2.")


def test_faults_reach_the_policy_alike_on_both_transports(tmp_path, simulator):
    (tmp_path / "witness.py").write_text(WITNESS)

    def seen(name, transport, *levels):
        flags = "--policy=witness:Witness", "--no-traffic", "--max-decisions=3", f"--transport={transport}"
        faults = [f"--perturb={level}" for level in levels]
        done = driveagent("run", *flags, *faults, "--carla", simulator, "--out", name, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return [line["text"].split() for line in read_log(tmp_path / name, "decisions")], done.stdout

    faults = "darkness=0.5", "noise=0.1", "speed_noise=0.1", "position_noise=0.1"
    (clean, plain), (faulty, told) = (
        seen("zero", "direct", *(f"{n}=0" for n in NAMES)),
        seen("a", "direct", *faults),
    )
    assert faulty == seen("b", "ros", *faults)[0] and "darkness 0.5" in told and "faults" not in plain
    assert read_json(tmp_path / "zero" / "run.json")["settings"]["perturb"] is None
    assert float(faulty[2][0]) == pytest.approx(float(clean[2][0]) / 4, abs=3)
    assert faulty[2][1] != clean[2][1] and faulty[2][2] != clean[2][2]
    logged = read_log(tmp_path / "b", "decisions")[2]
    assert [f"{logged['noisy_speed_mps']:.3f}", f"{logged['noisy_position_m'][0]:.3f}"] == faulty[2][1:]
    assert "noisy_speed_mps" not in read_log(tmp_path / "zero", "decisions")[2]
    assert "takes no camera image" not in told
    assert read_log(tmp_path / "a", "ticks") == read_log(tmp_path / "zero", "ticks"), (
        "the controller has the truth"
    )


def drive_each_fault(folder, simulator, names, level, *flags):
    """Drives a route undisturbed, and with each fault alone at that level. Returns the run's folder."""
    [route] = read_routes(TOUR, "crossing")
    (folder / "routes").mkdir()
    for name in ("none", *names):
        variation = {f"perturb.{name}": level} if name in names else {}
        (folder / "routes" / f"{name}.xml").write_text(
            route_xml(replace(route, id=name, variation=variation))
        )
    flags = *flags, "--no-traffic", "--max-decisions=4", "--transport=direct", "--carla", simulator
    done = driveagent("run", "routes", *flags, "--out=out", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "out"


def test_level_zero_of_every_fault_gives_the_undisturbed_drive(tmp_path, simulator):
    (tmp_path / "witness.py").write_text(WITNESS)
    out = drive_each_fault(tmp_path, simulator, NAMES, "0", "--policy=witness:Witness")
    seen = {name: [line["text"] for line in read_log(out, "decisions", name)] for name in ("none", *NAMES)}
    for name in NAMES:
        assert read_log(out, "ticks", name) == read_log(out, "ticks", "none"), name
        assert seen[name] == seen["none"], name


def test_the_experts_drive_is_the_same_at_any_camera_fault(tmp_path, simulator):
    camera = {"type": "sensor.camera.rgb", "id": "nose", "z": 2, "width": 64, "height": 32, "fov": 90}
    (tmp_path / "rig.json").write_text(json.dumps([camera]))
    flags = "--policy=expert", "--pictures", "--rig=rig.json"
    out = drive_each_fault(tmp_path, simulator, CAMERA_FAULTS, "1", *flags)
    seen = {path.parts[-3]: path.read_bytes() for path in out.glob("routes/*/pictures/00030_views.jpg")}
    for name in CAMERA_FAULTS:
        assert read_log(out, "ticks", name) == read_log(out, "ticks", "none"), name
        # A freeze repeats the last image that the driver got, and the expert gets none.
        assert seen[name] != seen["none"] or name == "frame_freeze", f"{name} has not reached the camera"
    assert any("takes no camera image" in each.text for each in caveats_of(RunFolder(out)))


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ({"latency": "1,2"}, "starts with scenario., weather., perturb., run."),
        ({"run.model": "a,b"}, "cannot be varied"),
        ({"run.latency": "0,realtime"}, "in real time"),
        ({"run.decide_every": "0.5,0.33"}, "multiple of the 0.05 s tick"),
        ({"weather.fog": "0,50"}, "The weather has no 'fog'"),
        ({"weather.fog_density": "0,500"}, "from 0 to 100"),
        ({"perturb.blur": "0,2"}, "from 0 to 1"),
        ({"perturb.blur": "0..1"}, "no range"),
        ({"perturb.blur": "0,0"}, "given twice"),
        ({"scenario.walker_sped": "1,2"}, "walker_sped"),
        ({f"perturb.{name}": "0,0.5,1" for name in CAMERA_FAULTS}, "19,683 drives"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_drive(vary, cause):
    with pytest.raises(InputError, match=cause):
        checked(Settings(route_file=TOUR, routes="crossing", vary=vary))
