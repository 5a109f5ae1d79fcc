"""How egos whose paths meet in a junction settle who goes first.

It is mutual exclusion in the manner of Ricart and Agrawala. Each ego claims a time of arrival, promises to
wait for every earlier claim, and goes only when the others have promised to wait for it. A claim never falls,
so a lost or late message can make two egos both wait, but never both go.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from driveagent_ros.control.longitudinal import ACCEL_MPS2, CRAWL_MPS, DECEL_MPS2
from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.messages import EgoState, RightOfWay, Tick
from driveagent_ros.core.vehicle import braking_distance_m
from driveagent_ros.team.communicator import MOVING_MPS
from driveagent_ros.team.message import Claim, SentMessage
from driveagent_ros.team.path_conflict import ALONG_M, PathConflict, find_conflict
from driveagent_ros.team.time_to_collision import RouteProgress

# A peer that has been silent for this long is left to the ego's own sight.
SILENT_S = 5.0
# An ego that stands this long without having promised to wait goes to the back of the order.
STALLED_S = 4.0
# There is nothing to settle if the ego will be through this long before the peer could arrive.
APART_S = 1.5
STOPS_SHORT_M = 3.0
# Conflicts this near each other leave no room to wait between them.
ROOM_M = 15.0


class Agreement(NamedTuple):
    """Where one ego stands in the order, at one decision."""

    right_of_way: RightOfWay | None = None
    waits_for: tuple[str, ...] = ()
    """The peers that it has promised to wait for, and those whose promise it lacks."""
    goes_before: tuple[str, ...] = ()
    """The peers that have promised to wait for it."""
    claim: Claim | None = None

    def in_words(self) -> str:
        if not self.claim:
            return ""
        promised = self.claim.gives_way_to
        unsettled = [name for name in self.waits_for if name not in promised]
        sentences = {
            "I give way to {}.": promised,
            "I go before {}.": self.goes_before,
            f"I arrive at {self.claim.arrival_s:g} s, and ask {{}} who goes first.": unsettled,
        }
        return " ".join(words.format(" and ".join(names)) for words, names in sentences.items() if names)


class Negotiator:
    """One ego's side of the agreement. Make one for each episode, and call `settle` at each decision."""

    def __init__(self, name: str, lanes: LaneMap | None, decide_every_s: float) -> None:
        self._name, self._lanes, self._hold_s = name, lanes, decide_every_s
        self._claim: Claim | None = None
        self._arrival_s = 0.0
        self._moved_s = self._active_s = 0.0

    def settle(self, tick: Tick, track: RouteProgress, peers: Mapping[str, SentMessage]) -> Agreement:
        """`peers` holds each peer's last message."""
        ego, conflicts = tick.ego, self._conflicts(tick, track, peers)
        if ego.speed_mps > MOVING_MPS:
            self._moved_s = tick.time_s
        if not conflicts:
            self._claim = None
            return Agreement()
        self._update_arrival(tick, conflicts, peers)
        promised, waits_for, goes_before = [], [], []
        for name, conflict in conflicts.items():
            last = peers[name]
            claim, peer_mps = last.message.claim, last.message.state.speed_mps
            peer_m = conflict.peer_enters_m - peer_mps * (tick.time_s - last.time_s)
            is_earlier = claim and (claim.arrival_s, name) < (self._arrival_s, self._name)
            has_promised = claim and self._name in claim.gives_way_to and not is_earlier
            if has_promised and _can_stop(peer_mps, peer_m):
                goes_before.append(name)
            elif not _can_stop(ego.speed_mps, conflict.enters_m) or _is_through_before(
                ego, conflict, peer_mps, peer_m
            ):
                continue
            # A peer that makes no claim may be waiting for the ego by sight.
            elif claim or peer_mps > MOVING_MPS or tick.time_s - self._moved_s < STALLED_S:
                waits_for.append(name)
                if is_earlier:
                    promised.append(name)
        self._claim = Claim(arrival_s=self._arrival_s, gives_way_to=tuple(promised))
        right_of_way = self._urgency(ego, conflicts, waits_for) if waits_for else "go first"
        return Agreement(right_of_way, tuple(waits_for), tuple(goes_before), self._claim)

    def _conflicts(
        self, tick: Tick, track: RouteProgress, peers: Mapping[str, SentMessage]
    ) -> dict[str, PathConflict]:
        own_m, z_m = track.ahead_m(ALONG_M), tick.ego.position_m[2]
        return {
            name: conflict
            for name, (_, sent_s, message) in sorted(peers.items())
            if tick.time_s - sent_s <= SILENT_S + self._hold_s
            and (conflict := find_conflict(own_m, z_m, message, self._lanes))
        }

    def _update_arrival(
        self, tick: Tick, conflicts: Mapping[str, PathConflict], peers: Mapping[str, SentMessage]
    ) -> None:
        """Makes a claim at the first conflict. A stalled ego, as at a red light, lets the others by."""
        ego = tick.ego
        if not self._claim:
            to_go_m = min(conflict.enters_m for conflict in conflicts.values())
            arrival_s = tick.time_s + _driving_s(to_go_m, ego.speed_mps, ego.speed_limit_mps)
            self._arrival_s = max(self._arrival_s, round(arrival_s, 1))
        if not self._claim or self._claim.gives_way_to or ego.speed_mps > MOVING_MPS:
            self._active_s = tick.time_s
        elif tick.time_s - self._active_s >= STALLED_S + 2 * self._hold_s:
            claims_s = [claim.arrival_s for name in conflicts if (claim := peers[name].message.claim)]
            self._arrival_s = round(max([self._arrival_s, *claims_s]) + 0.1, 1)
            self._active_s = tick.time_s

    def _urgency(
        self, ego: EgoState, conflicts: Mapping[str, PathConflict], waits_for: list[str]
    ) -> RightOfWay:
        """How soon the ego must brake, to wait where it blocks no one."""
        speed_mps, hold_s = ego.speed_mps, self._hold_s
        to_go_m = min(conflicts[name].enters_m for name in waits_for)
        for enters_m in sorted((conflict.enters_m for conflict in conflicts.values()), reverse=True):
            if to_go_m - ROOM_M < enters_m < to_go_m and _can_stop(speed_mps, enters_m):
                to_go_m = enters_m
        room_m = to_go_m - STOPS_SHORT_M
        faster_mps = max(min(speed_mps + ACCEL_MPS2 * hold_s, ego.speed_limit_mps), speed_mps)
        if room_m > faster_mps * hold_s + faster_mps**2 / (2 * DECEL_MPS2):
            return "give way later"
        can_ease = speed_mps > CRAWL_MPS + 0.5 and _can_stop(speed_mps, room_m - speed_mps * hold_s)
        return "give way soon" if can_ease else "give way now"


def _can_stop(speed_mps: float, within_m: float) -> bool:
    return braking_distance_m(speed_mps) < within_m


def _is_through_before(ego: EgoState, conflict: PathConflict, peer_mps: float, peer_m: float) -> bool:
    """Whether the ego, at its present speed, leaves the conflict well before the peer could enter it."""
    return conflict.leaves_m < ego.speed_mps * (_driving_s(peer_m, peer_mps, math.inf) - APART_S)


def _driving_s(distance_m: float, speed_mps: float, top_mps: float) -> float:
    """The time that a car needs for a distance, if it accelerates up to a top speed."""
    distance_m = max(distance_m, 0.0)
    end_mps = min(math.sqrt(speed_mps**2 + 2 * ACCEL_MPS2 * distance_m), max(top_mps, speed_mps))
    rest_m = distance_m - (end_mps**2 - speed_mps**2) / (2 * ACCEL_MPS2)
    return (end_mps - speed_mps) / ACCEL_MPS2 + rest_m / max(end_mps, CRAWL_MPS)
