"""The Leaderboard's latitudes and longitudes, which are also those of CARLA up to 0.9.15.

CARLA 0.9.16 uses another projection, in which latitude rises with y.
"""

import math
from typing import NamedTuple

EARTH_RADIUS_M = 6378137.0
M_PER_DEG = math.radians(EARTH_RADIUS_M)


class Mercator(NamedTuple):
    """A Mercator projection about the town's origin."""

    latitude_deg: float
    longitude_deg: float

    def project(self, x_carla_m: float, y_carla_m: float) -> tuple[float, float]:
        """Latitude and longitude in degrees. North is CARLA's -y, as its compass has it."""
        origin_rad = math.radians(self.latitude_deg)
        radius_m = EARTH_RADIUS_M * math.cos(origin_rad)
        north = math.asinh(math.tan(origin_rad)) - y_carla_m / radius_m
        east_deg = math.degrees(x_carla_m / radius_m)
        return math.degrees(math.atan(math.sinh(north))), self.longitude_deg + east_deg
