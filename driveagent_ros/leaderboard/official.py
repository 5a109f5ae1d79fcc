"""Runs the official scripts, unmodified, on a Python that is newer than they are."""

import runpy
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from driveagent_ros.core.checkouts import explaining_imports
from driveagent_ros.core.errors import InputError
from driveagent_ros.world.loopback import confine_traffic_managers


class _Element(ElementTree.Element):
    def getchildren(self) -> list[ElementTree.Element]:
        return list(self)


def restore_getchildren() -> None:
    """Restores `Element.getchildren`, which the official route parsers call and Python 3.9 removed."""

    def parse(source: Any, parser: Any = None) -> Any:
        tree = ElementTree.ElementTree()
        builder = ElementTree.TreeBuilder(element_factory=_Element)
        tree.parse(source, parser or ElementTree.XMLParser(target=builder))
        return tree

    ElementTree.parse = parse


def run_script(script: Path, arguments: list[str]) -> None:
    if not script.is_file():
        raise InputError(f"There is no script at {script}.")
    restore_getchildren()
    confine_traffic_managers()
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    with explaining_imports(script.name):
        runpy.run_path(str(script), run_name="__main__")
