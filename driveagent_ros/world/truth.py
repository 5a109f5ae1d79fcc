"""Reads the simulator's ground truth: every nearby actor and every light."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import carla

from driveagent_ros.core import frames
from driveagent_ros.core.messages import Tick, TrueActor, Truth
from driveagent_ros.world.signals import Signals

RANGE_M = 100.0
PLATE_RADIUS_M = 0.6
BODIES = ("vehicle.", "walker.", "static.prop.")
LIGHT_STATES: dict[Any, Any] = {
    carla.TrafficLightState.Red: "red",
    carla.TrafficLightState.Yellow: "yellow",
    carla.TrafficLightState.Green: "green",
}


class _Body(NamedTuple):
    """What never changes about an actor."""

    actor: carla.Actor
    label: str
    box_centre: carla.Location
    half_extent_m: frames.Vec
    is_emergency: bool


class TruthReader:
    """Reads the truth around one ego. It asks the server about each actor only once."""

    def __init__(self, world: carla.World, ego: carla.Actor, signals: Signals) -> None:
        self._world, self._ego, self._signals = world, ego, signals
        self._present: set[int] = {ego.id}
        self._bodies: dict[int, _Body] = {}

    def read(self, tick: Tick, with_signals: bool = False) -> Truth:
        self._take_stock()
        here, signals, actors = self._ego.get_location(), self._signals, []
        for actor_id, body in sorted(self._bodies.items()):
            transform = body.actor.get_transform()
            if transform.location.distance(here) < RANGE_M:
                actors.append(
                    TrueActor(
                        id=actor_id,
                        label=body.label,
                        centre_m=frames.vector_from_carla(
                            transform.transform(carla.Location(body.box_centre))
                        ),
                        yaw_rad=frames.yaw_from_carla(transform.rotation.yaw),
                        half_extent_m=body.half_extent_m,
                        velocity_mps=frames.vector_from_carla(body.actor.get_velocity()),
                        beacons=body.is_emergency and _has_beacons_on(body.actor),
                    )
                )
        return Truth(
            episode=tick.episode,
            frame=tick.frame,
            stamp_ns=tick.stamp_ns,
            ego=tick.ego,
            actors=tuple(actors),
            lights={light.actor.id: LIGHT_STATES.get(light.actor.state, "off") for light in signals.lights},
            signals=tuple(_signal_boxes(self._world, signals, here)) if with_signals else (),
        )

    def _take_stock(self) -> None:
        before, self._present = self._present, {actor.id for actor in self._world.get_snapshot()}
        for actor_id in before - self._present:
            self._bodies.pop(actor_id, None)
        if new := sorted(self._present - before):
            for actor in self._world.get_actors(new):
                if actor.type_id.startswith(BODIES):
                    box = actor.bounding_box
                    self._bodies[actor.id] = _Body(
                        actor,
                        label_of(actor),
                        carla.Location(box.location),
                        (box.extent.x, box.extent.y, box.extent.z),
                        actor.attributes.get("special_type") == "emergency",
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
    return bool(actor.get_light_state() & carla.VehicleLightState.Special1)


def label_of(actor: carla.Actor) -> str:
    if actor.type_id.startswith("vehicle."):
        return str(actor.attributes.get("base_type", "").lower() or "car")
    if actor.type_id.startswith("walker."):
        return "pedestrian"
    return str(actor.type_id.removeprefix("static.prop."))
