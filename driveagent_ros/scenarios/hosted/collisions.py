"""Makes ScenarioRunner's collision criteria repeatable."""

from collections import deque
from functools import partial
from typing import Any

import carla

KEPT_FRAMES = 40


class OrderedCollisions:
    """Holds the sensors' events back, and hands them over between ticks.

    The criterion passes over a collision of a car that stands. On the sensor's thread it would read the speed
    from before or after the impact, as timing has it. Here it always gets the speed from before.
    """

    def __init__(self, provider: Any) -> None:
        self._provider = provider
        self._actors: list[carla.Actor] = []
        self._held: deque[tuple[Any, carla.CollisionEvent]] = deque()
        self._speeds_mps: dict[int, dict[int, float]] = {}

    def watch(self, tree: Any) -> None:
        for node in tree.iterate():
            if hasattr(node, "_count_collisions"):
                self._actors.append(node.actor)
                node._count_collisions = partial(self._hold, node)

    def note_speeds(self, frame: int) -> None:
        alive = self._provider._actor_velocity_map
        self._speeds_mps[frame] = {actor.id: alive[actor] for actor in self._actors if actor in alive}
        self._speeds_mps.pop(frame - KEPT_FRAMES, None)

    def deliver(self) -> None:
        """It leaves the provider with old speeds, until its next tick."""
        while self._held:
            criterion, event = self._held.popleft()
            before = self._speeds_mps.get(event.frame - 1, {})
            if criterion.actor.id in before:
                self._provider._actor_velocity_map[criterion.actor] = before[criterion.actor.id]
                type(criterion)._count_collisions(criterion, event)

    def _hold(self, criterion: Any, event: carla.CollisionEvent) -> None:
        self._held.append((criterion, event))
