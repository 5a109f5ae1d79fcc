"""Warns of the pedestrians beside an ego's path that only another ego has detected."""

import math
from collections.abc import Sequence

from driveagent_ros.core.messages import Tick
from driveagent_ros.team.communicator import KnownObject
from driveagent_ros.team.message import MovingBox
from driveagent_ros.team.scene import HORIZON_S, warning
from driveagent_ros.team.time_to_collision import RouteProgress

# How far one may walk before anyone sees it. The report's own error comes on top.
REACH_M = 4.0
# The peer may pass one and lose sight of it long before the ego gets there.
KEPT_S = 10.0
# From this speed the ego can stop for one who steps out. A warning below it would hold the ego for good.
PASSING_MPS = 5.0


class HiddenPedestrians:
    """The pedestrians that peers have reported to one ego, and that it has not seen itself.

    Each may step out at any moment, and a detector is late to notice that. Make one for each episode.
    """

    def __init__(self) -> None:
        self._reports: dict[int, tuple[float, MovingBox]] = {}

    def warnings(self, tick: Tick, known: Sequence[KnownObject], track: RouteProgress) -> list[str]:
        """One warning at most, of the first that the ego will come within reach of."""
        for each in known:
            body_ego = each.body_ego
            if not each.told_by:
                self._reports.pop(each.id, None)
            elif body_ego.label == "pedestrian" and body_ego.error_m:
                self._reports[each.id] = tick.time_s - each.age_s, _reach(body_ego).to_map(tick.ego)
        self._reports = {id_: each for id_, each in self._reports.items() if tick.time_s - each[0] < KEPT_S}
        if not self._reports or tick.ego.speed_mps <= PASSING_MPS:
            return []
        reaches = [reach for _, reach in self._reports.values()]
        contact_s = min(track.contacts_s(tick.ego.speed_mps, reaches, HORIZON_S))
        return [warning("hidden pedestrian", contact_s)] if contact_s < math.inf else []


def _reach(body_ego: MovingBox) -> MovingBox:
    reach_m = REACH_M + body_ego.error_m
    half_extent_m = reach_m, reach_m, body_ego.half_extent_m[2]
    return body_ego.model_copy(
        update={"half_extent_m": half_extent_m, "yaw_rad": 0.0, "velocity_mps": (0.0, 0.0)}
    )
