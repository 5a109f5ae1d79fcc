"""Traces each failure back to where the trouble began.

It asks in turn whether the hazard could be seen, whether the driver named it, whether a plan answered it in
time, and whether the car followed that plan.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from driveagent_ros.audit import consistency
from driveagent_ros.audit.safety import Collision, Safety
from driveagent_ros.audit.surroundings import Surroundings, Thing
from driveagent_ros.audit.words import Said
from driveagent_ros.core import vehicle
from driveagent_ros.core.actions import Speed
from driveagent_ros.core.clock import TICK_S, ticks
from driveagent_ros.core.trajectory import positions_at
from driveagent_ros.runlog.audit_schema import Cause, Stage

# Decisions this long before the last chance to stop are taken to be about the same hazard.
LOOK_BACK = ticks(4.0)
# Actors are stopped short of by this much, and brakes act a tick late.
CLEARANCE_M = 0.2
FULL_BRAKE = 0.7
SAMPLE = ticks(0.5)
# A wait counts as needless once the way has been free this long.
FREE_FOR = ticks(2.0)
MIN_STANDSTILL = ticks(5.0)
OFF_ROUTE_M = 1.5
STANDSTILLS = ("vehicle_blocked", "route_timeout", "scenario_timeouts")
_SPEEDS_MPS = np.linspace(0, 60, 601)
_BRAKING_M = np.cumsum(
    [0.1 * each / (vehicle.brake_mps2(each) + vehicle.drag_mps2(each, 0)) for each in _SPEEDS_MPS.tolist()]
)


@dataclass(frozen=True)
class CauseFinder:
    around: Surroundings
    safety: Safety
    said: Mapping[int, Said]
    """By the decision's frame. It is empty if the driver gave no text, or that has not been read."""

    def causes(self) -> list[Cause]:
        drive, summary = self.around.drive, self.around.drive.log.summary
        found = [self._of_incident(number) for number in range(len(drive.log.incidents))]
        is_explained = any(each.kind in STANDSTILLS[:2] for each in drive.log.incidents)
        ran_out = summary and summary.record.status.endswith(("TickRuntime", "stuck", "Time limit reached"))
        return found + ([self._of_standstill(None, drive.last)] if ran_out and not is_explained else [])

    def _of_incident(self, number: int) -> Cause:
        drive = self.around.drive
        incident = drive.log.incidents[number]
        frame = min(round(incident.time_s / TICK_S), drive.last)
        if collision := self.safety.collisions.get(number):
            return self._of_collision(number, collision)
        if incident.kind in ("red_light", "stop_infraction"):
            kind = "traffic light" if incident.kind == "red_light" else "stop sign"
            for earlier in range(frame, max(frame - 2 * LOOK_BACK, 0) - 1, -1):
                own = self.around.own_signal(earlier)
                if own and own.kind == kind and own.way_m is not None and own.way_m < 2 * drive.half_length_m:
                    return self._of_not_stopping(number, own, frame if own.colour else earlier)
        if incident.kind in STANDSTILLS:
            return self._of_standstill(number, frame)
        if incident.kind in ("route_dev", "outside_route_lanes"):
            return self._of_leaving(number, frame)
        return Cause(incident=number, stage="unknown", frame=frame, text="No cause is traced for this kind.")

    def _of_collision(self, number: int, collision: Collision) -> Cause:
        frame = collision.frame
        other = self.around.things(frame).get(collision.other_id or 0)
        if other is None:
            return self._of_leaving(number, frame)
        if collision.type not in ("rear", "stopped ego"):
            return self._of_not_stopping(number, other, frame)
        about = {"incident": number, "hazard": other.name, "hazard_id": other.id}
        for asked in self._asked(frame - LOOK_BACK, frame):
            if asked in self.said and (invented := self.said[asked].invented) and self._stops(asked, frame):
                text = f"{_at(asked)} it braked for what was not there. {invented.refutation}"
                return Cause(**about, stage="invented", frame=asked, text=text)
        how = "from behind" if collision.type == "rear" else "while it stood"
        return Cause(**about, stage="hit by another", frame=frame, text=f"A {other.name} hit the car {how}.")

    def _of_not_stopping(self, number: int, hazard: Thing, end: int) -> Cause:
        """The cause of not having stopped short of where the car was at the frame `end`."""
        drive, name = self.around.drive, hazard.name
        speeds_mps = drive.speeds_mps[: end + 1]
        rest_m = (
            drive.driven_m[: end + 1] + np.interp(speeds_mps, _SPEEDS_MPS, _BRAKING_M) + speeds_mps * TICK_S
        )
        chance = int(np.flatnonzero(rest_m < drive.driven_m[end] - CLEARANCE_M).max(initial=0))
        asked = self._asked(chance - LOOK_BACK, chance)
        sightings = [frame for frame in asked if self._shows(frame, hazard)]
        namings = [frame for frame in asked if frame in self.said and hazard.id in self.said[frame].named_ids]
        is_read = bool(sightings) and all(f in self.said and self.said[f].is_readable for f in sightings)
        onset = end + 1
        while onset and self._stops(onset - 1, end):
            onset -= 1
        facts: dict[str, Any] = {
            "incident": number,
            "hazard": name,
            "hazard_id": hazard.id,
            "seen": bool(sightings),
            "named": True if namings else False if is_read else None,
            "answered": onset <= chance,
        }

        def cause(stage: Stage, frame: int, text: str, **more: bool) -> Cause:
            return Cause(**facts, **more, stage=stage, frame=frame, text=text)

        last_chance = f"The last chance to stop was at {chance * TICK_S:.1f} s."
        if onset <= chance:
            off = [
                how
                for frame, how in consistency.deviations(drive).items()
                if onset - LOOK_BACK <= frame <= end and self._governed(frame, onset, end)
            ]
            if off:
                text = f"{_at(onset)} the plan was to stop for the {name}, in time. {off[0]}"
                return cause("not followed", onset, text, followed=False)
            text = f"{_at(onset)} it began to stop for the {name}, and braked too gently. {last_chance}"
            return cause("too late", onset, text, followed=True)
        if not sightings:
            first = next((f for f in range(chance, end + 1) if self._shows(f, hazard)), None)
            when = "never came into view" if first is None else f"came into view at {first * TICK_S:.1f} s"
            return cause("not visible", chance, f"The {name} {when}. {last_chance}")
        in_view, decider = (
            f"The {name} was in view from {sightings[0] * TICK_S:.1f} s",
            drive.in_force(min(onset, end)),
        )
        if onset <= end and decider and decider.frame <= chance < onset:
            text = f"{_at(decider.frame)} it planned to stop for the {name}, but only from {onset * TICK_S:.1f} s."
            return cause("too late", decider.frame, f"{text} {last_chance}")
        if facts["named"] is False:
            return cause("not named", sightings[-1], f"{in_view}, and it did not name it. {last_chance}")
        for frame in asked:
            if (
                frame in self.said
                and (how := self.said[frame].contradiction)
                and frame >= (namings or asked)[0]
            ):
                return cause("said otherwise", frame, f"{in_view}. {_at(frame)}: {how}")
        if onset <= end:
            text = f"{in_view}, and it began to stop only at {onset * TICK_S:.1f} s. {last_chance}"
            return cause("too late", sightings[-1], text)
        return cause("not answered", sightings[-1], f"{in_view}, and it did not try to stop. {last_chance}")

    def _of_standstill(self, number: int | None, end: int) -> Cause:
        drive = self.around.drive
        halt = self._longest_halt(end)
        if halt is None:
            text = "The car kept moving, and was too slow."
            return Cause(incident=number, stage="unknown", frame=0, text=text)
        halted, until = halt
        for earlier, collision in self.safety.collisions.items():
            if abs(collision.frame - halted) < LOOK_BACK:
                first = self._of_collision(earlier, collision)
                return first.model_copy(
                    update={"incident": number, "text": f"It stood after a collision. {first.text}"}
                )
        free = next(self._free_spells(halted, until), None)
        if free is None:
            return self._of_not_passing(number, halted, until)
        began, ended = free
        own, asked = self.around.own_signal(began), self._asked(began, ended)
        green = own if own and own.colour == "green" and (own.way_m or 0) < 2 * FREE_FOR else None
        facts: dict[str, Any] = {"incident": number, "frame": began}
        if green:
            facts |= {
                "hazard": green.name,
                "hazard_id": green.id,
                "seen": self.around.can_see(began, green.id),
            }
        why = "its light was green and its way free" if green else "its way was free"
        stood = f"The car stood from {halted * TICK_S:.1f} s, and {why} from {began * TICK_S:.1f} s."
        plans = [drive.decisions[frame] for frame in asked if frame in drive.decisions]
        words = [self.said[frame] for frame in asked if frame in self.said]
        if _mostly([not (each.plan or each.trajectory) for each in plans]):
            problem = next(each.problem for each in plans if not (each.plan or each.trajectory))
            return Cause(**facts, stage="no plan", text=f"{stood} It gave no plan: {problem}.")
        if _mostly([consistency.means_to_go(each) for each in plans]):
            text = f"{stood} Its plans were to go, and the car did not move."
            return Cause(**facts, stage="not followed", text=text, answered=True, followed=False)
        facts["answered"] = False
        if _mostly([bool(each.invented) for each in words]):
            false = next(each.invented for each in words if each.invented)
            return Cause(
                **facts, stage="invented", text=f"{stood} It said: {false.sentence} {false.refutation}"
            )
        if _mostly([bool(each.contradiction) for each in words]):
            how = next(each.contradiction for each in words if each.contradiction)
            return Cause(**facts, stage="said otherwise", text=f"{stood} {how}")
        return Cause(**facts, stage="not answered", text=f"{stood} It did not try to go.")

    def _of_not_passing(self, number: int | None, halted: int, until: int) -> Cause:
        """The cause of a standstill during which the way was never free."""
        hazards = self._holding_up(halted) or self._holding_up(until)
        stood = f"The car stood from {halted * TICK_S:.1f} s"
        if not hazards:
            text = f"{stood}, and found no gap in the traffic."
            return Cause(incident=number, stage="not answered", frame=halted, text=text, answered=False)
        hazard = min(hazards, key=lambda thing: thing.range_m[0])
        words = [self.said[frame] for frame in self._asked(halted, until) if frame in self.said]
        named = any(hazard.id in each.named_ids for each in words) if words else None
        is_lasting = hazard.id in {thing.id for thing in self._holding_up(until)}
        what = (
            f"did not get past the {hazard.name} in its way" if is_lasting else "found no gap in the traffic"
        )
        return Cause(
            incident=number,
            stage="not named"
            if is_lasting and named is False and all(w.is_readable for w in words)
            else "not answered",
            frame=halted,
            text=f"{stood}, and {what}.",
            hazard=hazard.name,
            hazard_id=hazard.id,
            seen=self.around.can_see(halted, hazard.id),
            named=named,
            answered=False,
        )

    def _of_leaving(self, number: int, end: int) -> Cause:
        drive = self.around.drive
        are_off = abs(drive.on_route_m[: end + 1, 1]) > OFF_ROUTE_M
        if not are_off.any():
            return Cause(incident=number, stage="unknown", frame=end, text="The car had kept to its route.")
        left = int(np.flatnonzero(~are_off[: np.flatnonzero(are_off)[-1]]).max(initial=0))
        text = f"{_at(left)} the car left its route."
        for frame, how in consistency.deviations(drive).items():
            if left - LOOK_BACK // 2 <= frame <= left:
                return Cause(
                    incident=number, stage="not followed", frame=frame, text=f"{text} {how}", followed=False
                )
        return Cause(incident=number, stage="steered off", frame=left, text=text)

    def _asked(self, first: int, last: int) -> list[int]:
        """The decisions' frames in a span, or else the last before it. A driver with none is sampled."""
        frames = list(self.around.drive.decisions) or list(range(0, last + 1, SAMPLE))
        inside = [frame for frame in frames if first <= frame <= last]
        return inside or [frame for frame in frames if frame < first][-1:]

    def _shows(self, frame: int, hazard: Thing) -> bool:
        thing = self.around.things(frame).get(hazard.id)
        return bool(thing and thing.colour not in ("green", "off") and self.around.can_see(frame, hazard.id))

    def _stops(self, frame: int, end: int) -> bool:
        """Whether what drove the car at a frame would stop it short of where it was at `end`."""
        drive = self.around.drive
        tick, decision = drive.log.ticks[frame], drive.in_force(frame)
        if decision is None or tick.fallback:
            return tick.brake >= FULL_BRAKE
        if decision.trajectory:
            times_s = np.linspace(0, decision.trajectory[-1][0], 20)
            length_m = np.hypot(*np.diff(positions_at(tuple(decision.trajectory), times_s), axis=0).T).sum()
            speeds_mps = consistency.planned_speeds_mps(decision)
            slows = speeds_mps[-1] < max(decision.speed_mps / 2, consistency.STANDING_MPS)
            return bool(slows and length_m < drive.driven_m[end] - drive.driven_m[decision.frame] + 1)
        return consistency.token_at(decision, frame) == Speed.STOP

    def _governed(self, decided: int, first: int, last: int) -> bool:
        return any(tick.plan_frame == decided for tick in self.around.drive.log.ticks[first:last])

    def _longest_halt(self, end: int) -> tuple[int, int] | None:
        are_standing = self.around.drive.speeds_mps[: end + 1] < consistency.STANDING_MPS
        edges = np.flatnonzero(np.diff(np.r_[0, are_standing, 0])).reshape(-1, 2).tolist()
        first, past = max(edges, key=lambda span: span[1] - span[0], default=(0, 0))
        return (first, past - 1) if past - first >= MIN_STANDSTILL else None

    def _holding_up(self, frame: int) -> list[Thing]:
        """The hazards that a standing car must go on waiting for, which a stop sign is not."""
        return [thing for thing in self.around.hazards(frame) if thing.kind != "stop sign"]

    def _free_spells(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        began = None
        for frame in range(first, last + 1, SAMPLE):
            if not self._holding_up(frame):
                began = frame if began is None else began
                if frame + SAMPLE <= last and frame - began < 3 * FREE_FOR:
                    continue
            if began is not None and frame - began >= FREE_FOR:
                yield began, frame - 1
            began = None


def _at(frame: int) -> str:
    return f"At {frame * TICK_S:.1f} s"


def _mostly(answers: list[bool]) -> bool:
    return 2 * sum(answers) > len(answers)
