"""The embedded server's blueprint library, as the stock client sees it."""

import carla
import pytest
from carla import Location, Transform, command

from driveagent_ros.core.blueprint_sizes import SIZES_M
from driveagent_ros.world.actor_pool import ActorPool

from support.sim_client import sim as sim

PARKED_TESLA = "/Game/Carla/Static/Car/4Wheeled/ParkedVehicles/TeslaM3/SM_TeslaM3_parked.SM_TeslaM3_parked"


def size_m(actor):
    extent = actor.bounding_box.extent
    return [2 * extent.x, 2 * extent.y, 2 * extent.z]


def test_every_model_of_carlas_spawns_in_its_size(sim):
    library = sim.world.get_blueprint_library()
    spots = [sim.ahead(0, z_m=100 + 30 * number) for number in range(len(SIZES_M))]
    spawned = sim.client.apply_batch_sync(
        list(map(command.SpawnActor, map(library.find, SIZES_M), spots)), True
    )
    assert [response.error for response in spawned] == [""] * (41 + 52 + 98)
    for actor in sim.world.get_actors([response.actor_id for response in spawned]):
        (*footprint_m, height_m), (*carlas_m, carlas_height_m) = size_m(actor), SIZES_M[actor.type_id]
        if actor.type_id in ("static.prop.busstoplb", "static.prop.vendingmachine"):
            footprint_m.reverse()
        assert footprint_m == pytest.approx(carlas_m, abs=0.07), actor.type_id
        assert height_m == pytest.approx(carlas_height_m, abs=0.18), actor.type_id


@pytest.mark.parametrize(
    ("type_id", "expected"),
    [
        ("vehicle.toyota.prius", {"base_type": "car", "special_type": "electric", "generation": "1"}),
        ("vehicle.ford.crown", {"special_type": "taxi", "has_dynamic_doors": "true", "generation": "2"}),
        ("vehicle.mitsubishi.fusorosa", {"base_type": "bus", "number_of_wheels": "4"}),
        ("vehicle.vespa.zx125", {"base_type": "motorcycle", "number_of_wheels": "2", "has_lights": "false"}),
        ("walker.pedestrian.0014", {"age": "child", "generation": "1", "is_invincible": "true"}),
        ("walker.pedestrian.0015", {"age": "adult", "generation": "2", "role_name": "pedestrian"}),
        ("static.prop.colacan", {"size": "tiny"}),
        ("util.actor.empty", {"role_name": "default"}),
        ("static.trigger.friction", {"friction": "3.5"}),
    ],
)
def test_an_actor_has_carlas_attributes(sim, type_id, expected):
    assert expected.items() <= sim.spawn(type_id, sim.ahead(0, z_m=1)).attributes.items()


def test_a_mesh_is_a_parked_car_that_can_be_hit_or_else_a_crate(sim):
    parked = sim.spawn("static.prop.mesh", sim.ahead(10), mesh_path=PARKED_TESLA, scale=0.9)
    assert size_m(parked) == pytest.approx([0.9 * m for m in SIZES_M["vehicle.tesla.model3"]], abs=0.02)
    assert parked.semantic_tags == [carla.CityObjectLabel.Car]
    car = sim.spawn()
    hits = sim.listen("sensor.other.collision", car)
    car.apply_control(carla.VehicleControl(throttle=1.0))
    sim.tick(2.5)
    assert hits.get(timeout=30).other_actor.type_id == "static.prop.mesh"

    crate = sim.spawn("static.prop.mesh", sim.ahead(30, z_m=2), mesh_path="/Game/Other", scale=2, mass=5)
    sim.tick(1)
    assert (size_m(crate), crate.get_location().z) == ([2, 2, 2], 0)
    with pytest.raises(RuntimeError, match="scale must be from"):
        sim.spawn("static.prop.mesh", mesh_path="/Game/Other", scale=0)


def test_an_empty_actor_carries_a_sensor(sim):
    empty = sim.spawn("util.actor.empty")
    fixes = sim.listen("sensor.other.gnss", empty, Transform(Location(z=2)))
    empty.set_transform(sim.ahead(20))
    assert sim.read(fixes).transform.location.distance(sim.ahead(20, z_m=2).location) < 1e-3


def test_seeded_choices_are_from_the_models_of_the_published_baselines(sim):
    pool = ActorPool(sim.client, sim.world)
    names = "audi.tt dodge.charger_2020 lincoln.mkz_2017 lincoln.mkz_2020 mercedes.coupe_2020"
    names += " mini.cooper_s_2021 nissan.micra nissan.patrol tesla.model3"
    assert pool.cars() == [f"vehicle.{name}" for name in names.split()]
    assert pool.type_ids("walker.*") == [f"walker.pedestrian.000{number}" for number in range(1, 9)]
    emergency = pool.type_ids("vehicle.*", special_type="emergency")
    assert emergency == ["vehicle.dodge.charger_police_2020", "vehicle.ford.ambulance"]
    assert pool.type_ids("vehicle.toyota.*") == ["vehicle.toyota.prius"]
