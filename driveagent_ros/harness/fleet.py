"""The drivers of a team's egos. This fleet has them in one process; `nodes` has one on ROS."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import ClassVar, NamedTuple

from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.children import Children
from driveagent_ros.harness.direct import DirectDriver
from driveagent_ros.harness.roles import Driver, Watcher
from driveagent_ros.policies.thinker import Thinker, can_talk
from driveagent_ros.team.channel import Channel
from driveagent_ros.team.suite import Member
from driveagent_ros.tools.workshop import LocalWorkshop


class Post(NamedTuple):
    """Egos of different layouts that agree in these share a driver, which may have a model to load."""

    name: str
    settings: Settings
    talks: bool

    @classmethod
    def of(cls, member: Member, settings: Settings, messages: bool) -> "Post":
        own = member.model_dump(include={"policy", "model"}, exclude_none=True)
        if not can_talk(member.policy or settings.policy):
            own["memory"] = None
        return cls(member.name, settings.model_copy(update=own), messages and not member.silent)


class Fleet:
    transport: ClassVar[str] = "direct"
    shows_cameras: ClassVar[bool] = False
    """Whether someone may ask for the pictures of an ego whose policy needs none."""

    def __init__(self) -> None:
        self.drivers: dict[Post, Driver] = {}
        self._exits = ExitStack()
        self._thinkers: dict[Post, Thinker] = {}

    def start(self, posts: Sequence[Post], channel: Channel, children: Children) -> None:
        """Returns once each post has a driver that is ready."""
        for post in posts:
            driver = DirectDriver(post.settings, channel.radio(post.name) if post.talks else None)
            self.drivers[post] = self._exits.enter_context(closing(driver))
            self._thinkers[post] = driver.thinker

    def thinker(self, post: Post) -> Thinker:
        """For reflection, which needs the policy in this process. One that drives elsewhere is loaded again."""
        if post not in self._thinkers:
            self._thinkers[post] = Thinker(post.settings, LocalWorkshop(post.settings))
        return self._thinkers[post]

    def watchers(self, post: Post) -> list[Watcher]:
        """Those that the transport needs beside that driver."""
        return []

    def close(self) -> None:
        self._exits.close()
