"""Draws one frame of a route's video: the cameras around the front view, the plan and the reasoning."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice, product

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from driveagent_ros.core import pictures
from driveagent_ros.core.actions import STEP_S
from driveagent_ros.core.clock import ticks
from driveagent_ros.core.messages import Control, Decision, Incident, Tick
from driveagent_ros.core.rig import DEFAULT_CAMERAS, DEFAULT_RIG, RgbImage, Rig
from driveagent_ros.report.palette import SPEED_COLOURS
from driveagent_ros.report.reasoning import sections

SIZE_PX = 1600, 720
# Left, top, width and height. Halves and quarters of a camera's image are the quickest to shrink to.
TILES_PX = {
    "front_left": (0, 45, 400, 225),
    "front": (400, 45, 800, 450),
    "front_right": (1200, 45, 400, 225),
    "back_left": (0, 270, 400, 225),
    "back": (600, 495, 400, 225),
    "back_right": (1200, 270, 400, 225),
}
PANEL_TOP_PX, PANEL_WIDTH_PX, MARGIN_PX = 495, 600, 20
LINE_PX, MAX_LINES = 23, 8
MAX_LINE_CHARACTERS = 250
INCIDENT_SHOWN_S = 3.0
GROUND, INK, FAINT, WELL, ALARM, TOOL = "#14181f", "#eef1f5", "#98a2b3", "#2a313c", "#c8322b", "#c9a7ff"


def _tiles_px(rig: Rig) -> dict[str, tuple[int, int, int, int]]:
    """The front camera gets the large tile. Up to five others get those nearest to their bearings."""
    if not rig.front_view:
        return {}

    def apart_rad(pair: tuple[str, str]) -> float:
        turn_rad = rig.cameras[pair[0]].yaw_ego_rad - DEFAULT_CAMERAS[pair[1]].yaw_ego_rad
        return abs(math.remainder(turn_rad, math.tau))

    places = {rig.front_view: "front"}
    for view, place in sorted(product(rig.cameras, TILES_PX), key=apart_rad):
        if view not in places and place not in places.values():
            places[view] = place
    return {view: TILES_PX[place] for view, place in places.items()}


class Dashboard:
    def __init__(self, title: str, rig: Rig = DEFAULT_RIG) -> None:
        self._tiles_px = _tiles_px(rig)
        self._small, self._text, self._large = (ImageFont.load_default(size) for size in (15, 18, 54))
        self._title = self._cut(title, 700)
        self._decision: Decision | None = None
        self._backdrop = self._draw_backdrop()
        self._tiles: dict[str, Image.Image] = {}

    def draw(
        self,
        views: Mapping[str, RgbImage],
        tick: Tick,
        control: Control,
        in_force: Decision | None,
        incident: Incident | None,
    ) -> RgbImage:
        if in_force is not self._decision:
            self._decision = in_force
            self._backdrop = self._draw_backdrop()
        canvas = self._backdrop.copy()
        pen = ImageDraw.Draw(canvas)
        for view, (left, top, width, height) in self._tiles_px.items():
            if view in views:  # A camera that has dropped a frame keeps its last image.
                self._tiles[view] = Image.fromarray(pictures.letterbox(views[view], (width, height)))
            if view in self._tiles:
                canvas.paste(self._tiles[view], (left, top))
            pen.rectangle((left, top, left + width - 1, top + height - 1), outline=GROUND)
            self._tag(pen, (left + 10, top + 9), view.replace("_", " "))
        navigation = self._cut(tick.navigation.text, 700)
        pen.text((SIZE_PX[0] - MARGIN_PX, 23), navigation, INK, self._text, "rm")
        pen.text((SIZE_PX[0] // 2, 23), f"{tick.time_s:.2f} s", INK, self._text, "mm")
        self._draw_controls(pen, tick, control)
        self._draw_plan(pen, tick, control)
        if incident and tick.time_s - incident.time_s <= INCIDENT_SHOWN_S:
            pen.rectangle((400, 455, 1199, 494), ALARM)
            pen.text((800, 475), self._cut(incident.message, 770), INK, self._text, "mm")
        return np.asarray(canvas)

    def _draw_backdrop(self) -> Image.Image:
        """Draws the parts that change only with the decision."""
        canvas = Image.new("RGB", SIZE_PX, GROUND)
        pen = ImageDraw.Draw(canvas)
        pen.text((MARGIN_PX, 23), self._title, INK, self._text, "lm")
        left, top = SIZE_PX[0] - PANEL_WIDTH_PX + MARGIN_PX, PANEL_TOP_PX + 10
        if decision := self._decision:
            heading = (
                f"Decided at {decision.time_s:.1f} s in {decision.mode} mode, "
                f"after {decision.latency_s:.1f} s of thought"
            )
            pen.text((left, top), heading, FAINT, self._small)
            lines = list(islice(self._lines(decision), MAX_LINES + 1))
            if len(lines) > MAX_LINES:
                lines[MAX_LINES - 1 :] = [("...", FAINT)]
            for number, (line, colour) in enumerate(lines, 1):
                pen.text((left, top + number * LINE_PX), line, colour, self._text)
        return canvas

    def _lines(self, decision: Decision) -> Iterator[tuple[str, str]]:
        width_px = PANEL_WIDTH_PX - 2 * MARGIN_PX
        if decision.problem:
            yield self._cut(f"No plan: {decision.problem}", width_px), "#ff9a94"
        if decision.tool_calls:
            yield self._cut(f"Tools: {', '.join(call.name for call in decision.tool_calls)}", width_px), TOOL
        rest = " ".join(word for section in sections(decision.text) for word in section.text.split())
        while rest:
            length = self._fitting(rest, width_px)
            if length < len(rest) and " " in rest[: length + 1]:
                length = rest.rindex(" ", 0, length + 1)
            yield rest[:length], INK
            rest = rest[length:].lstrip()

    def _draw_controls(self, pen: ImageDraw.ImageDraw, tick: Tick, control: Control) -> None:
        top = PANEL_TOP_PX + MARGIN_PX
        pen.text((130, top + 58), f"{tick.ego.speed_mps * 3.6:.0f}", INK, self._large, "rs")
        pen.text((138, top + 58), "km/h", FAINT, self._text, "ls")
        spans = {
            "throttle": (0.0, control.throttle),
            "brake": (0.0, control.brake),
            "steer": sorted((0.5, 0.5 + control.steer / 2)),
        }
        left, width = 320, PANEL_WIDTH_PX - MARGIN_PX - 320
        for row, (name, (start, end)) in enumerate(spans.items()):
            middle = top + 12 + 26 * row
            pen.text((left - 12, middle), name, FAINT, self._small, "rm")
            pen.rectangle((left, middle - 5, left + width, middle + 5), WELL)
            pen.rectangle((left + start * width, middle - 5, left + end * width, middle + 5), INK)

    def _draw_plan(self, pen: ImageDraw.ImageDraw, tick: Tick, control: Control) -> None:
        top, decision = PANEL_TOP_PX + 120, self._decision
        if control.fallback:
            pen.rounded_rectangle((MARGIN_PX, top, PANEL_WIDTH_PX - MARGIN_PX, top + 80), 8, ALARM)
            pen.text((PANEL_WIDTH_PX // 2, top + 40), f"Braking: {control.fallback}", INK, self._text, "mm")
        elif decision and decision.trajectory:
            pen.rounded_rectangle((MARGIN_PX, top, PANEL_WIDTH_PX - MARGIN_PX, top + 80), 8, WELL)
            pen.text((PANEL_WIDTH_PX // 2, top + 40), decision.plan_in_words, INK, self._small, "mm")
        elif decision and decision.plan:
            running = (tick.frame - decision.frame) // ticks(STEP_S)
            for number, step in enumerate(decision.plan):
                left, colour = MARGIN_PX + 142 * number, SPEED_COLOURS[step.speed]
                fill, ink = (colour, GROUND) if number == running else (WELL, INK)
                pen.rounded_rectangle((left, top, left + 134, top + 80), 8, fill, colour, 2)
                pen.text((left + 67, top + 28), step.speed.value, ink, self._text, "mm")
                pen.text((left + 67, top + 54), step.direction.value, ink, self._small, "mm")

    def _tag(self, pen: ImageDraw.ImageDraw, at_px: tuple[int, int], text: str) -> None:
        left, top = at_px
        pen.rounded_rectangle(
            (left - 5, top - 3, left + self._small.getlength(text) + 5, top + 20), 4, GROUND
        )
        pen.text(at_px, text, INK, self._small)

    def _cut(self, text: str, width_px: int) -> str:
        text = " ".join(text.split())
        fits = self._fitting(text, width_px) == len(text)
        return text if fits else text[: self._fitting(text, width_px - 16)] + "..."

    def _fitting(self, text: str, width_px: int) -> int:
        """How many of the first characters fit: at least one, if there are any."""
        fit, too_many = min(len(text), 1), min(len(text), MAX_LINE_CHARACTERS) + 1
        while too_many - fit > 1:
            middle = (fit + too_many) // 2
            fit, too_many = (
                (middle, too_many) if self._text.getlength(text[:middle]) <= width_px else (fit, middle)
            )
        return fit
