"""The actors that an episode has put into the world."""

import random
from functools import cached_property

import carla

from driveagent_ros.world.embedded_models import EMBEDDED_CHOICES
from driveagent_ros.world.traffic_manager import SharedTrafficManager

BODIES = ("vehicle.", "walker.", "static.")


class ActorPool:
    """Spawns and owns an episode's actors, so that all are gone when the episode ends."""

    def __init__(self, client: carla.Client, world: carla.World) -> None:
        self.client = client
        self.world = world
        self.library = world.get_blueprint_library()
        self.traffic_manager = SharedTrafficManager(client, world)
        self.actors: dict[int, carla.Actor] = {}
        self._put_at: dict[int, tuple[int, carla.Transform]] = {}

    def spawn(
        self,
        type_id: str,
        transform: carla.Transform,
        parent: carla.Actor | None = None,
        **attributes: object,
    ) -> carla.Actor | None:
        """Spawns an actor. Returns None when the spot is taken."""
        blueprint = self.library.find(type_id)
        for name, value in attributes.items():
            blueprint.set_attribute(name, str(value))
        actor = self.world.try_spawn_actor(blueprint, transform, attach_to=parent)
        if actor:
            self.actors[actor.id] = actor
            self._put_at[actor.id] = self.world.get_snapshot().frame, transform
        return actor

    def move(self, actor: carla.Actor, transform: carla.Transform) -> None:
        actor.set_transform(transform)
        self._put_at[actor.id] = self.world.get_snapshot().frame, transform

    def is_awaiting_tick(self, actor: carla.Actor) -> bool:
        """Whether the actor was spawned or moved since the last tick, so the client's state is stale."""
        if actor.id in self._put_at and self._put_at[actor.id][0] != self.world.get_snapshot().frame:
            del self._put_at[actor.id]
        return actor.id in self._put_at

    def has(self, actor: carla.Actor) -> bool:
        """Whether it is in the world."""
        return self._is_seen_alive(actor) or self.is_awaiting_tick(actor)

    def _is_seen_alive(self, actor: carla.Actor) -> bool:
        # For an actor that is not in the snapshot, `is_alive` and `destroy` read uninitialised memory.
        return bool(self.world.get_snapshot().has_actor(actor.id) and actor.is_alive)

    def pose(self, actor: carla.Actor) -> carla.Transform:
        """The actor's transform.

        Unlike `get_transform`, it is right as soon as the actor is spawned or moved.
        """
        return self._put_at[actor.id][1] if self.is_awaiting_tick(actor) else actor.get_transform()

    def type_ids(self, pattern: str, **attributes: str) -> list[str]:
        """The matching blueprint ids to choose from, sorted, since the library's own order is not repeatable.

        On the embedded simulator they are those of `EMBEDDED_CHOICES`, if any of them matches.
        """
        found = self.library.filter(pattern)
        for name, value in attributes.items():
            found = found.filter_by_attribute(name, value)
        type_ids = {blueprint.id for blueprint in found}
        return sorted((self._is_embedded and type_ids & EMBEDDED_CHOICES) or type_ids)

    @cached_property
    def _is_embedded(self) -> bool:
        return "simulator" in self.world.get_spectator().attributes

    @cached_property
    def models(self) -> frozenset[str]:
        """The server's vehicles, walkers and props."""
        return frozenset(blueprint.id for blueprint in self.library if blueprint.id.startswith(BODIES))

    def cars(self, **attributes: str) -> list[str]:
        """The models of ordinary traffic."""
        special = {*self.type_ids("vehicle.*", special_type="emergency")}
        special |= {*self.type_ids("vehicle.*", special_type="taxi")}
        # The embedded simulator draws the lights of every car.
        lights = {} if self._is_embedded else {"has_lights": "true"}
        cars = self.type_ids("vehicle.*", base_type="car", **lights, **attributes)
        return [type_id for type_id in cars if type_id not in special]

    def paint(self, type_id: str, rng: random.Random) -> dict[str, str]:
        """The attributes that give this model one of its colours."""
        blueprint = self.library.find(type_id)
        if blueprint.has_attribute("color") and (
            paints := blueprint.get_attribute("color").recommended_values
        ):
            return {"color": rng.choice(paints)}
        return {}

    def remove(self, actor: carla.Actor) -> None:
        if self.actors.pop(actor.id, None):
            if self._is_seen_alive(actor):
                actor.destroy()
            elif self.is_awaiting_tick(actor):
                self.client.apply_batch_sync([carla.command.DestroyActor(actor.id)])
        self._put_at.pop(actor.id, None)

    def remove_with_sensors(self, actor: carla.Actor) -> None:
        for other in list(self.actors.values()):
            if other.parent and other.parent.id == actor.id:
                self.remove(other)
        self.remove(actor)

    def clear(self) -> None:
        self.client.apply_batch_sync(
            [carla.command.DestroyActor(actor_id) for actor_id in reversed(self.actors)]
        )
        self.actors.clear()


def lifted(transform: carla.Transform, height_m: float) -> carla.Transform:
    return carla.Transform(transform.location + carla.Location(z=height_m), transform.rotation)
