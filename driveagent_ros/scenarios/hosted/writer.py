"""Writes a hosted scenario with other values for its parameters, as a file that can lie anywhere."""

from lxml import etree

from driveagent_ros.core.documents import parse_xml
from driveagent_ros.core.files import read_limited
from driveagent_ros.scenarios.hosted.files import HostedSpec

PATHS = "CatalogLocations/*/Directory/@path | //Property[@name = 'module']/@value"


def hosted_xml(spec: HostedSpec) -> str:
    root = parse_xml(read_limited(spec.path, "scenario file"), spec.path)
    if spec.is_openscenario:
        for each in root.iterfind("ParameterDeclarations/ParameterDeclaration"):
            each.set("value", spec.values.get(each.get("name"), each.get("value")))
        for path in root.xpath(PATHS):
            if (beside := spec.path.parent / path).exists():
                path.getparent().set(path.attrname, str(beside))
        root.find("RoadNetwork/LogicFile").set("filepath", str(spec.town_file or spec.town))
    else:
        root[:] = [scenario] = root.xpath("//scenario[@name = $name]", name=spec.name)
        scenario.set("town", spec.town)
        for each in scenario.iterchildren(*spec.values) if spec.values else ():
            each.set("value", spec.values[each.tag])
    return str(etree.tostring(root, encoding="unicode")) + "\n"
