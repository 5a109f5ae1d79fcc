"""What `write_report` makes of a run folder, read without a browser."""

import json
import shutil
import subprocess
import sys

import pytest
from lxml import html

from driveagent_ros.core.errors import InputError
from driveagent_ros.report import write_report
from driveagent_ros.report.reasoning import sections
from driveagent_ros.runlog.paths import route_dir

from support.reports import copy_of_run, edited


@pytest.fixture
def run(tmp_path):
    return copy_of_run(tmp_path)


def shown(run, element_id="overview"):
    page = html.fromstring(write_report(run).read_text(encoding="utf-8"))
    return " ".join(" ".join(page.get_element_by_id(element_id).itertext()).split())


def replay(run, route_id):
    write_report(run)
    script = (run / "routes" / route_id / "report.js").read_text()
    return json.loads(script[script.index("{") : script.rindex("}") + 1])


def test_a_format_1_folder_opens_and_its_missing_routes_count_as_zero(run):
    assert shown(run, "mean-score_composed") == "Driving score 16.7 Mean of 3 planned"
    assert shown(run, "mean-score_route") == "Route completion 33.3 % Mean of 3 planned"
    assert shown(run, "mean-score_penalty").startswith("Infraction penalty 0.50 Mean of 1 scored")
    assert shown(run, "tally") == "Routes scored 1 of 3 planned 2 missing, counted as zero"
    assert "interrupted Unfinished – – – Gridford never Not started" in shown(run, "routes")  # noqa: RUF001
    assert f"Collision with a pedestrian 1 1 {1 / 0.036118:.2f}" in shown(run, "kinds")
    assert "In tool mode 20.0 % With a valid plan 80.0 %" in shown(run, "thinking")
    assert "Simulator, with cameras 5.4 s" in shown(run, "time")


def test_completion_is_not_success(run):
    assert shown(run, "success").startswith("Success rate 0.0 %")
    with edited(run / "results.json") as results:
        results["_checkpoint"]["records"][0]["infractions"]["collisions_pedestrian"] = []
    assert shown(run, "success").startswith("Success rate 33.3 %")


def test_what_qualifies_the_scores_is_shown_only_when_it_applies(run):
    with edited(run / "run.json") as stored:
        stored["tools"][0]["problem"] = "Its weights are missing."
        stored["settings"]["blank_images"] = True
        caveats = [
            "These are not CARLA scores",
            f"(read simulator truth): {', '.join(stored['privileged'])}.",
            "There is no background traffic.",
            f"{stored['tools'][0]['name']} is not offered to the model. Its weights are missing.",
            "Blank images",
            "came into force 0.3 s after",
        ]
    page = shown(run)
    assert [caveat for caveat in caveats if caveat not in page] == []
    with edited(run / "run.json") as stored:
        stored.update(
            simulator="CARLA 0.9.16", privileged=[], departures=[], tools=[], latency="wait", settings={}
        )
    page = shown(run)
    assert [caveat for caveat in caveats if caveat in page] == []
    assert "The world waited for every decision" in page


def test_scores_and_kinds_of_another_rule_set_come_from_the_data(run):
    with edited(run / "results.json") as results:
        record = results["_checkpoint"]["records"][0]
        record["scores"]["score_comfort"] = 0.25
        record["infractions"] = {"wrong_way": ["Once", "Twice"]}
    assert shown(run, "mean-score_comfort") == "Comfort 0.25 Mean of 1 scored"
    assert "Wrong way 2 1" in shown(run, "kinds")
    assert replay(run, "crossing")["untimed"] == [["Wrong way", ["Once", "Twice"]]]


def test_a_plan_that_starts_on_the_tick_of_an_infraction_is_not_blamed(run):
    with edited(run / "routes/crossing/ticks.jsonl") as ticks:
        for tick in ticks:
            tick["plan_frame"] = tick["frame"] // 40 * 40
    data = replay(run, "crossing")
    assert data["ticks"]["decision"][119:121] == [2, 3]
    assert data["incidents"][0]["tick"] == 119


def test_an_infraction_after_the_last_tick_goes_to_the_last_tick(run):
    with edited(run / "routes/crossing/route.json") as ending:
        ending["incidents"][0]["time_s"] = 6.8
    data = replay(run, "crossing")
    assert data["ticks"]["time_s"][data["incidents"][0]["tick"]] == data["ticks"]["time_s"][-1] == 6.75


def test_a_killed_route_loses_only_its_torn_line(run):
    for name in ("ticks.jsonl", "decisions.jsonl"):
        with (run / "routes/interrupted" / name).open("ab") as log:
            log.write(b'{"frame": 4, "text": "\xc3')
    data = replay(run, "interrupted")
    assert (len(data["ticks"]["time_s"]), len(data["decisions"])) == (4, 1)


def test_a_kill_before_results_json_loses_no_score(run):
    (run / "results.json").unlink()
    assert "16.7" in shown(run, "mean-score_composed")


def test_a_run_with_no_scored_route_has_a_report(run):
    shutil.rmtree(run / "routes/crossing")
    for path in (run / "routes/interrupted").glob("*.json*"):
        path.unlink()
    assert "0 of 3 planned" in shown(run, "tally")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("run.json", b'"format_version": 1', b'"format_version": 2', "run.json has format version 2"),
        ("run.json", b'"routes": [', b'"rootes": [', "run.json is damaged: routes is missing"),
        ("run.json", b"{", b"\xff", "run.json is damaged: it is not JSON"),
        ("results.json", b"_checkpoint", b"x", "results.json is damaged: _checkpoint is missing"),
        ("routes/crossing/route.json", b'"format_version": 1', b'"format_version": 7', "format version 7"),
        ("routes/crossing/route.json", b'"score_route": 100.0', b'"score_route": NaN', "score_route"),
        ("routes/crossing/map.json", b'"lanes"', b"", "map.json is damaged"),
        ("routes/crossing/ticks.jsonl", b'{"frame": 2,', b"", "ticks.jsonl, line 3, is damaged"),
        ("routes/interrupted/ticks.jsonl", b"\n", b"\n[]\n", "line 2, is damaged: it is not a JSON object"),
        ("routes/crossing/decisions.jsonl", b'"pictures/', b'"../../', "line 1, is damaged: views cannot be"),
    ],
)
def test_a_damaged_file_is_named_and_the_old_report_is_kept(run, name, old, new, message):
    before = write_report(run).read_bytes()
    (run / name).write_bytes((run / name).read_bytes().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        write_report(run)
    assert (run / "report.html").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "why"),
    [("routes", "it has no run.json"), ("run.json", "it is a file"), ("x", "it does not exist")],
)
def test_what_is_no_run_folder_is_refused(run, name, why):
    with pytest.raises(InputError, match=f"is not a run folder: {why}"):
        write_report(run / name)


def test_the_command_prints_the_page_or_exits_2(run):
    def report(folder):
        command = [sys.executable, "-m", "driveagent_ros", "report", folder]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    assert report(run).stdout == f"{run / 'report.html'}\n"
    (run / "routes/crossing/ticks.jsonl").unlink()
    refused = report(run)
    assert refused.returncode == 2
    assert refused.stderr.startswith(f"Error: Cannot read the file {run}/routes/crossing/ticks.jsonl")


def test_every_route_id_gets_a_folder_of_its_own_inside_the_run(tmp_path):
    ids = ["1", "", ".", "..", "%2E.", "../x", "a/b", "a%2Fb", "é" * 300, "é" * 301, "/etc"]
    for route_id in ids:
        route_dir(tmp_path, route_id).mkdir(parents=True)
    assert len(list((tmp_path / "routes").iterdir())) == len(ids)
    assert (tmp_path / "routes" / "1").is_dir()


def test_an_answer_is_cut_at_the_dialects_tags_and_no_others():
    answer = (
        "<think_tool><description>A <b>car</b>.<call_tool>x</call_tool> It is near.</description>"
        "<call_tool>y</call_tool><reasoning>1 < 2</reasoning></think_tool><meta actions>['a']</meta actions>"
    )
    assert sections(answer) == [
        ("description", "A <b>car</b>.", 0),
        ("", "It is near.", 1),
        ("reasoning", "1 < 2", 2),
    ]
    assert sections("Just words <call_tool>cut sh") == [("", "Just words", 0)]
