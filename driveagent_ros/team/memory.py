"""KoMA's shared memory: a LanceDB table in a folder. Each write is one atomic commit, and a new version."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from driveagent_ros.core.actions import CAUTION
from driveagent_ros.core.documents import parse_json
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.extras import require_extra
from driveagent_ros.core.files import MAX_TYPED_BYTES, read_limited, write_json
from driveagent_ros.core.record import explain
from driveagent_ros.core.team_context import RetrievedMemory
from driveagent_ros.team.experience import RANKS, Experience
from driveagent_ros.team.scene import holds_in

FORMAT_VERSION = 1
MANIFEST, LOCK, TABLE = "memory.json", "memory.lock", "experience"
# KoMA's count. It has no floor, and so recalls something however unlike the scene.
NEAREST, LEAST_SIMILARITY = 2, 0.8
# A good decision never replaces a record, and no correction replaces one of higher rank.
REPLACES = "source.rank > 0 AND source.rank >= target.rank"


class Memory:
    """The vector store of experiences.

    It reads one version, whatever others write meanwhile: the latest, until `read_version`.
    """

    def __init__(self, folder: Path) -> None:
        require_extra("memory", "A shared memory")
        self.folder = folder
        self.embedder_name = _read_manifest(folder)
        with self._faults():
            self._table = _connect(folder).open_table(TABLE)
        self.read_version(self._table.version)

    @classmethod
    def open_or_create(cls, folder: Path, embedder_name: str) -> "Memory":
        """Opens the memory that is in the folder, with its own embedder, or else creates one."""
        require_extra("memory", "A shared memory")
        if not (folder / MANIFEST).exists():
            _create(folder, embedder_name)
        return cls(folder)

    def read_version(self, version: int | None = None) -> int:
        """Switches to a version, or with None to the latest that there now is."""
        with self._faults():
            if version is None:
                self._table.checkout_latest()
            self.version: int = version or self._table.version
            self._table.checkout(self.version)
        self._safety_corrections: list[Experience] | None = None
        return self.version

    def records(self) -> list[Experience]:
        with self._faults():
            texts = self._table.search().select(["record"]).limit(None).to_arrow()["record"].to_pylist()
            return sorted(map(Experience.model_validate_json, texts), key=lambda record: record.scene)

    def sha256(self) -> str:
        """Returns a hash of the contents, which does not depend on the order in which they were written."""
        lines = [self.embedder_name, *(record.model_dump_json() for record in self.records())]
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()

    def nearest(self, scene: str) -> tuple[RetrievedMemory, ...]:
        """The corrections for safety that hold in the scene, most cautious first, and then the nearest."""
        if self._safety_corrections is None:
            corrections = [record for record in self.records() if record.kind == "safety"]
            self._safety_corrections = sorted(corrections, key=lambda each: -CAUTION[each.plan[0].speed])
        found = [each.as_retrieved(1.0) for each in self._safety_corrections if holds_in(each.scene, scene)]
        ids = {each.id for each in found}
        return (*found, *(each for each in self._similar(scene) if each.id not in ids))[:NEAREST]

    def _similar(self, scene: str) -> tuple[RetrievedMemory, ...]:
        vector = self.embed(scene)
        with self._faults():
            query = self._table.search(vector).distance_type("cosine").select(["record", "_distance"])
            return tuple(
                Experience.model_validate_json(row["record"]).as_retrieved(1 - row["_distance"])
                for row in query.limit(NEAREST).to_list()
                if 1 - row["_distance"] >= LEAST_SIMILARITY
            )

    def embed(self, scene: str) -> list[float]:
        from driveagent_ros.team.embedder import embedder  # Listing a store needs no torch.

        return embedder(self.embedder_name).embed(scene)

    def add(self, records: Iterable[Experience]) -> None:
        """Adds the records atomically.

        Of several for one scene the highest rank counts, and of those the first.
        """
        best: dict[str, Experience] = {}
        for record in sorted(records, key=lambda record: -RANKS[record.kind]):
            best.setdefault(record.scene, record)
        rows = [
            {
                "scene": scene,
                "rank": RANKS[r.kind],
                "record": r.model_dump_json(),
                "vector": self.embed(scene),
            }
            for scene, r in best.items()
        ]
        if not rows:
            return
        # Without the lock, two writers could each insert the same new scene.
        with self._faults(), FileLock(self.folder / LOCK):
            merge = _connect(self.folder).open_table(TABLE).merge_insert("scene")
            merge.when_matched_update_all(where=REPLACES).when_not_matched_insert_all().execute(rows)

    def refuse_leaks(self, trials: Mapping[str, str]) -> None:
        """Raises if a record came from a drive under test.

        `trials` holds the name of each drive under test, by its `trial_of`.
        """
        leaks = [record.origin.trial for record in self.records() if record.origin.trial in trials]
        if leaks:
            raise InputError(
                f"The memory {self.folder} holds {len(leaks)} record(s) from drives that are now under test, "
                f"such as {trials[leaks[0]]}. Test with another --seed, or on other routes."
            )

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError) as error:
            reason = explain(error) if isinstance(error, ValidationError) else str(error).split("\n")[0][:300]
            raise InputError(f"Cannot use the memory {self.folder}: {reason.rstrip('.')}.") from error


def _connect(folder: Path) -> Any:
    import lancedb  # Slow to load, and most runs have no memory.

    return lancedb.connect(folder.absolute())


def _read_manifest(folder: Path) -> str:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(
            f"{folder} is not a memory: it has no {MANIFEST}. `driveagent team SUITE --memory DIR` makes one."
        )
    values = parse_json(read_limited(path, "memory", MAX_TYPED_BYTES), path)
    if not (isinstance(values, dict) and "format_version" in values):
        raise InputError(f"{path} is damaged: it has no format_version.")
    if (version := values["format_version"]) != FORMAT_VERSION:
        raise InputError(f"{path} is of format {version!r}, and this program reads {FORMAT_VERSION}.")
    if not isinstance(name := values.get("embedder"), str):
        raise InputError(f"{path} is damaged: it names no embedder.")
    return name


def _create(folder: Path, embedder_name: str) -> None:
    """Creates an empty memory.

    The manifest comes last, so a creation that was killed is simply made again.
    """
    import pyarrow as pa

    from driveagent_ros.team.embedder import embedder

    try:
        ours = {Path(MANIFEST).stem, TABLE, "__manifest"}
        if folder.exists() and any(path.stem not in ours for path in folder.iterdir()):
            raise InputError(f"{folder} holds other files, and no memory. Give a new or an empty folder.")
        vector = pa.list_(pa.float32(), embedder(embedder_name).size)
        schema = pa.schema(
            {"scene": pa.string(), "rank": pa.int64(), "record": pa.string(), "vector": vector}
        )
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            if not (folder / MANIFEST).exists():
                _connect(folder).create_table(TABLE, schema=schema, exist_ok=True)
                is_folder = (path := Path(embedder_name).expanduser()).is_dir()
                name = str(path.absolute()) if is_folder else embedder_name
                write_json(
                    folder / MANIFEST, {"format_version": FORMAT_VERSION, "embedder": name}, durable=True
                )
    except OSError as error:
        raise InputError(f"Cannot make the memory {folder}: {error.strerror or error}.") from error
