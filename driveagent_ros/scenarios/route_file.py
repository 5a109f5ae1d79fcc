"""Reads route files of both generations, Leaderboard 1.0's and 2.x's. Coordinates stay in CARLA's frame."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from driveagent_ros.core.documents import parse_xml
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import MIB, read_limited
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.towns import town_name
from driveagent_ros.scenarios.hosted.files import HostedSpec, hosted_elements, own_settings, read_hosted
from driveagent_ros.scenarios.route_paths import RoutePaths, file_labels, listed, route_files
from driveagent_ros.scenarios.spelling import near_miss_of
from driveagent_ros.scenarios.weather_values import weather_value
from driveagent_ros.world.planner import MAX_ROUTE_KM

MAX_MAGNITUDE = 1e6
MAX_ID_BYTES = 80
MAX_ROUTES = 100_000
MAX_TOTAL_BYTES = 256 * MIB
MAX_KEYPOINTS = 20_000
MAX_SCENARIOS = 1000
WEATHER_FIELDS = (  # noqa: SIM905
    "cloudiness precipitation precipitation_deposits wind_intensity sun_azimuth_angle sun_altitude_angle "
    "fog_density fog_distance fog_falloff wetness scattering_intensity mie_scattering_scale "
    "rayleigh_scattering_scale dust_storm"
).split()
DEFAULT_WEATHER = {"sun_altitude_angle": 70.0, "cloudiness": 50.0}
DEFAULT_WEATHER_1_0 = {"sun_altitude_angle": 70.0, "cloudiness": 30.0}
# A route's own `run.*` and `perturb.*` values are this element's attributes. The official readers skip it.
OVERRIDES_TAG, OVERRIDE_GROUPS = "driveagent", ("run.", "perturb.")
# What each element may hold. A scenario's children are its parameters, so any will do there.
CHILDREN = {
    "route": {"waypoints", "waypoint", "weathers", "weather", "scenarios", OVERRIDES_TAG},
    "waypoints": {"position", "waypoint"},
    "weathers": {"weather"},
    "scenarios": {"scenario"},
}
# These are read at any depth within a route.
READ_ANYWHERE = ("scenario", "waypoint", "weather")
# A misspelling of one of these would drop keypoints or scenarios.
CONTENT_TAGS = {"position", "waypoint", "waypoints", "scenario", "scenarios"}


class Parameter(NamedTuple):
    """One child of a `<scenario>`."""

    name: str
    value: str | dict[str, str]
    line: int


class RouteTraits(NamedTuple):
    """The facts about a route that decide its rule set."""

    is_1_0: bool
    length_m: float
    """The length in straight lines from keypoint to keypoint."""


@dataclass(frozen=True)
class ScenarioSpec:
    """A scenario as its file gives it."""

    name: str
    type: str
    trigger_m: Vec
    trigger_yaw_deg: float
    parameters: dict[str, str | dict[str, str]] = field(default_factory=dict)
    """A parameter's `value` where that is its only attribute, else all its attributes."""
    source: str = ""
    other_actors_m: tuple[Vec, ...] = ()
    """Where a 1.0 scenario file reserves room for its actors."""
    written: tuple[Parameter, ...] = ()
    """The parameters as the file has them, repeats included."""

    def source_of(self, name: str) -> str:
        """The file and line of that parameter."""
        lines = [parameter.line for parameter in self.written if parameter.name == name]
        return f"{self.source.rpartition(', line ')[0]}, line {lines[-1]}" if lines else self.source


@dataclass(frozen=True)
class RouteSpec:
    """A route as its file gives it."""

    id: str
    town: str
    keypoints_m: tuple[Vec, ...]
    scenarios: tuple[ScenarioSpec, ...] = ()
    weathers: tuple[tuple[float, dict[str, float]], ...] = ((0.0, DEFAULT_WEATHER),)
    """Percentages of the route, rising, each with CARLA's weather fields."""
    source: str = ""
    keypoint_lines: tuple[int, ...] = ()
    is_1_0: bool = False
    candidates: tuple[ScenarioSpec, ...] = ()
    """The whole town's scenarios from a 1.0 scenario file. The dense route decides which take place."""
    file_warnings: tuple[str, ...] = ()
    """Warnings about what the file has that is unknown or unused, and may be a typo."""
    variation: dict[str, str] = field(default_factory=dict)
    """The value of each name that a sweep or a search has varied, or that the route's file overrides."""
    hosted: HostedSpec | None = None
    """A scenario that ScenarioRunner plays and judges, in place of keypoints and scenarios."""

    @property
    def scenario_types(self) -> list[str]:
        return [self.hosted.type] if self.hosted else [spec.type for spec in self.scenarios]

    @property
    def scenario_name(self) -> str:
        """That of the first scenario, by which Bench2Drive names a route's record."""
        return self.scenarios[0].name if self.scenarios else ""

    @property
    def overrides(self) -> dict[str, str]:
        """The values that replace the run's settings on this route."""
        return {name: value for name, value in self.variation.items() if name.startswith(OVERRIDE_GROUPS)}

    @property
    def variation_note(self) -> str | None:
        values = ", ".join(f"{name}={value}" for name, value in self.variation.items())
        return f"It was varied: {values}." if values else None


def read_routes(paths: RoutePaths, subset: str | None = None, town: str | None = None) -> list[RouteSpec]:
    """Reads the routes of a file, a folder or several of either, in order.

    `subset` lists ids and ranges such as `1,4-7`. `town` replaces the files' own.
    """
    return RouteFiles(paths).routes(subset, town)


class RouteFiles:
    """The route files of one run, parsed once.

    If two files share an id, every id gets its file's label in front, as in `Accident.1044_0.11`.
    """

    def __init__(self, paths: RoutePaths) -> None:
        self.given, self.files = listed(paths), route_files(paths)
        more = len(self.given) - 1
        self.name = f"{self.given[0]} (with {more} more)" if more else str(self.given[0])
        found: list[tuple[Path, str, etree._Element]] = []
        self.hosted_files: list[Path] = []
        """Those of OpenSCENARIO, or of ScenarioRunner's XML."""
        total_bytes = 0
        for path in self.files:
            total_bytes += len(data := read_limited(path, "route file"))
            if total_bytes > MAX_TOTAL_BYTES:
                raise InputError(f"{self.name} holds more than the limit of {MAX_TOTAL_BYTES // MIB} MiB.")
            root = parse_xml(data, path)
            if elements := hosted_elements(root, path):
                self.hosted_files.append(path)
            elements = _route_elements(root, path) if elements is None else elements
            found += [(path, *item) for item in elements.items()]
            if len(found) > MAX_ROUTES:
                raise InputError(f"{self.name} has more routes than the limit of {MAX_ROUTES:,}.")
        if not found:
            raise InputError(
                f"{self.name} holds only OpenSCENARIO catalogues. Give a scenario that uses them."
            )
        hosted = set(self.hosted_files)
        if hosted and (route_file := next((path for path, _, _ in found if path not in hosted), None)):
            raise InputError(
                f"{self.hosted_files[0]} gets a verdict, and {route_file} a driving score. Run them apart."
            )
        labels = file_labels(self.files) if len({own for _, own, _ in found}) < len(found) else {}
        self._routes: dict[str, tuple[Path, etree._Element]] = {}
        for path, own_id, element in found:
            if (route_id := f"{labels[path]}.{own_id}" if labels else own_id) in self._routes:
                other = self._routes[route_id][0]
                raise InputError(f"Routes in {other} and {path} would both be {route_id!r}. Rename a file.")
            self._routes[route_id] = path, element

    def routes(self, subset: str | None = None, town: str | None = None) -> list[RouteSpec]:
        chosen = self._routes if subset is None else _choose(list(self._routes), subset, self.name)
        places = ((route_id, *self._routes[route_id]) for route_id in chosen)
        if self.hosted_files:
            return [_hosted_route(route_id, path, element, town) for route_id, path, element in places]
        return [_Reader(path, town).route(element, route_id) for route_id, path, element in places]

    def summaries(self) -> Iterator[RouteTraits]:
        """A summary of each route whose keypoints can be read. A fault in one must not stop the others."""
        for path, element in self._routes.values():
            with suppress(InputError):
                yield _Reader(path, None).summary(element)


def _hosted_route(route_id: str, path: Path, element: etree._Element, town: str | None) -> RouteSpec:
    if len(route_id.encode()) > MAX_ID_BYTES:
        raise InputError(f"{path}: the name {route_id!r} is longer than the limit of {MAX_ID_BYTES} bytes.")
    hosted = read_hosted(element, path)
    hosted = replace(hosted, town=town_name(town), town_file=None) if town else hosted
    source = f"{path}, line {element.sourceline}"
    own = own_settings(element, path)
    fields = {name[8:].replace("-", "_"): text for name, text in own.items() if name.startswith("weather.")}
    try:
        weathers = ((0.0, {name: weather_value(name, text) for name, text in fields.items()}),)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return RouteSpec(
        route_id, hosted.town, (), weathers=weathers, source=source, variation=own, hosted=hosted
    )


def _route_elements(root: etree._Element, path: Path) -> dict[str, etree._Element]:
    if root.xpath("count(/descendant::*[local-name() = 'route'])") > MAX_ROUTES:
        raise InputError(f"{path} has more routes than the limit of {MAX_ROUTES:,}.")
    reader = _Reader(path, None)
    for child in root.iterchildren("*") if _tag(root) != "route" else ():
        if _tag(child) != "route" and child.get("id") and near_miss_of(_tag(child), {"route"}):
            raise InputError(
                f"{path}, line {child.sourceline}: <{_tag(child)}> is not read. Did you mean <route>?"
            )
    elements: dict[str, etree._Element] = {}
    for element in root.iter("{*}route"):
        route_id = reader.text(element, "id")
        if len(route_id.encode()) > MAX_ID_BYTES:
            raise reader.fault(element, f"a route id may be at most {MAX_ID_BYTES} bytes long")
        if route_id in elements:
            raise reader.fault(
                element, f"route id {route_id!r} is also on line {elements[route_id].sourceline}"
            )
        if (outer := next(element.iterancestors("{*}route"), None)) is not None:
            raise reader.fault(element, f"this <route> is inside the one on line {outer.sourceline}")
        elements[route_id] = element
    if not elements:
        raise InputError(f"{path} holds no <route> element.")
    return elements


def _choose(ids: list[str], subset: str, where: str) -> list[str]:
    chosen = set()
    for item in filter(None, (item.strip() for item in subset.split(","))):
        # An id may itself hold a hyphen.
        splits = [(item[:at].strip(), item[at + 1 :].strip()) for at, sign in enumerate(item) if sign == "-"]
        ends = next((pair for pair in [(item, item), *splits] if set(pair) <= set(ids)), None)
        if ends is None:
            named = ", ".join(ids[:15]) + (f" and {len(ids) - 15} more" if len(ids) > 15 else "")
            raise InputError(f"{where} has no route {item!r}. Its routes are {named}.")
        first, last = map(ids.index, ends)
        if first > last:
            raise InputError(f"The range {item!r} is empty: {ends[1]} comes before {ends[0]} in {where}.")
        chosen.update(ids[first : last + 1])
    if not chosen:
        raise InputError("--routes names no route.")
    return [route_id for route_id in ids if route_id in chosen]


class _Reader:
    def __init__(self, path: Path, town: str | None) -> None:
        self._path = path
        self._town = town

    def summary(self, element: etree._Element) -> RouteTraits:
        old, new = self._keypoints(element)
        return RouteTraits(bool(old), _length_m(tuple(map(self._position, old or new))))

    def route(self, element: etree._Element, route_id: str) -> RouteSpec:
        self._refuse_misspelt_tags(element)
        old, new = self._keypoints(element)
        scenarios = element.findall(".//{*}scenario")
        if len(scenarios) > MAX_SCENARIOS:
            raise self.fault(element, f"the route has more scenarios than the limit of {MAX_SCENARIOS:,}")
        keypoints_m = tuple(map(self._position, old or new))
        if _length_m(keypoints_m) > MAX_ROUTE_KM * 1000:
            raise self.fault(
                element, f"the route is longer than the limit of {MAX_ROUTE_KM} km. Positions are in metres"
            )
        return RouteSpec(
            id=route_id,
            town=town_name(self._town or self._town_of(element)),
            keypoints_m=keypoints_m,
            scenarios=tuple(map(self._scenario, scenarios)),
            weathers=self._weathers(element, is_1_0=bool(old)),
            source=self._source(element),
            keypoint_lines=tuple(point.sourceline for point in old or new),
            is_1_0=bool(old),
            file_warnings=tuple(self._file_warnings(element)),
            variation=self._overrides(element),
        )

    def text(self, element: etree._Element, name: str) -> str:
        if not (value := str(element.get(name, "")).strip()):
            raise self.fault(element, f"<{_tag(element)}> has no {name}")
        return value

    def fault(self, element: etree._Element, problem: str) -> InputError:
        return InputError(f"{self._source(element)}: {problem}.")

    def _keypoints(self, element: etree._Element) -> tuple[list[etree._Element], list[etree._Element]]:
        """The keypoint elements of 1.0's form, and those of 2.x's. One of the lists is empty."""
        old, new = element.findall(".//{*}waypoint"), element.findall("{*}waypoints/{*}position")
        if old and new:
            raise self.fault(old[0], "a route has either <waypoint> or <position> elements, not both")
        if len(old or new) < 2:
            raise self.fault(element, "a route needs two or more <waypoint>, or <position> in <waypoints>")
        if len(old or new) > MAX_KEYPOINTS:
            raise self.fault(element, f"the route has more keypoints than the limit of {MAX_KEYPOINTS:,}")
        return old, new

    def _scenario(self, element: etree._Element) -> ScenarioSpec:
        trigger = element.find("{*}trigger_point")
        if trigger is None:
            raise self.fault(element, "<scenario> has no <trigger_point>")
        written = tuple(_parameter(child) for child in element.iterchildren("*") if child is not trigger)
        parameters = {parameter.name: parameter.value for parameter in written}
        kind = self.text(element, "type")
        position_m, yaw_deg = self._position(trigger), self._number(trigger, "yaw")
        return ScenarioSpec(
            element.get("name", kind),
            kind,
            position_m,
            yaw_deg,
            parameters,
            self._source(element),
            written=written,
        )

    def _overrides(self, route: etree._Element) -> dict[str, str]:
        found: dict[str, str] = {}
        for element in route.iterfind(f"{{*}}{OVERRIDES_TAG}"):
            for name, value in element.items():
                if not name.startswith(OVERRIDE_GROUPS) or name in found:
                    raise self.fault(
                        element, f"<{OVERRIDES_TAG}> takes each run.* or perturb.* name once, and has {name}"
                    )
                found[name] = value.strip()
        return found

    def _town_of(self, element: etree._Element) -> str:
        named = {town_name(self.text(element, name)) for name in ("town", "map") if element.get(name)}
        if len(named) > 1:
            raise self.fault(element, f"town and map disagree: {' and '.join(sorted(named))}")
        return named.pop() if named else self.text(element, "town")

    def _weathers(self, route: etree._Element, is_1_0: bool) -> tuple[tuple[float, dict[str, float]], ...]:
        elements = route.findall(".//{*}weather")
        # 1.0 leaves what a weather does not give at zero, and has its default only where there is none.
        unset = {} if is_1_0 else DEFAULT_WEATHER
        found = [
            (
                self._number(element, "route_percentage") if len(elements) > 1 else 0.0,
                unset
                | {name: self._number(element, name) for name in WEATHER_FIELDS if name in element.attrib},
            )
            for element in elements
        ]
        default = DEFAULT_WEATHER_1_0 if is_1_0 else DEFAULT_WEATHER
        return tuple(sorted(found, key=lambda entry: entry[0])) or ((0.0, default),)

    def _refuse_misspelt_tags(self, parent: etree._Element) -> None:
        """Raises at a tag that was plainly meant to give a keypoint or a scenario, and would not be read."""
        for child in parent.iterchildren("*"):
            tag = _tag(child)
            if tag == "position" and (_tag(parent) != "waypoints" or _tag(parent.getparent()) != "route"):
                raise self.fault(child, "a <position> is read only directly in the route's <waypoints>")
            if tag in ("position", *READ_ANYWHERE):
                continue
            is_known = tag in CHILDREN.get(_tag(parent), ())
            holds_data = not {"x", "y", "z", "type"}.isdisjoint(child.attrib)
            holds_positions = not is_known and child.find("{*}position") is not None
            if (holds_data or holds_positions) and (meant := near_miss_of(tag, CONTENT_TAGS - {tag})):
                # An element with coordinates or a type of its own is no list.
                meant = meant.removesuffix("s") if holds_data else "waypoints"
                if holds_positions or not _read_inside(child):
                    raise InputError(
                        f"{self._source(child)}: <{tag}> is not read here. Did you mean <{meant}>?"
                    )
            self._refuse_misspelt_tags(child)

    def _file_warnings(self, parent: etree._Element) -> Iterator[str]:
        for child in parent.iterchildren("*"):
            where, tag = self._source(child), _tag(child)
            if tag not in CHILDREN[_tag(parent)]:
                yield f"{where}: unknown tag <{tag}> in <{_tag(parent)}>. {_effect_of_unknown(child)}"
            elif tag in CHILDREN:
                yield from self._file_warnings(child)
            elif tag == "scenario":
                for name in sorted(set(child.attrib) - {"name", "type"}):
                    yield f"{where}: unknown attribute {name} of <scenario>. A parameter is a child element."
            elif tag == "weather":
                for name in sorted(set(child.attrib) - {*WEATHER_FIELDS, "route_percentage", "id"}):
                    yield f"{where}: unknown weather field {name}."
                if "id" in child.attrib and set(child.attrib).isdisjoint(WEATHER_FIELDS):
                    yield f"{where}: a weather's id is only a label, and this one gives no numbers."

    def _position(self, element: etree._Element) -> Vec:
        return self._number(element, "x"), self._number(element, "y"), self._number(element, "z")

    def _number(self, element: etree._Element, name: str) -> float:
        text = self.text(element, name)
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not abs(value) <= MAX_MAGNITUDE:
            raise self.fault(
                element, f"{name}={text[:40]!r} is not a number like -12.5, within a million of zero"
            )
        return value

    def _source(self, element: etree._Element) -> str:
        return f"{self._path}, line {element.sourceline}"


def _read_inside(element: etree._Element) -> list[str]:
    """The tags below this element that the reader takes up, whatever the element is."""
    return [tag for tag in READ_ANYWHERE if element.find(f".//{{*}}{tag}") is not None]


def _effect_of_unknown(element: etree._Element) -> str:
    """A sentence that says what the reader does with an element that does not belong where it is."""
    if _tag(element) in READ_ANYWHERE:
        return "It is read all the same."
    if inside := _read_inside(element):
        return f"Each {' and '.join(f'<{tag}>' for tag in inside)} inside it is read all the same."
    return "It is passed over."


def _parameter(element: etree._Element) -> Parameter:
    value = element.get("value").strip() if element.keys() == ["value"] else dict(element.attrib)
    return Parameter(_tag(element), value, element.sourceline)


def _length_m(keypoints_m: tuple[Vec, ...]) -> float:
    return sum(math.dist(*leg_m) for leg_m in itertools.pairwise(keypoints_m))


def _tag(element: etree._Element) -> str:
    return str(etree.QName(element).localname)
