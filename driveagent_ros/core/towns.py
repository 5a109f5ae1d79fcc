"""Finding OpenDRIVE files by town name, and reading them."""

import gzip
import hashlib
import io
import itertools
import math
import os
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from lxml import etree

from driveagent_ros.core.cache import cache_folder, cache_path
from driveagent_ros.core.documents import Source, parse_xml
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import MIB, read_limited

BUNDLED = Path(str(files("carla_scenarios")))
# What `driveagent towns install` brings: every town of Bench2Drive, the Leaderboard and Longest6.
CARLA_TOWNS = (
    *("Town01", "Town02", "Town03", "Town04", "Town05", "Town06", "Town07", "Town10HD"),
    *("Town11", "Town12", "Town13", "Town15"),
)
TOWNS_VARIABLE = "DRIVEAGENT_TOWNS"
GZIP_MAGIC = b"\x1f\x8b"
# A town travels in one message of CARLA's protocol, so this is just under the limit on those.
MAX_TOWN_BYTES = 250 * MIB
MAX_TOWN_VALUES = 20_000_000
MAX_ROADS_KM = 10_000
# OpenDRIVE allows any text as an id. CARLA reads these as numbers, and takes any other text for 0.
NUMERIC_IDS = {
    "road": ("id", "junction"),
    "road/link/*": ("elementId",),
    "road/lanes/laneSection/*/lane": ("id",),
    "road/lanes/laneSection/*/lane/link/*": ("id",),
    "junction": ("id",),
    "junction/connection": ("id", "incomingRoad", "connectingRoad"),
    "junction/connection/laneLink": ("from", "to"),
}
WHOLE_NUMBER = re.compile(r" *[-+]?[0-9]{1,20} *")
ID_LIMIT = 2**32
TRIAL = "import carla, sys; roads = carla.Map('', sys.stdin.buffer.read()); roads.get_topology()"


def town_name(spelling: str) -> str:
    """A town's plain name. `/Game/Carla/Maps/Town10HD_Opt` and `Town10HD` have the same roads."""
    return spelling.rsplit("/", 1)[-1].removesuffix("_Opt")


def town_of_file(path: Path) -> str:
    return town_name(path.name.removesuffix(".gz").removesuffix(".xodr"))


def installed_folder() -> Path | None:
    """Where `driveagent towns install` puts CARLA's towns. None if the user has no home."""
    chosen = os.environ.get(TOWNS_VARIABLE)
    return Path(chosen).expanduser().absolute() if chosen else cache_path("carla_towns")


def town_files(maps_dir: Path | None) -> dict[str, Path]:
    """The bundled towns, the installed ones and those in `maps_dir`, by name. The later ones win."""
    found = _towns_in(BUNDLED / "towns")
    if installed := installed_folder():
        with suppress(OSError):
            found |= _towns_in(installed)
    if maps_dir is not None:
        if not maps_dir.is_dir():
            raise InputError(f"--maps {maps_dir} is not a folder.")
        found |= _towns_in(maps_dir)
    return found


def _towns_in(folder: Path) -> dict[str, Path]:
    # In reverse, so that Town01.xodr wins over Town01.xodr.gz, and that over Town01_Opt.xodr.
    paths = sorted([*folder.glob("*.xodr"), *folder.glob("*.xodr.gz")], reverse=True)
    return {town_of_file(path): path for path in paths}


def town_bytes(path: Path) -> bytes:
    """The file's OpenDRIVE, unpacked if it is gzipped, and not yet checked."""
    return b"".join(_unpacked_chunks(read_limited(path, "town", MAX_TOWN_BYTES), path))


def town_digest(path: Path) -> str:
    """The SHA-256 of the unpacked file, so that a town is the same whether it is gzipped or not."""
    stored = read_limited(path, "town", MAX_TOWN_BYTES)
    key = hashlib.sha256(stored).hexdigest()
    if not stored.startswith(GZIP_MAGIC):
        return key
    # Unpacking a large town takes ten times as long as hashing it packed, so the answer is cached.
    folder = cache_folder("town-digests")
    with suppress(OSError, ValueError):
        if folder and len(known := (folder / key).read_text()) == len(key):
            return known
    digest = hashlib.sha256()
    for chunk in _unpacked_chunks(stored, path):
        digest.update(chunk)
    with suppress(OSError):
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / key).write_text(digest.hexdigest())
    return digest.hexdigest()


def _unpacked_chunks(data: bytes, path: Path) -> Iterator[bytes]:
    if not data.startswith(GZIP_MAGIC):
        yield data
        return
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while chunk := file.read(MIB):
                if file.tell() > MAX_TOWN_BYTES:
                    raise InputError(
                        f"The town {path} unpacks to more than the limit of {MAX_TOWN_BYTES // MIB} MiB."
                    )
                yield chunk
    except (OSError, EOFError, zlib.error) as error:
        fix = " Run `driveagent towns install` to mend it." if path.parent == installed_folder() else ""
        raise InputError(f"The town {path} is a damaged gzip file: {error}.{fix}") from error


def read_town(path: Path) -> str:
    opendrive = parse_town(town_bytes(path), path)
    return str(etree.tostring(opendrive, encoding="unicode"))


def parse_town(data: bytes, source: Source, encoding: str | None = None) -> etree._Element:
    opendrive = parse_xml(data, source, MAX_TOWN_VALUES, encoding)
    if opendrive.find("road/lanes/laneSection") is None:
        raise InputError(f"{source} holds no road.")
    _check_ids(opendrive, source)
    # Lanes are sampled every metre, so a length in a small file can ask for any time and memory.
    for path in ("road", "road/planView/geometry"):
        if sum(_metres(each, "length", source) for each in opendrive.iterfind(path)) > MAX_ROADS_KM * 1000:
            raise InputError(f"{source} has more road than the limit of {MAX_ROADS_KM:,} km.")
    for section in opendrive.iterfind("road/lanes/laneSection"):
        if _metres(section, "s", source) > _metres(section.getparent().getparent(), "length", source) + 1:
            raise InputError(f"{source}, line {section.sourceline}: the lane section is not on its road.")
    return opendrive


def try_town(xodr: str, source: Source) -> None:
    """Parses a town in another process first, since LibCarla segfaults on some damaged files."""
    data, folder = xodr.encode(), cache_folder("town-trials")
    passed = folder and folder / f"{version('carla')}-{hashlib.sha256(data).hexdigest()}"
    if passed and passed.exists():
        return
    trial = subprocess.run([sys.executable, "-c", TRIAL], input=data, capture_output=True)
    if trial.returncode:
        said = trial.stderr.decode(errors="replace").splitlines()
        raise InputError(f"CARLA's road library {f'says {said[-1]} of' if said else 'crashes on'} {source}.")
    with suppress(OSError):
        if passed:
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()


def _check_ids(opendrive: etree._Element, source: Source) -> None:
    for path, names in NUMERIC_IDS.items():
        for element, name in itertools.product(opendrive.iterfind(path), names):
            text, is_road_id = element.get(name, ""), (element.tag, name) == ("road", "id")
            lowest = 0 if is_road_id else -ID_LIMIT
            is_number = WHOLE_NUMBER.fullmatch(text) and lowest <= float(text) < ID_LIMIT
            if (text or is_road_id) and not is_number:
                raise InputError(
                    f"{source}, line {element.sourceline}: <{element.tag}> has {name}={text[:40]!r}. "
                    "CARLA needs numeric ids for roads, junctions and lanes: whole numbers of 32 bits, "
                    "and from 0 for a road."
                )


def _metres(element: etree._Element, name: str, source: Source) -> float:
    text = element.get(name, "")
    try:
        size_m = abs(float(text))
    except ValueError:
        size_m = math.nan
    if math.isnan(size_m):
        raise InputError(f"{source}, line {element.sourceline}: {name}={text[:40]!r} is not a number.")
    return size_m


def unknown_town(name: str, known: list[str]) -> str:
    return f"Unknown town {name!r}; there are {', '.join(sorted(set(known)))}. {how_to_get(name)}"


def how_to_get(name: str) -> str:
    """The fix for a town whose file is missing."""
    if name in CARLA_TOWNS:
        return "Run `driveagent towns install`, which fetches CARLA's towns without CARLA."
    if alike := [town for town in CARLA_TOWNS if town.lower() == name.lower()]:
        return f"Did you mean {alike[0]}?"
    return (
        f"Give --maps a folder that holds {name}.xodr, such as the towns folder of `driveagent practice`. "
        "CARLA keeps its .xodr files in "
        "CarlaUE4/Content/Carla/Maps/OpenDrive, and those of large maps in Maps/<town>/OpenDrive."
    )
