"""How egos whose paths meet in a junction settle who goes first.

It is mutual exclusion in the manner of Ricart and Agrawala. Each ego claims a time of arrival, promises to
wait for every earlier claim, and goes only when the others have promised to wait for it. A claim never falls,
so a lost or late message can make two egos both wait, but never both go.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from driveagent_ros.control.longitudinal import ACCEL_MPS2, CRAWL_MPS, DECEL_MPS2
from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.messages import EgoState, Tick
from driveagent_ros.core.team_context import RightOfWay
from driveagent_ros.core.vehicle import braking_distance_m
from driveagent_ros.team.communicator import MOVING_MPS
from driveagent_ros.team.message import Claim, SentMessage
from driveagent_ros.team.path_conflict import ALONG_M, PathConflict, find_conflict
from driveagent_ros.team.time_to_collision import RouteProgress

# A peer that has been silent for this long is left to the ego's own sight.
SILENT_S = 5.0
# An ego that stands this long without having promised to wait goes to the back of the order.
STALLED_S = 4.0
# The first ego needs no promise if it will be through this long before the peer could arrive.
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
    claims: tuple[Claim, ...] = ()

    def in_words(self) -> str:
        sentences = {
            "I give way to {}.": [claim.peer for claim in self.claims if claim.gives_way],
            "I go before {}.": self.goes_before,
            "I ask {} who goes first.": [
                claim.peer for claim in self.claims if claim.peer in self.waits_for and not claim.gives_way
            ],
        }
        return " ".join(words.format(" and ".join(names)) for words, names in sentences.items() if names)


class Negotiator:
    """One ego's side of the agreement. Make one for each episode, and call `settle` at each decision."""

    def __init__(self, name: str, lanes: LaneMap | None, decide_every_s: float) -> None:
        self._name, self._lanes, self._hold_s = name, lanes, decide_every_s
        self._claims: tuple[Claim, ...] = ()
        self._arrivals_s: dict[str, float] = defaultdict(float)
        self._moved_s = self._active_s = 0.0

    def settle(self, tick: Tick, track: RouteProgress, peers: Mapping[str, SentMessage]) -> Agreement:
        """`peers` holds each peer's last message."""
        ego, conflicts = tick.ego, self._conflicts(tick, track, peers)
        heard = {
            name: claim
            for name in conflicts
            for claim in peers[name].message.claims
            if claim.peer == self._name
        }
        if ego.speed_mps > MOVING_MPS:
            self._moved_s = tick.time_s
        self._give_up_turn_if_stalled(tick, heard)
        self._claim_arrivals(tick, conflicts)
        claims, waits_for, goes_before = [], [], []
        for name, conflict in conflicts.items():
            theirs, arrival_s = heard.get(name), self._arrivals_s[name]
            peer_mps = peers[name].message.state.speed_mps
            is_second = theirs is not None and (theirs.arrival_s, name) < (arrival_s, self._name)
            if not is_second and theirs and theirs.gives_way and _can_stop(peer_mps, conflict.peer_enters_m):
                goes_before.append(name)
            elif _can_stop(ego.speed_mps, conflict.enters_m):
                # A standing peer that makes no claim may be waiting for the ego by sight.
                is_idle = not theirs and peer_mps < MOVING_MPS and tick.time_s - self._moved_s >= STALLED_S
                if is_second or not (is_idle or _is_through_before(ego, conflict, peer_mps)):
                    waits_for.append(name)
            claims.append(Claim(peer=name, arrival_s=arrival_s, gives_way=is_second and name in waits_for))
        self._claims = tuple(claims)
        if not conflicts:
            return Agreement()
        right_of_way = self._urgency(ego, conflicts, waits_for) if waits_for else "go first"
        return Agreement(right_of_way, tuple(sorted(waits_for)), tuple(sorted(goes_before)), self._claims)

    def _conflicts(
        self, tick: Tick, track: RouteProgress, peers: Mapping[str, SentMessage]
    ) -> dict[str, PathConflict]:
        """By peer, the nearest first."""
        own_m, z_m = track.ahead_m(ALONG_M), tick.ego.position_m[2]
        found = [
            (conflict, name)
            for name, (_, sent_s, message) in peers.items()
            if tick.time_s - sent_s <= SILENT_S + self._hold_s
            and (conflict := find_conflict(own_m, z_m, message, tick.time_s - sent_s, self._lanes))
        ]
        return {name: conflict for conflict, name in sorted(found)}

    def _claim_arrivals(self, tick: Tick, conflicts: Mapping[str, PathConflict]) -> None:
        """Conflicts in one junction share a time, and times rise along the path, so no waits form a ring."""
        ego, arrivals_s, nearer_s = tick.ego, self._arrivals_s, 0.0
        claimed = [claim.peer for claim in self._claims if claim.peer in conflicts]
        for name, (enters_m, _, _) in conflicts.items():
            if name not in claimed:
                beside_s = [arrivals_s[n] for n in claimed if abs(conflicts[n].enters_m - enters_m) < ROOM_M]
                own_s = round(tick.time_s + _driving_s(enters_m, ego.speed_mps, ego.speed_limit_mps), 1)
                arrivals_s[name] = max(arrivals_s[name], max(beside_s, default=own_s))
                claimed.append(name)
            arrivals_s[name] = nearer_s = max(arrivals_s[name], nearer_s)

    def _give_up_turn_if_stalled(self, tick: Tick, heard: Mapping[str, Claim]) -> None:
        """Lets the others by if something else holds the ego, such as a red light or a queue."""
        if not heard or tick.ego.speed_mps > MOVING_MPS or any(claim.gives_way for claim in self._claims):
            self._active_s = tick.time_s
        elif tick.time_s - self._active_s >= STALLED_S + 2 * self._hold_s:
            last_s = round(max(claim.arrival_s for claim in heard.values()) + 0.1, 1)
            for claim in self._claims:
                self._arrivals_s[claim.peer] = max(claim.arrival_s, last_s)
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


def _is_through_before(ego: EgoState, conflict: PathConflict, peer_mps: float) -> bool:
    """Whether the ego, at its present speed, leaves the conflict well before the peer could enter it."""
    return conflict.leaves_m < ego.speed_mps * (
        _driving_s(conflict.peer_enters_m, peer_mps, math.inf) - APART_S
    )


def _driving_s(distance_m: float, speed_mps: float, top_mps: float) -> float:
    """The time that a car needs for a distance, if it accelerates up to a top speed."""
    distance_m = max(distance_m, 0.0)
    end_mps = min(math.sqrt(speed_mps**2 + 2 * ACCEL_MPS2 * distance_m), max(top_mps, speed_mps))
    rest_m = distance_m - (end_mps**2 - speed_mps**2) / (2 * ACCEL_MPS2)
    return (end_mps - speed_mps) / ACCEL_MPS2 + rest_m / max(end_mps, CRAWL_MPS)
