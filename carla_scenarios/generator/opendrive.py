"""A town's OpenDRIVE document."""

from lxml import etree

from carla_scenarios.generator.junctions import add_junction
from carla_scenarios.generator.markup import Element, add
from carla_scenarios.generator.network import TownLayout
from carla_scenarios.generator.streets import add_street

GEO_REFERENCE = "+proj=tmerc +lat_0=0 +lon_0=0 +k=1 +x_0=0 +y_0=0 +datum=WGS84 +units=m +no_defs"
SCHEMA_ORDER = ["header", "road", "controller", "junction"]


def blank_map(town: TownLayout) -> Element:
    root = etree.Element("OpenDRIVE")
    header = add(root, "header", revMajor=1, revMinor=4, name=town.name, version=1, vendor="driveagent_ros")
    add(header, "geoReference").text = etree.CDATA(GEO_REFERENCE)
    return root


def opendrive(town: TownLayout) -> Element:
    root = blank_map(town)
    for road in town.roads.values():
        add_street(root, town, road)
    for junction in town.arms:
        add_junction(root, town, junction)
    root[:] = sorted(root, key=lambda element: SCHEMA_ORDER.index(element.tag))
    return root
