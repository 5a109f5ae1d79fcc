"""The files of a run folder. Fields that a model does not know are ignored, so a format can grow."""

import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    model_validator,
)

from driveagent_ros.core.credentials import redact_values

SIMULATOR_FAULT = "Failed - Simulation crashed"
# Release 0.1.0 braked for these faults, and scored the drive.
BRAKED_FOR_A_FAULT = re.compile(r"\d+ decision\(s\) braked: (the model server at |the agent node has gone)")
DEPARTURE = re.compile(r"^Ended by --|did not take place: (?!the drive ended)")
Point = tuple[float, float]
PictureName = Annotated[str, Field(pattern=r"^pictures/[\w.-]+$")]
Redacted = AfterValidator(redact_values)


def drive_name(route_id: str, repetition: int) -> str:
    return f"{route_id}, repetition {repetition}" if repetition else route_id


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Offer(Stored):
    name: str
    provider: str = ""
    privileged: bool = False
    problem: str | None = None


class Unscored(Stored):
    """A drive that a fault left with no score."""

    route: str
    repetition: int
    cause: str


class Run(Stored):
    """`run.json`. A resumed run writes it again, and so keeps the fields that it does not know."""

    model_config = ConfigDict(extra="allow")

    format_version: int
    started: str
    simulator: str
    rules: str
    seed: int
    latency: str | float
    privileged: list[str]
    departures: list[str]
    policy: Annotated[dict[str, str], Redacted]
    policy_caveats: list[str] = []
    tools: list[Offer]
    sensors: list[str] = []
    routes: list[str]
    repetitions: int = Field(1, ge=1)
    unscored: list[Unscored] = []
    settings: Annotated[dict[str, Any], Redacted]
    sha256: dict[str, str] = {}
    driver_sha256: dict[str, str] = {}
    versions: dict[str, str]
    later_versions: list[dict[str, str]] = []
    team: dict[str, Any] | None = None


class Meta(Stored):
    route_length: float
    duration_game: float
    duration_system: float


class Result(Stored):
    """A route's record in `results.json`. The rule set chooses its fields, scores and kinds of infraction."""

    index: int | None = None
    route_id: str
    status: str
    scores: dict[str, float]
    infractions: dict[str, list[str]]
    meta: Meta
    _written: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_written(cls, value: Any, validate: ModelWrapValidatorHandler["Result"]) -> "Result":
        result = validate(value)
        if isinstance(value, dict):
            result._written = value
        return result

    def as_written(self) -> dict[str, Any]:
        """With every field, in the official order."""
        return self._written


class Checkpoint(Stored):
    records: list[Result]


class Results(Stored):
    checkpoint: Checkpoint = Field(alias="_checkpoint")


class Incident(Stored):
    kind: str
    message: str
    time_s: float
    position_m: tuple[float, float, float]
    penalty: float | None = None


class SoFar(Stored):
    incidents: list[Incident]


class Ending(SoFar):
    """`route.json`, which only a route that was driven to its end has."""

    format_version: int
    town: str
    scenarios: list[str]
    record: Result
    notes: list[str]
    wall_by_part_s: dict[str, float]
    past_junction_percent: float | None = None
    stopped_by: str | None = None
    departures: list[str] = []
    """What makes this drive differ from the one that the official rules ask for."""
    caveats: list[str] | None = None
    """What else bears on its score. Release 0.1.0 has this among the notes."""
    decisions: int = 0
    ticks: int = 0
    unread: dict[str, int] = {}
    """Decisions that gave no plan, by cause."""
    fallbacks: dict[str, int] = {}
    """Ticks on which the car braked for want of a plan or a control, by cause."""
    retries: int = 0
    attempt: int = 1

    @property
    def off_the_rules(self) -> list[str]:
        """Release 0.1.0 has the departures among the notes."""
        return self.departures if self.caveats is not None else list(filter(DEPARTURE.search, self.notes))

    @property
    def other_caveats(self) -> list[str]:
        return (
            [note for note in self.notes if not DEPARTURE.search(note)]
            if self.caveats is None
            else self.caveats
        )

    @property
    def fault(self) -> str | None:
        """Why this is no score. Release 0.1.0 stored the drives that a fault had spoilt."""
        if self.record.status == SIMULATOR_FAULT:
            return " ".join(self.notes) or self.record.status
        unstaged = [note for note in self.off_the_rules if self.caveats is None and "take place" in note]
        if 0 < len(self.scenarios) <= len(unstaged):
            return " ".join(unstaged)
        return next(filter(BRAKED_FOR_A_FAULT.match, self.notes), None)


class Lane(Stored):
    centre_m: list[Point]
    width_m: float
    parking: bool = False
    junction: bool = False


class StopLine(Stored):
    ends_m: tuple[Point, Point]
    is_light: bool


class Map(Stored):
    town: str = ""
    route_m: list[Point]
    lanes: list[Lane]
    stop_lines: list[StopLine] = []


class Tick(Stored):
    frame: int
    time_s: float
    position_m: tuple[float, float, float]
    yaw_rad: float
    speed_mps: float
    throttle: float
    steer: float
    brake: float
    hand_brake: bool = False
    reverse: bool = False
    fallback: str | None = None
    plan_frame: int | None = None
    path_m: list[tuple[float, float, str]] | None = None


class Call(Stored):
    name: str
    params: dict[str, Any]
    text: str
    failed: bool = False
    picture: PictureName | None = None


class HeardMessage(Stored):
    sender: str
    time_s: float
    text: str = ""
    hazards: list[str] = []


class RetrievedMemory(Stored):
    id: str
    similarity: float
    scene: str
    planning: str = ""
    plan: list[tuple[str, str]]
    failed_plan: list[tuple[str, str]] | None = None
    trouble: str | None = None
    ego: str


class Context(Stored):
    scene: str = ""
    warnings: list[str] = []
    told: list[str] = []
    intentions: list[str] = []
    unfinished: list[tuple[str, str]] = []
    kept: bool | None = None
    memories: list[RetrievedMemory] = []
    heard: list[HeardMessage] = []
    said: HeardMessage | None = None


class Failure(Stored):
    traceback: str = ""


class Decision(Stored):
    frame: int
    time_s: float
    mode: str
    text: str
    tool_calls: list[Call]
    plan: list[tuple[str, str]] | None
    latency_s: float
    answered_frame: int | None = None
    problem: str | None = None
    time_by_part_s: dict[str, float] = {}
    navigation: str = ""
    views: PictureName | None = None
    context: Context | None = None
    reasoning: str = ""
    prompt: str = ""
    tokens: dict[str, int] = {}
    failure: Failure | None = None
