"""The signs and the order of the lights, against what published runs on CARLA show."""

import gzip
import math

import pytest
from lxml import etree

from driveagent_ros.core.light_order import spawn_order
from driveagent_ros.core.town_parts import Disc, index_of_file
from driveagent_ros.sim.light_groups import read_light_groups
from driveagent_ros.sim.town import Town


def town_text(public_data, name):
    return gzip.decompress((public_data / "towns" / f"{name}.xodr.gz").read_bytes())


def turns(groups):
    return {light: turn for phases in groups for turn, phase in enumerate(phases) for light in phase}


@pytest.mark.parametrize(
    ("name", "infractions_m"),
    [
        ("Town03", [(-9.1, 189.9), (-145.6, 76.6), (215.1, 9.8)]),
        ("Town04", [(199.0, -180.4), (212.1, -172.8), (245.6, -246.1)]),
        ("Town05", [(103.3, 13.9), (-188.0, 105.5), (-195.1, 73.5)]),
        ("Town06", [(527.1, 60.5)]),
    ],
)
def test_there_is_a_stop_wherever_a_car_ran_one_on_carla(public_data, name, infractions_m):
    signals = Town(name, town_text(public_data, name).decode()).signals
    lines_m = [line.pose[:2] for signal in signals if signal.kind == "stop" for line in signal.lines]
    assert all(min(math.dist(at_m, line_m) for line_m in lines_m) < 10 for at_m in infractions_m)


def test_paint_adds_no_stop_where_a_sign_stands(public_data):
    signals = Town("Town10HD", town_text(public_data, "Town10HD").decode()).signals
    assert sum(signal.kind == "stop" for signal in signals) == 3


def test_a_large_towns_lights_take_their_turns_as_on_carla(public_data):
    text = town_text(public_data, "Town12")
    opendrive = etree.fromstring(b"<OpenDRIVE>" + text[text.rindex(b"</road>") + len(b"</road>") :])
    found = turns(read_light_groups(opendrive, opendrive.xpath("controller/control/@signalId"), "Town12"))
    # From how long both PDM-Lite and BLUE waited at them. The file's order would give 3, 1, 2, 0, 1 and 1.
    waited = {"21058": 1, "21585": 3, "20672": 3, "21380": 3, "21121": 2, "20643": 0}
    assert {light: found[light] for light in waited} == waited


def test_a_part_of_a_town_keeps_the_turns_that_its_lights_have_in_the_whole(public_data):
    text = town_text(public_data, "Town15")
    index = index_of_file(public_data / "towns" / "Town15.xodr.gz")
    whole = Town("Town15", text.decode())
    post = next(signal.post for signal in whole.signals if signal.signal_id == "1883")
    part = Town("Town15", index.part(index.roads_in([Disc(post.x_m, post.y_m, 30)])))
    assert 3 <= len(turns(part.light_groups)) < len(turns(whole.light_groups))
    assert turns(part.light_groups).items() <= turns(whole.light_groups).items()


def test_a_hand_built_junction_begins_with_its_known_turn(public_data):
    opendrive = etree.fromstring(town_text(public_data, "Town01"))
    groups = read_light_groups(opendrive, opendrive.xpath("road/signals/signal/@id"), "Town01_Opt")
    assert [["395"], ["394"], ["393"]] in groups


def test_every_controlled_signal_is_spawned_once_whatever_its_id():
    controllers = {str(n): ["", "shared", f"a long name for signal {n}"] for n in range(30)}
    assert sorted(spawn_order(controllers)) == sorted({key for own in controllers.values() for key in own})
