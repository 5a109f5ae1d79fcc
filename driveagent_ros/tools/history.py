"""The last five seconds of every view, and the tool that fetches from them."""

import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from driveagent_ros.core import pictures
from driveagent_ros.core.clock import HISTORY_S, NS_PER_S, TICK_NS, TICKS_PER_S
from driveagent_ros.core.messages import ToolResult
from driveagent_ros.core.rig import VIEWS, RgbImage
from driveagent_ros.tools.tool import Job, Tool, ToolError, ViewParams

# A user's own cameras do not fire on our ticks.
TOLERANCE_NS = NS_PER_S // 4
MAX_IMAGES = (HISTORY_S + 1) * TICKS_PER_S


class History:
    """A buffer of recent images.

    It holds JPEGs, and at most one of a view for each tick, so its size has a bound.
    """

    def __init__(self) -> None:
        self._views: dict[str, deque[tuple[int, bytes]]] = defaultdict(lambda: deque(maxlen=MAX_IMAGES))
        self._lock = threading.Lock()

    def add(self, stamp_ns: int, view: str, image: RgbImage) -> None:
        with self._lock:
            kept = self._views[view]
            if kept and stamp_ns < kept[-1][0]:  # A bag has looped, or the clock was restarted.
                kept.clear()
            if not kept or stamp_ns - kept[-1][0] >= TICK_NS:
                kept.append((stamp_ns, pictures.encode(image, ".jpg")))
            while kept[0][0] < stamp_ns - HISTORY_S * NS_PER_S - TOLERANCE_NS:
                kept.popleft()

    @classmethod
    def of(cls, stamp_ns: int, jpegs: Mapping[str, bytes]) -> "History":
        """Makes a history that holds a single moment."""
        history = cls()
        for view, jpeg in jpegs.items():
            history._views[view].append((stamp_ns, jpeg))
        return history

    def frozen(self) -> "History":
        """Returns a snapshot.

        In real time images keep coming while the model thinks, and would push out the oldest.
        """
        copy = History()
        with self._lock:
            copy._views.update({view: kept.copy() for view, kept in self._views.items()})
        return copy

    def get(self, view: str, stamp_ns: int, since_ns: int = 0) -> RgbImage:
        """Returns the image nearest in time, of those taken from `since_ns` on."""
        near = [(abs(at_ns - stamp_ns), jpeg) for at_ns, jpeg in self._views[view] if at_ns >= since_ns]
        if not near or min(near)[0] > TOLERANCE_NS:
            raise ToolError(f"There is no {view} picture from that time.")
        return pictures.decode(min(near)[1])

    @property
    def size_bytes(self) -> int:
        return sum(len(jpeg) for kept in self._views.values() for _, jpeg in kept)


class Retrieval(Tool):
    name = "get_view_with_frame"
    description = "Shows one view sharply, now or up to 5 s ago."
    example: ClassVar[dict[str, Any]] = {"view_index": "front", "frame_index": "1s_ago"}

    class Params(ViewParams):
        view_index: str = Field(pattern=f"^({'|'.join(VIEWS)})$")
        frame_index: Literal["current", "1s_ago", "2s_ago", "3s_ago", "4s_ago", "5s_ago"]

    def run(self, job: Job) -> ToolResult:
        return retrieved(job.picture, job.view, job.age_s)


def retrieved(image: RgbImage, view: str | None, age_s: int) -> ToolResult:
    when = f"{age_s} s ago" if age_s else "now"
    return ToolResult(text=f"The {view} view, {when}.", picture_png=pictures.encode(image))
