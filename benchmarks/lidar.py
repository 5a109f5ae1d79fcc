"""What the Leaderboard's lidar costs, and how well its ranges agree with the depth camera.

    python benchmarks/lidar.py [TOWN.xodr ...]

The cost is the CPU time of one 0.05 s step of the lidar, against that of one 1600 x 900 RGB view, which is
the mean of the six cameras. Both are taken in turn at the same places, among cars, walkers and props.
The agreement is with four depth cameras that stand where the lidar does, and together look all round.
"""

import argparse
import itertools
import math
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from render_speed import CAR, PLACES, cost_ms, figures_around, rig_on

from driveagent_ros.core.rig_file import LEADERBOARD_ATTRIBUTES, LIDAR
from driveagent_ros.core.towns import BUNDLED, read_town, town_of_file
from driveagent_ros.sim.actors import RpcError
from driveagent_ros.sim.blueprints import STRING
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.releases import choose_release
from driveagent_ros.sim.render_input import Camera
from driveagent_ros.sim.sensors import make_sensor
from driveagent_ros.sim.static_world import StaticWorld
from driveagent_ros.sim.surroundings import Surroundings
from driveagent_ros.sim.town import Town
from driveagent_ros.sim.world import World

STEP_S = 0.05
STEPS = 6
ROOF = Pose(z_m=2.5)
BESIDE_THE_ROAD = {
    "walker.pedestrian.0001": Pose(8, 2.6, 1),
    "walker.pedestrian.0002": Pose(-10, 2.8, 1),
    "static.prop.streetbarrier": Pose(5, 2.5),
    "static.prop.vendingmachine": Pose(-5, 4),
}
DEPTH_PX = 1600, 900
TOLERANCE_M = 0.05
# Pixels that are further out of plane than this share of their depth show more than one surface.
OUT_OF_PLANE = 0.002


def range_errors_m(points_m: NDArray[Any], bgra: NDArray[np.uint8], fov_deg: float) -> tuple[Any, Any]:
    """How far a depth image's range is from that of each point (n, 3) in its view, and which are shared.

    The image is read between its pixels, in inverse depth, which is exact on a plane. A point is shared if
    the 4 x 4 pixels around it show one plane, as an image does not say where between two pixels an edge is.
    """
    nearness = (2**24 - 1) / 1000 / (bgra[..., :3] @ np.array([65536.0, 256.0, 1.0]))
    size_px = np.array(nearness.shape)
    points_m = points_m[points_m[:, 0] > 0]
    focal_px = size_px[1] / 2 / math.tan(math.radians(fov_deg / 2))
    at_px = (size_px - 1) / 2 + focal_px * points_m[:, [2, 1]] * (-1, 1) / points_m[:, :1]
    in_view = ((at_px >= 1) & (at_px < size_px - 2)).all(axis=1)
    points_m, (shares, corners) = points_m[in_view], np.modf(at_px[in_view])
    blocks = np.lib.stride_tricks.sliding_window_view(nearness, (4, 4))[tuple(corners.astype(int).T - 1)]
    bends = np.maximum(*(np.abs(np.diff(blocks, 2, axis)).max(axis=(1, 2)) for axis in (1, 2)))
    down, across = (np.column_stack([1 - share, share]) for share in shares.T)
    read = np.einsum("ni,nij,nj->n", down, blocks[:, 1:3, 1:3], across)
    errors_m = np.linalg.norm(points_m, axis=1) * np.abs(1 / (read * points_m[:, 0]) - 1)
    return errors_m, bends < OUT_OF_PLANE * read


def populated(static_world: StaticWorld, place: Pose) -> World:
    world = World(static_world, itertools.count(1))
    cars = [(CAR.type_id, each.pose) for each in figures_around(world.town, place)]
    others = [(type_id, cars[0][1].compose(offset)) for type_id, offset in BESIDE_THE_ROAD.items()]
    for type_id, pose in cars + others:
        with suppress(RpcError):  # The spot is taken.
            world.spawn([0, type_id, []], pose, None)
    return world


def measure(town: Town) -> dict[str, float]:
    static_world, costs_ms, comparisons = StaticWorld(town), defaultdict(list), []
    surroundings = Surroundings(World(static_world, itertools.count(1)))
    attributes = [[name, STRING, str(value)] for name, value in LEADERBOARD_ATTRIBUTES[LIDAR].items()]
    for place in town.spawn_points[:: math.ceil(len(town.spawn_points) / PLACES)]:
        world = populated(static_world, place)
        lidar = make_sensor(
            world.spawn([0, LIDAR, attributes], ROOF, world.bodies[0]), 0, choose_release(None)
        )
        # The first step at each place, which builds its scenery, is left out.
        for step, camera in enumerate([None, *rig_on(world.scene().actors[0])][: STEPS + 1]):
            surroundings.refresh(world)
            lidar.is_due(STEP_S)
            started_s = time.process_time()
            [(_, (message,))] = lidar.measure(surroundings)
            if camera:
                costs_ms["lidar"].append(1000 * (time.process_time() - started_s))
                costs_ms["view"].append(cost_ms(surroundings.draw, camera))
            else:
                for first in rig_on(world.scene().actors[0]):
                    surroundings.draw(first)
            if step < 2:  # One turn.
                points_m = np.frombuffer(message, "<f4", offset=8 + 4 * 64).reshape(-1, 4)[:, :3]
                for turn in (Pose(yaw_deg=yaw_deg) for yaw_deg in (0, 90, 180, 270)):
                    image = surroundings.draw(Camera("depth", lidar.actor.pose.compose(turn), *DEPTH_PX, 90))
                    comparisons.append(range_errors_m(points_m @ turn.rotation(), image, 90))
    in_view_m, is_shared = map(np.concatenate, zip(*comparisons, strict=True))
    return {name: fmean(each_ms) for name, each_ms in costs_ms.items()} | {
        "shared": is_shared.mean(),
        "shared agree": (in_view_m[is_shared] <= TOLERANCE_M).mean(),
        "all agree": (in_view_m <= TOLERANCE_M).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("towns", nargs="*", type=Path, default=[BUNDLED / "towns" / "Gridford.xodr"])
    paths = parser.parse_args().towns
    print("| Town | Lidar, ms | View, ms | Ratio | Shared | Shared, within 5 cm | All, within 5 cm |")
    print(f"|{'---|' * 7}")
    for path in paths:
        town = town_of_file(path)
        got = measure(Town(town, read_town(path)))
        costs = f"{got['lidar']:.1f} | {got['view']:.1f} | {got['lidar'] / got['view']:.2f}"
        shares = " | ".join(f"{got[name]:.2%}" for name in ("shared", "shared agree", "all agree"))
        print(f"| {town} | {costs} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
