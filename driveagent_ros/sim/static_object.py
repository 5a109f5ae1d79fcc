"""A solid thing beside the road that never moves."""

from dataclasses import dataclass

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.pose import Pose, Vec
from driveagent_ros.sim.signals import MapSignal

MAST_HEIGHT_M = 6.4
SIGN_HEIGHT_M = 3.2
LAMP_HEIGHT_M = 7.5


@dataclass(frozen=True)
class StaticObject:
    """A solid box that never moves. The pose is the middle of its base."""

    type_id: str
    tag: Tag
    pose: Pose
    half_extent_m: Vec
    signal: MapSignal | None = None
    """The light or sign that this post carries."""
    heads: tuple[Pose, ...] = ()
    """The places on the road above which a mast holds a light, facing along the traffic."""
