"""Whole drives with one planted fault each, audited with the real reader."""

import gzip
import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.harness.audit import AuditOptions, audit_run
from driveagent_ros.harness.run import run
from driveagent_ros.harness.transport import direct
from driveagent_ros.report import write_report
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.runlog.scene import ROW, read_scene

from support.chat_server import says, serving
from support.command import driveagent
from support.planted_faults import without_brakes
from support.reports import MARKUP, chromium, copy_of_run, watched_page

pytestmark = pytest.mark.slow
WALKER, WORKS, RED = "DynamicObjectCrossing", "ConstructionObstacle", "VanillaSignalizedTurnEncounterRedLight"
CYCLISTS = "HazardAtSideLane"


@pytest.fixture(scope="module")
def driven(simulator, tmp_path_factory):
    def driven(policy, routes, transport=direct, **more):
        settings = Settings(
            policy=f"support.planted_faults:{policy}",
            route_file=BUNDLED / "routes" / "scenario_types.xml",
            routes=",".join(routes),
            out=tmp_path_factory.mktemp(policy),
            **{"carla": simulator, "traffic": False, "transport": "direct", "max_decisions": 18} | more,
        )
        return RunFolder(run(settings, transport).folder)

    return driven


@pytest.fixture(scope="module")
def unseeing(driven):
    return driven("DoesNotSee", [WALKER, WORKS, RED])


def audits(folder, **options):
    return {each.log.id: each.audit for each in audit_run(folder, AuditOptions(**options))}


@pytest.mark.parametrize(
    ("policy", "routes", "more", "stage", "count"),
    [
        ("SaysStopAndGoes", [WALKER, RED], {}, "said otherwise", "plan_contradictions"),
        ("Narrator", [WORKS, RED], {"transport": without_brakes}, "not followed", "plans_not_followed"),
        ("PlansTooLate", [WALKER, CYCLISTS], {"decide_every": 0.1, "max_decisions": 80}, "too late", None),
        ("Narrator", [WORKS], {"latency": 2.0}, "too late", None),
        ("Invents", [WORKS, RED], {"stop_stuck": 6}, "invented", "false_claims"),
    ],
)
def test_a_planted_fault_is_given_its_cause(driven, policy, routes, more, stage, count):
    more = dict(more)
    found = audits(driven(policy, routes, more.pop("transport", direct), **more)).values()
    assert [{cause.stage for cause in audit.causes} for audit in found] == [{stage}] * len(routes)
    faults = ("false_claims", "plan_contradictions", "plans_not_followed")
    assert {name for audit in found for name in faults if getattr(audit.counts, name)} == {count} - {None}


def test_a_driver_that_does_not_see_is_found_out_by_the_command(unseeing):
    done = driveagent("audit", unseeing.path, "--json")
    found = json.loads(done.stdout)
    assert found["failures_by_stage"] == {"not named": 3} and found["missed_hazards"] == 3
    assert found["claims"] == found["decisions"] > found["false_claims"] > 0 == found["plan_contradictions"]
    hazards = {drive["route"]: drive["failures"][0]["hazard"] for drive in found["drives"]}
    assert (hazards[WALKER], hazards[RED]) == ("pedestrian", "red light") and found["caveats"]
    assert {drive["route"]: drive["min_ttc_s"] for drive in found["drives"]} == {
        WALKER: 0,
        WORKS: 0,
        RED: None,
    }


def test_the_page_leads_from_a_collision_to_its_cause_and_keeps_the_drivers_words_as_text(unseeing):
    audits(unseeing)
    path = unseeing.route(WALKER).folder / "audit.json"
    audit = json.loads(path.read_text())
    audit["causes"][0]["text"] += MARKUP
    for finding in audit["findings"]:
        finding["sentence"] = MARKUP
    path.write_text(json.dumps(audit))
    with chromium() as browser, watched_page(browser) as page:
        page.goto(write_report(unseeing.path).as_uri())
        expect(page.locator("#causes")).to_contain_text(f"In view, and not named 3 {WORKS}, {WALKER}, {RED}")
        expect(page.locator("#audit")).to_contain_text("3 of 3")
        page.get_by_role("link", name=WALKER).click()
        cause = page.locator(".cause")
        expect(cause).to_contain_text(MARKUP)
        expect(cause.locator(".pill")).to_have_text(
            ["in view", "not named", "not answered in time", "at fault"]
        )
        cause.click()
        expect(page.locator("#clock")).to_have_text(f"{audit['causes'][0]['frame'] / 20:.2f} s")
        expect(page.locator(".finding q").first).to_have_text(MARKUP)
        assert page.locator("#marks .finding-mark").count() > 0
        page.locator(".infraction").click()
        walker, car = (page.locator(each).bounding_box() for each in (".actor.pedestrian.hazard", "#car"))
        assert abs(walker["x"] - car["x"]) < 40 and abs(walker["y"] - car["y"]) < 40
        page.goto(f"{page.url.partition('#')[0]}#route={RED}&t=5")
        expect(page.locator("#map .light.red")).not_to_have_count(0)


def test_a_standstill_leads_to_the_green_light_that_was_sat_through(driven):
    folder = driven("NeverGoesAgain", [RED], stop_stuck=15, max_decisions=None)
    [cause] = audits(folder)[RED].causes
    scene = read_scene(folder.route(RED).folder, whole=True)
    turned = next(frame for frame, colour in scene.lights[cause.hazard_id][1:] if colour == "green")
    assert (cause.stage, cause.hazard) == ("not answered", "green light") and 0 <= cause.frame - turned <= 10


@pytest.mark.parametrize(("policy", "changes"), [("Narrator", True), ("StopsByTheClock", False)])
def test_a_counterfactual_shows_whether_the_named_cause_was_the_real_one(driven, simulator, policy, changes):
    found = audits(driven(policy, [WORKS, RED], max_decisions=12), counterfactuals=1, carla=simulator)
    for audit, words in zip(
        found.values(), ("Without the obstacle", "With the red light turned green"), strict=True
    ):
        [finding] = [each for each in audit.findings if each.kind == "counterfactual"]
        assert finding.text.startswith(words) and audit.counts.counterfactuals == 1
        assert audit.counts.plans_changed_without_cause == changes


def test_a_crash_is_a_failure_and_a_judge_that_reads_nothing_replaces_no_audit(driven):
    folder = driven("Crashes", [WALKER])
    [cause] = audits(folder)[WALKER].causes
    assert (cause.stage, cause.frame) == ("crashed", 20) and "ZeroDivisionError" in cause.text
    saved = (path := folder.route(WALKER).folder / "audit.json").read_bytes()
    with serving(says("Sorry.")) as server, pytest.raises(RunError, match="read no sentence"):
        audits(folder, judge=server.url)
    assert path.read_bytes() == saved


def test_the_scene_is_read_as_the_docs_say_and_as_far_as_a_kill_left_it(unseeing, tmp_path):
    log = unseeing.route(WALKER)
    data = (log.folder / "actors.bin.gz").read_bytes()
    rows, ego = np.frombuffer(gzip.decompress(data), ROW), read_scene(log.folder, whole=True).ego
    own = rows[rows["id"] == ego.id]
    assert own["position_cm"] / 100 == pytest.approx(
        np.array([tick.position_m for tick in log.ticks]), abs=0.006
    )
    shutil.copy(log.folder / "scene.jsonl", tmp_path)
    (tmp_path / "actors.bin.gz").write_bytes(data[: len(data) // 2])
    assert 20 < read_scene(tmp_path, whole=False).frames.max() < len(log.ticks) - 20
    with pytest.raises(InputError, match="is damaged"):
        read_scene(tmp_path, whole=True)


def test_a_run_with_no_scene_is_refused_with_the_reason(tmp_path):
    with pytest.raises(InputError, match="logged without their scenes"):
        audits(RunFolder(copy_of_run(tmp_path)))
