"""Cars, vans and lorries, and the lamps of every vehicle."""

from typing import NamedTuple

import numpy as np

from driveagent_ros.sim.actor_catalogue import Model
from driveagent_ros.sim.render.mesh import BACKWARD, FORWARD, Mesh, Rgb, rectangle
from driveagent_ros.sim.render.props import car_door
from driveagent_ros.sim.render_input import Lamps

GLASS_RGB = (46, 60, 74)
TYRE_RGB = (26, 26, 28)
HUB_RGB = (176, 178, 182)
TRIM_RGB = (38, 38, 42)
WHITE_RGB = (236, 236, 232)
FIRE_ENGINE_RGB = (196, 28, 24)
BRAKE_RGB = (255, 44, 32)
TAIL_RGB = (176, 16, 14)
BLINKER_RGB = (255, 168, 16)
HEADLAMP_RGB = (255, 252, 232)
BEACON_RGB = (40, 100, 255)
# A model's box takes in the mirrors.
BODY_WIDTH = 0.9
END_WIDTH = 0.9
STANDOFF_M = 0.015


class BodyProfile(NamedTuple):
    """A car's side profile.

    Lengths run from -1 at the tail to 1 at the nose; heights are shares of its own.
    """

    waist: float
    nose: float
    cabin_foot: tuple[float, float]
    cabin_roof: tuple[float, float]
    wheel_m: float


PROFILES = {
    "sedan": BodyProfile(0.65, 0.52, (-0.74, 0.48), (-0.42, 0.12), 0.34),
    "coupe": BodyProfile(0.64, 0.50, (-0.84, 0.40), (-0.34, 0.04), 0.33),
    "hatchback": BodyProfile(0.62, 0.52, (-0.96, 0.52), (-0.74, 0.18), 0.31),
    "suv": BodyProfile(0.60, 0.56, (-0.97, 0.46), (-0.90, 0.22), 0.40),
    "van": BodyProfile(0.56, 0.50, (0.20, 0.90), (0.20, 0.66), 0.36),
    "truck": BodyProfile(0.54, 0.52, (0.38, 0.94), (0.38, 0.82), 0.44),
    "bus": BodyProfile(0.50, 0.48, (-0.98, 0.96), (-0.97, 0.90), 0.55),
}


def car(model: Model, rgb: Rgb) -> Mesh:
    length_m, full_m, height_m = model.half_extent_m[0], model.half_extent_m[1], 2 * model.half_extent_m[2]
    profile, width_m = PROFILES[model.shape], full_m * BODY_WIDTH
    if model.emergency:
        rgb, height_m = FIRE_ENGINE_RGB if model.shape == "truck" else WHITE_RGB, height_m - 0.12
    waist_m, sill_m = profile.waist * height_m, 0.7 * profile.wheel_m
    mesh = Mesh(model.tag)
    stations = (
        (-1.0, END_WIDTH, waist_m - 0.05),
        (-0.88, 1.0, waist_m),
        (min(profile.cabin_foot[1], 0.85), 1.0, waist_m),
        (0.9, 0.98, (profile.nose + profile.waist) / 2 * height_m - 0.03),
        (1.0, END_WIDTH, profile.nose * height_m),
    )
    rings_m = []
    for along, share, top_m in stations:
        flank = [(0.96, sill_m), (1.0, top_m - 0.12), (0.9, top_m)]
        outline = flank + [(-across, z_m) for across, z_m in reversed(flank)]
        rings_m.append([(along * length_m, across * share * width_m, z_m) for across, z_m in outline])
    mesh.loft(np.array(rings_m), rgb)
    _cabin(mesh, profile, length_m, width_m, height_m, rgb)
    if model.shape in ("van", "truck"):
        lorry = model.shape == "truck"
        front_m = profile.cabin_foot[0] * length_m - 0.1 * lorry
        rings = [rectangle(0.03 - length_m, front_m, width_m, z_m) for z_m in (waist_m - 0.12, height_m)]
        mesh.loft(rings, (214, 214, 208) if lorry and not model.emergency else rgb)
    for side in (-1, 1):
        mirror_m = (profile.cabin_foot[1] * length_m - 0.3, side * (full_m - 0.09), waist_m + 0.08)
        mesh.box(mirror_m, (0.05, 0.09, 0.06), rgb)
        for axle in (-0.6, 0.62):
            hub_m, outwards = (
                np.array([axle * length_m, side * width_m, profile.wheel_m]),
                np.array([0, side, 0]),
            )
            mesh.tube(hub_m - 0.26 * outwards, hub_m + 0.03 * outwards, profile.wheel_m, TYRE_RGB, sides=12)
            mesh.tube(hub_m, hub_m + 0.05 * outwards, 0.58 * profile.wheel_m, HUB_RGB, sides=8)
        if model.emergency:
            stripe_rgb = (200, 30, 30) if model.shape == "van" else (24, 40, 110)
            mesh.box((0, side * width_m, waist_m - 0.22), (0.8 * length_m, 0.015, 0.07), stripe_rgb)
    for mount in model.open_doors:
        mesh.add(car_door(model.tag, rgb), mount)
    return mesh


def _cabin(
    mesh: Mesh, profile: BodyProfile, length_m: float, width_m: float, height_m: float, rgb: Rgb
) -> None:
    (foot_back, foot_front), (roof_back, roof_front) = profile.cabin_foot, profile.cabin_roof
    roof_m = height_m * (0.9 if foot_back > 0 else 1.0)
    foot = rectangle(
        foot_back * length_m, foot_front * length_m, 0.88 * width_m, profile.waist * height_m - 0.04
    )
    eaves = rectangle(roof_back * length_m, roof_front * length_m, 0.74 * width_m, roof_m - 0.07)
    roof = rectangle(roof_back * length_m + 0.1, roof_front * length_m - 0.1, 0.66 * width_m, roof_m)
    mesh.loft([foot, eaves], GLASS_RGB, capped=False)
    mesh.loft([eaves, roof], rgb)
    pillars = list(zip(foot, eaves, strict=True))
    if foot_back < 0:
        pillars += [(foot[pair].mean(axis=0), eaves[pair].mean(axis=0)) for pair in ([0, 1], [2, 3])]
    for bottom_m, top_m in pillars:
        mesh.tube(bottom_m, top_m, 0.05, rgb, sides=4)


def shown_lamps(lamps: int, time_s: float) -> int:
    """The mask with blinkers and beacons as they are at this moment."""
    # An odd period, so that images taken twice a second do not always catch the dark phase.
    if time_s % 0.7 > 0.45:
        lamps &= ~int(Lamps.LEFT_BLINKER | Lamps.RIGHT_BLINKER | Lamps.SPECIAL_1 | Lamps.SPECIAL_2)
    return lamps


def lamp_panels(model: Model, lamps: int) -> Mesh:
    """Lamps, lit or not, with the plates and grille between them."""
    mesh = Mesh(model.tag)
    length_m, height_m = model.half_extent_m[0] + STANDOFF_M, 2 * model.half_extent_m[2]
    braking, beam = bool(lamps & Lamps.BRAKE), bool(lamps & (Lamps.LOW_BEAM | Lamps.HIGH_BEAM))
    tail_lit = braking or beam or bool(lamps & Lamps.POSITION)
    tail_rgb = BRAKE_RGB if braking else TAIL_RGB if tail_lit else (92, 18, 20)
    head_rgb = HEADLAMP_RGB if beam else (186, 194, 200)
    blinking = {-1: bool(lamps & Lamps.LEFT_BLINKER), 1: bool(lamps & Lamps.RIGHT_BLINKER)}

    def panel(
        end: int, y_m: float, z_m: float, half_m: tuple[float, float], rgb: Rgb, lit: bool = False
    ) -> None:
        mesh.glows = lit
        mesh.panel((end * length_m, y_m, z_m), *half_m, rgb, FORWARD if end > 0 else BACKWARD)

    if model.shape not in PROFILES:
        length_m *= 0.72
        panel(-1, 0, 0.8, (0.07, 0.05), tail_rgb, tail_lit)
        panel(1, 0, 0.9, (0.07, 0.06), head_rgb, beam)
        for side, end in ((side, end) for side in blinking if blinking[side] for end in (-1, 1)):
            panel(end, side * 0.18, 0.8, (0.05, 0.04), BLINKER_RGB, True)
        return mesh
    profile, width_m = PROFILES[model.shape], model.half_extent_m[1] * BODY_WIDTH * END_WIDTH
    height_m -= 0.12 * model.emergency
    tail_m, nose_m, sill_m = (
        profile.waist * height_m - 0.2,
        profile.nose * height_m - 0.15,
        0.7 * profile.wheel_m,
    )
    for side in (-1, 1):
        panel(-1, side * (width_m - 0.35), tail_m, (0.19, 0.085), tail_rgb, tail_lit)
        panel(1, side * (width_m - 0.32), nose_m, (0.16, 0.075), head_rgb, beam)
        for end, z_m in ((-1, tail_m), (1, nose_m)):
            if blinking[side]:
                panel(end, side * (width_m - 0.05), z_m, (0.11, 0.1), BLINKER_RGB, True)
            else:
                panel(end, side * (width_m - 0.09), z_m, (0.07, 0.07), (120, 76, 30))
        if lamps & Lamps.REVERSE:
            panel(-1, side * (width_m - 0.35), tail_m - 0.14, (0.1, 0.045), HEADLAMP_RGB, True)
    panel(1, 0, nose_m - 0.02, (max(width_m - 0.52, 0.1), 0.09), TRIM_RGB)
    panel(-1, 0, sill_m + 0.24, (0.24, 0.055), (214, 214, 204))
    for end in (-1, 1):
        panel(end, 0, sill_m + 0.07, (0.95 * width_m, 0.07), TRIM_RGB)
    if braking:
        mesh.glows = True
        back = -1.0 if profile.cabin_roof[0] > 0 else profile.cabin_roof[0]
        mesh.panel((back * length_m - 0.09, 0, height_m - 0.11), 0.2, 0.03, BRAKE_RGB, BACKWARD)
    if model.emergency:
        mesh.glows = bool(lamps & (Lamps.SPECIAL_1 | Lamps.SPECIAL_2))
        for side, (red, green, blue) in ((-1, BRAKE_RGB), (1, BEACON_RGB)):
            rgb = (red, green, blue) if mesh.glows else (red // 2, green // 2, blue // 2)
            mesh.box((0, side * 0.3, height_m + 0.06), (0.14, 0.28, 0.06), rgb)
    return mesh
