"""What a driver's text says about the scene, and about what the car will do."""

from typing import Literal

from driveagent_ros.core.record import Record

Kind = Literal["traffic light", "stop sign", "vehicle", "pedestrian", "cyclist", "obstacle", "anything"]
"""A cyclist rides a bicycle. A motorcycle is a vehicle. An obstacle is a thing, such as a cone or a barrier.
`anything` stands for every road user and obstacle, as in "the road is clear", and is only ever denied."""
Colour = Literal["red", "yellow", "green"]
Side = Literal["ahead", "left", "right", "behind"]
SpeedIntent = Literal["stop", "slow down", "keep speed", "speed up"]
"""To wait or to stay stopped is `stop`. To pull away is `speed up`. To go on or proceed is `keep speed`."""
DirectionIntent = Literal["left", "straight", "right"]
"""To turn or to change lane."""


class Claim(Record):
    """A statement that something is, or is not, there now. A guess, a condition or a forecast is none."""

    kind: Kind
    present: bool = True
    """If false, there is nothing of this kind that also has this colour and is on this side."""
    colour: Colour | None = None
    """Of a traffic light."""
    side: Side | None = None
    """As seen from the ego. Front left and back left are `left`. Oncoming traffic is `ahead`."""
    distance_m: float | None = None


class Reading(Record):
    """What one sentence says."""

    sentence: str
    claims: tuple[Claim, ...] = ()
    speed: SpeedIntent | None = None
    """What the ego is to do now, as opposed to later, or to what another road user does."""
    direction: DirectionIntent | None = None
    is_read: bool = True
    """False if the reader could not tell what it says, as with another language, or nonsense."""
