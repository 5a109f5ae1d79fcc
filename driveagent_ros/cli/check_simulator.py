"""The embedded simulator on which `driveagent check` tries scenarios."""

import sys
import tempfile
from contextlib import ExitStack, closing, redirect_stdout
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import carla

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.scenarios.hosted.staging_check import check_hosted
from driveagent_ros.scenarios.staging_check import check_staging
from driveagent_ros.scenarios.validation import Problem, RouteCheck
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.town_map import TownMap


class StagingServer:
    """Starts with the first route that needs it, and keeps a map loaded until another is needed."""

    def __init__(self, maps_dir: Path | None, seed: int) -> None:
        self._maps_dir, self._seed = maps_dir, seed
        self._exits = ExitStack()
        self._loaded: dict[TownMap, carla.World] = {}

    def try_scenarios(self, findings: RouteCheck, town_map: TownMap) -> RouteCheck:
        """The findings, with what cannot be staged."""
        route, dense_route = findings.route, findings.dense_route
        if not (route.hosted or (route.scenarios and dense_route)):
            return findings
        if findings.is_refused:
            note = "Its scenarios were not tried, as `run` refuses the route as it is written."
            return replace(findings, notes=[*findings.notes, note])
        server = self._server
        try:
            if town_map not in self._loaded:
                self._loaded = {town_map: server.open_town(town_map.town, town_map.part)}
            if dense_route:
                world = self._loaded[town_map]
                staging = check_staging(server.client, world, town_map, route, dense_route, self._seed)
            else:
                # It may leave the lights, the weather or the friction changed.
                world = self._loaded.pop(town_map)
                with redirect_stdout(sys.stderr):
                    staging, start = check_hosted(server.client, world, town_map, route, self._seed)
                findings = replace(findings, dense_route=start)
        except InputError as error:
            if not route.hosted:
                raise
            return replace(findings, problems=[*findings.problems, Problem(str(error))])
        except RunError as error:  # There is no room for the ego.
            problem = Problem(f"{route.source}: {error}", next(iter(route.keypoints_m), None))
            return replace(findings, problems=[*findings.problems, problem])
        except RuntimeError as error:  # The client raises nothing more exact.
            self._processes.check()
            raise RunError(f"The simulator failed while route {route.id} was tried: {error}") from error
        return findings.with_staging(staging)

    def close(self) -> None:
        self._exits.close()

    @cached_property
    def _processes(self) -> ProcessGroup:
        logs_dir = self._exits.enter_context(tempfile.TemporaryDirectory(prefix="driveagent-"))
        return self._exits.enter_context(closing(ProcessGroup(Path(logs_dir))))

    @cached_property
    def _server(self) -> CarlaConnection:
        server = CarlaConnection(self._processes.start_simulator(self._maps_dir), self._maps_dir)
        self._exits.callback(server.release)
        return server
