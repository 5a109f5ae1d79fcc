"""Writes a route in Leaderboard 2.x's form, so that reading it gives the same numbers to the last bit."""

from dataclasses import replace

from lxml import etree

from driveagent_ros.core.frames import Vec
from driveagent_ros.scenarios.route_file import DEFAULT_WEATHER, OVERRIDES_TAG, RouteSpec


def route_xml(route: RouteSpec) -> str:
    """A route file with that one route. Scenarios from a 1.0 scenario file are not written."""
    root = etree.Element("routes")
    element = etree.SubElement(root, "route", id=route.id, town=route.town)
    if route.overrides:
        etree.SubElement(element, OVERRIDES_TAG, route.overrides)
    waypoints = etree.SubElement(element, "waypoints")
    for point_m in route.keypoints_m:
        etree.SubElement(waypoints, "position", _coordinates(point_m))
    # ScenarioRunner needs this element even when it is empty.
    scenarios = etree.SubElement(element, "scenarios")
    for spec in route.scenarios:
        scenario = etree.SubElement(scenarios, "scenario", name=spec.name, type=spec.type)
        yaw = _number(spec.trigger_yaw_deg)
        etree.SubElement(scenario, "trigger_point", _coordinates(spec.trigger_m) | {"yaw": yaw})
        for name, last in spec.parameters.items():
            # A fork's type may have several of one name, such as <other_actor>.
            earlier = [each.value for each in spec.written if each.name == name][:-1]
            for value in (*earlier, last):
                etree.SubElement(scenario, name, value if isinstance(value, dict) else {"value": value})
    weathers = etree.SubElement(element, "weathers")
    for percentage, fields in as_2_x(route).weathers:
        numbers = {"route_percentage": percentage, **dict(sorted(fields.items()))}
        etree.SubElement(weathers, "weather", {name: _number(value) for name, value in numbers.items()})
    return str(etree.tostring(root, pretty_print=True, encoding="unicode"))


def as_2_x(route: RouteSpec) -> RouteSpec:
    """The route as a 2.x file would give it. Such a file has defaults where a 1.0 weather has zero."""
    unset = dict.fromkeys(DEFAULT_WEATHER, 0.0)
    return replace(route, is_1_0=False, weathers=tuple((at, unset | fields) for at, fields in route.weathers))


def _coordinates(point_m: Vec) -> dict[str, str]:
    return dict(zip("xyz", map(_number, point_m), strict=True))


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
