"""Starts a worker's client process, with the transport that its settings ask for."""

import sys

from driveagent_ros.harness.transport import Transport, Workload, direct
from driveagent_ros.harness.workers.client_process import serve


def transport_for(workload: Workload) -> Transport:
    if workload.settings.agent:
        from driveagent_ros.leaderboard.agent_host import hosted_driver

        return hosted_driver
    if workload.settings.transport == "ros":
        from driveagent_ros.nodes.graph import over_ros
        from driveagent_ros.nodes.team import team_over_ros

        return team_over_ros if workload.team else over_ros
    return direct


if __name__ == "__main__":
    serve(int(sys.argv.pop()), transport_for)
