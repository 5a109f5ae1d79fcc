"""Reads the scene around an ego for the log, at every tick. No driver is given any of it."""

import math
from typing import Any

import carla
import numpy as np

from driveagent_ros.core import frames
from driveagent_ros.core.line_of_sight import within
from driveagent_ros.runlog.scene import Body, SceneLine, SceneTick, SignalPlace
from driveagent_ros.world.signals import Signal, Signals
from driveagent_ros.world.truth import BODIES, LIGHT_STATES, RANGE_M, label_of
from driveagent_ros.world.visibility import REREAD_EVERY_M, opaque_boxes

# The signals in range are listed again when the ego has moved this far.
RELIST_EVERY_M = 20.0


class SceneReader:
    def __init__(self, world: carla.World, ego: carla.Actor, signals: Signals, with_walls: bool) -> None:
        """Walls are worth their cost only for a driver whose sensors they can block."""
        self._world, self._ego_id, self._signals, self._with_walls = world, ego.id, signals, with_walls
        self._present: set[int] = set()
        self._body_ids: list[int] = []
        self._unreported: dict[int, Body] = {}
        self._placed: set[int] = set()
        self._near_lights: list[carla.TrafficLight] = []
        self._states: dict[int, Any] = {}
        self._walls: set[tuple[float, ...]] = set()
        self._listed_at: carla.Location | None = None
        self._walls_read_at: carla.Location | None = None

    def read(self, frame: int) -> SceneTick:
        snapshot = self._world.get_snapshot()
        states = [snapshot.find(actor_id) for actor_id in self._body_ids]
        if len(snapshot) != len(self._present) or not all(states):
            self._take_stock(snapshot)
            states = [snapshot.find(actor_id) for actor_id in self._body_ids]
        here, actors, bodies = snapshot.find(self._ego_id).get_transform().location, [], []
        for actor_id, state in zip(self._body_ids, states, strict=True):
            transform = state.get_transform()
            if here.distance(location := transform.location) < RANGE_M:
                x_mps, y_mps, _ = frames.vector_from_carla(state.get_velocity())
                yaw_rad = frames.yaw_from_carla(transform.rotation.yaw)
                actors.append((actor_id, *frames.vector_from_carla(location), yaw_rad, x_mps, y_mps))
                if actor_id in self._unreported:
                    bodies.append(self._unreported.pop(actor_id))
        news = {"bodies": bodies, "signals": self._new_signals(here), "walls": self._new_walls(here)}
        changes = {name: new for name, new in (news | {"lights": self._changed_lights()}).items() if new}
        return SceneTick(actors, SceneLine(frame=frame, **changes) if changes else None)

    def _take_stock(self, snapshot: carla.WorldSnapshot) -> None:
        before, self._present = self._present, {actor.id for actor in snapshot}
        self._body_ids = [actor_id for actor_id in self._body_ids if actor_id in self._present]
        for actor in self._world.get_actors(sorted(new)) if (new := self._present - before) else ():
            if actor.type_id.startswith(BODIES):
                box = actor.bounding_box
                self._body_ids.append(actor.id)
                self._unreported[actor.id] = Body(
                    id=actor.id,
                    label=label_of(actor),
                    half_extent_m=_rounded((box.extent.x, box.extent.y, box.extent.z)),
                    offset_m=_rounded(frames.vector_from_carla(box.location)),
                    is_ego=actor.id == self._ego_id,
                )

    def _new_signals(self, here: carla.Location) -> list[SignalPlace]:
        if self._listed_at and here.distance(self._listed_at) < RELIST_EVERY_M:
            return []
        self._listed_at = carla.Location(here)
        lights, signs = (
            [each for each in kind if each.location.distance(here) < RANGE_M + RELIST_EVERY_M]
            for kind in (self._signals.lights, self._signals.stop_signs)
        )
        self._near_lights = [light.actor for light in lights]
        new = [(each, each in lights) for each in (*lights, *signs) if each.actor.id not in self._placed]
        self._placed.update(signal.actor.id for signal, _ in new)
        return [_place(*each) for each in new]

    def _changed_lights(self) -> dict[int, str]:
        states = {light.id: light.state for light in self._near_lights}
        if states == self._states:
            return {}
        before, self._states = self._states, states
        return {
            light: LIGHT_STATES.get(now, "off") for light, now in states.items() if before.get(light) != now
        }

    def _new_walls(self, here: carla.Location) -> list[tuple[float, ...]]:
        if not self._with_walls or (
            self._walls_read_at and here.distance(self._walls_read_at) < REREAD_EVERY_M
        ):
            return []
        self._walls_read_at = carla.Location(here)
        near = within(
            opaque_boxes(self._world), np.array(frames.vector_from_carla(here)), RANGE_M + REREAD_EVERY_M
        )
        new = sorted(set(map(tuple, near.round(2).tolist())) - self._walls)
        self._walls.update(new)
        return new


def _place(signal: Signal, is_light: bool) -> SignalPlace:
    poses = [line.transform for line in signal.lines]
    heads = signal.actor.get_light_boxes() if is_light else ()
    return SignalPlace(
        id=signal.actor.id,
        is_light=is_light,
        position_m=_rounded(frames.vector_from_carla(signal.location)),
        lines=[
            _rounded((*frames.vector_from_carla(pose.location), frames.yaw_from_carla(pose.rotation.yaw)))
            for pose in poses
        ],
        heads_m=[_rounded(frames.vector_from_carla(head.location)) for head in heads],
    )


def _rounded(values: tuple[float, ...]) -> tuple[float, ...]:
    """CARLA gives some models a box that is not finite."""
    return tuple(round(value, 2) if math.isfinite(value) else 0.0 for value in values)
