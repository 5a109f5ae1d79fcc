"""Places the static objects beside the roads: signal posts, street lamps, buildings and trees."""

import math

import numpy as np
import shapely
from numpy.typing import NDArray

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render.lane_geometry import footprints, surface_quads
from driveagent_ros.sim.render.mesh import Floats, band
from driveagent_ros.sim.render.survey import Site
from driveagent_ros.sim.signals import MapSignal, SignalLine
from driveagent_ros.sim.static_object import LAMP_HEIGHT_M, MAST_HEIGHT_M, SIGN_HEIGHT_M, StaticObject

# Scenarios put props and people on a pavement's centre line, or beside the outer lane if it has none.
FOOTWAY_M = 2.5
VERGE_M = 4.0
POST_HALF_M = 0.1
POST_CLEARANCE_M = 0.25
LAMP_SPACING_M = 22.0
# From the stop line, a camera with 43 degrees of vertical view sees an overhead light no nearer than this.
REPEATER_NEAREST_M = 15.0
REPEATER_FARTHEST_M = 34.0
LONGEST_ARM_M = 30.0
# A sign for one lane of a motorway may be this far from the verge.
SIGN_REACH_M = 20.0
SIGN_TYPE_IDS = {"stop": "traffic.stop", "yield": "traffic.yield", "speed_limit": "traffic.speed_limit.{}"}
TREE_CLEARANCE_M = 2.2


def place_static_objects(site: Site) -> list[StaticObject]:
    """Places the static objects of one patch. It always gets the same ones."""
    if not site.sections:
        return []
    free_space, rng = _FreeSpace(site), site.patch.rng()
    posts = _masts(free_space, site.signals) + _signs(free_space, site.signals)
    lamps = _street_lamps(free_space, posts)
    buildings = _buildings(free_space, rng, posts + lamps)
    trees = _trees(free_space, rng, posts, lamps + buildings)
    return [each for each in posts + lamps + buildings + trees if site.patch.holds(each.pose)]


class _FreeSpace:
    """The ground in and around a patch, indexed to find free places for static objects."""

    def __init__(self, site: Site) -> None:
        sections, self.patch, self.terrain = site.sections, site.patch, site.terrain
        # The sides of a path across a junction are mostly road, unless it carries the pavement.
        self._streets = [s for s in sections if not s.in_junction or "sidewalk" in s.lane_types]
        self._aprons = shapely.STRtree(footprints(site.aprons.arrays()[0]))
        self.roads = shapely.STRtree([*footprints(surface_quads(sections)), *self._aprons.geometries])
        self._junctions = shapely.STRtree(footprints(surface_quads([s for s in sections if s.in_junction])))
        none = np.empty((0, 4, 3))
        lanes, pavements, footways, verges = [none], [none], [none], [none]
        for section in sections:
            edges_m, rights = section.edges_m, section.rights
            for pavement, left, right in section.runs():
                (pavements if pavement else lanes).append(band(edges_m[left], edges_m[right]))
            for lane, lane_type in enumerate(section.lane_types):
                if lane_type == "sidewalk":
                    middle_m, half_m = edges_m[lane : lane + 2].mean(axis=0), rights * FOOTWAY_M / 2
                    footways.append(band(middle_m - half_m, middle_m + half_m))
                elif lane_type in ("driving", "parking"):
                    verges.append(
                        band(edges_m[lane] - rights * VERGE_M, edges_m[lane + 1] + rights * VERGE_M)
                    )
        lane_shapes, footway_shapes, verge_shapes = (
            footprints(np.concatenate(quads)) for quads in (lanes, footways, verges)
        )
        self._pavements = shapely.STRtree(footprints(np.concatenate(pavements)))
        self.footways = shapely.STRtree(footway_shapes)
        unpaved = ~_near(self.footways, verge_shapes, 2.0)
        self._reserved = shapely.STRtree([*lane_shapes, *footway_shapes, *verge_shapes[unpaved]])

    def first_free(self, choices_m: Floats) -> Floats:
        """For (n, choices, 2) places, the first of each row with room for a post, or NaN."""
        points = shapely.points(choices_m.reshape(-1, 2))
        # A junction's asphalt fills the gaps between its lanes, and runs on under its pavements.
        on_asphalt = _near(self._aprons, points, POST_CLEARANCE_M) & ~_near(self._pavements, points, 0.0)
        free = ~(on_asphalt | _near(self._reserved, points, POST_CLEARANCE_M)).reshape(choices_m.shape[:2])
        chosen_m = choices_m[np.arange(len(choices_m)), free.argmax(axis=1)]
        return np.where(free.any(axis=1, keepdims=True), chosen_m, np.nan)

    def post_near(self, wanted: Pose, reach_m: float) -> Pose | None:
        """The nearest free place for a post. Of two equally near, it prefers the one on the right."""
        bearings = np.radians(wanted.yaw_deg + 90 + np.array([0, 30, -30, 60, -60, 90, -90, 135, -135, 180]))
        ring = np.column_stack([np.cos(bearings), np.sin(bearings)])
        for radii_m in np.arange(0, reach_m, 0.25).reshape(-1, 4):
            choices_m = (radii_m[:, None, None] * ring).reshape(1, -1, 2) + wanted[:2]
            x_m, y_m = self.first_free(choices_m)[0].tolist()
            if not math.isnan(x_m):
                return wanted._replace(x_m=x_m, y_m=y_m)
        return None

    def junction_depth_m(self, line: Pose) -> float:
        """How far the junction reaches, straight on from a stop line."""
        ahead_m = np.arange(1.0, REPEATER_FARTHEST_M)
        points = shapely.points(line[:2] + ahead_m[:, None] * line.rotation()[:2, 0])
        return float(ahead_m[_near(self._junctions, points, 0.5)].max(initial=0.0))

    def roadside(self, spacing_m: float, inner: bool = False) -> tuple[Floats, Floats]:
        """Points along both sides of each street, and outward directions. `inner` follows the kerbs."""
        points_m, outwards = [np.empty((0, 3))], [np.empty((0, 3))]
        for section in self._streets:
            length_m = np.ptp(section.s_m)
            count = round(length_m / spacing_m) or int(length_m > 3)
            s_m = section.s_m[0] + (np.arange(count) + 0.5) * length_m / max(count, 1)
            runs = section.runs()
            left = runs[0][2] if inner and runs[0][0] else 0
            right = runs[-1][1] if inner and runs[-1][0] else -1
            for edge, side in ((left, -1), (right, 1)):
                points_m.append(section.along(section.edges_m[edge], s_m))
                outwards.append(side * section.along(section.rights, s_m))
        return np.concatenate(points_m), np.concatenate(outwards)


def _masts(free_space: _FreeSpace, signals: list[MapSignal]) -> list[StaticObject]:
    """Two light masts for each approach: one over the stop line, one beyond the junction for waiting cars."""
    masts = []
    for signal in signals:
        if signal.kind != "light":
            continue
        for road_id in sorted({line.road_id for line in signal.lines}):
            lines = [line for line in signal.lines if line.road_id == road_id]
            outer = _rightmost(lines)
            far_m = max(free_space.junction_depth_m(outer.pose) + 1, REPEATER_NEAREST_M)
            for ahead_m in (0.5, far_m):
                wanted = outer.pose.compose(Pose(ahead_m, outer.width_m / 2 + 0.5))
                if math.dist(wanted[:2], signal.post[:2]) < 4:
                    wanted = wanted._replace(x_m=signal.post.x_m, y_m=signal.post.y_m)
                if foot := free_space.post_near(wanted, LONGEST_ARM_M):
                    heads = tuple(line.pose.compose(Pose(ahead_m)) for line in lines)
                    half_m = (POST_HALF_M, POST_HALF_M, MAST_HEIGHT_M / 2)
                    masts.append(
                        StaticObject("traffic.traffic_light", Tag.TRAFFIC_LIGHT, foot, half_m, signal, heads)
                    )
    return masts


def _rightmost(lines: list[SignalLine]) -> SignalLine:
    return max(lines, key=lambda line: lines[0].pose.to_local(line.pose.xyz_m)[1])


def _signs(free_space: _FreeSpace, signals: list[MapSignal]) -> list[StaticObject]:
    signs: list[StaticObject] = []
    for signal in signals:
        if signal.kind == "light" or not (foot := free_space.post_near(signal.post, SIGN_REACH_M)):
            continue
        type_id = SIGN_TYPE_IDS[signal.kind].format(round(signal.limit_kmh))
        # Some towns record one sign twice, as a signal and as an object.
        if not any(
            sign.type_id == type_id
            and math.dist(sign.pose.xyz_m, foot.xyz_m) < 4
            and math.cos(math.radians(sign.pose.yaw_deg - foot.yaw_deg)) > 0.5
            for sign in signs
        ):
            signs.append(
                StaticObject(type_id, Tag.TRAFFIC_SIGN, foot, (0.05, 0.05, SIGN_HEIGHT_M / 2), signal)
            )
    return signs


def _street_lamps(free_space: _FreeSpace, posts: list[StaticObject]) -> list[StaticObject]:
    """Street lamps along the kerbs, each facing the road."""
    kerbs_m, outwards = free_space.roadside(LAMP_SPACING_M / 2, inner=True)
    setbacks_m = np.array([0.3, 0.45, 2.6, 3.1, 3.7, VERGE_M + 0.3])
    feet_m = free_space.first_free(kerbs_m[:, None, :2] + setbacks_m[:, None] * outwards[:, None, :2])
    usable = np.flatnonzero(
        ~np.isnan(feet_m[:, 0]) & (kerbs_m[:, 2] - free_space.terrain.height_m(kerbs_m) < 1)
    )
    usable = usable[~_near(_outlines(posts), shapely.points(feet_m[usable]), 4.0)]
    return [
        StaticObject(
            "static.pole",
            Tag.POLE,
            _facing((*feet_m[index], kerbs_m[index, 2]), -outwards[index]),
            (POST_HALF_M, POST_HALF_M, LAMP_HEIGHT_M / 2),
        )
        for index in usable[_thin(shapely.points(feet_m[usable]), LAMP_SPACING_M * 0.8)]
    ]


def _buildings(
    free_space: _FreeSpace, rng: np.random.Generator, posts: list[StaticObject]
) -> list[StaticObject]:
    """Buildings that face the road, close together behind pavements, and few and far back elsewhere."""
    edges_m, outwards = free_space.roadside(4.0)
    count = len(edges_m)
    urban = _near(free_space.footways, shapely.points(edges_m[:, :2]), 4.0)
    halves_m = rng.uniform((4, 4), (7.5, 10), (count, 2))
    setbacks_m = np.where(urban, rng.uniform(1.5, 4.5, count), rng.uniform(9, 18, count))
    centres_m = edges_m + outwards * (setbacks_m + halves_m[:, 0])[:, None]
    storeys = np.where(urban, rng.choice([2, 2, 3, 3, 4, 5, 7], count), rng.choice([1, 2, 3], count))
    corners_m = _corners_m(centres_m, outwards, halves_m)
    ground_m = free_space.terrain.height_m(corners_m.reshape(-1, 2)).reshape(-1, 4)
    usable = np.flatnonzero((np.ptp(ground_m, axis=1) < 1.5) & (urban | (rng.random(count) < 0.06)))
    # What the next patch places is not known here, so buildings keep clear of the edge.
    usable = usable[free_space.patch.holds(corners_m[usable], -TREE_CLEARANCE_M).all(axis=1)]
    shapes = shapely.polygons(corners_m)
    usable = usable[~_near(free_space.roads, shapes[usable], np.where(urban[usable], 1.2, VERGE_M + 1))]
    usable = usable[~_near(_outlines(posts), shapes[usable], 0.7)]
    return [
        StaticObject(
            "static.building",
            Tag.BUILDING,
            _facing((*centres_m[index, :2], ground_m[index].min()), -outwards[index]),
            (float(halves_m[index, 0]), float(halves_m[index, 1]), float(storeys[index] * 3.2 + 0.8) / 2),
        )
        for index in usable[_thin(shapes[usable], 1.0)]
    ]


def _trees(
    free_space: _FreeSpace, rng: np.random.Generator, posts: list[StaticObject], others: list[StaticObject]
) -> list[StaticObject]:
    """Trees beside the roads. A tree's box is its trunk."""
    edges_m, outwards = free_space.roadside(9.0)
    count = len(edges_m)
    urban = _near(free_space.footways, shapely.points(edges_m[:, :2]), 4.0)
    setbacks_m = np.where(urban, 1.5, VERGE_M + 1.5) + rng.exponential(5.0, count)
    feet_m = edges_m + outwards * setbacks_m[:, None] + rng.uniform(-1, 1, (count, 3))
    feet_m[:, 2] = free_space.terrain.height_m(feet_m)
    points = shapely.points(feet_m[:, :2])
    blocked = _near(free_space.roads, points, np.where(urban, 1.2, VERGE_M + 0.5))
    blocked |= _near(_outlines(posts), points, 7.0) | _near(_outlines(others), points, TREE_CLEARANCE_M)
    usable = np.flatnonzero(~blocked & free_space.patch.holds(feet_m))
    heights_m, yaws_deg = rng.uniform(5.5, 9, count).tolist(), rng.uniform(0, 360, count).tolist()
    return [
        StaticObject(
            "static.vegetation",
            Tag.VEGETATION,
            Pose(*feet_m[index].tolist())._replace(yaw_deg=yaws_deg[index]),
            (0.22, 0.22, heights_m[index] / 2),
        )
        for index in usable[_thin(points[usable], 6.0)]
    ]


def _facing(at_m: tuple[float, ...], direction: Floats) -> Pose:
    x_m, y_m, z_m = map(float, at_m)
    return Pose(x_m, y_m, z_m, yaw_deg=math.degrees(math.atan2(direction[1], direction[0])))


def _corners_m(centres_m: Floats, forwards: Floats, halves_m: Floats) -> Floats:
    forward_m = forwards[:, :2] * halves_m[:, :1]
    right_m = forwards[:, [1, 0]] * (-1, 1) * halves_m[:, 1:2]
    offsets_m = [-forward_m - right_m, forward_m - right_m, forward_m + right_m, right_m - forward_m]
    return centres_m[:, None, :2] + np.stack(offsets_m, axis=1)


def _outlines(static_objects: list[StaticObject]) -> shapely.STRtree:
    poses = np.array([static_object.pose for static_object in static_objects]).reshape(-1, 6)
    halves_m = np.array([static_object.half_extent_m for static_object in static_objects]).reshape(-1, 3)
    yaws = np.radians(poses[:, 4])
    forwards = np.column_stack([np.cos(yaws), np.sin(yaws)])
    return shapely.STRtree(shapely.polygons(_corners_m(poses, forwards, halves_m)))


def _near(
    tree: shapely.STRtree, shapes: NDArray[np.object_], distance_m: float | Floats
) -> NDArray[np.bool_]:
    near = np.zeros(len(shapes), bool)
    near[tree.query(shapes, "dwithin", distance_m)[0]] = True
    return near


def _thin(shapes: NDArray[np.object_], gap_m: float) -> NDArray[np.bool_]:
    """Keeps each shape that is clear of those kept before it."""
    tree = shapely.STRtree(shapes)
    kept = np.ones(len(shapes), bool)
    for index, shape in enumerate(shapes):
        if kept[index]:
            rivals = tree.query(shape, "dwithin", gap_m)
            kept[rivals[rivals > index]] = False
    return kept
