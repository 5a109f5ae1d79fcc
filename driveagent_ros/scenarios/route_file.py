"""Reads Leaderboard 2.x and Bench2Drive route files. Coordinates stay in CARLA's frame."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from lxml import etree

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.towns import town_name

MAX_MAGNITUDE = 1e6
MAX_ID_CHARACTERS = 80
WEATHER_FIELDS = (  # noqa: SIM905
    "cloudiness precipitation precipitation_deposits wind_intensity sun_azimuth_angle sun_altitude_angle "
    "fog_density fog_distance fog_falloff wetness scattering_intensity mie_scattering_scale "
    "rayleigh_scattering_scale dust_storm"
).split()
DEFAULT_WEATHER = {"sun_altitude_angle": 70.0, "cloudiness": 50.0}


@dataclass(frozen=True)
class ScenarioSpec:
    name: str
    type: str
    trigger_m: Vec
    trigger_yaw_deg: float
    parameters: dict[str, str | dict[str, str]] = field(default_factory=dict)
    """A parameter's `value` where that is its only attribute, else all its attributes."""
    source: str = ""


@dataclass(frozen=True)
class RouteSpec:
    id: str
    town: str
    keypoints_m: tuple[Vec, ...]
    scenarios: tuple[ScenarioSpec, ...] = ()
    weathers: tuple[tuple[float, dict[str, float]], ...] = ((0.0, DEFAULT_WEATHER),)
    """Percentages of the route, rising, each with CARLA's weather fields."""
    source: str = ""


def read_routes(path: Path, subset: str | None = None) -> list[RouteSpec]:
    """`subset` lists ids and ranges such as `1,4-7`. A range runs in file order."""
    try:
        root = etree.fromstring(path.read_bytes(), etree.XMLParser(resolve_entities=False))
    except OSError as error:
        raise InputError(f"Cannot read the route file {path}: {error.strerror}.") from error
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: not well-formed XML: {error.msg}") from error
    reader = _Reader(path)
    elements: dict[str, etree._Element] = {}
    for element in root.iter("{*}route"):
        route_id = reader.text(element, "id")
        if route_id in elements:
            raise reader.fault(
                element, f"route id {route_id!r} is also on line {elements[route_id].sourceline}"
            )
        if len(route_id.encode()) > MAX_ID_CHARACTERS:
            raise reader.fault(element, f"a route id may be at most {MAX_ID_CHARACTERS} bytes long")
        elements[route_id] = element
    if not elements:
        raise InputError(f"{path} holds no <route> element.")
    chosen = list(elements) if subset is None else _choose(list(elements), subset, path)
    return [reader.route(elements[route_id]) for route_id in chosen]


def _choose(ids: list[str], subset: str, path: Path) -> list[str]:
    chosen = set()
    for item in filter(None, (item.strip() for item in subset.split(","))):
        # An id may itself hold a hyphen.
        splits = [(item[:at].strip(), item[at + 1 :].strip()) for at, sign in enumerate(item) if sign == "-"]
        ends = next((pair for pair in [(item, item), *splits] if set(pair) <= set(ids)), None)
        if ends is None:
            listed = ", ".join(ids[:15]) + (f" and {len(ids) - 15} more" if len(ids) > 15 else "")
            raise InputError(f"{path} has no route {item!r}. Its routes are {listed}.")
        first, last = map(ids.index, ends)
        if first > last:
            raise InputError(f"The range {item!r} is empty: {ends[1]} comes before {ends[0]} in {path}.")
        chosen.update(ids[first : last + 1])
    if not chosen:
        raise InputError("--routes names no route.")
    return [route_id for route_id in ids if route_id in chosen]


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path

    def route(self, element: etree._Element) -> RouteSpec:
        if element.find("{*}waypoint") is not None:
            raise self.fault(element, "this is a Leaderboard 1.0 route; only the 2.x format is read")
        keypoints_m = tuple(self._position(point) for point in element.iterfind("{*}waypoints/{*}position"))
        if len(keypoints_m) < 2:
            raise self.fault(element, "a route needs at least two <position> elements in <waypoints>")
        weathers = [self._weather(weather) for weather in element.iterfind("{*}weathers/{*}weather")]
        return RouteSpec(
            id=self.text(element, "id"),
            town=town_name(self.text(element, "town")),
            keypoints_m=keypoints_m,
            scenarios=tuple(self._scenario(scenario) for scenario in element.iter("{*}scenario")),
            weathers=tuple(sorted(weathers, key=lambda entry: entry[0])) or RouteSpec.weathers,
            source=self._source(element),
        )

    def text(self, element: etree._Element, name: str) -> str:
        if not (value := str(element.get(name, "")).strip()):
            raise self.fault(element, f"<{etree.QName(element).localname}> has no {name}")
        return value

    def fault(self, element: etree._Element, problem: str) -> InputError:
        return InputError(f"{self._source(element)}: {problem}.")

    def _scenario(self, element: etree._Element) -> ScenarioSpec:
        trigger = element.find("{*}trigger_point")
        if trigger is None:
            raise self.fault(element, "<scenario> has no <trigger_point>")
        parameters = {
            etree.QName(child).localname: child.get("value").strip()
            if child.keys() == ["value"]
            else dict(child.attrib)
            for child in element.iterchildren("*")
            if child is not trigger
        }
        kind = self.text(element, "type")
        position_m, yaw_deg = self._position(trigger), self._number(trigger, "yaw")
        return ScenarioSpec(
            element.get("name", kind), kind, position_m, yaw_deg, parameters, self._source(element)
        )

    def _weather(self, element: etree._Element) -> tuple[float, dict[str, float]]:
        given = {name: self._number(element, name) for name in WEATHER_FIELDS if name in element.attrib}
        return self._number(element, "route_percentage"), DEFAULT_WEATHER | given

    def _position(self, element: etree._Element) -> Vec:
        return self._number(element, "x"), self._number(element, "y"), self._number(element, "z")

    def _number(self, element: etree._Element, name: str) -> float:
        text = self.text(element, name)
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not abs(value) <= MAX_MAGNITUDE:
            raise self.fault(element, f"{name}={text!r} is not a number like -12.5, within a million of zero")
        return value

    def _source(self, element: etree._Element) -> str:
        return f"{self._path}, line {element.sourceline}"
