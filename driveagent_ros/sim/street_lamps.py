"""The street lamps, as CARLA's light manager lists and switches them."""

import struct
import zlib
from collections.abc import Iterable
from typing import Any

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.patches import Patch
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render_input import LampSwitches, Weather
from driveagent_ros.sim.static_object import LAMP_HEIGHT_M
from driveagent_ros.sim.static_world import LOADED_M, StaticWorld

# The flag in a frame's state that makes each client ask for the list again.
LIST_CHANGED = 2
NO_LAMP = -1
STREET_GROUP = 2
INTENSITY_LUMENS = 10_000.0
COLOUR_RGB = (255, 246, 222)


class StreetLamps:
    """Lamps are listed once a camera is near, as CARLA's are once their tile has loaded.

    Every client asks for the list at each load, so listing more would place scenery that nobody sees.
    """

    def __init__(self, static_world: StaticWorld) -> None:
        self._static_world = static_world
        self._patches: set[Patch] = set()
        self._feet: dict[int, Pose] = {}
        self.switches = LampSwitches()

    def list_around(self, eyes: Iterable[Pose]) -> int:
        """Lists the lamps near these cameras too. Returns the flags for the frame's state."""
        near = {each for eye in eyes for each in self._static_world.patches_near(eye.x_m, eye.y_m, LOADED_M)}
        count = len(self._feet)
        for patch in sorted(near - self._patches):
            objects = self._static_world.objects(patch)
            self._feet |= {lamp_id(each.pose): each.pose for each in objects if each.tag == Tag.POLE}
        self._patches |= near
        return LIST_CHANGED if len(self._feet) > count else 0

    def states(self, weather: Weather) -> list[Any]:
        """The answer to `query_lights_state`."""
        kind = INTENSITY_LUMENS, STREET_GROUP, COLOUR_RGB
        return [
            [key, (x_m, y_m, z_m + LAMP_HEIGHT_M), *kind, self.switches.is_lit(key, weather)]
            for key, (x_m, y_m, z_m, *_) in self._feet.items()
        ]

    def update(self, states: list[Any]) -> None:
        """Switches lamps on and off. Their colour and intensity stay as they are."""
        changes = {key: bool(is_on) for key, *_, is_on in states if key in self._feet}
        self.switches = self.switches._replace(switched={**self.switches.switched, **changes})

    def follow_the_sun(self, follows: bool, weather: Weather) -> None:
        """Starts the day and night cycle, or stops it and leaves the lamps as they are."""
        held = self.switches.is_lit(NO_LAMP, weather)
        self.switches = LampSwitches() if follows else self.switches._replace(held=held)


def lamp_id(foot: Pose) -> int:
    """It follows from the place, as a client remembers an id's place even from one town to the next."""
    return zlib.crc32(struct.pack("<3d", *foot.xyz_m))
