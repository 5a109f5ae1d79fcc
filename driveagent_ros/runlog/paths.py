"""The names and the format version of what a run stores. docs/reference/run-folder.md describes each file."""

import hashlib
from pathlib import Path
from urllib.parse import quote

FORMAT_VERSION = 1
RUN, RESULTS, ROUTE = "run.json", "results.json", "route.json"
TICKS, DECISIONS, MAP = "ticks.jsonl", "decisions.jsonl", "map.json"
EPISODE, MESSAGES, REFLECTION = "episode.json", "messages.jsonl", "reflection.json"
MOSAIC = "mosaic.json"
SCENE, ACTORS, AUDIT = "scene.jsonl", "actors.bin.gz", "audit.json"
VIDEO = "video.mp4"
SO_FAR = "so_far.json"
FAULTS = "faults.jsonl"
ROUTE_FILE = "route.xml"
TEAM, TEAM_FORMAT_VERSION = "team.json", 1
MAX_NAME_CHARACTERS = 120


def route_dir(run_dir: Path, route_id: str, repetition: int = 0) -> Path:
    """A drive's folder. An id comes from a file, so it is escaped and shortened to stay inside the run."""
    name = quote(route_id, safe="").replace(".", "%2E", route_id.startswith("."))
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        name = f"{name[:MAX_NAME_CHARACTERS]}+{hashlib.sha256(route_id.encode()).hexdigest()[:12]}"
    return run_dir / "routes" / (f"{name}+rep{repetition}" if repetition else name)


def episode_dir(run_dir: Path, seed: int) -> Path:
    """The folder for what a team's egos share."""
    return run_dir / "episodes" / f"seed{seed}"
