"""Setters, which the stock client sends without waiting for an answer, have their effect."""

import math

import carla
import numpy as np
import pytest
from carla import Location, Rotation, Transform, Vector3D, VehicleAckermannControl, VehicleControl, command

from support.sim_client import LINCOLN, TICK_S, pixels
from support.sim_client import sim as sim

FRICTION = "static.trigger.friction"
INERTIA_KG_CM2 = 1696 * (490**2 + 184**2) / 12
FRONT_LEFT = carla.VehicleWheelLocation.FL_Wheel


def tune(car, wheel=(), **changes):
    physics = car.get_physics_control()
    wheels = physics.wheels
    for name, value in dict(wheel).items():
        for each in wheels:
            setattr(each, name, value)
    for name, value in {"wheels": wheels, **changes}.items():
        setattr(physics, name, value)
    car.apply_physics_control(physics)


def speed_after_mps(sim, car, from_mps, control, duration_s=0.5):
    car.set_transform(Transform(Location(sim.start.location.x, sim.start.location.y), sim.start.rotation))
    car.set_target_velocity(sim.start.get_forward_vector() * from_mps)
    car.apply_control(control)
    sim.tick(duration_s)
    return car.get_velocity().length()


def turn_deg(sim, actor):
    return math.remainder(actor.get_transform().rotation.yaw - sim.start.rotation.yaw, 360)


def test_a_physics_control_reads_back(sim):
    car = sim.spawn()
    gears = [carla.GearPhysicsControl(3.0, 0.25, 0.75)]
    tune(car, {"radius": 25.0}, mass=9000, max_rpm=4000, forward_gears=gears, use_sweep_wheel_collision=True)
    physics = car.get_physics_control()
    assert (physics.mass, physics.max_rpm, physics.use_sweep_wheel_collision) == (9000, 4000, True)
    assert (physics.forward_gears, physics.wheels[3].radius) == (gears, 25)
    car.add_impulse(sim.start.get_forward_vector() * 18000)
    sim.tick()
    assert car.get_velocity().length() == pytest.approx(2, rel=0.01)


def test_a_physics_control_that_is_only_sent_back_changes_nothing(sim):
    ends = []
    for sends_back in (False, True):
        car = sim.spawn()
        if sends_back:
            tune(car)
        speed_after_mps(sim, car, 5, VehicleControl(throttle=0.7, steer=0.1), 1)
        ends.append((car.get_transform(), car.get_velocity()))
        car.destroy()
    assert ends[0] == ends[1]


@pytest.mark.parametrize(
    ("changes", "from_mps", "control", "share"),
    [
        ({"mass": 2 * 1696}, 0, {"throttle": 0.6}, 0.5),
        ({"torque_curve": [carla.Vector2D(0, 400), carla.Vector2D(4000, 1000)]}, 0, {"throttle": 0.6}, 2),
        ({"final_ratio": 2}, 0, {"throttle": 0.6}, 0.5),
        ({"wheel": {"radius": 71}}, 0, {"throttle": 0.6}, 0.5),
        ({"wheel": {"tire_friction": 0.5}}, 0, {"throttle": 1.0}, 0.5 * 0.7 * 9.81 / 7.57),
        # Drag takes 2.5 m/s² at this speed, and the brake 5.5.
        ({"wheel": {"max_brake_torque": 750}}, 20, {"brake": 1.0}, (2.5 + 2.75) / (2.5 + 5.5)),
        ({"wheel": {"max_handbrake_torque": 0}}, 20, {"hand_brake": True}, 2.5 / (2.5 + 5.5)),
        ({"drag_coefficient": 3.3}, 20, {}, 1 + 0.6 * 3 * 1.84 * 1.5 * 19**2 / 1696 / 2.5),
    ],
)
def test_a_physics_control_changes_how_a_car_gains_and_loses_speed(sim, changes, from_mps, control, share):
    car = sim.spawn()
    usual_mps = speed_after_mps(sim, car, from_mps, VehicleControl(**control)) - from_mps
    tune(car, **changes)
    change_mps = speed_after_mps(sim, car, from_mps, VehicleControl(**control)) - from_mps
    assert change_mps / usual_mps == pytest.approx(share, rel=0.05)


@pytest.mark.parametrize(
    ("changes", "wheel_deg"),
    [
        ({"wheel": {"max_steer_angle": 10}}, 10),
        ({"wheel": {"max_steer_angle": 10}, "steering_curve": [[0, 1], [36, 0]]}, 5),
    ],
)
def test_a_physics_control_changes_how_far_a_car_steers(sim, changes, wheel_deg):
    car = sim.spawn()
    tune(car, **changes)
    car.enable_constant_velocity(Vector3D(5, 0, 0))
    car.apply_control(VehicleControl(steer=1.0))
    sim.tick(0.2)
    assert car.get_wheel_steer_angle(FRONT_LEFT) == pytest.approx(wheel_deg, rel=0.02)
    yaw_rate_dps = math.degrees(5 * math.tan(math.radians(wheel_deg)) / 2.836)
    assert car.get_angular_velocity().z == pytest.approx(yaw_rate_dps, rel=0.02)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"mass": 0}, "mass must be at least"),
        ({"wheels": []}, "4 wheels"),
        ({"moi": math.nan}, "usable number"),
    ],
)
def test_a_bad_physics_control_is_refused(sim, changes, reason):
    car = sim.spawn()
    physics = car.get_physics_control()
    for name, value in changes.items():
        setattr(physics, name, value)
    [response] = sim.client.apply_batch_sync([command.ApplyVehiclePhysicsControl(car, physics)])
    assert reason in response.error and car.get_physics_control().mass == 1696


def test_a_friction_trigger_holds_while_a_car_is_in_it(sim):
    car, swerve = sim.spawn(), VehicleControl(steer=0.5)

    def sideways_mps2():
        return speed_after_mps(sim, car, 20, swerve, 0.1) * math.radians(car.get_angular_velocity().z)

    trigger = sim.spawn(FRICTION, friction=0.5, extent_x=500, extent_y=500, extent_z=500)
    assert sideways_mps2() == pytest.approx(0.5 * 0.7 * 9.81, rel=0.01)
    assert car.get_physics_control().wheels[0].tire_friction == 0.5
    speed_after_mps(sim, car, 20, VehicleControl())
    assert car.get_physics_control().wheels[0].tire_friction == 3.5
    assert sideways_mps2() < 4
    trigger.destroy()
    assert sideways_mps2() == pytest.approx(17, rel=0.01)
    with pytest.raises(RuntimeError, match="friction must not be negative"):
        sim.spawn(FRICTION, friction=-1)


def test_ackermann_control_holds_a_speed_until_a_plain_control_ends_it(sim):
    car = sim.spawn()
    for speed_mps in (5, -2):
        car.apply_ackermann_control(VehicleAckermannControl(speed=speed_mps))
        sim.tick(8)
        assert car.get_velocity().dot(sim.start.get_forward_vector()) == pytest.approx(speed_mps, abs=0.1)
        assert car.get_control().reverse == (speed_mps < 0) and car.get_control().throttle > 0
    car.apply_control(VehicleControl(brake=1.0))
    sim.tick(1)
    assert car.get_velocity().length() == 0


def test_ackermann_control_steers_at_its_rate_and_uses_its_settings(sim):
    car = sim.spawn()
    assert car.get_ackermann_controller_settings().speed_kp == pytest.approx(0.15)
    settings = carla.AckermannControllerSettings(0, 0, 0, 0.5, 0, 0)
    car.apply_ackermann_controller_settings(settings)
    assert car.get_ackermann_controller_settings() == settings
    car.apply_ackermann_control(VehicleAckermannControl(steer=0.3, steer_speed=0.2, speed=5))
    for steer_rad in (0.2, 0.3):
        sim.tick(1)
        assert math.radians(car.get_wheel_steer_angle(FRONT_LEFT)) == pytest.approx(steer_rad)
    assert car.get_velocity().length() == 0


def test_a_walker_keeps_a_constant_velocity(sim):
    walker = sim.spawn("walker.pedestrian.0001")
    walker.enable_constant_velocity(Vector3D(1.5, 0, 0))
    sim.tick(1)
    assert walker.get_location().distance_2d(sim.ahead(1.5).location) < 0.01


def test_a_control_that_is_not_sticky_lasts_one_step(sim):
    car = sim.spawn(sticky_control=False)
    assert speed_after_mps(sim, car, 0, VehicleControl(throttle=1.0)) == pytest.approx(
        7.57 * TICK_S, rel=0.15
    )


@pytest.mark.parametrize(
    ("spin", "per_dps"),
    [
        (command.ApplyTargetAngularVelocity, 1),
        (command.ApplyAngularImpulse, INERTIA_KG_CM2),
        # The client's own `add_torque` sends an angular impulse.
        (command.ApplyTorque, INERTIA_KG_CM2 / TICK_S),
    ],
)
def test_a_spin_turns_a_car_until_its_tyres_stop_it(sim, spin, per_dps):
    car = sim.spawn()
    sim.client.apply_batch([spin(car, Vector3D(0, 0, 90 * per_dps))])
    sim.tick()
    assert (car.get_angular_velocity().z, turn_deg(sim, car)) == pytest.approx((90, 90 * TICK_S), rel=1e-3)
    sim.tick(1)
    assert car.get_angular_velocity().z == 0 and 20 < turn_deg(sim, car) < 30


@pytest.mark.parametrize(
    ("type_id", "throw"),
    [
        (LINCOLN, lambda car: car.add_impulse(Vector3D(0, 0, 1696 * 4.2))),
        (LINCOLN, lambda car: car.set_target_velocity(Vector3D(0, 0, 4.2))),
        ("walker.pedestrian.0001", lambda walker: walker.apply_control(carla.WalkerControl(jump=True))),
    ],
    ids=["impulse", "velocity", "jump"],
)
def test_what_is_thrown_upwards_rises_and_lands(sim, type_id, throw):
    actor = sim.spawn(type_id)
    resting_m, heights_m = actor.get_location().z, []
    throw(actor)
    for _ in range(18):
        sim.tick()
        heights_m.append(actor.get_location().z - resting_m)
    assert max(heights_m) == pytest.approx(4.2**2 / (2 * 9.81), abs=0.11) and min(heights_m) == 0


def test_an_open_door_is_seen_and_hit_as_its_car(sim):
    parked = sim.spawn(at=Transform(sim.start.transform(Location(12, 2.3)), sim.start.rotation))
    above = Transform(Location(z=8), Rotation(pitch=-90))
    images = sim.listen(
        "sensor.camera.semantic_segmentation", parked, above, image_size_x=200, image_size_y=200
    )

    def cars_columns():
        return np.flatnonzero(
            (pixels(sim.read(images))[..., 2] == int(carla.CityObjectLabel.Car)).any(axis=0)
        )

    shut = cars_columns()
    parked.open_door(carla.VehicleDoor.FL)
    opened = cars_columns()
    assert opened[0] < shut[0] - 8 and opened[-1] == shut[-1]

    car = sim.spawn()
    hits = sim.listen("sensor.other.collision", car)
    assert speed_after_mps(sim, car, 10, VehicleControl(), 1.5) < 1
    assert hits.get(timeout=30).other_actor.id == parked.id
    parked.close_door(carla.VehicleDoor.All)
    assert speed_after_mps(sim, car, 10, VehicleControl(), 1.5) > 7
