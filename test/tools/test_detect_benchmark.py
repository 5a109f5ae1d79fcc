"""The arithmetic of benchmarks/perception.py, on cases worked out beforehand."""

import numpy as np
import perception
import pytest

from driveagent_ros.core.errors import InputError

TRUE_M = np.linspace(2, 50, 144, dtype=np.float32).reshape(9, 16)


def test_metric_depth_is_scored_as_it_is_and_relative_depth_once_aligned():
    too_far = perception.depth_errors(1.3 * TRUE_M, True, TRUE_M)
    assert (too_far["abs_rel"], too_far["within_25_percent"]) == (pytest.approx(0.3), 0)
    assert perception.depth_errors(7 / TRUE_M + 3, False, TRUE_M)["abs_rel"] < 1e-4


def test_recall_counts_misses_and_precision_counts_false_boxes():
    hits = [{"is": "hit", "error_m": error_m} for error_m in (1, 2, 6)]
    outcomes = [row | {"parts": ["all"]} for row in [*hits, {"is": "missed"}, *[{"is": "false"}] * 2]]
    figures = perception.detection_figures(outcomes)
    assert list(figures["all"].values()) == pytest.approx([4, 0.75, 0.6, 2, 5.2])
    assert figures["night"]["recall"] is None


def test_a_checkpoint_resumes_its_own_run_and_no_other(tmp_path):
    path = tmp_path / "frames.json"
    perception.Checkpoint(path, {"seed": 1}).add({"frame": 0})
    assert perception.Checkpoint(path, {"seed": 1}).rows == [{"frame": 0}]
    with pytest.raises(InputError, match="other settings"):
        perception.Checkpoint(path, {"seed": 2})
    path.write_text("my notes")
    with pytest.raises(InputError, match="not a checkpoint"):
        perception.Checkpoint(path, {"seed": 1})
