"""The package's optional dependencies, and the error that says how to install a missing one."""

import json
import shlex
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from driveagent_ros.core.errors import InputError

DISTRIBUTION = "driveagent_ros"
Extra = Literal["grpc", "memory", "ray", "train", "video", "xlsx"]
# What each of setup.py's extras makes importable.
MODULES: dict[Extra, tuple[str, ...]] = {
    "grpc": ("carla_driver_interface", "grpc"),
    "memory": ("lancedb", "pyarrow"),
    "ray": ("ray",),
    "train": ("accelerate", "datasets", "matplotlib"),
    "video": ("av",),
    "xlsx": ("openpyxl",),
}


def require_extra(name: Extra, purpose: str) -> None:
    """Raises InputError unless the extra is installed. `purpose` is what needs it, such as `--video`.

    It imports nothing, so it is quick enough to call before any work starts.
    """
    if not all(map(_is_installed, MODULES[name])):
        raise InputError(
            f"{purpose} needs the extra `{name}`, which is not installed. {_install_advice(name)}"
        )


def _is_installed(module: str) -> bool:
    spec = find_spec(module)
    # A user's folder named `datasets` is found too, as a namespace package, which has no origin.
    return spec is not None and spec.origin is not None


def _install_advice(extra: Extra) -> str:
    """The package is on no index, so the command names the place that it was installed from."""
    source = _direct_url()
    if vcs := source.get("vcs_info"):
        requirement = f"{DISTRIBUTION}[{extra}] @ {vcs['vcs']}+{source['url']}@{vcs['commit_id']}"
        return f"Run `pip install {shlex.quote(requirement)}`."
    if source.get("dir_info", {}).get("editable"):
        return f"Run `pip install -e '.[{extra}]'` in {unquote(urlsplit(source['url']).path)}."
    return f"Run `pip install '.[{extra}]'` in a clone of {DISTRIBUTION}."


def _direct_url() -> dict[str, Any]:
    """pip's record of where the package came from (PEP 610). A colcon build has none."""
    records = (each.read_text("direct_url.json") for each in distributions(name=DISTRIBUTION))
    return dict(json.loads(next(filter(None, records), "{}")))
