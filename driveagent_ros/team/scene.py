"""A scene in words: few, coarse and relative to the ego, so that scenes which are alike read alike."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from driveagent_ros.core.actions import Direction
from driveagent_ros.core.messages import Tick
from driveagent_ros.team.communicator import MOVING_MPS, VULNERABLE
from driveagent_ros.team.message import MovingBox
from driveagent_ros.team.time_to_collision import RouteProgress

SPEEDS_MPS = {"standing": 0.5, "crawling": 3.0, "slow": 6.0, "at a moderate speed": 9.5, "fast": math.inf}
RANGES_M = {"close": 12.0, "near": 25.0, "far": 45.0, "very far": math.inf}
URGENCIES_S = {"now": 1.5, "very soon": 2.5, "soon": 4.0, "later": math.inf}
HORIZON_S = 6.0
# A standing ego is warned of what it would meet if it set off.
LEAST_MPS = 4.0
# People change their pace, so one counts as anywhere within this time of its forecast.
MARGIN_S, ROOM_M = 1.5, 0.4
OWN_LANE_M, JUNCTION_M = 1.8, 30.0
MAX_THINGS = 3
# A detector confuses these, and each hides what is behind it.
TALL = ("van", "truck", "bus")
_DESCRIPTION = re.compile(rf"I am (?P<speed>{'|'.join(SPEEDS_MPS)})(?P<doing>, [^.]+)?\. (?P<things>.+)\.")


class SceneDescription(NamedTuple):
    text: str
    warnings: tuple[str, ...]
    """Warnings of what is on a collision course, the most urgent first."""


def describe(tick: Tick, bodies_ego: Sequence[MovingBox], track: RouteProgress) -> SceneDescription:
    ego = tick.ego
    widened = [_with_margin(body.to_map(ego)) for body in bodies_ego]
    contacts_s = track.contacts_s(max(ego.speed_mps, LEAST_MPS), widened, HORIZON_S)
    ranked = sorted(
        zip(contacts_s, bodies_ego, strict=True),
        key=lambda pair: (pair[0], pair[1].label not in VULNERABLE, math.hypot(*pair[1].centre_m[:2])),
    )
    sentences, warnings = dict[tuple[str, ...], str](), []
    for contact_s, body in ranked:
        (x_m, y_m, _), motion = body.centre_m, _motion(body)
        meets = contact_s < math.inf
        if not meets and (x_m < 0 or x_m > RANGES_M["far"] or motion == "oncoming"):
            continue
        side = "" if abs(y_m) < OWN_LANE_M else " on the left" if y_m > 0 else " on the right"
        place = f"{_band(math.hypot(x_m, y_m), RANGES_M)} {'ahead' if x_m >= 0 else 'behind'}{side}"
        collision = ", on a collision course" * meets
        label = "truck" if body.label in TALL else body.label
        sentences.setdefault((label, motion, side), f"A {label} is {place}, {motion}{collision}.")
        if meets and x_m >= 0:
            warnings.append(warning(f"{motion} {body.label}", contact_s))
    things = list(sentences.values())[:MAX_THINGS] or ["The road is clear."]
    own = f"I am {_band(ego.speed_mps, SPEEDS_MPS)}{_doing(tick)}."
    return SceneDescription(" ".join([own, *things]), tuple(dict.fromkeys(warnings))[:MAX_THINGS])


def warning(hazard: str, contact_s: float) -> str:
    return f"{hazard}, {_band(contact_s, URGENCIES_S)}"


def by_urgency(warnings: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(warnings, key=lambda each: URGENCIES_S[each.partition(", ")[2]]))


def holds_in(stored: str, scene: str) -> bool:
    """Whether a scene has all that a stored one says, with the ego as fast or faster.

    Another street adds things of its own, which make a danger no less.
    """
    before, now = _DESCRIPTION.fullmatch(stored), _DESCRIPTION.fullmatch(scene)
    if not (before and now):
        return False
    bands = list(SPEEDS_MPS)
    return (
        bands.index(before["speed"]) <= bands.index(now["speed"])
        and before["doing"] in (None, now["doing"])
        and set(before["things"].split(". ")) <= set(now["things"].split(". "))
    )


def is_at_rest(scene: str) -> bool:
    """Whether the ego at most crawls, and nothing moves or is in its way. Waiting would not change it."""
    found = _DESCRIPTION.fullmatch(scene)
    return (
        found is not None
        and found["speed"] in ("standing", "crawling")
        and all(thing.endswith(("standing", "clear")) for thing in found["things"].split(". "))
    )


def place_in_words(body_ego: MovingBox) -> str:
    x_m, y_m, _ = body_ego.centre_m
    along, across = "ahead" if x_m >= 0 else "behind", "left" if y_m >= 0 else "right"
    return f"a {body_ego.label} {abs(x_m):.0f} m {along} and {abs(y_m):.0f} m to the {across}"


def _doing(tick: Tick) -> str:
    way = tick.navigation
    if tick.manoeuvre != "none":
        return f", {tick.manoeuvre}"
    if way.in_junction:
        return ", in a junction"
    if way.turn and way.turn_in_m is not None and way.turn_in_m < JUNCTION_M:
        return f", about to go {way.turn.side} at a junction"
    if way.lanes_left_of_route:
        return f", and must move {(Direction.RIGHT if way.lanes_left_of_route > 0 else Direction.LEFT).side}"
    return ""


def _motion(body_ego: MovingBox) -> str:
    forward_mps, left_mps = body_ego.velocity_mps
    if body_ego.speed_mps < MOVING_MPS:
        return "standing"
    if abs(left_mps) > abs(forward_mps):
        return "crossing"
    if forward_mps < 0:
        return "oncoming"
    return "leading" if body_ego.centre_m[0] >= 0 else "following"


def _with_margin(body: MovingBox) -> MovingBox:
    if body.label not in VULNERABLE:
        return body
    length_m, width_m, height_m = body.half_extent_m
    half_m = length_m + ROOM_M + MARGIN_S * body.speed_mps, width_m + ROOM_M, height_m
    yaw_rad = math.atan2(*body.velocity_mps[::-1]) if body.speed_mps > MOVING_MPS else body.yaw_rad
    return body.model_copy(update={"half_extent_m": half_m, "yaw_rad": yaw_rad})


def _band(value: float, tops: dict[str, float]) -> str:
    return next(name for name, top in tops.items() if value < top)
