"""When decisions are asked for, and which frames the policy needs images of."""

import math
import time

from driveagent_ros.core.clock import HISTORY_S, TICK_S, TICKS_PER_S, delay_ticks, ticks
from driveagent_ros.core.messages import Decision, PolicyInfo
from driveagent_ros.core.settings import Settings


class Schedule:
    """The frames on which decisions are due. A policy makes one at a time, so latency makes them fewer."""

    def __init__(self, settings: Settings, profile: PolicyInfo) -> None:
        self._settings = settings
        self._profile = profile
        self._period = ticks(settings.decide_every)
        self._free_at: int | None = 0
        self._asked = 0
        self._origin_s: float | None = None

    def is_due(self, frame: int) -> bool:
        return frame % self._period == 0 and self._free_at is not None and frame >= self._free_at

    def is_past_max_decisions(self, frame: int) -> bool:
        return self._asked == self._settings.max_decisions and self.is_due(frame)

    def is_past(self, frame: int, limit_s: float | None) -> bool:
        """Whether the frame is at or after the first decision's frame that the limit leaves out."""
        return limit_s is not None and frame >= math.ceil(ticks(limit_s) / self._period) * self._period

    def needs_views(self, frame: int) -> bool:
        if self.is_due(frame):
            return self._profile.needs_views or self._settings.pictures
        # Whole seconds before a frame that may be a decision's.
        later = (frame + age_s * TICKS_PER_S for age_s in range(1, HISTORY_S + 1))
        return self._profile.needs_history and any(
            then % self._period == 0 and then >= (self._free_at or 0) for then in later
        )

    def update(self, asked: bool, decision: Decision | None) -> None:
        if asked:
            self._asked += 1
            # A node that sends controls makes no decisions to wait for.
            self._free_at = 0 if self._settings.driver == "control" or self._settings.agent else None
        if decision:
            self._free_at = decision.frame + delay_ticks(self._settings.latency, decision.latency_s)

    def wait_for_real_time(self, frame: int) -> None:
        """In real time, wait until this frame's moment. A world that is behind runs flat out."""
        if self._settings.latency == "realtime":
            self._origin_s = self._origin_s or time.monotonic() - frame * TICK_S
            time.sleep(max(self._origin_s + frame * TICK_S - time.monotonic(), 0.0))
