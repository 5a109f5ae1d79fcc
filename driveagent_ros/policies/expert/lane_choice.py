"""Which lane the expert wants, why, and whether it can move there now."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from driveagent_ros.control.lateral import CHANGE_S, JUNCTION_REACH_M, PARKED_M, SHORTEST_CHANGE_M
from driveagent_ros.control.longitudinal import CRAWL_MPS, DECEL_MPS2
from driveagent_ros.core.actions import Direction
from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.messages import Tick, TrueActor
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M
from driveagent_ros.policies.directions import changes_lane, lane_change
from driveagent_ros.policies.expert.gap_margins import GapMargins
from driveagent_ros.policies.expert.gaps import (
    RETURN_S,
    Occupant,
    in_the_way,
    not_yet_passed,
    obstacles_ahead,
    occupants,
    passing,
)
from driveagent_ros.policies.expert.lane_sequence import LaneSequence, Stretch
from driveagent_ros.policies.expert.prediction import MOVING_MPS, Predictor

ROOM_PER_CHANGE_M = SHORTEST_CHANGE_M + 2 * HALF_LENGTH_M + 2.0
TIME_PER_CHANGE_S = CHANGE_S + 1.0
PULL_OUT_M, PULL_OUT_S = 20.0, 4.0
# It does not move into a lane that it would have to leave again within this distance.
WORTH_IT_M = 15.0
# It follows an obstacle this closely, for this long, before it takes the oncoming lane.
LOOK_M, LOOK_S = 26.0, 5.5
GIVE_UP_SHARE = 0.35
BEACONS_M = 70.0
INVADER_M, NEXT_INVADER_S = 70.0, 4.0
# Other drivers see the beacons too, and expect the ego to move over.
URGENT_UNSEEN_S = 0.5
DROP_BACK_MPS = 4.0
NARROWEST_M = 2.4


@dataclass(frozen=True)
class LaneChoice:
    """The lane decision, and the limits that it puts on speed."""

    stretch: Stretch
    """The lanes to drive from now on."""
    note: str = ""
    side: Direction | None = None
    """The side to move to, if the move to `stretch` is to start now."""
    waits: bool = False
    """Whether it wants another lane, and cannot have it yet."""
    keeps_room: bool = False
    """Whether to stay far enough behind what stands ahead to pull out round it."""
    edge: Direction | None = None
    """The edge of the lane to keep to."""
    hurries: bool = False
    """Whether to sprint, so as to be out of an oncoming lane soon."""
    top_mps: float = math.inf
    last_chance_m: float = math.inf
    """The distance beyond which no room is left for the change."""
    back_after_m: float = math.inf
    """In an oncoming lane: how far it is until the ego can start back."""
    back_left_m: float = 0.0
    passes: TrueActor | None = None
    """The obstacle or emergency vehicle that the move is for."""
    blocker: TrueActor | None = None
    """The actor that keeps the ego from moving over."""


class LaneChooser:
    """Decides on lane changes: to pull out, make way, overtake or follow the route."""

    def __init__(
        self, lanes: LaneMap, lane_sequence: LaneSequence, margins: GapMargins, predictor: Predictor
    ) -> None:
        self._lanes, self._lane_sequence, self._margins = lanes, lane_sequence, margins
        self._predictor = predictor
        self._held_up_since_s = math.inf
        self._invaded_until_s = 0.0
        self._last_move = ""
        self._edge: Direction | None = None

    def fork(self, lane_sequence: LaneSequence, margins: GapMargins, predictor: Predictor) -> "LaneChooser":
        fork = copy.copy(self)
        fork._lane_sequence, fork._margins, fork._predictor = lane_sequence, margins, predictor
        return fork

    def choose(self, tick: Tick, actors: Sequence[TrueActor]) -> LaneChoice:
        own = self._lane_sequence.update(tick)
        here = occupants(own, actors)
        obstacles = obstacles_ahead(here)
        held_up = obstacles and obstacles[0].gap_m < LOOK_M
        self._held_up_since_s = min(self._held_up_since_s, tick.time_s) if held_up else math.inf
        choice = (
            self._leave_kerb(tick, own, here)
            or self._give_up_pass(tick, own, here, actors)
            or self._make_way(tick, own, here, actors)
            or self._overtake(tick, own, obstacles, actors)
            or self._keep_off(tick, own, here, actors)
            or self._follow_route(tick, own, actors)
        )
        self._edge = choice.edge
        if choice.side:
            self._lane_sequence.expect(choice.stretch)
            self._last_move = choice.note
        elif tick.manoeuvre.startswith("changing"):
            choice = replace(choice, note=choice.note or self._last_move)
        else:
            stands = bool(obstacles) and obstacles[0].speed_mps <= MOVING_MPS
            choice, self._last_move = replace(choice, keeps_room=choice.keeps_room or stands), ""
        if choice.stretch.tracks[0].backwards:
            return self._with_way_back(tick, choice, actors)
        return replace(choice, hurries=self._is_racing(tick, choice, actors))

    def _is_racing(self, tick: Tick, choice: LaneChoice, actors: Sequence[TrueActor]) -> bool:
        """Whether the car is on its way back from an oncoming lane, in which a car is coming."""
        own = choice.stretch
        if abs(own.left_m) < PARKED_M or not (choice.side or tick.manoeuvre.startswith("changing")):
            return False
        lane = self._lane_sequence.beside(own, Direction.LEFT if own.left_m > 0 else Direction.RIGHT, tick)
        if not (lane and lane.tracks[0].backwards):
            return False
        return any(each.ahead_m > 0 for each in occupants(lane, actors))

    def _leave_kerb(self, tick: Tick, own: Stretch, here: Sequence[Occupant]) -> LaneChoice | None:
        """Waits at the kerb for a gap.

        Where the car stands on no lane at all, the controller joins the nearest as soon as it moves.
        """
        at_kerb = abs(own.left_m) > PARKED_M and tick.manoeuvre == "none" and tick.ego.speed_mps < MOVING_MPS
        if at_kerb and (other := in_the_way(here, 0.0, self._margins.unseen_s, self._predictor.adapts)):
            note = f"waiting to pull out, as {_no_room(other)}"
            return LaneChoice(own, note, waits=True, top_mps=0.0, blocker=other.actor)
        return None

    def _give_up_pass(
        self, tick: Tick, own: Stretch, here: Sequence[Occupant], actors: Sequence[TrueActor]
    ) -> LaneChoice | None:
        """Falls back behind the obstacle if a car turns up that the ego cannot beat to the end of it."""
        if not own.tracks[0].backwards or not (found := self._return_lane(tick, own)):
            return None
        side, return_lane = found
        there = occupants(return_lane, actors)
        if not (obstacles := obstacles_ahead(there)):
            return None
        first, moves = obstacles[0], obstacles[0].speed_mps > MOVING_MPS
        if first.ahead_m < (0.0 if moves else first.reach_m + ROOM_PER_CHANGE_M):
            return None
        if not (other := _oncoming(here, obstacles[-1], tick, GIVE_UP_SHARE)):
            return None
        note = f"giving up the pass, as a {other.actor.label} is coming"
        alongside = any(occupant.gap_m < 1.0 for occupant in there)
        if alongside or tick.manoeuvre == f"changing lane {side.side}" or tick.navigation.in_junction:
            return LaneChoice(own, note, top_mps=0.0, blocker=other.actor)
        return LaneChoice(return_lane, note, side, blocker=other.actor)

    def _make_way(
        self, tick: Tick, own: Stretch, here: Sequence[Occupant], actors: Sequence[TrueActor]
    ) -> LaneChoice | None:
        if not (emergency := next(filter(_is_emergency, here), None)):
            return None
        why = "to let an emergency vehicle by"
        options = [
            self._move(tick, own, side, lane, occupants(lane, actors), why, URGENT_UNSEEN_S)
            for side, lane in self._neighbours(tick, own)
            if not lane.tracks[0].backwards
        ]
        return _first_ready(options, emergency.actor)

    def _overtake(
        self, tick: Tick, own: Stretch, obstacles: Sequence[Occupant], actors: Sequence[TrueActor]
    ) -> LaneChoice | None:
        if not obstacles or obstacles[0].gap_m > _pull_out_m(tick) or obstacles[0].ahead_m < 0:
            return None
        last, turns = obstacles[-1], tick.navigation.turn not in (None, Direction.STRAIGHT)
        needed_m = (
            passing(last, tick.ego)[1] if turns and last.speed_mps > MOVING_MPS else obstacles[0].ahead_m
        )
        if self._lane_sequence.junction_m(own) < needed_m:
            return None  # Another lane may lead elsewhere.
        why = f"to pass a {obstacles[0].actor.label}"
        options, oncoming = [], []
        for side, lane in self._neighbours(tick, own):
            there = occupants(lane, actors)
            if (others := obstacles_ahead(there)) and others[0].ahead_m < obstacles[-1].ahead_m + WORTH_IT_M:
                continue
            if any(_stands_at(other, obstacles[0]) for other in there):
                continue
            if lane.tracks[0].backwards:
                oncoming.append(self._pass_against_traffic(tick, own, side, lane, there, obstacles))
            else:
                # The obstacle slows the ego soon enough.
                options.append(replace(self._move(tick, own, side, lane, there, why), top_mps=math.inf))
        return _first_ready(options or oncoming, obstacles[0].actor)

    def _pass_against_traffic(
        self,
        tick: Tick,
        own: Stretch,
        side: Direction,
        lane: Stretch,
        there: Sequence[Occupant],
        obstacles: Sequence[Occupant],
    ) -> LaneChoice:
        why = f"to pass a {obstacles[0].actor.label} by the oncoming lane"
        if tick.time_s - self._held_up_since_s < LOOK_S:
            return LaneChoice(own, f"watching for a chance {why}", waits=True)
        last = obstacles[-1]
        moves = last.speed_mps > MOVING_MPS
        if moves and self._lane_sequence.junction_m(own) < passing(last, tick.ego)[1] + WORTH_IT_M:
            return LaneChoice(own, f"a junction is too near {why}")
        if other := _oncoming(there, last, tick, 1.0 if moves else self._margins.oncoming_share):
            note = f"waiting {why}, as a {other.actor.label} is coming"
            return LaneChoice(own, note, waits=True, blocker=other.actor)
        return self._move(tick, own, side, lane, there, why)

    def _keep_off(
        self, tick: Tick, own: Stretch, here: Sequence[Occupant], actors: Sequence[TrueActor]
    ) -> LaneChoice | None:
        """Keeps to the far edge of the lane, or beyond it, while oncoming cars reach into the lane."""
        if own.tracks[0].backwards or not (invader := next(filter(_invades, here), None)):
            return None
        if self._lane_sequence.junction_m(own) <= JUNCTION_REACH_M:
            return None  # The token or the next lane may lead elsewhere, so it gives way by its speed alone.
        side = Direction.RIGHT if invader.left_m > 0 else Direction.LEFT
        why = f"to make room for an oncoming {invader.actor.label}"
        if not changes_lane(tick, self._lanes, side) and not (self._edge and tick.manoeuvre == "none"):
            return None
        if lane := self._lane_sequence.beside(own, side, tick):
            return self._move(tick, own, side, lane, occupants(lane, actors), why)
        return LaneChoice(own, f"keeping {side.side} {why}", edge=side)

    def _follow_route(self, tick: Tick, own: Stretch, actors: Sequence[TrueActor]) -> LaneChoice:
        count = abs(tick.navigation.lanes_left_of_route)
        choice, exit_m = LaneChoice(own), self._lane_sequence.missed_exit_m(own)
        if (side := lane_change(tick, self._lanes)) and (lane := self._lane_sequence.beside(own, side, tick)):
            there = not_yet_passed(occupants(lane, actors), tick.ego.speed_mps)
            obstacles = obstacles_ahead(there)
            if obstacles and obstacles[0].gap_m < _pull_out_m(tick) + WORTH_IT_M:
                return LaneChoice(own, f"passing a {obstacles[0].actor.label}", passes=obstacles[0].actor)
            if any(map(_is_emergency, there)):
                return LaneChoice(own, "keeping out of an emergency vehicle's way")
            if any(map(_invades, there)):
                self._invaded_until_s = tick.time_s + NEXT_INVADER_S
            if tick.time_s < self._invaded_until_s:
                return LaneChoice(own, "keeping out of the way of oncoming traffic")
            choice = self._move(tick, own, side, lane, there, "to follow the route")
            if choice.waits:
                choice = replace(choice, last_chance_m=exit_m - ROOM_PER_CHANGE_M * count)
        elif exit_m < math.inf and tick.manoeuvre == "none":
            # Navigation asks for the change late, and there may be no gap then.
            room_m = max(exit_m - ROOM_PER_CHANGE_M, 0.0)
            choice = replace(choice, top_mps=math.sqrt(DROP_BACK_MPS**2 + 2 * DECEL_MPS2 * room_m))
        if count > 1 and tick.navigation.turn_in_m is not None:
            in_time_mps = max(tick.navigation.turn_in_m / (count * TIME_PER_CHANGE_S), DROP_BACK_MPS)
            if in_time_mps < min(choice.top_mps, tick.ego.speed_limit_mps):
                note = choice.note or f"{count} lanes are to be crossed before the junction"
                choice = replace(choice, top_mps=in_time_mps, note=note)
        return choice

    def _move(
        self,
        tick: Tick,
        own: Stretch,
        side: Direction,
        lane: Stretch,
        there: Sequence[Occupant],
        why: str,
        unseen_s: float | None = None,
    ) -> LaneChoice:
        other = in_the_way(
            there, tick.ego.speed_mps, unseen_s or self._margins.unseen_s, self._predictor.adapts
        )
        if other is None:
            return LaneChoice(lane, f"moving {side.side} {why}", side)
        if self._lanes.lanes[own.tracks[0].lane_id].parking:
            top_mps = 0.0
        elif own.tracks[0].backwards:
            top_mps = math.inf
        else:
            top_mps = max(other.speed_mps - DROP_BACK_MPS, CRAWL_MPS)
            if other.ahead_m < 0 and other.speed_mps < tick.ego.speed_mps - 1:
                top_mps = math.inf  # It is being left behind.
        note = f"waiting to move {side.side} {why}, as {_no_room(other)}"
        return LaneChoice(own, note, waits=True, keeps_room=True, top_mps=top_mps, blocker=other.actor)

    def _neighbours(self, tick: Tick, own: Stretch) -> list[tuple[Direction, Stretch]]:
        """The driving lanes that a turn token would take the car to now."""
        found = []
        for side in (Direction.LEFT, Direction.RIGHT):
            if changes_lane(tick, self._lanes, side) and (
                stretch := self._lane_sequence.beside(own, side, tick)
            ):
                lane = self._lanes.lanes[stretch.tracks[0].lane_id]
                goes_on = stretch.path.length_m - stretch.along_m > 2 * PULL_OUT_M
                if goes_on and not lane.parking and lane.width_m > NARROWEST_M:
                    found.append((side, stretch))
        return found

    def _return_lane(self, tick: Tick, oncoming: Stretch) -> tuple[Direction, Stretch] | None:
        for side in (Direction.RIGHT, Direction.LEFT):
            if (lane := self._lane_sequence.beside(oncoming, side, tick)) and not lane.tracks[0].backwards:
                return side, lane
        return None

    def _with_way_back(self, tick: Tick, choice: LaneChoice, actors: Sequence[TrueActor]) -> LaneChoice:
        if not (found := self._return_lane(tick, choice.stretch)):
            return choice
        return_lane, after_m = found[1], 0.0
        if obstacles := obstacles_ahead(occupants(return_lane, actors)):
            last = obstacles[-1]
            after_m = last.ahead_m + last.reach_m + last.speed_mps * (passing(last, tick.ego)[0] - RETURN_S)
        back_left_m, hurries = choice.stretch.left_m - return_lane.left_m, bool(obstacles and choice.top_mps)
        return replace(choice, back_after_m=after_m, back_left_m=back_left_m, hurries=hurries)


def _first_ready(options: Sequence[LaneChoice], passes: TrueActor) -> LaneChoice | None:
    return replace(min(options, key=lambda choice: choice.waits), passes=passes) if options else None


def _oncoming(lane: Sequence[Occupant], last: Occupant, tick: Tick, share: float) -> Occupant | None:
    """Returns an actor that, at `share` of its speed, would meet the ego before it has passed `last` and is
    back.
    """
    time_s, length_m = passing(last, tick.ego)
    for other in lane:
        # One that stands may set off at any moment.
        its_mps = share * max(-other.speed_mps, tick.ego.speed_limit_mps)
        if other.ahead_m > 0 and other.gap_m < length_m + its_mps * time_s:
            return other
    return None


def _stands_at(other: Occupant, obstacle: Occupant) -> bool:
    """Whether it is parked against the obstacle, as a car is against its open door."""
    is_near = math.dist(other.actor.centre_m[:2], obstacle.actor.centre_m[:2]) < HALF_LENGTH_M
    return is_near and abs(other.speed_mps) < MOVING_MPS


def _pull_out_m(tick: Tick) -> float:
    return PULL_OUT_M + PULL_OUT_S * tick.ego.speed_mps


def _is_emergency(other: Occupant) -> bool:
    return other.actor.beacons and other.speed_mps > MOVING_MPS and -BEACONS_M < other.ahead_m < 0


def _invades(other: Occupant) -> bool:
    """Whether it comes the other way, partly in this lane."""
    is_oncoming = other.alignment < -0.95 and abs(other.left_m) > HALF_WIDTH_M
    return is_oncoming and -other.reach_m < other.ahead_m < INVADER_M


def _no_room(other: Occupant) -> str:
    return f"a {other.actor.label} leaves no room in the next lane"
