"""Coverage-guided fuzzing of what reads outside input.

    pip install --target /tmp/atheris atheris
    PYTHONPATH=/tmp/atheris python benchmarks/fuzz.py routes|scenarios|results|messages [--seconds 180]

Most mutations keep the syntax and swap a value, so that they get past the parser. A reader may only accept
or raise InputError. The server, which runs in this process with no socket, must still step and must give
other clients only values of the types that they expect. Each distinct finding is saved, and the run goes on.
"""

import argparse
import asyncio
import copy
import itertools
import json
import logging
import math
import os
import random
import sys
import tempfile
import time
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import atheris
import msgpack
from lxml import etree

with atheris.instrument_imports(include=["driveagent_ros"], enable_loader_override=False):
    from driveagent_ros.core.errors import InputError
    from driveagent_ros.core.towns import BUNDLED, town_files
    from driveagent_ros.runlog.paths import route_dir
    from driveagent_ros.scenarios.route_file import read_routes
    from driveagent_ros.scenarios.triggers_json import with_candidates
    from driveagent_ros.scenarios.validation import check_route
    from driveagent_ros.scoring.analysis.merging import Duplicates
    from driveagent_ros.scoring.analysis.result_file import read_results
    from driveagent_ros.scoring.analysis.scoresheet import score
    from driveagent_ros.scoring.analysis.summary import summarise
    from driveagent_ros.scoring.rules import RULES
    from driveagent_ros.sim.calls import Calls
    from driveagent_ros.sim.releases import choose_release
    from driveagent_ros.sim.render_input import Weather
    from driveagent_ros.sim.rpc import RpcConnection
    from driveagent_ros.sim.simulator import Simulator, WorldSettings
    from driveagent_ros.world.town_file import from_town
    from driveagent_ros.world.town_map import TownMap

NUMBERS = [0, 1, -1, 2, 100, 0.5, 3.0, 179.9, 1e-320, 1e-9, 999_999, 9e8, -9e8, 2**31, 2**63, 1e308]
NUMBERS += [math.inf, math.nan]
TEXTS = ["", " ", "a", "..", "../x", "/", "\x00", "ß", "١", "1_0", "9" * 400, "1e99", "=1+1", "[/x]"]  # noqa: RUF001
ODD: list[Any] = [*NUMBERS, *TEXTS, *map(str, NUMBERS), None, True, False, [], [[]], {}]
OLD_ROUTE = b"""<routes><route id="0" map="Gridford"><weather id="Wet" precipitation="30"/>
<waypoint x="58.5" y="-207.75" z="0"/><waypoint x="1.75" y="-244.5" z="0"/></route></routes>"""


def mutate_tree(tree: list[Any], rng: random.Random, odd: list[Any]) -> None:
    def slots(parent: Any) -> Iterator[tuple[Any, Any]]:
        for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
            yield parent, key
            if isinstance(parent[key], dict | list):
                yield from slots(parent[key])

    (parent, key), (other, other_key) = rng.choices(list(slots(tree)), k=2)
    value, draw = parent[key], rng.random()
    if draw < 0.1 and parent is not tree:
        del parent[key]
    elif draw < 0.2 and isinstance(parent, list):
        parent.append(copy.deepcopy(value))
    elif draw < 0.3:
        parent[key] = copy.deepcopy(other[other_key])
    elif draw < 0.45 and isinstance(value, str):
        words = value.split(" ")
        words[rng.randrange(len(words))] = str(rng.choice(odd))
        parent[key] = " ".join(words)
    else:
        parent[key] = rng.choice(NUMBERS if draw < 0.7 and isinstance(value, int | float) else odd)


class Routes:
    def __init__(self, scratch: Path) -> None:
        self.path = scratch / "input"
        self.town_map = from_town(town_files(None)["Gridford"], lambda roads: TownMap("Gridford", roads))

    def seeds(self) -> list[bytes]:
        routes = etree.parse(BUNDLED / "routes" / "scenario_types.xml").findall("route")
        return [OLD_ROUTE, *(etree.tostring(route) for route in routes)]

    def mutate(self, data: bytes, rng: random.Random) -> bytes:
        root = etree.fromstring(data, etree.XMLParser(resolve_entities=False))
        element, other = rng.choices(list(root.iter("*")), k=2)
        draw = rng.random()
        if draw < 0.1 and element is not root:
            element.getparent().remove(element)
        elif draw < 0.2:
            rng.choice([element, root]).append(copy.deepcopy(other))
        elif draw < 0.3:
            element.tag = other.tag
        else:
            name = rng.choice([*element.keys(), *other.keys()[:1], "value"])
            element.set(name, str(rng.choice([*ODD, *other.values()])))
        return bytes(etree.tostring(root))

    def run(self, data: bytes) -> None:
        self.path.write_bytes(data)
        for route in read_routes(self.path):
            assert route_dir(Path("/run"), route.id).resolve().parent == Path("/run/routes").resolve()
            json.dumps(
                check_route(route, self.town_map).problems, allow_nan=False, ensure_ascii=False
            ).encode()


class Json:
    def mutate(self, data: bytes, rng: random.Random) -> bytes:
        tree = [json.loads(data)]
        mutate_tree(tree, rng, [*ODD, "\ud800", {"\ud800": []}, 10**400, "Failed", "Started", "1_rep1"])
        return json.dumps(tree[0]).encode()


class Scenarios(Json, Routes):
    def seeds(self) -> list[bytes]:
        place = {"x": "50", "y": -207.75, "z": 1, "yaw": "180"}
        events = [{"transform": place, "other_actors": {"left": [place]}}, {"transform": place | {"x": 30}}]
        entries = [
            {"scenario_type": f"Scenario{number}", "available_event_configurations": events}
            for number in (1, 3, 4)
        ]
        return [json.dumps({"available_scenarios": [{"Gridford": entries}]}).encode()]

    def run(self, data: bytes) -> None:
        self.path.write_bytes(OLD_ROUTE)
        routes = read_routes(self.path)
        self.path.write_bytes(data)
        [route] = with_candidates(routes, self.path)
        json.dumps(check_route(route, self.town_map).problems, allow_nan=False, ensure_ascii=False).encode()


class Results(Json):
    def __init__(self, scratch: Path) -> None:
        self.path = scratch / "input"

    def seeds(self) -> list[bytes]:
        old = {
            "route_id": "RouteScenario_1",
            "status": "Completed",
            "infractions": {"red_light": ["Ran it"], "outside_route_lanes": ["for about 4 meters ( 10 % )"]},
            "scores": {"score_route": 100, "score_penalty": 0.63, "score_composed": 63},
            "meta": {"route_length": 40.0, "duration_game": 30.0},
        }
        new = old | {"infractions": {"min_speed_infractions": ["Average speed is 80 % of the traffic's"]}}
        named = new | {"route_id": "RouteScenario_1_rep0", "scenario_name": "Accident_1", "town_name": "T"}
        return [
            json.dumps({"_checkpoint": {"progress": [2, 3], "records": records}, **top}).encode()
            for records in ([old], [old, old], [new], [named, named | {"route_id": "RouteScenario_1_rep1"}])
            for top in ({"entry_status": "Finished"}, {"driving score": 63})
        ]

    def run(self, data: bytes) -> None:
        self.path.write_bytes(data)
        files = read_results([self.path])
        for rules, duplicates in zip([None, *RULES], itertools.cycle(Duplicates)):
            with suppress(InputError):
                metrics = summarise(score(files, rules, None, duplicates))
                json.dumps(metrics, allow_nan=False, ensure_ascii=False).encode()


class FakeTransport(asyncio.Transport):
    """Stands for a client's socket."""

    def __init__(self) -> None:
        super().__init__({"peername": ("127.0.0.1", 0)})
        self.closed = False

    def write(self, data: Any) -> None:
        pass

    def close(self) -> None:
        self.closed = True

    def is_closing(self) -> bool:
        return self.closed


class Messages:
    def __init__(self, _scratch: Path) -> None:
        logging.disable()
        # With no town on offer, no input spends seconds in loading one.
        self.sim = Simulator(town_files(None), "Hillcrest", choose_release(None))
        self.sim.towns = {}
        self.calls = Calls(self.sim)
        self.own = set(self.sim.world.actors)
        self.first_id = max(self.own) + 1
        self.loop = asyncio.new_event_loop()

    def seeds(self) -> list[bytes]:
        spots = self.calls.get_map_info()[1]
        car, other, light = self.first_id, self.first_id + 1, min(self.own) + 1
        spot, vec, control = spots[0], [1.0, 0.0, 0.0], [1.0, 0.1, 0.0, False, False, False, 0]
        lincoln = [1, "vehicle.lincoln.mkz_2020", [["color", 5, "1,2,3"], ["role_name", 4, "hero"]]]
        small = [["image_size_x", 2, "8"], ["image_size_y", 2, "8"], ["fov", 3, "90"], ["gamma", 1, "true"]]
        noisy = [["noise_seed", 2, "1"], ["noise_lat_bias", 3, "1"], ["noise_accel_stddev_x", 3, "1"]]
        sensors = [("camera.rgb", small), ("camera.depth", small), ("other.collision", [])]
        sensors += [("other.imu", noisy), ("other.gnss", noisy)]
        pushes = "set_actor_location set_actor_target_velocity set_actor_target_angular_velocity"
        pushes += " add_actor_impulse add_actor_force enable_actor_constant_velocity"
        switches = "set_actor_simulate_physics set_actor_collisions set_actor_enable_gravity"
        scripts: list[list[list[Any]]] = [
            *(
                [["spawn_actor_with_parent", [2, f"sensor.{kind}", own], [vec, vec], car, 1, ""]]
                for kind, own in sensors
            ),
            *([[name, car, vec], ["tick_cue"]] for name in pushes.split()),
            *([[name, car, False]] for name in switches.split()),
            *([[f"set_traffic_light_{name}", light, 1]] for name in ("state", "green_time", "red_time")),
            [["apply_control_to_vehicle", car, control], ["set_vehicle_light_state", car, [3]]],
            [["set_actor_transform", car, spots[1]], ["project_point", vec, [0, 0, -1], 9.0]],
            [
                ["spawn_actor", [3, "walker.pedestrian.0001", []], spots[1]],
                ["apply_control_to_walker", other, [vec, 1.0, False]],
            ],
            [["spawn_actor", [3, "static.prop.container", []], spot], ["destroy_actor", other]],
            [["set_episode_settings", list(WorldSettings(True, False, [True, 0.05]))], ["tick_cue"]],
            [["get_sensor_token", 1], ["get_actors_by_id", [car]], ["get_group_traffic_lights", light]],
            [["apply_batch", [[[0, [lincoln, spots[1], [False], 0, "", [[[2, [0, control]]]]]]]], True]],
            [["is_traffic_manager_running", 1], ["add_traffic_manager_running", ["", 0]], ["tick_cue"]],
            [["copy_opendrive_to_file", "<a/>", []], ["load_new_episode", "OpenDriveMap", True, 0]],
        ]
        scripts.append([["set_weather_parameters", list(Weather())], *scripts[0]])
        return [
            b"".join(
                msgpack.packb([0, 1, name, [[False], *arguments]])
                for name, *arguments in [["spawn_actor", lincoln, spot], *script]
            )
            for script in scripts
        ]

    def mutate(self, data: bytes, rng: random.Random) -> bytes:
        unpacker = msgpack.Unpacker(max_buffer_size=len(data) + 1)
        unpacker.feed(data)
        calls = list(unpacker)
        # Mostly one call's arguments, as a fault around them only ends the connection.
        part = rng.choice([calls, calls[0][3], *[call[3] for call in calls[1:]] * 3])
        mutate_tree(part, rng, [*ODD, b"\xff", msgpack.Timestamp(1), self.first_id])
        return b"".join(map(msgpack.packb, calls))

    def run(self, data: bytes) -> None:
        try:
            self.loop.run_until_complete(self._converse(data))
            self.sim.step()
            # An image takes far longer than all the rest, so only some inputs get theirs.
            if b"sensor.camera" not in data or zlib.crc32(data) % 4 == 0:
                for stream in self.sim.streams.values():
                    stream.sessions = [SimpleNamespace(send=len)]
            self.sim.step()
            self._check_what_others_read()
        finally:
            self._reset()

    async def _converse(self, data: bytes) -> None:
        connection, link = RpcConnection(self.sim, {}), FakeTransport()
        connection.connection_made(link)
        try:
            for part in (data[: len(data) // 2], data[len(data) // 2 :]):
                if not link.closed:
                    connection.data_received(part)
        finally:
            connection.connection_lost(None)
            # Before they start, so that no Traffic Manager is ever called back.
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    def _check_what_others_read(self) -> None:
        settings = self.calls.get_episode_settings()
        assert all(abs(value) < 2**31 for value in settings if not isinstance(value, tuple)), "settings"
        actors = self.calls.get_actors_by_id([*self.sim.world.actors])
        msgpack.packb([settings, actors, self.calls.get_all_level_BBs(255)])
        for _, _, (_, type_id, attributes), *_ in actors:
            assert isinstance(type_id, str)
            assert all(list(map(type, each)) == [str, int, str] for each in attributes), "attribute types"
        assert all(type(mask) is int for _, mask in self.calls.get_vehicle_light_states())
        assert all(math.isfinite(x) for actor in self.sim.world.actors.values() for x in actor.pose), "pose"

    def _reset(self) -> None:
        world = self.sim.world
        for actor_id in world.actors.keys() - self.own:
            self.sim.destroy(world.actors[actor_id])
        world._ids, world.weather = itertools.count(self.first_id), Weather()
        self.sim.settings, self.sim._next = WorldSettings(), None


TARGETS: dict[str, Callable[[Path], Any]] = {
    "routes": Routes,
    "scenarios": Scenarios,
    "results": Results,
    "messages": Messages,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Fuzz one reader. Exits 1 if there is a finding.")
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=180, help="of CPU time")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    scratch = Path(tempfile.mkdtemp(prefix=f"fuzz-{arguments.target}-"))
    target, corpus = TARGETS[arguments.target](scratch), scratch / "corpus"
    corpus.mkdir()
    seeds = target.seeds()
    for number, seed in enumerate(seeds):
        target.run(seed)
        (corpus / str(number)).write_bytes(seed)
    findings: set[str] = set()
    counter, until_s = itertools.count(1), time.process_time() + arguments.seconds

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        rng = random.Random(seed)
        if rng.random() < 0.8:
            # Left alone, the corpus fills with broken files, and little gets past the parser.
            data = rng.choice([data, rng.choice(seeds)])
            with suppress(Exception):  # An earlier mutation broke the syntax.
                for _ in range(rng.choice([1, 1, 2, 4])):
                    data = target.mutate(data, rng)
                return data[:max_size]
        return bytes(atheris.Mutate(data, max_size))

    def attempt(data: bytes) -> None:
        try:
            target.run(data)
        except InputError:
            pass
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (
                place := f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            ) not in findings:
                findings.add(place)
                (scratch / place).write_bytes(data)
                print(f"Finding {scratch / place}: {error!s:.200}", flush=True)
        count = next(counter)
        if time.process_time() > until_s:
            print(f"{arguments.target}: {count:,} inputs, {len(findings)} finding(s)", flush=True)
            os._exit(bool(findings))  # libFuzzer takes any other way out for a crash.

    flags = [f"-seed={arguments.seed}", "-max_len=8192", "-timeout=60", f"-artifact_prefix={scratch}/"]
    atheris.Setup([sys.argv[0], *flags, "-verbosity=0", str(corpus)], attempt, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
