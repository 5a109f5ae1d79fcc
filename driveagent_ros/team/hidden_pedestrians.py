"""Warns of the pedestrians beside an ego's path that only another ego has detected."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from driveagent_ros.core.messages import Tick
from driveagent_ros.team.communicator import KnownObject
from driveagent_ros.team.message import MovingBox
from driveagent_ros.team.scene import HORIZON_S, warning
from driveagent_ros.team.time_to_collision import RouteProgress
from driveagent_ros.team.working_memory import SAME_ERRORS

# How far one may walk before anyone sees it. The report's own error comes on top.
REACH_M = 4.0
# The peer may pass one and lose sight of it long before the ego gets there.
KEPT_S = 10.0
# From this speed the ego can stop for one who steps out. A warning below it would hold the ego for good.
PASSING_MPS = 5.0


class _Report(NamedTuple):
    time_s: float
    body: MovingBox
    others: frozenset[int]
    """The ids of the pedestrians who are known to be someone else."""


class HiddenPedestrians:
    """The pedestrians that peers have reported to one ego, and that it has not seen itself.

    Each may step out at any moment, and a detector is late to notice that. Make one for each episode.
    """

    def __init__(self) -> None:
        self._reports: dict[int, _Report] = {}

    def warnings(self, tick: Tick, known: Sequence[KnownObject], track: RouteProgress) -> list[str]:
        """One warning at most, of the first that the ego will come within reach of."""
        pedestrians = [each for each in known if each.body_ego.label == "pedestrian"]
        self._note(tick, pedestrians)
        self._drop_seen(tick, pedestrians)
        if not self._reports or tick.ego.speed_mps <= PASSING_MPS:
            return []
        reaches = [_reach(report.body) for report in self._reports.values()]
        contact_s = min(track.contacts_s(tick.ego.speed_mps, reaches, HORIZON_S))
        return [warning("hidden pedestrian", contact_s)] if contact_s < math.inf else []

    def _note(self, tick: Tick, pedestrians: Sequence[KnownObject]) -> None:
        for each in pedestrians:
            report_s, old = round(tick.time_s - each.age_s, 2), self._reports.get(each.id)
            if each.told_by and each.body_ego.error_m:
                body = each.body_ego.model_copy(update={"yaw_rad": 0.0}).to_map(tick.ego)
                beside = {p.id for p in pedestrians if not p.told_by or p.age_s == each.age_s} - {each.id}
                others = old.others if old and old.time_s == report_s else frozenset(beside)
                self._reports[each.id] = _Report(report_s, body, others)
        self._reports = {id_: r for id_, r in self._reports.items() if tick.time_s - r.time_s < KEPT_S}

    def _drop_seen(self, tick: Tick, pedestrians: Sequence[KnownObject]) -> None:
        """Matches by place as well as id, since the working memory forgets a report long before this does."""
        pairs = sorted(
            (0.0 if each.id == report_id else body.apart_m(report.body), each.id, report_id)
            for each in pedestrians
            if not each.told_by
            for body in [each.body_ego.to_map(tick.ego)]
            for report_id, report in self._reports.items()
            if each.id == report_id or _is_within_reach(body, report.body)
        )
        for _, seen_id, report_id in pairs:
            if report_id in self._reports and seen_id not in self._reports[report_id].others:
                matched = self._reports.pop(report_id)
                # Of two who were reported together, the second may still be behind the truck.
                for other_id, other in self._reports.items():
                    if other_id in matched.others or report_id in other.others:
                        self._reports[other_id] = other._replace(others=other.others | {seen_id})


def _is_within_reach(seen: MovingBox, reported: MovingBox) -> bool:
    return seen.apart_m(reported) < REACH_M + SAME_ERRORS * math.hypot(seen.error_m, reported.error_m)


def _reach(body: MovingBox) -> MovingBox:
    reach_m = REACH_M + body.error_m
    half_extent_m = reach_m, reach_m, body.half_extent_m[2]
    return body.model_copy(update={"half_extent_m": half_extent_m, "velocity_mps": (0.0, 0.0)})
