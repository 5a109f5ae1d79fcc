"""The view in CARLA's own window."""

import carla

HEIGHT_M = 70.0
# With no window, it only has to be near enough for a client that asks where it is.
UNSEEN_EVERY_TICKS = 20


class Spectator:
    """Looks straight down on an ego, as in Bench2Drive."""

    def __init__(self, world: carla.World, has_window: bool) -> None:
        self._actor = world.get_spectator()
        self._period = 1 if has_window else UNSEEN_EVERY_TICKS
        self._ticks = 0

    def follow(self, ego: carla.Actor) -> None:
        """Call it after each tick. It waits for no reply."""
        if self._ticks % self._period == 0:
            above = ego.get_location() + carla.Location(z=HEIGHT_M)
            self._actor.set_transform(carla.Transform(above, carla.Rotation(pitch=-90)))
        self._ticks += 1
