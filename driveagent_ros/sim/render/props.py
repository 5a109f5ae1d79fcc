"""Props. Each is built in a unit box (x and y from -1 to 1, z from 0 to 1) and stretched to its model's."""

import itertools
from collections.abc import Callable

import numpy as np

from driveagent_ros.sim.actor_catalogue import CAR_DOOR, MODELS, Model, Tag
from driveagent_ros.sim.render.mesh import Mesh, Rgb, circle, rectangle

ORANGE_RGB = (250, 104, 20)
WHITE_RGB = (240, 240, 236)
RED_RGB = (208, 36, 32)
YELLOW_RGB = (250, 200, 30)
DARK_RGB = (40, 42, 46)
STEEL_RGB = (140, 144, 148)
WOOD_RGB = (150, 106, 62)
LEAF_RGB = (62, 112, 52)


def prop(model: Model) -> Mesh:
    unit = Mesh(model.tag)
    SHAPES[model.shape](unit)
    return _stretched(unit, model)


def car_door(tag: Tag, paint_rgb: Rgb) -> Mesh:
    unit = Mesh(tag)
    _door(unit, paint_rgb)
    return _stretched(unit, MODELS[CAR_DOOR])


def _stretched(unit: Mesh, model: Model) -> Mesh:
    mesh, (x_m, y_m, z_m) = Mesh(), model.half_extent_m
    mesh.add(unit, scale=(x_m, y_m, 2 * z_m))
    return mesh


def _cone(mesh: Mesh) -> None:
    mesh.box((0, 0, 0.03), (1, 1, 0.03), ORANGE_RGB)
    for index, (low, high) in enumerate(itertools.pairwise((0.06, 0.35, 0.5, 0.64, 0.8, 1.0))):
        rgb = WHITE_RGB if index % 2 else ORANGE_RGB
        mesh.tube((0, 0, low), (0, 0, high), 0.85 - 0.72 * low, rgb, 8, 0.85 - 0.72 * high)


def _barrier(mesh: Mesh) -> None:
    for x in (-0.9, 0.9):
        mesh.box((x, 0, 0.5), (0.06, 0.15, 0.5), STEEL_RGB)
        mesh.box((x, 0, 0.03), (0.1, 1, 0.03), DARK_RGB)
    for z, stripe in itertools.product((0.42, 0.85), range(7)):
        mesh.box(((stripe - 3) * 2 / 7, 0, z), (1 / 7, 0.3, 0.12), WHITE_RGB if stripe % 2 else RED_RGB)


def _warning(mesh: Mesh) -> None:
    """A striped trailer under crossed warning boards, as scenarios turn these any way round."""
    for stripe in range(5):
        mesh.box((0, (stripe - 2) * 0.4, 0.22), (1, 0.2, 0.09), WHITE_RGB if stripe % 2 else RED_RGB)
    for x, y in itertools.product((-0.8, 0.8), repeat=2):
        mesh.box((x, y, 0.065), (0.12, 0.12, 0.065), DARK_RGB)
    mesh.box((0, 0, 0.36), (0.08, 0.08, 0.05), STEEL_RGB)
    inner = [(-0.62, 0.47), (0.62, 0.47), (0.0, 0.89)]
    layers = (
        (0.03, RED_RGB, [(-0.95, 0.41), (0.95, 0.41), (0.0, 1.0)]),
        (0.07, YELLOW_RGB, inner),
        (0.11, DARK_RGB, [(-0.05, 0.58), (0.05, 0.58), (0.08, 0.76), (-0.08, 0.76)]),
        (0.11, DARK_RGB, [(-0.06, 0.5), (0.06, 0.5), (0.06, 0.545), (-0.06, 0.545)]),
    )
    for axis, (depth, rgb, outline) in itertools.product((0, 1), layers):
        mesh.loft([np.insert(np.array(outline), axis, side * depth, axis=1) for side in (-1, 1)], rgb)


def _billboard(mesh: Mesh) -> None:
    mesh.box((0, 0, 0.06), (0.7, 1, 0.06), DARK_RGB)
    mesh.box((0, 0, 0.56), (1, 0.6, 0.44), DARK_RGB)
    for z, half, rgb in ((0.72, 0.24, (60, 150, 210)), (0.41, 0.07, WHITE_RGB), (0.25, 0.09, YELLOW_RGB)):
        mesh.box((0, 0, z), (0.88, 1, half), rgb)


def _shelter(mesh: Mesh) -> None:
    glass_rgb = (150, 184, 196)
    mesh.box((0, 0, 0.97), (1, 1, 0.03), (50, 76, 96))
    mesh.box((0, -0.88, 0.5), (0.94, 0.02, 0.42), glass_rgb)
    mesh.box((0, -0.55, 0.18), (0.7, 0.2, 0.015), WOOD_RGB)
    for x in (-0.95, 0.95):
        mesh.box((x, -0.1, 0.5), (0.01, 0.76, 0.42), glass_rgb)
        for y in (-0.88, 0.7):
            mesh.box((x, y, 0.47), (0.03, 0.06, 0.47), DARK_RGB)


def _container(mesh: Mesh) -> None:
    green_rgb = (50, 116, 78)
    mesh.loft([rectangle(-0.88, 0.88, 0.82, 0.1), rectangle(-0.97, 0.97, 0.95, 0.84)], green_rgb)
    mesh.loft([rectangle(-1, 1, 1, 0.84), rectangle(-1, 1, 1, 0.9), rectangle(-0.9, 0.9, 0.5, 1)], DARK_RGB)
    for x, y in itertools.product((-0.72, 0.72), (-0.62, 0.62)):
        mesh.box((x, y, 0.05), (0.08, 0.1, 0.05), DARK_RGB)


def _debris(mesh: Mesh) -> None:
    rng = np.random.default_rng(0)
    ring = np.insert(circle(10), 2, 0, axis=1)
    mesh.loft([ring, ring * 0.6 + (0, 0, 0.55)], (124, 98, 70))
    for x, y, shade in rng.uniform((-0.7, -0.7, 70), (0.7, 0.7, 170), (10, 3)).tolist():
        mesh.ball((x, y, 0.5), (0.13, 0.15, 0.54), (int(shade), int(shade * 0.9), int(shade * 0.78)), sides=5)


def _kiosk(mesh: Mesh) -> None:
    mesh.box((0, 0, 0.19), (0.9, 0.95, 0.19), (196, 66, 48))
    mesh.box((0, 0, 0.395), (1, 1, 0.015), WHITE_RGB)
    mesh.box((0, 0, 0.6), (0.7, 0.8, 0.19), (84, 70, 60))
    for x, y in itertools.product((-0.86, 0.86), (-0.92, 0.92)):
        mesh.box((x, y, 0.6), (0.04, 0.02, 0.19), WHITE_RGB)
    gable = np.array([(-1, 0.77), (1, 0.77), (1, 0.83), (0, 1.0), (-1, 0.83)])
    for index, ends in enumerate(itertools.pairwise(np.linspace(-1, 1, 10))):
        mesh.loft([np.insert(gable, 1, y, axis=1) for y in ends], WHITE_RGB if index % 2 else RED_RGB)


def _bale(mesh: Mesh) -> None:
    outline = circle(12) * (1, 0.5) + (0, 0.49)
    for index, ends in enumerate(itertools.pairwise((-1, -0.55, -0.47, 0.47, 0.55, 1))):
        rgb = (150, 118, 56) if index % 2 else (214, 182, 96)
        mesh.loft([np.insert(outline, 0, x, axis=1) for x in ends], rgb)


def _cabinet(mesh: Mesh) -> None:
    mesh.box((0, 0, 0.5), (1, 0.92, 0.5), RED_RGB)
    mesh.box((-0.2, 0, 0.62), (0.65, 1, 0.3), (170, 204, 220))
    mesh.box((0.72, 0, 0.6), (0.14, 1, 0.14), STEEL_RGB)
    mesh.box((-0.2, 0, 0.16), (0.55, 1, 0.05), DARK_RGB)


def _crate(mesh: Mesh) -> None:
    mesh.box((0, 0, 0.49), (0.98, 0.98, 0.49), (176, 140, 96))
    for x in (-0.55, 0.55):
        mesh.box((x, 0, 0.5), (0.07, 1, 0.5), WOOD_RGB)


def _bag(mesh: Mesh) -> None:
    mesh.ball((0, 0, 0.5), (1.1, 1.1, 0.54), (58, 70, 96))


def _bin(mesh: Mesh) -> None:
    mesh.tube((0, 0, 0), (0, 0, 0.9), 0.85, (70, 104, 84), 12, 0.98)
    mesh.tube((0, 0, 0.9), (0, 0, 1), 1.03, DARK_RGB, 12)


def _planter(mesh: Mesh) -> None:
    mesh.loft([rectangle(-0.85, 0.85, 0.85, 0), rectangle(-1, 1, 1, 0.7)], (178, 98, 66))
    mesh.ball((0, 0, 0.75), (0.9, 0.9, 0.27), LEAF_RGB)


def _table(mesh: Mesh) -> None:
    mesh.box((0, 0, 0.95), (1, 1, 0.05), WOOD_RGB)
    for x, y in itertools.product((-0.9, 0.9), repeat=2):
        mesh.box((x, y, 0.45), (0.06, 0.06, 0.45), DARK_RGB)


def _tree(mesh: Mesh) -> None:
    mesh.tube((0, 0, 0), (0, 0, 0.4), 0.08, (92, 68, 48))
    mesh.ball((0, 0, 0.63), (1.15, 1.15, 0.4), LEAF_RGB)


def _door(mesh: Mesh, paint_rgb: Rgb = (200, 200, 205)) -> None:
    """Hinged at its +x end."""
    mesh.box((0, 0, 0.36), (1, 1, 0.34), paint_rgb)
    window = np.array([(-1, 0.7), (0.95, 0.7), (0.2, 1.0), (-0.9, 1.0)])
    mesh.loft([np.insert(window, 1, y, axis=1) for y in (-0.4, 0.4)], (46, 60, 74))


SHAPES: dict[str, Callable[[Mesh], None]] = {
    "bag": _bag,
    "bale": _bale,
    "barrier": _barrier,
    "billboard": _billboard,
    "bin": _bin,
    "cabinet": _cabinet,
    "cone": _cone,
    "container": _container,
    "crate": _crate,
    "debris": _debris,
    "door": _door,
    "kiosk": _kiosk,
    "planter": _planter,
    "shelter": _shelter,
    "table": _table,
    "tree": _tree,
    "warning": _warning,
}
