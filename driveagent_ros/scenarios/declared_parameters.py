"""What a scenario type's `Parameters` declare, as plain data for lists, messages and searches."""

from dataclasses import dataclass
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from driveagent_ros.scenarios.parameters import Interval, Point, Unit
from driveagent_ros.scenarios.registry import scenario_class
from driveagent_ros.scenarios.stage import Scenario

Kind = Literal["number", "integer", "range", "choice", "point", "text", "other"]
KINDS: dict[object, Kind] = {float: "number", int: "integer", Interval: "range", Point: "point", str: "text"}
LIMITS = ("ge", "gt", "le", "lt")


@dataclass(frozen=True)
class DeclaredParameter:
    """One parameter of a scenario type. A range's unit and limits are those of its `from`."""

    name: str
    kind: Kind
    description: str
    unit: str | None
    required: bool
    default: Any
    """As JSON. None if it is required, or if the scenario draws or works out its own value."""
    minimum: float | None
    maximum: float | None
    excludes_minimum: bool
    excludes_maximum: bool
    choices: tuple[Any, ...]
    search: tuple[float, float] | None
    """The range that is worth exploring."""
    read_by_scenario_runner: bool

    @property
    def allowed(self) -> str:
        """The values that it takes, in words."""
        if self.choices:
            return " or ".join(map(str, self.choices))
        limits = (
            ("over" if self.excludes_minimum else "at least", self.minimum),
            ("under" if self.excludes_maximum else "at most", self.maximum),
        )
        if not (text := " and ".join(f"{word} {limit:g}" for word, limit in limits if limit is not None)):
            return "any value" if self.kind == "other" else f"any {self.kind}"
        text = f"{text} {self.unit or ''}".rstrip()
        return f"a range whose `from` is {text}" if self.kind == "range" else text


def declared_parameters(type_name: str) -> dict[str, DeclaredParameter]:
    """The parameters of a built-in or installed type, by name. Raises `InputError` for an unknown type."""
    return parameters_of(scenario_class(type_name))


def parameters_of(kind: type[Scenario]) -> dict[str, DeclaredParameter]:
    used, fields = kind.parameter_names(), kind.Parameters.model_fields
    return {name: _declared(name, field) for name, field in fields.items() if name in used}


def _declared(name: str, field: FieldInfo) -> DeclaredParameter:
    annotation, metadata = field.annotation, field.metadata
    if NoneType in (members := get_args(annotation)) and len(members) == 2:
        # In `Metres | None`, the unit and the limits are on the member.
        inner = FieldInfo.from_annotation(next(member for member in members if member is not NoneType))
        annotation, metadata = inner.annotation, [*metadata, *inner.metadata]
    if annotation is Interval:
        metadata = Interval.model_fields["low"].metadata
    limits = {key: getattr(item, key) for item in metadata for key in LIMITS if hasattr(item, key)}
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    extra: Any = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    return DeclaredParameter(
        name=name,
        kind="choice" if choices else KINDS.get(annotation, "other"),
        description=field.description or "",
        unit=next((item.symbol for item in metadata if isinstance(item, Unit)), None),
        required=field.is_required(),
        default=TypeAdapter(Any).dump_python(default, mode="json", by_alias=True, fallback=str),
        minimum=limits.get("ge", limits.get("gt")),
        maximum=limits.get("le", limits.get("lt")),
        excludes_minimum="gt" in limits,
        excludes_maximum="lt" in limits,
        choices=choices,
        search=extra.get("search"),
        read_by_scenario_runner=extra.get("official", False),
    )
