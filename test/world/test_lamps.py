"""Lamps by the weather, through the light manager, and the spectator."""

from contextlib import closing
from dataclasses import replace

import carla
import numpy as np
import pytest

from driveagent_ros.core.rig import DEFAULT_CAMERAS
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.cameras import Cameras
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.ego import LINCOLN
from driveagent_ros.world.lamps import HEADLAMPS, LIT_M, Lamps, is_dark
from driveagent_ros.world.sensor_group import warm_up

from support.closed_loop import Script, bundled
from support.closed_loop import drive as drive


@pytest.mark.parametrize(
    ("sun_deg", "cloudiness", "fog_density", "dark"),
    [
        *[(70, 50, 0, False), (15, 0, 0, False), (70, 80, 10, False), (70, 10, 40, False)],
        *[(14, 0, 0, True), (170, 0, 0, True), (70, 90, 0, True), (70, 0, 50, True)],
        *[(20, 75, 0, True), (70, 80, 35, True)],
    ],
)
def test_a_low_sun_thick_cloud_fog_or_two_of_them_nearly_call_for_lamps(
    sun_deg, cloudiness, fog_density, dark
):
    assert is_dark(sun_deg, cloudiness, fog_density) == dark


def test_lamps_near_the_ego_are_lit_while_it_is_dark_and_the_camera_sees_it(simulator):
    server = CarlaConnection(simulator, None)
    world = server.open_town("Gridford")
    actor_pool, spots = ActorPool(server.client, world), world.get_map().get_spawn_points()
    spots = sorted(spots, key=lambda spot: spot.location.distance(spots[0].location))
    ego = actor_pool.spawn(LINCOLN, spots[0], role_name=HERO)
    near, far = (actor_pool.spawn(LINCOLN, spot, role_name="scenario") for spot in (spots[1], spots[-1]))
    camera = Cameras(actor_pool, ego, "rgb", "small", [DEFAULT_CAMERAS["back"]])
    with closing(Lamps(actor_pool)) as lamps, closing(camera):
        world.set_weather(carla.WeatherParameters(sun_altitude_angle=-90))

        def brightness(dark):
            def tick():
                lamps.advance(frame := world.tick(), [ego], dark)
                return frame

            warm_up(tick, camera)
            camera.request()
            return camera.pictures(tick())["back"].mean()

        lit = brightness(dark=True)
        # Another client sees what the server holds, and not what this one has asked for.
        other_world = carla.Client(*server.address).get_world()
        # A light points into its manager, which must outlive it.
        other_manager = other_world.get_lightmanager()
        listed = other_manager.get_all_lights()
        is_near = [lamp.location.distance(ego.get_location()) < LIT_M for lamp in listed]
        assert [lamp.is_on for lamp in listed] == is_near and 0 < np.mean(is_near) < 0.5
        assert (int(near.get_light_state()), int(far.get_light_state())) == (HEADLAMPS, 0)
        assert brightness(dark=False) < 0.9 * lit
        assert int(near.get_light_state()) == 0
    actor_pool.clear()
    server.release()


def test_in_fog_the_ego_drives_with_its_lamps_on_under_the_spectator(drive):
    seen = []

    def look(log, _):
        world = log.client.get_world()
        [ego] = world.get_actors().filter("vehicle.*")
        seen.append((int(ego.get_light_state()), world.get_spectator().get_location() - ego.get_location()))

    foggy = replace(bundled("straight"), weathers=((0.0, {"sun_altitude_angle": 70.0, "fog_density": 60.0}),))
    drive(foggy, Script({"0 s": "Stop, Straight"}), seconds=1, each_tick=look)
    lamps, offset = seen[-1]
    assert lamps & HEADLAMPS == HEADLAMPS
    assert (offset.x, offset.y, offset.z) == pytest.approx((0, 0, 70), abs=0.5)
