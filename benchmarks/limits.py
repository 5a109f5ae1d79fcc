"""How soon input past each limit of docs/reference/limits.md is refused, with the address space capped.

    OPENBLAS_NUM_THREADS=1 python benchmarks/limits.py

The variable keeps NumPy from reserving address space for each core.
Each file is read by a fresh process, and the time starts after its imports. The messages go to one server,
under the same cap, which must answer afterwards. test/core/test_limits.py holds the same cases, untimed.
"""

import json
import multiprocessing
import os
import resource
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import carla
import msgpack
import psutil

from driveagent_ros.agent.prompt import Prompt
from driveagent_ros.cli.options import resolve
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import KIB, MIB
from driveagent_ros.core.towns import read_town, town_files
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.scenarios.triggers_json import with_candidates
from driveagent_ros.scoring.analysis.logs import comfort
from driveagent_ros.scoring.analysis.result_file import read_results
from driveagent_ros.scoring.analysis.scoresheet import score
from driveagent_ros.world.planner import RoutePlanner
from driveagent_ros.world.town_file import from_town

CAP_BYTES = 1536 * MIB
ALLOWED_S = 1.0
POINT = '<position x="1" y="2" z="0"/>'
PLACE = {"x": 0, "y": 0, "z": 0, "yaw": 0}
BILLION_LAUGHS = '<!DOCTYPE a [<!ENTITY e0 "ha">{}]><a b="&e9;"/>'.format(
    "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
)
ORIGIN = [[0, 0, 0], [0, 0, 0]]


class Case(NamedTuple):
    read: Callable[[Path], object]
    content: Callable[[], str] | int
    """The file's text, or only its size in bytes."""
    cause: str

    def write(self, path: Path) -> Path:
        path.write_text("" if isinstance(self.content, int) else self.content())
        if isinstance(self.content, int):
            os.truncate(path, self.content)
        return path


def route(points: str = POINT * 2, rest: str = "", route_id: str = "1") -> str:
    return f'<route id="{route_id}" town="Gridford"><waypoints>{points}</waypoints>{rest}</route>'


def triggers(events: list[Any]) -> str:
    entry = {"scenario_type": "Scenario1", "available_event_configurations": events}
    return json.dumps({"available_scenarios": [{"Gridford": [entry]}]})


def ringway(old: str, new: str) -> str:
    return town_files(None)["Ringway"].read_text().replace(old, new, 1)


def plan(path: Path) -> object:
    [spec] = read_routes(path)
    planner = from_town(town_files(None)[spec.town], RoutePlanner)
    return planner.plan([carla.Location(*point_m) for point_m in spec.keypoints_m])


def results(path: Path) -> object:
    return read_results([path])


def log(path: Path) -> object:
    """Builds a Bench2Drive agent's log of a route."""
    scores = {"score_route": 100, "score_penalty": 1, "score_composed": 100}
    record = {"route_id": "1", "save_name": "log", "status": "Completed", "infractions": {}, "scores": scores}
    (file := path.with_name("result.json")).write_text(json.dumps({"_checkpoint": {"records": [record]}}))
    (path.parent / "log").mkdir(exist_ok=True)
    path.replace(path.parent / "log" / "metric_info.json")
    return comfort(score(read_results([file]), planned=1).rows, path.parent)


scenarios, settings = partial(with_candidates, []), partial(resolve, flags={})
prompt = partial(Prompt, constants={})
BOTH_WAYS = '<position x="44" y="-207.75" z="0"/><position x="44" y="-204.25" z="0"/>'
FILES = {
    "route file: size": Case(read_routes, 64 * MIB + 1, "limit of 64 MiB"),
    "route file: values": Case(read_routes, lambda: f"<r>{'<a/>' * 2_000_000}</r>", "limit of 2,000,000"),
    "route file: nesting": Case(read_routes, lambda: "<a>" * 33 + "</a>" * 33, "limit of 32"),
    "route file: endless nesting": Case(read_routes, lambda: "<a>" * 10**6, "limit of 32"),
    "route file: attributes": Case(
        read_routes, lambda: "<a {}/>".format(" ".join(f'a{n}=""' for n in range(100_000))), "limit of 100."
    ),
    "route file: entities": Case(read_routes, lambda: BILLION_LAUGHS, "entities"),
    "route file: routes": Case(read_routes, lambda: f"<r>{'<route/>' * 100_001}</r>", "limit of 100,000"),
    "route: id": Case(read_routes, lambda: route(route_id="x" * 81), "at most 80 bytes"),
    "route: numbers": Case(read_routes, lambda: route().replace('"2"', '"1000001"'), "within a million"),
    "route: keypoints": Case(read_routes, lambda: route(POINT * 20_001), "limit of 20,000"),
    "route: scenarios": Case(read_routes, lambda: route(rest="<scenario/>" * 1001), "limit of 1,000"),
    "route: length": Case(read_routes, lambda: route().replace('"1" y', '"100002" y', 1), "limit of 100 km"),
    "route: length by lane": Case(plan, lambda: route(BOTH_WAYS * 2000), "lanes it is longer than the limit"),
    "scenario file: size": Case(scenarios, 64 * MIB + 1, "limit of 64 MiB"),
    "scenario file: values": Case(scenarios, lambda: f"[{'0,' * 2_000_000}0]", "limit of 2,000,000"),
    "scenario file: nesting": Case(scenarios, lambda: "[" * 33 + "]" * 33, "limit of 32"),
    "scenario file: triggers": Case(
        scenarios, lambda: triggers([{"transform": PLACE}] * 20_001), "limit of 20,000"
    ),
    "scenario file: actors": Case(
        scenarios,
        lambda: triggers([{"transform": PLACE, "other_actors": {"left": [PLACE] * 101}}]),
        "limit of 100.",
    ),
    "result file: size": Case(results, 64 * MIB + 1, "limit of 64 MiB"),
    "result file: values": Case(results, lambda: f"[{'{},' * 1_000_000}0]", "limit of 2,000,000"),
    "result file: nesting": Case(results, lambda: '{"a":' * 100_000, "limit of 32"),
    "log: size": Case(log, 1024 * MIB + 1, "limit of 1024 MiB"),
    "log: values": Case(log, lambda: "," * 20_000_001, "limit of 20,000,000"),
    "town: size": Case(read_town, 250 * MIB + 1, "limit of 250 MiB"),
    "town: values": Case(read_town, lambda: "<" * 20_000_001, "limit of 20,000,000"),
    "town: nesting": Case(read_town, lambda: "<a>" * 33 + "</a>" * 33, "limit of 32"),
    "town: entities": Case(read_town, lambda: BILLION_LAUGHS, "entities"),
    "town: road length": Case(read_town, lambda: ringway('length="1', 'length="10001'), "limit of 10,000 km"),
    "town: geometry length": Case(read_town, lambda: ringway('"150"', '"1e300"'), "limit of 10,000 km"),
    "settings: size": Case(settings, 64 * KIB + 1, "limit of 64 KiB"),
    "settings: nesting": Case(settings, lambda: "routes: " + "[" * 60_000, "limit of 32"),
    "settings: aliases": Case(settings, lambda: f"town: &a {'x' * 9000}\nroutes: [{'*a,' * 9000}]", "alias"),
    "prompt: size": Case(prompt, 64 * KIB + 1, "limit of 64 KiB"),
    "prompt: nesting": Case(prompt, lambda: "{{" + "(" * 30_000, "nested too deeply"),
}


def call(name: str, *arguments: Any) -> bytes:
    return bytes(msgpack.packb([0, 1, name, [[False], *arguments]]))


def spawns(count: int, type_id: str, *attributes: list[Any]) -> bytes:
    return call("apply_batch", [[[0, [[1, type_id, attributes], ORIGIN, [False], []]]]] * count, False)


def cameras(count: int, side_px: int) -> bytes:
    return spawns(count, "sensor.camera.rgb", *([f"image_size_{axis}", 2, str(side_px)] for axis in "xy"))


# The parts to send, and what the reply must say. With None, the server must hang up.
MESSAGES: dict[str, tuple[Callable[[], list[bytes]], str | None]] = {
    "message: size": (lambda: [b"\xdc\x01\x2c", *[msgpack.packb(bytes(MIB))] * 257], None),
    "message: one long text": (lambda: [b"\xdb\xff\xff\xff\xff", *[bytes(MIB)] * 257], None),
    "message: values": (lambda: [call("version", [[0] * 1000] * 1000)], None),
    "message: array length": (lambda: [b"\xdd\x00\x00\x80\x01"], None),
    "message: nesting": (lambda: [b"\xdc\x80\x00" * 1025], None),
    "camera: side": (lambda: [cameras(1, 4097)], "1 to 4096 pixels"),
    "cameras: pixels": (lambda: [cameras(8, 4096)], "limit of 128 megapixels"),
    "actor: attributes": (lambda: [spawns(1, "sensor.other.imu", *[["a", 4, ""]] * 201)], "limit of 200"),
    "actor: attribute length": (
        lambda: [spawns(1, "sensor.other.imu", ["a", 4, "x" * 1000])],
        "limit of 1,000",
    ),
    "actors": (lambda: [spawns(2001, "static.prop.constructioncone")], "limit of 2,000"),
}


def exchange(address: tuple[str, int], parts: list[bytes]) -> Any:
    """Sends the parts, and returns the server's result, or None if it hangs up."""
    replies = msgpack.Unpacker()
    with socket.create_connection(address, timeout=60) as link, suppress(ConnectionError):
        for part in parts:
            link.sendall(part)
        while data := link.recv(MIB):
            replies.feed(data)
            for *_, result in replies:
                return result
    return None


def is_refusal(result: Any, cause: str | None) -> bool:
    """Whether the result refuses for this cause. Of a batch, only the last command is past the limit."""
    if cause is None or result is None:
        return result is cause
    return cause in str(result[-1]) and all(succeeded for [[succeeded, _]] in result[:-1])


def clear_up(address: tuple[str, int], result: Any) -> None:
    spawned = [actor_id for [[succeeded, actor_id]] in result or [] if succeeded]
    assert exchange(address, [call("apply_batch", [[[1, [each]]] for each in spawned], False)]) is not None


def timed(is_refused: Callable[[], bool], process: psutil.Process) -> tuple[bool, float, float]:
    """Returns whether the input was refused, the wall time, and the CPU time of the refusing process."""
    started_s, used_s = time.perf_counter(), sum(process.cpu_times()[:2])
    return is_refused(), time.perf_counter() - started_s, sum(process.cpu_times()[:2]) - used_s


def time_file(name: str, path: Path) -> tuple[bool, float, float]:
    def is_refused() -> bool:
        try:
            FILES[name].read(path)
        except InputError as error:
            return FILES[name].cause in str(error)
        return False

    return timed(is_refused, psutil.Process())


def time_message(name: str, address: tuple[str, int], server: psutil.Process) -> tuple[bool, float, float]:
    build, cause = MESSAGES[name]
    parts, results = build(), []

    def is_refused() -> bool:
        results.append(exchange(address, parts))
        return is_refusal(results[0], cause)

    row = timed(is_refused, server)
    clear_up(address, results[0])
    return row


def main() -> None:
    rows: dict[str, tuple[bool, float, float]] = {}
    with tempfile.TemporaryDirectory() as scratch, closing(ProcessGroup(Path(scratch))) as processes:
        resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))  # Children inherit it.
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            for name, case in FILES.items():
                rows[name] = pool.apply(time_file, (name, case.write(Path(scratch) / "input")))
        host, port = processes.start_simulator(None).split(":")
        [server] = psutil.Process().children()
        rows |= {name: time_message(name, (host, int(port)), server) for name in MESSAGES}
    for name, (refused, wall_s, cpu_s) in rows.items():
        print(f"{name:30} {'refused' if refused else 'NOT REFUSED':12} {wall_s:.2f} s, {cpu_s:.2f} s of CPU")
    passed = sum(refused and wall_s < ALLOWED_S for refused, wall_s, _ in rows.values())
    print(f"{passed} of {len(rows)} were refused within {ALLOWED_S:g} s and {CAP_BYTES // MIB} MiB.")
    sys.exit(passed < len(rows))


if __name__ == "__main__":
    main()
