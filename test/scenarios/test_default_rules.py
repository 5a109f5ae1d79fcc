"""The rule set that a route file implies."""

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.scenarios.default_rules import rules_for

OLD = '<route id="old" town="T"><waypoint x="0" y="0" z="0"/><waypoint x="50" y="0" z="0"/></route>'


def new(length):
    ends = f'<position x="0" y="0" z="0"/><position x="{length}" y="0" z="0"/>'
    return f'<route id="{length}"><waypoints>{ends}</waypoints></route>'


def rules(tmp_path, *routes, name="r.xml"):
    (tmp_path / name).write_text(f"<routes>{''.join(routes)}</routes>")
    return rules_for(tmp_path / name)


def test_every_bundled_file_is_bench2drives():
    assert {rules_for(path) for path in BUNDLED.glob("*/*.xml")} == {"bench2drive"}


def test_a_1_0_file_is_longest6_only_if_its_name_says_so(tmp_path):
    assert rules(tmp_path, OLD) == "leaderboard-1.0"
    assert rules(tmp_path, OLD, name="my_Longest6.xml") == "longest6"


def test_one_long_route_makes_the_whole_file_ambiguous(tmp_path):
    assert rules(tmp_path, new(50), new(300)) == "bench2drive"
    with pytest.raises(InputError, match=r"301 m .* --rules leaderboard-2\.0 or leaderboard-2\.1"):
        rules(tmp_path, new(50), new(301))


def test_a_mixed_file_is_ambiguous(tmp_path):
    with pytest.raises(InputError, match=r"mixes .* --rules leaderboard-1\.0"):
        rules(tmp_path, OLD, new(50))


def test_a_route_that_cannot_be_read_does_not_stop_the_others(tmp_path):
    assert rules(tmp_path, new(50), new("far")) == "bench2drive"


def test_the_public_files(public_data):
    folder = public_data / "routes"
    assert rules_for(folder / "bench2drive220.xml") == "bench2drive"
    assert rules_for(folder / "longest6_v1.xml") == "longest6"
    assert rules_for(folder / "lb1_routes_testing.xml") == "leaderboard-1.0"
    for name in ("longest6_v2.xml", "lb2_routes_devtest.xml"):
        with pytest.raises(InputError, match="--rules"):
            rules_for(folder / name)
