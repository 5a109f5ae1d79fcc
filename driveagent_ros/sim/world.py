"""One episode: a town, its actors, and the step that moves them."""

import math
from collections.abc import Iterator
from typing import Any, cast

from driveagent_ros import __version__
from driveagent_ros.sim.actor_catalogue import MODELS
from driveagent_ros.sim.actors import ZERO, Actor, Body, RpcError, Sign, Vehicle, Walker
from driveagent_ros.sim.blueprints import SENSORS, STRING, check_attributes, colour
from driveagent_ros.sim.contacts import Collider, Contact
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render_input import RenderScene, SceneActor, Weather
from driveagent_ros.sim.static_world import StaticWorld
from driveagent_ros.sim.town import CAR_LANES, Ground
from driveagent_ros.sim.traffic_rules import TrafficRules

GRAVITY_MPS2 = 9.81
STEP_DOWN_M = 0.2
BURIED_M = 3.0
ON_LANE_M = 1.0


class World:
    def __init__(self, static_world: StaticWorld, ids: Iterator[int]) -> None:
        self.static_world = static_world
        self.town = static_world.town
        self.weather = Weather()
        self.time_s = 0.0
        self.contacts: list[Contact] = []
        self._ids = ids
        self._collider = Collider(static_world, self._is_on_lane)
        # The attribute lets a result name its simulator; the version call must say what CARLA says.
        maker = ["simulator", STRING, f"driveagent sim {__version__}"]
        self.spectator = Actor(id=next(self._ids), type_id="spectator", pose=Pose(z_m=50), attributes=[maker])
        self.rules = TrafficRules(self.town, self._ids)
        self.actors: dict[int, Actor] = {actor.id: actor for actor in [self.spectator, *self.rules.signs]}
        self.bodies: list[Body] = []
        self._ground_under: dict[Actor, Ground] = {}
        self._attached: list[Actor] = []

    def spawn(self, description: list[Any], pose: Pose, parent: Actor | None) -> Actor:
        uid, type_id, attributes = description
        check_attributes(attributes)
        common: dict[str, Any] = {
            "type_id": type_id,
            "uid": int(uid) & 0xFFFFFFFF,
            "attributes": attributes,
            "parent": parent,
            "mount": pose,
            "pose": parent.pose.compose(pose) if parent else pose,
        }
        if type_id in SENSORS:
            actor = Actor(id=next(self._ids), **common)
        elif type_id in MODELS:
            actor = self._spawn_body(common)
        else:
            raise RpcError(f"driveagent sim does not simulate {type_id!r}")
        self.actors[actor.id] = actor
        if parent:
            self._attached.append(actor)
        return actor

    def destroy(self, actor: Actor) -> None:
        if actor is self.spectator or isinstance(actor, Sign):
            raise RpcError(f"{actor.type_id} is part of the town")
        del self.actors[actor.id]
        self.bodies = [body for body in self.bodies if body is not actor]
        self._attached = [other for other in self._attached if other is not actor]
        self._ground_under.pop(actor, None)

    def step(self, dt_s: float) -> None:
        self.time_s += dt_s
        self.rules.cycles.advance(dt_s)
        moving = {body: body.velocity_mps for body in self.bodies if body.physics and body.parent is None}
        for body in moving:
            body.advance(dt_s)
        self.contacts = self._collider.resolve(self.bodies)
        for body in self.bodies:
            if body in moving or isinstance(body, Vehicle):
                self._follow_ground(body, dt_s)
        for body, (then_x, then_y, then_z) in moving.items():
            x, y, z = body.velocity_mps
            body.acceleration_mps2 = ((x - then_x) / dt_s, (y - then_y) / dt_s, (z - then_z) / dt_s)
        for actor in self._attached:
            actor.pose = cast(Actor, actor.parent).pose.compose(actor.mount)

    def viewpoints(self) -> list[Pose]:
        """Where a large town counts as loaded: around each ego, or with none, the spectator."""
        roles = ((body, body.attribute("role_name")) for body in self.bodies)
        egos = [body.pose for body, role in roles if "hero" in role or "ego_vehicle" in role]
        return egos or [self.spectator.pose]

    def scene(self) -> RenderScene:
        actors = tuple(
            SceneActor(
                b.id, b.model, b.pose, b.colour_rgb, b.lamps if isinstance(b, Vehicle) else 0, b.travelled_m
            )
            for b in self.bodies
        )
        lights = {signal_id: light.state for signal_id, light in self.rules.lights.items()}
        return RenderScene(self.time_s, self.weather, actors, lights)

    def _spawn_body(self, common: dict[str, Any]) -> Body:
        model = MODELS[common["type_id"]]
        kind = Vehicle if model.is_vehicle else Walker if model.is_walker else Body
        body = kind(
            id=0,
            model=model,
            box_centre_m=(0.0, 0.0, model.centre_z_m),
            half_extent_m=model.half_extent_m,
            tag=model.tag,
            physics=kind is not Body,
            **common,
        )
        if paint := body.attribute("color"):
            body.colour_rgb = colour(paint)
        # CARLA places a prop wherever it is told to.
        if body.physics and not self._collider.is_free(body, self.bodies):
            raise RpcError("Spawn failed because of collision at spawn position")
        body.id = next(self._ids)
        self.bodies.append(body)
        return body

    def _is_on_lane(self, body: Body) -> bool:
        """Whether the body was last seen along the middle of a lane, or a walker of a pavement."""
        ground = self._ground_under.get(body) or self.town.ground(body.pose.xyz_m)
        middle = ground.centre.location
        is_near = math.dist(ground.asked_at_m[:2], (middle.x, middle.y)) < ON_LANE_M
        return is_near and (isinstance(body, Walker) or ground.lane.lane_type in CAR_LANES)

    def _follow_ground(self, body: Body, dt_s: float) -> None:
        base_m = body.half_extent_m[2] - body.box_centre_m[2]
        x_m, y_m, z_m, _, yaw_deg, _ = body.pose
        # Searching the map is most of a step, and much of the traffic is standing.
        ground = self._ground_under.get(body)
        if ground is None or ground.asked_at_m != (x_m, y_m, z_m - base_m):
            ground = self._ground_under[body] = self.town.ground((x_m, y_m, z_m - base_m))
        if isinstance(body, Vehicle):
            self.rules.update_vehicle(body)
        if not (body.physics and body.gravity) or body.parent:
            return
        x_mps, y_mps, z_mps = body.velocity_mps
        height_m = z_m - base_m - ground.height_m
        # An actor parked far under the road keeps falling, as it does in CARLA.
        if height_m > STEP_DOWN_M or height_m < -BURIED_M:
            z_mps -= GRAVITY_MPS2 * dt_s
            fall_m = z_mps * dt_s if height_m < 0 else max(z_mps * dt_s, -height_m)
            body.pose = body.pose._replace(z_m=z_m + fall_m)
        else:
            pitch_rad = ground.slope_rad(yaw_deg) if isinstance(body, Vehicle) else 0.0
            body.pose = Pose(x_m, y_m, ground.height_m + base_m, math.degrees(pitch_rad), yaw_deg, 0.0)
            yaw_rad = math.radians(yaw_deg)
            z_mps = (x_mps * math.cos(yaw_rad) + y_mps * math.sin(yaw_rad)) * math.tan(pitch_rad)
        body.velocity_mps = (x_mps, y_mps, z_mps)

    @staticmethod
    def set_physics(body: Body, enabled: bool) -> None:
        body.physics = enabled
        if not enabled:
            body.velocity_mps = body.acceleration_mps2 = ZERO
            body.yaw_rate_dps = 0.0
