"""Gap-acceptance margins, which narrow as the ego waits, since dense traffic never leaves a generous gap."""

import math
from dataclasses import dataclass

import numpy as np

from driveagent_ros.core.frames import Vec
from driveagent_ros.core.messages import Tick

WAITING_MPS = 3.5
# Margins must not widen again halfway through what they let the ego begin.
FORGOTTEN_AFTER_M = 30.0


@dataclass
class GapMargins:
    """The margins that apply after the time that the ego has waited."""

    waited_s: float = 0.0
    _time_s: float = 0.0
    _spot_m: Vec = (0.0, 0.0, 0.0)

    def update(self, tick: Tick, gives_way: bool) -> None:
        if gives_way and tick.ego.speed_mps < WAITING_MPS:
            self.waited_s += tick.time_s - self._time_s
            self._spot_m = tick.ego.position_m
        elif math.dist(self._spot_m, tick.ego.position_m) > FORGOTTEN_AFTER_M:
            self.waited_s = 0.0
        self._time_s = tick.time_s

    @property
    def clearance(self) -> float:
        """The share of a generous margin that it keeps from an actor that crosses or joins its path."""
        return self._by_wait((0, 4, 10, 30, 60), (1.0, 1.0, 0.6, 0.35, 0.2))

    @property
    def unseen_headways(self) -> float:
        """When it expects a stream's next car to come into sight, in the shortest headways seen so far."""
        return self._by_wait((0, 10, 30, 60), (1.0, 1.0, 2.0, 4.0))

    @property
    def unseen_s(self) -> float:
        """How long a driver in the next lane goes on closing in once the ego starts to move over."""
        return self._by_wait((0, 3, 10, 25), (2.5, 1.6, 1.3, 1.0))

    @property
    def oncoming_share(self) -> float:
        """The share of its speed that an oncoming car is assumed to keep while the ego is in its lane."""
        return self._by_wait((0, 5, 15, 45), (1.0, 0.8, 0.68, 0.5))

    @property
    def yields_after_s(self) -> float:
        """The arrival time beyond which a driver who reacts to traffic is expected to yield to the ego."""
        return self._by_wait((0, 4, 8, 20), (8.0, 8.0, 3.0, 2.0))

    @property
    def assumes_same_exits(self) -> bool:
        return self.waited_s > 6

    def _by_wait(self, waits_s: tuple[float, ...], values: tuple[float, ...]) -> float:
        return float(np.interp(self.waited_s, waits_s, values))
