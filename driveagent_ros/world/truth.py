"""Reads the simulator's ground truth: every nearby actor and every light."""

from collections.abc import Iterator
from typing import Any

import carla

from driveagent_ros.core import frames
from driveagent_ros.core.messages import Tick, TrueActor, Truth
from driveagent_ros.world.signals import Signals

RANGE_M = 100.0
PLATE_RADIUS_M = 0.6
BODIES = ("vehicle.*", "walker.*", "static.prop.*")
LIGHT_STATES: dict[Any, Any] = {
    carla.TrafficLightState.Red: "red",
    carla.TrafficLightState.Yellow: "yellow",
    carla.TrafficLightState.Green: "green",
}


def read_truth(
    world: carla.World, ego: carla.Actor, signals: Signals, tick: Tick, with_signals: bool = False
) -> Truth:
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
        signals=tuple(_signal_boxes(world, signals, here)) if with_signals else (),
    )


def _sign_boxes(world: carla.World, sign: carla.Location) -> list[carla.BoundingBox]:
    """The box of a sign's plate, which may stand metres from where the map puts the sign's actor."""
    posts = world.get_level_bbs(carla.CityObjectLabel.TrafficSigns)
    if not (post := min(posts, key=lambda post: post.location.distance(sign), default=None)):
        return []
    middle = post.location + carla.Location(z=post.extent.z - PLATE_RADIUS_M)
    return [carla.BoundingBox(middle, carla.Vector3D(*[PLATE_RADIUS_M] * 3))]


def _signal_boxes(world: carla.World, signals: Signals, here: carla.Location) -> Iterator[TrueActor]:
    for label, kind in (("traffic light", signals.lights), ("stop sign", signals.stop_signs)):
        for signal in kind:
            if signal.location.distance(here) > RANGE_M:
                continue
            is_light = kind is signals.lights
            for box in signal.actor.get_light_boxes() if is_light else _sign_boxes(world, signal.location):
                reach_m = max(box.extent.x, box.extent.y)
                yield TrueActor(
                    id=signal.actor.id,
                    label=label,
                    centre_m=frames.vector_from_carla(box.location),
                    yaw_rad=0.0,
                    half_extent_m=(reach_m, reach_m, box.extent.z),
                    velocity_mps=(0.0, 0.0, 0.0),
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
