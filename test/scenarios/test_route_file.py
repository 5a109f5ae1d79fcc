import re

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.scenarios.route_file import read_routes

ROUTE = """<route id="{id}" town="/Game/Carla/Maps/Town10HD_Opt"><!-- Straße -->
<waypoints><position x="1" y=" -2.5" z="0"/><position x="1e2" y="4" z="0.5"/></waypoints>
<scenarios><scenario name="a" type="ControlLoss"><trigger_point x="1" y="2" z="0" yaw="90"/>
<distance value="12"/></scenario></scenarios></route>
"""


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "r.xml").write_bytes(text.encode(encoding))
    return tmp_path / "r.xml"


def routes(*ids):
    return f"<routes>{''.join(ROUTE.format(id=route_id) for route_id in ids)}</routes>"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (routes(7), "utf-8"),
        (routes(7).replace("\n", "\r\n"), "utf-8-sig"),
        (f'<?xml version="1.0" encoding="UTF-16"?>{routes(7)}', "utf-16"),
        (f'<?xml version="1.0" encoding="ISO-8859-1"?>{routes(7)}', "latin-1"),
        (ROUTE.format(id=7), "utf-8"),
    ],
)
def test_a_route_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    [route] = read_routes(saved(tmp_path, text, encoding))
    assert (route.id, route.town, route.keypoints_m) == ("7", "Town10HD", ((1, -2.5, 0), (100, 4, 0.5)))
    [scenario] = route.scenarios
    assert (scenario.type, scenario.trigger_yaw_deg) == ("ControlLoss", 90)
    assert scenario.parameters == {"distance": "12"}


@pytest.mark.parametrize(
    ("subset", "ids"), [("1, 9-4", ["1", "9", "a-b", "4"]), ("a-b", ["a-b"]), ("4,1,4,", ["1", "4"])]
)
def test_a_subset_runs_in_file_order(tmp_path, subset, ids):
    assert [route.id for route in read_routes(saved(tmp_path, routes(1, 2, 9, "a-b", 4)), subset)] == ids


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (routes(1).replace("-2.5", "-2,5"), "line 2: y='-2,5' is not a number"),
        (routes(1).replace("1e2", "nan"), "line 2: x='nan' is not a number"),
        (routes(1).replace(' z="0.5"', ""), "line 2: <position> has no z"),
        (routes(1, 1), "line 5: route id '1' is also on line 1"),
        (routes("x" * 81), "at most 80 bytes"),
        (routes(1).replace("<route ", '<route map="Town02" '), "town and map disagree"),
        (routes(1).replace("<waypoints>", "<waypoint/><waypoints>"), "not both"),
        (f'<!DOCTYPE routes [<!ENTITY a "1">]>{routes("&a;")}', "entities"),
        ("<routes/>", "holds no <route>"),
        ("", "not well-formed"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_routes(saved(tmp_path, text))


def test_a_1_0_route_has_its_own_default_weather_and_zeros_in_a_given_one(tmp_path):
    points = '<waypoint x="1" y="2" z="0" yaw="9"/><!-- <waypoint/> --><waypoint x="3" y="4" z="0"/>'
    text = f'<r><route id="0" map="Town01">{points}</route><route id="1" town="T">{points}{{}}</route></r>'
    plain, rainy = read_routes(saved(tmp_path, text.format('<weather id="Wet" precipitation="30"/>')))
    assert (plain.town, plain.keypoints_m) == ("Town01", ((1, 2, 0), (3, 4, 0)))
    assert plain.weathers == ((0, {"sun_altitude_angle": 70, "cloudiness": 30}),)
    assert (rainy.weathers, rainy.file_warnings) == (((0, {"precipitation": 30}),), ())


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("</waypoints>", '<postion x="5" y="4" z="0"/></waypoints>', "line 2: <postion> .* mean <position>"),
        ("<position ", "<Position ", "line 2: <Position> .* mean <position>"),
        ("<scenarios>", '<waypont x="5" y="4" z="0"/><scenarios>', "line 3: <waypont> .* mean <waypoint>"),
        ("<scenarios>", '<waypoints x="5" y="4" z="0"/><scenarios>', "line 3: <waypoints> .* <waypoint>"),
        ("<scenarios>", "<waypoits><position/></waypoits><scenarios>", "line 3: <waypoits> .* <waypoints>"),
        ("<scenarios>", '<position x="5" y="4" z="0"/><scenarios>', "line 3: a <position> is read only"),
        ("</scenarios>", '<senario type="Accident"/></scenarios>', "line 4: <senario> .* mean <scenario>"),
        ("</route>", '<more><Scenario type="Accident"/></more></route>', "line 4: <Scenario> .* <scenario>"),
    ],
)
def test_a_tag_that_would_drop_a_keypoint_or_scenario_is_refused(tmp_path, right, wrong, cause):
    with pytest.raises(InputError, match=cause):
        read_routes(saved(tmp_path, routes(1).replace(right, wrong)))


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        (
            "scenarios>",
            "Scenarios>",
            "<Scenarios> in <route>. Each <scenario> inside it is read all the same.",
        ),
        ("</?scenarios>", "", "<scenario> in <route>. It is read all the same."),
        ("</route>", "<Scenarios/></route>", "<Scenarios> in <route>. It is passed over."),
        ("</waypoints>", '<rotation x="1"/></waypoints>', "<rotation> in <waypoints>. It is passed over."),
    ],
)
def test_the_note_on_an_unknown_tag_says_what_becomes_of_it(tmp_path, old, new, note):
    [route] = read_routes(saved(tmp_path, re.sub(old, new, routes(1))))
    assert (len(route.keypoints_m), len(route.scenarios)) == (2, 1)
    assert [text.partition(": unknown tag ")[2] for text in route.file_warnings] == [note]


def test_every_well_formed_public_file_reads(public_data):
    paths = [path for folder in ("routes", "wild") for path in (public_data / folder).glob("*.xml")]
    assert paths and all(read_routes(path) for path in paths if "MALFORMED" not in path.name)


@pytest.mark.parametrize("tag", ["Route", "rout", "routes"])
def test_a_misspelt_route_is_not_dropped(tmp_path, tag):
    text = routes(1).replace("</routes>", f'<{tag} id="9" town="Town01"/></routes>')
    with pytest.raises(InputError, match=f"<{tag}> is not read. Did you mean <route>"):
        read_routes(saved(tmp_path, text))
