"""The tools as the agent holds them: it finds the picture that a call names, and sends the call on."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from driveagent_ros.core import pictures, plugins
from driveagent_ros.core.clock import NS_PER_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Frame, ToolCall, ToolRequest
from driveagent_ros.core.record import explain
from driveagent_ros.core.rig import VIEWS, Picture
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.tools.history import History, Retrieval
from driveagent_ros.tools.tool import Tool, ToolError
from driveagent_ros.tools.workshop import NODE_TOOLS, Bench, Workshop

MAX_PARAMS_CHARACTERS = 2000
MAX_CONTAINERS = 32
Size = tuple[int, int]
_OBJECT = TypeAdapter(dict[str, Any])


class Toolbox:
    def __init__(self, settings: PolicySettings, workshop: Workshop) -> None:
        self._workshop = workshop
        extra_names = [name.strip() for name in (settings.extra_tools or "").split(",") if name.strip()]
        own = [Retrieval, *(plugins.load("tools", name) for name in extra_names)]
        everything = [own[0], *NODE_TOOLS.values(), *own[1:]]
        if len({kind.name for kind in everything}) < len(everything):
            raise InputError(f"Two tools have one name: {', '.join(kind.name for kind in everything)}.")
        self._benches = {kind.name: Bench(kind, settings) for kind in own}
        offers = {
            offer.name: offer for offer in [*(b.offer for b in self._benches.values()), *workshop.offers()]
        }
        self.offers = tuple(offers[kind.name] for kind in everything)
        self.tools: dict[str, type[Tool]] = {k.name: k for k in everything if not offers[k.name].problem}

    def send(self, name: str, request: ToolRequest) -> dict[str, Any]:
        bench = self._benches.get(name)
        return dict(bench.serve(request) if bench else self._workshop.call(name, request))


class _Source(NamedTuple):
    picture: Picture
    view: str | None
    age_s: int


class Session:
    """The calls of one decision."""

    def __init__(
        self, toolbox: Toolbox, frame: Frame, history: History, fit: Callable[[Size, bool], Size]
    ) -> None:
        self._toolbox = toolbox
        self._frame = frame
        self._history = history
        self._fit = fit
        self._made: dict[str, _Source] = {}
        self.seen_px: dict[str, Size] = {}
        """By `view_index`, the size at which the model was shown a picture."""
        self.calls: list[ToolCall] = []

    def call(self, name: str, params_json: str) -> tuple[str, Picture | None]:
        """Returns the id of the picture that the call made, and that picture; or its text, and None."""
        params: dict[str, Any] = {}
        try:
            params = _read_params(params_json)
            call = self._run(name, params)
        except ToolError as error:
            call = ToolCall(name=name, params=params, text=str(error), failed=True)
        key = f"tool_image_{len(self.calls)}"
        self.calls.append(call)
        if call.picture_png is None:
            return (f"Error: {call.text}" if call.failed else call.text), None
        picture = pictures.decode(call.picture_png)
        # A retrieved view is still that camera's, so detection can use it.
        self._made[key] = self._find(_key(params)) if name == Retrieval.name else _Source(picture, None, 0)
        self.seen_px[key] = self._fit(pictures.size_px(picture), True)
        return key, pictures.resize(picture, self.seen_px[key])

    def _run(self, name: str, params: dict[str, Any]) -> ToolCall:
        tools, tick = self._toolbox.tools, self._frame.tick
        if name not in tools:
            raise ToolError(f"There is no tool {name!r}. The tools are {', '.join(tools)}.")
        try:
            tools[name].Params.model_validate(params)
        except ValidationError as error:
            if (
                error.errors()[0]["type"] == "string_pattern_mismatch"
                and "view_index" in error.errors()[0]["loc"]
            ):
                raise ToolError(f"view_index must be one of {', '.join(VIEWS)}.") from error
            raise ToolError(f"{explain(error)}.") from error
        key = _key(params)
        source = self._find(key)
        unseen_px = self._fit(pictures.size_px(source.picture), False)
        request = ToolRequest(
            episode=tick.episode,
            frame=tick.frame,
            call=len(self.calls),
            stamp_ns=tick.stamp_ns,
            view=source.view,
            age_s=source.age_s,
            picture_png=pictures.encode(source.picture),
            seen_size_px=self.seen_px.get(key) or self.seen_px.get(source.view or "", unseen_px),
            params=params,
        )
        return ToolCall(name=name, params=params, **self._toolbox.send(name, request))

    def _find(self, key: str) -> _Source:
        if key.startswith("tool_image_"):
            if key not in self._made:
                raise ToolError(f"There is no picture {key}.")
            return self._made[key]
        age, _, view = key.rpartition("s_ago_")
        if not age:
            return _Source(self._frame.views[view], view, 0)
        if int(age) > self._frame.tick.time_s:
            raise ToolError(f"The drive began less than {age} s ago.")
        return _Source(
            self._history.get(view, self._frame.tick.stamp_ns - int(age) * NS_PER_S), view, int(age)
        )


def _key(params: dict[str, Any]) -> str:
    when = params.get("frame_index", "current")
    return str(params["view_index"] if when == "current" else f"{when}_{params['view_index']}")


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
