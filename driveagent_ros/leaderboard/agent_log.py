"""The text and waypoints that a hosted agent leaves in its attribute `driveagent_log`, as decisions."""

from collections.abc import Mapping
from typing import Any

from driveagent_ros.control.tracking import TimedPath
from driveagent_ros.core.errors import describe
from driveagent_ros.core.messages import Tick
from driveagent_ros.core.trajectory import BadTrajectory, as_trajectory
from driveagent_ros.episode.hosted_agent import FullControl, LoggedDecision

ATTRIBUTE = "driveagent_log"
KEYS = "text", "trajectory"


class AgentLog:
    """Reads one agent's log after each step, and never writes to it.

    Once a decision is due, the next new log becomes that decision. An agent may skip steps, and an older
    log's waypoints would count from a place that the car has left.
    """

    def __init__(self) -> None:
        self._last: tuple[Any, dict[str, Any] | None] = None, None
        self._is_due = False
        self._shown_frame: int | None = None

    def read(
        self, agent: Any, tick: Tick, control: FullControl, step_s: float
    ) -> tuple[FullControl, LoggedDecision | None]:
        """Returns the control, with what the report needs to show the decision, and any new decision."""
        self._is_due |= tick.decision_due
        try:
            log = getattr(agent, ATTRIBUTE, None)
            fields = None if log is None else _fields(log)
        except Exception as error:
            log, fields = None, {"problem": f"{ATTRIBUTE} could not be read: {describe(error)}"}
        # The values show a log that was changed in place.
        is_new = log is not self._last[0] or fields != self._last[1]
        self._last = log, fields
        decision = None
        if fields is not None and is_new and self._is_due:
            stamp: dict[str, Any] = {"episode": tick.episode, "frame": tick.frame, "time_s": tick.time_s}
            decision = LoggedDecision(plan=None, latency_s=step_s, **stamp, **fields)
            self._is_due, self._shown_frame = False, tick.frame
        path_m = (
            TimedPath(decision.trajectory, tick.ego).preview() if decision and decision.trajectory else ()
        )
        return control.model_copy(update={"plan_frame": self._shown_frame, "path_m": path_m}), decision


def _fields(log: Any) -> dict[str, Any]:
    """A decision's `text`, `trajectory` and `problem`."""
    if not isinstance(log, Mapping):
        return {"problem": f"{ATTRIBUTE} is a {type(log).__name__}, not a dict"}
    fields: dict[str, Any] = {}
    if log.get("text") is not None:
        # Half of a surrogate pair, which a tokenizer can leave, cannot be stored.
        fields["text"] = str(log["text"]).encode(errors="replace").decode()
    if unknown := [key for key in log if key not in KEYS]:
        return fields | {"problem": f"{ATTRIBUTE} takes the keys {' and '.join(KEYS)}, not {unknown[0]!r}"}
    try:
        rows = log.get("trajectory")
        return fields | {"trajectory": None if rows is None else as_trajectory(rows)}
    except BadTrajectory as error:
        return fields | {"problem": str(error)}
