"""The embedded server as a process: starting, refusing and surviving."""

import re
import socket
import struct
import subprocess
import sys
from contextlib import closing

import carla
import msgpack
import pytest

from driveagent_ros.core.towns import town_files
from driveagent_ros.harness.workers.processes import ProcessGroup

GRIDFORD = town_files(None)["Gridford"].read_text()
ORIGIN = [[0, 0, 0], [0, 0, 0]]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A server of its own, so that killing it fails only these tests."""
    with closing(ProcessGroup(tmp_path_factory.mktemp("server"))) as processes:
        host, port = processes.start_simulator(None).split(":")
        yield host, int(port)


@pytest.fixture
def client(address):
    client = carla.Client(*address, worker_threads=2)
    client.set_timeout(30)
    return client


def assert_running(client):
    world = client.get_world()
    assert world.wait_for_tick(30).frame < world.wait_for_tick(30).frame


def start(*arguments):
    command = [sys.executable, "-m", "driveagent_ros.sim", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_a_busy_port_exits_2_with_one_message(address):
    result = start("--port", address[1])
    [message] = result.stderr.splitlines()
    assert result.returncode == 2
    assert f"port {address[1]}: Address already in use" in message


@pytest.mark.parametrize(("option", "value"), [("--port", 65535), ("--maps", "no-such-folder")])
def test_a_bad_option_exits_2_with_one_message(option, value):
    result = start(option, value)
    [message] = result.stderr.splitlines()
    assert result.returncode == 2
    assert option in message


def test_it_runs_freely_until_told_to_wait(client):
    assert_running(client)
    world = client.get_world()
    world.apply_settings(carla.WorldSettings(True, False, 0.1))
    try:
        frame = world.tick()
        with pytest.raises(RuntimeError, match="time-out"):
            world.wait_for_tick(0.3)
        assert world.tick() == frame + 1
        assert world.get_snapshot().timestamp.delta_seconds == pytest.approx(0.1)
    finally:
        world.apply_settings(carla.WorldSettings())
    assert_running(client)


def test_what_is_not_served_is_named(client):
    world = client.get_world()
    with pytest.raises(RuntimeError, match="does not serve the call 'start_recorder'"):
        client.start_recorder("drive.log")
    with pytest.raises(RuntimeError, match=r"does not simulate 'sensor\.other\.rss'"):
        world.spawn_actor(world.get_blueprint_library().find("sensor.other.rss"), carla.Transform())
    with pytest.raises(RuntimeError, match=r"Unknown town 'Atlantis'.*Gridford"):
        client.load_world("Atlantis")


@pytest.mark.parametrize(
    "xodr",
    [
        "not XML",
        "<OpenDRIVE/>",
        re.sub(r"(?s)<planView>.*?</planView>", "", GRIDFORD),
        GRIDFORD.replace('signalId="', 'signalId="9'),
        GRIDFORD.replace('connectingRoad="', 'connectingRoad="9'),
    ],
    ids=["not XML", "no road", "no geometry", "missing signal", "missing road"],
)
def test_a_broken_town_is_refused(client, xodr):
    with pytest.raises(RuntimeError, match="not usable OpenDRIVE"):
        client.generate_opendrive_world(xodr)
    assert_running(client)


def test_an_uploaded_town_is_served(client):
    xodr = town_files(None)["Hillcrest"].read_text()
    world = client.generate_opendrive_world(xodr)
    assert world.get_map().to_opendrive() == xodr
    assert world.get_map().get_spawn_points()


@pytest.mark.parametrize("message", [b"GET / HTTP/1.1\r\n\r\n", b"\xc1", msgpack.packb([0, 1, "version"])])
def test_a_client_of_another_protocol_is_disconnected(address, client, message):
    with socket.create_connection(address, timeout=30) as link:
        link.sendall(message)
        assert link.recv(1) == b""
    assert_running(client)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("version", [1]),
        ("_command", [[], 0]),
        ("destroy_actor", [1]),
        ("set_actor_location", [1, [float("nan"), 0, 0]]),
        ("set_actor_location", [1, ["inf", 0, 0]]),
        ("set_episode_settings", [[False, False, [True, 1e-300]]]),
        ("set_episode_settings", [[False, False, [True, 0.05], True, "soon"]]),
        ("set_weather_parameters", [[2**63] * 14]),
        ("spawn_actor", [[1, "sensor.other.imu", [["noise_accel_stddev_x", 3, "some"]]], ORIGIN]),
        ("spawn_actor", [[1, "sensor.camera.rgb", [["image_size_x", 2, "0"]]], ORIGIN]),
        ("spawn_actor", [[1, "static.prop.container", [[1, 2, 3]]], ORIGIN]),
        ("apply_batch", [[[[99, []]]], False]),
    ],
)
def test_bad_arguments_get_an_error_and_change_nothing(address, client, name, arguments):
    with socket.create_connection(address, timeout=30) as link:
        link.sendall(msgpack.packb([0, 7, name, [[False], *arguments]]))
        _, call_id, _, [[succeeded, [text]]] = msgpack.unpackb(link.recv(65536))
    assert (call_id, succeeded) == (7, 0)
    assert name in text
    assert_running(client)
    assert client.get_world().get_settings().fixed_delta_seconds is None
    assert {a.type_id.split(".")[0] for a in client.get_world().get_actors()} == {"spectator", "traffic"}


def test_a_frame_is_not_kept_for_a_socket_that_comes_late(address, client):
    def call(name, *arguments):
        with socket.create_connection(address, timeout=30) as link:
            link.sendall(msgpack.packb([0, 7, name, [[False], *arguments]]))
            return msgpack.unpackb(link.recv(65536))[3][0][1]

    world = client.get_world()
    world.apply_settings(carla.WorldSettings(True, False, 0.05))
    imu_id, *_, token = call("spawn_actor", [1, "sensor.other.imu", []], ORIGIN)
    stream_id, port = struct.unpack_from("<IH", token)
    call("get_sensor_token", stream_id)
    missed = world.tick()
    with socket.create_connection((address[0], port), timeout=30) as link:
        link.sendall(token[:4])
        for _ in range(3):
            world.tick()
        _, _, first = struct.unpack("<IQQ", link.recv(20, socket.MSG_WAITALL))
    call("destroy_actor", imu_id)
    world.apply_settings(carla.WorldSettings())
    assert first > missed


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([("get_vehicle_light_states",)], []),
        ([], [("get_episode_settings",)]),
        ([], [("query_lights_state", "")]),
    ],
    ids=["after a step", "late for its first tick", "as the lamps change"],
)
def test_a_traffic_manager_that_misses_a_tick_is_woken(address, client, before, after):
    """The real fault is a rare race, so a bare socket plays the manager that sleeps on."""
    world = client.get_world()
    world.apply_settings(carla.WorldSettings(True, False, 0.05))
    with socket.create_server(("127.0.0.1", 0)) as manager, socket.create_connection(address, 30) as link:
        for name, *arguments in [
            ("add_traffic_manager_running", manager.getsockname()),
            *before,
            ("get_episode_settings",),
            ("tick_cue",),
            *after,
        ]:
            link.sendall(msgpack.packb([0, 1, name, [[False], *arguments]]))
            link.recv(65536)
        manager.settimeout(30)
        with manager.accept()[0] as caller:
            for synchronous in (False, True):
                _, call_id, *call = msgpack.unpackb(caller.recv(1024))
                assert call == ["set_synchronous_mode", [synchronous]]
                caller.sendall(msgpack.packb([1, call_id, None, None]))
    world.apply_settings(carla.WorldSettings())
