"""One episode: a town, its actors, and the step that moves them."""

import math
from collections.abc import Iterator
from typing import Any, cast

from driveagent_ros import __version__
from driveagent_ros.sim.actor_catalogue import MESH, MODELS, Model, mesh_model
from driveagent_ros.sim.actors import (
    ZERO,
    Actor,
    Body,
    FrictionTrigger,
    RpcError,
    Sign,
    Vehicle,
    Walker,
    WalkerControl,
)
from driveagent_ros.sim.blueprints import FRICTION_TRIGGER, OTHERS, STRING, check_attributes, colour, number
from driveagent_ros.sim.chassis import CM_PER_M, GRAVITY_MPS2
from driveagent_ros.sim.contacts import Collider, Contact, overlap
from driveagent_ros.sim.ground import Ground
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render_input import RenderScene, SceneActor, Weather
from driveagent_ros.sim.sensor_catalogue import SENSORS
from driveagent_ros.sim.static_world import StaticWorld
from driveagent_ros.sim.street_lamps import StreetLamps
from driveagent_ros.sim.traffic_rules import TrafficRules

STEP_DOWN_M = 0.2
BURIED_M = 3.0
# A navigation mesh is no further than this from the ground.
NAVIGATION_ERROR_M = 0.5
DEAD_WALKER_STAYS_S = 10.0
MESH_SCALES = (0.01, 100.0)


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
        self._triggers: list[FrictionTrigger] = []
        self._walked: dict[Walker, bool] = {}
        """The walkers that a client's navigation moves, and whether it has since the last step."""
        self._dead_until_s: dict[Actor, float] = {}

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
        texts = {name: text for name, _, text in attributes}
        actor: Actor
        if type_id in MODELS:
            actor = self._spawn_body(MODELS[type_id], common)
        elif type_id == MESH and texts.get("mesh_path"):
            actor = self._spawn_mesh(texts["mesh_path"], _numbers(MESH, texts), common)
        elif type_id == FRICTION_TRIGGER:
            actor = self._spawn_trigger(_numbers(FRICTION_TRIGGER, texts), common)
        elif type_id in SENSORS or type_id in OTHERS:
            actor = Actor(id=next(self._ids), **common)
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
        self._dead_until_s.pop(actor, None)
        if isinstance(actor, FrictionTrigger):
            self._triggers.remove(actor)
            self._apply_triggers()

    def place(self, actor: Actor, pose: Pose) -> None:
        """Moves an actor at once. The pose of an attached one is in its parent's frame."""
        actor.pose = actor.mount = pose
        if isinstance(actor, Sign):
            self.moved_signs.add(actor)
        elif actor.parent:
            self._attached[actor] = None

    def walk(self, walker: Walker, feet: Pose, speed_mps: float) -> None:
        """Puts a walker where the client's navigation has taken it."""
        if walker in self._dead_until_s:
            raise RpcError(f"the walker {walker.id} is dead")
        half_height_m, (x, y, _) = walker.half_extent_m[2], feet.axes()[0]
        walker.travelled_m += math.dist(walker.pose[:2], feet[:2])
        self.place(walker, feet._replace(z_m=feet.z_m + half_height_m))
        ground_m = self._ground(walker).height_at_m(feet.x_m, feet.y_m)
        if abs(ground_m - feet.z_m) < NAVIGATION_ERROR_M:
            self.place(walker, feet._replace(z_m=ground_m + half_height_m))
        walker.control = WalkerControl((x, y, 0.0), speed_mps)
        walker.velocity_mps = (x * speed_mps, y * speed_mps, 0.0)
        self._walked[walker] = True

    def kill(self, walker: Walker) -> None:
        """Stops a walker. As in CARLA, it is removed a while later."""
        walker.control = WalkerControl()
        self._dead_until_s.setdefault(walker, self.time_s + DEAD_WALKER_STAYS_S)

    def step(self, dt_s: float, active_within_m: float = math.inf, spectator_as_ego: bool = True) -> None:
        self.time_s += dt_s
        self.rules.cycles.advance(dt_s)
        if self._walked or self._dead_until_s:
            self._update_walkers()
        if self._triggers:
            self._apply_triggers()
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

    def _update_walkers(self) -> None:
        for walker, was_moved in self._walked.items():
            if not (was_moved or walker.physics):
                walker.velocity_mps = ZERO
        self._walked = {walker: False for walker, was_moved in self._walked.items() if was_moved}
        for dead in [dead for dead, until_s in self._dead_until_s.items() if until_s <= self.time_s]:
            self.destroy(dead)

    def _apply_triggers(self) -> None:
        """Gives each vehicle the friction of the newest trigger that it touches."""
        for body in self.bodies:
            if isinstance(body, Vehicle):
                touched = (each.friction for each in reversed(self._triggers) if overlap(body, each))
                body.set_road_friction(next(touched, None))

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

    def _spawn_trigger(self, numbers: dict[str, float], common: dict[str, Any]) -> FrictionTrigger:
        x_m, y_m, z_m = (numbers[f"extent_{axis}"] / CM_PER_M for axis in "xyz")
        trigger = FrictionTrigger(
            id=next(self._ids), friction=numbers["friction"], half_extent_m=(x_m, y_m, z_m), **common
        )
        self._triggers.append(trigger)
        return trigger

    def _spawn_mesh(self, mesh_path: str, numbers: dict[str, float], common: dict[str, Any]) -> Body:
        if not MESH_SCALES[0] <= numbers["scale"] <= MESH_SCALES[1]:
            raise RpcError("the attribute scale must be from {:g} to {:g}".format(*MESH_SCALES))
        body = self._spawn_body(mesh_model(mesh_path, numbers["scale"]), common)
        if numbers["mass"]:
            body.mass_kg, body.physics = max(numbers["mass"], 1e-3), True
        return body

    def _spawn_body(self, model: Model, common: dict[str, Any]) -> Body:
        kind = Vehicle if model.is_vehicle else Walker if model.is_walker else Body
        body = kind(
            id=0,
            model=model,
            mass_kg=model.mass_kg,
            box_centre_m=(0.0, 0.0, model.centre_z_m),
            half_extent_m=model.half_extent_m,
            tag=model.tag,
            physics=kind is not Body,
            **common,
        )
        if paint := body.attribute("color"):
            body.colour_rgb = colour(paint)
        if isinstance(body, Vehicle):
            body.is_control_sticky = body.attribute("sticky_control").lower() != "false"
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
        x_m, y_m, z_m, _, yaw_deg, _ = body.pose
        x_mps, y_mps, z_mps = body.velocity_mps
        if not body.gravity:
            if body.is_airborne:
                body.pose = body.pose._replace(z_m=z_m + z_mps * dt_s)
            return
        resting_z_m = ground.height_at_m(x_m, y_m) + body.half_extent_m[2] - body.box_centre_m[2]
        height_m = z_m - resting_z_m
        # An actor parked far under the road keeps falling, as it does in CARLA.
        if body.is_airborne:
            z_mps -= GRAVITY_MPS2 * dt_s
            body.is_airborne = z_mps > 0 or height_m + z_mps * dt_s > 0
            z_m, z_mps = (z_m + z_mps * dt_s, z_mps) if body.is_airborne else (resting_z_m, 0.0)
            body.pose = body.pose._replace(z_m=z_m)
        elif height_m > STEP_DOWN_M or height_m < -BURIED_M:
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
            body.yaw_rate_dps = body.spin_dps = 0.0
            body.is_airborne = False


def _numbers(type_id: str, texts: dict[str, str]) -> dict[str, float]:
    """The numbers among an actor's attributes, none of which may be negative."""
    defaults = {name: value for name, value in OTHERS[type_id].items() if isinstance(value, float)}
    numbers = {name: number(name, texts.get(name, str(value))) for name, value in defaults.items()}
    if negative := [name for name, value in numbers.items() if value < 0]:
        raise RpcError(f"the attribute {negative[0]} must not be negative")
    return numbers
