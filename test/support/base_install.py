"""Makes processes behave as if only the base package were installed."""

import os

from driveagent_ros.core.extras import MODULES

# PEFT, which the base needs, brings accelerate with it.
HIDDEN = sorted({module for modules in MODULES.values() for module in modules} - {"accelerate"})


def without_extras(folder):
    """Returns the environment in which no extra can be imported, in a process or in its children."""
    (folder / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({HIDDEN}))\n")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}
