"""Where CARLA's releases differ on the wire. A client never says which it is, so the server is told."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import carla

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.geodesy import Mercator
from driveagent_ros.sim.pose import Vec

Attributes = list[list[Any]]


@dataclass(frozen=True)
class Release:
    name: str
    episode_payload: int
    attribute_shift: int
    """Added to 0.9.16's numbers for attribute types, which are the ones that the server keeps."""
    mercator: bool
    remembers_actors: bool
    """Whether the client keeps its cache of actors, by id, when it loads a town."""

    def to_client(self, attributes: Attributes) -> Attributes:
        return [[name, kind + self.attribute_shift, *rest] for name, kind, *rest in attributes]

    def from_client(self, attributes: Attributes) -> Attributes:
        return [[name, kind - self.attribute_shift, *rest] for name, kind, *rest in attributes]

    def geolocate(self, roads: carla.Map, at_m: Vec) -> Vec:
        """Latitude, longitude and altitude, as this release's client works them out."""
        if self.mercator:
            origin = roads.transform_to_geolocation(carla.Location())
            latitude_deg, longitude_deg = Mercator(origin.latitude, origin.longitude).project(*at_m[:2])
            return latitude_deg, longitude_deg, origin.altitude + at_m[2]
        fix = roads.transform_to_geolocation(carla.Location(*at_m))
        return fix.latitude, fix.longitude, fix.altitude


RELEASES = {
    "0.9.15": Release("0.9.15", episode_payload=16, attribute_shift=-1, mercator=True, remembers_actors=True),
    "0.9.16": Release(
        "0.9.16", episode_payload=17, attribute_shift=0, mercator=False, remembers_actors=False
    ),
}


def choose_release(name: str | None) -> Release:
    """The named release, or by default that of the installed client."""
    installed = version("carla")
    release = RELEASES.get(name or installed)
    if release is None:
        raise InputError(
            f"driveagent sim serves CARLA {' and '.join(RELEASES)}, not {name or installed}. "
            "Name one with --carla-version."
        )
    if not release.mercator and installed == "0.9.15":
        raise InputError(
            f"To serve CARLA {release.name} the server needs that release's map projection, and it has "
            f"the {installed} client. Start it where `pip install carla=={release.name}` was run."
        )
    return release
