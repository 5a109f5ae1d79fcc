"""Suite files: which egos drive which routes together, and what a seed varies."""

import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator

from driveagent_ros.core.documents import parse_yaml
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import MAX_TYPED_BYTES, read_limited
from driveagent_ros.core.record import Record, explain_keys
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.scenarios.route_file import RouteSpec, read_routes
from driveagent_ros.team.channel import ChannelConfig
from driveagent_ros.team.message import MAX_EGOS, EgoName

SUITES = BUNDLED / "suites"
VERSION = 1


def _pair(value: Any) -> Any:
    return value if isinstance(value, list) else [value, value]


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("the lower end comes first")
    return ends


def _unique(names: Iterable[str]) -> None:
    [(name, count)] = Counter(names).most_common(1)
    if count > 1:
        raise ValueError(f"{name} is named twice")


Metres = Annotated[float, Field(ge=0, le=10_000)]
Text = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]


class Member(Record):
    """One ego of a layout."""

    name: EgoName
    """The car's role name, and fit to be a ROS namespace."""
    route: Text
    head_start_m: Annotated[tuple[Metres, Metres], BeforeValidator(_pair), AfterValidator(_rising)] = (0, 0)
    policy: Text | None = None
    model: Text | None = None
    silent: bool = False


class Layout(Record):
    """The egos that drive together in an episode."""

    name: Text
    egos: tuple[Member, ...]

    @field_validator("egos")
    @classmethod
    def _is_a_team(cls, egos: tuple[Member, ...]) -> tuple[Member, ...]:
        if not 0 < len(egos) <= MAX_EGOS:
            raise ValueError(f"there must be 1 to {MAX_EGOS}")
        _unique(ego.name for ego in egos)
        return egos


class SuiteFile(Record):
    """The schema of a suite's YAML file."""

    version: Literal[1]
    route_file: Text
    time_limit_s: float = Field(60.0, gt=0, le=3600)
    channel: ChannelConfig = ChannelConfig()
    layouts: tuple[Layout, ...]

    @field_validator("layouts")
    @classmethod
    def _has_layouts(cls, layouts: tuple[Layout, ...]) -> tuple[Layout, ...]:
        if not layouts:
            raise ValueError("there must be at least one")
        _unique(layout.name for layout in layouts)
        return layouts


class Start(NamedTuple):
    member: Member
    route: RouteSpec
    """The route, under an id of its own that names the seed and the ego."""
    head_start_m: float


class Variation(NamedTuple):
    """The episode that one seed gives."""

    seed: int
    layout: str
    starts: list[Start]


@dataclass(frozen=True)
class Suite:
    """A suite file, with its routes."""

    name: str
    file: SuiteFile
    route_file: Path
    routes: dict[str, RouteSpec]

    @property
    def members(self) -> list[Member]:
        return [member for layout in self.file.layouts for member in layout.egos]

    def variation(self, seed: int) -> Variation:
        """Returns a seed's episode.

        Each ego draws by its name, so their order in the file does not matter.
        """
        layout, starts = self.file.layouts[seed % len(self.file.layouts)], []
        for member in sorted(layout.egos, key=lambda member: member.name):
            route = replace(self.routes[member.route], id=f"seed{seed}.{member.name}")
            rng = random.Random(f"head start {seed} {member.name}")
            starts.append(Start(member, route, rng.uniform(*member.head_start_m)))
        return Variation(seed, layout.name, starts)


def read_suite(name: str) -> Suite:
    """Reads a suite, given a bundled suite's name or a file."""
    bundled = {path.stem: path for path in sorted(SUITES.glob("*.yaml"))}
    path = bundled.get(name) or Path(name).expanduser()
    if not path.exists():
        raise InputError(f"There is no suite {name}. Give a file, or one of {', '.join(bundled)}.")
    values = parse_yaml(read_limited(path, "suite", MAX_TYPED_BYTES), path)
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a suite, which has version, route_file and layouts.")
    if str(version := values.get("version", VERSION)) != str(VERSION):
        raise InputError(f"{path} is a suite of version {version!r}, and this program reads {VERSION}.")
    try:
        file = SuiteFile.model_validate(values | ({"version": VERSION} if "version" in values else {}))
    except ValidationError as error:
        raise InputError(f"In {path}, {explain_keys(error, SuiteFile)}") from error
    route_file = path.parent / Path(file.route_file).expanduser()
    routes = {route.id: route for route in read_routes(route_file)}
    for layout in file.layouts:
        where = f"In {path}, layout {layout.name}"
        if stray := next((ego for ego in layout.egos if ego.route not in routes), None):
            raise InputError(
                f"{where} gives {stray.name} the route {stray.route!r}, which {route_file} lacks."
            )
        if len(towns := sorted({routes[ego.route].town for ego in layout.egos})) > 1:
            raise InputError(f"{where} has routes in {' and '.join(towns)}. They must share a town.")
    return Suite(path.stem, file, route_file, routes)
