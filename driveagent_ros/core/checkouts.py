"""Explains a missing checkout of the Leaderboard, ScenarioRunner or CARLA's `agents`. None is on PyPI."""

from collections.abc import Iterator
from contextlib import contextmanager

from driveagent_ros.core.errors import InputError

FIXES = {
    "leaderboard": "Add your checkout of carla-simulator/leaderboard to PYTHONPATH "
    "(in Bench2Drive, its leaderboard folder).",
    "srunner": "Add your checkout of carla-simulator/scenario_runner to PYTHONPATH "
    "(in Bench2Drive, its scenario_runner folder).",
    "agents": "Add CARLA's PythonAPI/carla folder to PYTHONPATH: the carla wheel lacks this package.",
    "py_trees": "Run `pip install py-trees==0.8.3`: ScenarioRunner works with no later release.",
    "xmlschema": "Run `pip install xmlschema==1.0.18`, the release that ScenarioRunner asks for.",
    **{name: f"Run `pip install {name}`." for name in ("ephem", "networkx", "shapely", "six")},
    "pkg_resources": "Run `pip install 'setuptools<80'`.",
    "distutils": "Run `pip install 'setuptools<80'`.",
}


@contextmanager
def explaining_imports(importer: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_module(importer, error.name or "") from error


def missing_module(importer: str, *names: str) -> InputError:
    fixes = (
        FIXES.get(name.partition(".")[0], "Install it, or add its folder to PYTHONPATH.") for name in names
    )
    what = f"module {names[0]}, which is" if len(names) == 1 else f"modules {', '.join(names)}, which are"
    return InputError(f"{importer} needs the {what} not found. {' '.join(fixes)}")
