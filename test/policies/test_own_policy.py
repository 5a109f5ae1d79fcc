"""`--policy module:Class` and `--policy-arg`."""

import sys

import pytest

from driveagent_ros.cli.options import resolve
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.policies.runner import PolicyRunner
from driveagent_ros.tools.client import LocalToolClient

from support import samples

SOURCE = """
from __future__ import annotations
from pathlib import Path
from driveagent_ros.core.messages import Thought
from driveagent_ros.core.policy import Policy

class Mine(Policy):
    def __init__(
        self, settings, weights: Path, top_k: int = 1, gain=0.5, half=False, tag=None, ids: list[int] = ()
    ):
        super().__init__(settings)
        self.said = repr((weights, top_k, gain, half, tag, ids))

    def decide(self, frame):
        return Thought(plan=None, text=self.said)
"""


@pytest.fixture
def runner_of(tmp_path, monkeypatch):
    (tmp_path / "one_file_policy.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def runner_of(*pairs, policy="one_file_policy:Mine"):
        settings = Settings(policy=policy, policy_arg=pairs)
        return PolicyRunner(settings, LocalToolClient(settings))

    yield runner_of
    sys.modules.pop("one_file_policy", None)


def test_arguments_get_the_types_of_their_parameters_and_the_code_is_recorded(runner_of):
    runner = runner_of("weights=a=b.pt", "top-k=3", "gain=2", "half=true", "tag=007", "ids=[1, 2]")
    assert runner.decide(samples.frame()).text == "(PosixPath('a=b.pt'), 3, 2.0, True, '007', [1, 2])"
    assert "module one_file_policy.py" in runner.profile.sha256


@pytest.mark.parametrize(
    ("pairs", "policy", "message"),
    [
        ((), "one_file_policy:Mine", "needs --policy-arg weights=VALUE"),
        (("weights=a", "topk=2"), "one_file_policy:Mine", "topk is not known. .* takes weights, top_k, gain"),
        (("weights=a", "top_k=many"), "one_file_policy:Mine", "top_k cannot be 'many': .*valid integer"),
        (("weights",), "one_file_policy:Mine", "takes KEY=VALUE"),
        (("weights=a", "weights=b"), "one_file_policy:Mine", "gives weights twice"),
        ((), "one_file_policy:Yours", "has no attribute 'Yours'"),
        ((), "absent_module:Mine", "No module named 'absent_module'"),
        ((), "one_file_policy.py:Mine", r"no folder and no \.py"),
        ((), "one_file_policy:Path", "not a class derived from Policy"),
        (("gain=1",), "expert", "takes none"),
        (("gain=1",), "vlm", "takes no --policy-arg"),
    ],
)
def test_a_mistake_is_named(runner_of, pairs, policy, message):
    with pytest.raises(InputError, match=message):
        runner_of(*pairs, policy=policy)


@pytest.mark.parametrize("text", ["{gain: 2, tag: a}", "[gain=2, tag=a]", """'{"tag": "a", "gain": 2}'"""])
def test_a_settings_file_gives_them_in_any_form_and_flags_replace_them(tmp_path, text):
    (config := tmp_path / "run.yaml").write_text(f"policy_arg: {text}")
    assert resolve(config, {"policy_arg": []}).policy_arguments == {"gain": "2", "tag": "a"}
    assert resolve(config, {"policy_arg": ["top_k=1"]}).policy_arguments == {"top_k": "1"}
