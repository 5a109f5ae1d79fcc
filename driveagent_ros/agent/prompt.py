"""Fills in the prompt template, whose blocks are `system`, `user`, `tool_result` and perhaps `notes`."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from jinja2.sandbox import SandboxedEnvironment

from driveagent_ros.agent.backend import Part, Turn
from driveagent_ros.agent.templates import BUNDLED as BUNDLED
from driveagent_ros.agent.templates import NOTES, read_templates
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Navigation, Tick
from driveagent_ros.core.rig import DEFAULT_CAMERAS, DEFAULT_RIG, Camera, RgbImage, Rig
from driveagent_ros.core.team_context import Context

# Stands where an image goes. Text from outside has it taken out.
SLOT = "\x00"
IMAGE_MARK = "<image>"
# Unseen blanks after a tag would keep Jinja from dropping its line. Those after text are the author's own.
AFTER_TAG = re.compile(r"(?<=[%#]})[ \t]+(?=[\r\n])")
FAULTS = (jinja2.TemplateError, ArithmeticError, LookupError, RecursionError, TypeError, ValueError)
Show = Callable[[str, bool], RgbImage]


def quoted(text: str | None) -> str:
    """Quotes a text on one line, so that it cannot leave its quotes, nor open or close a tag of a model's
    answer.
    """
    return json.dumps(text).replace("<", r"\u003c").replace(">", r"\u003e")


def as_text(turns: Sequence[Turn]) -> str:
    """What the model was given, without its own turns, and with a mark for each image."""
    return "\n\n".join(
        f"{role}: " + "".join(part if isinstance(part, str) else IMAGE_MARK for part in parts)
        for role, parts in turns
        if role != "assistant"
    )


def _label(camera: Camera) -> str:
    """A view's name, with the way in which it looks unless the name already says that."""
    usual = DEFAULT_CAMERAS.get(camera.id)
    _, pitch_deg, yaw_deg = (round(math.remainder(math.degrees(a), 360)) for a in camera.roll_pitch_yaw_rad)
    if usual and not pitch_deg and not (yaw_deg - round(math.degrees(usual.yaw_ego_rad))) % 360:
        return camera.id
    side = f"{abs(yaw_deg)} degrees {'left' if yaw_deg > 0 else 'right'}"
    tilt = f", {abs(pitch_deg)} degrees {'down' if pitch_deg > 0 else 'up'}" if pitch_deg else ""
    way = {0: "ahead", 180: "back"}.get(abs(yaw_deg), side)
    return f"{camera.id} (looking {way}{tilt})"


class Prompt:
    """A compiled prompt template."""

    def __init__(self, path: Path, constants: Mapping[str, Any], rig: Rig = DEFAULT_RIG) -> None:
        self._path, self._rig = path, rig
        sources = read_templates(path)
        self.files = {name: source.path for name, source in sources.items()}
        """The template's files by name. They are read here, so a later edit changes nothing."""
        environment = SandboxedEnvironment(
            loader=jinja2.DictLoader({name: source.text for name, source in sources.items()}),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters["json"] = json.dumps
        environment.filters["quoted"] = quoted
        labels = {view: _label(camera) for view, camera in rig.cameras.items()}
        environment.globals.update(constants, views=tuple(labels), labels=labels, front_view=rig.front_view)
        try:
            self._template = environment.from_string(AFTER_TAG.sub("", sources[path.name].text))
        except (RecursionError, SyntaxError) as error:  # Python's own limits, on the code that Jinja writes.
            raise InputError(f"The prompt template {path} is nested too deeply.") from error
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.message}") from error
        if missing := {"system", "user", "tool_result"} - self._template.blocks.keys():
            raise InputError(f"The prompt template {path} has no {{% block {min(missing)} %}}.")
        self._blocks = environment.get_template(NOTES).blocks | self._template.blocks

    def dry_run(self, show: Show | None = None) -> list[Turn]:
        """Finds a template's faults before the drive starts, and returns an opening like the drive's."""
        pixel = np.zeros((1, 1, 3), np.uint8)
        show = show or (lambda _view, _sharp: pixel)
        turns = self._opening(show, Navigation(text="follow the road"), 0.0, 0.0, "none")
        self.tool_result(1, "", pixel)
        self._parts("notes", {"context": Context()}, [])
        return turns

    def opening(self, tick: Tick, show: Show, context: Context | None = None) -> list[Turn]:
        ego = tick.ego
        turns = self._opening(show, tick.navigation, ego.speed_mps, ego.speed_limit_mps, tick.manoeuvre)
        if context and (notes := self._parts("notes", {"context": context}, [])):
            turns[-1] = Turn(turns[-1].role, [*turns[-1].parts, f"\n{notes[0]}"])
        return turns

    def _opening(
        self, show: Show, navigation: Navigation, speed_mps: float, limit_mps: float, manoeuvre: str
    ) -> list[Turn]:
        shown: list[RgbImage] = []

        def view(name: str, sharp: bool = False) -> str:
            camera = self._rig.cameras.get(self._rig.front_view or name if name == "front" else name)
            if camera is None:
                raise jinja2.TemplateError(f"there is no view {name!r}, only {', '.join(self._rig.cameras)}")
            shown.append(show(camera.id, sharp))
            return SLOT

        values = {
            "view": view,
            "navigation": navigation.text.replace(SLOT, ""),
            "speed_kmh": speed_mps * 3.6,
            "limit_kmh": limit_mps * 3.6,
            "manoeuvre": manoeuvre,
            "lanes_left_of_route": navigation.lanes_left_of_route,
        }
        turns = [Turn(role, self._parts(role, values, shown)) for role in ("system", "user")]
        return [turn for turn in turns if turn.parts]

    def tool_result(self, count: int, result: str, image: RgbImage | None) -> Turn:
        shown = [] if image is None else [image]
        values = {"count": count, "result": result.replace(SLOT, ""), "picture": SLOT * len(shown)}
        return Turn("user", self._parts("tool_result", values, shown))

    def _parts(self, block: str, values: dict[str, Any], shown: list[RgbImage]) -> Sequence[Part]:
        try:
            text = "".join(self._blocks[block](self._template.new_context(values)))
            pieces = filter(None, re.split(f"({SLOT})", text.strip()))
            return [shown.pop(0) if piece == SLOT else piece for piece in pieces]
        except FAULTS as error:
            raise InputError(f"In the {block} block of the prompt template {self._path}: {error}.") from error
