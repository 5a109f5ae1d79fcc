"""Spawns a rig's sensors on a car, so that they measure only the frames that are asked for."""

import difflib
from collections.abc import Mapping

import carla

from driveagent_ros.core import frames
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.rig import Camera, Sensor
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.sensor_group import SensorGroup

# The embedded simulator's sensors have this attribute, and with it measure only the frame after their
# transform is set. CARLA's measure every frame, and those that nobody reads are dropped here.
ON_DEMAND = "on_demand"
NUMBERS = {carla.ActorAttributeType.Int: int, carla.ActorAttributeType.Float: float}


class MountedSensors(SensorGroup):
    """Sensors on one car, under their role names."""

    def __init__(self, actor_pool: ActorPool, parent: carla.Actor, mounted: Mapping[str, Sensor]) -> None:
        self.mounted = mounted
        self._client, self._triggers, actors = actor_pool.client, {}, {}
        for name, sensor in mounted.items():
            blueprint, where = _blueprint(actor_pool, name, sensor), _transform(sensor)
            try:
                actors[name] = actor = actor_pool.world.spawn_actor(blueprint, where, parent)
            except RuntimeError as error:
                if "time-out" in str(error):
                    raise
                reason = str(error).removeprefix("spawn_actor_with_parent: ")
                raise InputError(f"The simulator refuses the rig's sensor {sensor.id}: {reason}.") from error
            actor_pool.actors[actor.id] = actor
            if blueprint.has_attribute(ON_DEMAND):
                self._triggers[name] = carla.command.ApplyTransform(actor.id, where)
        super().__init__(actors)

    def select_ids(self, ids: frozenset[str]) -> None:
        self.selected = tuple(name for name, sensor in self.mounted.items() if sensor.id in ids)

    def request(self) -> None:
        if triggers := [self._triggers[name] for name in self.selected if name in self._triggers]:
            self._client.apply_batch(triggers)


def _blueprint(actor_pool: ActorPool, name: str, sensor: Sensor) -> carla.ActorBlueprint:
    blueprint = actor_pool.library.find(sensor.type)
    attributes: dict[str, object] = {"role_name": name, **sensor.attributes}
    if isinstance(sensor, Camera):
        attributes |= {"image_size_x": sensor.width_px, "image_size_y": sensor.height_px}
        attributes["fov"] = sensor.horizontal_fov_deg
    if blueprint.has_attribute(ON_DEMAND):
        attributes[ON_DEMAND] = True
    for key, value in attributes.items():
        if not blueprint.has_attribute(key):
            known = [*(each.id for each in blueprint), "roll", "pitch", "yaw", "spawn_point"]
            hint = "".join(f" Is it {each}?" for each in difflib.get_close_matches(key, known, 1))
            raise InputError(f"The rig's sensor {sensor.id} has {key!r}, which {sensor.type} lacks.{hint}")
        try:
            # CARLA's client reads any word as the number zero.
            if blueprint.get_attribute(key).type in NUMBERS:
                NUMBERS[blueprint.get_attribute(key).type](str(value))
            blueprint.set_attribute(key, str(value))
        except (RuntimeError, ValueError) as error:
            raise InputError(f"The rig's sensor {sensor.id} cannot have {value!r} as its {key}.") from error
    return blueprint


def _transform(sensor: Sensor) -> carla.Transform:
    return carla.Transform(
        carla.Location(*frames.vector_to_carla(sensor.position_ego_m)),
        carla.Rotation(**frames.angles_to_carla(sensor.roll_pitch_yaw_rad)),
    )
