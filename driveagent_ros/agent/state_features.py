"""The ego's speed and navigation as a feature vector.

A model of two layers cannot learn to read the prompt's digits on a CPU.
"""

import math
from typing import TYPE_CHECKING, get_args

from driveagent_ros.core.actions import Direction
from driveagent_ros.core.messages import Manoeuvre, Tick

if TYPE_CHECKING:
    import torch

MANOEUVRES = get_args(Manoeuvre)
SIZE = 11 + len(MANOEUVRES) + len(Direction)
StateFeatures = tuple[float, ...]
UNKNOWN: StateFeatures = (0.0,) * SIZE
# Trained weights depend on it, so it must not follow a change in the controller.
BRAKING_MPS2 = 2.5


def state_features_of(tick: Tick) -> StateFeatures:
    """Returns features that are scaled to about 1.

    Speed and distance come at several scales, to spare learning those.
    """
    way, speed_mps, limit_mps = tick.navigation, tick.ego.speed_mps, tick.ego.speed_limit_mps
    junction_m = 200.0 if way.turn_in_m is None else max(way.turn_in_m, 0.0)
    return (
        *(min(speed_mps / 3, 6) - 1.5, 2 * math.exp(-speed_mps), math.log(speed_mps + 1) - 1.5),
        *(max(min(limit_mps - speed_mps, 4), -4) / 2, limit_mps / 10 - 1),
        *(2 * math.exp(-junction_m / 30), 3 * math.exp(-junction_m / 6)),
        min(speed_mps**2 / (BRAKING_MPS2 * (junction_m + 1)), 3),
        *(float(way.in_junction), 2.0 * (way.lanes_left_of_route > 0), 2.0 * (way.lanes_left_of_route < 0)),
        *(float(tick.manoeuvre == manoeuvre) for manoeuvre in MANOEUVRES),
        *(float(way.turn == direction) for direction in Direction),
    )


def speed_mps(features: "torch.Tensor") -> "torch.Tensor":
    """Reads the speed back from rows of features."""
    return (features[:, 2] + 1.5).expm1()
