"""`--fail-under`, `--junit` and `--fail-on-regression`, on result files."""

import json

import pytest
from lxml import etree

from driveagent_ros.core.errors import InputError

from support.reports import MARKUP, copy_of_run, edited
from support.result_files import figures, invoked, printed, record, save, slow

REPEATABLE = {"simulator": "driveagent sim 0.1.0", "--seed": "0", "--latency": "wait"}


def drives(route, outcomes):
    """One repetition for each letter: `.` succeeds and `x` collides."""
    return [
        record(route, 0.6, rep=n, collisions_vehicle=1) if letter == "x" else record(route, rep=n)
        for n, letter in enumerate(outcomes)
    ]


@pytest.fixture
def gate(tmp_path):
    def gate(a, b, top_a=None, top_b=None):
        paths = save(tmp_path / "a.json", a, **top_a or {}), save(tmp_path / "b.json", b, **top_b or {})
        assert invoked("compare", *paths).exit_code == 0
        done = invoked("compare", *paths, "--fail-on-regression", "--json")
        assert json.loads(done.stdout)["paired"] and done.stderr.count("\n") == 1
        return done.exit_code, done.stderr

    return gate


def junit(tmp_path, *arguments):
    printed("score", *arguments, "--junit", path := tmp_path / "new" / "junit.xml")
    [suite] = root = etree.parse(path).getroot()
    counts = [len(suite.findall(each)) for each in ("testcase", "testcase/failure", "testcase/error")]
    for element in (root, suite):
        assert [int(element.get(name)) for name in ("tests", "failures", "errors")] == counts
    cases = {case.get("name"): case for case in suite.iter("testcase")}
    assert len(cases) == counts[0]
    return suite, cases


@pytest.mark.parametrize(
    ("completion", "least", "status", "said"),
    [
        (80, 80, 0, "passed: The driving score 80.00 is not under --fail-under 80."),
        (80, 80.01, 3, "failed: The driving score 80.00 is under --fail-under 80.01."),
        (79.999, 80, 3, "score 79.999 is under"),
        (0, 0, 0, "passed"),
    ],
)
def test_fail_under_says_why_and_leaves_stdout_to_json(tmp_path, completion, least, status, said):
    path = save(tmp_path / "r.json", [record(0, completion=completion)])
    done = invoked("score", path, "--fail-under", least, "--json")
    assert (done.exit_code, json.loads(done.stdout)["scored"]) == (status, 1) and said in done.stderr


@pytest.mark.parametrize("least", [0, 10, 99])
def test_a_missing_route_is_a_fault_whatever_the_bar(tmp_path, least):
    path = save(tmp_path / "r.json", [record(0)], planned=2)
    done = invoked("score", path, "--fail-under", least)
    assert done.exit_code == 1 and "1 of 2 drive(s) have no score" in done.stderr
    assert invoked("score", path).exit_code == 0


@pytest.mark.parametrize("least", ["nan", "inf", "-1", "100.5"])
def test_a_bar_that_is_no_score_is_refused(tmp_path, least):
    with pytest.raises(InputError, match="from 0 to 100"):
        invoked("score", save(tmp_path / "r.json", [record(0)]), "--fail-under", least)


def test_junit_refuses_a_path_that_it_cannot_or_must_not_write(tmp_path):
    results = save(tmp_path / "r.json", [record(0)])
    (routes := tmp_path / "routes.xml").write_text("<routes/>")
    (tmp_path / "folder.xml").mkdir()
    for path, cause in {
        results: "must end in .xml",
        routes: "never overwritten",
        tmp_path / "folder.xml": "never overwritten",
        results / "below" / "junit.xml": "Not a directory",
        tmp_path / f"{'long' * 99}.xml": "too long",
    }.items():
        with pytest.raises(InputError, match=cause):
            invoked("score", results, "--junit", path)
    assert routes.read_text() == "<routes/>"


def test_a_command_that_fails_leaves_no_earlier_report_to_be_published(tmp_path):
    path = tmp_path / "junit.xml"
    printed("score", save(tmp_path / "r.json", [record(0)]), "--junit", path)
    with pytest.raises(InputError):
        invoked("score", tmp_path / "absent.json", "--junit", path)
    assert not path.exists()


def test_junit_has_a_case_for_each_planned_drive(tmp_path):
    records = [
        record("clean", min_speed_infractions=[slow(50)]),
        record("hit", 0.252, collisions_vehicle=["One", "Two"], red_light=1),
        record("stuck", completion=40),
        record("crash", completion=5, status="Failed - Simulation crashed"),
    ]
    suite, cases = junit(tmp_path, path := save(tmp_path / "r.json", records, planned=5))
    assert {name: [child.tag for child in case][:-1] for name, case in cases.items()} == {
        "Route clean": [],
        "Route hit": ["failure"],
        "Route stuck": ["failure"],
        "Route crash": ["error"],
        "Unnamed drive 1": ["error"],
    }
    failure = cases["Route hit"].find("failure")
    assert failure.get("message") == "Completed, 2 collisions_vehicle, 1 red_light; score 25.20"
    assert "collisions_vehicle: One\ncollisions_vehicle: Two" in failure.text
    assert "Agent got blocked" in cases["Route stuck"].find("failure").get("message")
    caveats = figures("score", path)["caveats"]
    assert caveats and suite.xpath("properties/*[starts-with(@name, 'caveat')]/@value") == caveats
    assert all(text in each.findtext("system-out") for text in caveats for each in (suite, *cases.values()))


def test_junit_names_a_runs_missing_drives_and_their_faults(tmp_path):
    run = copy_of_run(tmp_path)
    with edited(run / "run.json") as manifest:
        manifest |= {"repetitions": 2, "unscored": [{"route": "never", "repetition": 1, "cause": "It hung"}]}
    _, cases = junit(tmp_path, run)
    assert len(cases) == 6 and cases["Route crossing"].find("failure").get("type") == "collisions_pedestrian"
    assert cases["Route never, repetition 1"].findtext("error") == "It hung"
    assert "do not say why" in cases["Route crossing, repetition 1"].findtext("error")


def test_text_stays_text_in_junit(tmp_path):
    text = f"{MARKUP}]]></failure>\x00\x1b[31m\x85\uffff[[ATTACHMENT|notes.txt]]"
    shown = f"{MARKUP}]]></failure>\\x00\\x1b[31m\\x85\\uffff[ [ATTACHMENT|notes.txt]]"
    records = [record(text, 0.7, red_light=[text], status=f"Failed {text}")]
    suite, cases = junit(tmp_path, save(tmp_path / "r.json", records, caveats=[text]))
    failure = cases[f"Route {shown}"].find("failure")
    assert shown in failure.text and shown in failure.get("message") and shown in suite.findtext("system-out")
    assert not list(suite.iter("script", "img"))


def test_junit_of_a_public_run_fails_the_routes_that_did_not_succeed(public_data, tmp_path):
    path = public_data / "results" / "b2d_pdm_lite_merged.json"
    suite, cases = junit(tmp_path, path)
    assert (len(cases), int(suite.get("failures"))) == (220, 220 - figures("score", path)["successes"])


def test_one_new_collision_fails_the_gate_although_the_mean_has_risen(gate):
    others = range(1, 30)
    status, said = gate(
        [record(0), *(record(n, completion=50) for n in others)], [*drives(0, "x"), *map(record, others)]
    )
    assert status == 3
    assert "Route 0 went from 100.00 to 60.00, and no longer succeeds (new: collisions_vehicle)." in said


@pytest.mark.parametrize(("completion", "status"), [(60, 0), (50, 0), (49.1, 0), (48.9, 3)])
def test_a_route_that_already_failed_may_lose_up_to_a_point(gate, completion, status):
    assert gate([record(0, completion=50)], [record(0, completion=completion)])[0] == status


def test_small_losses_on_every_route_add_up_to_a_regression(gate):
    status, said = gate(*([record(n, completion=percent) for n in range(9)] for percent in (50, 49.5)))
    assert status == 3 and "The driving score fell from 50.00 to 49.50" in said


@pytest.mark.parametrize(
    ("a", "b", "if_repeatable", "if_noisy"),
    [
        ("...", "xxx", 3, 3),
        ("...", ".x.", 3, 0),
        (".x.", "x..", 0, 0),
        (".x.", "...", 0, 0),
        (".x.", "x", 3, 0),
        (".", ".xx", 0, 0),
        ("." * 12, ".x" * 6, 3, 3),
    ],
)
def test_a_loss_on_some_repetitions_counts_if_it_repeats_or_chance_cannot_explain_it(
    gate, a, b, if_repeatable, if_noisy
):
    top = {"conditions": REPEATABLE}
    assert gate(drives(0, a), drives(0, b), top, top)[0] == if_repeatable
    assert gate(drives(0, a), drives(0, b))[0] == if_noisy


@pytest.mark.parametrize(
    "change",
    [{"--seed": "7"}, {"--latency": "measured"}, {"simulator": "CARLA 0.9.15"}, {"model server": "a URL"}],
)
def test_what_makes_a_run_noisy(gate, change):
    tops = {"conditions": REPEATABLE}, {"conditions": REPEATABLE | change}
    status, said = gate(drives(0, "..."), drives(0, ".x."), *tops)
    assert status == 0 and "within the noise of the repetitions: 0." in said


def test_no_missing_route_lets_the_comparison_pass(gate):
    both, one, two = [record(0), record(1)], [record(0)], {"planned": 2}
    assert gate(both, one, None, two)[0] == gate(one, both, two)[0] == gate(one, one, two, two)[0] == 1
    status, said = gate(both, drives(0, "x"), None, two)
    assert status == 1 and "1 of B's 2 drive(s) have no score" in said
    for b in (one, [record(0), record(1, length_m=900)]):
        assert gate(both, b) == (3, "Gate failed: B did not drive these routes of A: 1.\n")
    assert gate(one, both)[0] == 0
