"""The files of a run folder. Fields that a model does not know are ignored, so a format can grow."""

import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PositiveInt,
    PrivateAttr,
    model_serializer,
    model_validator,
)

from driveagent_ros.core.credentials import redact_values
from driveagent_ros.core.rig import DEFAULT_CAMERAS, DEFAULT_RIG, VIEWS, Camera, Rig
from driveagent_ros.runlog.verdict import Verdict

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


class StoredTool(Stored):
    name: str
    provider: str = ""
    privileged: bool = False
    problem: str | None = None


class Unscored(Stored):
    """A drive that a fault left with no score."""

    route: str
    repetition: int
    cause: str


class StoredSearch(Stored):
    """What a search needs in order to go on, besides its drives."""

    batch: int
    proposals: dict[str, list[dict[str, str]]] = {}
    """For each route, the values that the sampler has chosen so far."""


class RunManifest(Stored):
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
    tools: list[StoredTool]
    sensors: list[str] = []
    rig: Rig = DEFAULT_RIG
    replaced_nodes: list[str] = []
    """`agent` or `controller`, if a ROS node of the user's took its place on any route."""
    routes: list[str]
    repetitions: int = Field(1, ge=1)
    unscored: list[Unscored] = []
    settings: Annotated[dict[str, Any], Redacted]
    sha256: dict[str, str] = {}
    driver_sha256: dict[str, str] = {}
    changed_files: list[str] = []
    versions: dict[str, str]
    later_versions: list[dict[str, str]] = []
    team: dict[str, Any] | None = None
    search: StoredSearch | None = None
    overridden: dict[str, list[bool | int | float | str]] = {}
    """For each `run.*` or `perturb.*` name that some route overrides, the values that the routes have."""

    def in_force(self, name: str, default: Any = None) -> list[Any]:
        """The values that the routes have for a setting, such as `latency`."""
        own = getattr(self, name) if name in ("latency", "seed") else self.settings.get(name, default)
        return self.overridden.get(f"run.{name}", [own])


class RecordMeta(Stored):
    route_length: float
    duration_game: float
    duration_system: float


class StoredRecord(Stored):
    """A route's record in `results.json`. The rule set chooses its fields, scores and kinds of infraction."""

    index: int | None = None
    route_id: str
    status: str
    scores: dict[str, float]
    infractions: dict[str, list[str]]
    meta: RecordMeta
    verdict: Verdict | None = None
    _written: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_written(
        cls, value: Any, validate: ModelWrapValidatorHandler["StoredRecord"]
    ) -> "StoredRecord":
        result = validate(value)
        if isinstance(value, dict):
            result._written = value
        return result

    @model_serializer
    def as_written(self) -> dict[str, Any]:
        """With every field, in the official order."""
        return self._written


class Checkpoint(Stored):
    records: list[StoredRecord]


class StoredResults(Stored):
    checkpoint: Checkpoint = Field(alias="_checkpoint")


class StoredIncident(Stored):
    kind: str
    message: str
    time_s: float
    position_m: tuple[float, float, float]
    penalty: float | None = None


class SoFar(Stored):
    """`so_far.json`: the infractions of a drive that has not ended."""

    incidents: list[StoredIncident]


class RouteSummary(SoFar):
    """`route.json`, which only a route that was driven to its end has."""

    format_version: int
    id: str = ""
    repetition: int = 0
    town: str
    scenarios: list[str]
    record: StoredRecord
    notes: list[str]
    wall_by_part_s: dict[str, float]
    past_junction_percent: float | None = None
    cut_short: bool = False
    stopped_by: str | None = None
    departures: list[str] = []
    """What makes this drive differ from the one that the official rules ask for."""
    caveats: list[str] | None = None
    """What else bears on its score. Release 0.1.0 has this among the notes."""
    decisions: int = 0
    valid_plans: int = 0
    tool_decisions: int = 0
    ticks: int = 0
    fallback_ticks: int = 0
    unread: dict[str, int] = {}
    """Decisions that gave no plan, by cause."""
    fallbacks: dict[str, int] = {}
    """Ticks on which the car braked for want of a plan or a control, by cause."""
    retries: int = 0
    attempt: int = 1

    @property
    def is_from_first_release(self) -> bool:
        """Whether release 0.1.0 wrote it."""
        return self.caveats is None

    @property
    def all_departures(self) -> list[str]:
        """The ways in which the drive left the benchmark's rules. Release 0.1.0 has them among the notes."""
        return list(filter(DEPARTURE.search, self.notes)) if self.is_from_first_release else self.departures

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
        unstaged = [
            note for note in self.all_departures if self.is_from_first_release and "take place" in note
        ]
        if 0 < len(self.scenarios) <= len(unstaged):
            return " ".join(unstaged)
        return next(filter(BRAKED_FOR_A_FAULT.match, self.notes), None)


class MapLane(Stored):
    centre_m: list[Point]
    width_m: float
    parking: bool = False
    junction: bool = False


class MapStopLine(Stored):
    ends_m: tuple[Point, Point]
    is_light: bool


class RouteMap(Stored):
    """`map.json`: the route and the lanes around it, so that the report needs no town file."""

    town: str = ""
    route_m: list[Point]
    lanes: list[MapLane]
    stop_lines: list[MapStopLine] = []


class MosaicLayout(Stored):
    """`mosaic.json`: the tiles of a drive's saved views, row by row. The default has no such file."""

    sensor_ids: list[str] = list(VIEWS)
    columns: int = Field(3, ge=1)
    tile_px: tuple[PositiveInt, PositiveInt] = (480, 270)
    front: Camera | None = DEFAULT_CAMERAS["front"]
    """The camera in whose tile a trajectory is drawn."""


class TickLine(Stored):
    """A line of `ticks.jsonl`."""

    frame: int
    time_s: float
    position_m: tuple[float, float, float]
    yaw_rad: float
    speed_mps: float
    throttle: float
    steer: float
    brake: float
    manoeuvre: str = "none"
    fallback: str | None = None
    plan_frame: int | None = None
    hand_brake: bool = False
    reverse: bool = False
    path_m: list[tuple[float, float, str]] | None = None


class ToolCallLine(Stored):
    name: str
    params: dict[str, Any]
    text: str
    failed: bool = False
    picture: PictureName | None = None
    region: tuple[float, float, float, float] | None = None
    detections: list[dict[str, Any]] = []


class StoredMessage(Stored):
    sender: str
    time_s: float
    text: str = ""
    hazards: list[str] = []


class StoredMemory(Stored):
    id: str
    similarity: float
    scene: str
    planning: str = ""
    plan: list[tuple[str, str]]
    failed_plan: list[tuple[str, str]] | None = None
    trouble: str | None = None
    ego: str


class StoredContext(Stored):
    """The fields of `Context` that the report shows. The others are kept as they are."""

    model_config = ConfigDict(extra="allow")

    scene: str = ""
    warnings: list[str] = []
    told: list[str] = []
    intentions: list[str] = []
    unfinished: list[tuple[str, str]] = []
    kept: bool | None = None
    memories: list[StoredMemory] = []
    heard: list[StoredMessage] = []
    said: StoredMessage | None = None


class StoredFailure(Stored):
    message: str = ""
    traceback: str = ""


class DecisionLine(Stored):
    """A line of `decisions.jsonl`."""

    frame: int
    time_s: float
    mode: str
    text: str
    tool_calls: list[ToolCallLine]
    plan: list[tuple[str, str]] | None
    trajectory: list[tuple[float, float, float]] | None = None
    latency_s: float
    answered_frame: int | None = None
    problem: str | None = None
    time_by_part_s: dict[str, float] = {}
    navigation: str = ""
    speed_mps: float = 0.0
    noisy_speed_mps: float | None = None
    noisy_position_m: tuple[float, float, float] | None = None
    """What the policy was told in place of the true state, under a sensor fault."""
    retries: int = 0
    retry_s: float = 0.0
    views: PictureName | None = None
    context: StoredContext | None = None
    reasoning: str = ""
    prompt: str = ""
    tokens: dict[str, int] = {}
    failure: StoredFailure | None = None
    log_only: bool = False
    """Whether a hosted agent logged it, in which case no controller followed it."""


class FaultLine(Stored):
    """A line of `faults.jsonl`. A fault while a worker starts has no route."""

    time: str
    worker: int
    cause: str
    route: str | None = None
    repetition: int | None = None
    attempt: int | None = None
    logs: str | None = None
