"""The direction tokens that follow navigation."""

from collections.abc import Sequence

from driveagent_ros.control.lateral import JUNCTION_REACH_M
from driveagent_ros.core.actions import Direction
from driveagent_ros.core.lanes import LaneMap, Track
from driveagent_ros.core.messages import EgoState, Tick

# Short of the controller's reach, beyond which the same token would change lane.
TURN_WITHIN_M = JUNCTION_REACH_M - 3
FORECAST_TURN_WITHIN_M = 15.0


def directions(
    tick: Tick, lanes: LaneMap, travelled_m: Sequence[float], side: Direction | None
) -> list[Direction]:
    """Returns a direction for each step, given how far the car will have gone by then, and the side to move
    over to now.
    """
    turn, turn_in_m = tick.navigation.turn, tick.navigation.turn_in_m
    tokens = [side or _turn_now(tick, lanes) or Direction.STRAIGHT]
    for gone_m in travelled_m[1:]:
        near = turn_in_m is not None and 0 < turn_in_m - gone_m < FORECAST_TURN_WITHIN_M
        tokens.append(turn if turn and near else Direction.STRAIGHT)
    return tokens


def _selects_exit(lanes: LaneMap, track: Track, along_m: float, side: Direction) -> bool:
    """Whether the controller would take this token for a turn, and not for a lane change."""
    ahead_m = lanes.line(track).length_m - along_m
    if ahead_m > JUNCTION_REACH_M + 3:
        return False
    if any(passage.direction == side for passage in lanes.passages(track)):
        return True
    onward = [
        t for t in lanes.following(track) if Direction.of_turn(lanes.line(t).turn_rad) == Direction.STRAIGHT
    ]
    return any(_selects_exit(lanes, following, -ahead_m, side) for following in onward)


def lane_change(tick: Tick, lanes: LaneMap) -> Direction | None:
    """The side to start moving over to now, if any."""
    navigation = tick.navigation
    if not navigation.lanes_left_of_route or _turn_now(tick, lanes):
        return None
    side = Direction.RIGHT if navigation.lanes_left_of_route > 0 else Direction.LEFT
    return side if changes_lane(tick, lanes, side) else None


def changes_lane(tick: Tick, lanes: LaneMap, side: Direction) -> bool:
    """Whether the controller would start a lane change on this token."""
    # The Straight during one change is what lets the next begin.
    if tick.manoeuvre != "none" or tick.navigation.in_junction:
        return False
    return not _selects_exit(lanes, *_place(tick.ego, lanes), side)


def _turn_now(tick: Tick, lanes: LaneMap) -> Direction | None:
    navigation = tick.navigation
    turn = navigation.turn if (navigation.turn_in_m or 0) <= TURN_WITHIN_M else None
    if turn is None or turn == Direction.STRAIGHT:
        return None
    if tick.manoeuvre.startswith("turning") and not navigation.in_junction:
        return None
    if navigation.in_junction:
        return turn
    # From another lane than the route's, the turn is as good if that lane has the exit too. From a lane that
    # lacks it, the token would change lane.
    is_settled = tick.manoeuvre == "none" or not navigation.lanes_left_of_route
    return turn if is_settled and _selects_exit(lanes, *_place(tick.ego, lanes), turn) else None


def _place(ego: EgoState, lanes: LaneMap) -> tuple[Track, float]:
    track = lanes.nearest(ego.position_m, ego.yaw_rad)
    return track, lanes.line(track).project(*ego.position_m[:2])[0]
