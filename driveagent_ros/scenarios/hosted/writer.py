"""Writes a hosted scenario with the values that were varied, as a file for another folder."""

import os
from pathlib import Path
from xml.sax.saxutils import quoteattr

from lxml import etree

from driveagent_ros.core.documents import parse_xml
from driveagent_ros.core.files import read_limited
from driveagent_ros.scenarios.hosted.files import INSTRUCTION, INSTRUCTION_GROUPS, instructions
from driveagent_ros.scenarios.route_file import RouteSpec


def hosted_xml(route: RouteSpec, folder: Path) -> str:
    """The text of a file in `folder`. Its catalogues and its road network stay where they are."""
    spec = route.hosted
    assert spec
    root = scenario = parse_xml(read_limited(spec.path, "scenario file"), spec.path)
    if spec.is_openscenario:
        for each in root.iterfind("ParameterDeclarations/ParameterDeclaration"):
            each.set("value", spec.values.get(each.get("name"), each.get("value")))
        road = root.find("RoadNetwork/LogicFile")
        paths = root.xpath("CatalogLocations/*/Directory/@path")
        for path in [*paths, *road.xpath("@filepath")] if spec.town_file else paths:
            if not Path(path).is_absolute():
                moved = os.path.relpath((spec.path.parent / path).resolve(), folder.resolve())
                path.getparent().set(path.attrname, moved)
        if not spec.town_file:
            road.set("filepath", spec.town)
        # ScenarioRunner would look for a module's relative folder from the working directory.
        for path in root.xpath("//Property[@name = 'module']/@value"):
            if (beside := spec.path.parent / path).exists():
                path.getparent().set(path.attrname, str(beside))
    else:
        root[:] = [scenario] = root.xpath("//scenario[@name = $name]", name=spec.name)
        scenario.set("town", spec.town)
        for each in scenario.iterchildren(*spec.values) if spec.values else ():
            each.set("value", spec.values[each.tag])
    for each in instructions(scenario):
        if (parent := each.getparent()) is not None:  # What lies outside the root is not written.
            parent.remove(each)
    if own := written_settings(route):
        instruction = etree.PI(
            INSTRUCTION, " ".join(f"{name}={quoteattr(text)}" for name, text in own.items())
        )
        instruction.tail = scenario.text
        scenario.insert(0, instruction)
    return str(etree.tostring(root, encoding="unicode")) + "\n"


def written_settings(route: RouteSpec) -> dict[str, str]:
    """The values that a hosted scenario's file holds for us alone."""
    return {name: text for name, text in route.variation.items() if name.startswith(INSTRUCTION_GROUPS)}
