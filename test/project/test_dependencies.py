"""What the source imports is declared, and what is left out is named when a model needs it."""

import ast
import re
import sys
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import PolicySettings

ROOT = Path(__file__).resolve().parents[2]
OURS = "driveagent_ros", "carla_scenarios"
# The official evaluator imports our agent file, and brings its own package.
FROM_CHECKOUTS = {"leaderboard"}


def canonical(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def requirements():
    nodes = ast.walk(ast.parse((ROOT / "setup.py").read_text()))
    [found] = [node for node in nodes if isinstance(node, ast.keyword) and node.arg == "install_requires"]
    return ast.literal_eval(found.value)


def imported():
    for path in (path for folder in (*OURS, "launch", "scripts") for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_every_import_is_declared_for_pip_or_for_ros():
    for_pip = {canonical(re.match(r"[\w.-]+", line)[0]) for line in requirements()}
    for_ros = {each.text for each in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    packages = {name.partition(".")[0] for name in imported()}
    packages -= {*sys.stdlib_module_names, *OURS, *FROM_CHECKOUTS, *for_ros}
    providers = packages_distributions()
    assert "torch" in packages
    assert {
        name for name in packages if not for_pip & set(map(canonical, providers.get(name, [name])))
    } == set()


def test_every_requirement_has_a_floor():
    assert [line for line in requirements() if ">=" not in line] == []


@pytest.mark.skipif(bool(find_spec("torchvision")), reason="torchvision is installed")
def test_a_model_that_needs_torchvision_says_so_before_its_weights_are_read(tmp_path):
    import transformers

    from driveagent_ros.agent.backends.weights import load_weights

    from support.tiny_models import make_tokenizer

    transformers.Qwen3VLConfig().save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        '{"processor_class": "Qwen3VLProcessor", "image_processor_type": "Qwen2VLImageProcessorFast"}'
    )
    with pytest.raises(
        InputError, match=r"needs torchvision; run `pip install torchvision torch==[\d.]+`\.$"
    ):
        load_weights(PolicySettings(model=str(tmp_path), device="cpu"))
