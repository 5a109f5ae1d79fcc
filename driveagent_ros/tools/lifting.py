"""Lifts a box in an image to the likeliest upright box in the ego's frame.

One least-squares fit weighs all that is known: the box's outline through the camera's calibration,
the ground that it stands on, the usual size of its kind, and a metric depth map if there is one.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core import frames
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.messages import Detection
from driveagent_ros.core.rig import Camera, Depth
from driveagent_ros.tools.detection import NEAR_M, SIGNS

Array = NDArray[np.float64]

# Standard deviations of what the fit weighs.
EDGE_RAD = 0.002
EDGE_SHARE = 0.04
GROUND_M = 0.06
GROUND_SLOPE = 0.007
DEPTH_SHARE = 0.12
YAW_RAD = 0.15
# Proportions vary less than scale: by this share of a shape's spread.
PROPORTION_SHARE = 0.7
# Headings from the ego's, each with what it adds to the residual: most traffic runs along its road or across.
HEADINGS = ((0.0, 0.0), (math.pi / 2, 1.5), (math.pi / 4, 4.0), (-math.pi / 4, 4.0))
BORDER_SHARE = 0.01
MAX_RANGE_M = 150.0


@dataclass(frozen=True)
class Shape:
    """The size prior of an object class."""

    size_m: Vec
    """The usual length, width and height."""
    spread: float
    """How far its scale may differ, as a standard deviation of the logarithm."""
    taper: tuple[float, float] = (1.0, 1.0)
    """Its length at the bottom and at the top, as shares of the whole: a car's wheelbase and roof."""
    base_m: float = 0.0
    """How high its underside usually is."""
    base_spread_m: float = GROUND_M


UNKNOWN = Shape((1.0, 1.0, 1.0), 1.0)


def lift(
    label: str, box: Array, shape: Shape, camera: Camera, aspect: float, depth_m: Depth | None = None
) -> tuple[Detection, float]:
    """Returns the 3D box and the fit's residual, a sum of squares.

    `box` is left, top, right and bottom, from 0 to 1.
    """
    fit = _Fit(box, shape, camera, aspect, depth_m)
    has_heading = shape.size_m[0] > 1.5 * shape.size_m[1]
    residual, state = min(
        (fit.solve(*heading) for heading in (HEADINGS if has_heading else HEADINGS[:1])),
        key=lambda solution: solution[0],
    )
    centre_m, size_m, yaw_rad = fit.box_of(state)
    lifted = Detection(
        label=label,
        centre_ego_m=fit.level.to_ego(centre_m).tolist(),
        size_m=size_m.tolist(),
        yaw_ego_rad=math.remainder(yaw_rad + camera.yaw_ego_rad, math.pi),
    )
    return lifted, residual


class _Fit:
    """The least-squares problem, in the optical frame that the camera would have with no roll or pitch.

    The state is bearing, log depth, base height, log size ratios and yaw.
    """

    def __init__(
        self, box: Array, shape: Shape, camera: Camera, aspect: float, depth_m: Depth | None
    ) -> None:
        self._shape = shape
        self.level = camera.model_copy(update={"roll_pitch_yaw_rad": (0.0, 0.0, camera.yaw_ego_rad)})
        tilt = frames.rotation((*camera.roll_pitch_yaw_rad[:2], 0.0)).as_matrix()
        self._level_from_optical = frames.OPTICAL_FROM_BODY @ tilt @ frames.OPTICAL_FROM_BODY.T
        span = 2 * math.tan(math.radians(self.level.horizontal_fov_deg) / 2)
        self._edges = (box - 0.5) * span * np.array([1, 1 / aspect] * 2)
        self._extent = np.maximum(self._edges[2:] - self._edges[:2], EDGE_RAD)
        self._slack = np.tile(EDGE_RAD + EDGE_SHARE * self._extent, 2)
        # An edge on the image's border only says that the object reaches at least that far.
        cut = np.r_[box[:2] < BORDER_SHARE, box[2:] > 1 - BORDER_SHARE]
        self._least = np.where(cut & [True, True, False, False], 0.0, -np.inf)
        self._most = np.where(cut & [False, False, True, True], 0.0, np.inf)
        bottom, top = shape.taper
        ends = SIGNS * np.c_[np.where(SIGNS[:, 2] < 0, bottom, top), np.ones((8, 2))]
        self._hull = np.vstack([ends, SIGNS[::2] * (1, 1, 0)])
        self._surface_m = None if depth_m is None else _surface_m(box, depth_m)

    def solve(self, yaw_ego_rad: float, cost: float) -> tuple[float, Array]:
        from scipy.optimize import leastsq  # Slow to load, and every run imports this module.

        yaw_rad = yaw_ego_rad - self.level.yaw_ego_rad
        length_m, _, height_m = self._shape.size_m
        depth_m = min(height_m / self._extent[1] + length_m / 2, MAX_RANGE_M / 2)
        # Start on the outline: from the ground, the fit would reach a thing in the air by way of the horizon.
        ray = self._level_from_optical @ (self._edges[::2].mean(), self._edges[1::2].mean(), 1.0)
        bearing, slope = ray[:2] / max(ray[2], 0.1)
        base_m = self.level.position_ego_m[2] - slope * depth_m - height_m / 2
        start = np.array([bearing, math.log(depth_m), max(base_m, 0), 0, 0, 0, yaw_rad])
        # Offset by one: MINPACK sizes its difference steps by the value, and they vanish near zero.
        moved = leastsq(
            lambda step: self._errors(start + step - 1, yaw_rad), np.ones(7), ftol=1e-3, full_output=True
        )[0]
        state = start + moved - 1
        return float(np.square(self._errors(state, yaw_rad)).sum()) + cost, state

    def box_of(self, state: Array) -> tuple[Array, Array, float]:
        depth_m = math.exp(min(state[1], math.log(MAX_RANGE_M)))
        size_m = np.exp(np.minimum(state[3:6], 4.0)) * self._shape.size_m
        below_camera_m = self.level.position_ego_m[2] - state[2] - size_m[2] / 2
        return np.array([state[0] * depth_m, below_camera_m, depth_m]), size_m, float(state[6])

    def _errors(self, state: Array, usual_yaw_rad: float) -> Array:
        centre_m, size_m, yaw_rad = self.box_of(state)
        sin, cos = math.sin(yaw_rad), math.cos(yaw_rad)
        axes = np.array([[-sin, 0, cos], [-cos, 0, -sin], [0, -1, 0]])
        corners_m = (self._hull * size_m @ axes + centre_m) @ self._level_from_optical
        rays = corners_m[:, :2] / np.maximum(corners_m[:, 2:], NEAR_M)
        outline = np.concatenate([rays.min(axis=0), rays.max(axis=0)])
        ground_m = self._shape.base_spread_m + GROUND_SLOPE * centre_m[2]
        scale, depth_error = state[3:6].sum() / 3, 0.0
        if self._surface_m is not None:
            # Where the ray to the box's centre enters it.
            inside = 1 / max(np.abs(axes @ centre_m / (size_m / 2 + 1e-6)).max(), 1.1)
            along_m = centre_m @ self._level_from_optical[:, 2]
            depth_error = math.log(max(along_m * (1 - inside), NEAR_M) / self._surface_m) / DEPTH_SHARE
        return np.concatenate(
            [
                np.minimum(np.maximum(outline - self._edges, self._least), self._most) / self._slack,
                np.append((state[3:6] - scale) / PROPORTION_SHARE, scale) / self._shape.spread,
                # A cue that is far off counts for less: a hill, or something in front, explains it.
                np.arcsinh([(state[2] - self._shape.base_m) / ground_m, depth_error]),
                [(yaw_rad - usual_yaw_rad) / YAW_RAD],
            ]
        )


def _surface_m(box: Array, depth_m: Depth) -> float:
    """Returns the depth of the nearer part of the box's middle, since the background shows round a thin
    object.
    """
    middle = (0.7 * box + 0.3 * np.roll(box, 2)) * np.tile(np.array(depth_m.shape[::-1]) - 1, 2)
    left, top, right, bottom = middle.astype(int)
    return max(float(np.percentile(depth_m[top : bottom + 1, left : right + 1], 30)), NEAR_M)
