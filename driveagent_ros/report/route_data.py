"""What the page loads when a route is opened: its ticks as columns, its decisions, map and infractions."""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from driveagent_ros.core.pictures import fitted_px
from driveagent_ros.core.trajectory import Waypoint, positions_at
from driveagent_ros.report import wording
from driveagent_ros.report.overview import RouteRow
from driveagent_ros.report.reasoning import sections
from driveagent_ros.report.review import Review
from driveagent_ros.runlog.paths import VIDEO
from driveagent_ros.runlog.reader import RouteLog
from driveagent_ros.runlog.schema import DecisionLine, MosaicLayout, TickLine
from driveagent_ros.runlog.verdict import Verdict

Json = dict[str, Any]
STOPPED = "The run stopped during it."
DRAWN_POINTS, NEAREST_DRAWN_M = 24, 1.0


def address(route: RouteLog, name: str) -> str:
    """A file's URL, relative to the page so that the folder can be moved."""
    return quote(f"routes/{route.folder.name}/{name}")


class DecisionIndex:
    """Which decision is in force at each tick of a route, whose logs may grow."""

    def __init__(self) -> None:
        self.in_force: list[int | None] = []
        self.onsets: dict[int, int] = {}
        """By a decision's number, the tick at which it came into force."""
        self.views: set[str | None] = set()
        """The files of the decisions' views."""
        self._numbers: dict[int | None, int] = {}
        self._decisions = 0

    def update(self, route: RouteLog) -> None:
        for number, decision in enumerate(route.decisions[self._decisions :], self._decisions):
            self._numbers[decision.frame] = number
            self.views.add(decision.views)
        self._decisions = len(route.decisions)
        for tick in route.ticks[len(self.in_force) :]:
            if (in_force := self._numbers.get(tick.plan_frame)) is not None:
                self.onsets.setdefault(in_force, len(self.in_force))
            self.in_force.append(in_force)


def route_data(route: RouteLog, row: RouteRow, review: Review | None = None) -> Json:
    summary, index = route.summary, DecisionIndex()
    index.update(route)
    present = {f"pictures/{path.name}" for path in route.folder.glob("pictures/*")}
    video, mosaic = route.folder / VIDEO, route.mosaic
    return {
        "id": route.id,
        "about": [text for text in (row.town, *row.scenarios) if text],
        "status": row.status,
        "outcome": row.outcome,
        "scores": [
            [wording.name(key), wording.score(key, row.scores[key]), wording.hint(key, row.scores[key])]
            for key in {**wording.SCORES, **row.scores}
            if key in row.scores
        ],
        "losses": _losses(row),
        "verdict": summary and summary.record.verdict and _verdict(summary.record.verdict),
        "notes": summary.notes if summary else [f"This route has no score. {route.fault or STOPPED}"],
        "map": route.map and route.map.model_dump(),
        "video": address(route, VIDEO) if video.is_file() and video.stat().st_size else None,
        "mosaic": {**mosaic.model_dump(exclude={"front"}), "front": mosaic.front and mosaic.front.id},
        "untimed": _untimed(route),
        "review": review and review.data(),
        **logged_since(route, index, present.__contains__),
    }


def logged_since(
    route: RouteLog,
    index: DecisionIndex,
    has_file: Callable[[str], bool],
    first_tick: int = 0,
    first_decision: int = 0,
) -> Json:
    """The part of a route's data that grows as it is driven, from a tick and a decision on."""
    ticks, in_force, mosaic = route.ticks[first_tick:], index.in_force[first_tick:], route.mosaic
    # An earlier decision is given again if it has only now come into force.
    begun = (number for number in set(in_force) if number is not None and index.onsets[number] >= first_tick)
    first_decision = min([first_decision, *begun])
    views = (
        (number, f"pictures/{tick.frame:05d}_views.jpg") for number, tick in enumerate(ticks, first_tick)
    )

    def picture(name: str | None) -> str | None:
        return address(route, name) if name and has_file(name) else None

    def onset(number: int) -> tuple[int, TickLine] | None:
        return None if (tick := index.onsets.get(number)) is None else (tick, route.ticks[tick])

    return {
        # The saved views that belong to no decision, each with its tick.
        "views": [(tick, url) for tick, name in views if name not in index.views and (url := picture(name))],
        "ticks": {
            "time_s": [tick.time_s for tick in ticks],
            "x_m": [round(tick.position_m[0], 2) for tick in ticks],
            "y_m": [round(tick.position_m[1], 2) for tick in ticks],
            **{
                column: [round(getattr(tick, column), 2) for tick in ticks]
                for column in ("yaw_rad", "speed_mps", "throttle", "steer", "brake")
            },
            "fallback": [tick.fallback or 0 for tick in ticks],
            "decision": in_force,
        },
        "first_decision": first_decision,
        "decisions": [
            _decision(decision, onset(number), picture, mosaic)
            for number, decision in enumerate(route.decisions[first_decision:], first_decision)
        ],
        "incidents": _incidents(route, index.in_force),
    }


def _verdict(verdict: Verdict) -> Json:
    criteria = [{**each.model_dump(), "fails": each.fails} for each in verdict.criteria]
    return {**verdict.model_dump(), "has_passed": verdict.has_passed, "criteria": criteria}


def _losses(row: RouteRow) -> list[tuple[str, float]]:
    """The points short of 100, by cause."""
    if not row.scores.keys() >= {"score_route", "score_composed"}:
        return []
    completion, score = row.scores["score_route"], row.scores["score_composed"]
    losses = [("for the part not driven", 100 - completion), ("to infractions", completion - score)]
    return [(cause, points) for cause, points in losses if points >= 0.05]


def _decision(
    decision: DecisionLine,
    onset: tuple[int, TickLine] | None,
    picture: Callable[[str | None], str | None],
    mosaic: MosaicLayout,
) -> Json:
    return {
        **decision.model_dump(exclude={"frame", "tool_calls", "views"}),
        "onset_tick": onset and onset[0],
        "path_m": (onset and onset[1].path_m) or [],
        "views": picture(decision.views),
        "views_missing": bool(decision.views) and not picture(decision.views),
        "in_front_view": _in_front_view(decision.trajectory, mosaic)
        if decision.trajectory and decision.views
        else [],
        "sections": [section._asdict() for section in sections(decision.text)],
        "calls": [
            {
                **call.model_dump(include={"name", "text", "failed"}),
                "params": json.dumps(call.params, ensure_ascii=False),
                "picture": picture(call.picture),
                "picture_missing": bool(call.picture) and not picture(call.picture),
            }
            for call in decision.tool_calls
        ],
    }


def _in_front_view(trajectory: Sequence[Waypoint], mosaic: MosaicLayout) -> list[list[float]]:
    """The trajectory on level ground, as shares of the width and height of the front camera's tile."""
    if not (camera := mosaic.front):
        return []
    times_s = np.linspace(0.0, trajectory[-1][0], DRAWN_POINTS)
    ground_m = np.c_[positions_at(tuple(trajectory), times_s), np.zeros(DRAWN_POINTS)]
    optical_m = camera.to_optical(ground_m)
    pixels = (seen_m := optical_m[optical_m[:, 2] > NEAREST_DRAWN_M]) @ camera.intrinsics().T / seen_m[:, 2:]
    filled = np.divide(fitted_px(camera.size_px, mosaic.tile_px), mosaic.tile_px)
    return list((0.5 + (pixels[:, :2] / camera.size_px - 0.5) * filled).round(3).tolist())


def _incidents(route: RouteLog, in_force: list[int | None]) -> list[Json]:
    ticks, found = route.ticks, []
    for incident in route.incidents:
        index = min(bisect_left(ticks, incident.time_s, key=lambda tick: tick.time_s), len(ticks) - 1)
        # A plan that starts on this very tick has not moved the car yet: the one before it did.
        if index > 0 and ticks[index].time_s == incident.time_s and in_force[index] != in_force[index - 1]:
            index -= 1
        found.append({**incident.model_dump(), "name": wording.name(incident.kind), "tick": max(index, 0)})
    return found


def _untimed(route: RouteLog) -> list[tuple[str, list[str]]]:
    """The entries of the record that have no moment on the timeline."""
    if not route.summary:
        return []
    timed = {(incident.kind, incident.message) for incident in route.incidents}
    return [
        (wording.name(kind), rest)
        for kind, messages in route.summary.record.infractions.items()
        if (rest := [message for message in messages if (kind, message) not in timed])
    ]
