"""Cuts the roads near a route out of a large town, so that a drive there costs what a small town costs."""

import hashlib
import io
import json
import math
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from lxml import etree

from driveagent_ros.core.cache import cache_folder
from driveagent_ros.core.files import read_limited
from driveagent_ros.core.light_order import USER_DATA_CODE, spawn_order
from driveagent_ros.core.towns import MAX_TOWN_BYTES, read_town, try_town

INDEX_VERSION = 1
# Of the text. CARLA's Town01 to Town10HD have under 5 MiB, and its Town15 has over 7.
LARGE_TOWN_BYTES = 6 << 20
SAMPLE_EVERY_M = 20.0


class Disc(NamedTuple):
    """A round area, in CARLA's frame."""

    x_m: float
    y_m: float
    radius_m: float


class TownIndex:
    """A town's roads, stored one by one with their places. It depends on the town alone, so it is cached."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        contents = json.loads(archive.read("contents"))
        self._roads: dict[str, dict[str, Any]] = contents["roads"]
        self._members: dict[str, list[str]] = defaultdict(list)
        for road_id, road in self._roads.items():
            self._members[road["junction"]].append(road_id)
        self._members.pop("-1", None)
        self._controllers: dict[str, list[str]] = contents["controllers"]
        self._road_of_signal = {
            signal: key for key, road in self._roads.items() for signal in road["signals"]
        }
        self._road_ids = np.array(list(self._roads))
        x_m, y_m, self._slack_m, owners = np.frombuffer(archive.read("samples")).reshape(-1, 4).T
        self._samples_m, self._owners = x_m + 1j * y_m, owners.astype(int)

    @property
    def road_ids(self) -> frozenset[str]:
        return frozenset(self._roads)

    def roads_in(self, discs: Iterable[Disc]) -> frozenset[str]:
        """The roads that reach into any of the discs."""
        is_near = np.zeros(len(self._owners), bool)
        for x_m, y_m, radius_m in discs:
            is_near |= np.abs(self._samples_m - complex(x_m, y_m)) < self._slack_m + radius_m
        return frozenset(self._road_ids[np.unique(self._owners[is_near])].tolist())

    def part(self, road_ids: frozenset[str]) -> str:
        """OpenDRIVE text with these roads, and the whole of each junction that they are in, with its arms."""
        junctions = {self._roads[key]["junction"] for key in road_ids} & self._members.keys()
        inner = road_ids.union(*(self._members[junction] for junction in junctions))
        arms = {other for key in inner for other in self._roads[key]["links"]}
        # A signal may stand beside another road than the one whose traffic it governs.
        arms |= {self._road_of_signal.get(signal, "") for key in inner for signal in self._roads[key]["uses"]}
        kept = [
            key
            for key, road in self._roads.items()
            if key in inner or (key in arms and road["junction"] == "-1")
        ]
        signals = {signal for key in kept for signal in self._roads[key]["signals"]}
        names = ["header", *(f"road/{key}" for key in kept)]
        names += [f"controller/{key}" for key, own in self._controllers.items() if signals.intersection(own)]
        names += [f"junction/{key}" for key in sorted(junctions, key=int)]
        text = b"".join([b"<OpenDRIVE>", *map(self._archive.read, names), b"</OpenDRIVE>"])
        opendrive = _without_loose_ends(etree.fromstring(text))
        if (header := opendrive.find("header")) is not None:
            order = " ".join(signal for signal in spawn_order(self._controllers) if signal in signals)
            etree.SubElement(header, "userData", code=USER_DATA_CODE, value=order)
        return str(etree.tostring(opendrive, encoding="unicode"))


def index_of_file(path: Path) -> TownIndex | None:
    """The index of a large town, or None for a small one."""
    stored = read_limited(path, "town", MAX_TOWN_BYTES)
    # A gzip file ends with its unpacked size.
    size_bytes = int.from_bytes(stored[-4:], "little") if path.suffix == ".gz" else len(stored)
    if size_bytes <= LARGE_TOWN_BYTES:
        return None

    def read() -> str:
        try_town(xodr := read_town(path), path)
        return xodr

    return _cached_index(stored, read)


def index_of_text(xodr: str) -> TownIndex | None:
    """The index of a large town that a server has sent, or None for a small one."""
    return _cached_index(xodr.encode(), lambda: xodr) if len(xodr) > LARGE_TOWN_BYTES else None


def _cached_index(stored: bytes, read: Callable[[], str]) -> TownIndex:
    folder = cache_folder("town-indexes")
    if folder is None:
        return TownIndex(_write(io.BytesIO(), read()))
    path = folder / f"{hashlib.sha256(stored).hexdigest()[:32]}-{INDEX_VERSION}.zip"
    with suppress(FileNotFoundError, zipfile.BadZipFile):
        return TownIndex(zipfile.ZipFile(path))
    xodr = read()
    folder.mkdir(parents=True, exist_ok=True)
    # Workers may build the same index at the same time.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        with Path(scratch, path.name).open("w+b") as file:
            _write(file, xodr)
        Path(file.name).replace(path)
    return TownIndex(zipfile.ZipFile(path))


def _without_loose_ends(opendrive: etree._Element) -> etree._Element:
    """Removes each reference to something that was cut away. CARLA's road library crashes on some."""
    for references, name, targets in (
        ("road/link/*[@elementType='road']", "elementId", "road"),
        ("road/link/*[@elementType='junction']", "elementId", "junction"),
        ("road/signals/signalReference", "id", "road/signals/signal"),
        ("controller/control", "signalId", "road/signals/signal"),
        ("junction/controller", "id", "controller"),
        ("junction/connection", "incomingRoad", "road"),
    ):
        present = set(opendrive.xpath(f"{targets}/@id"))
        for element in opendrive.findall(references):
            if element.get(name) not in present:
                for each in (*_lane_links(element), element):
                    each.getparent().remove(each)
    return opendrive


def _lane_links(element: etree._Element) -> list[etree._Element]:
    """The lanes' links that go with a road's link. Left alone, CARLA would join those lanes to road 0."""
    if element.getparent().tag != "link":
        return []
    section = "last()" if element.tag == "successor" else "1"
    return list(element.xpath(f"../../lanes/laneSection[{section}]/*/lane/link/{element.tag}"))


def _write(file: IO[bytes], xodr: str) -> zipfile.ZipFile:
    roads: dict[str, dict[str, Any]] = {}
    controllers: dict[str, list[str]] = {}
    samples: list[tuple[float, float, float, int]] = []
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        header = b""
        for element in _top_elements(xodr):
            key, text = element.get("id"), etree.tostring(element, with_tail=False)
            if element.tag == "header":
                header = text
            elif element.tag in ("road", "controller", "junction"):
                archive.writestr(f"{element.tag}/{key}", text)
            if element.tag == "controller":
                controllers[key] = element.xpath("control/@signalId", smart_strings=False)
            elif element.tag == "road":
                samples += [(*sample, len(roads)) for sample in _samples(element)]
                roads[key] = {
                    "junction": element.get("junction", "-1"),
                    "links": element.xpath("link/*[@elementType='road']/@elementId", smart_strings=False),
                    "signals": element.xpath("signals/signal/@id", smart_strings=False),
                    "uses": element.xpath("signals/signalReference/@id", smart_strings=False),
                }
        archive.writestr("header", header)
        archive.writestr("samples", np.array(samples, float).tobytes())
        archive.writestr("contents", json.dumps({"roads": roads, "controllers": controllers}))
    return zipfile.ZipFile(file)


def _top_elements(xodr: str) -> Iterator[etree._Element]:
    """The root's children, one at a time, since the whole tree is ten times the size of the text."""
    tags = ("header", "road", "controller", "junction")
    for _, element in etree.iterparse(
        io.BytesIO(xodr.encode()), tag=tags, remove_blank_text=True, encoding="utf-8"
    ):
        if element.getparent().getparent() is None:
            yield element
            element.clear()


def _samples(road: etree._Element) -> Iterator[tuple[float, float, float]]:
    """Points of a road's reference line in CARLA's frame, each with how far the line may stray from it."""
    for geometry in road.iterfind("planView/geometry"):
        x_m, y_m, heading_rad, length_m = (
            float(geometry.get(name, 0)) for name in ("x", "y", "hdg", "length")
        )
        if (arc := geometry.find("arc")) is None and geometry.find("line") is None:
            yield x_m, -y_m, length_m
            continue
        curvature_per_m = 0.0 if arc is None else float(arc.get("curvature", 0))
        steps = math.ceil(length_m / SAMPLE_EVERY_M) or 1
        for step in range(steps):
            along_m = (step + 0.5) * length_m / steps
            half_turn_rad = curvature_per_m * along_m / 2
            chord_m = along_m * (math.sin(half_turn_rad) / half_turn_rad if half_turn_rad else 1.0)
            bearing_rad = heading_rad + half_turn_rad
            yield (
                x_m + chord_m * math.cos(bearing_rad),
                -y_m - chord_m * math.sin(bearing_rad),
                length_m / steps / 2,
            )
