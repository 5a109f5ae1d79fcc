"""Starts a worker's client process, with the transport that its settings ask for."""

import sys

from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.client import serve
from driveagent_ros.harness.stint import Transport, direct


def transport_for(settings: Settings) -> Transport:
    if settings.agent:
        from driveagent_ros.leaderboard.host import hosting

        return hosting
    if settings.transport == "ros":
        from driveagent_ros.nodes.graph import over_ros

        return over_ros
    return direct


if __name__ == "__main__":
    serve(int(sys.argv.pop()), transport_for)
