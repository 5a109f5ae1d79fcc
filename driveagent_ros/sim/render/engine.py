"""Panda3D's software rasteriser, offscreen. CARLA's axes become Panda3D's here and nowhere else."""

import functools
import math
from typing import Any, NamedTuple

import cv2
import numpy as np
import panda3d.core as p3d
from numpy.typing import NDArray

from driveagent_ros.sim.pose import Pose, Vec
from driveagent_ros.sim.render.mesh import Floats, Mesh, normals_of
from driveagent_ros.sim.render_input import Camera

Node = Any
Bytes = NDArray[np.uint8]

NEAR_M = 0.25
FAR_M = 1000.0
# The z-buffer holds 20 bits that are linear in 1 / depth, and 0 where nothing was drawn.
Z_STEPS = 1 << 20
Z_STEPS_PER_OFFSET = 16
Z_STEPS_PER_INVERSE_M = Z_STEPS / (1 / NEAR_M - 1 / FAR_M)
CACHED_SIZES = 4
# Off the vertical, so that the walls of a box differ even with no sun.
TO_BRIGHTEST_SKY = (-0.42, 0.24, 0.875)
MIRROR = np.array([1.0, -1.0, 1.0])
VERTEX = np.dtype([("at", "f4", 3), ("normal", "f4", 3), ("colour", "u1", 4), ("uv", "f4", 2)])
SETTINGS = """
notify-level error
default-directnotify-level error
model-cache-dir
color-scale-via-lighting false
transform-cache false
garbage-collect-states false
"""


class RasterFrame(NamedTuple):
    """The rasteriser's colour and depth buffers, bottom row first, valid until the next is drawn.

    A colour's alpha is `mesh.alpha_of` the surface.
    """

    colours: NDArray[np.int32]
    z: NDArray[np.int32]


class Sunlight(NamedTuple):
    """The light that shades faces as in full daylight; `postprocess` sets the exposure."""

    to_sun: Vec
    sunshine: float

    @property
    def levels(self) -> Vec:
        """The ambient level, and the levels from the brightest sky and from the sun."""
        return 0.66 - 0.1 * self.sunshine, 0.3 - 0.14 * self.sunshine, 0.4 * self.sunshine

    def on(self, normals: Floats) -> Floats:
        """The brightness that the rasteriser would give faces with these normals."""
        facing = np.maximum(normals @ np.transpose([TO_BRIGHTEST_SKY, self.to_sun]), 0)
        return np.asarray(self.levels[0] + facing @ self.levels[1:])


def packed(bgra: Bytes) -> NDArray[np.int32]:
    return bgra.view(np.int32)[..., 0]


def unpacked(colours: NDArray[np.int32]) -> Bytes:
    return colours[..., None].view(np.uint8)


def focal_px(camera: Camera) -> float:
    return camera.width_px / 2 / math.tan(math.radians(camera.horizontal_fov_deg) / 2)


def pull_forward(node: Node, offset: int) -> None:
    """Makes `node` win close depth tests. A negative offset would wrap far things round to the front."""
    node.set_depth_offset(offset)


def place(node: Node, pose: Pose) -> None:
    """Sets a node's transform. Panda3D's frame is CARLA's with y negated."""
    matrix = np.eye(4)
    matrix[:3, :3] = pose.rotation().T * MIRROR * MIRROR[:, None]
    matrix[3, :3] = MIRROR * pose.xyz_m
    node.set_mat(p3d.LMatrix4f(*matrix.ravel().tolist()))


def point(at_m: Any) -> Any:
    return p3d.LPoint3f(*(MIRROR * at_m).tolist())


def vertices_of(corners_m: Floats, colours: Bytes, uvs: Floats) -> NDArray[np.void]:
    """Four vertices for each quad, as the engine lays them out."""
    vertices = np.empty((len(corners_m), 4), VERTEX)
    vertices["at"] = corners_m * MIRROR
    vertices["normal"] = (normals_of(corners_m) * MIRROR)[:, None]
    vertices["colour"] = colours[:, None]
    vertices["uv"] = uvs
    return vertices


def geometry(vertices: NDArray[np.void]) -> Node:
    node = p3d.GeomNode("mesh")
    if len(vertices):
        data = p3d.GeomVertexData("mesh", p3d.GeomVertexFormat.get_v3n3c4t2(), p3d.Geom.UH_static)
        data.modify_array_handle(0).set_data(vertices.tobytes())
        # The mirror reverses the winding.
        indices = np.arange(len(vertices))[:, None] * 4 + (0, 2, 1, 0, 3, 2)
        triangles = p3d.GeomTriangles(p3d.Geom.UH_static)
        triangles.set_index_type(p3d.Geom.NT_uint32)
        triangles.modify_vertices().modify_handle().set_data(indices.astype(np.uint32).tobytes())
        geom = p3d.Geom(data)
        geom.add_primitive(triangles)
        node.add_geom(geom, p3d.RenderState.make(p3d.ColorAttrib.make_vertex()))
    return p3d.NodePath(node)


def vertices_in(geom_node: Any) -> NDArray[np.void]:
    """The vertices that `geometry` made a node from."""
    data = b"".join(geom.get_vertex_data().get_array_handle(0).get_data() for geom in geom_node.get_geoms())
    return np.frombuffer(data, VERTEX).reshape(-1, 4)


def node_of(mesh: Mesh) -> Node:
    return geometry(vertices_of(*mesh.arrays()))


def mipmaps(bgra: Bytes) -> list[Bytes]:
    """A square image whose side is a power of two, and each halving of it, bottom row first."""
    levels = []
    for level in range(len(bgra).bit_length()):
        size_px = (len(bgra) >> level,) * 2
        small = cv2.resize(bgra, size_px, interpolation=cv2.INTER_AREA)
        # An average of two tags would be a third.
        small[..., 3] = cv2.resize(bgra[..., 3], size_px, interpolation=cv2.INTER_NEAREST_EXACT)
        levels.append(small[::-1].copy())
    return levels


def texture_of(bgra: Bytes) -> Any:
    texture = p3d.Texture("picture")
    texture.setup_2d_texture(len(bgra), len(bgra), p3d.Texture.T_unsigned_byte, p3d.Texture.F_rgba)
    texture.set_minfilter(p3d.SamplerState.FT_nearest_mipmap_nearest)
    texture.set_magfilter(p3d.SamplerState.FT_nearest)
    whole, *smaller = mipmaps(bgra)
    texture.set_ram_image(whole.tobytes())
    for level, small in enumerate(smaller, start=1):
        data = p3d.PTA_uchar.empty_array(0)
        data.set_data(small.tobytes())
        texture.set_ram_mipmap_image(level, data)
    return texture


@functools.cache
def _pipe() -> Any:
    """Panda3D's graphics pipe. Its settings and display modules belong to the process, so they load once."""
    p3d.load_prc_file_data("driveagent", SETTINGS)
    # OpenCV's workers spin between the short calls of one image, on a core that the model needs.
    cv2.setNumThreads(1)
    pipe = p3d.GraphicsPipeSelection.get_global_ptr().make_pipe("TinyOffscreenGraphicsPipe", "p3tinydisplay")
    if pipe is None:
        raise RuntimeError("this Panda3D has no software renderer (p3tinydisplay)")
    return pipe


class Engine:
    """Draws whatever hangs under `root`, in the order of the scene graph."""

    def __init__(self) -> None:
        _pipe()
        self.root = p3d.NodePath("world")
        # The default bin sorts by memory address, which would settle ties differently in each run.
        self.root.set_bin("unsorted", 0)
        self.root.set_attrib(p3d.RescaleNormalAttrib.make(p3d.RescaleNormalAttrib.M_none))
        # Without a material, the rasteriser applies each vertex's colour twice.
        white = p3d.Material()
        white.set_ambient((1, 1, 1, 1))
        white.set_diffuse((1, 1, 1, 1))
        self.root.set_material(white)
        self._mount = self.root.attach_new_node("mount")
        self._eye = self._mount.attach_new_node(p3d.Camera("eye", p3d.PerspectiveLens()))
        self._eye.set_h(-90)
        self._lights = p3d.AmbientLight("air"), p3d.DirectionalLight("sky"), p3d.DirectionalLight("sun")
        for priority, light in enumerate(self._lights):
            light.set_priority(priority)
            self.root.set_light(self.root.attach_new_node(light))

    def set_sunlight(self, sunlight: Sunlight) -> None:
        for light, level in zip(self._lights, sunlight.levels, strict=True):
            light.set_color((level, level, level, 1))
        for light, source in zip(self._lights[1:], (TO_BRIGHTEST_SKY, sunlight.to_sun), strict=True):
            light.set_direction(-p3d.LVector3f(point(source)))

    def colours(self, camera: Camera, rows_per_px: int = 1) -> NDArray[np.int32]:
        """Renders only the colour buffer, laid out as in a `RasterFrame`."""
        return self._aim(camera, rows_per_px).draw(self._eye, keep_z=False)

    def render(self, camera: Camera) -> RasterFrame:
        buffer = self._aim(camera, 1)
        return RasterFrame(buffer.draw(self._eye, keep_z=True), buffer.fetch_z())

    def _aim(self, camera: Camera, rows_per_px: int) -> "_Buffer":
        width_px, height_px = camera.width_px, camera.height_px * rows_per_px
        place(self._mount, camera.pose)
        lens = self._eye.node().get_lens()
        # The rasteriser's viewport is half a pixel short of the buffer on the right and at the bottom.
        lens.set_film_size(width_px - 0.5, (height_px - 0.5) / rows_per_px)
        lens.set_film_offset(-0.25, 0.25 / rows_per_px)
        lens.set_focal_length(focal_px(camera))
        lens.set_near_far(NEAR_M, FAR_M)
        return _buffer(width_px, height_px)

    def close(self) -> None:
        self.root.clear_light()
        self.root.node().remove_all_children()


class _Buffer:
    def __init__(self, width_px: int, height_px: int) -> None:
        self._engine, self._shape = p3d.GraphicsEngine(_pipe()), (height_px, width_px)
        self._output = self._engine.make_output(
            _pipe(),
            "camera",
            0,
            p3d.FrameBufferProperties(),
            p3d.WindowProperties.size(width_px, height_px),
            p3d.GraphicsPipe.BF_refuse_window,
        )
        self._output.set_clear_color((0, 0, 0, 0))
        self._region = self._output.make_display_region()
        self._texture = p3d.Texture("frame")
        self._output.add_render_texture(self._texture, p3d.GraphicsOutput.RTM_copy_ram)
        self._texture.setup_2d_texture(width_px, height_px, p3d.Texture.T_unsigned_byte, p3d.Texture.F_rgba)
        self._z_over_colours = p3d.ConfigVariableBool("td-show-zbuffer")

    def draw(self, eye: Node, keep_z: bool) -> NDArray[np.int32]:
        # Once the colours are copied out, this setting writes the z-buffer over them. A second, empty
        # frame fetches that; this rasteriser has no other way to hand it over.
        self._z_over_colours.value = keep_z
        self._region.set_camera(eye)
        return self._frame(_memory(self._shape)[0], draw=True)

    def fetch_z(self) -> NDArray[np.int32]:
        self._z_over_colours.value = False
        return self._frame(_memory(self._shape)[1], draw=False)

    def _frame(self, memory: Any, draw: bool) -> NDArray[np.int32]:
        self._texture.set_ram_image(memory)
        self._output.set_clear_color_active(draw)
        self._output.set_clear_depth_active(draw)
        self._region.set_active(draw)
        self._engine.render_frame()
        pixels = np.frombuffer(self._texture.modify_ram_image(), np.int32)
        self._texture.clear_ram_image()
        return pixels.reshape(self._shape)


@functools.cache
def _buffer(width_px: int, height_px: int) -> _Buffer:
    """The buffer of that size, kept for good: the rasteriser does not free one that is closed."""
    return _Buffer(width_px, height_px)


@functools.lru_cache(CACHED_SIZES)
def _memory(shape: tuple[int, int]) -> list[Any]:
    """Separate memory for colours and for z, so that neither has to be copied out of the other's way."""
    return [p3d.PTA_uchar.empty_array(4 * math.prod(shape)) for _ in range(2)]
