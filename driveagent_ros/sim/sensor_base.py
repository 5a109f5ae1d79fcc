"""What all sensors share: their attributes, their timing and their noise."""

from collections.abc import Iterator
from typing import Any

import msgpack
import numpy as np

from driveagent_ros.sim.actors import Actor, RpcError
from driveagent_ros.sim.blueprints import number
from driveagent_ros.sim.releases import Release
from driveagent_ros.sim.sensor_catalogue import SENSORS
from driveagent_ros.sim.surroundings import Surroundings
from driveagent_ros.sim.wire import Payload

Parts = tuple[bytes | memoryview, ...]
Messages = Iterator[tuple[Payload, Parts]]


class Sensor:
    """A sensor that sends nothing. Its subclasses measure."""

    is_collision = is_camera = is_rgb = False
    pixels = 0

    def __init__(self, actor: Actor, stream_id: int, release: Release) -> None:
        self.actor = actor
        self.stream_id = stream_id
        self._release = release
        self._numbers = {
            name: number(name, actor.attribute(name, str(default)))
            for name, default in SENSORS[actor.type_id].items()
            if type(default) in (int, float)
        }
        self._period_s = self._number("sensor_tick")
        self._due_s = self._step_s = 0.0
        self._age_steps = 0
        self._rng: np.random.Generator | None = None
        self._on_demand = self._flag("on_demand")
        self._mount = actor.mount
        self._pose = self._last_pose = actor.pose
        self._set_up()

    def is_due(self, dt_s: float) -> bool:
        """Moves on by a step. A sensor with `on_demand` is due only after its transform has been set."""
        self._age_steps, self._rng, self._step_s = self._age_steps + 1, None, dt_s
        self._last_pose, self._pose = self._pose, self.actor.pose
        if self._on_demand:
            last, self._mount = self._mount, self.actor.mount
            return self._mount is not last
        self._due_s -= dt_s
        if self._due_s > 1e-6:
            return False
        self._due_s = max(self._due_s, -dt_s) + self._period_s if self._period_s > dt_s else 0.0
        return True

    def measure(self, surroundings: Surroundings) -> Messages:
        return iter(())

    def rays(self, dt_s: float) -> int:
        """How many rays it casts in a step of that length."""
        return 0

    def _set_up(self) -> None:
        """Reads the attributes, and refuses those that make no sense."""

    @property
    def _carrier(self) -> Actor:
        return self.actor.parent or self.actor

    def _random(self) -> np.random.Generator:
        """Seeded for each step, so that the noise does not depend on when a listener connected."""
        self._rng = self._rng or np.random.default_rng(
            [abs(int(self._number("noise_seed"))), self._age_steps]
        )
        return self._rng

    def _number(self, name: str) -> float:
        return self._numbers.get(name, 0.0)

    def _within(self, name: str, least: float, most: float) -> float:
        if not least <= (value := self._number(name)) <= most:
            allowed = f"from {least:,.10g} to {most:,.10g}"
            raise RpcError(f"the {name} of {self.actor.type_id} must be {allowed}, not {value:g}")
        return value

    def _flag(self, name: str) -> bool:
        default = SENSORS[self.actor.type_id].get(name, False)
        return self.actor.attribute(name, str(default)).lower() == "true"


def packed(value: Any) -> Parts:
    return (msgpack.packb(value),)
