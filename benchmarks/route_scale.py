"""What a route file of ten times the size costs to read, and to check.

    python benchmarks/route_scale.py bench2drive220.xml [--maps DIR]

The file's routes are repeated under new ids. Each value is the median of fresh processes, in CPU time
and peak resident memory. Reading leaves out the imports; `driveagent check` is the whole command,
with the embedded server that it starts for the towns at hand. Its memory is that of the largest process.
"""

import argparse
import copy
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from lxml import etree

TIMES = 10
REPEATS = 3
READ = """
import pathlib, sys, time
from driveagent_ros.scenarios.route_file import read_routes

def peak_mib():
    return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

before_s, before_mib = time.process_time(), peak_mib()
read_routes(pathlib.Path(sys.argv[1]))
print(time.process_time() - before_s, peak_mib() - before_mib)
"""


def enlarge(source: Path, target: Path) -> None:
    routes = list(etree.parse(source).iter("route"))
    with target.open("wb") as file:
        file.write(b"<routes>")
        for number in range(TIMES):
            for route in map(copy.deepcopy, routes):
                route.set("id", f"{route.get('id')}.{number}")
                file.write(etree.tostring(route))
        file.write(b"</routes>")


def read(path: Path, _flags: list[str]) -> tuple[float, float]:
    time_s, memory_mib = subprocess.check_output([sys.executable, "-c", READ, path]).split()
    return float(time_s), float(memory_mib)


def check(path: Path, flags: list[str]) -> tuple[float, float]:
    command = [sys.executable, "-m", "driveagent_ros", "check", str(path), *flags]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure a route file against ten times its routes.")
    parser.add_argument("route_file", type=Path)
    parser.add_argument("--maps", help="a folder of .xodr files, for the check")
    arguments = parser.parse_args()
    flags = ["--maps", arguments.maps] if arguments.maps else []
    with tempfile.TemporaryDirectory() as scratch:
        large = Path(scratch) / "large.xml"
        enlarge(arguments.route_file, large)
        for measure in (read, check):
            (one_s, one_mib), (ten_s, ten_mib) = (
                map(median, zip(*(measure(path, flags) for _ in range(REPEATS)), strict=True))
                for path in (arguments.route_file, large)
            )
            print(
                f"{measure.__name__:6} {one_s:.2f} s to {ten_s:.2f} s ({ten_s / one_s:.1f} times), "
                f"{one_mib:.0f} MiB to {ten_mib:.0f} MiB ({ten_mib / max(one_mib, 1):.1f} times)"
            )


if __name__ == "__main__":
    main()
