"""Starts a worker's client process, with the transport that its settings ask for."""

import sys

from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.runner import Transport, direct
from driveagent_ros.harness.workers.client import serve


def transport_for(settings: Settings) -> Transport:
    if settings.agent:
        from driveagent_ros.leaderboard.agent_host import hosting

        return hosting
    if settings.transport == "ros":
        from driveagent_ros.nodes.graph import over_ros

        return over_ros
    return direct


if __name__ == "__main__":
    serve(int(sys.argv.pop()), transport_for)
