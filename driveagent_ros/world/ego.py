"""The car under test."""

import difflib
from typing import NamedTuple

import carla

from driveagent_ros.core import frames
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HERO, LINCOLN
from driveagent_ros.world.actor_pool import ActorPool


class CollisionEvent(NamedTuple):
    world_frame: int
    other_id: int
    other_type_id: str


def spawn_ego(
    actor_pool: ActorPool, start: carla.Transform, role: str = HERO, model: str = LINCOLN
) -> carla.Vehicle:
    """`model` may be a pattern, of which the first match is taken."""
    if not (matches := actor_pool.type_ids(model)):
        alike = difflib.get_close_matches(model, actor_pool.type_ids("vehicle.*"), 1)
        hint = "".join(f" Is it {each}?" for each in alike)
        raise InputError(f"The simulator has no {model!r}, which the rig asks for.{hint}")
    actor = actor_pool.spawn(matches[0], start, role_name=role)
    if actor is None:
        raise RunError(f"The ego cannot be placed at {start.location}: something is in the way.")
    return actor


def half_length_m(car: carla.Vehicle) -> float:
    return HALF_LENGTH_M if car.type_id == LINCOLN else float(car.bounding_box.extent.x)


class Ego:
    """The ego vehicle, with its collision sensor."""

    def __init__(
        self, actor_pool: ActorPool, start: carla.Transform, role: str = HERO, model: str = LINCOLN
    ) -> None:
        self.actor = actor = spawn_ego(actor_pool, start, role, model)
        self.collision_events: list[CollisionEvent] = []
        self._lamps = carla.VehicleLightState.NONE
        self._sensor = actor_pool.world.spawn_actor(
            actor_pool.library.find("sensor.other.collision"), carla.Transform(), actor
        )
        actor_pool.actors[self._sensor.id] = self._sensor
        self._sensor.listen(
            lambda hit: self.collision_events.append(
                CollisionEvent(hit.frame, hit.other_actor.id, hit.other_actor.type_id)
            )
        )

    def state(self) -> EgoState:
        transform = self.actor.get_transform()
        return EgoState(
            position_m=frames.vector_from_carla(transform.location),
            roll_pitch_yaw_rad=frames.angles_from_carla(transform.rotation),
            velocity_mps=frames.vector_from_carla(self.actor.get_velocity()),
            angular_velocity_rps=frames.rates_from_carla(self.actor.get_angular_velocity()),
            speed_limit_mps=self.actor.get_speed_limit() / 3.6,
        )

    def drive(self, control: carla.VehicleControl, is_dark: bool) -> None:
        self.actor.apply_control(control)
        lamps = carla.VehicleLightState.Brake if control.brake > 0 else carla.VehicleLightState.NONE
        if is_dark:
            lamps |= carla.VehicleLightState.Position | carla.VehicleLightState.LowBeam
        if lamps != self._lamps:
            self._lamps = lamps
            self.actor.set_light_state(carla.VehicleLightState(lamps))

    def close(self) -> None:
        self._sensor.stop()
