"""One episode: a town, its actors, and the step that moves them."""

import math
from collections.abc import Iterator
from typing import Any, cast

from driveagent_ros import __version__
from driveagent_ros.sim.actor_catalogue import MODELS
from driveagent_ros.sim.actors import ZERO, Actor, Body, RpcError, Sign, Vehicle, Walker
from driveagent_ros.sim.blueprints import STRING, check_attributes, colour
from driveagent_ros.sim.contacts import Collider, Contact
from driveagent_ros.sim.ground import Ground
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render_input import RenderScene, SceneActor, Weather
from driveagent_ros.sim.sensor_catalogue import SENSORS
from driveagent_ros.sim.static_world import StaticWorld
from driveagent_ros.sim.street_lamps import StreetLamps
from driveagent_ros.sim.traffic_rules import TrafficRules

GRAVITY_MPS2 = 9.81
STEP_DOWN_M = 0.2
BURIED_M = 3.0


class World:
    def __init__(self, static_world: StaticWorld, ids: Iterator[int]) -> None:
        self.static_world = static_world
        self.town = static_world.town
        self.weather = Weather()
        self.street_lamps = StreetLamps(static_world)
        self.time_s = 0.0
        self.contacts: list[Contact] = []
        self._ids = ids
        self._collider = Collider(static_world, self._is_on_lane)
        # The attribute lets a result name its simulator; the version call must say what CARLA says.
        maker = ["simulator", STRING, f"driveagent sim {__version__}"]
        self.spectator = Actor(id=next(self._ids), type_id="spectator", pose=Pose(z_m=50), attributes=[maker])
        self.rules = TrafficRules(self.town, self._ids)
        self.actors: dict[int, Actor] = {actor.id: actor for actor in [self.spectator, *self.rules.signs]}
        self.movable: dict[int, Actor] = {self.spectator.id: self.spectator}
        """Every actor but the lights and signs."""
        self.moved_signs: set[Sign] = set()
        self.bodies: list[Body] = []
        self.dormant: set[Body] = set()
        self._egos: list[Body] = []
        self._ground_under: dict[Actor, Ground] = {}
        self._attached: dict[Actor, Pose | None] = {}
        """Each attached actor, with the pose that its parent had when it last followed."""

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
        self.actors[actor.id] = self.movable[actor.id] = actor
        if parent:
            self._attached[actor] = None
        return actor

    def destroy(self, actor: Actor) -> None:
        if actor is self.spectator or isinstance(actor, Sign):
            raise RpcError(f"{actor.type_id} is part of the town")
        del self.actors[actor.id], self.movable[actor.id]
        self.bodies = [body for body in self.bodies if body is not actor]
        self._egos = [body for body in self._egos if body is not actor]
        self._attached.pop(actor, None)
        self._ground_under.pop(actor, None)

    def place(self, actor: Actor, pose: Pose) -> None:
        """Moves an actor at once. The pose of an attached one is in its parent's frame."""
        actor.pose = actor.mount = pose
        if isinstance(actor, Sign):
            self.moved_signs.add(actor)
        elif actor.parent:
            self._attached[actor] = None

    def step(self, dt_s: float, active_within_m: float = math.inf, spectator_as_ego: bool = True) -> None:
        self.time_s += dt_s
        self.rules.cycles.advance(dt_s)
        if self.town.is_large_map:
            self.dormant = self._far_from_egos(active_within_m, spectator_as_ego)
        awake = [body for body in self.bodies if body not in self.dormant] if self.dormant else self.bodies
        moving = {body: body.velocity_mps for body in awake if body.physics and body.parent is None}
        for body in moving:
            body.advance(dt_s)
        self.contacts = self._collider.resolve(awake)
        for body, (then_x, then_y, then_z) in moving.items():
            self._follow_ground(body, dt_s)
            x, y, z = body.velocity_mps
            body.acceleration_mps2 = ((x - then_x) / dt_s, (y - then_y) / dt_s, (z - then_z) / dt_s)
        for body in awake:
            if isinstance(body, Vehicle):
                self.rules.update_vehicle(body)
        for actor, followed in self._attached.items():
            if (pose := cast(Actor, actor.parent).pose) is not followed:
                actor.pose, self._attached[actor] = pose.compose(actor.mount), pose

    def viewpoints(self) -> list[Pose]:
        """Where a large town counts as loaded: around each ego, or with none, the spectator."""
        return [body.pose for body in self._egos] or [self.spectator.pose]

    def _far_from_egos(self, reach_m: float, spectator_as_ego: bool) -> set[Body]:
        """The bodies that CARLA would put to sleep in a large map, where it loads nothing but around egos."""
        far = self.bodies
        for viewpoint in self.viewpoints() if self._egos or spectator_as_ego else ():
            centre_m = viewpoint[:3]
            far = [body for body in far if math.dist(body.pose[:3], centre_m) > reach_m]
        return set(far)

    def scene(self) -> RenderScene:
        actors = tuple(
            SceneActor(
                b.id, b.model, b.pose, b.colour_rgb, b.lamps if isinstance(b, Vehicle) else 0, b.travelled_m
            )
            for b in self.bodies
        )
        lights = {signal_id: light.state for signal_id, light in self.rules.lights.items()}
        return RenderScene(self.time_s, self.weather, actors, lights, self.street_lamps.switches)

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
        if "hero" in (role := body.attribute("role_name")) or "ego_vehicle" in role:
            self._egos.append(body)
        return body

    def _ground(self, body: Body) -> Ground:
        x_m, y_m, z_m, _, _, _ = body.pose
        base_m = x_m, y_m, z_m - body.half_extent_m[2] + body.box_centre_m[2]
        ground = self._ground_under.get(body)
        if ground is None or not ground.holds_at(base_m):
            ground = Ground.under(self.town.roads, base_m)
            if body.id:  # One that is being spawned may yet be refused.
                self._ground_under[body] = ground
        return ground

    def _is_on_lane(self, body: Body) -> bool:
        """Whether the body was last seen along the middle of a lane, or a walker of a pavement."""
        ground = self._ground_under.get(body) or self._ground(body)
        return ground.is_mid_lane and (ground.is_for_cars or isinstance(body, Walker))

    def _follow_ground(self, body: Body, dt_s: float) -> None:
        ground = self._ground(body)
        if not body.gravity:
            return
        x_m, y_m, z_m, _, yaw_deg, _ = body.pose
        x_mps, y_mps, z_mps = body.velocity_mps
        resting_z_m = ground.height_at_m(x_m, y_m) + body.half_extent_m[2] - body.box_centre_m[2]
        height_m = z_m - resting_z_m
        # An actor parked far under the road keeps falling, as it does in CARLA.
        if height_m > STEP_DOWN_M or height_m < -BURIED_M:
            z_mps -= GRAVITY_MPS2 * dt_s
            fall_m = z_mps * dt_s if height_m < 0 else max(z_mps * dt_s, -height_m)
            body.pose = body.pose._replace(z_m=z_m + fall_m)
        else:
            (x_rise, y_rise), pitch_deg, z_mps = ground.rise_per_m, 0.0, 0.0
            if (x_rise or y_rise) and isinstance(body, Vehicle):
                yaw_rad = math.radians(yaw_deg)
                pitch_deg = math.degrees(math.atan(x_rise * math.cos(yaw_rad) + y_rise * math.sin(yaw_rad)))
                z_mps = x_rise * x_mps + y_rise * y_mps
            # A body that keeps its pose object is known not to have moved, which spares later work.
            if (resting := (x_m, y_m, resting_z_m, pitch_deg, yaw_deg, 0.0)) != body.pose:
                body.pose = Pose._make(resting)
        body.velocity_mps = (x_mps, y_mps, z_mps)

    @staticmethod
    def set_physics(body: Body, enabled: bool) -> None:
        body.physics = enabled
        if not enabled:
            body.velocity_mps = body.acceleration_mps2 = ZERO
            body.yaw_rate_dps = 0.0
