"""Runs a team in the test's own process."""

from driveagent_ros.harness.run import drive_in_process
from driveagent_ros.harness.team import Team, TeamStore


def run_team(suite, settings, conditions):
    """Returns what `driveagent team --json` prints."""
    store = drive_in_process(TeamStore(settings, Team(suite, conditions)))
    return store.summary().model_dump(mode="json") | {"folder": str(store.folder)}
