"""Converts between GNSS fixes and metres, in CARLA's frame."""

from collections.abc import Callable

import carla
import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core.geodesy import Mercator

Projection = Callable[[float, float], tuple[float, float]]
"""From x and y to latitude and longitude."""
PROBE_M = 100.0
# Each iteration gains about three digits within 10 km of the origin.
ITERATIONS = 4


def leaderboard_projection(roads: carla.Map) -> Projection:
    """Returns the projection of the evaluator's GPS route, which agents are written for."""
    return Mercator(*client_projection(roads)(0.0, 0.0)).project


def client_projection(roads: carla.Map) -> Projection:
    """Returns the projection of the GNSS sensor, on a server of the client's release."""

    def project(x_m: float, y_m: float) -> tuple[float, float]:
        fix = roads.transform_to_geolocation(carla.Location(x_m, y_m))
        return fix.latitude, fix.longitude

    return project


class InverseProjection:
    """Finds x and y from latitude and longitude, by iteration."""

    def __init__(self, project: Projection) -> None:
        self._project = project
        probes_deg = np.subtract([project(PROBE_M, 0.0), project(0.0, PROBE_M)], project(0.0, 0.0))
        self._m_per_deg = np.linalg.inv(probes_deg.T / PROBE_M)

    def locate(self, latitude_deg: float, longitude_deg: float) -> NDArray[np.float64]:
        at_m = np.zeros(2)
        for _ in range(ITERATIONS):
            at_m += self._m_per_deg @ np.subtract(
                (latitude_deg, longitude_deg), self._project(*at_m.tolist())
            )
        return at_m
