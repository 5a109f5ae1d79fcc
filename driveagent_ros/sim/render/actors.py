"""The vehicles, walkers and props of a scene as scene graph nodes."""

import functools
from collections.abc import Iterable

from driveagent_ros.sim.actor_catalogue import Model
from driveagent_ros.sim.render import engine, people, props, vehicles
from driveagent_ros.sim.render.mesh import Rgb
from driveagent_ros.sim.render_input import Camera, SceneActor

CACHED_MESHES = 1024
# A camera this close to its carrier's box is mounted on the body, and would see little else.
MOUNT_REACH_M = (0.3, 0.3, 0.7)


class ActorNodes:
    def __init__(self, solids: engine.Node, glowing: engine.Node) -> None:
        self._roots = solids.attach_new_node("bodies"), glowing.attach_new_node("lamps")
        self._body = functools.lru_cache(CACHED_MESHES)(_body)
        self._lamps = functools.lru_cache(CACHED_MESHES)(_lamps)
        self._placed: dict[int, tuple[SceneActor, list[engine.Node]]] = {}
        self._hidden: list[engine.Node] = []

    def show(self, actors: Iterable[SceneActor], time_s: float) -> None:
        for root in self._roots:
            root.node().remove_all_children()
        self._placed = {}
        for actor in actors:
            model = actor.model
            phase = people.phase_of(actor.travelled_m) if model.shape in ("person", "bicycle") else 0
            meshes = [self._body(model, actor.colour_rgb, phase)]
            if model.is_vehicle:
                meshes.append(self._lamps(model, vehicles.shown_lamps(int(actor.lamps), time_s)))
            nodes = [root.attach_new_node("figure") for root in self._roots[: len(meshes)]]
            for node, mesh in zip(nodes, meshes, strict=True):
                engine.place(node, actor.pose)
                mesh.instance_to(node)
            self._placed[actor.actor_id] = actor, nodes

    def clear_view(self, camera: Camera) -> SceneActor | None:
        """Hides the camera's carrier if it is in the way, and returns the carrier either way."""
        for node in self._hidden:
            node.show()
        self._hidden = []
        if camera.carrier_id not in self._placed:
            return None
        carrier, nodes = self._placed[camera.carrier_id]
        x_m, y_m, z_m = carrier.pose.to_local(camera.pose.xyz_m)
        axes = zip(
            (x_m, y_m, z_m - carrier.model.centre_z_m),
            carrier.model.half_extent_m,
            MOUNT_REACH_M,
            strict=True,
        )
        if all(abs(offset_m) < half_m + reach_m for offset_m, half_m, reach_m in axes):
            self._hidden = nodes
            for node in nodes:
                node.hide()
        return carrier


def _body(model: Model, rgb: Rgb, phase: int) -> engine.Node:
    if model.is_walker:
        return engine.node_of(people.walker(model, phase))
    if model.shape in vehicles.PROFILES:
        return engine.node_of(vehicles.car(model, rgb))
    if not model.is_vehicle:
        return engine.node_of(props.prop(model))
    return engine.node_of(people.two_wheeler(model, rgb, phase))


def _lamps(model: Model, lamps: int) -> engine.Node:
    return engine.node_of(vehicles.lamp_panels(model, lamps))
