"""The interface of whatever drives an ego, and the set of drivers that a worker holds."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame, PolicyInfo
from driveagent_ros.episode.callback import EpisodeCallback
from driveagent_ros.episode.job import DriverSpec
from driveagent_ros.team.channel import Channel


class Driver(ABC):
    """A policy and the controller, behind one transport or the other."""

    profile: PolicyInfo
    privileged_sensors: tuple[str, ...] = ()
    """Those that give simulator truth and that the profile may not tell of, as `run.json` names them."""
    replaced_nodes: tuple[str, ...] = ()
    """`agent` or `controller`, once a node of the user's has answered in its place."""

    @abstractmethod
    def begin(self, briefing: EpisodeInfo) -> None: ...

    @abstractmethod
    def step(self, frame: Frame) -> tuple[Control, Decision | None]: ...

    def before_tick(self, frame: int) -> None:  # noqa: B027
        """Called just before the world moves on to that frame."""

    def late_decision(self) -> Decision | None:
        """Waits for the decision that was still being made when the drive ended, as in real time."""
        return None

    def caveats(self) -> list[str]:
        """What the drive has shown of this driver that bears on its score."""
        return []


@dataclass(frozen=True)
class DriverSet:
    """The drivers that a transport has started, ready to drive."""

    drivers: Mapping[DriverSpec, Driver]
    channel: Channel | None = None
    """It carries a team's messages."""
    callbacks: Mapping[DriverSpec, Sequence[EpisodeCallback]] = field(default_factory=dict)
    """Those that the transport needs beside each driver."""
    shows_cameras: bool = False
    """Whether a viewer may ask for the images of an ego whose policy needs none."""

    @property
    def profile(self) -> PolicyInfo:
        """One description that covers all the drivers, since `run.json` records one policy."""
        profiles = [driver.profile for driver in self.drivers.values()]
        if len(profiles) == 1:
            return profiles[0]
        if any(each.rig != profiles[0].rig for each in profiles):
            raise InputError("A team's egos share one rig, and their policies declare different ones.")
        keys = sorted({key for each in profiles for key in each.details})
        return PolicyInfo(
            policy=_joined([each.policy for each in profiles]),
            details={key: _joined([p.details[key] for p in profiles if key in p.details]) for key in keys},
            needs_views=any(each.needs_views for each in profiles),
            rig=profiles[0].rig,
            reads=tuple(dict.fromkeys(name for each in profiles for name in each.sensor_ids)),
            privileged=tuple(sorted({name for each in profiles for name in each.privileged})),
            caveats=tuple(dict.fromkeys(text for each in profiles for text in each.caveats)),
            sha256={name: digest for each in profiles for name, digest in each.sha256.items()},
            tools=tuple(dict.fromkeys(offer for each in profiles for offer in each.tools)),
        )


def _joined(names: Sequence[str]) -> str:
    return ", ".join(sorted(set(names)))
