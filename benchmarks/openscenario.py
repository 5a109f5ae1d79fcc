"""Runs ScenarioRunner's example OpenSCENARIO files on the embedded simulator, and prints a table of verdicts.

With --compare, scenario_runner.py then plays each file that ended by itself, while the ego repeats the logged
controls. Its criteria should say what ours said. CARLA's `agents` and ScenarioRunner's packages must be on
PYTHONPATH, and Town01 and Town04 installed or in --maps.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from lxml import etree

from driveagent_ros.core.vehicle import LINCOLN
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.runlog.reader import RouteLog, RunFolder
from driveagent_ros.runlog.verdict import Verdict
from driveagent_ros.scenarios.hosted.whole_drive import NO_CRITERIA
from driveagent_ros.world.traffic_manager import free_manager_port

PATIENCE_S = 900
DRIVEAGENT = [sys.executable, "-m", "driveagent_ros"]
CONTROLLER = """
import json
import carla
from srunner.scenariomanager.actorcontrols.basic_control import BasicControl

class LoggedControl(BasicControl):
    def __init__(self, actor, args):
        super().__init__(actor)
        self._ticks = map(json.loads, open(args["log"]).readlines())

    def reset(self):
        pass

    def run_step(self):
        if tick := next(self._ticks, None):
            self._actor.apply_control(carla.VehicleControl(tick["throttle"], tick["steer"], tick["brake"]))
"""


def drive(file: Path, out: Path, flags: list[str]) -> RouteLog | str:
    """The drive's log, or else the message that it got."""
    command = [*DRIVEAGENT, "run", str(file), "--transport=direct", f"--out={out}", *flags]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    except subprocess.TimeoutExpired:
        return "It hung."
    if not (out / "run.json").is_file():
        return done.stderr.strip().splitlines()[-1]
    log = RunFolder(out).route(file.stem, 0)
    return log if log.summary else log.fault or done.stderr.strip().splitlines()[-1]


def with_logged_controls(file: Path, log: RouteLog, folder: Path) -> Path | None:
    """A copy of the file in which our car repeats that drive. None if its ego comes from a catalogue."""
    tree = etree.parse(file)
    if not (egos := tree.xpath("//ScenarioObject[Vehicle//Property[@value = 'ego_vehicle']]")):
        return None
    egos[0].find("Vehicle").set("name", LINCOLN)
    [properties] = tree.xpath(
        "//Private[@entityRef = $name]//Controller/Properties", name=egos[0].get("name")
    )
    properties.clear()
    (folder / "logged_control.py").write_text(CONTROLLER)
    for name, path in {"module": folder / "logged_control.py", "log": log.folder / "ticks.jsonl"}.items():
        etree.SubElement(properties, "Property", name=name, value=str(path.absolute()))
    tree.write(folder / file.name)
    return folder / file.name


def compared(checkout: Path, file: Path, log: RouteLog, ours: Verdict, maps: Path | None) -> str:
    with tempfile.TemporaryDirectory() as name, closing(ProcessGroup(Path(name))) as processes:
        if not (copy := with_logged_controls(file, log, Path(name))):
            return "Not compared"
        traffic_port = free_manager_port()
        host, port = processes.start_simulator(maps).split(":")
        flags = [f"--host={host}", f"--port={port}", f"--trafficManagerPort={traffic_port}", "--timeout=60"]
        flags += [f"--openscenario={copy}", "--sync", "--json", f"--outputDir={name}"]
        command = [*DRIVEAGENT, "official", str(checkout.absolute() / "scenario_runner.py"), *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
        if not (results := list(Path(name).glob("*.json"))):
            errors = [line for line in done.stderr.splitlines() if "Error" in line]
            return f"It raised {errors[0] if errors else 'nothing, and gave no result'}"
        theirs = json.loads(results[0].read_text())
    found = {each["name"]: each for each in theirs["criteria"]}
    differences = [
        f"{each.name} {'passes' if found[each.name]['success'] else 'fails'}"
        for each in ours.criteria
        if found[each.name]["success"] == each.fails
    ]
    values = [
        f"{each.name} {found[each.name]['actual']:g}"
        for each in ours.criteria
        if found[each.name]["actual"] != float(each.actual)
    ]
    if differences or theirs["success"] != ours.has_passed:
        return f"Differs: {', '.join(differences)}"
    return "Agrees" + "".join(f"; {each}" for each in values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="Of carla-simulator/scenario_runner.")
    parser.add_argument("--out", type=Path, required=True, help="For the runs. Finished ones are kept.")
    parser.add_argument("--maps", type=Path)
    parser.add_argument("--policy", default="expert")
    parser.add_argument("--only", nargs="*", help="The files' names, without .xosc.")
    parser.add_argument("--compare", action="store_true")
    given = parser.parse_args()
    paths = [str(given.checkout.absolute()), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    flags = [f"--policy={given.policy}", *([f"--maps={given.maps}"] if given.maps else [])]
    files = sorted(given.checkout.glob("srunner/examples/*.xosc"))
    files = [file for file in files if not given.only or file.stem in given.only]
    if not files:
        parser.error(f"{given.checkout}/srunner/examples holds no such file")
    print("| File | Verdict | Not met | Ended by | Time, s | scenario_runner.py |\n|---|---|---|---|---|---|")
    verdicts = 0
    for file in files:
        log = drive(file, given.out / given.policy / file.stem, flags)
        if isinstance(log, str):
            print(f"| {file.stem} | None | {log} | | | |", flush=True)
            continue
        assert log.summary and log.summary.record.verdict
        verdicts += 1
        verdict, time_s = log.summary.record.verdict, log.summary.record.meta.duration_game
        has_criteria = NO_CRITERIA not in log.summary.notes
        can_compare = given.compare and has_criteria and verdict.ended_by == "the scenario"
        theirs = compared(given.checkout, file, log, verdict, given.maps) if can_compare else ""
        unmet = ", ".join(f"{each.name} {each.actual}" for each in verdict.criteria if each.fails)
        result = verdict.result + ("" if has_criteria else ", by a stand-in")
        print(
            f"| {file.stem} | {result} | {unmet} | {verdict.ended_by} | {time_s:.0f} | {theirs} |", flush=True
        )
    print(f"\n{verdicts} of {len(files)} files ran to a verdict.")
    sys.exit(verdicts < 0.9 * len(files))


if __name__ == "__main__":
    main()
