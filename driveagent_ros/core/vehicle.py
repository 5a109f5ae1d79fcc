"""The dimensions of CARLA's Lincoln MKZ 2020, and its response to throttle, brake and steering.

The curves are fitted to the figures in docs/results/agreement.md. The embedded server moves cars by them,
and the controller inverts them for its feed-forward.
"""

import math
from bisect import bisect

# The role name of a single ego, as in CARLA's own tools.
HERO = "hero"
LINCOLN = "vehicle.lincoln.mkz_2020"
HALF_LENGTH_M = 2.45
HALF_WIDTH_M = 0.92
HALF_HEIGHT_M = 0.76
CENTRE_TO_REAR_AXLE_M = 1.418
SLIP_RAD_PER_STEER = 0.392
# The most sideways acceleration that the tyres give: as much as they give in the hardest braking below.
GRIP_MPS2 = 17.0

_FULL_THROTTLE_MPS2 = 7.57
_THROTTLE_EXPONENT = 2.43
_DRAG_PER_S = 0.13
# The real car brakes far harder than a road car at walking pace.
_BRAKE_SPEEDS_MPS = (4.5, 7.0, 9.5, 17.0)
_BRAKE_MPS2 = (17.0, 9.6, 5.8, 5.5)


def drive_mps2(throttle: float) -> float:
    return _FULL_THROTTLE_MPS2 * throttle**_THROTTLE_EXPONENT


def drag_mps2(speed_mps: float, throttle: float) -> float:
    return _DRAG_PER_S * (1 + throttle**8) * abs(speed_mps)


def brake_mps2(speed_mps: float, brake: float = 1.0) -> float:
    above = bisect(_BRAKE_SPEEDS_MPS, abs(speed_mps))
    if above in (0, len(_BRAKE_MPS2)):
        return brake * _BRAKE_MPS2[-1 if above else 0]
    low_mps, high_mps = _BRAKE_SPEEDS_MPS[above - 1], _BRAKE_SPEEDS_MPS[above]
    share = (abs(speed_mps) - low_mps) / (high_mps - low_mps)
    return brake * ((1 - share) * _BRAKE_MPS2[above - 1] + share * _BRAKE_MPS2[above])


def pedals(speed_mps: float, acceleration_mps2: float) -> tuple[float, float]:
    """The throttle and brake that give about this acceleration."""
    needed_mps2 = acceleration_mps2 + drag_mps2(speed_mps, 0.0)
    if needed_mps2 >= 0:
        return min((needed_mps2 / _FULL_THROTTLE_MPS2) ** (1 / _THROTTLE_EXPONENT), 1.0), 0.0
    return 0.0, min(-needed_mps2 / brake_mps2(speed_mps), 1.0)


def steer_for(rear_curvature_per_m: float) -> float:
    """The steer, from -1 to 1 and with the curvature's sign, that puts the rear axle on this curve."""
    slip_rad = math.atan(CENTRE_TO_REAR_AXLE_M * rear_curvature_per_m)
    return max(-1.0, min(1.0, slip_rad / SLIP_RAD_PER_STEER))


def braking_distance_m(speed_mps: float) -> float:
    """An upper bound on the distance to rest under full braking."""
    return speed_mps**2 / (2 * 7.5)
