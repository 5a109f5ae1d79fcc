"""The drivers of a team's egos. This fleet has them in one process; `nodes` has one on ROS."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import ClassVar, NamedTuple

from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.direct_driver import DirectDriver
from driveagent_ros.episode.interfaces import Driver, EpisodeCallback
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.policies.runner import PolicyRunner, can_talk
from driveagent_ros.team.channel import Channel
from driveagent_ros.team.suite import Member
from driveagent_ros.tools.client import LocalToolClient


class DriverSpec(NamedTuple):
    """Egos of different layouts that agree in these share a driver, which may have a model to load."""

    name: str
    settings: Settings
    talks: bool

    @classmethod
    def of(cls, member: Member, settings: Settings, messages: bool) -> "DriverSpec":
        own = member.model_dump(include={"policy", "model"}, exclude_none=True)
        if not can_talk(member.policy or settings.policy):
            own["memory"] = None
        return cls(member.name, settings.model_copy(update=own), messages and not member.silent)


class TeamDrivers:
    transport: ClassVar[str] = "direct"
    shows_cameras: ClassVar[bool] = False
    """Whether someone may ask for the pictures of an ego whose policy needs none."""

    def __init__(self) -> None:
        self.drivers: dict[DriverSpec, Driver] = {}
        self._exits = ExitStack()
        self._policy_runners: dict[DriverSpec, PolicyRunner] = {}

    def start(self, posts: Sequence[DriverSpec], channel: Channel, processes: ProcessGroup) -> None:
        """Returns once each post has a driver that is ready."""
        for post in posts:
            driver = DirectDriver(post.settings, channel.radio(post.name) if post.talks else None)
            self.drivers[post] = self._exits.enter_context(closing(driver))
            self._policy_runners[post] = driver.policy_runner

    def policy_runner(self, post: DriverSpec) -> PolicyRunner:
        """Reflection needs the policy in this process. One that drives elsewhere is loaded again."""
        if post not in self._policy_runners:
            self._policy_runners[post] = PolicyRunner(post.settings, LocalToolClient(post.settings))
        return self._policy_runners[post]

    def callbacks(self, post: DriverSpec) -> list[EpisodeCallback]:
        """Those that the transport needs beside that driver."""
        return []

    def close(self) -> None:
        self._exits.close()
