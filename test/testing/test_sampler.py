"""What leads the search."""

from dataclasses import replace

import pytest

from driveagent_ros.testing.cases import DrivenCase
from driveagent_ros.testing.outcome import FailureKind, Outcome

CLEAR = Outcome(100, {}, None, False, [], None, None, None, 0)
HIT = replace(CLEAR, kind=FailureKind("collisions_pedestrian"))
CLOSE = replace(CLEAR, min_gap_m=0.1)


@pytest.mark.parametrize(
    ("driver", "expert", "is_excused", "wanted"),
    [(HIT, CLEAR, False, -1), (CLOSE, CLEAR, False, -0.9), (CLOSE, CLOSE, False, 0), (HIT, HIT, True, 0)],
)
def test_only_what_the_expert_does_better_attracts_the_sampler(driver, expert, is_excused, wanted):
    assert DrivenCase(None, None, driver, is_excused, expert).relative_margin == pytest.approx(wanted)
