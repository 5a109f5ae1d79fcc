"""Joins result files: which drives count, and how many were planned."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.text import listed
from driveagent_ros.core.towns import town_name
from driveagent_ros.runlog.schema import SIMULATOR_FAULT
from driveagent_ros.scoring.analysis.result_file import UNFINISHED, Attempt, ResultFile, RouteRecord

BENCH2DRIVE_ROUTES = 220
# None of these says how the agent drives, so a later try of the route takes its place.
VOID = (UNFINISHED, SIMULATOR_FAULT, "Failed - Agent couldn't be set up")
# Public files differ by up to 6 % on one route.
SAME_LENGTH_SHARE = 0.2

Found = tuple[ResultFile, Attempt]


class Duplicates(str, Enum):
    """What to do where a route has two different results."""

    REFUSE = "refuse"
    FIRST = "first"
    LAST = "last"
    REPETITIONS = "repetitions"


@dataclass(frozen=True)
class Merged:
    found: list[Found]
    planned: int
    planned_routes: list[str] | None
    """None where the files only say how many there were."""
    unfinished_routes: list[str]
    """Those that the files name and give no score."""
    notes: list[str]


def merge(
    files: Sequence[ResultFile],
    planned: int | None = None,
    duplicates: Duplicates = Duplicates.REFUSE,
    routes: Sequence[str] | None = None,
) -> Merged:
    notes: list[str] = []
    tries = _by_drive(files, notes)
    found = _choose(tries, duplicates, notes)
    repetitions = len({attempt.repetition for _, attempt in found}) or 1
    if routes is not None:
        if strangers := {attempt.route for _, attempt in found} - set(routes):
            raise InputError(f"The route file lacks routes that have results: {listed(sorted(strangers))}.")
    elif all(file.run for file in files):
        routes = list(dict.fromkeys(route for file in files if file.run for route in file.run.routes))
        repetitions = max(repetitions, *(file.run.repetitions for file in files if file.run))
    blank = [str(file.path) for file in files if not file.attempts and not file.planned]
    if blank and planned is None and routes is None:
        raise InputError(
            f"{listed(blank)}: empty, as an evaluator leaves it that dies early. "
            "Give --planned the number of routes in all, and those without a result count as zero."
        )
    notes += [f"{path} is empty." for path in blank]
    if planned is None:
        if routes is not None:
            planned = max(len(routes) * repetitions, len(found))
        else:
            planned = _planned(files, tries, found, duplicates, notes)
    finished = [
        (file, each) for file, each in found if each.record.status not in (UNFINISHED, SIMULATOR_FAULT)
    ]
    if crashed := [attempt.route for _, attempt in found if attempt.record.status == SIMULATOR_FAULT]:
        notes.append(f"The simulator failed, so these have no score: {listed(crashed)}.")
    if planned < len(finished):
        raise InputError(f"--planned {planned} is fewer than the {len(finished)} routes that have results.")
    unfinished = [each.route for _, each in found if each.record.status in (UNFINISHED, SIMULATOR_FAULT)]
    return Merged(finished, planned, None if routes is None else list(routes), unfinished, notes)


def may_be_one_route(a: RouteRecord, b: RouteRecord) -> bool:
    """Whether two drives may be of one route.

    An id is unique only in its own route file, and a drive that never began has no length.
    """
    if a.town_name and b.town_name and town_name(a.town_name) != town_name(b.town_name):
        return False
    if a.verdict or b.verdict:  # Its length is as far as the car got.
        return bool(a.verdict and b.verdict)
    lengths_m = a.meta.route_length, b.meta.route_length
    return not all(lengths_m) or math.isclose(*lengths_m, rel_tol=SAME_LENGTH_SHARE)


def _by_drive(files: Sequence[ResultFile], notes: list[str]) -> list[list[Found]]:
    """The tries of each repetition of each route."""
    namesakes: dict[tuple[str, bool], list[RouteRecord]] = defaultdict(list)
    tries: dict[tuple[str, int], list[Found]] = defaultdict(list)
    reused = []
    for file in files:
        for attempt in file.attempts:
            # Leaderboard 1.0 measures a route differently, so its lengths compare only with each other.
            known = namesakes[attempt.route, file.schema == "1.0"]
            matches = [n for n, other in enumerate(known) if may_be_one_route(other, attempt.record)]
            number = matches[0] if matches else len(known)
            if not matches and (known or attempt.record.meta.route_length):
                known.append(attempt.record)
            if number:
                reused.append(attempt.route)
                attempt = replace(attempt, route=f"{attempt.route}#{number + 1}")
            tries[attempt.route, attempt.repetition].append((file, attempt))
    if reused:
        notes.append(
            f"Routes of different towns or lengths share an id, and are told apart by #: {listed(reused)}."
        )
    return list(tries.values())


def _choose(tries: list[list[Found]], duplicates: Duplicates, notes: list[str]) -> list[Found]:
    repetitions = max((group[0][1].repetition for group in tries), default=0) + 1
    found: list[Found] = []
    copies, retried, disputed = [], [], []
    for group in tries:
        route = group[0][1].route
        real = [(file, attempt) for file, attempt in group if attempt.record.status not in VOID]
        if real and len(real) < len(group):
            retried.append(route)
        real = real or [max(reversed(group), key=lambda found: found[1].record.status != UNFINISHED)]
        if duplicates is Duplicates.REPETITIONS:
            found += [
                (file, replace(attempt, repetition=attempt.repetition + n * repetitions))
                for n, (file, attempt) in enumerate(real)
            ]
            continue
        if rival := next((other for other in real if _outcome(other) != _outcome(real[0])), None):
            if duplicates is Duplicates.REFUSE:
                scores = [f"{a.record.scores.score_composed:.2f} in {f.path}" for f, a in (real[0], rival)]
                raise InputError(
                    f"Route {route} has two different results: {' and '.join(scores)}. "
                    "Say which counts with --duplicates first or last, or count both with "
                    "--duplicates repetitions."
                )
            disputed.append(route)
        elif len(real) > 1:
            copies.append(route)
        found.append(real[-1 if duplicates is Duplicates.LAST else 0])
    for routes, what in (
        (copies, "The same result is there more than once, and counts once"),
        (retried, "A try that never finished gives way to one that did"),
        (disputed, f"Of several results, the {duplicates.value} counts"),
    ):
        if routes:
            notes.append(f"{what}: {listed(routes)}.")
    return found


def _outcome(found: Found) -> tuple[object, ...]:
    """What to compare of two drives. Actor ids and wall time differ even between equal ones."""
    record = found[1].record
    return record.status, record.scores, sorted(kind for kind, _ in record.entries)


def _planned(
    files: Sequence[ResultFile],
    tries: list[list[Found]],
    found: list[Found],
    duplicates: Duplicates,
    notes: list[str],
) -> int:
    if any(file.merged_score is not None for file in files):
        repetitions = len({attempt.repetition for _, attempt in found}) or 1
        planned = max(BENCH2DRIVE_ROUTES * repetitions, len(found))
        if planned > len(found):
            notes.append(
                f"A merged file stands for Bench2Drive's {BENCH2DRIVE_ROUTES} routes. "
                "For another set, give --planned."
            )
        return planned
    # Files that share a route are tries at one shard; the plans of different shards add up.
    shard_of = {file: frozenset([file]) for file in files}
    for group in tries:
        shard = frozenset().union(*(shard_of[file] for file, _ in group))
        shard_of |= dict.fromkeys(shard, shard)
    together = sum if duplicates is Duplicates.REPETITIONS else max
    return sum(
        max(together(file.planned or 0 for file in shard), sum(file in shard for file, _ in found))
        for shard in set(shard_of.values())
    )
