"""Many sequences of speed tokens, simulated at once, from which the expert picks one that fits a gap."""

import itertools
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.control.longitudinal import DECEL_MPS2, SpeedState, next_speed_state
from driveagent_ros.core.actions import Speed
from driveagent_ros.policies.expert.contacts import Floats
from driveagent_ros.policies.expert.hazards import HORIZON_S
from driveagent_ros.policies.expert.speed_choice import DT_S

COUNT = round(HORIZON_S / DT_S)
# How long a sequence opens with one token, and how long it then sprints.
OPENINGS_S = (0.5, 1.0, 1.5, 2.0, 3.0)
SPRINTS_S = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)
# Later decisions will brake for what stands ahead, about as hard as this.
LATER_BRAKING_MPS2 = 5.0
_SPEEDS_MPS = np.arange(0.0, 60.0, 0.1)


class Action(IntEnum):
    """A speed token, or a sprint."""

    SPRINT, ACCELERATE, KEEP, DECELERATE, STOP = range(5)

    @property
    def token(self) -> Speed:
        return Speed.ACCELERATE if self == Action.SPRINT else Speed[self.name]


class Trials(NamedTuple):
    """A column for each sequence, and a row for every `DT_S`."""

    actions: NDArray[np.intp]
    ahead_m: Floats
    speed_mps: Floats


def run_trials(
    speed_mps: float,
    limit_mps: float,
    curves_mps: Floats,
    stop_by_m: Floats,
    hold_s: float,
) -> Trials:
    """Simulates every sequence by the controller's speed law.

    `curves_mps` has a row for sprints and one for all else, by metre. `stop_by_m` is the distance by which
    the car must be able to stop, at every `DT_S`.
    """
    actions = _sequences(hold_s)
    ahead_m, speeds_mps = np.zeros((2, COUNT + 1, actions.shape[1]))
    speeds_mps[0] = speed_mps
    gains_mps, curves_mps = _gains_mps(limit_mps), curves_mps.ravel()
    last_metre, held = len(curves_mps) // 2 - 1, hold_s / DT_S
    gain_rows, curve_rows = actions * len(_SPEEDS_MPS), (actions != Action.SPRINT) * (last_metre + 1)
    for step in range(COUNT):
        here_m, now_mps = ahead_m[step], speeds_mps[step]
        soon_m = here_m + now_mps * DT_S
        top_mps = curves_mps[curve_rows[step] + np.minimum(soon_m.astype(int), last_metre)]
        if step >= held and stop_by_m[step + 1] < np.inf:
            room_m = np.maximum(stop_by_m[step + 1] - soon_m, 0.0)
            top_mps = np.minimum(top_mps, np.sqrt(2 * LATER_BRAKING_MPS2 * room_m))
        wanted_mps = now_mps + gains_mps[gain_rows[step] + (now_mps * 10 + 0.5).astype(int)]
        wanted_mps = np.minimum(wanted_mps, np.maximum(top_mps, now_mps - 2 * DECEL_MPS2 * DT_S))
        speeds_mps[step + 1] = np.maximum(wanted_mps, 0.0)
        ahead_m[step + 1] = soon_m + (speeds_mps[step + 1] - now_mps) * (DT_S / 2)
    return Trials(actions, ahead_m, speeds_mps)


@cache
def _sequences(hold_s: float) -> NDArray[np.intp]:
    """Each opens with a token, sprints for a while, and ends with another token."""

    def steps(time_s: float) -> int:
        return round(np.ceil(time_s / hold_s) * hold_s / DT_S)

    openings = [(Action.KEEP, 0.0), *itertools.product(list(Action)[1:4], OPENINGS_S), (Action.STOP, 0.5)]
    found = set()
    for (opening, opening_s), sprint_s in itertools.product(openings, SPRINTS_S):
        start = [opening] * steps(opening_s) + [Action.SPRINT] * steps(sprint_s)
        for ending in (Action.ACCELERATE, Action.KEEP, Action.STOP)[: 3 if opening_s * sprint_s == 0 else 2]:
            found.add(tuple([*start, *[ending] * COUNT][:COUNT]))
    return np.array(sorted(found)).T.copy()


@cache
def _gains_mps(limit_mps: float) -> Floats:
    """By action, then by speed: what the speed gains in `DT_S` on a straight road."""
    return np.array(
        [
            next_speed_state(
                SpeedState(speed_mps), action.token, limit_mps, np.inf, np.inf, DT_S, action == Action.SPRINT
            ).speed_mps
            - speed_mps
            for action in Action
            for speed_mps in _SPEEDS_MPS.tolist()
        ]
    )
