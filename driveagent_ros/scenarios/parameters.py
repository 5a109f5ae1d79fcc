"""The kinds of parameter that route files give to scenarios."""

from typing import Annotated, Literal

import carla
from pydantic import ConfigDict, Field, model_validator

from driveagent_ros.core.record import Record

Side = Literal["left", "right"]
Metres = Annotated[float, Field(ge=0, le=2000)]
Speed = Annotated[float, Field(gt=0, le=300)]
Angle = Annotated[float, Field(ge=-90, le=90)]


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
