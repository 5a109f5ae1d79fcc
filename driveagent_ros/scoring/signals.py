"""Red lights and stop signs."""

from collections.abc import Sequence

import carla
from shapely import LineString

from driveagent_ros.core.vehicle import HALF_LENGTH_M
from driveagent_ros.scoring.infractions import Infraction, Sample, place
from driveagent_ros.scoring.progress import STANDING_MPS
from driveagent_ros.world.signals import Signal


class RedLights:
    """The car's tail, not its nose, must not cross the line on red."""

    RANGE_M = 15.0
    LINE_HALF_WIDTHS = 0.6

    def __init__(self, roads: carla.Map, lights: Sequence[Signal]) -> None:
        self._roads = roads
        self._lights = lights
        self._last_run: Signal | None = None

    def update(self, sample: Sample) -> Infraction | None:
        for light in self._lights:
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
        tail = [ego.location - carla.Location(heading * m) for m in (0.8 * HALF_LENGTH_M, HALF_LENGTH_M + 1)]
        lane = self._roads.get_waypoint(tail[1])
        if (lane.road_id, lane.lane_id) != (line.road_id, line.lane_id):
            return False
        half = carla.Location(line.transform.get_right_vector() * (self.LINE_HALF_WIDTHS * line.lane_width))
        ends = [line.transform.location - half, line.transform.location + half]
        crosses = LineString([(p.x, p.y) for p in tail]).intersects(LineString([(p.x, p.y) for p in ends]))
        return bool(crosses and heading.dot(line.transform.get_forward_vector()) > 0)


class StopSigns:
    """The car must stand still at some moment between entering a sign's zone and leaving it."""

    RANGE_M = 4.0
    STEP_M = 0.5
    BOX_SCALE = 1.2
    AGAINST = -0.17

    def __init__(self, roads: carla.Map, signs: Sequence[Signal]) -> None:
        self._roads = roads
        self._signs = signs
        self._armed: Signal | None = None
        self._stopped = False
        self._last_run: Signal | None = None

    def update(self, sample: Sample) -> Infraction | None:
        if not self._signs:
            return None
        lane = self._roads.get_waypoint(sample.location)
        sign = self._armed
        if sign is None:
            heading = sample.transform.get_forward_vector()
            if (
                min(heading.dot(sample.velocity), heading.dot(lane.transform.get_forward_vector()))
                >= self.AGAINST
            ):
                self._armed = next((sign for sign in self._signs if self._in_zone(sign, lane)), None)
                self._stopped = False
            return None
        self._stopped |= sample.speed_mps < STANDING_MPS
        if self._in_zone(sign, lane):
            return None
        self._armed = None
        if self._stopped or sign is self._last_run:
            return None
        self._last_run = sign
        message = f"Agent ran a stop with id={sign.actor.id} at {place(sign.location)}"
        return Infraction("stop_infraction", message, sample.frame)

    def _in_zone(self, sign: Signal, lane: carla.Waypoint) -> bool:
        if sign.trigger_centre.distance(lane.transform.location) > self.RANGE_M:
            return False
        reach = sign.trigger_extent * self.BOX_SCALE
        for _ in range(int(self.RANGE_M / self.STEP_M) + 1):
            offset = lane.transform.location - sign.trigger_centre
            # As in ScenarioRunner, the box keeps to the world's axes whatever the sign's rotation.
            if abs(offset.x) < reach.x and abs(offset.y) < reach.y:
                return True
            lane = (lane.next(self.STEP_M) or [lane])[0]
        return False
