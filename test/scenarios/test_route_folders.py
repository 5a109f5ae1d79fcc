"""A folder of route files, or several files, as one run."""

import shutil

import pytest

from driveagent_ros.cli.options import resolve
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.checks import DEFAULT_ROUTES, checked
from driveagent_ros.harness.manifest import check_same, describe
from driveagent_ros.harness.replay import replay_run
from driveagent_ros.scenarios.default_rules import rules_for
from driveagent_ros.scenarios.route_file import read_routes

from support.command import drive, read_json

OLD = '<route id="demo" map="Gridford"><waypoint x="0" y="0" z="0"/><waypoint x="9" y="0" z="0"/></route>'


def write(folder, ids_by_name, text=None):
    for name, route_id in ids_by_name.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text((text or DEFAULT_ROUTES.read_text()).replace('"demo"', f'"{route_id}"'))
    return folder


def ids(*arguments):
    return [route.id for route in read_routes(*arguments)]


def manifest_of(paths):
    settings, jobs = checked(Settings(route_file=paths))
    return describe(settings, [job.egos[0].route for job in jobs], None)


def test_a_folder_is_read_at_any_depth_in_natural_order_without_hidden_files(tmp_path):
    write(tmp_path, {"r10.xml": 1, "r2.XML": 2, "s/t/r.xml": 3, "._r2.xml": 4, ".old/r.xml": 5, "r.txt": 6})
    (tmp_path / "s" / "loop").symlink_to(tmp_path)
    assert ids(tmp_path) == ["2", "1", "3"]
    assert ids(tmp_path, "1-3") == ["1", "3"]
    assert ids([tmp_path / "r10.xml", tmp_path]) == ["1", "2", "3"]


def test_ids_that_files_share_get_the_files_names(tmp_path):
    write(tmp_path, {"Accident/1044_0.xml": 11, "Accident/7, new.xml": 12, "Parked/1044_0.xml": 11})
    assert ids(tmp_path) == ["Accident.7__new.12", "Accident.1044_0.11", "Parked.1044_0.11"]
    [route] = read_routes(tmp_path, "Parked.1044_0.11")
    assert route.source.startswith(f"{tmp_path}/Parked/1044_0.xml, line")
    write(tmp_path, {"Parked.1044_0.xml": 11})
    with pytest.raises(InputError, match=r"would both be 'Parked\.1044_0\.11'"):
        read_routes(tmp_path)


def test_an_empty_folder_and_a_file_with_no_route_are_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"holds no \.xml file"):
        read_routes(tmp_path)
    write(tmp_path, {"package.xml": 0}, "<package/>")
    with pytest.raises(InputError, match=r"package\.xml holds no <route>"):
        read_routes(tmp_path)


def test_the_rules_follow_from_all_the_files(tmp_path):
    split = write(tmp_path / "longest6_split", {"a.xml": 0, "b.xml": 1}, OLD)
    assert (rules_for(split), rules_for(split / "a.xml")) == ("longest6", "leaderboard-1.0")
    with pytest.raises(InputError, match=r"mixes routes of Leaderboard 1\.0 and 2\.x"):
        rules_for([split, DEFAULT_ROUTES])


def test_a_settings_file_may_list_files_and_arguments_replace_them(tmp_path):
    (config := tmp_path / "run.yaml").write_text("route_file: [a.xml, more]")
    assert resolve(config, {"route_file": []}).route_file == (tmp_path / "a.xml", tmp_path / "more")
    assert resolve(config, {"route_file": [str(DEFAULT_ROUTES)]}).route_file == DEFAULT_ROUTES


def test_a_run_goes_on_with_moved_files_and_not_with_changed_ones(tmp_path):
    folder = write(tmp_path / "routes", {"a.xml": 0, "b.xml": 0})
    saved, moved = manifest_of(folder), shutil.copytree(folder, tmp_path / "moved")
    check_same(saved, manifest_of([moved / "a.xml", moved / "b.xml"]), tmp_path)
    (moved / "b.xml").write_text((moved / "b.xml").read_text() + "\n")
    with pytest.raises(InputError, match="another route file"):
        check_same(saved, manifest_of(moved), tmp_path)


@pytest.mark.slow
def test_several_files_are_driven_as_one_run_and_replayed(tmp_path, simulator):
    paths = sorted(write(tmp_path / "routes", {"a.xml": 0, "b.xml": 0}).iterdir())
    flags = "--policy=blind", "--transport=direct", "--no-traffic", "--max-decisions=1", "--carla", simulator
    drive(out := tmp_path / "run", *paths, *flags)
    assert read_json(out / "run.json")["settings"]["route_file"] == list(map(str, paths))
    records = read_json(out / "results.json")["_checkpoint"]["records"]
    assert [record["route_id"] for record in records] == ["RouteScenario_a.0_rep0", "RouteScenario_b.0_rep0"]
    findings = [finding.text for finding in replay_run(out, {}, simulator)]
    assert [text.partition(",")[0] for text in findings] == ["Route a.0 is the same", "Route b.0 is the same"]
