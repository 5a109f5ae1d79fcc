"""Gap acceptance: which actors are in a lane, and whether they leave room to move into it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from driveagent_ros.control.lateral import SPRINT_CHANGE_S
from driveagent_ros.control.longitudinal import DECEL_MPS2, SPRINT_OVER_LIMIT_MPS, sprint_mps2
from driveagent_ros.core.messages import EgoState, TrueActor
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M
from driveagent_ros.policies.expert.hazards import FLAT_M
from driveagent_ros.policies.expert.lane_sequence import Stretch
from driveagent_ros.policies.expert.prediction import MOVING_MPS, ROAD_USERS, speed_of

SIDE_GAP_M, STANDING_SIDE_GAP_M = 0.65, 0.4
END_GAP_M = 1.5
HEADWAY_S = 0.3
ENTERING_S = 0.7
# A slow car behind may be setting off, and have this speed before a standing ego is under way.
SETTING_OFF_MPS = 8.0
# Traffic stands in the middle of its lane; a car this far off it has been left there.
PULLED_OVER_M = 0.7
# Obstacles nearer together than this are passed in one go.
SLOT_M = 22.0
LONGEST_PASS_S = 20.0
MARK_M = 3.0
MARKS_M = np.arange(-102.0, 103.0, MARK_M)
RETURN_S = 0.8 * SPRINT_CHANGE_S
# The car starts back this long before it is past an obstacle, as it takes longer to reach it sideways.
EARLY_RETURN_S = 0.25


class Occupant(NamedTuple):
    """An actor in a lane, relative to the ego."""

    actor: TrueActor
    ahead_m: float
    """The distance along the lane from the ego's centre to the actor's."""
    left_m: float
    reach_m: float
    """The two centres are this far apart when the bumpers touch."""
    speed_mps: float
    """The speed along the lane. It is negative if the actor comes towards the ego."""
    alignment: float

    @property
    def gap_m(self) -> float:
        return abs(self.ahead_m) - self.reach_m

    @property
    def is_obstacle(self) -> bool:
        """Whether to drive round it, as waiting behind it would not help."""
        label = self.actor.label
        if label in ROAD_USERS:
            return (
                speed_of(self.actor) < MOVING_MPS
                and abs(self.left_m) > PULLED_OVER_M
                and self.alignment > 0.97
            )
        return self.alignment > 0.9 if label == "bicycle" else label != "pedestrian"


def occupants(lane: Stretch, actors: Sequence[TrueActor]) -> list[Occupant]:
    """Returns the actors that a car in the middle of `lane` could not get by, from the rearmost on."""
    found = []
    # Most actors are nowhere near the lane, which goes straight on beyond its ends.
    marks_m = lane.path.at(lane.along_m + MARKS_M) @ (1, 1j)
    centres_m = np.array([complex(*actor.centre_m[:2]) for actor in actors], dtype=complex)
    apart_m = centres_m[:, None] - marks_m
    nearest = np.minimum((apart_m.real**2 + apart_m.imag**2).argmin(axis=1), len(marks_m) - 2)
    beside_m = (apart_m[np.arange(len(actors)), nearest] * np.diff(marks_m)[nearest].conj()).imag / MARK_M
    for actor, across_m in zip(actors, np.abs(beside_m).tolist(), strict=True):
        if across_m > HALF_WIDTH_M + SIDE_GAP_M + math.hypot(*actor.half_extent_m[:2]) + 0.5:
            continue
        along_m, left_m = lane.path.project(actor.centre_m[0], actor.centre_m[1])
        yaw_rad = float(lane.path.yaw_rad(along_m))
        cos, sin = math.cos(actor.yaw_rad - yaw_rad), abs(math.sin(actor.yaw_rad - yaw_rad))
        length_m, width_m, height_m = actor.half_extent_m
        side_m = SIDE_GAP_M if speed_of(actor) > MOVING_MPS else STANDING_SIDE_GAP_M
        if height_m >= FLAT_M and abs(left_m) < HALF_WIDTH_M + side_m + length_m * sin + width_m * abs(cos):
            its_mps = actor.velocity_mps[0] * math.cos(yaw_rad) + actor.velocity_mps[1] * math.sin(yaw_rad)
            reach_m = HALF_LENGTH_M + length_m * abs(cos) + width_m * sin
            found.append(Occupant(actor, along_m - lane.along_m, left_m, reach_m, its_mps, cos))
    return sorted(found, key=lambda occupant: occupant.ahead_m)


def in_the_way(
    lane: Sequence[Occupant], speed_mps: float, unseen_s: float, adapts: Callable[[TrueActor], bool]
) -> Occupant | None:
    """Returns an actor that is alongside, too close ahead to stop for, or closing in too fast."""
    for occupant in lane:
        its_mps = occupant.speed_mps
        # One that is going by has moved on before the ego gets into the lane.
        soon_m = occupant.ahead_m + ENTERING_S * (its_mps - speed_mps)
        has_met = its_mps < -MOVING_MPS and occupant.ahead_m < 0
        if has_met or (its_mps > speed_mps and soon_m > occupant.reach_m + END_GAP_M):
            continue
        if occupant.ahead_m < 0:
            if speed_mps < MOVING_MPS < its_mps:
                its_mps = max(its_mps, SETTING_OFF_MPS)
            closing_mps = max(its_mps - speed_mps, 0.0)
            # A sprint would match its speed within the first distance. Else it has to brake.
            needed_m = closing_mps**2 / (2 * 0.8 * sprint_mps2((its_mps + speed_mps) / 2)) + 0.3 * closing_mps
            needed_m = HEADWAY_S * its_mps + (
                min(needed_m, unseen_s * closing_mps) if adapts(occupant.actor) else needed_m
            )
            if occupant.is_obstacle:
                needed_m = -END_GAP_M
        elif its_mps >= 0:
            needed_m = HEADWAY_S * speed_mps + max(speed_mps**2 - its_mps**2, 0.0) / (2 * DECEL_MPS2)
        else:
            needed_m = unseen_s * (speed_mps - its_mps)
        if occupant.gap_m < END_GAP_M + needed_m:
            return occupant
    return None


def obstacles_ahead(lane: Sequence[Occupant]) -> list[Occupant]:
    """The next obstacle that the ego has not left behind, and those that follow close on it."""
    found: list[Occupant] = []
    for occupant in lane:
        if occupant.is_obstacle and occupant.ahead_m > -occupant.reach_m:
            if found and occupant.ahead_m - found[-1].ahead_m > SLOT_M:
                break
            found.append(occupant)
    return found


def passing(last: Occupant, ego: EgoState) -> tuple[float, float]:
    """Returns the seconds and metres that it takes to pass `last` in a sprint, and get mostly back
    into its lane.
    """
    time_s, gone_m, speed_mps, dt_s = 0.0, 0.0, ego.speed_mps, 0.25
    while gone_m < last.ahead_m + last.reach_m + last.speed_mps * time_s and time_s < LONGEST_PASS_S:
        top_mps = max(ego.speed_limit_mps + SPRINT_OVER_LIMIT_MPS, speed_mps)
        speed_mps = min(speed_mps + sprint_mps2(speed_mps) * dt_s, top_mps)
        time_s, gone_m = time_s + dt_s, gone_m + speed_mps * dt_s
    return time_s + RETURN_S, gone_m + RETURN_S * speed_mps


def not_yet_passed(lane: Sequence[Occupant], speed_mps: float) -> list[Occupant]:
    """Leaves out the obstacles that the ego will be past before it could touch them."""
    return [
        each
        for each in lane
        if not each.is_obstacle or each.ahead_m + each.reach_m > EARLY_RETURN_S * (speed_mps - each.speed_mps)
    ]
