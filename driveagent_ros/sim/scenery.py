"""What stands beside the roads."""

from dataclasses import dataclass

from driveagent_ros.sim.models import Tag
from driveagent_ros.sim.pose import Pose, Vec
from driveagent_ros.sim.town import Town


@dataclass(frozen=True)
class Fixture:
    """A solid box that never moves. The pose is the middle of its base."""

    type_id: str
    tag: Tag
    pose: Pose
    half_extent_m: Vec


def place_fixtures(town: Town) -> list[Fixture]:
    return []
