"""The tools as the agent holds them: it finds the image that a call names, and sends the call on."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
from pydantic import TypeAdapter, ValidationError

from driveagent_ros.core import pictures, plugins
from driveagent_ros.core.clock import NS_PER_S, TICK_NS
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.image_source import WHOLE, ImageSource, with_source
from driveagent_ros.core.messages import Frame, ToolCall, ToolRequest, ToolResult
from driveagent_ros.core.record import explain
from driveagent_ros.core.rig import DEFAULT_RIG, RgbImage, Rig
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.tools.client import ToolClient
from driveagent_ros.tools.history import History, Retrieval, retrieved
from driveagent_ros.tools.server import NODE_TOOLS, ToolServer, failure
from driveagent_ros.tools.tool import Tool, ToolError, for_rig

MAX_NAME_CHARACTERS = 100
MAX_PARAMS_CHARACTERS = 2000
MAX_ERROR_CHARACTERS = 400
MAX_CONTAINERS = 32
Size = tuple[int, int]
_OBJECT = TypeAdapter(dict[str, Any])


class Toolbox:
    """The tools that the agent is offered, and the way to each one's server."""

    def __init__(self, settings: PolicySettings, tool_client: ToolClient, rig: Rig = DEFAULT_RIG) -> None:
        self._tool_client, self.rig = tool_client, rig
        extra_names = [name.strip() for name in (settings.extra_tools or "").split(",") if name.strip()]
        own = [Retrieval, *(plugins.load("tools", name) for name in extra_names)]
        everything = [own[0], *NODE_TOOLS.values(), *own[1:]]
        if len({kind.name for kind in everything}) < len(everything):
            raise InputError(f"Two tools have one name: {', '.join(kind.name for kind in everything)}.")
        self._tool_servers = {kind.name: ToolServer(kind, settings) for kind in own}
        offers = {
            offer.name: offer
            for offer in [*(b.offer for b in self._tool_servers.values()), *tool_client.offers()]
        }
        self.offers = tuple(offers[kind.name] for kind in everything)
        self.tools: dict[str, type[Tool]] = {
            k.name: for_rig(k, rig) for k in everything if not offers[k.name].problem
        }

    def send(self, name: str, request: ToolRequest) -> ToolResult:
        tool_server = self._tool_servers.get(name)
        return tool_server.serve(request) if tool_server else self._tool_client.call(name, request)


class _Source(NamedTuple):
    image: RgbImage
    view: str | None
    age_s: int


class ToolSession:
    """Runs and records the tool calls of one decision."""

    def __init__(
        self, toolbox: Toolbox, frame: Frame, history: History, fit: Callable[[Size, bool], Size]
    ) -> None:
        self._toolbox = toolbox
        self._frame = frame
        self._history = history
        self._fit = fit
        self._made: dict[str, _Source] = {}
        self.seen_px: dict[str, Size] = {}
        """The size at which the model was shown each image, by `view_index`."""
        self.calls: list[ToolCall] = []
        self.withheld: str | None = None
        """A tool whose calls fail, for an ablation."""

    def call(self, name: str, params_json: str) -> tuple[str, RgbImage | None]:
        """Returns the id of the image that the call made, and that image; or its text, and None."""
        # Half of a surrogate pair could not be logged.
        name = name[:MAX_NAME_CHARACTERS].encode(errors="replace").decode()
        made, params = f"tool_image_{len(self.calls)}", {}
        try:
            params = _read_params(params_json)
            key = self._image_key(name, params)
            if name == self.withheld:
                raise ToolError(f"{name} is not available.")
            source = self._find(key)
            result, image = self._run(name, key, source, params)
        except ToolError as error:
            result, image = failure(str(error)[:MAX_ERROR_CHARACTERS]), None
        self.calls.append(ToolCall(name=name, params=params, **dict(result)))
        if image is None:
            return (f"Error: {result.text}" if result.failed else result.text), None
        self._made[made] = _Source(image, None, 0)
        self.seen_px[made] = self._fit(pictures.size_px(image), True)
        if name == Retrieval.name:
            # A retrieved view is still that camera's, so detection can use it.
            self._made[made] = source
            self.seen_px.setdefault(key, self.seen_px[made])
        camera = self._toolbox.rig.cameras.get(source.view or "")
        origin = ImageSource(camera, name, result.region or WHOLE, source.age_s, self._frame.tick.ego)
        return made, with_source(pictures.resize(image, self.seen_px[made]), origin)

    def _run(
        self, name: str, key: str, source: _Source, params: dict[str, Any]
    ) -> tuple[ToolResult, RgbImage | None]:
        if name == Retrieval.name:
            # Its picture is at hand. Packing that for a server and back would cost more than the model does.
            return retrieved(source.image, source.view, source.age_s), source.image
        result = self._toolbox.send(name, self._request(key, source, params))
        return result, _image_of(name, result)

    def _image_key(self, name: str, params: dict[str, Any]) -> str:
        """Checks the call, and names the image that it is about."""
        tools = self._toolbox.tools
        if name not in tools:
            raise ToolError(f"There is no tool {name!r}. The tools are {', '.join(tools)}.")
        try:
            checked = tools[name].Params.model_validate(params)
        except ValidationError as error:
            fault = error.errors()[0]
            if fault["type"] == "string_pattern_mismatch" and "view_index" in fault["loc"]:
                raise ToolError(
                    f"view_index must be one of {', '.join(self._toolbox.rig.cameras)}."
                ) from error
            raise ToolError(f"{explain(error)}.") from error
        if isinstance(checked, Retrieval.Params) and checked.frame_index != "current":
            return f"{checked.frame_index}_{checked.view_index}"
        return checked.view_index

    def _request(self, key: str, source: _Source, params: dict[str, Any]) -> ToolRequest:
        tick, unseen_px = self._frame.tick, self._fit(pictures.size_px(source.image), False)
        return ToolRequest(
            episode=tick.episode,
            frame=tick.frame,
            call=len(self.calls),
            stamp_ns=tick.stamp_ns,
            view=source.view,
            camera=self._toolbox.rig.cameras.get(source.view or ""),
            age_s=source.age_s,
            picture_png=pictures.encode(source.image),
            seen_size_px=self.seen_px.get(key) or self.seen_px.get(source.view or "", unseen_px),
            params=params,
        )

    def _find(self, key: str) -> _Source:
        if key in self._made:
            return self._made[key]
        if key in self._frame.views:
            return _Source(self._frame.views[key], key, 0)
        if not (old := re.fullmatch(r"([1-9])s_ago_(.+)", key)):
            raise ToolError(f"There is no picture {key}.")
        tick, age_s, view = self._frame.tick, int(old[1]), old[2]
        if age_s > tick.time_s:
            raise ToolError(f"The drive began less than {age_s} s ago.")
        # Stamps keep rising from one episode to the next, so the last one's images may still be near.
        began_ns = tick.stamp_ns - round(tick.time_s * NS_PER_S) - TICK_NS // 2
        return _Source(self._history.get(view, tick.stamp_ns - age_s * NS_PER_S, began_ns), view, age_s)


def _image_of(name: str, result: ToolResult) -> RgbImage | None:
    try:
        return None if result.picture_png is None else pictures.decode(result.picture_png)
    except cv2.error as error:
        raise ServerError(f"The tool {name} returned something that is not a picture.") from error


def _read_params(text: str) -> dict[str, Any]:
    if len(text) > MAX_PARAMS_CHARACTERS:
        raise ToolError(f"params may be at most {MAX_PARAMS_CHARACTERS} characters long.")
    try:
        params = _OBJECT.validate_json(text)
        json.dumps(params, allow_nan=False)  # The log could not hold a NaN.
        if text.count("[") + text.count("{") > MAX_CONTAINERS:
            raise ValueError("nested more deeply than a message can be")
    except ValueError as error:
        raise ToolError("params must be one JSON object.") from error
    return params
