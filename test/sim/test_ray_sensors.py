"""The embedded server's lidars, radar and obstacle detector, as the stock client sees them."""

import math

import carla
import numpy as np
import pytest
from carla import Location, Rotation, Transform, Vector3D
from lidar import range_errors_m

from driveagent_ros.sim.actor_catalogue import Tag

from support.sim_client import TICK_S, pixels
from support.sim_client import sim as sim

LIDAR, SEMANTIC_LIDAR = "sensor.lidar.ray_cast", "sensor.lidar.ray_cast_semantic"
RADAR, OBSTACLE = "sensor.other.radar", "sensor.other.obstacle"
ROOF = Transform(Location(z=2.5))
BUMPER = Transform(Location(2.6, 0, 0.6))
LOSSLESS = {"dropoff_general_rate": 0, "dropoff_zero_intensity": 0}
# Every ray meets the ground or the car.
DOWNWARDS = {"upper_fov": -10, "lower_fov": -40, "channels": 4, "range": 50}
SEMANTIC_POINT = np.dtype([("at_m", "f4", 3), ("cosine", "f4"), ("actor_id", "u4"), ("tag", "u4")])


def rows(reading):
    return np.frombuffer(reading.raw_data, np.float32).reshape(-1, 4).copy()


def yaws_deg(points):
    return np.degrees(np.arctan2(points[:, 1], points[:, 0]))


def next_readings(sim, readings, count):
    first = sim.read(readings)
    sim.tick((count - 1) * TICK_S)
    return [first, *(readings.get(timeout=30) for _ in range(count - 1))]


@pytest.mark.parametrize("fov_deg", [360, 100])
def test_a_lidar_sweeps_its_share_of_a_turn_from_the_top_channel_down(sim, fov_deg):
    attributes = DOWNWARDS | LOSSLESS | {"rotation_frequency": 5, "points_per_second": 8040}
    readings = sim.listen(LIDAR, sim.spawn(), ROOF, horizontal_fov=fov_deg, **attributes)
    ends_deg = []
    for reading in next_readings(sim, readings, 4):
        # 100.5 points a channel are rounded up.
        assert [reading.get_point_count(channel) for channel in range(reading.channels)] == [101] * 4
        points = rows(reading)
        ranges_m = np.linalg.norm(points[:, :3], axis=1)
        pitches_deg = np.degrees(np.arcsin(points[:, 2] / ranges_m))
        assert pitches_deg == pytest.approx(np.repeat([-10, -20, -30, -40], 101), abs=1e-3)
        ends_deg.append(round(math.degrees(reading.horizontal_angle), 3))
        swept_deg = (ends_deg[-1] + fov_deg / 4 * (np.arange(101) / 101 - 1)) % fov_deg - fov_deg / 2
        assert yaws_deg(points) == pytest.approx(np.tile(swept_deg, 4), abs=1e-3)
        assert points[:, 3] == pytest.approx(np.exp(-0.004 * ranges_m), abs=1e-5)
    assert np.diff(ends_deg) % fov_deg == pytest.approx([fov_deg / 4] * 3)


def test_a_lidar_loses_and_blurs_points_as_told(sim):
    high, ring = Transform(Location(z=10)), {"channels": 1, "upper_fov": -90, "points_per_second": 200_000}

    def points(**attributes):
        return rows(sim.read(sim.listen(LIDAR, car, high, range=20, **ring | LOSSLESS | attributes)))

    car = sim.spawn()
    exact = points()
    assert len(exact) == 10_000
    assert len(points(dropoff_general_rate=0.45)) == pytest.approx(5500, abs=200)
    # Down to half the limit of 0.8, where half of the 0.4 are lost.
    rate_per_m = math.log(0.4) / exact[0, 2]
    faint = points(atmosphere_attenuation_rate=rate_per_m, dropoff_zero_intensity=0.4)
    assert len(faint) == pytest.approx(8000, abs=200)
    noisy = points(noise_stddev=0.1)
    assert (noisy[:, 2].mean(), noisy[:, 2].std()) == pytest.approx((exact[0, 2], 0.1), abs=0.005)
    assert np.abs(noisy[:, :2]).max() < 1e-4


@pytest.mark.parametrize(("type_id", "noise"), [(LIDAR, {"noise_stddev": 0.1}), (RADAR, {})])
def test_a_measurement_depends_on_its_seed_and_not_on_what_was_read_before(sim, type_id, noise):
    car = sim.spawn()
    always = sim.listen(type_id, car, ROOF, **noise)
    other_seed = sim.listen(type_id, car, ROOF, noise_seed=1, **noise)
    on_demand = sim.listen(type_id, car, ROOF, on_demand=True, **noise)
    late = sim.world.spawn_actor(sim.blueprint(type_id, **noise), ROOF, car)
    sim.tick(7 * TICK_S)
    late_readings = type(always)()
    late.listen(late_readings.put)
    sim.sensors.append(late)
    sim.read(late_readings)
    assert on_demand.empty()
    sim.sensors[2].set_transform(ROOF)
    frame = sim.world.tick()

    def of_that_frame(readings):
        while (reading := readings.get(timeout=30)).frame < frame:
            pass
        return bytes(reading.raw_data)

    expected = of_that_frame(always)
    assert expected
    assert of_that_frame(late_readings) == of_that_frame(on_demand) == expected != of_that_frame(other_seed)


def test_with_a_sensor_tick_a_lidar_sends_one_step_and_stands_still_between(sim):
    readings = sim.listen(LIDAR, sim.spawn(), ROOF, sensor_tick=0.2, **DOWNWARDS | LOSSLESS)
    sim.tick(1)
    _, first, second = (readings.get(timeout=30) for _ in range(3))
    assert (second.frame - first.frame, len(second)) == (4, 56_000 * TICK_S)
    assert abs(second.horizontal_angle - first.horizontal_angle) == pytest.approx(math.pi)


def test_a_semantic_lidar_names_what_it_hits_even_without_rendering(sim):
    sim.world.apply_settings(carla.WorldSettings(True, True, TICK_S))
    ego, car = sim.spawn(), sim.spawn(at=sim.ahead(12))
    walker = sim.spawn("walker.pedestrian.0001", sim.ahead(-8, 1))
    dense = {"rotation_frequency": 20, "points_per_second": 2_000_000, "channels": 64, "range": 150}
    reading = sim.read(sim.listen(SEMANTIC_LIDAR, ego, ROOF, lower_fov=-45, **dense))
    points = np.frombuffer(reading.raw_data, SEMANTIC_POINT)
    assert (reading[0].object_idx, reading[0].object_tag) == (points[0]["actor_id"], points[0]["tag"])
    for actor, tag, x_m in ((ego, Tag.CAR, 0), (car, Tag.CAR, 12), (walker, Tag.PEDESTRIAN, -8)):
        own = points[points["actor_id"] == actor.id]
        assert set(own["tag"]) == {tag}
        assert np.abs(own["at_m"][:, 0] - x_m).max() < actor.bounding_box.extent.x + 0.1
    scenery = set(points["tag"][points["actor_id"] == 0])
    assert scenery >= {Tag.ROAD, Tag.ROAD_LINE, Tag.SIDEWALK, Tag.BUILDING, Tag.VEGETATION, Tag.POLE}
    road = points[points["tag"] == Tag.ROAD]
    assert road["at_m"][:, 2] == pytest.approx(-2.5, abs=0.01)
    assert road["cosine"] == pytest.approx(2.5 / np.linalg.norm(road["at_m"], axis=1), abs=0.01)
    lights = set(points["actor_id"][points["tag"] == Tag.TRAFFIC_LIGHT].tolist())
    assert {sim.world.get_actor(key).type_id for key in lights} == {"traffic.traffic_light"}


@pytest.mark.parametrize(("town", "scenery"), [("Gridford", Tag.BUILDING), ("Hillcrest", Tag.TERRAIN)])
def test_lidar_ranges_agree_with_the_depth_camera(sim, town, scenery):
    sim.load(town)
    ego = sim.spawn()
    for type_id, x_m, y_m, z_m in (
        ("vehicle.nissan.patrol", 14, 0, 0.5),
        ("vehicle.carlamotors.carlacola", 25, -3.5, 0.5),
        ("walker.pedestrian.0001", 7, 2, 1.5),
        ("static.prop.streetbarrier", 8, -2, 0),
        ("static.prop.vendingmachine", 9, 5, 0),
    ):
        sim.spawn(type_id, Transform(sim.start.transform(Location(x_m, y_m, z_m)), sim.start.rotation))
    mount = Transform(Location(z=2.5), Rotation(pitch=-3, yaw=10, roll=2))
    sweep = {"channels": 64, "range": 85, "points_per_second": 1_200_000, "rotation_frequency": 20}
    images = sim.listen("sensor.camera.depth", ego, mount)
    points_m = rows(sim.read(sim.listen(LIDAR, ego, mount, **sweep | LOSSLESS)))[:, :3]
    labelled = np.frombuffer(
        sim.read(sim.listen(SEMANTIC_LIDAR, ego, mount, **sweep)).raw_data, SEMANTIC_POINT
    )
    assert np.abs(labelled["at_m"] - points_m).max() < 1e-3
    depths = sim.read(images)
    image = pixels(depths)
    errors_m, is_shared = range_errors_m(points_m, image, 90)
    assert is_shared.mean() > 0.8
    assert (errors_m[is_shared] <= 0.05).mean() >= 0.99
    for tag in (Tag.CAR, Tag.TRUCK, Tag.PEDESTRIAN, Tag.STATIC, Tag.ROAD, scenery):
        errors_m, is_shared = range_errors_m(points_m[labelled["tag"] == tag], image, 90)
        assert is_shared.sum() >= 10, tag
        assert (errors_m[is_shared] <= 0.05).mean() >= 0.99, tag


def test_a_lidar_inside_a_car_sees_out(sim):
    inside = Transform(Location(2.0, 0, 0.45))
    level = {"channels": 1, "upper_fov": 0, "horizontal_fov": 4, "range": 30}
    readings = sim.listen(LIDAR, sim.spawn(), inside, **level | LOSSLESS)
    sim.spawn(at=sim.ahead(12))
    assert rows(sim.read(readings))[:, 0] == pytest.approx(12 - 2.45 - 2.0, abs=0.05)


def test_a_radar_fills_its_cone_and_gives_closing_speeds_as_negative(sim):
    ego, car = sim.spawn(), sim.spawn(at=sim.ahead(15))
    readings = sim.listen(RADAR, ego, BUMPER, horizontal_fov=40, vertical_fov=10, points_per_second=40_000)
    ego.enable_constant_velocity(Vector3D(5, 0, 0))
    car.enable_constant_velocity(Vector3D(2, 0, 0))
    sim.tick(0.2)
    reading = sim.read(readings)
    away_mps, azimuths_rad, altitudes_rad, depths_m = rows(reading).T
    assert (reading[0].velocity, reading[0].depth) == (away_mps[0], depths_m[0])
    across, up = np.tan(azimuths_rad), np.tan(altitudes_rad) / np.cos(azimuths_rad)
    radii = np.hypot(across / math.tan(math.radians(20)), up / math.tan(math.radians(5)))
    assert 0.99 < radii.max() < 1.0001
    ahead = np.cos(azimuths_rad) * np.cos(altitudes_rad)
    gap_m = ego.get_location().distance(car.get_location()) - 2.6 - 2.45
    on_car = (
        (np.abs(depths_m * ahead - gap_m) < 0.05) & (np.abs(altitudes_rad) < 0.02) & (np.abs(across) < 0.05)
    )
    on_road = np.abs(depths_m * np.sin(altitudes_rad) + 0.6) < 0.01
    assert min(on_car.sum(), on_road.sum()) > 50
    assert away_mps[on_car] == pytest.approx(-3 * ahead[on_car], abs=0.1)
    assert away_mps[on_road] == pytest.approx(-5 * ahead[on_road], abs=0.1)


def test_a_radar_that_points_at_the_road_gets_every_ray_back(sim):
    down = Transform(Location(4, 0, 2), Rotation(pitch=-60))
    assert len(sim.read(sim.listen(RADAR, sim.spawn(), down))) == 75


def test_an_obstacle_detector_reports_what_its_sphere_touches_first(sim):
    ego, car = sim.spawn(), sim.spawn(at=sim.ahead(12))
    event = sim.read(sim.listen(OBSTACLE, ego, Transform(Location(z=0.6)), distance=20))
    assert (event.actor.id, event.other_actor.id) == (sim.sensors[0].id, car.id)
    assert event.distance == pytest.approx(12 - 2.45 - 0.5, abs=0.03)
    too_short = sim.listen(OBSTACLE, ego, Transform(Location(z=0.6)), distance=8.9)
    grounded = sim.read(sim.listen(OBSTACLE, ego, distance=20))
    assert (grounded.other_actor.type_id, grounded.distance) == ("static.road", 0)
    assert sim.read(sim.listen(OBSTACLE, ego, distance=20, only_dynamics=True)).other_actor.id == car.id
    assert too_short.empty()


@pytest.mark.parametrize(
    ("type_id", "attributes", "message"),
    [
        (LIDAR, {"channels": 0}, "channels .* must be from 1 to 1,024, not 0"),
        (LIDAR, {"range": 5000}, "range .* must be from 0 to 1,000"),
        (LIDAR, {"noise_stddev": -1}, "noise_stddev"),
        (SEMANTIC_LIDAR, {"horizontal_fov": 0}, "horizontal_fov"),
        (SEMANTIC_LIDAR, {"points_per_second": 50_000_000}, "limit of 2,000,000 points in a step of 0.05 s"),
        (RADAR, {"horizontal_fov": 175}, "cone would be 2,293 m long"),
        (OBSTACLE, {"hit_radius": 11}, "hit_radius"),
    ],
)
def test_a_sensor_past_a_limit_is_refused(sim, type_id, attributes, message):
    with pytest.raises(RuntimeError, match=message):
        sim.world.spawn_actor(sim.blueprint(type_id, **attributes), ROOF)
    sim.tick()
    assert not sim.world.get_actors().filter("sensor.*")


def test_a_step_too_long_for_the_lidars_is_refused(sim):
    sim.listen(LIDAR, sim.spawn(), ROOF, points_per_second=600_000)
    with pytest.raises(RuntimeError, match="limit of 2,000,000 points in a step of 5 s"):
        sim.world.apply_settings(carla.WorldSettings(True, False, 5.0))
    assert sim.world.get_settings().fixed_delta_seconds == TICK_S
