"""The actors that an episode has put into the world."""

import carla


class Cast:
    """Owns them, so that all are gone when the episode ends."""

    def __init__(self, client: carla.Client, world: carla.World) -> None:
        self.client = client
        self.world = world
        self.library = world.get_blueprint_library()
        self.actors: dict[int, carla.Actor] = {}

    def spawn(
        self,
        type_id: str,
        transform: carla.Transform,
        parent: carla.Actor | None = None,
        **attributes: object,
    ) -> carla.Actor | None:
        """None when the spot is taken."""
        blueprint = self.library.find(type_id)
        for name, value in attributes.items():
            blueprint.set_attribute(name, str(value))
        actor = self.world.try_spawn_actor(blueprint, transform, attach_to=parent)
        if actor:
            self.actors[actor.id] = actor
        return actor

    def type_ids(self, pattern: str) -> list[str]:
        """Sorted, since the library's own order is not repeatable."""
        return sorted(blueprint.id for blueprint in self.library.filter(pattern))

    def remove(self, actor: carla.Actor) -> None:
        if self.actors.pop(actor.id, None):
            actor.destroy()

    def clear(self) -> None:
        self.client.apply_batch_sync(
            [carla.command.DestroyActor(actor_id) for actor_id in reversed(self.actors)]
        )
        self.actors.clear()


def lifted(transform: carla.Transform, height_m: float) -> carla.Transform:
    return carla.Transform(transform.location + carla.Location(z=height_m), transform.rotation)
