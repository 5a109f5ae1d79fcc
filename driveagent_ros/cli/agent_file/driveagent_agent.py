"""The agent file for the official evaluator's MAP track. `driveagent agent-file` prints its path."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

import carla
from leaderboard.autoagents.autonomous_agent import AutonomousAgent, Track
from leaderboard.envs.sensor_interface import (
    SensorConfigurationInvalid,
    SensorInterface,
    SensorReceivedNoData,
)

from driveagent_ros.cli.options import resolve
from driveagent_ros.cli.text import plain
from driveagent_ros.leaderboard.map_track_agent import MAP, MapTrackAgent
from driveagent_ros.leaderboard.official import restore_getchildren

# The evaluator imports this before it reads its routes, so it needs no launcher.
restore_getchildren()


def get_entry_point() -> str:
    return "DriveAgent"


class _MapKeeper(SensorInterface):
    """Keeps the OpenDRIVE map, which the evaluator drops if it arrives after the other sensors."""

    opendrive: str | None = None

    def update_sensor(self, tag: str, data: Any, frame: int) -> None:
        if tag == MAP:
            self.opendrive = data["opendrive"]
        super().update_sensor(tag, data, frame)


class DriveAgent(AutonomousAgent):
    _pilot: MapTrackAgent | None = None

    def setup(self, path_to_conf_file: str) -> None:
        # Bench2Drive appends a name for each route.
        path = re.sub(r"\+RouteScenario_.*", "", path_to_conf_file or "")
        self._pilot = MapTrackAgent(resolve(Path(path) if path else None, {}))
        track = _chosen_track()
        if objection := self._pilot.track_error(track):
            raise SensorConfigurationInvalid(objection)
        self.track = Track(track)
        self.sensor_interface = _MapKeeper()

    def sensors(self) -> list[dict[str, Any]]:
        assert self._pilot
        return self._pilot.sensors()

    def run_step(self, input_data: dict[str, tuple[int, Any]], _timestamp: float) -> carla.VehicleControl:
        assert self._pilot
        if not self._pilot.has_begun:
            opendrive = (
                input_data[MAP][1]["opendrive"] if MAP in input_data else self.sensor_interface.opendrive
            )
            if opendrive is None:
                return carla.VehicleControl(brake=1.0)
            self._pilot.begin(opendrive, [transform for transform, _ in self._global_plan_world_coord])
        control, decision = self._pilot.step(input_data)
        if decision and (failure := decision.failure):
            # The evaluator puts only this one exception down to the simulation, and not to the agent.
            raise (SensorReceivedNoData if failure.is_fault else RuntimeError)(failure.message)
        if decision:
            outcome = decision.plan_in_words or decision.problem
            print(plain(f"driveagent at {decision.time_s:.1f} s: {outcome}"))
        return control

    def destroy(self) -> None:
        if self._pilot:
            self._pilot.close()


def _chosen_track() -> str:
    """The track on the evaluator's command line, which it does not pass to its agent."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--track", default="SENSORS" if "evaluator" in Path(sys.argv[0]).name else "MAP")
    return str(parser.parse_known_args()[0].track)
