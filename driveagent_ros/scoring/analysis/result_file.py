"""Reads one result file of any evaluator: finished, partial, a shard, or merged."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, FailFast, Field, ValidationError, field_validator

from driveagent_ros.core.documents import parse_json
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import read_limited
from driveagent_ros.core.record import explain
from driveagent_ros.runlog.caveats import caveats_of
from driveagent_ros.runlog.conditions import conditions
from driveagent_ros.runlog.paths import route_dir
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.runlog.schema import RunManifest
from driveagent_ros.runlog.verdict import Verdict
from driveagent_ros.scoring.rules import (
    KINDS_2,
    OFF_LANE,
    RULES,
    SLOW,
    Penalty,
    Rules,
    Schema,
    percent_in,
    rules_named,
)

COMPLETED = ("Completed", "Perfect")
UNFINISHED = "Started"
MAX_REASON_CHARACTERS = 200
MAX_ROUTES = 10**9
# Messages give the off-lane percentage to two decimals, so a score is known again only this well.
SCORE_TOLERANCE = 0.0051
EARLY_KEYS = {"yield_emergency_vehicles_infractions": "yield_emergency_vehicle_infractions"}

Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]
# Leaderboard 1.0 does not round, and can end a hair over 100.
Percent = Annotated[float, Field(ge=0, le=100.000001)]
# Listing every fault of a long list would cost far more than reading it.
Texts = Annotated[list[Text], FailFast()]
# Rates are counts over a distance, and one of 1e-320 m would make them infinite.
NothingIfTiny = AfterValidator(lambda value: value if value > 1e-30 else 0.0)
Count = Annotated[int, Field(ge=0, le=MAX_ROUTES)]


class Lenient(BaseModel):
    """The base of the models of any evaluator's files. Forks add fields of their own, which are ignored."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Scores(Lenient):
    score_route: Annotated[Percent, NothingIfTiny]
    score_penalty: float = Field(ge=0, le=1.000001)
    score_composed: Percent


class Meta(Lenient):
    route_length: Annotated[float, NothingIfTiny] = Field(default=0.0, ge=0, le=1e9)
    duration_game: float = 0.0


class RouteRecord(Lenient):
    route_id: Text
    status: Text
    infractions: dict[Text, Texts]
    scores: Scores
    meta: Meta = Meta()
    scenario_name: Text | None = None
    save_name: Text | None = None
    town_name: Text | None = None
    verdict: Verdict | None = None

    @field_validator("status")
    @classmethod
    def _known_status(cls, status: str) -> str:
        # Any other spelling of Completed would silently cost a success.
        if status not in (*COMPLETED, UNFINISHED) and not status.startswith("Failed"):
            raise ValueError("it must be Completed, Perfect or Started, or begin with Failed")
        return status

    @field_validator("infractions")
    @classmethod
    def _current_keys(cls, infractions: dict[str, list[str]]) -> dict[str, list[str]]:
        renamed: dict[str, list[str]] = {kind: [] for kind in KINDS_2 if kind in infractions}
        for kind, messages in infractions.items():
            renamed.setdefault(EARLY_KEYS.get(kind, kind), []).extend(messages)
        return renamed

    @property
    def entries(self) -> list[tuple[str, str]]:
        return [(kind, message) for kind, messages in self.infractions.items() for message in messages]

    def penalty(self, rules: Rules) -> float:
        return rules.penalty(Penalty.read(*entry) for entry in self.entries)

    def follows(self, rules: Rules) -> bool:
        """Whether the recorded score is what these rules make of the recorded infractions."""
        expected = self.scores.score_route * self.penalty(rules)
        return abs(expected - self.scores.score_composed) <= SCORE_TOLERANCE

    def lacks_numbers(self, rules: Rules) -> bool:
        priced = (OFF_LANE, SLOW) if SLOW in rules.costs else (OFF_LANE,)
        return any(kind in priced and percent_in(message) is None for kind, message in self.entries)


class _Checkpoint(Lenient):
    records: Annotated[list[dict[str, Any]], FailFast()]
    progress: list[Count] = Field([], max_length=2)


class _File(Lenient):
    checkpoint: _Checkpoint = Field(alias="_checkpoint")
    entry_status: Text | None = None
    merged_score: float | None = Field(None, alias="driving score")
    # Only our own files have these.
    rules: Text | None = None
    caveats: Texts = []
    conditions: dict[Text, Text] = {}


@dataclass(frozen=True)
class Attempt:
    """One drive of one route."""

    route: str
    repetition: int
    record: RouteRecord


@dataclass(frozen=True, eq=False)
class ResultFile:
    path: Path
    attempts: list[Attempt]
    schema: Schema | None = None
    planned: int | None = None
    entry_status: str | None = None
    merged_score: float | None = None
    """Only a file from Bench2Drive's merging script has it."""
    run: RunManifest | None = None
    rules: str | None = None
    """Only our own files name them, and have the caveats and conditions of their run."""
    caveats: Sequence[str] = ()
    conditions: Mapping[str, str] = field(default_factory=dict)

    def likely_rules(self) -> list[Rules]:
        """The rule sets that explain the most scores, for a file that names none.

        Its schema's own come first.
        """
        if self.rules:
            return [rules_named(self.rules)]
        if self.schema is None:
            return sorted(RULES.values(), key=lambda rules: rules.schema != "bench2drive")
        kin = [rules for rules in RULES.values() if (rules.schema == "1.0") == (self.schema == "1.0")]
        fits = {rules.name: sum(each.record.follows(rules) for each in self.attempts) for rules in kin}
        best = [rules for rules in kin if fits[rules.name] == max(fits.values())]
        return sorted(best, key=lambda rules: rules.schema != self.schema)


def read_results(paths: list[Path]) -> list[ResultFile]:
    """Reads result files, run folders or folders of shards. A file that is named twice is read once."""
    files = {file.resolve(): file for path in paths for file in _files_at(path.expanduser())}
    return [_read(file) for file in files.values()]


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "run.json").is_file():
        return [path / "results.json"]
    # Bench2Drive's ability script leaves its output among the shards.
    if shards := sorted(file for file in path.glob("*.json") if not file.stem.endswith("_ability")):
        return shards
    raise InputError(f"{path} is no run folder, and holds no .json result file.")


def _read(path: Path) -> ResultFile:
    data = read_limited(path, "result file")
    # The official evaluator empties its file as it starts, and again for each write.
    if not data.strip() or (value := parse_json(data, path)) == {}:
        return ResultFile(path, [])
    if not isinstance(value, dict) or "_checkpoint" not in value:
        raise InputError(f'{path} is not a result file: it has no "_checkpoint".')
    file = validate(_File, value, path)
    raw, progress = file.checkpoint.records, file.checkpoint.progress
    records = [validate(RouteRecord, each, f"{path}, record {n},") for n, each in enumerate(raw, 1)]
    schema = _schema(raw, records)
    planned = max(progress[1], len(records)) if len(progress) == 2 else None
    attempts = _attempts(records, schema)
    found = ResultFile(path, attempts, schema, planned, file.entry_status, file.merged_score)
    if path.name == "results.json" and path.with_name("run.json").is_file():
        return _with_run(found, RunFolder(path.parent))
    return replace(found, rules=file.rules, caveats=file.caveats, conditions=file.conditions)


def _schema(raw: list[dict[str, Any]], records: list[RouteRecord]) -> Schema | None:
    if not records:
        return None
    if any(each.keys() & {"scenario_name", "save_name", "town_name"} for each in raw):
        return "bench2drive"
    newer = any("num_infractions" in each for each in raw) or any(SLOW in r.infractions for r in records)
    return "2.x" if newer else "1.0"


def _attempts(records: list[RouteRecord], schema: Schema | None) -> list[Attempt]:
    attempts = []
    seen: Counter[str] = Counter()
    for record in records:
        name = record.route_id.removeprefix("RouteScenario_")
        if schema != "1.0" and (numbered := re.fullmatch(r"(?s)(.*)_rep(\d{1,6})", name)):
            attempts.append(Attempt(numbered[1], int(numbered[2]), record))
        else:
            # Leaderboard 1.0 gives every repetition the same name.
            attempts.append(Attempt(name, seen[name], record))
            seen[name] += 1
    return attempts


def _with_run(file: ResultFile, folder: RunFolder) -> ResultFile:
    """Adds what the run folder knows: `results.json` may lag, and 1.0's ids name no repetition."""
    attempts = [
        Attempt(*drive, validate(RouteRecord, summary.record.as_written(), route_dir(folder.path, *drive)))
        for drive, summary in folder.summaries.items()
    ]
    known = {route_id for route_id, _ in (*folder.summaries, *folder.faults)}
    attempts += [attempt for attempt in file.attempts if attempt.route not in known]
    return replace(
        file,
        attempts=attempts,
        schema=rules_named(folder.run.rules).schema,
        run=folder.run,
        rules=folder.run.rules,
        caveats=[*(caveat.text for caveat in caveats_of(folder)), *(() if known else file.caveats)],
        conditions=conditions(folder.run),
    )


Model = TypeVar("Model", bound=Lenient)


def validate(model: type[Model], value: Any, source: Path | str) -> Model:
    if not isinstance(value, dict):
        raise InputError(f"{source} is damaged: it is not a JSON object.")
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise InputError(f"{source} is damaged: {explain(error)[:MAX_REASON_CHARACTERS]}.") from error
