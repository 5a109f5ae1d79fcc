"""The agent's interface to the tool servers, and the client that `--transport direct` uses."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from driveagent_ros.core.messages import ToolOffer, ToolRequest, ToolResult, Truth
from driveagent_ros.core.rig import Depth
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.tools.server import NODE_TOOLS, ToolServer


class ToolClient(Protocol):
    """How the agent reaches the tools in NODE_TOOLS."""

    def offers(self) -> Sequence[ToolOffer]: ...

    def call(self, name: str, request: ToolRequest) -> ToolResult: ...


class LocalToolClient:
    """Calls tool servers in the same process."""

    def __init__(self, settings: ToolSettings) -> None:
        self._settings = settings
        self._tool_servers: dict[str, ToolServer] = {}
        self.truth: Truth | None = None
        self.depths: Mapping[str, Depth] = {}

    def offers(self) -> Sequence[ToolOffer]:
        self._tool_servers = self._tool_servers or {
            kind.name: ToolServer(kind, self._settings) for kind in NODE_TOOLS.values()
        }
        return [tool_server.offer for tool_server in self._tool_servers.values()]

    def call(self, name: str, request: ToolRequest) -> ToolResult:
        return self._tool_servers[name].serve(request, self.truth, self.depths)
