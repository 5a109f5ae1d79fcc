"""What the weather parameters mean for light and air. Colours are BGR."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.pose import Vec
from driveagent_ros.sim.render_input import LAMPS_ON_BELOW_DEG, Weather

Colour = NDArray[np.float32]

ALTITUDES_DEG = (-14.0, -4.0, 2.0, 12.0, 30.0)
# At each of those altitudes of the sun. Night is brighter than life, as a camera's exposure makes it.
EXPOSURES = (
    (0.27, 0.21, 0.19),
    (0.44, 0.36, 0.36),
    (0.64, 0.67, 0.78),
    (0.9, 0.98, 1.06),
    (1.06, 1.07, 1.08),
)
ZENITHS = ((20, 10, 6), (76, 42, 28), (150, 102, 72), (204, 140, 88), (216, 142, 78))
HORIZONS = ((40, 28, 24), (100, 88, 122), (136, 166, 226), (216, 214, 214), (238, 220, 198))
CLEAR_VISIBILITY_M = 1500.0
THICKEST_FOG_VISIBILITY_M = 32.0
HEAVIEST_RAIN_VISIBILITY_M = 260.0


@dataclass(frozen=True)
class Daylight:
    to_sun: Vec
    sunshine: float
    """From 0, when nothing casts a shadow, to 1."""
    exposure: Colour
    zenith: Colour
    horizon: Colour
    cloud: float
    lamplight: float
    """How much lamps and headlights add: 0 by day, 1 at night."""
    visibility_m: float
    """The air lets through 1/e of the light over this distance."""
    fog_start_m: float
    """Where the fog starts."""
    rain: float
    wet: float
    puddles: float

    @classmethod
    def of(cls, weather: Weather) -> "Daylight":
        altitude_deg, rain, fog = (
            weather.sun_altitude_deg,
            _share(weather.precipitation),
            _share(weather.fog_density),
        )
        altitude, azimuth = math.radians(altitude_deg), math.radians(weather.sun_azimuth_deg)
        cloud = max(_share(weather.cloudiness), 0.8 * rain)
        gloom = max(cloud**2, min(2 * fog, 1.0) ** 1.5)

        def by_altitude(table: tuple[Vec, ...], greyness: float, dimming: float) -> Colour:
            colour = np.array(
                [np.interp(altitude_deg, ALTITUDES_DEG, channel) for channel in np.transpose(table)]
            )
            grey = colour.mean() * np.array([1.04, 1.0, 0.97])
            return ((colour + (grey - colour) * greyness) * (1 - dimming)).astype(np.float32)

        puddles = _share(weather.precipitation_deposits)
        return cls(
            to_sun=(
                math.cos(altitude) * math.cos(azimuth),
                math.cos(altitude) * math.sin(azimuth),
                math.sin(altitude),
            ),
            sunshine=float(np.interp(altitude_deg, (0, 6), (0, 1))) * (1 - gloom),
            exposure=by_altitude(EXPOSURES, 0.6 * gloom, 0.1 * gloom + 0.1 * rain),
            zenith=by_altitude(ZENITHS, 0.9 * gloom, 0.1 * rain),
            horizon=by_altitude(HORIZONS, 0.9 * gloom, 0.1 * gloom + 0.12 * rain),
            cloud=cloud,
            lamplight=float(np.interp(altitude_deg, (-8, LAMPS_ON_BELOW_DEG), (1, 0))),
            visibility_m=1
            / (
                1 / CLEAR_VISIBILITY_M
                + fog**1.5 / THICKEST_FOG_VISIBILITY_M
                + rain / HEAVIEST_RAIN_VISIBILITY_M
            ),
            fog_start_m=max(weather.fog_distance_m, 0.0),
            rain=rain,
            wet=max(_share(weather.wetness), puddles, rain),
            puddles=puddles,
        )


def _share(amount: float) -> float:
    return min(max(amount / 100, 0.0), 1.0)
