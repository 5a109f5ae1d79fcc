"""`driveagent score`."""

import csv
import json
import math

import numpy as np
import openpyxl
import pytest
from pytest import approx

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.scoring.analysis.comfort import Motion, comfort_percent

from support.result_files import figures, off_lane, printed, record, save, slow

CRASHED = "Failed - Simulation crashed"


def score(*arguments):
    return figures("score", *arguments)


def counts(found):
    return found["planned"], found["scored"], found["missing"], approx(found["driving_score"])


@pytest.fixture
def file(tmp_path):
    """Saves records under the next free name."""
    return lambda *records, **options: save(
        tmp_path / f"{len(list(tmp_path.iterdir()))}.json", list(records), **options
    )


class TestPublicFiles:
    @pytest.mark.parametrize(
        ("name", "rules", "routes", "driving_score"),
        [
            ("b2d_pdm_lite_merged", "bench2drive", 220, 97.015796),
            ("b2d_blue_merged_run1", "bench2drive", 220, 90.439581),
            ("b2d_tfpp_shard6", "bench2drive", 27, 73.989037),
            ("b2d_blue_longest6_route02", "bench2drive", 1, 14.77),
            ("lb1_transfuser_autopilot_longest6", "longest6", 36, 74.487),
            ("lb1_transfuser_sample", "leaderboard-1.0", 60, 50.754),
        ],
    )
    def test_each_gives_its_own_score(self, public_data, name, rules, routes, driving_score):
        found = score(public_data / "results" / f"{name}.json")
        assert (found["rules"], found["planned"], found["scored"]) == (rules, routes, routes)
        assert found["driving_score"] == approx(driving_score, abs=5e-4)
        assert not any("does not follow" in note for note in found["notes"])

    def test_pdm_lite_gives_its_published_figures(self, public_data):
        found = score(public_data / "results" / "b2d_pdm_lite_merged.json")
        assert (found["success_rate"], found["efficiency"]) == approx((92.27, 250.04), abs=0.005)
        assert list(found["abilities"].values()) == approx([93.33, 88.75, 98.33, 90, None, None], abs=0.005)
        assert found["traffic_signs"]["bounds_0.0.3"] == approx([93.16, 93.68], abs=0.005)

    def test_rates_match_a_2_x_evaluators(self, public_data):
        path = public_data / "results" / "b2d_tfpp_shard6.json"
        theirs, found = json.loads(path.read_text())["_checkpoint"]["global_record"], score(path)
        ours = found["infractions_per_km"] | {"outside_route_lanes": found["off_lane_km"]}
        assert ours == approx({kind: theirs["infractions"][kind] for kind in ours}, abs=5e-4)

    def test_the_rates_of_1_0_are_given_under_their_own_name(self, public_data):
        path = public_data / "results" / "lb1_transfuser_sample.json"
        theirs, found = json.loads(path.read_text())["_checkpoint"]["global_record"], score(path)
        # This file is from a release that also took percent for a share.
        summed = {kind: rate / 100 for kind, rate in found["sum_of_route_rates_as_in_1.0"].items()}
        assert summed == approx(theirs["infractions"])
        assert found["infractions_per_km"]["red_light"] == approx(33 / 5.649, abs=0.001)


class TestPlanned:
    def test_a_partial_run_counts_the_rest_as_zero(self, file):
        path = file(record(1), record(2, 0.7, red_light=1), planned=4, entry_status="Started")
        found = score(path)
        assert counts(found) == (4, 2, 2, 42.5)
        assert (found["success_rate"], found["route_completion"], found["completed"]) == (25, 50, 2)
        assert "4 planned, 2 scored, 2 missing" in printed("score", path)
        assert counts(score(path, "--planned", 10)) == (10, 2, 8, 17)

    def test_shards_add_up_also_as_a_folder(self, file, tmp_path):
        shards = file(record(1), planned=2), file(record(2), record(3)), file(planned=4)
        (tmp_path / "merged_ability.json").write_text('{"mean": 0.5}')
        assert counts(score(*shards)) == counts(score(tmp_path)) == (8, 3, 5, 37.5)

    def test_a_merged_file_stands_for_220_routes_whatever_it_averaged_over(self, tmp_path):
        path = tmp_path / "merged.json"
        records = [record(n) for n in range(110)]
        path.write_text(json.dumps({"_checkpoint": {"records": records}, "driving score": 100.0}))
        found = score(path)
        assert counts(found) == (220, 110, 110, 50)
        assert "The file itself states a driving score of 100.00." in found["notes"]
        assert counts(score(path, save(tmp_path / "retry.json", [record(200)])))[:2] == (220, 111)

    def test_a_route_still_under_way_or_lost_to_the_simulator_is_missing(self, file):
        found = score(file(record(1, 0, 0, status="Started"), record(2, completion=40, status=CRASHED)))
        assert counts(found) == (2, 0, 2, 0) and found["missing_routes"] == ["1", "2"]
        assert "The simulator failed, so these have no score: 2." in found["caveats"]

    @pytest.mark.parametrize("text", ["", "\n", "{}", '{"_checkpoint": {"progress": [], "records": []}}'])
    def test_an_empty_file_needs_the_number_planned(self, file, tmp_path, text):
        shard, empty = file(record(1)), tmp_path / "empty.json"
        empty.write_text(text)
        with pytest.raises(InputError, match=r"empty\.json: empty.*--planned"):
            score(shard, empty)
        assert counts(score(shard, empty, "--planned", 2)) == (2, 1, 1, 50)
        assert "3 planned, 0 scored, 3 missing" in printed("score", empty, "--planned", 3)

    @pytest.mark.parametrize(("planned", "message"), [(1, "fewer than the 2 routes"), (0, "cannot be 0")])
    def test_too_few_planned_is_refused(self, file, planned, message):
        with pytest.raises(InputError, match=message):
            score(file(record(1), record(2)), "--planned", planned)

    @pytest.mark.parametrize("schema", ["1.0", "2.x"])
    def test_repetitions_each_count_and_give_a_spread(self, file, schema):
        drives = [(1, 100, 0), (1, 60, 1), (2, 80, 0), (2, 80, 1)]
        found = score(file(*(record(n, 1, done, schema, rep=rep) for n, done, rep in drives)))
        assert counts(found) == (4, 4, 0, 80)
        assert found["repetitions"] == {
            "driving_scores": [90, 70],
            "standard_deviation": approx(200**0.5),
            "interval": [0, 100],
        }


class TestDuplicates:
    def test_an_earlier_copy_of_a_shard_adds_nothing(self, file):
        early, late = file(record(1), planned=3), file(record(1), record(2), planned=3)
        assert counts(score(early, late, late)) == (3, 2, 1, 200 / 3)

    def test_a_retry_replaces_a_crash_in_either_order(self, file):
        crashed, retry = file(record(1), record(2, 1, 90, status=CRASHED)), file(record(2, 1, 50))
        assert counts(score(crashed, retry)) == counts(score(retry, crashed)) == (2, 2, 0, 75)

    def test_two_results_for_one_route_need_a_choice(self, file):
        paths = file(record(1, completion=20)), file(record(1))
        with pytest.raises(InputError, match=r"Route 1 .* 20\.00 in .*0\.json and 100\.00 in .*1\.json"):
            score(*paths)
        chosen = [counts(score(*paths, "--duplicates", how)) for how in ("first", "last", "repetitions")]
        assert chosen == [(1, 1, 0, 20), (1, 1, 0, 100), (2, 2, 0, 60)]

    @pytest.mark.parametrize("other", [{"length_m": 300}, {"town_name": "Town02"}])
    def test_different_routes_with_one_id_both_count(self, file, other):
        found = score(file(record(0)), file(record(0, completion=50, **other)))
        assert counts(found) == (2, 2, 0, 75)
        assert [route["route"] for route in found["routes"]] == ["0", "0#2"]


class TestRules:
    @pytest.mark.parametrize(
        ("schema", "penalty", "rules"),
        [
            ("1.0", 0.8 * 0.7, "leaderboard-1.0"),
            ("1.0", 0.7, "longest6"),
            ("2.x", 0.8 * 0.7, "leaderboard-2.0"),
            ("2.x", 1 / 1.65, "leaderboard-2.1"),
            ("bench2drive", 0.8 * 0.7, "bench2drive"),
            ("bench2drive", 1 / 1.65, "leaderboard-2.1"),
        ],
    )
    def test_the_penalties_in_one_shard_tell_the_rules_of_all(self, file, schema, penalty, rules):
        telling = file(record(2, penalty, schema=schema, stop_infraction=1, red_light=1))
        found = score(file(record(1, schema=schema)), telling)
        assert (found["rules"], found["recorded_under"], found["not_rejudged"]) == (rules, [rules], [])

    def test_files_of_different_rules_need_one_named(self, file):
        paths = (
            file(record(1, 0.7, schema="2.x", red_light=1)),
            file(record(2, 1 / 1.4, schema="2.x", red_light=1)),
        )
        with pytest.raises(InputError, match=r"leaderboard-2\.0 .* leaderboard-2\.1 .*--rules"):
            score(*paths)
        assert score(*paths, "--rules", "leaderboard-2.0")["driving_score"] == approx(70)

    @pytest.mark.parametrize(
        ("rules", "points", "limit"),
        [
            ("bench2drive", 80 * 0.9 * 0.8 * 0.7, None),
            ("leaderboard-2.0", 80 * 0.9 * 0.8 * 0.7 * 0.85, "20 parts of each route, not 4"),
            ("leaderboard-2.1", 80 * 0.9 / (1 + 0.25 + 0.4 + 0.2), "blocked after 60 s, not 180 s"),
            ("leaderboard-1.0", 80 * 0.9 * 0.8, "stay as bench2drive detected them"),
            ("longest6", 80 * 0.9, "stay as bench2drive detected them"),
        ],
    )
    def test_re_scoring_changes_the_prices_and_says_what_it_cannot(self, file, rules, points, limit):
        entries = {
            "outside_route_lanes": [off_lane(8.0, 10.0)],
            "min_speed_infractions": [slow(50), slow(150)],
        }
        path = file(record(1, 0.9 * 0.8 * 0.7, 80, stop_infraction=1, scenario_timeouts=1, **entries))
        found = score(path, "--rules", rules)
        assert (found["rules"], found["recorded_under"]) == (rules, ["bench2drive"])
        assert found["driving_score"] == approx(points)
        assert 80 * math.prod(entry["factor"] for entry in found["routes"][0]["infractions"]) == approx(
            points
        )
        assert limit in printed("score", path, "--rules", rules) if limit else not found["not_rejudged"]

    def test_a_score_that_its_infractions_do_not_give_stands_until_rules_are_named(self, file):
        path = file(record(1, 0.3, red_light=1))
        assert "x 0.700 (1 red_light) does not give the file's 30.00" in printed("score", path)
        assert score(path)["driving_score"] == approx(30)
        assert score(path, "--rules", "bench2drive")["driving_score"] == approx(70)

    def test_the_key_of_an_early_release_is_charged(self, file):
        early = record(1, 0.7, schema="2.x")
        early["infractions"]["yield_emergency_vehicles_infractions"] = ["Agent failed to yield"]
        assert score(file(early), "--rules", "leaderboard-2.1")["driving_score"] == approx(100 / 1.4)


class TestReading:
    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
    def test_as_windows_saves_it(self, file, encoding):
        assert score(file(record("Zürich"), encoding=encoding))["routes"][0]["route"] == "Zürich"

    @pytest.mark.parametrize(
        ("damage", "message"),
        [
            (lambda text: text[: len(text) // 2], r"not valid JSON at line \d+: it breaks off"),
            (lambda text: f"[{text}]", "not a result file"),
            (lambda _: "<routes/>", "not valid JSON at line 1"),
            (lambda _: "[" * 100_000, "nested deeper"),
            (lambda text: text.replace(": 100.0", ": NaN", 1), "record 1.*score_route cannot be nan"),
            (lambda text: text.replace(": 100.0", ": 140", 1), "record 1.*score_route cannot be 140"),
            (lambda text: text.replace("Completed", "COMPLETED"), "record 1.*status cannot be 'COMPLETED'"),
            (lambda text: text.replace('"scores"', '"points"'), "record 1.*scores is missing"),
        ],
    )
    def test_damage_is_named(self, file, damage, message):
        path = file(record(1))
        path.write_text(damage(path.read_text()))
        with pytest.raises(InputError, match=f"0.json.*{message}"):
            score(path)

    def test_text_stays_text_in_the_terminal(self, file):
        shown = printed("score", file(record("[red]\x1b[2J", 0.7, red_light=["[/bold]"])), "--explain")
        assert "Route [red][2J" in shown
        assert "x 0.700  [/bold]" in shown


class TestBench2Drive:
    def test_efficiency_averages_each_route_first_and_drops_outliers(self, file):
        speeds = [[50, 150, 1000.01], [200], [], [5000]]
        records = [record(n, min_speed_infractions=list(map(slow, each))) for n, each in enumerate(speeds)]
        found = score(file(*records))
        assert (found["efficiency"], found["success_rate"]) == (150, 100)

    def test_traffic_signs_is_a_range_where_only_the_map_could_tell(self, file):
        drives = [{}, {"collisions_vehicle": 1}, {"red_light": 1}, {"completion": 50}]
        found = score(file(*(record(n, scenario_name="T_Junction_1", **d) for n, d in enumerate(drives))))
        assert found["abilities"]["traffic_signs"] is None
        assert list(found["traffic_signs"].values()) == [[37.5, 50], [50, 75], ["3"]]

    @pytest.mark.parametrize(("completion", "rate"), [(30, 0), (90, 50)])
    def test_the_route_file_settles_it_and_names_what_is_missing(self, file, tmp_path, completion, rate):
        [route] = read_routes(BUNDLED / "routes" / "town_tour.xml", "signal-straight")
        points = "".join(f'<position x="{x}" y="{y}" z="{z}"/>' for x, y, z in route.keypoints_m)
        body = (
            f'town="{route.town}"><waypoints>{points}</waypoints><scenarios><scenario name="a" '
            'type="T_Junction"><trigger_point x="0" y="0" z="0" yaw="0"/></scenario></scenarios></route>'
        )
        path, routes = file(record(1, completion=completion)), tmp_path / "routes.xml"
        routes.write_text(f'<routes><route id="1" {body}<route id="2" {body}</routes>')
        found = score(path, "--route-file", routes)
        assert (found["planned"], found["missing_routes"]) == (2, ["2"])
        assert (found["abilities"]["traffic_signs"], found["abilities"]["overtaking"]) == (rate, None)

    @pytest.mark.parametrize(
        ("forward_mps2", "sideways_mps2", "yaw_rate_dps", "official", "corrected"),
        [
            (2.3, 4.8, 0.9, 100, 100),
            (2.5, 0, 0, 0, 0),
            (-4.0, 0, 0, 100, 100),
            (-4.1, 0, 0, 0, 0),
            (0, -5.0, 0, 0, 0),
            (0, 0, 10, 0, 100),
            (0, 0, 55, 0, 0),
            (np.tile(np.linspace(-3, 2, 20), 3)[:45], 0, 0, 100, 0),
            (np.r_[np.zeros(20), np.full(25, 3.0)], 0, 0, 50, 50),
        ],
    )
    def test_comfort_limits(self, forward_mps2, sideways_mps2, yaw_rate_dps, official, corrected):
        motion = Motion(*(np.zeros(45) + x for x in (forward_mps2, sideways_mps2, np.radians(yaw_rate_dps))))
        assert (comfort_percent(motion, True), comfort_percent(motion, False)) == (official, corrected)

    def test_a_track_gives_accelerations_also_where_the_yaw_wraps(self):
        motion = Motion.from_track(np.array([10.0, 10.1]), np.array([math.pi - 0.01, 0.01 - math.pi]))
        assert np.ravel(list(vars(motion).values())) == approx([2.0, 10.1 * 0.4, 0.4])

    def test_comfort_from_an_agents_own_log(self, file, tmp_path):
        path = file(record(1), record(2))
        axes = {"angular_velocity": [0, 0, 0], "forward_vector": [0, 1, 0], "right_vector": [-1, 0, 0]}
        log = {n: {"acceleration": [3, 0, 0] if n < 60 else [0, 3, 0], **axes} for n in range(80)}
        (tmp_path / "saved_1").mkdir()
        (tmp_path / "saved_1" / "metric_info.json").write_text(json.dumps(log))
        found = score(path, "--metrics", tmp_path)
        assert (found["comfort"], found["comfort_routes"], score(path)["comfort"]) == (75, 1, None)


class TestTable:
    NAMES = ("=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "a\r=1", "#N/A")

    def test_no_cell_of_a_csv_file_is_a_formula(self, file, tmp_path):
        score(file(*(record(name, 0.7, red_light=1) for name in self.NAMES)), "--table", tmp_path / "t.csv")
        rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
        assert [row["route"] for row in rows] == [
            "'=1+1",
            "'+A1",
            "'-2+3",
            "'@SUM(A1)",
            "' =1",
            "a =1",
            "#N/A",
        ]
        assert {(row["score"], row["red_light"], row["rules"]) for row in rows} == {
            ("70.0", "1", "bench2drive")
        }

    def test_a_workbook_holds_them_as_text(self, file, tmp_path):
        score(file(*map(record, self.NAMES)), "--table", tmp_path / "t.xlsx")
        cells = openpyxl.load_workbook(tmp_path / "t.xlsx")["routes"]["A"]
        assert ({cell.data_type for cell in cells}, cells[1].value) == ({"s"}, "=1+1")

    @pytest.mark.parametrize(("name", "message"), [("0.json", "must end in"), ("no/t.csv", "Cannot write")])
    def test_a_bad_place_is_refused(self, file, tmp_path, name, message):
        with pytest.raises(InputError, match=message):
            score(file(record(1)), "--table", tmp_path / name)
