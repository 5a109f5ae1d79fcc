"""Red lights and stop signs."""

from collections.abc import Sequence

import carla
from shapely import LineString

from driveagent_ros.scoring.criteria.infractions import EgoSample, Infraction, place
from driveagent_ros.scoring.criteria.nearest_lanes import NearestLanes
from driveagent_ros.scoring.criteria.progress import STANDING_MPS
from driveagent_ros.scoring.rules import Criteria
from driveagent_ros.world.signals import Signal


class _NearbySignals:
    """A cache of the signals near the ego, which saves going through the whole town's at every tick."""

    MARGIN_M = 20.0

    def __init__(self, signals: Sequence[Signal], range_m: float) -> None:
        self._signals, self._range_m = signals, range_m
        self._listed_at: carla.Location | None = None
        self._listed: list[Signal] = []

    def of(self, here: carla.Location) -> list[Signal]:
        """All the signals whose triggers are in range, and some more, in the order given."""
        if self._listed_at is None or here.distance(self._listed_at) > self.MARGIN_M / 2:
            reach_m = self._range_m + self.MARGIN_M
            self._listed_at = carla.Location(here)
            self._listed = [each for each in self._signals if each.trigger_centre.distance(here) < reach_m]
        return self._listed


class RedLights:
    """The red light criterion: the car's tail, not its nose, must not cross the line on red."""

    RANGE_M = 15.0

    def __init__(
        self, roads: carla.Map, lights: Sequence[Signal], criteria: Criteria, half_length_m: float
    ) -> None:
        self._half_widths = criteria.stop_line_half_widths
        self._tail_m = 0.8 * half_length_m, half_length_m + 1
        self._roads = roads
        self._lights = _NearbySignals(lights, self.RANGE_M)
        self._last_run: Signal | None = None

    def update(self, sample: EgoSample) -> Infraction | None:
        for light in self._lights.of(sample.location):
            if (
                light is not self._last_run
                and light.trigger_centre.distance(sample.location) <= self.RANGE_M
                and light.actor.state == carla.TrafficLightState.Red
                and any(self._tail_crosses(sample.transform, line) for line in light.lines)
            ):
                self._last_run = light
                message = f"Agent ran a red light {light.actor.id} at {place(light.location)}"
                return Infraction("red_light", message, sample.frame)
        return None

    def _tail_crosses(self, ego: carla.Transform, line: carla.Waypoint) -> bool:
        heading = ego.get_forward_vector()
        tail = [ego.location - carla.Location(heading * m) for m in self._tail_m]
        lane = self._roads.get_waypoint(tail[1])
        if (lane.road_id, lane.lane_id) != (line.road_id, line.lane_id):
            return False
        half = carla.Location(line.transform.get_right_vector() * (self._half_widths * line.lane_width))
        ends = [line.transform.location - half, line.transform.location + half]
        crosses = LineString([(p.x, p.y) for p in tail]).intersects(LineString([(p.x, p.y) for p in ends]))
        return bool(crosses and heading.dot(line.transform.get_forward_vector()) > 0)


class StopSigns:
    """The stop sign criterion: the car must stand still at some moment within the sign's zone."""

    RANGE_M = 4.0
    STEP_M = 0.5
    BOX_SCALE = 1.2
    AGAINST = -0.17

    def __init__(self, lanes: NearestLanes, signs: Sequence[Signal]) -> None:
        self._lanes = lanes
        self._signs = _NearbySignals(signs, self.RANGE_M)
        self._armed: Signal | None = None
        self._stopped = False
        self._last_run: Signal | None = None

    def update(self, sample: EgoSample) -> Infraction | None:
        lane = self._lanes.driving(sample)
        sign = self._armed
        if sign is None:
            heading = sample.transform.get_forward_vector()
            if (
                min(heading.dot(sample.velocity), heading.dot(lane.transform.get_forward_vector()))
                >= self.AGAINST
            ):
                near = self._signs.of(lane.transform.location)
                self._armed = next((sign for sign in near if self._in_zone(sign, lane)), None)
                self._stopped = False
            return None
        self._stopped |= sample.speed_mps < STANDING_MPS
        if self._in_zone(sign, lane):
            return None
        self._armed = None
        if self._stopped or sign is self._last_run:
            return None
        self._last_run = sign
        return _ran(sign, sample)

    def _in_zone(self, sign: Signal, lane: carla.Waypoint) -> bool:
        if sign.trigger_centre.distance(lane.transform.location) > self.RANGE_M:
            return False
        reach = sign.trigger_extent * self.BOX_SCALE
        for _ in range(int(self.RANGE_M / self.STEP_M) + 1):
            if _in_box(lane.transform.location, sign.trigger_centre, reach):
                return True
            lane = (lane.next(self.STEP_M) or [lane])[0]
        return False


class StopSigns1:
    """Leaderboard 1.0's stop sign criterion.

    It takes a stop anywhere in the last 20 m, and charges only a car that passes the post.
    """

    RANGE_M = 50.0
    STEP_M = 1.0
    STEPS = 20

    def __init__(self, roads: carla.Map, signs: Sequence[Signal]) -> None:
        self._roads = roads
        self._signs = signs
        self._armed: Signal | None = None
        self._stopped = self._at_post = False

    def update(self, sample: EgoSample) -> Infraction | None:
        sign, here = self._armed, sample.location
        near = [
            each for each in ([sign] if sign else self._signs) if each.location.distance(here) <= self.RANGE_M
        ]
        way = self._way_ahead(here) if near else []
        ahead = [
            each for each in near if any(_in_box(p, each.trigger_centre, each.trigger_extent) for p in way)
        ]
        if sign is None:
            lane = self._roads.get_waypoint(here)
            if ahead and sample.transform.get_forward_vector().dot(lane.transform.get_forward_vector()) > 0:
                self._armed, self._stopped, self._at_post = ahead[0], False, False
            return None
        self._stopped |= sample.speed_mps < STANDING_MPS
        self._at_post |= _in_box(here, sign.location, sign.trigger_extent)
        if ahead:
            return None
        self._armed = None
        return _ran(sign, sample) if self._at_post and not self._stopped else None

    def _way_ahead(self, here: carla.Location) -> list[carla.Location]:
        way, lane = [here], self._roads.get_waypoint(here)
        while len(way) <= self.STEPS and (onward := lane.next(self.STEP_M)):
            lane = onward[0]
            way.append(lane.transform.location)
        return way


def _in_box(point: carla.Location, centre: carla.Location, extent: carla.Vector3D) -> bool:
    """Whether the point is in the box, which as in ScenarioRunner ignores the sign's rotation."""
    return bool(abs(point.x - centre.x) < extent.x and abs(point.y - centre.y) < extent.y)


def _ran(sign: Signal, sample: EgoSample) -> Infraction:
    message = f"Agent ran a stop with id={sign.actor.id} at {place(sign.location)}"
    return Infraction("stop_infraction", message, sample.frame)
