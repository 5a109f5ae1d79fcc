"""How a scenario type declares the parameters that route files give it.

A field's annotation has the unit and the allowed range, and `parameter` has the rest.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import carla
from pydantic import ConfigDict, Field, model_validator

from driveagent_ros.core.record import Record


@dataclass(frozen=True)
class Unit:
    """The unit of a number, for its annotation."""

    symbol: str


Side = Literal["left", "right"]
Metres = Annotated[float, Field(ge=0, le=2000), Unit("m")]
Seconds = Annotated[float, Field(ge=0, le=120), Unit("s")]
SpeedMps = Annotated[float, Field(gt=0, le=300), Unit("m/s")]
SpeedKmh = Annotated[float, Field(gt=0, le=300), Unit("km/h")]
Angle = Annotated[float, Field(ge=-90, le=90), Unit("deg")]
# These have a floor because their scenarios last until the actor has covered a distance.
WalkerSpeed = Annotated[float, Field(ge=0.1, le=10), Unit("m/s")]
CyclistSpeed = Annotated[float, Field(ge=0.1, le=20), Unit("m/s")]
VehicleSpeed = Annotated[float, Field(ge=1, le=200), Unit("km/h")]
# From middle to middle, so any less and two vehicles may overlap.
Spacing = Annotated[float, Field(ge=6, le=200), Unit("m")]
# Any nearer, and an ego that stops short of the hazard would never set it off.
TriggerDistance = Annotated[float, Field(ge=5, le=200), Unit("m")]


def parameter(
    default: Any, description: str, *, search: tuple[float, float] | None = None, official: bool = False
) -> Any:
    """Declares a field of a type's `Parameters`.

    A default of `...` makes it required. With None, the description says what the scenario does without it.
    `search` is the range that is worth exploring, and `official` whether ScenarioRunner reads the parameter.
    """
    extra: dict[str, Any] = {"search": search, "official": official}
    return Field(default, description=description, json_schema_extra=extra)


def distance_to(what: str, default_m: float, search: tuple[float, float], official: bool = True) -> Any:
    return parameter(default_m, f"From the trigger point to {what}.", search=search, official=official)


def side_of(what: str) -> Any:
    return parameter("right", f"The side on which {what}.", official=True)


def time_before_arrival(event: str, default_s: float) -> Any:
    description = f"{event} this long before the ego would arrive."
    return parameter(default_s, description, search=(0.5, 5.0))


def latest_distance(event: str, default_m: float) -> Any:
    description = f"{event} when the ego is this near, or sooner by `reaction_time`."
    return parameter(default_m, description, search=(5.0, 30.0))


def sign_of(side: Side) -> int:
    return 1 if side == "right" else -1


class Interval(Record):
    low: Metres = Field(alias="from")
    # An official file has 3255, for a flow with few vehicles.
    high: float = Field(alias="to", ge=0, le=1e6)

    @model_validator(mode="after")
    def _rises(self) -> "Interval":
        if self.low > self.high:
            raise ValueError("from is more than to")
        return self


def between(low_m: float, high_m: float) -> Interval:
    return Interval.model_validate({"from": low_m, "to": high_m})


class Point(Record):
    model_config = ConfigDict(extra="ignore")

    x: float = Field(ge=-1e6, le=1e6)
    y: float = Field(ge=-1e6, le=1e6)
    z: float = Field(ge=-1e6, le=1e6)

    @property
    def location(self) -> carla.Location:
        return carla.Location(self.x, self.y, self.z)
