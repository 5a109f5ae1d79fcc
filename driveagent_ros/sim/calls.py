"""The remote calls that are served. Each public method of `Calls` has CARLA's name for it."""

import contextlib
import math
from typing import Any, TypeVar

from driveagent_ros.sim import blueprints, chassis, physics_wire, wire
from driveagent_ros.sim.ackermann import AckermannCommand, AckermannGains
from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.actors import (
    Actor,
    Body,
    Light,
    RpcError,
    Vehicle,
    VehicleControl,
    Walker,
    WalkerControl,
)
from driveagent_ros.sim.doors import swing_door
from driveagent_ros.sim.ground import Ground
from driveagent_ros.sim.navigation import nav_file
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render_input import LightState, Weather
from driveagent_ros.sim.simulator import Simulator, WorldSettings
from driveagent_ros.sim.streams import EPISODE_STREAM

Wire = list[Any]
A = TypeVar("A", bound=Actor)

ANY_TAG = 255
TOP_GEAR = 6
SPRING_ARMS = (1, 2)
MAX_ACTORS = 2000

# A batch command's index picks its call; the fields are that call's arguments.
BATCH_CALLS = (  # noqa: SIM905
    "spawn_actor destroy_actor apply_control_to_vehicle apply_ackermann_control_to_vehicle "
    "apply_control_to_walker apply_physics_control set_actor_transform set_walker_state "
    "set_actor_target_velocity set_actor_target_angular_velocity add_actor_impulse add_actor_force "
    "add_actor_angular_impulse add_actor_torque set_actor_simulate_physics set_actor_enable_gravity "
    "set_actor_autopilot show_vehicle_debug_telemetry set_vehicle_light_state set_actor_location "
    "console_command set_traffic_light_state"
).split()


def unserved(name: str) -> RpcError:
    return RpcError(f"driveagent sim does not serve the call {name!r}")


class Calls:
    def __init__(self, simulator: Simulator, serves_navigation: bool = False) -> None:
        self._sim = simulator
        self._serves_navigation = serves_navigation

    def _actor(self, actor_id: int, kind: type[A]) -> A:
        actor = self._sim.world.actors.get(actor_id)
        if not isinstance(actor, kind):
            raise RpcError(f"there is no {kind.__name__.lower()} with id {actor_id}")
        return actor

    def _spawn(self, description: Wire, pose: Pose, parent: Actor | None) -> Wire:
        world = self._sim.world
        # The town's own actors, its signs and the spectator, do not count.
        if len(world.actors) - len(world.rules.signs) > MAX_ACTORS:
            raise RpcError(f"the world is at its limit of {MAX_ACTORS:,} spawned actors")
        return self._sim.describe(self._sim.spawn(description, pose, parent))

    # The episode

    def version(self) -> str:
        return self._sim.release.name

    def get_episode_info(self) -> Wire:
        return [self._sim.episode_id, [wire.token(EPISODE_STREAM, self._sim.stream_port)]]

    def get_sensor_token(self, stream_id: int) -> Wire:
        return [self._sim.subscribe(stream_id)]

    def get_episode_settings(self) -> WorldSettings:
        return self._sim.settings

    def set_episode_settings(self, fields: Wire) -> int:
        self._sim.settings = WorldSettings.of(fields)
        return self._sim.frame

    def tick_cue(self) -> int:
        self._sim.step()
        return self._sim.frame

    def get_weather_parameters(self) -> Weather:
        return self._sim.world.weather

    def set_weather_parameters(self, fields: Wire) -> None:
        self._sim.world.weather = Weather(*map(wire.number, fields))

    def query_lights_state(self, _client: str) -> Wire:
        return self._sim.world.street_lamps.states(self._sim.world.weather)

    def update_lights_state(self, _client: str, states: Wire, _is_last: bool) -> None:
        self._sim.world.street_lamps.update(states)

    def update_day_night_cycle(self, _client: str, active: bool) -> None:
        self._sim.world.street_lamps.follow_the_sun(active, self._sim.world.weather)

    # The town

    def get_available_maps(self) -> list[str]:
        return [f"/Game/Carla/Maps/{name}" for name in sorted(self._sim.towns)]

    def load_new_episode(self, name: str, reset_settings: bool, _layers: int) -> None:
        self._sim.request_town(name, reset_settings)

    def copy_opendrive_to_file(self, xodr: str, _mesh_parameters: Wire) -> None:
        self._sim.uploaded_xodr = str(xodr)

    def get_map_info(self) -> Wire:
        static_world = self._sim.world.static_world
        return [f"Carla/Maps/{static_world.town.name}", list(map(wire.transform, static_world.spawn_points))]

    def get_map_data(self) -> str:
        return self._sim.world.town.xodr

    def get_required_files(self, folder: str) -> list[str]:
        """Lists the navigation mesh alone. Every client asks for it at its first tick in a town."""
        is_served = folder == nav_file.FOLDER and self._serves_navigation
        return [name] if is_served and (name := nav_file.nav_file_name(self._sim.world.static_world)) else []

    def request_file(self, name: str) -> bytes:
        if name not in self.get_required_files(nav_file.FOLDER):
            raise RpcError(f"there is no file {name!r}")
        return nav_file.nav_file(self._sim.world.static_world)

    def project_point(self, origin: Wire, direction: Wire, reach_m: float) -> Wire:
        """Straight down it reads the map, so that scenarios find the ground without the town's meshes."""
        (x_m, y_m, z_m), (x, y, z) = wire.vec(origin), wire.vec(direction)
        if math.hypot(x, y) > 1e-6 or z >= 0:
            step_m = wire.number(reach_m) / (math.hypot(x, y, z) or math.inf)
            end_m = x_m + x * step_m, y_m + y * step_m, z_m + z * step_m
            found = self._sim.surroundings.surfaces_between((x_m, y_m, z_m), end_m, most=1)
            return [bool(found), found[0] if found else [end_m, Tag.NONE]]
        ground_m = Ground.under(self._sim.world.town.roads, (x_m, y_m, z_m)).height_m
        return [0 <= z_m - ground_m <= reach_m, [[x_m, y_m, ground_m], Tag.ROAD]]

    def cast_ray(self, start: Wire, end: Wire) -> Wire:
        return self._sim.surroundings.surfaces_between(wire.vec(start), wire.vec(end))

    def get_all_level_BBs(self, tag: int) -> Wire:
        boxes, world = [], self._sim.world
        for static_object in world.static_world.objects_around(world.viewpoints()):
            if tag in (static_object.tag, ANY_TAG):
                boxes.append(
                    wire.world_box(
                        static_object.pose,
                        (0, 0, static_object.half_extent_m[2]),
                        static_object.half_extent_m,
                    )
                )
        for body in self._sim.world.bodies:
            if tag in (body.tag, ANY_TAG):
                boxes.append(wire.world_box(body.pose, body.box_centre_m, body.half_extent_m))
        return boxes

    # Actors

    def get_actor_definitions(self) -> Wire:
        return [[*head, self._sim.release.to_client(own)] for *head, own in blueprints.definitions()]

    def get_spectator(self) -> Wire:
        return self._sim.describe(self._sim.world.spectator)

    def get_actors_by_id(self, ids: list[int]) -> Wire:
        actors = self._sim.world.actors
        return [self._sim.describe(actors[actor_id]) for actor_id in ids if actor_id in actors]

    def spawn_actor(self, description: Wire, transform: Wire) -> Wire:
        return self._spawn(description, wire.pose(transform), None)

    def spawn_actor_with_parent(
        self, description: Wire, transform: Wire, parent_id: int, attachment: int = 0, _socket: str = ""
    ) -> Wire:
        parent, mount = self._actor(parent_id, Actor), wire.pose(transform)
        if attachment in SPRING_ARMS:
            mount = mount.turned_to_origin()
        return self._spawn(description, mount, parent)

    def destroy_actor(self, actor_id: int) -> bool:
        self._sim.destroy(self._actor(actor_id, Actor))
        return True

    # The Traffic Manager makes the next two calls for actors just destroyed, and aborts on an error.

    def get_actor_bounding_box(self, actor_id: int) -> Wire:
        return wire.box(self._sim.world.actors.get(actor_id, self._sim.world.spectator))

    def set_actor_simulate_physics(self, actor_id: int, enabled: bool) -> None:
        if isinstance(body := self._sim.world.actors.get(actor_id), Body):
            self._sim.world.set_physics(body, enabled)

    def set_actor_collisions(self, actor_id: int, enabled: bool) -> None:
        self._actor(actor_id, Body).collides = enabled

    def set_actor_enable_gravity(self, actor_id: int, enabled: bool) -> None:
        self._actor(actor_id, Body).gravity = enabled

    def set_actor_transform(self, actor_id: int, transform: Wire) -> None:
        self._sim.world.place(self._actor(actor_id, Actor), wire.pose(transform))

    def set_actor_location(self, actor_id: int, location: Wire) -> None:
        actor = self._actor(actor_id, Actor)
        turn_deg = (actor.mount if actor.parent else actor.pose)[3:]
        self._sim.world.place(actor, Pose(*wire.vec(location), *turn_deg))

    def set_actor_target_velocity(self, actor_id: int, velocity: Wire) -> None:
        # As in CARLA, a vehicle without physics ignores it.
        if (body := self._actor(actor_id, Body)).physics or not isinstance(body, Vehicle):
            body.set_velocity(wire.vec(velocity))

    def set_actor_target_angular_velocity(self, actor_id: int, velocity: Wire) -> None:
        if (body := self._actor(actor_id, Body)).physics:
            body.spin_dps = wire.vec(velocity)[2]

    def add_actor_impulse(self, actor_id: int, impulse_ns: Wire) -> None:
        self._actor(actor_id, Body).push(wire.vec(impulse_ns))

    def add_actor_force(self, actor_id: int, force_n: Wire) -> None:
        """Applies the force for one step."""
        self.add_actor_impulse(actor_id, [part * self._sim.settings.step_s for part in wire.vec(force_n)])

    def add_actor_angular_impulse(self, actor_id: int, impulse: Wire) -> None:
        """CARLA hands it to Unreal unconverted, so it is in kg cm² degrees a second."""
        self._actor(actor_id, Body).twist(wire.vec([part / chassis.CM_PER_M**2 for part in impulse])[2])

    def add_actor_torque(self, actor_id: int, torque: Wire) -> None:
        """Applies the torque for one step."""
        self.add_actor_angular_impulse(actor_id, [part * self._sim.settings.step_s for part in torque])

    def enable_actor_constant_velocity(self, actor_id: int, velocity: Wire) -> None:
        self._actor(actor_id, Body).constant_velocity_mps = wire.vec(velocity)

    def disable_actor_constant_velocity(self, actor_id: int) -> None:
        self._actor(actor_id, Body).constant_velocity_mps = None

    def apply_control_to_walker(self, actor_id: int, control: Wire) -> None:
        direction, speed_mps, jump = control
        self._actor(actor_id, Walker).control = WalkerControl(
            wire.vec(direction), wire.number(speed_mps), bool(jump)
        )

    def set_walker_state(self, actor_id: int, transform: Wire, speed_mps: float) -> None:
        self._sim.world.walk(self._actor(actor_id, Walker), wire.pose(transform), wire.number(speed_mps))

    def set_actor_dead(self, actor_id: int) -> None:
        self._sim.world.kill(self._actor(actor_id, Walker))

    # Vehicles

    def apply_control_to_vehicle(self, actor_id: int, control: Wire) -> None:
        throttle, steer, brake, hand_brake, reverse, manual, gear = control
        flags = bool(hand_brake), bool(reverse), bool(manual)
        gear = max(-1, min(int(gear), TOP_GEAR)) if manual else -1 if reverse else 1
        pedals = wire.vec([throttle, steer, brake])
        vehicle = self._actor(actor_id, Vehicle)
        vehicle.control, vehicle.ackermann = VehicleControl(*pedals, *flags, gear), None

    def apply_ackermann_control_to_vehicle(self, actor_id: int, control: Wire) -> None:
        fields = control[: len(AckermannCommand._fields)]
        self._actor(actor_id, Vehicle).follow(AckermannCommand(*map(wire.number, fields)))

    def get_ackermann_controller_settings(self, actor_id: int) -> AckermannGains:
        return self._actor(actor_id, Vehicle).ackermann_gains

    def apply_ackermann_controller_settings(self, actor_id: int, gains: Wire) -> None:
        self._actor(actor_id, Vehicle).ackermann_gains = AckermannGains(*map(wire.number, gains))

    def get_physics_control(self, actor_id: int) -> Wire:
        vehicle = self._actor(actor_id, Vehicle)
        return vehicle.physics_control.to_wire(
            vehicle.pose, vehicle.centre_to_axle_m, vehicle.half_extent_m[1]
        )

    def apply_physics_control(self, actor_id: int, physics: Wire) -> None:
        self._actor(actor_id, Vehicle).set_physics_control(physics_wire.physics_control(physics))

    def get_wheel_steer_angle(self, actor_id: int, wheel: int) -> float:
        vehicle = self._actor(actor_id, Vehicle)
        angle_rad = vehicle.handling.wheel_angle_rad(vehicle.control.steer, vehicle.forward_mps)
        return math.degrees(angle_rad) if wheel in chassis.FRONT_WHEELS else 0.0

    def open_vehicle_door(self, actor_id: int, door: int) -> None:
        swing_door(self._actor(actor_id, Vehicle), door, opens=True)

    def close_vehicle_door(self, actor_id: int, door: int) -> None:
        swing_door(self._actor(actor_id, Vehicle), door, opens=False)

    def set_actor_autopilot(self, actor_id: int, _enabled: bool) -> None:
        """Only checks the id, as the client itself hands the vehicle to its Traffic Manager."""
        self._actor(actor_id, Vehicle)

    def get_vehicle_light_state(self, actor_id: int) -> Wire:
        return [self._actor(actor_id, Vehicle).lamps]

    def set_vehicle_light_state(self, actor_id: int, lamps: Wire | int) -> None:
        mask = lamps if isinstance(lamps, int) else int(lamps[0])
        self._actor(actor_id, Vehicle).lamps = mask & 0xFFFFFFFF

    def get_vehicle_light_states(self) -> Wire:
        return [[body.id, body.lamps] for body in self._sim.world.bodies if isinstance(body, Vehicle)]

    # Traffic lights

    def set_traffic_light_state(self, actor_id: int, state: int) -> None:
        self._actor(actor_id, Light).state = LightState(state)

    def set_traffic_light_green_time(self, actor_id: int, time_s: float) -> None:
        self._actor(actor_id, Light).green_s = wire.number(time_s)

    def set_traffic_light_yellow_time(self, actor_id: int, time_s: float) -> None:
        self._actor(actor_id, Light).yellow_s = wire.number(time_s)

    def set_traffic_light_red_time(self, actor_id: int, time_s: float) -> None:
        self._actor(actor_id, Light).red_s = wire.number(time_s)

    def freeze_all_traffic_lights(self, frozen: bool) -> None:
        self._sim.world.rules.cycles.frozen = bool(frozen)

    def reset_traffic_light_group(self, actor_id: int) -> None:
        self._sim.world.rules.group_of(self._actor(actor_id, Light)).reset()

    def reset_all_traffic_lights(self) -> None:
        self._sim.world.rules.cycles.reset()

    def get_group_traffic_lights(self, actor_id: int) -> list[int]:
        return [light.id for light in self._sim.world.rules.group_of(self._actor(actor_id, Light)).lights]

    def get_light_boxes(self, actor_id: int) -> Wire:
        # Imported here, as it brings in the rendering engine.
        from driveagent_ros.sim.render import lights

        signal = self._actor(actor_id, Light).signal
        half_extent_m = (lights.HEAD_DEPTH_M / 2, lights.LENS_RADIUS_M, 1.5 * lights.LENS_PITCH_M)
        heads = self._sim.world.static_world.heads(signal)
        return [wire.world_box(head, (0, 0, lights.HEAD_MIDDLE_M), half_extent_m) for head in heads]

    # Batches

    def apply_batch(self, commands: Wire, do_tick: bool) -> Wire:
        results: Wire = []
        for command in commands:
            try:
                results.append([[1, self._command(command, 0)]])
            except RpcError as error:
                results.append([[0, [str(error)]]])
        if do_tick:
            self._sim.step()
        return results

    def _command(self, command: Wire, spawned_id: int) -> int:
        [[index, fields]] = command
        name = BATCH_CALLS[index]
        if name == "spawn_actor":
            # 0.9.15 sends no attachment.
            description, transform, parent, *attachment, follow_ups = fields
            if parent[0]:
                actor_id, *_ = self.spawn_actor_with_parent(description, transform, parent[1], *attachment)
            else:
                actor_id, *_ = self.spawn_actor(description, transform)
            for follow_up in follow_ups:
                # Whatever becomes of these, the client must learn the id of the actor that now exists.
                with contextlib.suppress(RpcError):
                    self._command(follow_up, actor_id)
            return int(actor_id)
        if not hasattr(self, name):
            raise unserved(name)
        if name == "apply_control_to_vehicle" and math.isnan(fields[1][2]):
            fields[1][2] = 1.0  # The Traffic Manager's brake when its target speed is zero.
        actor_id = fields[0] or spawned_id
        getattr(self, name)(actor_id, *fields[1:])
        return int(actor_id)
