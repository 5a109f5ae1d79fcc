"""Draws what a driver's sensors measured at a decision, as one image with a tile for each."""

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from driveagent_ros.core import pictures, rig
from driveagent_ros.core.rig import Camera, RgbImage, Sensor
from driveagent_ros.core.semantic_tags import PALETTE
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M
from driveagent_ros.runlog.schema import MosaicLayout

WIDTH_PX, MAX_TILE_WIDTH_PX = 1440, 960
ASPECTS = 1.0, 3.0
UNDRAWN_TYPES = rig.IMU, rig.GNSS
# From the car to the top edge of a point cloud's tile.
REACH_M = {rig.LIDAR: 30.0, rig.SEMANTIC_LIDAR: 30.0, rig.RADAR: 60.0}
HEIGHTS_M = -0.5, 3.5
FASTEST_MPS = 15.0
FARTHEST_M = 200.0


def layout_of(sensors: Sequence[Sensor]) -> MosaicLayout:
    """A grid whose tiles have the shape of the front camera's image."""
    drawn = [sensor for sensor in sensors if sensor.type not in UNDRAWN_TYPES]
    cameras = {each.id: each for each in drawn if isinstance(each, Camera) and each.type == rig.RGB}
    front = cameras.get(rig.front_of(cameras.values()) or "")
    columns = max(len(drawn) if len(drawn) < 4 else math.ceil(math.sqrt(len(drawn))), 1)
    aspect = float(np.clip(front.width_px / front.height_px, *ASPECTS)) if front else 16 / 9
    width_px = min(WIDTH_PX // columns, MAX_TILE_WIDTH_PX)
    return MosaicLayout(
        sensor_ids=[sensor.id for sensor in drawn],
        columns=columns,
        tile_px=(width_px, round(width_px / aspect)),
        front=front,
    )


def draw(layout: MosaicLayout, sensors: Mapping[str, Sensor], data: Mapping[str, np.ndarray]) -> RgbImage:
    tiles = [_tile(sensors[name], data[name], layout.tile_px) for name in layout.sensor_ids]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % layout.columns)
    rows = (tiles[first : first + layout.columns] for first in range(0, len(tiles), layout.columns))
    return np.vstack([np.hstack(row) for row in rows])


def _tile(sensor: Sensor, data: np.ndarray, size_px: tuple[int, int]) -> RgbImage:
    match sensor.type:
        case rig.DEPTH:
            nearness = 1 - np.log(data.clip(1, FARTHEST_M)) / math.log(FARTHEST_M)
            return pictures.letterbox(_coloured(nearness).reshape(*data.shape, 3), size_px)
        case rig.SEMANTIC:
            return pictures.letterbox(PALETTE[data], size_px)
        case rig.RGB | rig.INSTANCE:
            return pictures.letterbox(data, size_px)
        case rig.SEMANTIC_LIDAR:
            points_m, colours = (
                sensor.body_to_ego(np.c_[data["x"], data["y"], data["z"]]),
                PALETTE[data["tag"]],
            )
        case rig.RADAR:
            points_m, colours = sensor.body_to_ego(data[:, :3]), _coloured(0.5 - data[:, 3] / FASTEST_MPS / 2)
        case _:
            points_m = sensor.body_to_ego(data[:, :3])
            colours = _coloured(np.interp(points_m[:, 2], HEIGHTS_M, (0, 1)))
    return _from_above(points_m, colours, size_px, REACH_M[sensor.type], is_sparse=sensor.type == rig.RADAR)


def _from_above(
    points_ego_m: np.ndarray, colours: np.ndarray, size_px: tuple[int, int], reach_m: float, is_sparse: bool
) -> RgbImage:
    """The points around the car's outline, with ahead at the top, and the highest drawn last."""
    width_px, height_px = size_px

    def pixels(points_m: np.ndarray) -> np.ndarray:
        return (np.divide(size_px, 2) - points_m[:, 1::-1] * height_px / 2 / reach_m).astype(int)

    image, order = np.zeros((height_px, width_px, 3), np.uint8), points_ego_m[:, 2].argsort()
    at_px, colours = pixels(points_ego_m[order]), colours[order]
    inside = ((at_px >= 0) & (at_px < size_px)).all(axis=1)
    image[at_px[inside, 1], at_px[inside, 0]] = colours[inside]
    if is_sparse:
        image = cv2.dilate(image, np.ones((3, 3), np.uint8))
    corners_px = pixels(np.array([[HALF_LENGTH_M, HALF_WIDTH_M], [-HALF_LENGTH_M, -HALF_WIDTH_M]]))
    cv2.rectangle(image, *corners_px.tolist(), (255, 255, 255))
    return image


def _coloured(shares: np.ndarray) -> np.ndarray:
    """A row of RGB for each value, from blue at 0 to red at 1."""
    ramp = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(256, 3)[:, ::-1]
    return ramp[np.interp(shares.ravel(), (0, 1), (16, 240)).astype(int)]
