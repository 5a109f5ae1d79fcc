"""Whatever bears on a score shows wherever the score does."""

import csv
import shutil

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.harness.checks import DEFAULT_ROUTES, checked
from driveagent_ros.harness.run import run, supervise
from driveagent_ros.report import write_report
from driveagent_ros.runlog.reader import RunFolder

from support.command import TOUR, drive, driveagent, read_json
from support.faulty_server import faulty_server
from support.reports import copy_of_run, edited
from support.result_files import figures, printed, record, save

PLAN = f"<meta actions>{['Accelerate, {0}'] * 4}</meta actions>"
UNREAD = "1 of 4 decision(s) gave no readable plan"
SHORT = {"route_file": TOUR, "traffic": False, "transport": "direct", "max_decisions": 4}


@pytest.fixture(scope="module")
def runs(simulator, tmp_path_factory):
    """Three models that mean the same, of which one is unreadable once, and two shards of a blind policy."""
    folder = tmp_path_factory.mktemp("runs")
    third = {
        "clean": PLAN.format("Straight"),
        "wordy": PLAN.format("Go Straight"),
        "vague": "Onwards, I think.",
    }
    with faulty_server() as server:
        for name, answer in third.items():
            out, served = folder / name, {"model": server.url, "mode": "text", "dialect": "repository"}

            def reply(_messages, out=out, answer=answer):
                made = sum(len(log.read_text().splitlines()) for log in out.glob("routes/*/decisions.jsonl"))
                return answer if made == 2 else third["clean"]

            server.reply = reply
            run(Settings(**SHORT, **served, small_views=True, routes="straight", carla=simulator, out=out))
    for route in ("straight", "avenue"):
        run(Settings(**SHORT, routes=route, policy="blind", carla=simulator, out=folder / route))
    return folder


def test_another_spelling_of_the_same_plan_gives_the_same_drive(runs):
    ticks = {
        name: (runs / name / "routes/straight/ticks.jsonl").read_text()
        for name in ("clean", "wordy", "vague")
    }
    assert ticks["clean"] == ticks["wordy"] != ticks["vague"]


def test_one_list_shows_in_the_results_score_compare_tables_and_report(runs, tmp_path):
    vague, table = runs / "vague", tmp_path / "table.csv"
    caveats = read_json(vague / "results.json")["caveats"]
    for words in (UNREAD, "braked by fallback on 10 of 40 ticks", "driveagent sim", "no background traffic"):
        assert sum(words in caveat for caveat in caveats) == 1
    alone = shutil.copy(vague / "results.json", tmp_path / "copy.json")
    assert (
        figures("score", vague)["caveats"][: len(caveats)]
        == caveats
        == figures("score", alone)["caveats"][: len(caveats)]
    )
    assert (
        UNREAD in printed("score", vague, "--table", table) and UNREAD in (vague / "report.html").read_text()
    )
    assert UNREAD in next(csv.DictReader(table.open(encoding="utf-8-sig")))["caveats"]
    assert f"B: {UNREAD}" in printed("compare", runs / "clean", vague, "--table", table)
    assert UNREAD in table.read_text() and UNREAD not in printed("score", runs / "clean")


def test_score_joins_shards_and_refuses_to_mix_policies_even_in_copied_files(runs, tmp_path):
    assert figures("score", runs / "straight", runs / "avenue")["scored"] == 2
    for name in ("clean", "avenue"):
        shutil.copy(runs / name / "results.json", tmp_path / f"{name}.json")
    for sources in ([runs / "clean", runs / "avenue"], [tmp_path]):
        with pytest.raises(
            InputError, match=r"not parts of one run.* policy \((vlm and blind|blind and vlm)\)"
        ):
            figures("score", *sources)


def test_a_route_that_has_changed_under_the_same_id_is_not_mixed_or_compared_silently(simulator, tmp_path):
    quick = {"policy": "blind", "transport": "direct", "carla": simulator, "max_decisions": 1}
    runs = tmp_path / "one", tmp_path / "two"
    for count, out in enumerate(runs, start=1):
        run(Settings(route_file=with_scenarios(tmp_path / "r.xml", *[True] * count), **quick, out=out))
    with pytest.raises(InputError, match=r"not parts of one run.*route demo"):
        figures("score", *runs, "--duplicates", "repetitions")
    assert "route demo" in figures("compare", *runs)["caveats"][0]


def test_compare_names_the_settings_that_differ(runs):
    found = figures("compare", runs / "clean", runs / "straight")
    assert found["differences"]["--mode"] == {"a": "text", "b": "adaptive"}
    assert "policy (vlm and blind)" in found["caveats"][0]
    assert figures("compare", runs / "clean", runs / "wordy")["differences"] == {}


def test_compare_gives_an_unfinished_shard_the_score_that_score_gives(public_data, tmp_path):
    full, shard = (
        public_data / "results" / f"b2d_{name}.json" for name in ("pdm_lite_merged", "tfpp_shard6")
    )
    shard = save(tmp_path / "shard.json", read_json(shard)["_checkpoint"]["records"][:10], planned=27)
    found = figures("compare", full, shard)
    assert (
        found["driving_score"]["b"]
        == figures("score", shard)["driving_score"]
        == pytest.approx(27.1, abs=0.05)
    )
    assert found["driving_score"]["interval"] is None and not found["is_conclusive"]
    assert "B planned 17 more route(s)" in " ".join(found["caveats"])


def test_routes_with_no_score_settle_no_comparison(tmp_path):
    a = save(tmp_path / "a.json", [record(n) for n in range(9)])
    b = save(tmp_path / "b.json", [record(0)], planned=9)
    assert "does not show which drives better" in printed("compare", a, b)
    assert "higher driving score" not in printed("compare", a, b)


def test_the_rules_of_a_file_with_no_result_are_unknown(tmp_path):
    found = figures("score", path := save(tmp_path / "results.json", [], planned=3))
    assert (found["rules"], found["missing"]) == ("unknown", 3) and "bench2drive" not in printed(
        "score", path
    ).lower()


@pytest.mark.parametrize(
    "note",
    [
        "3 decision(s) braked: the model server at http://gpu:8000/v1 cannot be reached.",
        "DynamicObjectCrossing_1 did not take place: there is no room beside the road.",
    ],
)
def test_a_stored_route_that_a_fault_spoilt_has_no_score_and_still_opens(tmp_path, note):
    folder = copy_of_run(tmp_path)
    assert figures("score", folder)["scored"] == 1
    with edited(folder / "routes" / "crossing" / "route.json") as ending:
        ending["notes"] = [note]
    found = figures("score", folder)
    assert found["scored"] == 0 and f"Route crossing: No score. {note}" in found["caveats"]
    write_report(folder)
    assert "Agent collided" in (folder / "routes" / "crossing" / "report.js").read_text()


def with_scenarios(path, *scenarios):
    """The demo route, with these types at its trigger or, for None, one that is off the route."""
    text = DEFAULT_ROUTES.read_text()
    start, end = text.index("<scenario "), text.index("</scenario>") + len("</scenario>")
    lost = (
        '<scenario name="Lost" type="HardBreakRoute"><trigger_point x="900" y="9" z="0" yaw="0"/></scenario>'
    )
    path.write_text(
        text[:start] + "".join(text[start:end] if kept else lost for kept in scenarios) + text[end:]
    )
    return path


def test_a_route_names_a_scenario_that_it_skips_and_has_no_score_if_it_loses_all(simulator, tmp_path):
    quick = {"policy": "blind", "transport": "direct", "carla": simulator}
    some = supervise(
        Settings(
            route_file=with_scenarios(tmp_path / "some.xml", True, False), **quick, out=tmp_path / "some"
        )
    )
    results = read_json(some.folder / "results.json")
    assert results["_checkpoint"]["progress"] == [1, 1] and results["eligible"]
    assert [caveat for caveat in figures("score", some.folder)["caveats"] if "Lost" in caveat]
    # In this process nothing checks before the drive, so the drive itself must tell.
    none = run(
        Settings(
            route_file=with_scenarios(tmp_path / "none.xml", False),
            **quick,
            max_decisions=1,
            out=tmp_path / "none",
        )
    )
    assert not none.records and "None of its scenarios can be staged" in none.unscored[0]


def test_a_scenario_whose_town_lacks_its_light_gives_no_score(public_data, simulator, tmp_path):
    route = public_data / "routes" / "bench2drive220.xml", "--routes", 26950, "--maps", public_data / "maps"
    done = driveagent(
        "run", *route, "--policy", "blind", "--transport", "direct", "--carla", simulator, "--out", tmp_path
    )
    assert done.returncode == 1 and "its junction has no traffic lights" in done.stdout
    found = figures("score", tmp_path)
    assert (found["scored"], found["missing_routes"]) == (0, ["26950"]) and not any(
        found["ability_routes"].values()
    )
    assert not any(tmp_path.glob("routes/*/ticks.jsonl"))


def test_the_rules_follow_the_route_file_and_a_1_0_route_with_no_scenarios_says_so(
    public_data, simulator, tmp_path
):
    route = public_data / "routes" / "longest6_v1.xml", "--routes", 0, "--maps", public_data / "maps"
    quick = (
        "--policy",
        "blind",
        "--transport",
        "direct",
        "--max-decisions",
        1,
        "--no-traffic",
        "--carla",
        simulator,
    )
    said = drive(tmp_path, *route, *quick)
    assert "Rules longest6" in said and "have no scenarios, since --scenarios was not given" in said
    assert checked(Settings(route_file=BUNDLED / "routes" / "scenario_types.xml"))[0].rules == "bench2drive"


def test_caveats_give_the_values_that_were_driven_and_not_the_overridden_flags(simulator, tmp_path):
    flags = {"perturb": {"speed_noise": 0.9, "blur": 0.5, "glare": 0.1}, "latency": "measured"}
    vary = {"perturb.speed_noise": "0,0.2", "perturb.blur": "0", "run.latency": "0.5", "run.traffic": "true"}
    settings = SHORT | flags | {"max_decisions": 1, "vary": vary, "routes": "straight", "policy": "blind"}
    store = run(Settings(**settings, carla=simulator, out=tmp_path / "run"))
    said = " ".join(each.text for each in store.caveats)
    assert "on a scale of 0 to 1: glare 0.1, speed_noise 0 to 0.2 by route." in said
    assert "measured" not in said and "no background traffic" not in said
    assert RunFolder(store.folder).run.in_force("latency") == [0.5]
