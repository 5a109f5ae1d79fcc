"""Judges a driver's claims against the logged scene. One is false only if no fair reading makes it true."""

import cmath
import math
from collections.abc import Iterable

from driveagent_ros.audit.claims import Claim
from driveagent_ros.audit.surroundings import RANGE_M, Surroundings, Thing

AHEAD_RAD = math.radians(60)
BESIDE_M, HALF_LANE_M = 0.5, 2.0
TOLERANCE_M, TOLERANCE_SHARE = 4.0, 0.3
# A denial is taken to be about what is near enough to matter.
DENIAL_RANGE_M = 30.0
# Drivers blur these.
ALSO = {
    "vehicle": ("cyclist",),
    "pedestrian": ("cyclist",),
    "obstacle": ("vehicle", "pedestrian", "cyclist"),
    "anything": ("vehicle", "pedestrian", "cyclist", "obstacle"),
}


def can_judge(claim: Claim) -> bool:
    """Whether the log reaches as far as the claim does."""
    return (claim.distance_m or 0) * (1 + TOLERANCE_SHARE) < RANGE_M


def refutation(claim: Claim, around: Surroundings, frame: int, says_in_way: bool = False) -> str | None:
    """What was the case instead, if the claim is false. Its sentence may put the thing in the way."""
    if not claim.present:
        return _refute_denial(claim, around, frame)
    things, kind = _of_kind(claim, around, frame), claim.kind
    if not things:
        return f"There was no {kind} within {RANGE_M:.0f} m."
    if not (placed := [thing for thing in things if _is_on_side(claim, thing)]):
        return f"There was no {kind} {_side_words(claim)}."
    if says_in_way and not any(_may_be_in_way(thing, around, frame) for thing in placed):
        return f"No {kind} was in the car's way."
    if not (coloured := [thing for thing in placed if claim.colour in (None, thing.colour)]):
        return f"The light was {_nearest(placed).colour}."
    if not any(_is_at_distance(claim, thing) for thing in coloured):
        best = min(coloured, key=lambda thing: abs(thing.range_m[0] - (claim.distance_m or 0)))
        return f"The {best.name} that fits best was {best.range_m[0]:.0f} m away."
    return None


def referents(claim: Claim, around: Surroundings, frame: int) -> list[Thing]:
    """The things that a claim may be naming. A rough distance will do, and a wrong colour will not."""
    stopping = {None, "red", "yellow"}
    return [
        thing
        for thing in (_of_kind(claim, around, frame) if claim.present else ())
        if _is_on_side(claim, thing)
        and (claim.colour in (None, thing.colour) or {claim.colour, thing.colour} <= stopping)
        and (thing.is_signal or _is_at_distance(claim, thing, slack=3))
    ]


def is_of_hazard(claim: Claim) -> bool:
    """Whether it would be a reason to stop, were it true."""
    return claim.present and claim.colour != "green" and claim.side != "behind"


def _of_kind(claim: Claim, around: Surroundings, frame: int) -> list[Thing]:
    """For a light, "the light" is the ego's own, if it has one and the claim puts it nowhere else."""
    own = around.own_signal(frame)
    if own and own.kind == claim.kind == "traffic light" and claim.side in (None, "ahead"):
        return [own]
    kinds = claim.kind, *(ALSO.get(claim.kind, ()) if claim.present or claim.kind == "anything" else ())
    return [thing for thing in around.things(frame).values() if thing.kind in kinds]


def _refute_denial(claim: Claim, around: Surroundings, frame: int) -> str | None:
    things = _of_kind(claim, around, frame)
    if claim.side in ("left", "right", "behind"):
        # Only what is plainly there: in the next lane, or in this one.
        wanted = {"left": (-8, 8, 1.5, 5.5), "right": (-8, 8, -5.5, -1.5), "behind": (-20, 0, -1.5, 1.5)}
        back_m, front_m, right_m, left_m = wanted[claim.side]
        things = [
            thing
            for thing in things
            if back_m < thing.place_ego_m.real < front_m and right_m < thing.place_ego_m.imag < left_m
        ]
    else:
        hazard_ids = {thing.id for thing in around.hazards(frame)}
        range_m = claim.distance_m or DENIAL_RANGE_M
        things = [
            thing
            for thing in things
            if thing.way_m is not None
            and 0 <= thing.way_m < range_m
            and (claim.kind != "anything" or thing.id in hazard_ids)
        ]
    seen = [each for each in things if claim.colour in (None, each.colour) and around.can_see(frame, each.id)]
    return f"The {_nearest(seen).name} was in view, {_nearest(seen).range_m[0]:.0f} m away." if seen else None


def _is_on_side(claim: Claim, thing: Thing) -> bool:
    place_m = thing.place_ego_m
    match claim.side:
        case "ahead":
            return thing.way_m is not None or abs(cmath.phase(place_m)) < AHEAD_RAD
        case "behind":
            return place_m.real < 0
        case "left":
            return place_m.imag > BESIDE_M
        case "right":
            return place_m.imag < -BESIDE_M
    return True


def _may_be_in_way(thing: Thing, around: Surroundings, frame: int) -> bool:
    is_in_line = thing.place_ego_m.real > 0 and abs(thing.place_ego_m.imag) < HALF_LANE_M
    return thing.is_signal or thing.way_m is not None or is_in_line or thing in around.hazards(frame)


def _is_at_distance(claim: Claim, thing: Thing, slack: float = 1.0) -> bool:
    if claim.distance_m is None:
        return True
    least_m, most_m = thing.range_m
    tolerance_m = slack * max(TOLERANCE_M, TOLERANCE_SHARE * claim.distance_m)
    return least_m - tolerance_m <= claim.distance_m <= most_m + tolerance_m


def _nearest(things: Iterable[Thing]) -> Thing:
    return min(things, key=lambda thing: thing.range_m[0])


def _side_words(claim: Claim) -> str:
    return f"to the {claim.side}" if claim.side in ("left", "right") else str(claim.side)
