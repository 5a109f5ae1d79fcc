"""Traffic lights: masts, heads and lenses."""

import math

import numpy as np

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import engine
from driveagent_ros.sim.render.furniture import STEEL_RGB
from driveagent_ros.sim.render.mesh import BACKWARD, Mesh, circle, fan, upright
from driveagent_ros.sim.render_input import LightState
from driveagent_ros.sim.static_object import MAST_HEIGHT_M, StaticObject

HOUSING_RGB = (24, 25, 26)
# From the top down.
LENSES_RGB = {
    LightState.RED: (255, 36, 28),
    # Amber, because a halo adds green once the red is at its limit.
    LightState.YELLOW: (255, 176, 16),
    LightState.GREEN: (24, 255, 120),
}
# Larger than life, because a model reads images that have been scaled down.
LENS_RADIUS_M = 0.26
LENS_PITCH_M = 0.56
HEAD_DEPTH_M = 0.3
HEAD_MIDDLE_M = 5.55
# Visors hide the colour from further round than this, so that cross traffic's lights do not mislead.
BEAM_HALF_ANGLE_DEG = 42.0
VISIBLE_M = 250.0


def mast(static_object: StaticObject) -> Mesh:
    """A light's mast in the world's frame, with every lens dark."""
    mesh = Mesh(Tag.POLE)
    x_m, y_m, z_m = static_object.pose.xyz_m
    mesh.tube((x_m, y_m, z_m - 1.2), (x_m, y_m, z_m + MAST_HEIGHT_M), 0.13, STEEL_RGB, end_radius_m=0.1)
    head = Mesh(Tag.TRAFFIC_LIGHT)
    head.box((0, 0, HEAD_MIDDLE_M), (HEAD_DEPTH_M / 2, LENS_RADIUS_M + 0.1, 1.6 * LENS_PITCH_M), HOUSING_RGB)
    joint_m = (x_m, y_m, z_m + MAST_HEIGHT_M - 0.2)
    for pose in sorted(static_object.heads, key=lambda pose: math.dist(pose[:2], (x_m, y_m))):
        mesh.add(head, pose)
        # Behind the head, so that the arm crosses no lens.
        next_m = pose.compose(Pose(HEAD_DEPTH_M / 2 + 0.06, 0, MAST_HEIGHT_M - 0.2)).xyz_m
        mesh.tube(joint_m, next_m, 0.09, STEEL_RGB, sides=4)
        joint_m = next_m
    return mesh


def _lenses(lit: LightState) -> Mesh:
    mesh = Mesh(Tag.TRAFFIC_LIGHT)
    for place, (state, rgb) in zip((1, 0, -1), LENSES_RGB.items(), strict=True):
        mesh.glows = state == lit
        centre_m = (-HEAD_DEPTH_M / 2 - 0.03, 0.0, HEAD_MIDDLE_M + place * LENS_PITCH_M)
        disc_m = fan(upright(centre_m, circle(12) * LENS_RADIUS_M))
        mesh.quads(disc_m, rgb if state == lit else (46, 46, 46), BACKWARD)
    return mesh


class Lenses:
    """Shows each head's colour to a camera in front of it."""

    def __init__(self, parent: engine.Node, static_objects: list[StaticObject]) -> None:
        self._root = parent.attach_new_node("lenses")
        self._meshes = {state: engine.node_of(_lenses(state)) for state in LightState}
        self._heads = [(f.signal.signal_id, head) for f in static_objects if f.signal for head in f.heads]
        self._nodes = [self._root.attach_new_node("head") for _ in self._heads]
        for node, (_, head) in zip(self._nodes, self._heads, strict=True):
            engine.place(node, head)
        self._places_m = np.array([head[:2] for _, head in self._heads]).reshape(-1, 2)
        self._headings = np.array([head.rotation()[:2, 0] for _, head in self._heads]).reshape(-1, 2)

    def show(self, states: dict[str, LightState], eye: Pose) -> None:
        self._root.node().remove_all_children()
        sights_m = self._places_m - eye[:2]
        distances_m, ahead_m = np.linalg.norm(sights_m, axis=1), (sights_m * self._headings).sum(axis=1)
        in_beam = ahead_m > distances_m * math.cos(math.radians(BEAM_HALF_ANGLE_DEG))
        for index in np.flatnonzero((ahead_m > 0) & (distances_m < VISIBLE_M)):
            signal_id, node = self._heads[index][0], self._nodes[index]
            node.node().remove_all_children()
            node.reparent_to(self._root)
            state = states.get(signal_id, LightState.OFF) if in_beam[index] else LightState.OFF
            self._meshes[state].instance_to(node)
