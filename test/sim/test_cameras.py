"""The embedded server's instance, normals, optical flow and event cameras, as the stock client sees them."""

import carla
import numpy as np
import pytest
from carla import Location, Rotation, Transform, Vector3D

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.cameras import EVENT
from driveagent_ros.sim.sensor_catalogue import SENSORS, UNSERVED_SENSORS

from support.sim_client import TICK_S, pixels
from support.sim_client import sim as sim

SIZE = {"image_size_x": 400, "image_size_y": 300}
FOCAL_PX = 200
BONNET = Transform(Location(2.0, 0, 1.0))


def bgra(sim, readings):
    image = sim.read(readings)
    return pixels(image).copy()


def instance_ids(image):
    return image[..., 1] + 256 * image[..., 0].astype(int)


def test_an_instance_image_has_the_semantic_tags_and_an_id_for_each_object(sim):
    light = sim.world.get_actors().filter("traffic.traffic_light")[0]
    sim.start = light.get_stop_waypoints()[0].previous(30)[0].transform
    ego = sim.spawn()
    # So that the ids need both bytes.
    sim.client.apply_batch_sync([carla.command.SpawnActor(sim.blueprint("sensor.other.gnss"), BONNET)] * 256)
    car, walker = sim.spawn(at=sim.ahead(16)), sim.spawn("walker.pedestrian.0001", sim.ahead(8, 1))
    wide = {"image_size_x": 1200, "image_size_y": 500}
    tags = bgra(sim, sim.listen("sensor.camera.semantic_segmentation", ego, BONNET, **wide))[..., 2]
    image = bgra(sim, sim.listen("sensor.camera.instance_segmentation", ego, BONNET, **wide))
    ids = instance_ids(image)
    assert (image[..., 2] == tags).all()
    assert set(ids[tags == Tag.CAR]) == {car.id}
    assert set(ids[tags == Tag.PEDESTRIAN]) == {walker.id}
    assert set(ids[np.isin(tags, [Tag.ROAD, Tag.SIDEWALK, Tag.SKY])]) == {0}
    buildings, poles = (set(ids[tags == tag]) - {0} for tag in (Tag.BUILDING, Tag.POLE))
    assert min(len(buildings), len(poles)) > 3
    assert not buildings & poles
    assert (ids[tags == Tag.BUILDING] > walker.id).mean() > 0.99
    assert light.id in ids[tags == Tag.TRAFFIC_LIGHT]


def test_normals_are_in_the_cameras_frame(sim):
    ego, _ = sim.spawn(), sim.spawn("vehicle.carlamotors.carlacola", sim.ahead(12))
    level = bgra(sim, sim.listen("sensor.camera.normals", ego, BONNET, **SIZE))
    assert level[290, 200].tolist() == pytest.approx([128, 255, 128, 255], abs=1)
    assert level[135, 200].tolist() == pytest.approx([0, 128, 128, 255], abs=1)
    on_its_side = Transform(BONNET.location, Rotation(roll=90))
    turned = bgra(sim, sim.listen("sensor.camera.normals", ego, on_its_side, **SIZE))
    assert turned[150, 390].tolist() == pytest.approx([128, 128, 0, 255], abs=1)


def test_optical_flow_follows_the_camera_and_the_actors(sim):
    ego, lorry = sim.spawn(), sim.spawn("vehicle.carlamotors.carlacola", sim.ahead(12))
    readings = sim.listen("sensor.camera.optical_flow", ego, BONNET, **SIZE)

    def flow_px():
        image = sim.read(readings)
        return np.frombuffer(image.raw_data, np.float32).reshape(300, 400, 2) * (200, -150)

    assert np.abs(flow_px()).max() < 0.01
    for car in (ego, lorry):
        car.enable_constant_velocity(Vector3D(10, 0, 0))
    sim.tick(0.2)
    flow = flow_px()
    assert flow[135, 210] == pytest.approx([0, 0], abs=0.02)
    # This pixel shows the road 1 m below the camera, which was half a metre further off.
    ahead_m = FOCAL_PX / 99.5
    assert flow[249, 299] == pytest.approx([99.5 * 0.5 / (ahead_m + 0.5)] * 2, rel=0.03)


def test_an_event_camera_reports_each_threshold_that_a_pixel_passes(sim):
    sim.world.set_weather(carla.WeatherParameters(sun_altitude_angle=60))  # No cloud drifts.
    ego = sim.spawn()
    images = sim.listen("sensor.camera.rgb", ego, BONNET, **SIZE)
    readings = sim.listen("sensor.camera.dvs", ego, BONNET, negative_threshold=0.5, **SIZE)
    resting = sim.listen("sensor.camera.dvs", ego, BONNET, refractory_period_ns=10**8, **SIZE)

    def brightness():
        return np.log(0.001 + bgra(sim, images)[..., :3] @ [0.114, 0.587, 0.2989] / 255)

    sim.tick(0.2)
    before = brightness()
    assert readings.empty()
    sim.world.spawn_actor(sim.blueprint("static.prop.vendingmachine"), sim.ahead(6))
    change = brightness() - before
    reading = readings.get(timeout=30)
    events = np.frombuffer(reading.raw_data, EVENT)
    assert (reading[0].x, reading[0].y, reading[0].t, reading[0].pol) == events[0].tolist()
    counts = np.zeros((300, 400))
    np.add.at(counts, (events["y"], events["x"]), np.where(events["is_brighter"], 1, -1))
    assert counts.min() < -1 < 1 < counts.max()
    assert (counts != np.trunc(change / np.where(change > 0, 0.3, 0.5))).sum() < 10
    ages_s = reading.timestamp - events["time_ns"] / 1e9
    assert (np.diff(ages_s) <= 0).all()
    assert -1e-6 < ages_s.min() < ages_s.max() < TICK_S
    once = np.frombuffer(resting.get(timeout=30).raw_data, EVENT)
    assert len(once) == len(set(once[["x", "y"]].tolist())) > 100


@pytest.mark.parametrize("how", [carla.AttachmentType.SpringArm, carla.AttachmentType.SpringArmGhost])
def test_every_camera_and_lidar_works_on_a_spring_arm(sim, how):
    ego = sim.spawn()
    for type_id in SENSORS:
        if type_id.split(".")[1] in ("camera", "lidar"):
            ego.enable_constant_velocity(Vector3D(5, 0, 0))
            small = SIZE if "camera" in type_id else {}
            reading = sim.read(sim.listen(type_id, ego, Transform(Location(-6, 0, 3)), how, **small))
            assert len(reading.raw_data), type_id
            sim.sensors.pop().stop()


def test_every_attribute_can_be_set_and_what_is_not_served_is_refused_at_spawn(sim):
    for type_id, defaults in (SENSORS | UNSERVED_SENSORS).items():
        blueprint = sim.blueprint(type_id, **defaults)
        if type_id in SENSORS:
            assert sim.world.spawn_actor(blueprint, Transform()).type_id == type_id
        else:
            with pytest.raises(RuntimeError, match=f"does not simulate '{type_id}'"):
                sim.world.spawn_actor(blueprint, Transform())
