"""Whether there is room to move into the next lane."""

import math
from collections.abc import Sequence

from driveagent_ros.control.speed import LOSS_MPS2
from driveagent_ros.core.messages import TrueActor
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M
from driveagent_ros.policies.hazards import END_GAP_M, FLAT_M
from driveagent_ros.policies.itinerary import Stretch

SIDE_GAP_M = 0.5
HEADWAY_S = 0.5
# Until the ego is in the lane, whoever drives there has no reason to slow down.
UNSEEN_S = 3.0


def lane_occupant(lane: Stretch, speed_mps: float, actors: Sequence[TrueActor]) -> TrueActor | None:
    """Whoever is alongside in `lane`, too close ahead to stop for, or closing in too fast."""
    for actor in actors:
        along_m, left_m = lane.path.project(actor.centre_m[0], actor.centre_m[1])
        yaw_rad = float(lane.path.yaw_rad(along_m))
        cos, sin = abs(math.cos(actor.yaw_rad - yaw_rad)), abs(math.sin(actor.yaw_rad - yaw_rad))
        length_m, width_m, height_m = actor.half_extent_m
        if height_m < FLAT_M or abs(left_m) > HALF_WIDTH_M + SIDE_GAP_M + length_m * sin + width_m * cos:
            continue
        its_mps = actor.velocity_mps[0] * math.cos(yaw_rad) + actor.velocity_mps[1] * math.sin(yaw_rad)
        if along_m < lane.along_m:
            needed_m = HEADWAY_S * its_mps + UNSEEN_S * max(its_mps - speed_mps, 0.0)
        elif its_mps >= 0:
            needed_m = HEADWAY_S * speed_mps + max(speed_mps**2 - its_mps**2, 0.0) / (2 * LOSS_MPS2)
        else:
            needed_m = UNSEEN_S * (speed_mps - its_mps)
        gap_m = abs(along_m - lane.along_m) - HALF_LENGTH_M - length_m * cos - width_m * sin
        if gap_m < END_GAP_M + needed_m:
            return actor
    return None
