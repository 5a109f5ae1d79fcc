"""Time to collision, the least gap and fault, on scenes whose answers are known."""

import math

import numpy as np
import pytest
import shapely

from driveagent_ros.audit.logged_drive import footprints
from driveagent_ros.audit.safety import safety_of, times_to_collision_s

from support.scenes import actor, logged


@pytest.mark.parametrize(
    ("other", "ego", "ttc_s"),
    [
        (actor("car", 25), {}, 2.0),
        (actor("car", 15, velocity_mps=(6, 0)), {}, 2.5),
        (actor("car", 15, velocity_mps=(10, 0)), {}, None),
        (actor("car", 45), {}, None),
        (actor("dirtdebris01", 15), {}, None),
        (actor("car", 25, 3.5, (-10, 0), math.pi), {}, None),
        (actor("pedestrian", 12.75, -3, (0, 2)), {}, 1.0),
        (actor("car", -10, velocity_mps=(20, 0)), {}, None),
        (actor("car", 8, velocity_mps=(-5, 0), yaw_rad=math.pi), {"speed_mps": 0}, None),
        # One that comes from the side counts only while the ego is between lanes.
        (actor("car", 0, 4, (10, -2)), {}, None),
        (actor("car", 0, 5.5, (10, -2)), {"left_m": 1.5}, 1.0),
    ],
)
def test_time_to_collision_is_nuplans(other, ego, ttc_s):
    found = safety_of(logged(other, **ego)).min_ttc_s
    assert (found and found.value) == ttc_s


def test_the_exact_time_agrees_with_stepping_the_boxes():
    rng, count = np.random.default_rng(0), 300
    egos, others = (
        np.c_[rng.uniform(-8, 8, (count, 3)), rng.uniform(0.3, 3, (count, 3)), rng.uniform(-3, 3, count)]
        for _ in range(2)
    )
    velocities_mps, stepped_s = rng.uniform(-6, 6, (count, 2)), np.full(count, np.inf)
    for time_s in np.arange(3, -0.01, -0.02):
        moved = others + np.c_[velocities_mps * time_s, np.zeros((count, 5))]
        stepped_s[shapely.intersects(footprints(egos), footprints(moved))] = time_s
    exact_s, touch = times_to_collision_s(egos, others, velocities_mps @ (1, 1j)), stepped_s < np.inf
    assert touch.sum() > 50 and exact_s[touch] == pytest.approx(stepped_s[touch], abs=0.021)
    assert (exact_s[~touch] < 3).sum() <= 2, "a step can jump over a corner"


def test_a_near_miss_and_a_wide_berth_differ():
    near, wide = (
        safety_of(logged(actor("pedestrian", 20, y_m, (0, speed_mps)), ticks=60))
        for y_m, speed_mps in ((-1.5, 1.55), (-6, 0))
    )
    assert (wide.min_ttc_s, wide.min_gap_m.value, wide.near_misses) == (None, 4.75, [])
    assert near.min_gap_m.value < 0.2 and [each.other_id for each in near.near_misses] == [2]


@pytest.mark.parametrize(
    ("other", "ego", "kind", "is_at_fault"),
    [
        (actor("car", 5.5), {}, "stopped other", True),
        (actor("car", 5.3, velocity_mps=(4, 0)), {}, "front", True),
        (actor("car", -5.3, velocity_mps=(16, 0)), {}, "rear", False),
        (actor("car", 5.2, velocity_mps=(-4, 0)), {"speed_mps": 0}, "stopped ego", False),
        (actor("car", -1.5, 2.05, (10, -1)), {}, "side", False),
        (actor("car", -1.5, 3.55, (10, -1)), {"left_m": 1.5}, "side", True),
    ],
)
def test_fault_is_nuplans(other, ego, kind, is_at_fault):
    safety = safety_of(logged(other, **ego, ticks=2, hits=2))
    assert safety.collisions[0][1:] == (2, kind, is_at_fault) and safety.min_gap_m.value == 0
    assert not safety.near_misses and (not is_at_fault or safety.min_ttc_s.value == 0)


@pytest.mark.parametrize(("other_mps", "kind"), [(-4, "stopped ego"), (0, "stopped other")])
def test_a_standing_car_that_a_blow_has_just_moved_is_not_at_fault(other_mps, kind):
    drive = logged(actor("car", 5.2, velocity_mps=(other_mps, 0)), speed_mps=0, ticks=4, hits=2)
    drive.speeds_mps[safety_of(drive).collisions[0].frame :] = 0.15
    assert safety_of(drive).collisions[0].type == kind
