"""Tests of the test suite's own layout."""

import ast

import pytest

from support.tiers import SLOW_FILES, TESTS


def imported_test_modules(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module or ''}.{alias.name}" for alias in node.names]
    return [name for name in names if any(part.startswith(("test_", "conftest")) for part in name.split("."))]


def test_no_test_module_imports_another():
    found = {path: imported_test_modules(path.read_bytes()) for path in TESTS.rglob("*.py")}
    assert found and {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    ["import test_a", "from agent.test_a import b", "from . import test_a", "from conftest import b"],
)
def test_an_import_of_a_test_module_is_noticed(source):
    assert imported_test_modules(source)


def test_every_file_listed_as_slow_exists():
    assert [name for name in sorted(SLOW_FILES) if not (TESTS / name).is_file()] == []
