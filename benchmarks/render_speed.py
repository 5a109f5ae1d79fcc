"""What a full view costs, against the bare road mesh drawn by the same engine.

    python benchmarks/render_speed.py [TOWN.xodr ...]

A full view is what an RGB camera sends. The bare mesh is the town's lanes, drawn and read back and no more.
It is measured twice: whole and lit, as one would hand it to the engine, and at its cheapest, which is unlit
and cut into tiles that the engine can cull. All are drawn in turn from the same places, in CPU time.
"""

import argparse
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import fmean

import carla

from driveagent_ros.core import frames, rig
from driveagent_ros.core.towns import BUNDLED, read_town, town_of_file
from driveagent_ros.sim.actor_catalogue import MODELS
from driveagent_ros.sim.patches import WHOLE_TOWN
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import engine, roads, town_scene
from driveagent_ros.sim.render.renderer import Renderer
from driveagent_ros.sim.render_input import Camera, LightState, RenderScene, SceneActor, Weather
from driveagent_ros.sim.static_world import StaticWorld
from driveagent_ros.sim.town import Town

PLACES = 12
CAR = MODELS["vehicle.lincoln.mkz_2020"]
CARS_AT_M = -45, -30, -15, 15, 30, 45
BARE = "whole", "tiled"
WEATHERS = {
    "Clear day": Weather(),
    "Night, rain and fog": Weather(precipitation=100, fog_density=60, sun_altitude_deg=-90),
}


def figures_around(town: Town, ego: Pose) -> tuple[SceneActor, ...]:
    """Returns the ego, and a line of cars in its lane and the next."""
    own = town.roads.get_waypoint(carla.Location(*ego.xyz_m))
    lanes = filter(None, [own, own.get_left_lane()])
    spots = [own] + [
        spot
        for lane, at_m in itertools.product(lanes, CARS_AT_M)
        for spot in (lane.next(at_m) if at_m > 0 else lane.previous(-at_m))[:1]
    ]
    return tuple(
        SceneActor(n, CAR, Pose.of(spot.transform), (30, 60, 170)) for n, spot in enumerate(spots, 1)
    )


def rig_on(ego: SceneActor) -> Iterator[Camera]:
    for mount in rig.DEFAULT_CAMERAS.values():
        at = Pose(
            *frames.vector_to_carla(mount.position_ego_m), yaw_deg=frames.yaw_to_carla(mount.yaw_ego_rad)
        )
        size_px = rig.WIDTH_PX, rig.HEIGHT_PX
        yield Camera("rgb", ego.pose.compose(at), *size_px, mount.horizontal_fov_deg, ego.actor_id)


def cost_ms(draw: Callable[..., object], *arguments: object) -> float:
    started_s = time.process_time()
    draw(*arguments)
    return 1000 * (time.process_time() - started_s)


def measure(town: Town) -> dict[str, float]:
    costs_ms = defaultdict(list)
    lights = {signal.signal_id: LightState.RED for signal in town.signals}
    places = town.spawn_points[:: math.ceil(len(town.spawn_points) / PLACES)]
    static_world, whole, tiled = StaticWorld(town), engine.Engine(), engine.Engine()
    mesh = roads.surfaces(static_world.survey.site(WHOLE_TOWN).sections)
    with closing(whole), closing(tiled), closing(Renderer(static_world)) as full:
        whole.set_sunlight(engine.Sunlight((0.0, 0.0, 1.0), 1.0))
        engine.node_of(mesh).reparent_to(whole.root)
        town_scene.tile(tiled.root, mesh, town_scene.LAND_M).set_light_off()
        # The first place comes twice, and its first images, which allocate the buffers, are left out.
        for place in [places[0], *places]:
            figures = figures_around(town, place)
            cameras = list(rig_on(figures[0]))
            for name, bare in zip(BARE, (whole, tiled), strict=True):
                costs_ms[name].append(fmean(cost_ms(bare.colours, camera) for camera in cameras))
            for name, weather in WEATHERS.items():
                scene = RenderScene(0.0, weather, figures, lights)
                costs_ms[name].append(fmean(cost_ms(full.draw, scene, camera) for camera in cameras))
    return {name: fmean(each_ms[1:]) for name, each_ms in costs_ms.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("towns", nargs="*", type=Path, default=[BUNDLED / "towns" / "Gridford.xodr"])
    paths = parser.parse_args().towns
    print("| Town | Weather | Full view, ms | Whole mesh, ms | Ratio | Tiled mesh, ms | Ratio |")
    print(f"|{'---|' * 7}")
    for path in paths:
        town = town_of_file(path)
        costs_ms = measure(Town(town, read_town(path)))
        for name in WEATHERS:
            cells = (f"{costs_ms[bare]:.1f} | {costs_ms[name] / costs_ms[bare]:.1f}" for bare in BARE)
            print(f"| {town} | {name} | {costs_ms[name]:.1f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
