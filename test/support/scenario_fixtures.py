"""Drives that also log what a scenario's actors and lights do.

Nothing here asserts, so as a plug-in it needs no rewriting: PYTEST_DONT_REWRITE.
"""

import math
from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatch
from typing import NamedTuple

import pytest

from driveagent_ros.core import frames
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.scenarios.manager import ScenarioManager
from driveagent_ros.scenarios.route_file import read_routes

ROUTES = {route.id: route for route in read_routes(BUNDLED / "routes" / "scenario_types.xml")}
EVERY_TICKS = 2


class Seen(NamedTuple):
    """An actor at one moment, placed along and to the left of the route."""

    time_s: float
    along_m: float
    left_m: float
    speed_mps: float
    heading_deg: float
    """To the left of the route's first heading."""
    ego_m: float
    ego_mps: float


class Track(list):
    type_id = role = ""
    lamps = 0

    @property
    def start(self):
        """When it first moves."""
        return next(seen for seen in self if seen.speed_mps > 0.1)

    @property
    def top_mps(self):
        return max(seen.speed_mps for seen in self)


def typed(kind, **changes):
    """The type's own route, with other parameters or another scenario."""
    route = ROUTES[kind]
    [spec] = route.scenarios
    changes["parameters"] = spec.parameters | changes.get("parameters", {})
    return replace(route, scenarios=(replace(spec, **changes),))


@pytest.fixture
def play(drive, monkeypatch):
    """As `drive`. The log also has `stage`, `scenario_manager`, `tracks(pattern, role)` and rows' `light`."""
    stages, build = [], ScenarioManager.__init__

    def note_stage(scenario_manager, stage, *others):
        stages.append((stage, scenario_manager))
        build(scenario_manager, stage, *others)

    monkeypatch.setattr(ScenarioManager, "__init__", note_stage)

    def play(route, driver, seconds, each_tick=None, **settings):
        tracks = defaultdict(Track)

        def watch(log, row):
            log.stage, log.scenario_manager = stages[-1]
            stage = log.stage
            row["wrong_way"] = stage.exemptions.wrong_way_allowed
            row["blocking"] = stage.exemptions.blocking_allowed
            row["light"] = str(log.light.state) if log.light else None
            if len(log.rows) % EVERY_TICKS:
                snapshot = log.world.get_snapshot()
                for actor in stage.actor_pool.actors.values():
                    if actor.id != log.ego.id and not actor.parent and snapshot.has_actor(actor.id):
                        _note(tracks[actor.id], actor, log, row)
            if each_tick:
                each_tick(log, row)

        def find_light(log):
            first = log.briefing.route[0].lane_id
            ids = [
                line.signal_id for line in log.briefing.stop_lines if line.is_light and line.lane_id == first
            ]
            log.light = log.world.get_actor(ids[0]) if ids else None

        route = ROUTES[route] if isinstance(route, str) else route
        log = drive(route, driver, seconds, find_light, watch, **settings)
        log.tracks = lambda pattern="*", role="scenario": [
            track for track in tracks.values() if fnmatch(track.type_id, pattern) and track.role == role
        ]
        return log

    return play


def _note(track, actor, log, row):
    if not track:
        track.type_id, track.role = actor.type_id, actor.attributes["role_name"]
        track.lamps = int(actor.get_light_state()) if actor.type_id.startswith("vehicle") else 0
    yaw_rad = frames.yaw_from_carla(actor.get_transform().rotation.yaw) - log.line.yaw_rad(0)
    velocity = actor.get_velocity()
    track.append(
        Seen(
            row["time_s"],
            *log.place_of(actor),
            math.hypot(velocity.x, velocity.y),
            math.degrees(math.remainder(yaw_rad, math.tau)),
            row["along_m"],
            row["speed_mps"],
        )
    )
