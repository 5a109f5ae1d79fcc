"""Reads what no sensor would give: every nearby actor and every light."""

from typing import Any

import carla

from driveagent_ros.core import frames
from driveagent_ros.core.messages import Tick, TrueActor, Truth
from driveagent_ros.world.signals import Signals

RANGE_M = 100.0
BODIES = ("vehicle.*", "walker.*", "static.prop.*")
LIGHT_STATES: dict[Any, Any] = {
    carla.TrafficLightState.Red: "red",
    carla.TrafficLightState.Yellow: "yellow",
    carla.TrafficLightState.Green: "green",
}


def read_truth(world: carla.World, ego: carla.Actor, signals: Signals, tick: Tick) -> Truth:
    here = ego.get_location()
    actors = []
    # Most actors are signs and lights, and the client builds only those that a filter lets through.
    everyone = world.get_actors()
    bodies = [actor for kind in BODIES for actor in everyone.filter(kind)]
    for actor in sorted(bodies, key=lambda actor: actor.id):
        if actor.id != ego.id and actor.get_location().distance(here) < RANGE_M:
            transform, box = actor.get_transform(), actor.bounding_box
            actors.append(
                TrueActor(
                    id=actor.id,
                    label=_label(actor),
                    centre_m=frames.vector_from_carla(transform.transform(carla.Location(box.location))),
                    yaw_rad=frames.yaw_from_carla(transform.rotation.yaw),
                    half_extent_m=(box.extent.x, box.extent.y, box.extent.z),
                    velocity_mps=frames.vector_from_carla(actor.get_velocity()),
                    beacons=_has_beacons_on(actor),
                )
            )
    return Truth(
        episode=tick.episode,
        frame=tick.frame,
        stamp_ns=tick.stamp_ns,
        ego=tick.ego,
        actors=tuple(actors),
        lights={light.actor.id: LIGHT_STATES.get(light.actor.state, "off") for light in signals.lights},
    )


def _has_beacons_on(actor: carla.Actor) -> bool:
    is_emergency = actor.attributes.get("special_type") == "emergency"
    return is_emergency and bool(actor.get_light_state() & carla.VehicleLightState.Special1)


def _label(actor: carla.Actor) -> str:
    if actor.type_id.startswith("vehicle."):
        return str(actor.attributes.get("base_type", "").lower() or "car")
    if actor.type_id.startswith("walker."):
        return "pedestrian"
    return str(actor.type_id.removeprefix("static.prop."))
