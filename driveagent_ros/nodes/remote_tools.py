"""The agent's end of the tool nodes. Its methods block, so they run off the thread that spins."""

import threading
import time
from collections.abc import Sequence
from functools import partial

from driveagent_ros.core.errors import ServerError
from driveagent_ros.core.messages import ToolOffer, ToolReply, ToolRequest, ToolResult
from driveagent_ros.nodes import topics
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.tools.server import NODE_TOOLS

REPEAT_S = 2.0
WARN_EVERY_S = 30.0


class RosToolClient:
    def __init__(self, node: RecordNode, timeout_s: float) -> None:
        self._node = node
        self._timeout_s = timeout_s
        self._changed = threading.Condition()
        self._offers: dict[str, ToolOffer] = {}
        self._replies: dict[str, ToolReply] = {}
        self._senders = {}
        for name, kind in NODE_TOOLS.items():
            self._senders[kind.name] = node.sender(topics.tool(name, "request"), topics.LATEST)
            node.listen(
                ToolOffer,
                topics.tool(name, "offer"),
                partial(self._store_record, self._offers, name),
                topics.LATCHED,
            )
            node.listen(
                ToolReply, topics.tool(name, "reply"), partial(self._store_record, self._replies, kind.name)
            )

    def offers(self) -> Sequence[ToolOffer]:
        """Returns each tool node's offer. It has no timeout, since a tool may be downloading its weights."""
        with self._changed:
            while not self._changed.wait_for(lambda: len(self._offers) == len(NODE_TOOLS), WARN_EVERY_S):
                self._node.warn(
                    f"Waiting for the nodes {', '.join(sorted(NODE_TOOLS.keys() - self._offers))}."
                )
            return list(self._offers.values())

    def call(self, name: str, request: ToolRequest) -> ToolResult:
        def answered() -> bool:
            reply = self._replies.get(name)
            return reply is not None and (reply.key, reply.call) == (request.key, request.call)

        deadline_s = time.monotonic() + self._timeout_s
        while (left_s := deadline_s - time.monotonic()) > 0:
            self._senders[name](request)
            with self._changed:
                if self._changed.wait_for(answered, min(left_s, REPEAT_S)):
                    if (reply := self._replies[name]).is_fault:
                        raise ServerError(reply.result.text)
                    return reply.result
        raise ServerError(f"The tool {name} did not answer within {self._timeout_s:g} s (--tool-timeout-s).")

    def _store_record(self, store: dict, name: str, record: ToolOffer | ToolReply) -> None:
        with self._changed:
            store[name] = record
            self._changed.notify_all()
