"""The embedded server's actors, signals and sensors, as the stock client sees them."""

import math

import carla
import numpy as np
import pytest
from carla import Location, Rotation, Transform, Vector3D, VehicleControl, command

from driveagent_ros.core.blueprint_sizes import SIZES_M
from driveagent_ros.sim.actor_catalogue import MODELS

from support.sim_client import LINCOLN, TICK_S, pixels
from support.sim_client import sim as sim

RED, YELLOW, GREEN = (
    carla.TrafficLightState.Red,
    carla.TrafficLightState.Yellow,
    carla.TrafficLightState.Green,
)


@pytest.mark.parametrize(
    ("control", "direction", "gear"),
    [
        ({}, 1, 1),
        ({"reverse": True}, -1, -1),
        ({"manual_gear_shift": True, "gear": -1}, -1, -1),
        ({"manual_gear_shift": True, "gear": 0}, 0, 0),
        ({"hand_brake": True}, 0, 1),
    ],
)
def test_the_gear_decides_which_way_a_car_goes(sim, control, direction, gear):
    car = sim.spawn()
    car.apply_control(VehicleControl(throttle=0.8, **control))
    sim.tick(1)
    assert np.sign(round(car.get_velocity().dot(sim.start.get_forward_vector()), 1)) == direction
    assert car.get_control().gear == gear


def test_the_reported_wheels_and_mass_predict_the_motion(sim):
    car = sim.spawn()
    physics = car.get_physics_control()
    front, _, rear, _ = physics.wheels
    wheelbase_m = front.position.distance(rear.position) / 100
    car.apply_control(VehicleControl(steer=1.0))
    sim.tick()
    lock_rad = math.radians(car.get_wheel_steer_angle(carla.VehicleWheelLocation.FL_Wheel))
    assert math.degrees(lock_rad) == pytest.approx(front.max_steer_angle)

    car.add_impulse(sim.start.get_forward_vector() * physics.mass * 2)
    sim.tick()
    assert car.get_velocity().length() == pytest.approx(2, rel=0.15)
    sim.tick(0.5)
    forward_mps = car.get_velocity().dot(car.get_transform().get_forward_vector())
    yaw_rate_dps = math.degrees(forward_mps * math.tan(lock_rad) / wheelbase_m)
    assert car.get_angular_velocity().z == pytest.approx(yaw_rate_dps, rel=0.01)


def test_a_car_at_a_constant_velocity_steers(sim):
    car = sim.spawn()
    car.enable_constant_velocity(Vector3D(8, 0, 0))
    car.apply_control(VehicleControl(steer=0.1))
    sim.tick(1)
    assert car.get_velocity().length() == pytest.approx(8, rel=0.01)
    turn_deg = math.remainder(car.get_transform().rotation.yaw - sim.start.rotation.yaw, 360)
    assert turn_deg == pytest.approx(math.degrees(8 / 36), rel=0.02)


@pytest.mark.parametrize(("speed_mps", "sideways_mps2"), [(8, 8**2 / 12), (20, 17)])
def test_a_car_turns_as_it_is_steered_until_its_tyres_slide(sim, speed_mps, sideways_mps2):
    car = sim.spawn()
    car.enable_constant_velocity(Vector3D(speed_mps, 0, 0))
    car.apply_control(VehicleControl(steer=0.3))
    sim.tick(0.15)
    yaw_rate = math.radians(car.get_angular_velocity().z)
    assert yaw_rate * car.get_velocity().length() == pytest.approx(sideways_mps2, rel=0.03)


def test_a_car_follows_a_hill(sim):
    sim.load("Hillcrest")
    lanes = [(lane, lane.next(10)[0]) for lane in sim.roads.generate_waypoints(5) if not lane.is_junction]
    foot, top = max(lanes, key=lambda pair: pair[1].transform.location.z - pair[0].transform.location.z)
    rise_m = top.transform.location.z - foot.transform.location.z
    assert rise_m > 0.3
    car = sim.spawn(at=Transform(foot.transform.location + Location(z=0.3), foot.transform.rotation))
    car.apply_control(VehicleControl(throttle=0.8))
    sim.tick(1.5)
    at = car.get_transform()
    assert at.location.z > foot.transform.location.z + 0.1
    assert at.location.z == pytest.approx(sim.roads.get_waypoint(at.location).transform.location.z, abs=0.02)
    assert at.rotation.pitch == pytest.approx(math.degrees(math.atan(rise_m / 10)), rel=0.2)


def test_a_walker_walks_where_it_is_told(sim):
    walker = sim.spawn("walker.pedestrian.0001", sim.ahead(0, z_m=1))
    walker.apply_control(carla.WalkerControl(sim.start.get_forward_vector(), 1.5))
    sim.tick(2)
    assert walker.get_location().distance_2d(sim.ahead(3).location) < 0.1
    assert walker.get_location().z == pytest.approx(walker.bounding_box.extent.z)


@pytest.mark.parametrize(
    "type_id",
    ["vehicle.audi.tt", "vehicle.bh.crossbike", "walker.pedestrian.0001", "static.prop.streetbarrier"],
)
def test_a_car_hits_what_is_in_its_way(sim, type_id):
    car, other = sim.spawn(), sim.spawn(type_id, sim.ahead(10, z_m=0.2))
    hits = sim.listen("sensor.other.collision", car)
    sim.tick(0.5)
    assert hits.empty()
    car.apply_control(VehicleControl(throttle=1.0))
    sim.tick(2.5)
    forward = sim.start.get_forward_vector()
    hit = hits.get(timeout=30)
    assert (hit.actor.id, hit.other_actor.id, hit.other_actor.type_id) == (car.id, other.id, type_id)
    assert hit.normal_impulse.dot(forward) < 0
    assert forward.dot(other.get_location() - car.get_location()) > car.bounding_box.extent.x


def test_a_taken_spot_is_refused_unless_its_owner_is_parked_underground(sim):
    car = sim.spawn()
    with pytest.raises(RuntimeError, match="collision at spawn position"):
        sim.spawn(at=sim.ahead(4))
    car.set_simulate_physics(False)
    car.set_location(sim.ahead(0, z_m=-200).location)
    sim.spawn(at=sim.ahead(4))
    assert car.get_location().z < -199


def test_a_ray_meets_a_car_and_then_the_road(sim):
    car = sim.spawn(at=sim.ahead(10))
    over, under, eye = (car.get_location() + Location(z=z_m) for z_m in (5, -0.01, 0.5))
    roof, *_, road = sim.world.cast_ray(over, under)
    assert (roof.label, road.label) == (carla.CityObjectLabel.Car, carla.CityObjectLabel.Roads)
    assert (roof.location.z, road.location.z) == pytest.approx((1.5, 0), abs=0.02)
    forward = sim.start.get_forward_vector()
    tail = sim.world.project_point(eye - Location(forward * 10), forward * 3, 20)
    assert tail.location.distance(eye) == pytest.approx(car.bounding_box.extent.x, abs=0.03)
    assert sim.world.project_point(eye - Location(forward * 10), forward, 5) is None


def test_a_batch_answers_each_command_by_itself(sim):
    walker = command.SpawnActor(sim.blueprint("walker.pedestrian.0001"), sim.ahead(10, z_m=1))
    results = sim.client.apply_batch_sync(
        [
            command.SpawnActor(sim.blueprint("sensor.camera.rgb", fov="wide"), Transform()),
            command.ApplyTorque(1, Vector3D(1, 0, 0)),
            walker.then(command.ApplyVehicleControl(command.FutureActor, VehicleControl())),
        ],
        True,
    )
    assert "fov must be a number" in results[0].error
    assert "there is no body" in results[1].error
    assert [results[2].actor_id] == [actor.id for actor in sim.world.get_actors().filter("walker.*")]


def test_a_junctions_lights_take_turns(sim):
    light = sim.world.get_actors().filter("traffic.traffic_light")[0]
    group = light.get_group_traffic_lights()
    for member in group:
        member.set_green_time(0.5)
        member.set_yellow_time(0.2)
        member.set_red_time(0.1)
    light.reset_group()
    seen = {member.id: [] for member in group}
    for _ in range(40 * len(group)):
        sim.tick()
        for member in group:
            if seen[member.id][-1:] != [member.state]:
                seen[member.id].append(member.state)
        go = [m.get_stop_waypoints()[0].transform.get_forward_vector() for m in group if m.state != RED]
        assert all(abs(a.dot(b)) > 0.9 for a in go for b in go), "crossing roads may both go"
    for states in seen.values():
        assert states[states.index(GREEN) :][:4] == [GREEN, YELLOW, RED, GREEN]

    light.freeze(True)
    light.set_state(YELLOW)
    sim.tick(2)
    assert light.state == YELLOW


def test_a_light_keeps_its_time_through_a_freeze_and_ends_a_stage_that_is_cut_short(sim):
    light = sim.world.get_actors().filter("traffic.traffic_light")[0]
    light.reset_group()
    sim.tick(1)
    first, second, *_ = light.get_group_traffic_lights()
    assert (first.state, second.state, second.get_elapsed_time()) == (GREEN, RED, 0)
    light.freeze(True)
    sim.tick(1)
    assert second.is_frozen()
    assert first.get_elapsed_time() == pytest.approx(1)
    light.freeze(False)
    first.set_green_time(0.5)
    sim.tick(0.25)
    assert (first.state, first.get_green_time()) == (YELLOW, 0.5)
    assert first.get_elapsed_time() == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("before_line_m", "is_at_light"), [(7.2, False), (6.7, True), (-0.7, True), (-1.2, False)]
)
def test_a_car_is_at_a_light_while_it_touches_the_trigger_even_without_physics(
    sim, before_line_m, is_at_light
):
    light = sim.world.get_actors().filter("traffic.traffic_light")[0]
    trigger = light.get_stop_waypoints()[0].transform
    car = sim.spawn()
    car.set_simulate_physics(False)
    car.set_transform(Transform(trigger.transform(Location(3 - before_line_m)), trigger.rotation))
    sim.tick()
    assert car.is_at_traffic_light() == is_at_light


@pytest.mark.parametrize("town", ["Gridford", "Town01", "Town10HD"])
def test_clients_find_each_light_from_its_lanes_and_back(sim, town, request):
    if town != "Gridford":
        request.getfixturevalue("public_data")
        sim.load(town)
    lights = sim.world.get_actors().filter("traffic.traffic_light")
    assert len(lights) > 10
    car = sim.spawn()
    for light in lights:
        stops = light.get_stop_waypoints()
        assert stops
        for stop in stops:
            before = stop.previous(2)[0]
            assert light.id in [it.id for it in sim.world.get_traffic_lights_from_waypoint(before, 30)]
            car.set_transform(stop.previous(1)[0].transform)
            sim.tick()
            assert car.get_traffic_light().id == light.id
        boxes = light.get_light_boxes()
        assert boxes
        assert all(box.location.distance(stops[0].transform.location) < 50 for box in boxes)


def test_a_speed_sign_sets_the_limit_of_a_car_that_passes_it(sim, public_data):
    sim.load("Town01")
    sign = sim.world.get_actors().filter("traffic.speed_limit.90")[0]
    lane = sim.roads.get_waypoint(sign.get_transform().transform(sign.trigger_volume.location))
    car = sim.spawn(at=lane.previous(5)[0].transform)
    assert car.get_speed_limit() == 30
    car.apply_control(VehicleControl(throttle=1.0))
    sim.tick(2)
    assert car.get_speed_limit() == 90


def test_the_three_cameras_agree_on_a_car_ahead(sim):
    car = sim.spawn()
    sim.spawn(at=sim.ahead(10), color="255,0,0")
    mount = Transform(Location(2.5, 0, 0.6))
    rgb, depth, tags = (
        pixels(
            sim.read(sim.listen(f"sensor.camera.{kind}", car, mount, image_size_x=160, image_size_y=90))
        ).astype(int)
        for kind in ("rgb", "depth", "semantic_segmentation")
    )
    is_car = tags[..., 2] == carla.CityObjectLabel.Car
    assert tags.shape == (90, 160, 4)
    assert 0.02 < is_car.mean() < 0.1
    depth_m = depth[..., :3] @ [65536, 256, 1] / (2**24 - 1) * 1000
    assert np.median(depth_m[is_car]) == pytest.approx(10 - 2.5 - 2.45, abs=0.3)
    blue, green, red, _ = rgb[is_car].mean(axis=0)
    assert red > 1.5 * max(green, blue)


def test_a_camera_on_a_spring_arm_faces_its_carrier(sim):
    mount = Transform(Location(6, 4, 3), Rotation(pitch=5))
    tags = sim.listen(
        "sensor.camera.semantic_segmentation", sim.spawn(), mount, carla.AttachmentType.SpringArmGhost
    )
    assert pixels(sim.read(tags))[300, 400, 2] == carla.CityObjectLabel.Car


def test_the_imu_and_gnss_measure_a_turning_car(sim):
    car = sim.spawn()
    imu, gnss = sim.listen("sensor.other.imu", car), sim.listen("sensor.other.gnss", car)
    car.apply_control(VehicleControl(throttle=1.0, steer=0.1))
    sim.tick(0.5)
    before_mps = car.get_velocity().length()
    reading, speed_mps = sim.read(imu), car.get_velocity().length()
    assert reading.accelerometer.x == pytest.approx((speed_mps - before_mps) / TICK_S, rel=0.05)
    assert reading.accelerometer.y > 0.3
    assert reading.accelerometer.z == pytest.approx(9.81)
    assert reading.gyroscope.z == pytest.approx(speed_mps / 36, rel=0.05)
    forward = car.get_transform().get_forward_vector()
    assert (math.sin(reading.compass), -math.cos(reading.compass)) == pytest.approx(
        (forward.x, forward.y), abs=1e-4
    )

    fix, expected = sim.read(gnss), sim.roads.transform_to_geolocation(car.get_location())
    assert (fix.latitude, fix.longitude) == pytest.approx((expected.latitude, expected.longitude), abs=1e-8)


def test_a_slow_sensor_skips_frames(sim):
    fixes = sim.listen("sensor.other.gnss", sim.spawn(), sensor_tick=0.2)
    sim.tick(1.5)
    frames = [fixes.get(timeout=30).frame for _ in range(6)]
    assert list(np.diff(frames[1:])) == [4] * 4


def test_level_boxes_are_in_the_worlds_frame(sim):
    car = sim.spawn()
    [box] = sim.world.get_level_bbs(carla.CityObjectLabel.Car)
    assert box.location.distance(car.get_transform().transform(car.bounding_box.location)) < 0.01
    assert sim.world.get_level_bbs(carla.CityObjectLabel.Buildings)


def test_a_second_client_joins_a_waiting_world_and_drives_in_it(sim, simulator):
    car = sim.spawn()
    host, port = simulator.split(":")
    other = carla.Client(host, int(port), worker_threads=2)
    world = other.get_world()
    world.tick()
    [seen] = world.get_actors().filter("vehicle.*")
    assert (seen.id, seen.type_id) == (car.id, LINCOLN)
    other.apply_batch_sync([command.ApplyVehicleControl(seen, VehicleControl(throttle=1.0))])
    sim.tick(1)
    assert car.get_velocity().length() > 5


def test_every_vehicle_has_the_footprint_of_carlas():
    for type_id, model in MODELS.items():
        if model.is_vehicle:
            footprint_m = [2 * half_m for half_m in model.half_extent_m[:2]]
            assert footprint_m == pytest.approx(SIZES_M[type_id][:2], abs=0.03), type_id
