"""setup.py declares what the source imports and ships, and the base imports nothing from an extra."""

import ast
import os
import re
import runpy
import subprocess
import sys
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from unittest import mock
from xml.etree import ElementTree

import pytest
import setuptools

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.extras import MODULES
from driveagent_ros.core.settings import PolicySettings

from support.base_install import without_extras

ROOT = Path(__file__).resolve().parents[2]
OURS = "driveagent_ros", "carla_scenarios"
# The official evaluator imports our agent file, and brings its own package.
FROM_CHECKOUTS = {"leaderboard"}
# The files and folders that may import each extra's packages.
USERS_OF_EXTRAS = {
    "grpc": ["policies/egodriver.py"],
    "memory": ["team/memory.py"],
    "ray": ["harness/workers/ray_worker.py"],
    "train": ["learning"],
    "video": ["episode/recorders/video.py"],
    "xlsx": ["scoring/analysis/table.py"],
}
# The last two need the official Leaderboard and ROS's `launch`.
NOT_IMPORTED_BY_THE_BASE = (
    *("learning", "episode/recorders/video.py", "policies/egodriver.py"),
    *("cli/agent_file", "nodes/launching.py"),
)


def canonical(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def setup_arguments(*command):
    """What setup.py passes to setuptools when it is run with this command."""
    with mock.patch.object(setuptools, "setup") as setup, mock.patch("sys.argv", ["setup.py", *command]):
        runpy.run_path(str(ROOT / "setup.py"))
    return setup.call_args.kwargs


@pytest.fixture
def declared(monkeypatch):
    monkeypatch.chdir(ROOT)
    return setup_arguments("bdist_wheel")


def distributions_in(requirements):
    return {canonical(re.match(r"[\w.-]+", line)[0]) for line in requirements}


def sources(*folders):
    return [path for folder in folders for path in sorted((ROOT / folder).rglob("*.py"))]


def packages_imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def is_within(path, places):
    return any(path.is_relative_to(ROOT / "driveagent_ros" / place) for place in places)


def test_every_import_is_declared_for_the_base_for_the_modules_own_extra_or_for_ros(declared):
    for_ros = {each.text for each in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    exempt = {*sys.stdlib_module_names, *OURS, *FROM_CHECKOUTS, *for_ros}
    providers, checked, undeclared = packages_distributions(), set(), []
    for path in sources(*OURS, "launch", "scripts"):
        allowed = distributions_in(declared["install_requires"])
        for extra, places in USERS_OF_EXTRAS.items():
            if is_within(path, places):
                allowed |= distributions_in(declared["extras_require"][extra])
        for package in set(packages_imported_by(path)) - exempt:
            checked.add(package)
            if allowed.isdisjoint(map(canonical, providers.get(package, [package]))):
                undeclared.append((str(path.relative_to(ROOT)), package))
    assert {"torch", "ray"} <= checked and undeclared == []


def test_every_base_module_imports_without_the_extras(tmp_path):
    names = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for path in sources(*OURS)
        if path.stem != "__main__" and not is_within(path, NOT_IMPORTED_BY_THE_BASE)
    ]
    script = "import importlib, sys\nfor name in sys.argv[1:]: importlib.import_module(name)"
    done = subprocess.run(
        [sys.executable, "-c", script, *names, "peft"],
        env=os.environ | without_extras(tmp_path),
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert "driveagent_ros.cli.doctor" in names and done.returncode == 0, done.stderr


def test_every_requirement_has_a_floor(declared):
    requirements = declared["install_requires"] + declared["extras_require"]["all"]
    assert [line for line in requirements if ">=" not in line] == []


def test_the_extras_are_those_that_the_code_names_and_all_and_dev_hold_them(declared):
    extras = declared["extras_require"]
    assert extras.keys() - {"all", "dev", "ros"} == MODULES.keys() == USERS_OF_EXTRAS.keys()
    providers = packages_distributions()
    assert {name: distributions_in(extras[name]) for name in MODULES} == {
        name: {canonical(each) for module in modules for each in providers[module]}
        for name, modules in MODULES.items()
    }
    assert set(extras["all"]) == {line for name in MODULES for line in extras[name]} < set(extras["dev"])
    assert distributions_in(extras["all"]).isdisjoint(distributions_in(declared["install_requires"]))


def test_the_wheel_takes_every_file_of_the_packages(declared):
    taken = set()
    for package in declared["packages"]:
        for pattern in ("*.py", *declared["package_data"].get(package, ())):
            taken.update(ROOT.joinpath(*package.split(".")).glob(pattern))
    files = {path for folder in OURS for path in (ROOT / folder).rglob("*") if path.is_file()}
    assert {path for path in files - taken if "__pycache__" not in path.parts} == set()


def executables(command):
    return dict(line.split(" = ") for line in setup_arguments(command)["entry_points"]["console_scripts"])


@pytest.mark.parametrize("command", ["bdist_wheel", "editable_wheel", "dist_info", "egg_info"])
def test_pip_puts_only_the_command_on_the_path(command):
    assert list(executables(command)) == ["driveagent"]


@pytest.mark.parametrize("command", ["install", "develop"])
def test_colcon_gets_an_executable_for_each_node(command):
    targets = executables(command)
    assert {"bridge", "agent", "controller"} < targets.keys()
    assert all(callable(resolve_name(target)) for target in targets.values())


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
