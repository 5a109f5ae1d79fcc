"""The traffic lights' cycles. Each change is scheduled, so a tick visits only the junctions that change."""

import heapq
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.render_input import LightState

if TYPE_CHECKING:
    from driveagent_ros.sim.actors import Light

GREEN_S, YELLOW_S, RED_S = 10.0, 3.0, 2.0
# Of a light that no other takes turns with.
LONE_RED_S = 10.0
# A sum of steps falls a little short of the whole seconds that it stands for.
ROUNDING_S = 1e-6


class Phase:
    """The lights that are green together and share their times: an OpenDRIVE controller."""

    def __init__(self, group: "LightGroup", lights: Sequence["Light"]) -> None:
        self.group = group
        self.lights = lights
        self.times_s = {LightState.GREEN: GREEN_S, LightState.YELLOW: YELLOW_S, LightState.RED: RED_S}
        for light in lights:
            light.phase = self

    def set_time(self, state: LightState, time_s: float) -> None:
        self.times_s[state] = time_s
        self.group.cycles.changed.update(self.lights)
        self.group.cycles.schedule(self.group)


class LightGroup:
    """A junction's lights, whose phases take turns: green, yellow, then all red."""

    def __init__(self, cycles: "LightCycles", number: int, phases: Sequence[Sequence["Light"]]) -> None:
        self.cycles = cycles
        self.number = number
        self.phases = [Phase(self, lights) for lights in phases]
        self.lights = [light for lights in phases for light in lights]
        for index, light in enumerate(self.lights):
            light.pole_index = index
        if len(self.lights) == 1:
            self.phases[0].times_s[LightState.RED] = LONE_RED_S
        self.due_s = math.inf
        self._turn, self._stage, self._since_s = 0, LightState.GREEN, 0.0

    @property
    def stage_ends_s(self) -> float:
        return self._since_s + self.phases[self._turn].times_s[self._stage]

    def reset(self) -> None:
        for light in self.lights:
            light.state = LightState.RED
        self._enter(0, LightState.GREEN)

    def next_stage(self) -> None:
        if self._stage == LightState.RED:
            self._enter((self._turn + 1) % len(self.phases), LightState.GREEN)
        else:
            self._enter(self._turn, LightState.YELLOW if self._stage == LightState.GREEN else LightState.RED)

    def _enter(self, turn: int, stage: LightState) -> None:
        for light in self.phases[self._turn].lights:
            self.cycles.since_s[light.number] = math.inf
        self._turn, self._stage, self._since_s = turn, stage, self.cycles.clock_s
        for light in self.phases[turn].lights:
            light.state = stage
            self.cycles.since_s[light.number] = self._since_s
        self.cycles.schedule(self)


class LightCycles:
    """All of a town's light groups, on one clock that stands still while they are frozen."""

    def __init__(self, lights: Sequence["Light"], groups: Sequence[Sequence[Sequence["Light"]]]) -> None:
        self.lights = lights
        for number, light in enumerate(lights):
            light.number = number
        self.clock_s = 0.0
        self.since_s = np.full(len(lights), math.inf)
        """When each light's state began, or infinity while it is another phase's turn."""
        self.changed: set[Light] = set()
        self._frozen = False
        self._due: list[tuple[float, int]] = []
        self.groups = [LightGroup(self, number, phases) for number, phases in enumerate(groups)]
        self.reset()

    @property
    def frozen(self) -> bool:
        return self._frozen

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        if frozen != self._frozen:
            self._frozen = frozen
            self.changed.update(self.lights)

    def reset(self) -> None:
        for group in self.groups:
            group.reset()

    def advance(self, dt_s: float) -> None:
        if self._frozen:
            return
        self.clock_s += dt_s
        # They are gathered first since, as in CARLA, even a stage of no length lasts for a tick.
        ending = {}
        while self._due and self._due[0][0] <= self.clock_s + ROUNDING_S:
            due_s, number = heapq.heappop(self._due)
            if due_s == self.groups[number].due_s:
                ending[number] = self.groups[number]
                ending[number].due_s = math.inf
        for group in ending.values():
            group.next_stage()

    def schedule(self, group: LightGroup) -> None:
        """Notes when the group next changes. An earlier note stays in the queue, and is passed over."""
        if group.due_s == group.stage_ends_s:
            return
        group.due_s = group.stage_ends_s
        heapq.heappush(self._due, (group.due_s, group.number))
        if len(self._due) > 4 * len(self.lights):
            self._due = sorted((group.due_s, group.number) for group in self.groups)

    def take_changed(self) -> set["Light"]:
        """The lights of which anything but the elapsed time has changed since the last call."""
        changed, self.changed = self.changed, set()
        return changed

    def elapsed_s(self) -> NDArray[np.float64]:
        """Every light's elapsed time, in the order of `lights`."""
        return np.maximum(self.clock_s - self.since_s, 0.0)
