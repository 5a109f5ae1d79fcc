"""The sensors that cast rays: lidar, radar and the obstacle detector."""

import math
import struct
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim import wire
from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.actors import Actor, RpcError
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.sensor_base import Messages, Parts, Sensor, packed
from driveagent_ros.sim.surroundings import MAX_RANGE_M, Surroundings
from driveagent_ros.sim.wire import LARGEST, Payload

if TYPE_CHECKING:
    from driveagent_ros.sim.render.ray_caster import Hits

Floats = NDArray[np.float64]

MAX_CHANNELS = 1024
MAX_HIT_RADIUS_M = 10.0
# The obstacle detector's sphere is this many rays, which puts them a twelfth of its radius apart.
SPHERE_RAYS = 450
SEMANTIC_POINT = np.dtype([("at_m", "<f4", 3), ("cosine", "<f4"), ("actor_id", "<u4"), ("tag", "<u4")])


class _SpinningLidar(Sensor):
    """Lasers fanned from `upper_fov` down, which turn clockwise across `horizontal_fov` and start again."""

    def _set_up(self) -> None:
        channels = int(self._within("channels", 1, MAX_CHANNELS))
        upper_deg, lower_deg = (self._within(name, -90, 90) for name in ("upper_fov", "lower_fov"))
        self._pitches_rad = np.radians(np.linspace(upper_deg, lower_deg, channels))
        self._range_m = self._within("range", 0, MAX_RANGE_M)
        self._fov_deg = self._within("horizontal_fov", 0.001, 360)
        self._turn_dps = self._within("rotation_frequency", 0, LARGEST) * self._fov_deg
        self._points_per_s = self._within("points_per_second", 0, LARGEST)
        self._from_deg = self._to_deg = 0.0

    def is_due(self, dt_s: float) -> bool:
        # As in CARLA, it stands still in the steps that `sensor_tick` skips.
        if (is_due := super().is_due(dt_s)) or self._on_demand:
            self._from_deg = self._to_deg
            self._to_deg = round(self._from_deg + self._turn_dps * dt_s, 9) % self._fov_deg
        return is_due

    def rays(self, dt_s: float) -> int:
        channels = len(self._pitches_rad)
        return channels * math.floor(_points(self._points_per_s, dt_s) / channels + 0.5)

    def _directions(self) -> Floats:
        """This step's rays (channels * columns, 3) in the lidar's frame, a channel at a time."""
        columns = self.rays(self._step_s) // len(self._pitches_rad)
        turned_deg = self._from_deg + np.linspace(0, self._turn_dps * self._step_s, columns, endpoint=False)
        yaws_rad = np.radians(turned_deg % self._fov_deg - self._fov_deg / 2)
        directions = np.empty((len(self._pitches_rad), columns, 3))
        directions[..., 0] = np.outer(np.cos(self._pitches_rad), np.cos(yaws_rad))
        directions[..., 1] = np.outer(np.cos(self._pitches_rad), np.sin(yaws_rad))
        directions[..., 2] = np.sin(self._pitches_rad)[:, None]
        return directions.reshape(-1, 3)

    def _parts(self, rays: NDArray[np.intp], points: NDArray[Any]) -> Parts:
        """The message of the points that the rays with these numbers gave."""
        channels = len(self._pitches_rad)
        counts = np.bincount(rays // max(self.rays(self._step_s) // channels, 1), minlength=channels)
        head = struct.pack("<fI", math.radians(self._to_deg), channels)
        return (head + counts.astype("<u4").tobytes() + points.tobytes(),)


class Lidar(_SpinningLidar):
    def _set_up(self) -> None:
        super()._set_up()
        for name in ("dropoff_general_rate", "dropoff_zero_intensity"):
            self._within(name, 0, 1)
        for name in ("atmosphere_attenuation_rate", "dropoff_intensity_limit", "noise_stddev"):
            self._within(name, 0, LARGEST)

    def measure(self, surroundings: Surroundings) -> Messages:
        pose, random, directions = self.actor.pose, self._random(), self._directions()
        fired = np.flatnonzero(random.random(len(directions)) >= self._number("dropoff_general_rate"))
        in_world = directions[fired] @ pose.rotation().T
        distances_m = surroundings.ray_caster().cast(pose.xyz_m, in_world, self._range_m).distances_m
        intensities = np.exp(-self._number("atmosphere_attenuation_rate") * distances_m.clip(max=LARGEST))
        limit, lost_at_zero = self._number("dropoff_intensity_limit"), self._number("dropoff_zero_intensity")
        # The share that is lost falls in a line, to none at the limit.
        is_lost = random.random(len(fired)) * limit < lost_at_zero * (limit - intensities)
        kept = np.flatnonzero(np.isfinite(distances_m) & ~is_lost)
        if spread_m := self._number("noise_stddev"):
            distances_m = distances_m + spread_m * random.standard_normal(len(fired))
        points = np.empty((len(kept), 4), "<f4")
        points[:, :3], points[:, 3] = directions[fired[kept]] * distances_m[kept, None], intensities[kept]
        yield Payload.LIDAR, self._parts(fired[kept], points)


class SemanticLidar(_SpinningLidar):
    def measure(self, surroundings: Surroundings) -> Messages:
        pose, directions = self.actor.pose, self._directions()
        in_world = directions @ pose.rotation().T
        hits = surroundings.ray_caster().cast(pose.xyz_m, in_world, self._range_m, with_paint=True)
        kept = np.flatnonzero(np.isfinite(hits.distances_m))
        points = np.empty(len(kept), SEMANTIC_POINT)
        points["at_m"] = directions[kept] * hits.distances_m[kept, None]
        points["cosine"], points["actor_id"] = hits.cosines[kept], hits.actor_ids[kept]
        points["tag"] = hits.tags[kept]
        yield Payload.SEMANTIC_LIDAR, self._parts(kept, points)


class Radar(Sensor):
    """Rays to random points of an ellipse that lies `range` ahead. They crowd towards its middle."""

    def _set_up(self) -> None:
        range_m = self._within("range", 0.001, MAX_RANGE_M)
        fovs_deg = [self._within(name, 0, 179) for name in ("horizontal_fov", "vertical_fov")]
        self._ellipse_m = range_m * np.array([1, *np.tan(np.radians(fovs_deg) / 2)])
        if (edge_m := math.hypot(range_m, self._ellipse_m[1:].max())) > MAX_RANGE_M:
            raise RpcError(
                f"the edge of the radar's cone would be {edge_m:,.0f} m long, "
                f"past the limit of {MAX_RANGE_M:,.0f} m"
            )
        self._points_per_s = self._within("points_per_second", 0, LARGEST)

    def rays(self, dt_s: float) -> int:
        return int(_points(self._points_per_s, dt_s))

    def measure(self, surroundings: Surroundings) -> Messages:
        pose, (radii, turns) = self.actor.pose, self._random().random((2, self.rays(self._step_s)))
        across = radii * np.cos(math.tau * turns), radii * np.sin(math.tau * turns)
        ends_m = np.column_stack([np.ones_like(radii), *across]) * self._ellipse_m
        lengths_m = np.linalg.norm(ends_m, axis=1)
        directions = ends_m / lengths_m[:, None]
        in_world = directions @ pose.rotation().T
        hits = surroundings.ray_caster().cast(pose.xyz_m, in_world, lengths_m)
        ids, which = np.unique(hits.actor_ids, return_inverse=True)
        actors = surroundings.world.actors
        velocities_mps = np.reshape([actors[key].velocity_mps if key else (0, 0, 0) for key in ids], (-1, 3))
        own_mps = np.subtract(pose.xyz_m, self._last_pose.xyz_m) / self._step_s
        away_mps = ((velocities_mps[which] - own_mps) * in_world).sum(axis=1)
        x, y, z = directions.T
        points = np.column_stack([away_mps, np.arctan2(y, x), np.arcsin(z), hits.distances_m])
        yield Payload.RADAR, (points[np.isfinite(hits.distances_m)].astype("<f4").tobytes(),)


class ObstacleDetector(Sensor):
    """Moves a sphere straight ahead, and reports the first thing that it touches but its own carrier."""

    def _set_up(self) -> None:
        self._distance_m = self._within("distance", 0, MAX_RANGE_M - MAX_HIT_RADIUS_M)
        self._radius_m = self._within("hit_radius", 0, MAX_HIT_RADIUS_M)
        # A sunflower's spiral spreads points evenly over a disc. The first is its middle.
        shares = np.linspace(0, 1, SPHERE_RAYS)
        disc = np.sqrt(shares) * np.exp(1j * math.pi * (3 - math.sqrt(5)) * np.arange(SPHERE_RAYS))
        self._front = np.column_stack([np.sqrt(1 - shares), disc.real, disc.imag])

    def measure(self, surroundings: Surroundings) -> Messages:
        pose = self.actor.pose
        rotation = pose.rotation()
        front, back = self._front @ rotation.T, (self._front * (-1, 1, 1)) @ rotation.T
        # What is inside the sphere at the start is at distance 0.
        hits = self._cast(surroundings, pose.xyz_m, np.vstack([front, back]), self._radius_m)
        if is_clear := np.isinf(hits.distances_m).all():
            ahead = np.tile(rotation[:, 0], (SPHERE_RAYS, 1))
            hits = self._cast(surroundings, pose.xyz_m + self._radius_m * front, ahead, self._distance_m)
        first = hits.distances_m.argmin()
        if np.isfinite(distance_m := float(hits.distances_m[first])):
            tag = Tag(hits.tags[first])
            scenery = Actor(id=0, type_id=f"static.{tag.name.lower().replace('_', '')}", pose=Pose(), tag=tag)
            other = surroundings.world.actors.get(int(hits.actor_ids[first]), scenery)
            parties = [wire.actor(party, self._release) for party in (self.actor, other)]
            yield Payload.OBSTACLE, packed([*parties, distance_m if is_clear else 0.0])

    def _cast(self, surroundings: Surroundings, origins_m: Any, directions: Floats, reach_m: float) -> "Hits":
        return surroundings.ray_caster().cast(
            origins_m,
            directions,
            reach_m,
            ignored_id=self._carrier.id,
            with_town=not self._flag("only_dynamics"),
        )


def _points(points_per_s: float, dt_s: float) -> float:
    """In CARLA's 32 bits, which decide how a count that is nearly whole is rounded."""
    return float(np.float32(points_per_s) * np.float32(dt_s))
