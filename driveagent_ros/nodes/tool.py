"""A tool node, which answers the agent's requests for one tool."""

from functools import partial

from sensor_msgs.msg import Image

from driveagent_ros.core.errors import ServerError
from driveagent_ros.core.messages import ToolReply, ToolRequest, Truth
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.tools.server import NODE_TOOLS, ToolServer, failure


class ToolNode(RecordNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.declare_ego()
        self._tool_server = ToolServer(NODE_TOOLS[name], self.declare_settings(ToolSettings))
        self._request: ToolRequest | None = None
        self._reply: ToolReply | None = None
        self._truth: Truth | None = None
        self._depths: dict[str, Image | None] = {}
        self._send = self.sender(topics.tool(name, "reply"))
        self.listen(ToolRequest, topics.tool(name, "request"), self._on_request, topics.LATEST)
        offer = self._tool_server.offer
        if offer.privileged:
            self.listen(Truth, topics.TRUTH, self._on_truth, topics.LATCHED)
        if offer.problem:
            self.warn(f"{offer.name} is not offered to the model. {offer.problem}")
        self.sender(topics.tool(name, "offer"), topics.LATCHED)(offer)

    def _on_request(self, request: ToolRequest) -> None:
        if self._reply and (self._reply.key, self._reply.call) == (request.key, request.call):
            self._send(self._reply)
        else:
            self._request = request
            # Only a request tells it of the rig's cameras. The topic is latched, so that is soon enough.
            if self._tool_server.offer.privileged and (view := request.view) and view not in self._depths:
                self._depths[view] = None
                self.create_subscription(
                    Image, topics.depth_image(view), partial(self._on_depth, view), topics.LATCHED
                )
            self._serve()

    def _on_truth(self, truth: Truth) -> None:
        self._truth = truth
        self._serve()

    def _on_depth(self, view: str, message: Image) -> None:
        self._depths[view] = message
        self._serve()

    def _serve(self) -> None:
        if (request := self._request) is None:
            return
        depths = {}
        if self._tool_server.offer.privileged and request.view:
            depth = self._depths.get(request.view)
            if not (self._truth and self._truth.key == request.key):
                return
            if depth is None or convert.stamp_ns(depth) != request.stamp_ns:
                return
            depths[request.view] = convert.depth(depth)
        try:
            result, is_fault = self._tool_server.serve(request, self._truth, depths), False
        except ServerError as error:
            result, is_fault = failure(str(error)), True
        self._request = None
        self._reply = ToolReply(
            episode=request.episode, frame=request.frame, call=request.call, result=result, is_fault=is_fault
        )
        self._send(self._reply)
