"""What can be known of the user's ScenarioRunner without running any of it."""

import difflib
import functools
import importlib.util
import re
from pathlib import Path

from driveagent_ros.core.checkouts import missing_module
from driveagent_ros.core.digests import folder_digest
from driveagent_ros.core.errors import InputError

# What every scenario imports, and what OpenSCENARIO needs besides.
MODULES = ("srunner", "agents", "py_trees", "shapely", "six", "networkx")
OPENSCENARIO_MODULES = ("xmlschema", "ephem")
SUBCLASS = re.compile(rb"^class (\w+)\((?!object\))", re.MULTILINE)


def package_folder() -> Path | None:
    """The `srunner` folder that is on the path, if there is one."""
    spec = importlib.util.find_spec("srunner")
    return (
        Path(next(iter(spec.submodule_search_locations)))
        if spec and spec.submodule_search_locations
        else None
    )


def require(needed_by: str, for_openscenario: bool = False) -> None:
    """Names all that is missing at once."""
    wanted = (*MODULES, *(OPENSCENARIO_MODULES if for_openscenario else ()))
    if missing := [name for name in wanted if not importlib.util.find_spec(name)]:
        raise missing_module(needed_by, *missing)


def scenario_modules() -> dict[str, str]:
    """The module of each scenario type of the checkout. It is empty without one."""
    folder = package_folder()
    return _scenario_modules(folder) if folder else {}


def module_of(type_name: str) -> str:
    if type_name not in (modules := scenario_modules()):
        hint = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(type_name, modules, 1))
        raise InputError(f"{package_folder()}/scenarios has no scenario type {type_name!r}.{hint}")
    return modules[type_name]


def digests() -> dict[str, str]:
    folder = package_folder()
    return {"ScenarioRunner checkout": folder_digest(folder)} if folder else {}


@functools.cache
def _scenario_modules(folder: Path) -> dict[str, str]:
    return {
        name.decode(): f"srunner.scenarios.{path.stem}"
        for path in sorted(folder.glob("scenarios/*.py"))
        for name in SUBCLASS.findall(path.read_bytes())
    }
