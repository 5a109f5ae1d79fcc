"""The state that outlives an episode: the clock, the settings, the streams and the towns on offer."""

import itertools
import secrets
import time
from pathlib import Path
from typing import Any, NamedTuple

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.town_handover import file_attribute, file_stamp, name_in
from driveagent_ros.core.towns import read_town, town_name, unknown_town
from driveagent_ros.sim import wire
from driveagent_ros.sim.actors import Actor, RpcError
from driveagent_ros.sim.blueprints import STRING
from driveagent_ros.sim.episode_state import EpisodeState
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.releases import Release
from driveagent_ros.sim.sensor_base import Sensor
from driveagent_ros.sim.sensor_catalogue import SENSORS
from driveagent_ros.sim.sensors import check_load, make_sensor
from driveagent_ros.sim.static_world import StaticWorld, StaticWorldCache
from driveagent_ros.sim.streams import EPISODE_STREAM, Stream, StreamServer
from driveagent_ros.sim.surroundings import Surroundings
from driveagent_ros.sim.world import World

FREE_STEP_S = 0.05
MIN_STEP_S = 1e-4
MAX_STEP_S = 10.0
UPLOADED_TOWN = "OpenDriveMap"
RESUBSCRIBE_S = 1.0


class WorldSettings(NamedTuple):
    """CARLA's world settings, in wire order. Those on physics steps, culling and tiles have no effect."""

    synchronous: bool = False
    no_rendering: bool = False
    fixed_step: Any = (False,)
    substepping: bool = True
    max_substep_s: float = 0.01
    max_substeps: int = 10
    max_culling_m: float = 0.0
    deterministic_ragdolls: bool = True
    tile_stream_m: float = 3000.0
    actor_active_m: float = 2000.0
    spectator_as_ego: bool = True

    @classmethod
    def of(cls, fields: list[Any]) -> "WorldSettings":
        """Decodes the settings. Each field gets its proper type, since other clients read them back."""
        sent = cls(*fields)
        step_s = wire.number(sent.fixed_step[1]) if sent.fixed_step[0] else 0.0
        if step_s and not MIN_STEP_S <= step_s <= MAX_STEP_S:
            raise RpcError(f"fixed_delta_seconds must be from {MIN_STEP_S:g} to {MAX_STEP_S:g}")
        for value in sent[3:]:
            wire.number(value)
        sent = sent._replace(fixed_step=(True, step_s) if step_s else (False,))
        return cls._make((type(default)(value) for default, value in zip(cls(), sent, strict=True)))

    @property
    def step_s(self) -> float:
        return self.fixed_step[1] if self.fixed_step[0] else FREE_STEP_S


class Simulator:
    def __init__(self, towns: dict[str, Path], first_town: str, release: Release) -> None:
        self.release = release
        self.towns = towns
        self.uploaded_xodr = ""
        self._settings = WorldSettings()
        self.stream_port = 0
        self.frame = 0
        self.episode_id = secrets.randbits(48)
        self.streams = {EPISODE_STREAM: Stream()}
        self.stream_server = StreamServer(self.streams)
        self._actor_ids = itertools.count(1)
        self._static_worlds = StaticWorldCache()
        self._last_read = "", "", ""
        self.world = self._build(first_town)
        self._episode_state = EpisodeState(self.world)
        self._sensors: dict[int, Sensor] = {}
        self._stream_ids = itertools.count(EPISODE_STREAM + 1)
        self._next: tuple[World, bool] | None = None
        self._switch_after_s = 0.0
        self.surroundings = Surroundings(self.world)
        self.step()

    @property
    def settings(self) -> WorldSettings:
        return self._settings

    @settings.setter
    def settings(self, settings: WorldSettings) -> None:
        check_load(self._sensors.values(), settings.step_s)
        self._settings = settings

    def request_town(self, name: str, reset_settings: bool) -> None:
        """Queues a town change until the client has subscribed again: a Traffic Manager crashes otherwise."""
        self._next = self._build(name) if name else self._populate(self.world.static_world), reset_settings
        self._switch_after_s = time.monotonic() + RESUBSCRIBE_S

    def subscribe(self, stream_id: int) -> bytes:
        if stream_id == EPISODE_STREAM:
            self._switch_after_s = 0.0
        else:
            self.stream_server.expect(stream_id)
        return wire.token(stream_id, self.stream_port)

    def spawn(self, description: list[Any], pose: Pose, parent: Actor | None) -> Actor:
        uid, type_id, attributes = description
        actor = self.world.spawn([uid, type_id, self.release.from_client(attributes)], pose, parent)
        if actor.type_id in SENSORS:
            try:
                sensor = make_sensor(actor, next(self._stream_ids), self.release)
                check_load([*self._sensors.values(), sensor], self.settings.step_s)
            except RpcError:
                self.world.destroy(actor)
                raise
            self._sensors[actor.id] = sensor
            self.streams[sensor.stream_id] = Stream()
        return actor

    def destroy(self, actor: Actor) -> None:
        self.world.destroy(actor)
        if sensor := self._sensors.pop(actor.id, None):
            del self.streams[sensor.stream_id]

    def describe(self, actor: Actor) -> list[Any]:
        sensor = self._sensors.get(actor.id)
        token = wire.token(sensor.stream_id, self.stream_port) if sensor else b""
        return wire.actor(actor, self.release, token)

    def step(self) -> None:
        map_changed = self._switch_town()
        self.stream_server.admit_expected()
        dt_s = self.settings.step_s
        self.frame += 1
        self.world.step(dt_s, self.settings.actor_active_m, self.settings.spectator_as_ego)
        self.surroundings.refresh(self.world)
        # A collision goes out before its frame, so that ScenarioRunner judges it by the speed before it.
        self._measure(dt_s, collisions=True)
        flags = map_changed | self._list_lamps()
        state = self._episode_state.parts(self.episode_id, time.monotonic(), dt_s, flags)
        episode = self.streams[EPISODE_STREAM]
        # A client that joins a synchronous world would otherwise see no actors until the next tick.
        episode.replay = wire.message(
            self.release.episode_payload, self.frame, self.world.time_s, Pose(), *state
        )
        episode.send(episode.replay)
        self._measure(dt_s, collisions=False)

    def _list_lamps(self) -> int:
        cameras = [each for each in self._sensors.values() if each.is_rgb]
        eyes = {
            (each.actor.parent or each.actor).pose
            for each in cameras
            if self.streams[each.stream_id].was_asked_for
        }
        return self.world.street_lamps.list_around(eyes) if eyes else 0

    def _measure(self, dt_s: float, collisions: bool) -> None:
        for sensor in self._sensors.values():
            if sensor.is_collision == collisions and sensor.is_due(dt_s):
                stream = self.streams[sensor.stream_id]
                if stream.sessions and not (sensor.is_camera and self.settings.no_rendering):
                    for kind, (first, *rest) in sensor.measure(self.surroundings):
                        header = wire.header(
                            kind, self.frame, self.world.time_s, sensor.actor.pose, first, *rest
                        )
                        stream.send(header + first, *rest)

    def _switch_town(self) -> bool:
        if self._next is None or time.monotonic() < self._switch_after_s:
            return False
        (world, reset_settings), self._next = self._next, None
        for sensor in list(self._sensors.values()):
            self.destroy(sensor.actor)
        self.world, self._episode_state = world, EpisodeState(world)
        self.episode_id += 1
        defaults = WorldSettings()
        # As in CARLA, a load resets the large maps' distances even where the other settings are kept.
        kept = self.settings._replace(
            tile_stream_m=defaults.tile_stream_m, actor_active_m=defaults.actor_active_m
        )
        self.settings = defaults if reset_settings else kept
        return True

    def _populate(self, static_world: StaticWorld) -> World:
        """A new world. Where the client allows it, ids start afresh, so no drive depends on earlier ones."""
        world = World(static_world, self._actor_ids if self.release.remembers_actors else itertools.count(1))
        world.spectator.attributes += [
            [file_attribute(name), STRING, file_stamp(path)] for name, path in self.towns.items()
        ]
        return world

    def _read(self, name: str) -> str:
        """A town's text. Each route loads its town again, so the last is kept until its file changes."""
        if self._last_read[:2] != (name, stamp := file_stamp(self.towns[name])):
            self._last_read = name, stamp, read_town(self.towns[name])
        return self._last_read[2]

    def _build(self, spelling: str) -> World:
        name = town_name(spelling)
        try:
            if name == UPLOADED_TOWN and self.uploaded_xodr:
                xodr = self.uploaded_xodr
                name = name_in(xodr) or name
            elif name in self.towns:
                xodr = self._read(name)
            else:
                raise RpcError(unknown_town(name, list(self.towns)))
            return self._populate(self._static_worlds.get(name, xodr))
        except (InputError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise RpcError(f"{self.towns.get(name, name)} is not usable OpenDRIVE: {error}") from error
