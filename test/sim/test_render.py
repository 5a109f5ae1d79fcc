"""What the cameras' pixels show."""

import math
from contextlib import closing
from dataclasses import replace

import carla
import cv2
import numpy as np
import psutil
import pytest

from carla_scenarios.generate import BUNDLED_DIR
from driveagent_ros.core.rig import DEFAULT_CAMERAS
from driveagent_ros.sim.actor_catalogue import MODELS, Tag
from driveagent_ros.sim.patches import WHOLE_TOWN
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render.renderer import Renderer
from driveagent_ros.sim.render_input import Camera, Lamps, LightState, RenderScene, SceneActor, Weather
from driveagent_ros.sim.static_object import StaticObject
from driveagent_ros.sim.static_world import StaticWorld
from driveagent_ros.sim.town import Town

SEDAN = "vehicle.lincoln.mkz_2020"
BLUE_RGB = (30, 60, 170)
EYE_M = 1.6
DAY = Weather()
NIGHT = Weather(sun_altitude_deg=-90)
FOG = Weather(cloudiness=90, fog_density=60)
RAIN = Weather(cloudiness=90, precipitation=80, precipitation_deposits=70, wetness=80)
WEATHERS = {"day": DAY, "night": NIGHT, "fog": FOG, "rain": RAIN}
# OpenCV's hues, from 0 to 180.
HUES = {LightState.RED: 1, LightState.YELLOW: 21, LightState.GREEN: 72}


class TownRenderer:
    def __init__(self, name, folder=BUNDLED_DIR / "towns", static_objects=None):
        self.town = Town(name, (folder / f"{name}.xodr").read_text())
        static_world = StaticWorld(self.town)
        if static_objects is not None:
            static_world.objects = lambda _patch: tuple(static_objects)
        self.static_objects = static_world.objects(WHOLE_TOWN)
        self.renderer = Renderer(static_world)
        self.close = self.renderer.close

    def signals(self, kind):
        return [signal for signal in self.town.signals if signal.kind == kind]

    def before(self, line, distance_m):
        waypoint = self.town.roads.get_waypoint(carla.Location(*line.pose.xyz_m))
        return Pose.of(waypoint.previous(distance_m)[0].transform)

    def bgr(self, camera, *actors, weather=DAY, lights=None, time_s=0.0):
        return self.renderer.draw(RenderScene(time_s, weather, actors, lights or {}), camera)[..., :3]

    def tags(self, camera, *actors):
        return self.bgr(replace(camera, kind="semantic_segmentation"), *actors)[..., 2]

    def depth_m(self, camera, *actors):
        """By the formula in CARLA's sensor reference."""
        return self.bgr(replace(camera, kind="depth"), *actors) @ [65536, 256, 1] * 1000 / (2**24 - 1)


@pytest.fixture(scope="module")
def grid():
    with closing(TownRenderer("Gridford")) as town_renderer:
        yield town_renderer


@pytest.fixture(scope="module")
def hills():
    with closing(TownRenderer("Hillcrest")) as town_renderer:
        yield town_renderer


@pytest.fixture(scope="module")
def avenue_line(grid):
    """The stop line of the lane next to the centre of a straight avenue, two lanes each way."""
    lines = next(signal.lines for signal in grid.signals("light") if len(signal.lines) == 2)
    return min(lines, key=lambda line: abs(line.lane_id))


@pytest.fixture(scope="module")
def road(grid, avenue_line):
    return grid.before(avenue_line, 70)


def camera_at(ground, width_px=800, fov_deg=70.0, **turn_deg):
    return Camera("rgb", ground.compose(Pose(z_m=EYE_M, **turn_deg)), width_px, width_px * 9 // 16, fov_deg)


def actor_at(ground, type_id=SEDAN, lamps=0, actor_id=2, **offset):
    model = MODELS[type_id]
    lift_m = model.half_extent_m[2] - model.centre_z_m
    return SceneActor(actor_id, model, ground.compose(Pose(z_m=lift_m, **offset)), BLUE_RGB, lamps)


def project(camera, at_m):
    """Row and column, with the first pixel's corner at 0, 0."""
    ahead_m, right_m, up_m = camera.pose.to_local(at_m)
    focal_px = camera.width_px / 2 / math.tan(math.radians(camera.horizontal_fov_deg / 2))
    return (
        camera.height_px / 2 - focal_px * up_m / ahead_m,
        camera.width_px / 2 + focal_px * right_m / ahead_m,
    )


def pixel(camera, ground, *offset_m):
    return tuple(int(at_px) for at_px in project(camera, ground.compose(Pose(*offset_m)).xyz_m))


def extent_px(mask):
    rows, columns = np.nonzero(mask)
    return rows.min(), rows.max() + 1, columns.min(), columns.max() + 1


@pytest.mark.parametrize(
    ("width_px", "fov_deg", "turn_deg"),
    [(1600, 70, {}), (801, 110, {"yaw_deg": 20}), (640, 90, {"pitch_deg": 10, "roll_deg": 15})],
)
def test_a_wall_is_where_a_pinhole_puts_it(road, width_px, fov_deg, turn_deg):
    camera = camera_at(road, width_px, fov_deg, **turn_deg)
    wall = StaticObject("static.building", Tag.BUILDING, road.compose(Pose(34, yaw_deg=180)), (4, 6, 3.6))
    with closing(TownRenderer("Gridford", static_objects=[wall])) as town_renderer:
        seen, depth_m = town_renderer.tags(camera) == Tag.BUILDING, town_renderer.depth_m(camera)
    for side in (-1, 1):
        # One pixel covers less than a tenth of a metre there.
        assert seen[pixel(camera, road, 30, side * 5.8, 3)]
        assert not seen[pixel(camera, road, 30, side * 6.2, 3)]
    at_m = road.compose(Pose(30, 4, 5)).xyz_m
    assert depth_m[pixel(camera, road, 30, 4, 5)] == pytest.approx(camera.pose.to_local(at_m)[0], rel=0.005)


def test_depth_runs_along_the_optical_axis_and_the_sky_is_1000_m(grid, road):
    camera = camera_at(road)
    depth_m = grid.depth_m(camera)
    for ahead_m, right_m in ((5, 0), (5, 3), (10, -4), (20, 0), (40, 0)):
        assert depth_m[pixel(camera, road, ahead_m, right_m)] == pytest.approx(ahead_m, rel=0.03)
    assert depth_m[0, 400] == pytest.approx(1000)


def test_a_street_has_carlas_tags(grid, road):
    camera = camera_at(road)
    image = grid.renderer.draw(RenderScene(0, DAY, (), {}), replace(camera, kind="semantic_segmentation"))
    tags = image[..., 2]
    assert not image[..., :2].any()
    assert (image[..., 3] == 255).all()
    assert tags[pixel(camera, road, 10, 0)] == 1
    assert tags[pixel(camera, road, 15, 7, 0.15)] == 2
    assert tags[pixel(camera, road, 8, -1.61)] == 24
    assert tags[0, 400] == 11
    assert {3, 6, 7, 10} <= set(np.unique(tags)) <= {1, 2, 3, 6, 7, 8, 9, 10, 11, 24}


def test_lines_have_their_type_and_colour(grid, road):
    camera = Camera("rgb", road.compose(Pose(z_m=12, pitch_deg=-90)), 800, 800, 90)
    bgr, paint = grid.bgr(camera), grid.tags(camera) == Tag.ROAD_LINE

    def painted_share(right_m):
        return paint[:, pixel(camera, road, 0, right_m)[1]].mean()

    assert [painted_share(right_m) for right_m in (-1.89, -1.75, -1.61, 0, 5.25)] == [1, 0, 1, 0, 1]
    assert 0.3 < painted_share(1.75) < 0.6
    blue, green, red = bgr[pixel(camera, road, 0, -1.61)].astype(int)
    assert red > green > 2 * blue
    white = bgr[pixel(camera, road, 0, 5.25)]
    assert white.min() > 0.9 * white.max() > 130


def test_a_junction_has_a_stop_line_and_a_zebra(grid, avenue_line):
    line = avenue_line.pose
    camera = Camera("rgb", line.compose(Pose(z_m=12, pitch_deg=-90)), 800, 800, 90)
    paint = grid.tags(camera) == Tag.ROAD_LINE
    row, column = pixel(camera, line, -0.25, 0)
    assert paint[row, column - 50 : column + 50].all()
    stripes = np.diff(paint[: row - 20].astype(int), axis=1).clip(0).sum(axis=1)
    assert stripes.max() >= 12


def test_a_kerb_is_raised(grid, road):
    camera = Camera("rgb", road.compose(Pose(z_m=10, pitch_deg=-90)), 400, 400, 90)
    depth_m = grid.depth_m(camera)
    step_m = depth_m[pixel(camera, road, 0, 4)] - depth_m[pixel(camera, road, 0, 7, 0.15)]
    assert step_m == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize("type_id", MODELS)
def test_a_model_fills_its_bounding_box(grid, road, type_id):
    model = MODELS[type_id]
    length_m, _, height_m = 2 * np.array(model.half_extent_m)
    # From the side and far away, so that the box's outline is its near face, and above the town's trees.
    ground, distance_m = road.compose(Pose(z_m=300)), max(50, 8 * length_m, 14 * height_m)
    camera = replace(camera_at(ground, fov_deg=10), pose=ground.compose(Pose(z_m=height_m / 2 + 0.3)))
    shown = actor_at(ground, type_id, x_m=distance_m, yaw_deg=90)
    top, bottom, left, right = extent_px(np.isin(grid.tags(camera, shown), (model.tag, Tag.RIDER)))
    px_per_m = 400 / math.tan(math.radians(5)) / distance_m
    # CARLA's box for a child is far wider than the child.
    is_child = model.is_walker and height_m < 1.5
    assert (right - left) / px_per_m == pytest.approx(length_m, rel=0.1, abs=0.35 if is_child else 0.15)
    assert (bottom - top) / px_per_m == pytest.approx(height_m, rel=0.1, abs=0.15)
    assert bottom == pytest.approx(pixel(camera, ground, distance_m - model.half_extent_m[1], 0)[0], abs=6)


def test_walkers_wear_colours_that_stand_out_from_the_road(grid, road):
    camera = camera_at(road)
    for type_id in (type_id for type_id, model in MODELS.items() if model.is_walker):
        # The server paints whatever has no colour attribute grey.
        person = replace(actor_at(road, type_id, x_m=10), colour_rgb=(200, 200, 200))
        chest = pixel(camera, road, 10, 0, 1.4 * person.model.half_extent_m[2])
        assert np.ptp(grid.bgr(camera, person)[chest]) > 50, type_id


def test_a_lorry_hides_a_person(grid, road):
    camera, person = camera_at(road), actor_at(road, "walker.pedestrian.0001", x_m=20)
    lorry = actor_at(road, "vehicle.carlamotors.carlacola", actor_id=3, x_m=12)
    chest = pixel(camera, road, 20, 0, 1.3)
    assert grid.tags(camera, person)[chest] == Tag.PEDESTRIAN
    assert grid.depth_m(camera, person)[chest] == pytest.approx(19.9, abs=0.15)
    assert Tag.PEDESTRIAN not in grid.tags(camera, lorry, person)
    assert grid.depth_m(camera, person, lorry)[chest] == pytest.approx(12 - 2.6, abs=0.1)


def test_a_building_hides_a_car(grid):
    house = next(static_object for static_object in grid.static_objects if static_object.tag == Tag.BUILDING)
    depth_m = house.half_extent_m[0]
    camera = camera_at(house.pose.compose(Pose(depth_m + 12, yaw_deg=180)))
    assert Tag.CAR in grid.tags(camera, actor_at(house.pose, x_m=depth_m + 3))
    assert Tag.CAR not in grid.tags(camera, actor_at(house.pose, x_m=-depth_m - 3))


def test_the_rig_does_not_see_its_own_car_but_a_chase_camera_does(grid, road):
    ego = actor_at(road, actor_id=1)
    for mount in DEFAULT_CAMERAS.values():
        x_m, left_m, z_m = mount.position_ego_m
        pose = road.compose(Pose(x_m, -left_m, z_m, yaw_deg=-math.degrees(mount.yaw_ego_rad)))
        assert Tag.CAR not in grid.tags(Camera("rgb", pose, 320, 180, mount.horizontal_fov_deg, 1), ego)
    assert Tag.CAR in grid.tags(replace(camera_at(road.compose(Pose(-8))), carrier_id=1), ego)


def lit_hues(town_renderer, camera, signal, state, weather=DAY):
    """The hues of the pixels that the signal lights up, in an image shrunk to a small model's size."""
    dark, lit = (
        cv2.resize(
            town_renderer.bgr(camera, weather=weather, lights={signal.signal_id: shown}),
            (384, 216),
            interpolation=cv2.INTER_AREA,
        )
        for shown in (LightState.OFF, state)
    )
    return cv2.cvtColor(lit, cv2.COLOR_BGR2HSV)[..., 0][cv2.subtract(lit, dark).max(axis=2) > 90]


@pytest.mark.parametrize("weather", WEATHERS)
@pytest.mark.parametrize("distance_m", [2, 40])
def test_a_lights_colour_survives_shrinking(grid, avenue_line, weather, distance_m):
    signal = next(signal for signal in grid.signals("light") if avenue_line in signal.lines)
    camera = camera_at(grid.before(avenue_line, distance_m), 1600)
    for state, hue in HUES.items():
        hues = lit_hues(grid, camera, signal, state, WEATHERS[weather]).astype(int)
        assert (abs((hues - hue + 90) % 180 - 90) < 10).sum() >= 8, state


@pytest.mark.parametrize("distance_m", [2, 40])
def test_every_light_shows_to_its_own_lane(grid, hills, distance_m):
    for town_renderer in (grid, hills):
        for signal in town_renderer.signals("light"):
            camera = camera_at(town_renderer.before(signal.lines[0], distance_m))
            assert len(lit_hues(town_renderer, camera, signal, LightState.GREEN)) >= 4, signal.signal_id


def test_other_arms_lights_do_not_show(grid):
    for phases in grid.town.light_groups:
        own = next(signal for signal in grid.signals("light") if signal.signal_id in phases[0])
        others = {light: LightState.GREEN for phase in phases[1:] for light in phase}
        camera = camera_at(grid.before(own.lines[0], 4))
        assert np.array_equal(grid.bgr(camera, lights=others), grid.bgr(camera))


def test_a_stop_sign_is_red_and_a_speed_sign_white(grid):
    for kind, is_red in (("stop", True), ("speed_limit", False)):
        sign = next(f for f in grid.static_objects if f.signal and f.signal.kind == kind)
        camera = camera_at(sign.pose.compose(Pose(-10, -3)))
        row, column = pixel(camera, sign.pose, 0, 0, 2.6)
        middle = np.s_[row - 20 : row + 20, column - 20 : column + 20]
        assert (grid.tags(camera)[middle] == Tag.TRAFFIC_SIGN).all()
        blue, _, red = grid.bgr(camera)[middle].mean(axis=(0, 1))
        assert (red > 1.4 * blue) == is_red


@pytest.mark.parametrize("weather", WEATHERS)
def test_brake_lights_show_from_behind(grid, road, weather):
    def bright_red_px(lamps, yaw_deg=0):
        car = actor_at(road, lamps=lamps, x_m=15, yaw_deg=yaw_deg)
        bgr = grid.bgr(camera_at(road), car, weather=WEATHERS[weather])
        return ((bgr[..., 2] > 225) & (bgr[..., 1] < 130)).sum()

    assert bright_red_px(Lamps.BRAKE) > 100
    assert bright_red_px(0) == bright_red_px(Lamps.BRAKE, yaw_deg=180) == 0


def test_night_is_dark_except_in_the_headlights(grid, road):
    camera, ego = replace(camera_at(road), carrier_id=1), actor_at(road, actor_id=1)
    night = grid.bgr(camera, ego, weather=NIGHT)
    assert night.mean() < 0.5 * grid.bgr(camera, ego).mean()
    ahead = pixel(camera, road, 10, 0)
    assert night[ahead].mean() > 1.4 * grid.bgr(camera, weather=NIGHT)[ahead].mean()


def test_fog_hides_far_things_more_than_near_ones(grid, road):
    camera = camera_at(road)

    def contrast(ahead_m, weather):
        boot = pixel(camera, road, ahead_m - 2.45, 0, 0.8)
        cars = (replace(actor_at(road, x_m=ahead_m), colour_rgb=(grey,) * 3) for grey in (255, 0))
        white, black = (grid.bgr(camera, car, weather=weather)[boot].mean() for car in cars)
        return white - black

    near, far = (contrast(at_m, FOG) / contrast(at_m, FOG._replace(fog_density=0)) for at_m in (10, 60))
    assert near > 0.8
    assert 0.3 < far < 0.5


def test_rain_falls_and_wets_the_road(grid, road):
    camera = camera_at(road)

    def moving_px(weather):
        now, later = (grid.bgr(camera, weather=weather, time_s=time_s) for time_s in (0.0, 0.05))
        return (now != later).any(axis=2).sum()

    dry = RAIN._replace(precipitation=0, precipitation_deposits=0, wetness=0)
    assert moving_px(RAIN) > 2000
    assert moving_px(dry) == 0
    wet_bgr, dry_bgr = (grid.bgr(camera, weather=dry._replace(wetness=wetness)) for wetness in (100, 0))
    changed, tags = cv2.absdiff(wet_bgr, dry_bgr).max(axis=2) > 3, grid.tags(camera)
    assert changed[tags == Tag.ROAD].mean() > 0.5
    assert changed[tags == Tag.BUILDING].mean() < 0.01


def test_an_image_depends_only_on_its_scene_and_camera(grid, road):
    scene = RenderScene(
        3.0, RAIN._replace(sun_altitude_deg=-20), (actor_at(road, lamps=Lamps.BRAKE, x_m=9),), {}
    )
    with closing(TownRenderer("Gridford")) as fresh:
        for kind in ("rgb", "depth", "semantic_segmentation"):
            camera = replace(camera_at(road), kind=kind)
            grid.bgr(camera_at(road.compose(Pose(40)), 320), actor_at(road, x_m=50), weather=FOG)
            assert np.array_equal(grid.renderer.draw(scene, camera), fresh.renderer.draw(scene, camera))


def test_hill_roads_lie_at_their_height(hills):
    for waypoint in hills.town.roads.generate_waypoints(40.0):
        at = waypoint.transform.location
        camera = Camera("rgb", Pose(at.x, at.y, at.z + 4, pitch_deg=-90), 33, 33, 40)
        assert hills.depth_m(camera)[16, 16] == pytest.approx(4, abs=0.06)
        assert hills.tags(camera)[16, 16] in (Tag.ROAD, Tag.ROAD_LINE)


@pytest.fixture(scope="module")
def town04(public_data):
    with closing(TownRenderer("Town04", public_data / "maps")) as town_renderer:
        yield town_renderer


def test_a_bridge_roofs_the_road_below(town04):
    points_m = np.array([Pose.of(w.transform).xyz_m for w in town04.town.roads.generate_waypoints(4.0)])
    high_m, low_m = points_m[points_m[:, 2] > 9], points_m[points_m[:, 2] < 1]
    gaps_m = np.linalg.norm(high_m[:, None, :2] - low_m[:, :2], axis=2)
    high, low = np.unravel_index(gaps_m.argmin(), gaps_m.shape)
    camera = Camera("rgb", Pose(*(low_m[low] + (0, 0, EYE_M)), pitch_deg=90), 33, 33, 40)
    assert town04.tags(camera)[16, 16] == Tag.BRIDGE
    assert town04.depth_m(camera)[16, 16] == pytest.approx(high_m[high, 2] - camera.pose.z_m, abs=1.2)


def test_the_ground_has_no_holes(town04):
    for index, waypoint in enumerate(town04.town.roads.generate_waypoints(3.0)[::25]):
        ground = Pose.of(waypoint.transform)._replace(pitch_deg=0)
        assert Tag.SKY not in town04.tags(camera_at(ground, 320, yaw_deg=55 * index))[100:], ground


@pytest.mark.parametrize(("yaw_deg", "roll_deg"), [(0, 0), (12, 15)])
def test_a_wall_has_a_window_in_each_bay_of_each_storey(road, yaw_deg, roll_deg):
    # Four bays wide and two storeys high.
    wall = StaticObject("static.building", Tag.BUILDING, road.compose(Pose(24, yaw_deg=180)), (4, 5.8, 3.6))
    camera = camera_at(road, 1600, yaw_deg=yaw_deg, roll_deg=roll_deg)
    with closing(TownRenderer("Gridford", static_objects=[wall])) as town_renderer:
        grey = town_renderer.bgr(camera).mean(axis=2)
    for bay, storey in np.ndindex(4, 2):
        right_m, floor_m = 2.9 * (bay - 1.5) + 0.2, 0.35 + 3.2 * storey
        window, plaster = (grey[pixel(camera, road, 20, right_m, floor_m + up_m)] for up_m in (1.7, 0.25))
        assert window < 0.7 * plaster


def test_loading_town_after_town_takes_no_more_memory():
    def resident_mb_after_a_town():
        with closing(TownRenderer("Ringway", static_objects=[])) as town_renderer:
            town_renderer.tags(Camera("rgb", Pose(z_m=EYE_M), 2048, 2048, 70))
        return psutil.Process().memory_info().rss / 1e6

    # A frame buffer of this size is 34 MB.
    sizes_mb = [resident_mb_after_a_town() for _ in range(6)]
    assert sizes_mb[-1] - sizes_mb[1] < 60
