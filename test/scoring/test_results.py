"""`results.json` against files that the official evaluator wrote."""

import json
import re
from datetime import datetime

import pytest

from driveagent_ros.scoring.criteria.evaluator import RouteResult
from driveagent_ros.scoring.criteria.infractions import Infraction
from driveagent_ros.scoring.results import is_success, results_file, route_record
from driveagent_ros.scoring.rules import RULES


def real(public_data, name):
    return json.loads((public_data / "results" / name).read_text())


def verdict_of(record):
    infractions = []
    for kind, messages in record["infractions"].items():
        for message in messages:
            percent = float(re.search(r"\(([\d.]+)%", message)[1]) if kind == "outside_route_lanes" else 0
            infractions.append(Infraction(kind, message, 0, percent / 100))
    completion_percent, length_m = record["scores"]["score_route"], record["meta"]["route_length"]
    return RouteResult(record["status"], completion_percent, tuple(infractions), length_m, 4000)


def shape(value):
    """The keys of nested objects, in order."""
    return [(key, shape(item)) for key, item in value.items()] if isinstance(value, dict) else None


@pytest.mark.parametrize("name", ["b2d_tfpp_shard6.json", "b2d_blue_longest6_route02.json"])
def test_a_real_file_is_rebuilt_from_its_records(public_data, name):
    theirs = real(public_data, name)
    records = theirs["_checkpoint"]["records"]
    ours = json.loads(json.dumps(results_file(records, len(records), theirs["sensors"], True)))
    assert shape(ours) == shape(theirs)
    ours_meta, their_meta = (file["_checkpoint"]["global_record"].pop("meta") for file in (ours, theirs))
    assert ours == theirs
    assert ours_meta.pop("exceptions") == their_meta.pop("exceptions")
    assert ours_meta == pytest.approx(their_meta)


def test_a_record_is_written_as_the_official_one(public_data):
    records = real(public_data, "b2d_tfpp_shard6.json")["_checkpoint"]["records"]
    theirs = next(record for record in records if record["status"] == "Failed - TickRuntime")
    ours = route_record(
        theirs["index"],
        theirs["route_id"].split("_")[1],
        theirs["town_name"],
        theirs["scenario_name"],
        verdict_of(theirs),
        datetime.strptime(f"2024_{theirs['save_name'][-14:]}", "%Y_%m_%d_%H_%M_%S"),
        theirs["meta"]["duration_system"],
    )
    assert shape(ours) == shape(theirs)
    assert ours["save_name"] == theirs["save_name"].replace(f"_{theirs['weather_id']}_", "_None_", 1)
    assert ours["scores"] == pytest.approx(theirs["scores"], abs=0.005)
    own = dict.fromkeys(["save_name", "weather_id", "scores"])
    assert ours | own == theirs | own


def test_scores_and_successes_of_220_real_routes_follow_from_their_infractions(public_data):
    theirs = real(public_data, "b2d_blue_merged_run1.json")
    records = theirs["_checkpoint"]["records"]
    scores = [record["scores"]["score_composed"] for record in records]
    # The messages give the share driven outside lanes to two decimals only.
    assert [verdict_of(record).score for record in records] == pytest.approx(scores, abs=0.005)
    assert sum(map(is_success, records)) / len(records) == pytest.approx(theirs["success rate"])


@pytest.mark.parametrize(
    ("planned", "by_the_rules", "status", "eligible"),
    [(1, True, "Finished", True), (1, False, "Finished", False), (2, True, "Started", False)],
)
def test_only_a_whole_run_by_the_rules_is_eligible(planned, by_the_rules, status, eligible):
    record = route_record(
        0,
        "a",
        "Gridford",
        "",
        RouteResult("Failed - Agent got blocked", 0.0, (), 90.0, 1201),
        datetime.now(),
        1,
    )
    file = results_file([record], planned, [], by_the_rules)
    assert (file["entry_status"], file["eligible"]) == (status, eligible)
    assert file["_checkpoint"]["progress"] == [1, planned]
    assert bool(file["_checkpoint"]["global_record"]) == bool(file["values"]) == (planned == 1)


def test_a_real_1_0_file_is_rebuilt_from_its_records(public_data):
    theirs = real(public_data, "lb1_transfuser_sample.json")
    records = theirs["_checkpoint"]["records"]
    ours = json.loads(
        json.dumps(results_file(records, 60, theirs["sensors"], True, RULES["leaderboard-1.0"]))
    )
    our_total, their_total = (file["_checkpoint"].pop("global_record") for file in (ours, theirs))
    assert ours.pop("values")[:3] == theirs.pop("values")[:3]
    assert ours == theirs
    assert our_total["scores"] == pytest.approx(their_total["scores"])
    assert our_total["meta"]["exceptions"] == their_total["meta"]["exceptions"]
    # The release that wrote this file took percent for a share.
    rates = {kind: 100 * rate for kind, rate in their_total["infractions"].items()}
    assert our_total["infractions"] == pytest.approx(rates)
