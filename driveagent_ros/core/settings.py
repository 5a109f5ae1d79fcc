"""Everything that shapes a run. The resolved form is saved with it."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from driveagent_ros.core import perturbations
from driveagent_ros.core.clock import TICKS_PER_S, Latency
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record

MAX_PERIOD_S = 3600
MAX_TOKENS = 8192
CREDENTIAL = re.compile(
    r'"([\w-]*(api[_-]?key|secret|password|authorization|credentials?)[\w-]*'
    r'|[\w-]*(access|auth|api|bearer|session|hf)[_-]?token|token|key)": |://[^/"@ ]+@',
    re.IGNORECASE,
)


def _whole_ticks(period_s: float) -> float:
    if abs(period_s * TICKS_PER_S - round(period_s * TICKS_PER_S)) > 1e-6:
        raise ValueError("it must be a multiple of the 0.05 s tick")
    return period_s


def _latency(value: Any) -> Any:
    if value in ("wait", "measured", "realtime"):
        return value
    try:
        if 0 <= float(value) <= MAX_PERIOD_S:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"it must be wait, measured, realtime, or 0 to {MAX_PERIOD_S} seconds")


def _names(names: str) -> str:
    return ",".join(dict.fromkeys(name.strip() for name in names.split(",")))


def _command(text: str) -> str:
    if not shlex.split(text):
        raise ValueError("it is empty")
    return text


def _one_or_several(paths: Any) -> Any:
    """A list of one path is that path, which is how a ROS parameter gives it and `run.json` stores it."""
    return next(iter(paths), None) if isinstance(paths, list | tuple) and len(paths) < 2 else paths


def _request_fields(value: Any) -> str | None:
    """The fields as canonical JSON text, since a flag or a ROS parameter cannot hold a mapping."""
    if value is None:
        return None
    # Not a ValueError, whose message would repeat the value and any credential in it.
    try:
        fields = json.loads(value) if isinstance(value, str) else value
        text = json.dumps(fields, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InputError("""--request-fields must be one JSON object, such as '{"top_p": 0.9}'.""")
    if CREDENTIAL.search(text):
        raise InputError("--request-fields is saved with the run, so put a credential in OPENAI_API_KEY.")
    if taken := fields.keys() & {"model", "messages", "stream"}:
        raise InputError(f"--request-fields cannot set {min(taken)}, which the agent sets itself.")
    return text if fields else None


def pairs_of(value: Any, flag: str, form: str) -> dict[str, Any]:
    """The mapping that a flag gives as KEY=VALUE pairs, a file as a mapping, or a ROS parameter as either."""
    if isinstance(value, str):
        value = json.loads(value) if value.startswith("{") else [value]
    if isinstance(value, list | tuple):
        pairs = [str(pair).partition("=") for pair in value]
        if not all(equals for _, equals, _ in pairs):
            raise InputError(f"{flag} takes {form}, and is given once for each key.")
        value, keys = {key.strip(): text for key, _, text in pairs}, [key.strip() for key, _, _ in pairs]
        if len(value) < len(pairs):
            raise InputError(f"{flag} gives {max(keys, key=keys.count)} twice.")
    if not isinstance(value, dict | None):
        raise InputError(f"{flag} takes {form}, and is given once for each key.")
    return {str(key): each for key, each in (value or {}).items()}


def _perturbations(value: Any) -> str | None:
    return perturbations.as_setting(pairs_of(value, "--perturb", "NAME=LEVEL"))


def _grid(value: Any) -> str | None:
    """Each varied name's values, as JSON text."""
    given = pairs_of(value, "--vary", "NAME=A,B,C").items()
    lists = {name: each if isinstance(each, list) else str(each).split(",") for name, each in given}
    return (
        json.dumps({name: [str(v).strip() for v in values] for name, values in lists.items()})
        if lists
        else None
    )


def _policy_arguments(value: Any) -> str | None:
    """The arguments as canonical JSON text, which a ROS parameter can hold."""
    texts = {
        key.replace("-", "_"): each if isinstance(each, str) else json.dumps(each)
        for key, each in pairs_of(value, "--policy-arg", "KEY=VALUE").items()
    }
    return json.dumps(texts, sort_keys=True) if texts else None


DECIDE_EVERY = Field(0.5, description="Simulated seconds between decisions")
Period = Annotated[float, Field(ge=0.05, le=MAX_PERIOD_S), AfterValidator(_whole_ticks)]
RulesName = Literal[
    "leaderboard-1.0", "leaderboard-2.0", "leaderboard-2.1", "bench2drive", "longest6", "scenario-runner"
]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class ToolSettings(Record):
    """The settings of the vision tools. They are also the tool nodes' ROS parameters."""

    tools: Literal["models", "simulator"] = Field(
        "models", description="What backs depth and 3D detection; simulator is privileged"
    )
    depth_model: str = Field(
        "depth-anything/Depth-Anything-V2-Small-hf", description="A Depth Anything hub name or folder"
    )
    detector: str = Field(
        "google/owlvit-base-patch32",
        description="A detector's hub name or folder, or a DetAny3D server's URL",
    )
    device: str = Field("auto", description="Where models run: auto, cpu, mps, cuda or cuda:N")
    blank_images: bool = Field(False, description="Blank every image that the model or a tool gets")
    tool_timeout_s: float = Field(60.0, gt=0, description="Wall-clock wait for a tool")


class PolicySettings(ToolSettings):
    """The settings of the policy. They are also the agent node's ROS parameters."""

    policy: str = Field(
        "vlm",
        description="Who decides: vlm, expert, line-of-sight, blind, wayward, a plug-in, module:Class or "
        "grpc://HOST:PORT",
    )
    policy_arg: Annotated[str | None, BeforeValidator(_policy_arguments)] = Field(
        None, description="KEY=VALUE for the policy's constructor. Once for each, or one JSON object"
    )
    output: Literal["meta-actions", "trajectory"] = Field(
        "meta-actions", description="The kind of plan that a VLM, a built-in policy or a node of yours gives"
    )
    rig: UserPath | None = Field(
        None, description="The ego and its sensors: objects.json, or a Leaderboard sensor list. Six cameras"
    )
    model: str = Field("auto", description="bundled, a hub name, a folder, a server's URL, or PLUGIN:NAME")
    adapter: str | None = Field(None, description="A LoRA adapter's hub name or folder")
    served_model: str | None = Field(None, description="The model to ask a server for, if it has several")
    mode: Literal["adaptive", "text", "tool"] = Field("adaptive", description="How the model thinks")
    dialect: Literal["paper", "repository"] = Field("paper", description="DriveAgent-R1's tags and views")
    prompt: UserPath | None = Field(None, description="A Jinja template in place of the dialect's own")
    extra_tools: str | None = Field(None, description="Plug-in tools to offer, separated by commas")
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds traffic, scenarios and sampling")
    temperature: float | None = Field(
        None, ge=0, le=10, description="For sampling; 0 takes the likeliest token. The adapter's own, or 0.7"
    )
    precision: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        "auto", description="Of a local model's weights"
    )
    max_sentences: int | None = Field(
        None, ge=1, le=20, description="In each section of an answer under a grammar: 1 on a CPU, else 3"
    )
    max_tool_calls: int = Field(3, ge=1, le=10, description="Tool calls allowed in one decision")
    model_timeout_s: float = Field(
        300.0, gt=0, description="The longest that one request to a server may take"
    )
    model_retries: int = Field(2, ge=0, le=10, description="Repeats of a failed request to a server")
    max_tokens: int | None = Field(
        None, ge=1, description=f"In one turn, thinking included: {MAX_TOKENS}, or what the context leaves"
    )
    request_fields: Annotated[str | None, BeforeValidator(_request_fields)] = Field(
        None, description="A JSON object that is merged into each request to a server"
    )
    server_grammar: Literal["auto", "lark", "gbnf", "json-schema", "none"] = Field(
        "auto", description="How a server is held to the answer's form; auto takes the first that it honours"
    )
    roi_boxes: Literal["auto", "pixels", "thousandths"] = Field(
        "auto", description="The unit of the model's RoI boxes; auto goes by the model's type or name"
    )
    memory: UserPath | None = Field(None, description="A shared memory's folder, to recall experience from")
    watch: Annotated[str, AfterValidator(_names)] = Field(
        "front,front_left,front_right",
        description="The views searched for road users, for messages and memory",
    )

    @property
    def policy_arguments(self) -> dict[str, str]:
        return dict(json.loads(self.policy_arg or "{}"))

    @property
    def uses_tools(self) -> bool:
        return self.policy == "vlm" and (self.mode != "text" or self.memory is not None)


class Settings(PolicySettings):
    """The settings of a run. Each field is a flag of `driveagent run`."""

    version: Literal[1] = 1
    route_file: Annotated[UserPath | tuple[UserPath, ...] | None, BeforeValidator(_one_or_several)] = Field(
        None, description="A route file, or a folder of them; a bundled route if left out"
    )
    routes: str | None = Field(
        None, coerce_numbers_to_str=True, description="Route ids and ranges, such as 1,4-7; all if left out"
    )
    scenarios: UserPath | None = Field(None, description="Leaderboard 1.0's scenario file, for 1.0 routes")
    town: str | None = Field(None, description="The town, in place of the route file's own")
    carla: str | None = Field(
        None, description="HOST:PORT of a CARLA server, or a list, one a worker; the embedded one if left out"
    )
    carla_command: Annotated[str, AfterValidator(_command)] | None = Field(
        None, description="Starts and restarts that server; {host}, {port} and {worker} are filled in"
    )
    maps: UserPath | None = Field(
        None, description="A folder of .xodr or .xodr.gz towns, which win over installed ones"
    )
    transport: Literal["ros", "direct"] = Field("ros", description="ROS 2 nodes, or one process")
    rules: RulesName | None = Field(None, description="The rule set; the route file's own if left out")
    latency: Annotated[Latency, BeforeValidator(_latency)] = Field(
        "wait", description="What thinking costs: wait, measured, realtime or a number of seconds"
    )
    decide_every: Period = DECIDE_EVERY
    max_decisions: int | None = Field(None, ge=1, description="End each route after this many decisions")
    stop_stuck: float | None = Field(
        None,
        gt=0,
        le=MAX_PERIOD_S,
        description="End a route after this many simulated seconds of no progress",
    )
    scenario_timeout_s: float = Field(
        200.0,
        ge=1,
        le=3600,
        description="Simulated time after which an OpenSCENARIO or XML scenario is judged",
    )
    repetitions: int = Field(1, ge=1, le=1000, description="Drives of each route, each with the next seed")
    traffic: bool = Field(True, description="Surround the ego with background traffic")
    perturb: Annotated[str | None, BeforeValidator(_perturbations)] = Field(
        None, description="NAME=LEVEL of a sensor fault, such as blur=0.5, from 0 to 1. Once for each"
    )
    vary: Annotated[str | None, BeforeValidator(_grid)] = Field(
        None, description="NAME=A,B,C: drive each route with each of these values. Once for each name"
    )
    viewer_every: Period = Field(0.5, description="Simulated seconds between images for other subscribers")
    pictures: bool = Field(False, description="Save the cameras' views at each decision, whatever the policy")
    lessons: bool = Field(
        False, description="Save the views and the expert's plans, for `driveagent dataset`"
    )
    small_views: bool = Field(
        False, description="Render all cameras but the front one at 640 x 360, to collect lessons faster"
    )
    video: bool = Field(False, description="Save a video of each route")
    bag: bool = Field(False, description="Record an MCAP bag in the run folder")
    live: bool = Field(False, description="Serve the report on this machine while the car drives")
    driver: Literal["agent", "plan", "control"] = Field(
        "agent", description="What drives: the agent, or a node of yours that publishes plans or controls"
    )
    agent: UserPath | None = Field(None, description="A Leaderboard agent's file, to drive in place of ours")
    agent_config: str | None = Field(None, description="What that agent's setup gets, usually a path")
    agent_world: bool = Field(True, description="Let that agent read the world, which is privileged")
    command_timeout_s: float | None = Field(
        None,
        gt=0,
        description="Brake when your node has been silent this long; the world waits for it if left out",
    )
    start_nodes: bool = Field(True, description="Start the nodes beside the bridge; else wait for them")
    ros_args: str | None = Field(None, description="ROS arguments for every node, such as '-r __ns:=/car'")
    tries: int = Field(3, ge=1, le=100, description="Attempts at a route before it is a simulator fault")
    hang_timeout_s: float = Field(
        10.0, gt=0, description="Wall-clock time that a tick may take, policy aside"
    )
    policy_timeout_s: float = Field(
        600.0, gt=0, description="Wall-clock time that a policy may take over one decision"
    )
    start_timeout_s: float = Field(
        600.0, gt=0, description="Wall-clock time that a server may take to start or to load a town"
    )
    workers: int | None = Field(
        None, ge=1, le=1000, description="Routes driven at once, on Ray; one for each server if left out"
    )
    ray: str | None = Field(None, description="HOST:PORT of a Ray cluster to join, or auto")
    worker_cpus: int = Field(2, ge=1, le=1000, description="CPUs that a worker reserves on a Ray cluster")
    worker_gpus: float = Field(0.0, ge=0, le=64, description="GPUs, or a part of one, that a worker reserves")
    out: UserPath | None = Field(
        None, description="The run folder, new or to go on with; a new one under runs/ if left out"
    )

    @property
    def rules_name(self) -> RulesName:
        """The rule set's name. A run takes it from its route file, and a bare episode uses Bench2Drive's."""
        return self.rules or "bench2drive"

    @property
    def perturbation_levels(self) -> dict[str, float]:
        return dict(json.loads(self.perturb or "{}"))

    @property
    def grid(self) -> dict[str, list[str]]:
        return dict(json.loads(self.vary or "{}"))

    @property
    def servers(self) -> list[str]:
        return [address.strip() for address in self.carla.split(",")] if self.carla else []

    @property
    def worker_count(self) -> int:
        return self.workers or len(self.servers) or 1

    @property
    def starts_all_nodes(self) -> bool:
        """Whether the run itself starts all that drives."""
        return self.start_nodes and self.driver == "agent"


# The settings that `driveagent team` and its launch file take.
TEAM_FLAGS = (
    *PolicySettings.model_fields,
    *("carla", "maps", "decide_every", "max_decisions", "stop_stuck", "out"),
    *("pictures", "lessons", "small_views"),
    *("viewer_every", "command_timeout_s", "latency", "perturb", "video", "bag", "live"),
    *("carla_command", "tries", "hang_timeout_s", "start_timeout_s", "policy_timeout_s"),
)


class TeamSettings(Record):
    """The settings that `driveagent team` adds."""

    seeds: int = Field(10, ge=1, le=1000, description="A team's episodes, each with the next seed")
    messages: bool = Field(False, description="Let a team's egos talk")
    loss: float = Field(0.0, ge=0, le=1, description="The chance that a message is lost. Implies messages")
    frozen: bool = Field(False, description="Only read the memory, as an evaluation must")
    embedder: str = Field(
        "sentence-transformers/all-MiniLM-L6-v2", description="A new memory's sentence embedder"
    )


class CameraSettings(PolicySettings):
    """The ROS parameters of the agent when it watches cameras that are not the bridge's."""

    decide_every: Period = DECIDE_EVERY
    views: Annotated[str, AfterValidator(_names)] | None = Field(
        None, description="The rig's cameras that you have, separated by commas; the others are black"
    )
    sync_s: float = Field(0.1, ge=0, le=5, description="How far apart the stamps of one set of images may be")
    navigation: str = Field("follow the road", description="What the prompt says until the topic does")
    speed_limit_kmh: float = Field(50.0, gt=0, description="The speed limit that the prompt states")
    frame: str = Field("hero", description="The car's TF frame, in which markers are drawn")


class ReplaySettings(Record):
    """The replay node's ROS parameters."""

    recording: UserPath | None = Field(None, description="A run folder, a bag folder or an .mcap file")
    rate: float = Field(1.0, gt=0, le=1000, description="Recorded seconds played in each second")
    loop: bool = Field(False, description="Start again at the end")
    sensors_only: bool = Field(False, description="Leave out what the recorded driver thought and did")
    wait_for: str | None = Field(None, description="Start once this topic has a subscriber")
    stay: bool = Field(False, description="Stay up at the end, for late subscribers to latched topics")
