"""The rule set that goes with a route file, for a run that names none."""

import re

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import RulesName
from driveagent_ros.scenarios.route_file import RouteFiles
from driveagent_ros.scenarios.route_paths import RoutePaths

# Bench2Drive's longest route is 222 m from keypoint to keypoint, and the shortest Leaderboard route 531 m.
SHORT_ROUTE_M = 300.0
LONGEST6 = re.compile(r"longest[-_ ]?6", re.IGNORECASE)


def rules_for(paths: RoutePaths) -> RulesName:
    """The rule set that some route files imply. Raises where they imply none.

    It is decided on all of the routes, so that shards by --routes agree.
    """
    return rules_of(RouteFiles(paths))


def rules_of(files: RouteFiles) -> RulesName:
    if files.hosted_files:
        return "scenario-runner"
    summaries, ask = list(files.summaries()), f"{files.name} does not say which rules apply"
    generations = {summary.is_1_0 for summary in summaries}
    if not generations:
        raise InputError(f"{ask}: none of its routes can be read.")
    if generations == {True}:
        is_named = any(
            all(LONGEST6.search(path.absolute().name) for path in paths)
            for paths in (files.given, files.files)
        )
        return "longest6" if is_named else "leaderboard-1.0"
    if generations == {True, False}:
        raise InputError(
            f"{ask}: it mixes routes of Leaderboard 1.0 and 2.x. "
            "Give --rules leaderboard-1.0, longest6, leaderboard-2.0, leaderboard-2.1 or bench2drive."
        )
    if (longest_m := max(summary.length_m for summary in summaries)) > SHORT_ROUTE_M:
        raise InputError(
            f"{ask}: its routes are up to {longest_m:,.0f} m long, and Leaderboard 2.0 and 2.1 share their "
            "files. Give --rules leaderboard-2.0 or leaderboard-2.1, "
            "or bench2drive, which ends a drive at 200 s."
        )
    return "bench2drive"
