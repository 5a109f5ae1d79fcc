"""Names of our modules that no import statement of a running test would check."""

import ast
import re
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("driveagent_ros", "launch", "examples", "benchmarks", "scripts")
SOURCES = [ROOT / "hubconf.py", *(path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))]
TEXTS = [*SOURCES, *(ROOT / "docs").rglob("*.md"), *(ROOT / name for name in ("README.md", "pyproject.toml"))]
DOTTED = re.compile(r"(?<![\w/.])driveagent_ros(?:\.[A-Za-z_]\w*)+")
ENTRY_POINT_GROUPS = {"driveagent_ros.backends"}
# It needs ROS's `launch`, which has no wheel.
NEEDS_LAUNCH = "driveagent_ros.nodes.launching"


def exists(dotted):
    if dotted.startswith(f"{NEEDS_LAUNCH}."):
        return dotted.rpartition(".")[2] in defined_in(Path(find_spec(NEEDS_LAUNCH).origin))
    try:
        return bool(find_spec(dotted)) or resolve_name(dotted) is not None
    except (ModuleNotFoundError, AttributeError):
        pass
    try:
        return resolve_name(dotted) is not None
    except (ModuleNotFoundError, AttributeError):
        return False


def defined_in(path):
    return {getattr(node, "name", None) for node in ast.parse(path.read_text()).body}


def our_imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("driveagent_ros"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", ["launch", "examples", "scripts", "benchmarks"])
def test_all_that_is_imported_from_outside_the_package_exists(folder):
    paths = [path for path in SOURCES if path.is_relative_to(ROOT / folder)]
    assert paths and [name for path in paths for name in our_imports(path) if not exists(name)] == []


def test_every_dotted_name_in_a_string_or_a_page_exists():
    names = {name for path in TEXTS for name in DOTTED.findall(path.read_text())} - ENTRY_POINT_GROUPS
    assert "driveagent_ros.nodes.main" in names and [name for name in sorted(names) if not exists(name)] == []


def test_every_node_executable_names_a_class_that_exists():
    main = resolve_name("driveagent_ros.nodes.main")
    named = [each.args[0] for each in vars(main).values() if getattr(each, "func", None) is main.spin]
    assert len(named) == 7 and all(resolve_name(f"driveagent_ros.nodes.{name}") for name in named)


def test_a_name_that_is_gone_is_noticed():
    gone = "driveagent_ros.gone.main", "driveagent_ros.core.gone", "driveagent_ros.core.rig.Gone"
    assert not any(map(exists, [*gone, f"{NEEDS_LAUNCH}.gone"]))
