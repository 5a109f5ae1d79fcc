"""People, on foot and on two wheels."""

import itertools
import math
import zlib

import numpy as np
from numpy.typing import ArrayLike

from driveagent_ros.sim.actor_catalogue import Model, Tag
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render.mesh import Floats, Mesh, Rgb, circle
from driveagent_ros.sim.render.vehicles import HUB_RGB, TRIM_RGB, TYRE_RGB

PHASES = 8
STRIDE_M = 1.5
STANDING_M = 1.86
SKINS_RGB = ((232, 190, 160), (196, 146, 110), (136, 94, 68))
HAIRS_RGB = ((40, 32, 28), (104, 70, 40), (188, 160, 100), (150, 150, 150))
# No greys, which would be lost against the road and its paint.
SHIRTS_RGB = ((0, 150, 160), (226, 96, 28), (40, 100, 210), (206, 50, 130), (220, 180, 40), (130, 70, 190))
TROUSERS_RGB = ((44, 58, 98), (48, 48, 52), (150, 132, 100), (70, 90, 130), (86, 62, 50))


def phase_of(travelled_m: float) -> int:
    """The frame of the walk cycle after that distance. Phase 0 is standing straight."""
    return round(travelled_m / STRIDE_M * PHASES) % PHASES


def walker(model: Model, phase: int) -> Mesh:
    """A walker's mesh. As in CARLA, the blueprint's number decides the clothes."""
    shirt_rgb = SHIRTS_RGB[int(model.type_id.rsplit(".", 1)[1]) % len(SHIRTS_RGB)]
    angle = phase * math.tau / PHASES
    hip_m = np.array([0, 0, 0.97 - 0.06 * math.sin(angle) ** 2])
    neck_m = hip_m + np.array([0.02, 0, 0.6])
    legs_m, arms_m = [], []
    for side in (-1, 1):
        swing = side * math.sin(angle)
        lift = max(side * math.cos(angle), 0.0) * (phase % (PHASES // 2) != 0)
        knee_m = (0.22 * swing + 0.1 * lift + 0.02, side * 0.1, 0.52)
        legs_m.append([knee_m, (0.36 * swing, side * 0.1, 0.06 + 0.1 * lift)])
        arms_m.append([(-0.13 * swing - 0.02, side * 0.24, 1.2), (0.05 - 0.26 * swing, side * 0.24, 0.94)])
    body, mesh = _body(model, model.tag, shirt_rgb, hip_m, neck_m, legs_m, arms_m), Mesh()
    half_height_m = model.half_extent_m[2]
    mesh.add(body, Pose(z_m=-half_height_m), 2 * half_height_m / STANDING_M)
    return mesh


def two_wheeler(model: Model, rgb: Rgb, phase: int) -> Mesh:
    length_m, width_m, half_height_m = model.half_extent_m
    motor, wheel_m = model.shape == "motorcycle", 0.32
    back_m, front_m = (wheel_m - length_m, 0, wheel_m), (length_m - wheel_m, 0, wheel_m)
    saddle_m = np.array([-0.22, 0, 2 * half_height_m - 0.8])
    bar_m, crank_m = (front_m[0] - 0.12, 0, saddle_m[2] + 0.12), (-0.06, 0, 0.3)
    mesh = Mesh(model.tag)
    for hub_m in (back_m, front_m):
        if motor:
            mesh.tube(np.add(hub_m, (0, -0.08, 0)), np.add(hub_m, (0, 0.08, 0)), wheel_m, TYRE_RGB, sides=12)
            mesh.tube(np.add(hub_m, (0, -0.1, 0)), np.add(hub_m, (0, 0.1, 0)), 0.17, HUB_RGB, sides=8)
        else:
            rim_m = np.insert(circle(12) * (wheel_m - 0.02), 1, 0, axis=1) + hub_m
            for start_m, end_m in itertools.pairwise([*rim_m, rim_m[0]]):
                mesh.tube(start_m, end_m, 0.035, TYRE_RGB, sides=4)
    for bar in (
        (back_m, saddle_m),
        (back_m, crank_m),
        (crank_m, saddle_m),
        (crank_m, bar_m),
        (bar_m, front_m),
    ):
        mesh.tube(bar[0], bar[1], 0.03, rgb, sides=4)
    grip_m = min(width_m, 0.3)
    mesh.tube(np.add(bar_m, (0, -grip_m, 0)), np.add(bar_m, (0, grip_m, 0)), 0.025, TRIM_RGB, sides=4)
    if motor:
        mesh.ball((0.28, 0, 0.68), (0.48, 0.24, 0.28), rgb)
        mesh.box((0.0, 0, 0.38), (0.3, 0.15, 0.16), TRIM_RGB)
        mesh.tube((-0.1, 0, 0.62), (-0.7 * length_m, 0, 0.78), 0.17, rgb, end_radius_m=0.08)
    legs_m, arms_m = [], []
    for side in (-1, 1):
        turn = 0.0 if motor else side * 0.16
        ahead_m, up_m = (
            turn * math.cos(phase * math.tau / PHASES),
            -turn * math.sin(phase * math.tau / PHASES),
        )
        knee_m = (0.12, side * (0.27 if motor else 0.15), saddle_m[2] - 0.14 + 0.7 * up_m)
        legs_m.append([knee_m, (crank_m[0] + ahead_m, knee_m[1], crank_m[2] + up_m)])
        arms_m.append([(0.16, side * 0.27, bar_m[2] + 0.15), (bar_m[0], side * grip_m, bar_m[2])])
    neck_m = saddle_m + np.array([0.26, 0, 0.52])
    mesh.add(_body(model, Tag.RIDER, (60, 62, 72) if motor else rgb, saddle_m, neck_m, legs_m, arms_m))
    mesh.tag = Tag.RIDER
    mesh.ball(neck_m + np.array([0, 0, 0.19]), (0.145, 0.125, 0.1), (235, 235, 230))
    return mesh


def _body(
    model: Model,
    tag: Tag,
    shirt_rgb: Rgb,
    hip_m: Floats,
    neck_m: Floats,
    legs_m: ArrayLike,
    arms_m: ArrayLike,
) -> Mesh:
    """A person's mesh. Limbs are given left then right, each as its middle joint and its end."""
    look = zlib.crc32(model.type_id.encode())
    skin_rgb, hair_rgb, trousers_rgb = (
        choices[look % len(choices)] for choices in (SKINS_RGB, HAIRS_RGB, TROUSERS_RGB)
    )
    mesh = Mesh(tag)
    ring = np.insert(circle(8), 2, 0, axis=1)
    girths = ((-0.08, 0.125, 0.19), (0.35, 0.12, 0.17), (0.85, 0.135, 0.22), (1.0, 0.07, 0.1))
    mesh.loft([hip_m + up * (neck_m - hip_m) + ring * (x_m, y_m, 0) for up, x_m, y_m in girths], shirt_rgb)
    mesh.ball(neck_m + np.array([0.02, 0, 0.13]), (0.105, 0.095, 0.145), skin_rgb)
    mesh.ball(neck_m + np.array([-0.015, 0, 0.19]), (0.115, 0.108, 0.108), hair_rgb)
    for side, leg_m, arm_m in zip((-1, 1), np.asarray(legs_m), np.asarray(arms_m), strict=True):
        mesh.tube(hip_m + np.array([0, side * 0.09, 0]), leg_m[0], 0.1, trousers_rgb, end_radius_m=0.075)
        mesh.tube(leg_m[0], leg_m[1], 0.075, trousers_rgb, end_radius_m=0.055)
        mesh.box(tuple(leg_m[1] + (0.04, 0, -0.02)), (0.12, 0.05, 0.04), TRIM_RGB)
        mesh.tube(neck_m + np.array([0, side * 0.2, -0.08]), arm_m[0], 0.058, shirt_rgb)
        mesh.tube(arm_m[0], arm_m[1], 0.046, skin_rgb)
    return mesh
