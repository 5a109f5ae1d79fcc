"""The bridge's end of whatever makes decisions: the agent, a user's planning node, or nothing."""

from collections.abc import Sequence
from pathlib import Path as FilePath

from nav_msgs.msg import Path

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.messages import Decision, PlanMessage, PolicyInfo, Tick
from driveagent_ros.core.rig_file import read_rig
from driveagent_ros.core.settings import Settings
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.radio import Heard, Sent
from driveagent_ros.nodes.reply_subscriber import WARN_EVERY_S, ReplySubscriber
from driveagent_ros.team.channel import Channel

SLOW_S = 120.0


class DecisionSource:
    """The bridge's interface to what makes decisions.

    This base class makes none, and serves when a user's node sends controls.
    """

    subscribers: Sequence[ReplySubscriber] = ()
    name = "external control"

    def __init__(self, node: RecordNode, settings: Settings) -> None:
        pass

    def missing_node(self) -> str | None:
        """Names the node that is not yet ready."""
        return None

    def profile(self, rig_file: FilePath | None) -> PolicyInfo:
        """Call it once no node is missing. `rig_file` is the bridge's own."""
        return PolicyInfo(policy=self.name, rig=read_rig(rig_file))

    def forget(self) -> None:
        pass

    def ask(self, tick: Tick) -> None:
        pass

    def is_deciding(self) -> bool:
        """Whether a decision is still to come. Call it often: it also notices when none will."""
        return False

    def repeat(self) -> None:
        """Called when the controller has not answered a tick."""

    def pass_on(self, decision: Decision) -> None:
        """Sends the controller a plan that it should have had from the decision's sender."""

    def take(self) -> Decision | None:
        return None


class _PlanSource(DecisionSource):
    """A source that answers each request with a plan, on a topic."""

    def __init__(self, node: RecordNode, replies: ReplySubscriber) -> None:
        self.subscribers = (replies,)
        self._node = node
        self._replies = replies
        self._failure: Decision | None = None
        self._send_plan = node.sender(topics.PLAN, topics.LATCHED_STREAM)

    def forget(self) -> None:
        self._replies.forget()
        self._failure = None

    def ask(self, tick: Tick) -> None:
        self._asked = tick
        self._replies.expect(tick.key)

    def is_deciding(self) -> bool:
        if self._replies.awaited and (problem := self._problem()):
            self._replies.give_up()
            tick = self._asked
            self._failure = Decision(
                episode=tick.episode, frame=tick.frame, time_s=tick.time_s, plan=None, problem=problem
            )
            self._replies.ignore_own_message(tick.key)
            # In the sender's place, or the controller would wait for ever.
            self.pass_on(self._failure)
        return self._replies.awaited is not None

    def pass_on(self, decision: Decision) -> None:
        self._send_plan(decision.plan_message())

    def take(self) -> Decision | None:
        decision, self._failure = self._failure or self._answer(), None
        return decision

    def _problem(self) -> str | None:
        raise NotImplementedError

    def _answer(self) -> Decision | None:
        raise NotImplementedError


class ExternalPlanner(_PlanSource):
    """A user's node that publishes plans, as with `--driver plan`."""

    name = "external plan"

    def __init__(self, node: RecordNode, settings: Settings) -> None:
        super().__init__(
            node, ReplySubscriber(node, PlanMessage, topics.PLAN, "plan", settings.command_timeout_s)
        )

    def missing_node(self) -> str | None:
        # One publisher is our own.
        return None if self._replies.senders > 1 else f"a node that publishes {self._replies.topic}"

    def repeat(self) -> None:
        # The controller may have discovered the sender later than we did, and a user's node sends once.
        if message := self._replies.message:
            self._send_plan(message)

    def _problem(self) -> str | None:
        if self._replies.overdue and self._replies.has_timeout:
            return "no plan came in time"
        if self._replies.overdue:
            self._replies.keep_waiting(own_publishers=1)
        return None

    def _answer(self) -> Decision | None:
        message = self._replies.take()
        if message is None:
            return None
        problem = None if message.has_plan else message.problem or "the plan was null"
        return Decision(**dict(message) | {"problem": problem}, time_s=self._asked.time_s)


class ExternalPathPlanner(ExternalPlanner):
    """A user's node that publishes a `nav_msgs/Path`, which is passed on to the controller as a plan."""

    name = "external trajectory"

    def __init__(self, node: RecordNode, settings: Settings) -> None:
        super().__init__(node, settings)
        self._topic = node.create_subscription(
            Path, topics.TRAJECTORY, self._on_path, topics.STREAM
        ).topic_name

    def missing_node(self) -> str | None:
        is_there = self._node.count_publishers(self._topic) or not super().missing_node()
        return None if is_there else f"a node that publishes {self._topic} or {self._replies.topic}"

    def _problem(self) -> str | None:
        if not self._replies.overdue or self._replies.has_timeout or not super().missing_node():
            return super()._problem()
        if not self._node.count_publishers(self._topic):
            raise RunError(f"The node that published {self._topic} has gone")
        self._node.warn(f"Still waiting for a path on {self._topic}.", WARN_EVERY_S)
        return None

    def _on_path(self, path: Path) -> None:
        if not self._replies.awaited:
            return
        if convert.stamp_ns(path) == self._asked.stamp_ns:
            self._send_plan(convert.path_as_plan(path, self._asked, self._node.ego, self._node.car))
        else:
            self._node.warn("Ignored a path: its stamp is not that of the tick whose decision is due.")


class AgentNodeSource(_PlanSource):
    """An agent node. The supervisor bounds how long it may think."""

    def __init__(self, node: RecordNode, settings: Settings) -> None:
        super().__init__(
            node, ReplySubscriber(node, Decision, topics.DECISION, "decision", settings.command_timeout_s)
        )
        self._profile: PolicyInfo | None = None
        self._passed_on: Decision | None = None
        node.listen(PolicyInfo, topics.PROFILE, self._on_profile, topics.LATCHED)

    def missing_node(self) -> str | None:
        return None if self._profile and self._replies.senders else "the agent node to load its policy"

    def profile(self, rig_file: FilePath | None) -> PolicyInfo:
        assert self._profile
        profile, rig = self._profile, read_rig(rig_file)
        if "rig" not in profile.model_fields_set:  # A user's node need not repeat it.
            profile = profile.model_copy(update={"rig": rig})
        if rig_file and profile.rig != rig:
            raise InputError(
                f"The bridge has the rig {rig_file}, and the agent node has another. Give both the same rig."
            )
        if absent := sorted(set(profile.reads or ()).difference(profile.rig.everything)):
            raise InputError(f"The agent node reads {absent[0]!r}, and the rig has no such sensor.")
        if (profile.needs_truth or profile.needs_depth) and not profile.privileged:
            return profile.model_copy(update={"privileged": (profile.policy,)})
        return profile

    def is_deciding(self) -> bool:
        # A user's node need publish only its decision.
        if (decision := self._replies.message) and not decision.sender and decision is not self._passed_on:
            self._passed_on = decision
            self.pass_on(decision)
        return super().is_deciding()

    def _on_profile(self, profile: PolicyInfo) -> None:
        self._profile = profile

    def _problem(self) -> str | None:
        if self._replies.waited_s > SLOW_S:
            self._node.warn(f"The agent is still thinking, after {self._replies.waited_s:.0f} s.", SLOW_S)
        if self._replies.overdue and not self._replies.senders:
            raise RunError("The agent node has gone")
        return None

    def _answer(self) -> Decision | None:
        return self._replies.take()


class MessagingAgentSource(AgentNodeSource):
    """An agent node that exchanges messages with its team.

    It is sent the messages that it has received before each decision, and what it sends goes into the
    channel.
    """

    def __init__(self, node: RecordNode, settings: Settings, channel: Channel) -> None:
        super().__init__(node, settings)
        self._channel, self._radio = channel, channel.radio(node.ego)
        self._sent = ReplySubscriber(node, Sent, topics.SENT, "message", settings.command_timeout_s)
        self.subscribers = (*self.subscribers, self._sent)
        self._send_heard = node.sender(topics.HEARD)
        # Only to count what others publish there, which the agent drops.
        node.listen(Heard, topics.HEARD, lambda _: None)
        self._dropped = 0

    def missing_node(self) -> str | None:
        mute = f"an agent node with radio_bytes, which publishes {self._sent.topic}"
        return super().missing_node() or (None if self._sent.senders else mute)

    def ask(self, tick: Tick) -> None:
        super().ask(tick)
        self._sent.expect(tick.key)
        self._heard = Heard(episode=tick.episode, frame=tick.frame, messages=tuple(self._radio.receive(tick)))
        self._send_heard(self._heard)

    def is_deciding(self) -> bool:
        if super().is_deciding():
            return True
        if self._sent.awaited and self._sent.overdue and not self._sent.senders:
            self._sent.give_up()
        return self._sent.awaited is not None

    def repeat(self) -> None:
        if self._replies.awaited:
            self._send_heard(self._heard)

    def take(self) -> Decision | None:
        sent = self._sent.take()
        for payload in sent.payloads if sent else ():
            self._radio.send(self._asked, payload.encode())
        unreadable, faults = self._node.unreadable, self._sent.faults
        unexpected = (
            unreadable[topics.SENT] + unreadable[topics.HEARD] + faults["stale"] + faults["misaddressed"]
        )
        for _ in range(self._dropped, unexpected):
            self._channel.drop(self._node.ego, self._asked)
        self._dropped = unexpected
        return super().take()


def make_decision_source(
    node: RecordNode, settings: Settings, channel: Channel | None = None
) -> DecisionSource:
    if channel:
        return MessagingAgentSource(node, settings, channel)
    if (settings.driver, settings.output) == ("plan", "trajectory"):
        return ExternalPathPlanner(node, settings)
    return {"agent": AgentNodeSource, "plan": ExternalPlanner, "control": DecisionSource}[settings.driver](
        node, settings
    )
