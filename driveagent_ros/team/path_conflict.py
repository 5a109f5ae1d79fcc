"""Where the path that a peer has announced crosses or joins the ego's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.vehicle import HALF_LENGTH_M
from driveagent_ros.team.message import WAY_POINTS, WAY_STEP_M, PeerMessage

# The places on a path that are compared. They begin behind the car, whose tail must clear too.
TAIL_M = 3
ALONG_M = np.arange(-TAIL_M, WAY_POINTS * WAY_STEP_M + 1)
# Paths this near conflict. It is more than a car's width, and less than a lane's.
NEAR_M = 2.6
# Paths join or part at less than this angle, and cross at more.
ALIGNED_RAD = 1.0
# A peer counts as having cleared on no more than this much travel since it spoke.
TRUSTED_S = 1.0


class PathConflict(NamedTuple):
    """A place where two paths meet. Distances are those that each car has to go."""

    enters_m: float
    """Until the ego's nose is in the peer's path. It is negative once it is."""
    leaves_m: float
    """Until the ego's tail is out of it, or until it has joined that path."""
    peer_enters_m: float


def find_conflict(
    own_m: NDArray[np.float64], z_m: float, peer: PeerMessage, age_s: float, lanes: LaneMap | None
) -> PathConflict | None:
    """Returns the first conflict with `own_m`, which is the ego's path at `ALONG_M`.

    There is none if one car follows the other, or if the paths meet outside a junction, as in a lane change.
    """
    if not peer.way_m:
        return None
    told_m = np.array([peer.state.centre_m[:2], *peer.way_m]) @ (1, 1j)
    # Straight lines between its points would cut a corner by half a lane.
    spline = CubicSpline(WAY_STEP_M * np.arange(len(told_m)), told_m, bc_type="natural")
    ours_m, theirs_m = own_m @ (1, 1j), spline(ALONG_M[: TAIL_M + round(spline.x[-1]) + 1])
    is_near = abs(ours_m[:, None] - theirs_m) < NEAR_M
    gone_m = peer.state.speed_mps * age_s
    if not is_near[:, round(min(gone_m, peer.state.speed_mps * TRUSTED_S)) :].any():
        return None
    headings = np.gradient(ours_m)
    is_shared = is_near & (abs(np.angle(headings[:, None] * np.gradient(theirs_m).conj())) < ALIGNED_RAD)
    if is_shared[: TAIL_M + 1].any() or is_shared[:, : TAIL_M + 1].any():
        return None
    ours, theirs = np.flatnonzero(is_near.any(axis=1)), np.flatnonzero(is_near.any(axis=0))
    x_m, y_m = own_m[ours[0]].tolist()
    if lanes and not lanes.in_junction(lanes.nearest((x_m, y_m, z_m), float(np.angle(headings[ours[0]])))):
        return None
    last = is_shared.any(axis=1).argmax() if is_shared.any() else ours[-1]
    first_m, last_m, peer_m = ALONG_M[[ours[0], last, theirs[0]]].tolist()
    return PathConflict(first_m - HALF_LENGTH_M, last_m + HALF_LENGTH_M, peer_m - gone_m - HALF_LENGTH_M)
