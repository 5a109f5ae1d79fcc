"""What a scenario can see and do, and the base of all scenarios."""

import bisect
import difflib
import fnmatch
import random
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import carla

from driveagent_ros.core.blueprint_sizes import SIZES_M
from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.behaviours import Behaviour
from driveagent_ros.scenarios.footprints import Footprints
from driveagent_ros.scenarios.held_lights import HeldLights
from driveagent_ros.scoring.criteria.exemptions import Exemptions
from driveagent_ros.scoring.criteria.progress import RouteCompletion
from driveagent_ros.world.actor_pool import BODIES, ActorPool, lifted
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.lane_paths import LanePath, reach
from driveagent_ros.world.stand_ins import stand_in_for
from driveagent_ros.world.traffic import Traffic
from driveagent_ros.world.traffic_orders import TrafficOrders

TIME_LIMIT_S = 240.0
ROOM_M = 7.0
NEAR_LANE_M = 10.0
HALF_CAR_M = 2.5
LIFTS_M = {"vehicle": 0.2, "walker": 1.2}


class CannotStage(Exception):
    """The town has no room for the scenario where the route puts it, or the server lacks what it needs."""


class Skipped(CannotStage):
    """The scenario does not fit its place on the route, so that an official run goes without it too."""


@dataclass
class Stage:
    """The parts of one ego's episode that its scenarios can see and change."""

    actor_pool: ActorPool
    roads: carla.Map
    ego: carla.Vehicle
    traffic: Traffic
    control: carla.VehicleControl
    """This tick's control, which a scenario may disturb before it is applied."""
    exemptions: Exemptions = field(default_factory=Exemptions)
    route_index: int = 0
    """The point of the dense route that the ego has come to."""
    commands: list[Any] = field(default_factory=list)
    """Commands of `carla.command`, sent in one batch when every scenario has had its turn."""
    held_lights: HeldLights = field(default_factory=HeldLights)

    @cached_property
    def footprints(self) -> Footprints:
        return Footprints(self.actor_pool)

    @property
    def dense_route(self) -> DenseRoute:
        return self.traffic.dense_route

    @property
    def finish_m(self) -> float:
        """The distance along the route at which it counts as complete, just before its last point."""
        length_m = self.dense_route.length_m
        return max(RouteCompletion.FINISH_PERCENT / 100 * length_m, length_m - RouteCompletion.FINISH_M)

    @property
    def ego_mps(self) -> float:
        return float(self.ego.get_velocity().length())


class Scenario:
    """The base class of all scenarios.

    `set_up` runs when the ego is near, and `play` from the trigger on. Then its actors are removed.
    """

    Parameters: ClassVar[type[Record]] = Record
    time_limit_s: ClassVar[float | None] = None
    """If set, playing for longer is an infraction, and standing still meanwhile does not end the route."""
    plays_with_traffic: ClassVar[bool] = False
    """Whether background cars can be its actors, so that `play` cannot be judged without them."""

    def __init__(
        self, stage: Stage, trigger: carla.Waypoint, route_index: int, parameters: Any, rng: random.Random
    ) -> None:
        self.stage = stage
        self.trigger = trigger
        self.route_index = route_index
        self.parameters = parameters
        self.chance = rng
        self.orders = TrafficOrders()
        """Requests to the background traffic, which hold from the trigger on."""
        self.undo = ExitStack()
        """Clean-up callbacks, which run when the scenario is over."""
        self.stand_ins: set[str] = set()
        """Notes, each of which says what the server or the town lacks and what is done in its place."""

    @classmethod
    def parameter_names(cls) -> set[str]:
        """The names of the parameters that this type reads."""
        return set(cls.Parameters.model_fields)

    def set_up(self) -> None:
        pass

    def play(self) -> Behaviour:
        yield from ()

    def distance_to_m(self, route_index: int) -> float:
        """The distance to drive from the trigger to that point of the dense route."""
        dense_route = self.stage.dense_route
        first = dense_route.transforms[self.route_index]
        trigger_m = first.get_forward_vector().dot(self.trigger.transform.location - first.location)
        return float(dense_route.forward_m[route_index] - dense_route.forward_m[self.route_index] - trigger_m)

    def require_before_finish(self, distance_m: float, what: str) -> None:
        """Raises `Skipped` if the drive ends before the ego's front is that far past the trigger."""
        along_m = self.stage.dense_route.along_m
        left_m = self.distance_to_m(min(bisect.bisect(along_m, self.stage.finish_m), len(along_m) - 1))
        if distance_m > left_m + HALF_CAR_M:
            raise Skipped(
                f"{what} would be beyond the end of the route, {distance_m:.0f} m past the trigger, "
                f"where the drive ends after {max(left_m, 0):.0f} m"
            )

    def lane_ahead(self, distance_m: float, start: carla.Waypoint | None = None) -> carla.Waypoint:
        """The waypoint that far from the trigger, going straightest at forks.

        A negative distance is behind.
        """
        if not (found := reach(start or self.trigger, distance_m)):
            raise CannotStage(f"the lane ends within {abs(distance_m):g} m")
        return found

    def close_lane(self, *paths: LanePath) -> None:
        """Keeps background cars off these stretches of the ego's road, and brings them back at the end."""
        self.orders.kept_clear += paths
        self.undo.callback(self.stage.traffic.refill_lanes)

    def lane_at(self, location: carla.Location, what: str, kind: str = "Driving") -> carla.Waypoint:
        lane = self.stage.roads.get_waypoint(location, lane_type=getattr(carla.LaneType, kind))
        if not lane or lane.transform.location.distance_2d(location) > NEAR_LANE_M:
            raise CannotStage(f"there is no {kind.lower()} lane within {NEAR_LANE_M:g} m of {what}")
        return lane

    def lane_beside(self, lane: carla.Waypoint, side: int) -> carla.Waypoint:
        """The neighbouring lane, on the right for a positive `side`."""
        if not (beside := lane.get_right_lane() if side > 0 else lane.get_left_lane()):
            raise CannotStage(f"there is no lane on the {'right' if side > 0 else 'left'}")
        return beside

    def try_spawn(self, models: str | Sequence[str], spot: carla.Transform) -> carla.Actor | None:
        """Spawns one of these models, or of those that match this pattern.

        Returns None if the spot is taken.
        """
        actor_pool = self.stage.actor_pool
        wanted = self.chance.choice(self._choices(models))
        type_id = self.model_for(wanted)
        kind = type_id.split(".")[0]
        spot = lifted(spot, LIFTS_M.get(kind, 0.0))
        attributes = actor_pool.paint(type_id, self.chance)
        # CARLA's walkers otherwise stand firm against a car.
        if actor_pool.library.find(type_id).has_attribute("is_invincible"):
            attributes["is_invincible"] = "false"
        actor = actor_pool.spawn(type_id, spot, None, role_name="scenario", **attributes)
        if actor:
            self.undo.callback(actor_pool.remove, actor)
            if kind == "static":
                actor.set_simulate_physics(False)
            if type_id != wanted:
                self.stand_ins.add(f"the simulator has no {wanted}, so {type_id} stands in")
        return actor

    def model_for(self, wanted: str) -> str:
        """That blueprint, or its stand-in where the server lacks it."""
        models = self.stage.actor_pool.models
        if wanted in models:
            return wanted
        if stand_in := stand_in_for(wanted, models):
            return stand_in
        if wanted in SIZES_M:
            raise CannotStage(f"the simulator has no {wanted}, and nothing of its kind")
        alike = difflib.get_close_matches(wanted.lower(), sorted({*models, *SIZES_M}), n=1)
        hint = f" (did you mean {alike[0]}?)" if alike else ""
        raise CannotStage(f"neither the simulator nor CARLA has a model {wanted!r}{hint}")

    def spawn_prop(self, model: str, spot: carla.Transform, what: str) -> carla.Actor:
        """Spawns an actor as `spawn` does, but leaves background traffic where it is."""
        if not (actor := self.try_spawn(model, spot)):
            raise CannotStage(f"there is no room for {what}")
        return actor

    def spawn(self, models: str | Sequence[str], spot: carla.Transform, what: str) -> carla.Actor:
        """Spawns an actor, removing background cars in its way.

        `what` names it if there is no room even so.
        """
        traffic = self.stage.traffic
        for car in traffic.cars:
            pose = self.stage.actor_pool.pose(car)
            offset = spot.location - pose.location
            if offset.length() < ROOM_M and abs(pose.get_right_vector().dot(offset)) < 2.5:
                traffic.remove(car)
        if not (actor := self.try_spawn(models, spot)):
            raise CannotStage(f"there is no room for {what}")
        return actor

    def park(
        self, spot: carla.Transform, models: str | Sequence[str] | None = None, lamps: int = 0
    ) -> carla.Vehicle:
        car = self.spawn(
            self.stage.actor_pool.cars() if models is None else models, spot, "a standing vehicle"
        )
        car.apply_control(carla.VehicleControl(hand_brake=True))
        car.set_light_state(carla.VehicleLightState(lamps))
        return car

    def _choices(self, models: str | Sequence[str]) -> Sequence[str]:
        if isinstance(models, str):
            served = [
                type_id for type_id in self.stage.actor_pool.type_ids(models) if type_id.startswith(BODIES)
            ]
            return served or fnmatch.filter(SIZES_M, models) or [models]
        if not models:
            raise CannotStage("the simulator has no model of the kind that it needs")
        return models


def aside(lane: carla.Waypoint, right_m: float, turn_deg: float = 0.0) -> carla.Transform:
    """A spot to the right of a lane's centre, turned to the right from its heading."""
    here = lane.transform
    location = here.location + carla.Location(here.get_right_vector() * right_m)
    if not turn_deg:
        return carla.Transform(location, here.rotation)
    return carla.Transform(location, carla.Rotation(yaw=here.rotation.yaw + turn_deg))
