"""Reads DRIVEAGENT_EXPOSE, which says what may listen on the network. By default, nothing does."""

import os
from typing import Literal, get_args

from driveagent_ros.core.errors import InputError

EXPOSE = "DRIVEAGENT_EXPOSE"
Service = Literal["ros", "traffic-manager"]


def is_exposed(service: Service) -> bool:
    names = os.environ.get(EXPOSE, "").replace(",", " ").split()
    if unknown := [name for name in names if name not in get_args(Service)]:
        raise InputError(f"{EXPOSE} takes ros, traffic-manager or ros,traffic-manager, not {unknown[0]!r}.")
    return service in names
