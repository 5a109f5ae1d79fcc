"""The routes' weathers, in the fields and units of `carla.WeatherParameters`."""

from typing import NamedTuple


class WeatherPreset(NamedTuple):
    cloudiness: float = 10
    fog_density: float = 0
    precipitation: float = 0
    precipitation_deposits: float = 0
    sun_altitude_angle: float = 60
    sun_azimuth_angle: float = 120
    wetness: float = 0
    wind_intensity: float = 10


CLEAR = WeatherPreset()
OVERCAST = WeatherPreset(cloudiness=80, sun_altitude_angle=40)
DUSK = WeatherPreset(cloudiness=30, fog_density=2, sun_altitude_angle=4, sun_azimuth_angle=200)
NIGHT = WeatherPreset(sun_altitude_angle=-60)
FOG = WeatherPreset(cloudiness=90, fog_density=55, sun_altitude_angle=25, wetness=20)
RAIN = WeatherPreset(
    cloudiness=95,
    fog_density=6,
    precipitation=70,
    precipitation_deposits=60,
    sun_altitude_angle=35,
    wetness=80,
    wind_intensity=50,
)
