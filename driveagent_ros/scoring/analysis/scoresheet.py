"""Result files, scored under one rule set: each route's score, and why."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.text import listed
from driveagent_ros.runlog.caveats import LOWER_BOUNDS, missing_routes
from driveagent_ros.runlog.conditions import MAY_VARY, differences, in_words
from driveagent_ros.scoring.analysis.merging import Duplicates, merge
from driveagent_ros.scoring.analysis.result_file import COMPLETED, Attempt, ResultFile, RouteRecord
from driveagent_ros.scoring.rules import KINDS_2, SCENARIO_RUNNER, SLOW, Penalty, Rules, rules_named


@dataclass(frozen=True)
class Entry:
    kind: str
    message: str
    factor: float


@dataclass(frozen=True)
class Row:
    route: str
    repetition: int
    file: ResultFile
    record: RouteRecord
    entries: list[Entry]
    """The infractions that the rules know, whether they cost anything or not."""
    penalty: float
    score: float
    explained: bool
    """False where the file's score stands although its infractions give another."""

    @property
    def completion(self) -> float:
        return self.record.scores.score_route

    @property
    def completed(self) -> bool:
        return self.record.status in COMPLETED

    @property
    def success(self) -> bool:
        return self.completed and (bool(self.record.verdict) or all(e.kind == SLOW for e in self.entries))

    @property
    def driven_km(self) -> float:
        return self.record.meta.route_length * self.completion / 100 / 1000

    @property
    def scenario(self) -> str:
        return re.sub(r"_\d+$", "", self.record.scenario_name or "")

    def count(self, kind: str) -> int:
        return sum(entry.kind == kind for entry in self.entries)

    def explanation(self) -> str:
        """The score as a product, such as `100.00 % completed x 0.360 (2 collisions_vehicle) = 36.00`."""
        if verdict := self.record.verdict:
            return f"The verdict is {verdict.result}, which scores {self.score:.0f}"
        factors: dict[str, float] = {}
        for entry in self.entries:
            factors[entry.kind] = factors.get(entry.kind, 1.0) * entry.factor
        terms = [f"{self.completion:.2f} % completed"]
        terms += [f"{factor:.3f} ({self.count(kind)} {kind})" for kind, factor in factors.items()]
        if self.explained:
            return f"{' x '.join(terms)} = {self.score:.2f}"
        return f"{' x '.join(terms)} does not give the file's {self.score:.2f}"


@dataclass(frozen=True)
class Scoresheet:
    rules: Rules
    rules_name: str
    """`unknown` where no one has named them, and the files have no record that could tell."""
    recorded_under: list[Rules]
    files: Sequence[ResultFile]
    rows: list[Row]
    planned: int
    planned_routes: list[str] | None
    unfinished_routes: list[str]
    not_rejudged: list[str]
    notes: list[str]

    @property
    def missing(self) -> int:
        return self.planned - len(self.rows)

    @property
    def driving_score(self) -> float:
        return sum(row.score for row in self.rows) / self.planned


def shared_rules(files: Sequence[ResultFile]) -> list[Rules]:
    """The rule sets that could have made all of these files."""
    likely = [file.likely_rules() for file in sorted(files, key=lambda file: not file.attempts)]
    return [rules for rules in likely[0] if all(rules in others for others in likely)]


def mixed_rules(files: Sequence[ResultFile]) -> InputError:
    examples = {
        file.likely_rules()[0].name: file.path for file in reversed(files) if file.attempts or file.rules
    }
    return InputError(
        f"The results were made under different rules: "
        f"{', '.join(f'{name} ({path})' for name, path in reversed(examples.items()))}. "
        "Give --rules to score them all under one."
    )


def score(
    files: Sequence[ResultFile],
    rules: str | None = None,
    planned: int | None = None,
    duplicates: Duplicates = Duplicates.REFUSE,
    routes: Sequence[str] | None = None,
    among: list[Rules] | None = None,
) -> Scoresheet:
    """Scores result files.

    Without `rules` their own scores stand, and with it each penalty is worked out again.

    `among` narrows the rules that may have made the files, where more is known than they show.
    """
    shared = among or shared_rules(files)
    if not rules and not shared:
        raise mixed_rules(files)
    chosen = rules_named(rules or shared[0])
    for file in files:
        if file.attempts and (file.rules == SCENARIO_RUNNER.name) != (chosen == SCENARIO_RUNNER):
            raise InputError(
                f"{file.path} cannot be scored under {chosen.name}: "
                "a verdict of ScenarioRunner's and a route's score do not follow from one another."
            )
    mixed = _mixed_conditions(files)
    merged = merge(files, planned, duplicates, routes)
    origins = {file: _origin(file, chosen, shared) for file in files if file.attempts}
    rows = [_row(file, attempt, chosen, origins[file], bool(rules)) for file, attempt in merged.found]
    recorded_under = list({origin.name: origin for origin in origins.values()}.values())
    limits = [limit for origin in recorded_under for limit in _not_rejudged(origin, chosen, rows)]
    notes = [*_file_notes(files, merged.planned, len(rows)), *mixed, *merged.notes]
    notes += _route_notes(rows, chosen, origins)
    if not rules and rows and (alike := [r.name for r in shared[1:] if r.schema == chosen.schema]):
        notes.append(f"Nothing here tells {chosen.name} from {listed(alike)}; the scores are the same.")
    limits = list(dict.fromkeys(limits))
    is_known = rules or among or any(file.attempts or file.rules for file in files)
    if not is_known:
        notes.append("The rules are unknown, since there is no result to tell them by.")
    return Scoresheet(
        rules=chosen,
        rules_name=chosen.name if is_known else "unknown",
        recorded_under=recorded_under,
        files=files,
        rows=rows,
        planned=merged.planned,
        planned_routes=merged.planned_routes,
        unfinished_routes=merged.unfinished_routes,
        not_rejudged=limits,
        notes=notes,
    )


def _origin(file: ResultFile, chosen: Rules, shared: list[Rules]) -> Rules:
    likely = shared or file.likely_rules()
    return chosen if chosen in likely and chosen.schema == likely[0].schema else likely[0]


def _row(file: ResultFile, attempt: Attempt, rules: Rules, origin: Rules, rescore: bool) -> Row:
    record = attempt.record
    charged = [
        (kind, message, charge)
        for kind, message in record.entries
        if (kind in rules.kinds or kind not in KINDS_2) and not rules.is_log(kind)
        for charge in [Penalty.read(kind, message)]
        if kind != SLOW or charge.extent
    ]
    factors = rules.factors(charge for *_, charge in charged)
    entries = [Entry(kind, text, factor) for (kind, text, _), factor in zip(charged, factors, strict=True)]
    follows = record.follows(rules)
    # Where both agree, the file's figure is the more exact.
    if rules == origin and (follows or not rescore or record.lacks_numbers(rules)):
        penalty, points = record.scores.score_penalty, record.scores.score_composed
        return Row(attempt.route, attempt.repetition, file, record, entries, penalty, points, follows)
    penalty = record.penalty(rules)
    points = record.scores.score_composed if follows else record.scores.score_route * penalty
    return Row(attempt.route, attempt.repetition, file, record, entries, penalty, points, True)


def _not_rejudged(origin: Rules, rules: Rules, rows: list[Row]) -> list[str]:
    """Notes on what re-scoring cannot change: a file holds infractions, and not the drive."""
    was, now = origin.criteria, rules.criteria
    limits = []
    if was.generation != now.generation:
        limits.append(
            f"Collisions, red lights, stop signs, lanes and route timeouts stay as {origin.name} detected "
            f"them; {rules.name} has other thresholds."
        )
    if unwatched := [kind for kind in rules.costs if kind not in origin.kinds]:
        limits.append(f"{origin.name} does not watch for {listed(unwatched)}, so none is charged.")
    if was.blocked_s != now.blocked_s:
        limits.append(f"A standing car was blocked after {was.blocked_s} s, not {now.blocked_s} s.")
    if was.max_ticks and not now.max_ticks:
        capped = [row.route for row in rows if row.record.status.endswith("TickRuntime")]
        if capped:
            limits.append(f"Ended by a tick limit that {rules.name} does not have: {listed(capped)}.")
    if now.max_ticks and not was.max_ticks:
        limit_s = now.max_ticks * TICK_S
        if late := [row.route for row in rows if row.record.meta.duration_game > limit_s + 2 * TICK_S]:
            limits.append(f"Drove on past {rules.name}'s limit of {limit_s:.0f} s: {listed(late)}.")
    if SLOW in rules.costs and was.speed_parts not in (0, now.speed_parts):
        limits.append(
            f"Speed was logged for {was.speed_parts} parts of each route, not {now.speed_parts}. Each part "
            f"under 100 % is charged, which is harsher than {rules.name} would have been."
        )
    return limits


def _route_notes(rows: list[Row], rules: Rules, origins: dict[ResultFile, Rules]) -> list[str]:
    findings = {
        "The file's score does not follow from its infractions": [
            row.route for row in rows if not row.record.follows(origins[row.file])
        ],
        "A message lacks the percentage that its penalty needs": [
            row.route for row in rows if row.record.lacks_numbers(rules)
        ],
        "No rule set knows these infractions, which cost nothing and spoil a success": [
            entry.kind for row in rows for entry in row.entries if entry.kind not in (*KINDS_2, *rules.kinds)
        ],
    }
    return [f"{what}: {listed(names)}." for what, names in findings.items() if names]


def _file_notes(files: Sequence[ResultFile], planned: int, scored: int) -> list[str]:
    # A file's own count is of its own routes, and another file may have driven them.
    notes = [missing_routes(planned, scored)] if scored < planned else []
    for file in files:
        if not file.rules and file.entry_status not in (None, "Finished", "Finished with agent errors"):
            notes.append(f"{file.path} has the entry status {file.entry_status}.")
        notes += [text for text in file.caveats if not text.endswith(LOWER_BOUNDS)]
    return list(dict.fromkeys(notes))


def _mixed_conditions(files: Sequence[ResultFile]) -> list[str]:
    """Refuses files of different experiments, and returns notes on what else differs between them."""
    known = [file for file in files if file.conditions]
    varying: dict[str, None] = {}
    for one, other in itertools.combinations(known, 2):
        found = differences(one.conditions, other.conditions)
        if unlike := {name: values for name, values in found.items() if name not in MAY_VARY}:
            raise InputError(
                f"{one.path} and {other.path} are not parts of one run, so they have no common score. "
                f"They differ in {in_words(unlike)}. Score each alone, or use `driveagent compare`."
            )
        varying |= dict.fromkeys(found)
    notes = [f"The files differ in {', '.join(varying)}."] if varying else []
    if known and (unknown := [str(file.path) for file in files if file.attempts and not file.conditions]):
        notes.append(f"These do not say what drove, so it may not be the same: {listed(unknown)}.")
    return notes
