"""Bench2Drive's comfort: the share of one-second blocks that stay inside nuPlan's limits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.signal import savgol_filter

from driveagent_ros.core.clock import TICK_S

Series = NDArray[np.float64]

BLOCK = 20
WINDOW = 7
ORDER = 2
FORWARD_MPS2 = (-4.05, 2.40)
SIDEWAYS_MPS2 = 4.89
JERK_MPS3 = 8.37
FORWARD_JERK_MPS3 = 4.13
YAW_RATE_RPS = 0.95
YAW_ACCELERATION_RPS2 = 1.93
OFFICIAL_STEP_S = 0.1


@dataclass(frozen=True)
class Motion:
    """A drive's accelerations and yaw rate, with one value a tick."""

    forward_mps2: Series
    sideways_mps2: Series
    yaw_rate_rps: Series

    @classmethod
    def from_track(cls, speed_mps: Series, yaw_rad: Series) -> "Motion":
        """The motion of a logged track. The car is taken to move the way it points."""
        yaw_rate_rps = np.diff(np.unwrap(yaw_rad)) / TICK_S
        return cls(np.diff(speed_mps) / TICK_S, speed_mps[1:] * yaw_rate_rps, yaw_rate_rps)


def comfort_percent(motion: Motion, official: bool) -> float | None:
    """The share of comfortable blocks. None for a drive too short to smooth.

    The official script takes ticks to be 0.1 s apart, holds degrees a second against limits in radians, and
    never differentiates the yaw rate. `official` does the same, so that figures compare with published ones.
    """
    size = min(len(motion.forward_mps2), BLOCK)
    if size <= ORDER:
        return None
    forward, sideways, yaw_rate = (
        series[: len(series) // size * size].reshape(-1, size)
        for series in (motion.forward_mps2, motion.sideways_mps2, motion.yaw_rate_rps)
    )

    def smooth(blocks: Series, derivative: int = 0) -> Series:
        step_s = OFFICIAL_STEP_S if official else TICK_S
        return np.asarray(savgol_filter(blocks, min(WINDOW, size), ORDER, deriv=derivative, delta=step_s))

    yaw_rate = smooth(np.unwrap(np.degrees(yaw_rate)) if official else yaw_rate)
    magnitude, forward = smooth(np.hypot(forward, sideways)), smooth(forward)
    inside = (
        (forward > FORWARD_MPS2[0])
        & (forward < FORWARD_MPS2[1])
        & (abs(smooth(sideways)) < SIDEWAYS_MPS2)
        & (abs(smooth(magnitude, 1)) < JERK_MPS3)
        & (abs(smooth(forward, 1)) < FORWARD_JERK_MPS3)
        & (abs(yaw_rate) < YAW_RATE_RPS)
        & (abs(yaw_rate if official else smooth(yaw_rate, 1)) < YAW_ACCELERATION_RPS2)
    )
    return 100 * float(inside.all(axis=1).mean())
