"""The server speaks CARLA 0.9.15 too."""

import os
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import carla
import msgpack
import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.towns import town_files
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.sim.releases import RELEASES, choose_release
from driveagent_ros.world.connection import CarlaConnection

from support.command import TOUR, read_json

ROOT = Path(__file__).resolve().parents[2]
OLD_PYTHON = os.environ.get("DRIVEAGENT_CARLA_0_9_15_PYTHON")
ORIGIN = [[0, 0, 0], [0, 0, 0]]


@pytest.fixture(scope="module")
def old_server(tmp_path_factory):
    with closing(ProcessGroup(tmp_path_factory.mktemp("server"))) as processes:
        child = processes.start("simulator", "driveagent_ros.sim", ["--port=0", "--carla-version=0.9.15"])
        yield child.wait_for("Listening on ")


def call(address, name, *arguments):
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), timeout=30) as link:
        link.sendall(msgpack.packb([0, 1, name, [[False], *arguments]]))
        return next(msgpack.Unpacker(link.makefile("rb", buffering=0)))[3]


def test_it_takes_and_gives_the_old_shapes(old_server):
    [[_, definitions]] = call(old_server, "get_actor_definitions")
    own = next(own for _, type_id, _, own in definitions if type_id == "vehicle.audi.tt")
    assert {name: kind for name, kind, *_ in own}.items() >= {"has_lights": 0, "color": 4}.items()
    attributes = [["has_lights", 0, "true"], ["color", 4, "1,2,3"]]
    spawn = [[0, [[1, "vehicle.audi.tt", attributes], ORIGIN, [False], []]]]
    [[[succeeded, car_id]]] = call(old_server, "apply_batch", [spawn], False)
    assert succeeded
    [[_, [car]]] = call(old_server, "get_actors_by_id", [car_id])
    assert car[2][2] == attributes
    [[_, imu]] = call(old_server, "spawn_actor_with_parent", [1, "sensor.other.imu", []], ORIGIN, car_id, 0)
    assert imu[1] == car_id


def test_ids_are_not_used_again_as_the_old_client_would_take_new_actors_for_old(old_server):
    def spectator_id():
        return call(old_server, "get_spectator")[0][1][0]

    before = spectator_id()
    call(old_server, "load_new_episode", "", True, 0)
    call(old_server, "get_sensor_token", 1)
    call(old_server, "tick_cue")
    assert spectator_id() > before


def test_latitude_falls_as_y_grows_in_0_9_15():
    roads = carla.Map("Gridford", town_files(None)["Gridford"].read_text())
    # The constants are the 0.9.15 client's own.
    assert RELEASES["0.9.15"].geolocate(roads, (1000, 3000, 3)) == pytest.approx((-0.02694946, 0.00898315, 3))


def test_an_unknown_release_is_refused():
    with pytest.raises(InputError, match=r"serves CARLA 0\.9\.15 and 0\.9\.16, not 0\.9\.13"):
        choose_release("0.9.13")


@pytest.mark.skipif(choose_release(None).name == "0.9.15", reason="the client matches the server")
def test_a_mismatch_names_both_versions_and_the_fix(old_server):
    said = r"CARLA 0\.9\.15, and this client is 0\.9\.16.*install carla==0\.9\.15.*--carla-version 0\.9\.16"
    with pytest.raises(InputError, match=said):
        CarlaConnection(old_server, None)


@pytest.mark.skipif(not OLD_PYTHON, reason="DRIVEAGENT_CARLA_0_9_15_PYTHON names no Python with that client")
def test_the_harness_drives_with_the_old_client(old_server, tmp_path):
    """With traffic, cameras and a collision, and with GNSS checked against the client's conversion."""
    command = [
        OLD_PYTHON,
        "-m",
        "driveagent_ros",
        "run",
        TOUR,
        "--routes=crossing,hill-bends",
        "--policy=blind",
    ]
    command += [
        "--transport=direct",
        f"--carla={old_server}",
        "--pictures",
        "--decide-every=2",
        "--out",
        tmp_path,
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert read_json(tmp_path / "run.json")["versions"]["carla"] == "0.9.15"
    routes = [read_json(path) for path in sorted(tmp_path.glob("routes/*/route.json"))]
    assert [(route["record"]["scores"]["score_route"], route["notes"]) for route in routes] == [(100, [])] * 2
    assert routes[0]["record"]["infractions"]["collisions_pedestrian"]
    assert list(tmp_path.glob("routes/*/pictures/*.jpg"))
