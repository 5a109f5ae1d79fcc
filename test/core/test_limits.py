"""Input past each limit, and input that is odd. benchmarks/limits.py times the first kind."""

import importlib.util
import json
import math
import os
import socket
from contextlib import closing
from pathlib import Path

import msgpack
import psutil
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from driveagent_ros.core.documents import parse_json, parse_xml
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import read_limited
from driveagent_ros.core.towns import read_town, town_files
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.runlog.paths import route_dir
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.scenarios.validation import check_route
from driveagent_ros.world.town_file import from_town
from driveagent_ros.world.town_map import TownMap

from support.command import driveagent
from support.result_files import figures, off_lane, record, save

_SPEC = importlib.util.spec_from_file_location("limits", Path(__file__).parents[2] / "benchmarks/limits.py")
limits = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(limits)
call, exchange, route = limits.call, limits.exchange, limits.route


@pytest.fixture
def saved(tmp_path):
    def write(text, name="input", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write


class TestFiles:
    @pytest.mark.parametrize("name", limits.FILES)
    def test_past_a_limit_it_is_refused_and_the_limit_named(self, tmp_path, name):
        case = limits.FILES[name]
        with pytest.raises(InputError) as refusal:
            case.read(case.write(tmp_path / "input"))
        assert case.cause in str(refusal.value)

    def test_at_the_limits_it_is_read(self, saved):
        assert parse_xml(b"<a>" * 32 + b"</a>" * 32, "it").tag == "a"
        assert parse_json(b"[" * 32 + b"]" * 32, "it")
        assert read_limited(saved("x" * 1024), "file", 1024) == b"x" * 1024
        [spec] = read_routes(saved(route(route_id="x" * 80).replace('"1" y', '"100001" y', 1)))
        assert math.dist(*spec.keypoints_m) == 100_000

    def test_check_gives_a_route_that_is_too_long_by_lane_as_its_one_problem(self, saved):
        [spec] = read_routes(saved(route(limits.BOTH_WAYS * 2000)))
        town_map = from_town(town_files(None)["Gridford"], lambda roads: TownMap("Gridford", roads))
        [problem] = check_route(spec, town_map).problems
        assert "limit of 100 km" in problem.text

    def test_a_pipe_is_held_to_the_limit_too(self):
        reader, writer = os.pipe()
        with open(reader, "rb"), open(writer, "wb", buffering=0) as pipe:  # noqa: PTH123
            pipe.write(bytes(1025))
            with pytest.raises(InputError, match="limit of 1 KiB"):
                read_limited(Path(f"/dev/fd/{reader}"), "file", 1024)

    @pytest.mark.parametrize("doctype", ['[<!ENTITY a SYSTEM "{}">]', 'SYSTEM "{}"'])
    def test_an_entity_from_another_file_is_neither_read_nor_dropped(self, saved, doctype):
        other = saved('<!ENTITY a "5">', "other.dtd")
        use = route(rest="&a;") if "ENTITY" in doctype else route(route_id="1&a;")
        with pytest.raises(InputError, match="entities"):
            read_routes(saved(f"<!DOCTYPE route {doctype.format(other)}>{use}"))

    def test_a_route_inside_another_is_refused(self, saved):
        with pytest.raises(InputError, match="line 2: this <route> is inside the one on line 1"):
            read_routes(saved(route(rest="\n" + route(route_id="2"))))

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ('{"a": 1, "a": 2}', "the key 'a' twice"),
            ('{"a": 1,\n}', "comma"),
            ("// mine\n{}", "line 1: expecting value at '// mine'"),
            (" ", "it is empty"),
        ],
    )
    def test_a_slip_in_json_is_named(self, text, cause):
        with pytest.raises(InputError, match=cause):
            parse_json(text.encode(), "it")

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("maps: ~no-such-user/x", "home folder"),
            ('maps: "a\\0"', "no path"),
            ('maps: "\\UFFFFFFFF"', "not valid YAML"),
            ("[a]: b", "line 1: a key must be a plain name"),
        ],
    )
    def test_a_slip_in_the_settings_is_named(self, saved, text, cause):
        with pytest.raises(InputError, match=cause):
            limits.settings(saved(text))

    def test_blanks_after_a_prompts_tag_add_no_line(self, saved):
        blocks = "{% block system %}{% endblock %}{% block user %}{% endblock %}{% block tool_result %}"
        prompt = limits.prompt(saved(blocks + "a \n{% if count %} \t\r\nb{% endif %}{% endblock %}"))
        assert prompt.tool_result(1, "", None).parts == ["a \nb"]

    def test_a_prompt_that_calls_itself_is_refused(self, saved):
        blocks = "{% block system %}{{ self.system() }}{% endblock %}{% block user %}{% endblock %}"
        with pytest.raises(InputError, match="recursion"):
            limits.prompt(saved(blocks + "{% block tool_result %}{% endblock %}")).dry_run()

    @pytest.mark.parametrize(
        "given",
        [{"completion": 1e-320}, {"length_m": 1e-320}, {"outside_route_lanes": [off_lane("9" * 400, 1)]}],
    )
    def test_no_figure_of_a_score_is_infinite(self, tmp_path, given):
        found = figures("score", save(tmp_path / "r.json", [record(1, schema="1.0", red_light=1, **given)]))
        assert "Infinity" not in json.dumps(found)

    def test_a_name_that_the_terminal_cannot_show_is_escaped(self, saved):
        done = driveagent("check", saved(route(route_id="ß")), env={"PYTHONIOENCODING": "ascii"})
        assert (done.returncode, done.stdout[:10]) == (0, r"Route \xdf")

    @settings(max_examples=200, derandomize=True, deadline=None, database=None)
    @given(st.text("./\\%\x00aß", max_size=130))
    @example("..")
    def test_no_route_id_leaves_the_run_folder(self, route_id):
        folder = route_dir(Path("/run"), route_id)
        assert Path(os.path.normpath(folder)).parent == Path("/run/routes")
        assert len(os.fsencode(folder.name)) < 256


class TestTowns:
    @pytest.mark.parametrize("encoding", ["UTF-16", "ISO-8859-1"])
    def test_its_declared_encoding_is_read(self, saved, encoding):
        text = limits.ringway("UTF-8", encoding).replace('name="Ring"', 'name="Straße"')
        clean = read_town(town_files(None)["Ringway"])
        assert read_town(saved(text, encoding=encoding)) == clean.replace('name="Ring"', 'name="Straße"')

    @pytest.mark.parametrize(
        ("old", "new", "cause"),
        [
            ('length="150"', 'length="150,0"', "line 15: length='150,0' is not a number"),
            ('<laneSection s="0"', '<laneSection s="1e12"', "not on its road"),
        ],
    )
    def test_a_length_that_cannot_be_sampled_is_refused(self, saved, old, new, cause):
        with pytest.raises(InputError, match=cause):
            read_town(saved(limits.ringway(old, new)))

    def test_check_survives_one_that_crashes_carlas_road_library(self, saved, tmp_path):
        saved(town_files(None)["Ringway"].read_text().replace("planView", "plan"), "Gridford.xodr")
        done = driveagent("check", saved(route()), "--maps", tmp_path)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert "crashes on" in done.stderr


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with closing(ProcessGroup(tmp_path_factory.mktemp("server"))) as processes:
        host, port = processes.start_simulator(None).split(":")
        yield host, int(port)


class TestServer:
    @pytest.mark.parametrize("name", limits.MESSAGES)
    def test_past_a_limit_it_refuses_and_carries_on(self, address, name):
        build, cause = limits.MESSAGES[name]
        result = exchange(address, build())
        limits.clear_up(address, result)
        assert limits.is_refusal(result, cause)

    @pytest.mark.parametrize(
        "message",
        [
            call("set_episode_settings", [False, False, [False], True, 0.01, 2**63]),
            call("set_episode_settings", [False, False, [False], True, math.nan]),
            call("spawn_actor", [1, "sensor.other.imu", [["a", 3.0, "1"]]], limits.ORIGIN),
            call("set_actor_location", 1, ["x" * 10**6, 0, 0]),
        ],
        ids=["huge count", "NaN", "attribute type", "long text"],
    )
    def test_what_other_clients_could_not_read_back_gets_a_short_error(self, address, message):
        [[succeeded, [text]]] = exchange(address, [message])
        assert (succeeded, len(text) <= 2000) == (0, True)

    def test_a_client_that_does_not_read_is_made_to_wait(self, address):
        """Its replies, 100 MB in all, are not piled up: its last call is served once it has read them."""
        weather = exchange(address, [call("get_weather_parameters")])[0][1]
        changed = [weather[0] + 1, *weather[1:]]
        replies, count = msgpack.Unpacker(), 0
        with socket.create_connection(address, timeout=60) as link:
            link.sendall(call("get_map_data") * 500 + call("set_weather_parameters", changed))
            replies.feed(link.recv(1))
            assert exchange(address, [call("get_weather_parameters")]) == [[1, weather]]
            while count < 501 and (data := link.recv(2**20)):
                replies.feed(data)
                count += sum(1 for _ in replies)
        assert exchange(address, [call("get_weather_parameters")]) == [[1, changed]]

    def test_it_listens_on_loopback_alone(self, address):
        sockets = [each.net_connections() for each in psutil.Process().children()]
        [own] = [found for found in sockets if any(each.laddr.port == address[1] for each in found)]
        assert [each.laddr.ip for each in own if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"] * 2
