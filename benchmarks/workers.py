"""The expert's routes with one worker, with two, and on a Ray cluster of two nodes that loses one.

python benchmarks/workers.py bench2drive220.xml OUT_DIR [--every N]

The cluster listens on every interface, so run this in a network namespace of its own. Finished runs in
OUT_DIR are not driven again.
"""

import argparse
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from runs import drives, faults, marked, marking, run_to_end, running, wait_until

from driveagent_ros.scenarios.route_file import read_routes

RAY = str(Path(sys.executable).with_name("ray"))
TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


def end(mark: str) -> None:
    """Kills every process with this mark at once, as a power cut would."""
    for process in marked(mark):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def node(mark: str, *arguments: str) -> Iterator[None]:
    command = [RAY, "start", "--num-cpus=2", "--disable-usage-stats", *arguments]
    try:
        subprocess.run(command, env=os.environ | TOKEN | marking(mark), check=True, stdout=subprocess.DEVNULL)
        yield
    finally:
        end(mark)


@contextmanager
def head(mark: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        node(mark, "--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={folder}"),
    ):
        yield f"127.0.0.1:{port}"


def on_a_cluster(out: Path, flags: list[object], routes: int) -> Path:
    second = f"{out} second"
    with (
        head(f"{out} head") as address,
        node(second, f"--address={address}"),
        running(out, *flags, "--workers", 2, "--ray", address, env=TOKEN) as run,
    ):
        wait_until(
            lambda: len(list(out.glob("routes/*/route.json"))) >= routes / 2 or not run.is_running, 1e5
        )
        print(f"The second node is lost, with {len(marked(second, 'cli.worker_entry'))} client(s) on it.")
        end(second)
        run.finish(patience_s=None)
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("route_file", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--every", type=int, default=10, help="takes one in so many of the routes")
    arguments = parser.parse_args()
    routes = ",".join(route.id for route in read_routes(arguments.route_file)[:: arguments.every])
    flags = [arguments.route_file, "--routes", routes, "--policy", "expert"]
    expected = drives(run_to_end(arguments.out / "expert", *flags, "--transport", "direct"))
    others = {
        "Two workers, over ROS": run_to_end(arguments.out / "two_workers", *flags, "--workers", 2),
        "The cluster": on_a_cluster(
            arguments.out / "cluster", [*flags, "--transport", "direct"], len(expected[1])
        ),
    }
    for name, out in others.items():
        ticks, results = drives(out)
        same_ticks = sum(ticks.get(route) == log for route, log in expected[0].items())
        same_records = sum(record in results for record in expected[1])
        print(
            f"{name}: of {len(expected[1])} routes, {same_ticks} have one worker's ticks "
            f"and {same_records} its record. Faults: {[fault['cause'] for fault in faults(out)]}"
        )
    sys.exit(0 if all(drives(out) == expected for out in others.values()) else 1)


if __name__ == "__main__":
    main()
