"""Traffic lights that scenarios hold at one colour."""

from collections.abc import Iterable

import carla

# Freezing a light would stop every light in the town.
HELD_S = 100_000.0


class HeldLights:
    """Remembers each light's own timing, which scenarios that overlap would otherwise lose."""

    def __init__(self) -> None:
        self._own_times_s: dict[int, tuple[float, float, float]] = {}
        self._held: dict[int, tuple[carla.TrafficLight, int]] = {}
        """By id, each held light and the colour that it had."""

    def hold(self, light: carla.TrafficLight, colour: int) -> None:
        if light.id not in self._held:
            times_s = light.get_green_time(), light.get_yellow_time(), light.get_red_time()
            self._own_times_s.setdefault(light.id, times_s)
            self._held[light.id] = light, light.state
            _set_times(light, HELD_S, HELD_S, HELD_S)
        light.set_state(colour)

    def release(self, lights: Iterable[carla.TrafficLight]) -> None:
        """Gives these lights back to their cycle, in the colours that they had."""
        for light, colour in filter(None, [self._held.pop(light.id, None) for light in lights]):
            light.set_state(colour)
            _set_times(light, *self._own_times_s[light.id])

    def release_all(self) -> None:
        self.release([light for light, _ in self._held.values()])


def _set_times(light: carla.TrafficLight, green_s: float, yellow_s: float, red_s: float) -> None:
    light.set_green_time(green_s)
    light.set_yellow_time(yellow_s)
    light.set_red_time(red_s)
