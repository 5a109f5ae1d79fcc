"""The faults of `--perturb`, on a real rendered image."""

import numpy as np
import pytest

from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.perturbations import CAMERA_FAULTS
from driveagent_ros.core.sensor_faults import CameraFaults, position_error_m, speed_error_mps
from driveagent_ros.core.settings import Settings

from support.tiers import TESTS

MOSAIC = pictures.decode((TESTS / "data/run-format-1/routes/crossing/pictures/00040_views.jpg").read_bytes())
IMAGE, VIEWS = pictures.resize(MOSAIC, (240, 90)), tuple("abcdef")


def moving(frame):
    return dict.fromkeys(VIEWS, np.roll(IMAGE, frame, axis=1))


def damage(levels, seed=0, frames=range(0, 100, 10), driven=range(0, 100, 10)):
    """By how much each driven frame differs from the clean one."""
    faults = CameraFaults(levels, seed, VIEWS, period=10)
    shown = {frame: faults.apply(frame, moving(frame), VIEWS if frame in driven else ()) for frame in frames}
    return [np.abs(np.subtract(shown[f][v], moving(f)[v], dtype=int)).mean() for f in driven for v in VIEWS]


@pytest.mark.parametrize("name", CAMERA_FAULTS)
def test_a_fault_grows_with_its_level_repeats_and_does_not_depend_on_a_viewer(name):
    none, some, much = (
        np.mean(damage(Settings(perturb={name: level}).perturbation_levels)) for level in (0, 0.3, 0.9)
    )
    assert none == 0 < some < much and much > 4
    assert damage({name: 0.5}) == damage({name: 0.5}, frames=range(0, 100, 5))
    assert (damage({name: 0.5}) == damage({name: 0.5}, seed=1)) == (
        name in ("blur", "darkness", "compression")
    )


def test_levels_mean_what_the_manual_says():
    def degraded(name, level):
        return CameraFaults({name: level}, 0, VIEWS, 10).apply(
            0, {"a": np.full((300, 400, 3), 128, np.uint8)}, ()
        )["a"]

    assert degraded("darkness", 0.5).mean() == 32
    assert degraded("noise", 0.25).std() == pytest.approx(32, rel=0.03)
    assert (degraded("occlusion", 0.4) != 128).mean() == pytest.approx(0.4, abs=0.01)
    dead = [set(CameraFaults({"camera_out": level}, 0, VIEWS, 10).dead) for level in (0.1, 0.5, 1)]
    assert list(map(len, dead)) == [1, 3, 6] and dead[0] < dead[1]
    levels = {"speed_noise": 0.2, "position_noise": 0.4}
    errors = [
        (speed_error_mps(levels, 0, frame), *position_error_m(levels, 0, frame)) for frame in range(500)
    ]
    assert np.std(errors, axis=0) == pytest.approx([1, 2, 2], rel=0.1)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["blurr=0.5"], "Is it blur"),
        (["blur=50"], "from 0 to 1"),
        (["blur=0,5"], "from 0 to 1"),
        (["blur=nan"], "from 0 to 1"),
        (["blur"], "takes NAME=LEVEL"),
        (["blur=1", "blur=0"], "gives blur twice"),
    ],
)
def test_a_bad_fault_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        Settings(perturb=given)
