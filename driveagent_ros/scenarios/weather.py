"""Weather along a route."""

import carla
import numpy as np

from driveagent_ros.scenarios.route_file import WEATHER_FIELDS, RouteSpec
from driveagent_ros.world.lamps import is_dark


class RouteWeather:
    """Sets the world's weather, interpolated by the percentage of the route that has been driven."""

    def __init__(self, world: carla.World, route: RouteSpec) -> None:
        self._world = world
        self._percentages = [percentage for percentage, _ in route.weathers]
        blank = carla.WeatherParameters()
        series = {
            name: [fields.get(name, getattr(blank, name)) for _, fields in route.weathers]
            for name in WEATHER_FIELDS
        }
        self._changing = {name: row for name, row in series.items() if len(set(row)) > 1}
        self._steady = {name: float(row[0]) for name, row in series.items()}
        self._now: dict[str, float] = {}
        self._percentage: float | None = None
        self.is_dark = False
        self.advance(0.0)

    def advance(self, percentage: float) -> None:
        if percentage == self._percentage:
            return
        self._percentage = percentage
        now = self._steady | {
            name: float(np.interp(percentage, self._percentages, row)) for name, row in self._changing.items()
        }
        if now != self._now:
            self._now = now
            self.is_dark = is_dark(now["sun_altitude_angle"], now["cloudiness"], now["fog_density"])
            weather = carla.WeatherParameters()
            for name, value in now.items():
                setattr(weather, name, value)
            self._world.set_weather(weather)
