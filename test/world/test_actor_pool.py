"""That the pool knows which actors are in the world, whatever the client says of those it has not seen."""

import carla
import pytest

from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.connection import CarlaConnection

CAR = "vehicle.audi.tt"


@pytest.fixture(params=[True, False], ids=["unseen is alive", "unseen is dead"])
def actor_pool(request, simulator, monkeypatch):
    """Of an actor that is not in its snapshot, the client reads undefined memory. This sets the value."""
    server = CarlaConnection(simulator, None)
    world = server.open_town("Gridford")
    is_alive, destroy = carla.Actor.is_alive.fget, carla.Actor.destroy

    def seems_alive(actor):
        return is_alive(actor) if world.get_snapshot().has_actor(actor.id) else request.param

    monkeypatch.setattr(carla.Actor, "is_alive", property(seems_alive))
    monkeypatch.setattr(carla.Actor, "destroy", lambda actor: seems_alive(actor) and destroy(actor))
    yield ActorPool(server.client, world)
    server.release()


@pytest.mark.parametrize("ticks", [0, 1])
def test_a_removed_actor_is_gone(actor_pool, ticks):
    world = actor_pool.world
    car = actor_pool.spawn(CAR, world.get_map().get_spawn_points()[0])
    for _ in range(ticks):
        world.tick()
    assert actor_pool.has(car)
    actor_pool.remove(car)
    assert not actor_pool.has(car)
    world.tick()
    assert not world.get_actors().filter(CAR)


def test_an_actor_that_another_has_destroyed_is_gone_after_a_tick(actor_pool):
    world = actor_pool.world
    car = actor_pool.spawn(CAR, world.get_map().get_spawn_points()[0])
    world.tick()
    actor_pool.client.apply_batch_sync([carla.command.DestroyActor(car.id)])
    world.tick()
    assert not actor_pool.has(car)
