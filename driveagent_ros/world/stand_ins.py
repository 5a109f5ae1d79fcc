"""Chooses a server's blueprint in place of one of CARLA's that it lacks."""

import math
from collections.abc import Iterable

from driveagent_ros.core.blueprint_sizes import KINDS, SIZES_M

EMERGENCY = {
    "vehicle.carlamotors.firetruck",
    "vehicle.dodge.charger_police",
    "vehicle.dodge.charger_police_2020",
    "vehicle.ford.ambulance",
}


def stand_in_for(wanted: str, available: Iterable[str]) -> str | None:
    """The available model nearest in size of the same kind, such as a van for a van.

    Failing that, any vehicle stands in for a vehicle.
    """
    if wanted not in SIZES_M:
        return None

    def difference(type_id: str) -> tuple[bool, bool, float, str]:
        # By ratio, so that a flat patch never stands in for a thing that hides a pedestrian.
        sides_m = zip(SIZES_M[wanted], SIZES_M[type_id], strict=True)
        size = math.hypot(*(math.log(one_m / other_m) for one_m, other_m in sides_m))
        return (type_id in EMERGENCY) != (wanted in EMERGENCY), KINDS[type_id] != KINDS[wanted], size, type_id

    family = wanted.partition(".")[0]
    alike = (type_id for type_id in available if type_id in SIZES_M and type_id.startswith(family))
    return min(alike, key=difference, default=None)
