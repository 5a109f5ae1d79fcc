"""Reads the outline of an OpenSCENARIO file, or of ScenarioRunner's XML: the town, parameters and catalogues.

What takes place is left to ScenarioRunner.
"""

import difflib
import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from lxml import etree

from driveagent_ros.core.documents import parse_xml
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import read_limited
from driveagent_ros.core.towns import town_name, town_of_file

OPENSCENARIO = "OpenSCENARIO"
# `<?driveagent run.latency="0.5"?>` is valid under any schema, and ScenarioRunner passes over it.
INSTRUCTION, INSTRUCTION_GROUPS = "driveagent", ("run.", "perturb.", "weather.")
EGO_NAMES = ("ego", "hero", "ego_vehicle")
WHOLE_NUMBERS = {"integer": (-(2**31), 2**31 - 1), "unsignedInt": (0, 2**32 - 1), "unsignedShort": (0, 65535)}


class Declared(NamedTuple):
    """A parameter, with OpenSCENARIO's name for its type."""

    type: str
    value: str
    is_used: bool = True


@dataclass(frozen=True)
class HostedSpec:
    """An OpenSCENARIO file, or one `<scenario>` of an XML file."""

    path: Path
    name: str
    type: str
    """`OpenSCENARIO`, or the class that plays an XML scenario."""
    town: str
    digest: str
    """Of its own text and its catalogues."""
    town_file: Path | None = None
    """The OpenDRIVE file that it names in place of a town."""
    declared: dict[str, Declared] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    """What replaces the file's own values."""
    problems: tuple[str, ...] = ()
    """A sentence for each reason why it cannot run."""

    @property
    def is_openscenario(self) -> bool:
        return self.type == OPENSCENARIO

    def with_values(self, values: Mapping[str, str]) -> "HostedSpec":
        for name, value in values.items():
            if not (declared := self.declared.get(name)):
                alike = difflib.get_close_matches(name, self.declared, n=1, cutoff=0.8)
                known = f"It has {', '.join(self.declared) or 'none'}."
                hint = f"Did you mean {alike[0]}?" if alike else known
                raise InputError(f"{self.name} declares no parameter {name!r}. {hint}")
            if not declared.is_used:
                raise InputError(f"{self.name} declares {name} and never uses it, so no value would differ.")
            if not _fits(value.strip(), declared.type):
                raise InputError(f"{name} cannot be {value!r}: in {self.name} its type is {declared.type}.")
        return replace(self, values=self.values | {name: value.strip() for name, value in values.items()})


def is_catalogue(root: etree._Element) -> bool:
    return root.tag == OPENSCENARIO and root.find("Catalog") is not None


def hosted_elements(root: etree._Element, path: Path) -> dict[str, etree._Element] | None:
    """The file's scenarios by id. None if it is in neither format."""
    if is_catalogue(root):
        return {}
    if etree.QName(root).localname == OPENSCENARIO:
        return {re.sub(r"[^\w.-]", "_", path.stem): root}
    if root.tag != "scenarios" or root.find("scenario") is None or root.find("{*}route") is not None:
        return None
    elements: dict[str, etree._Element] = {}
    for element in root.iter("scenario"):
        where = f"{path}, line {element.sourceline}"
        if lacking := [name for name in ("name", "type", "town") if not element.get(name)]:
            raise InputError(f"{where}: <scenario> has no {lacking[0]}.")
        if (name := element.get("name")) in elements:
            raise InputError(f"{where}: the name {name!r} is also on line {elements[name].sourceline}.")
        elements[name] = element
    return elements


def read_hosted(element: etree._Element, path: Path) -> HostedSpec:
    """Reads one of `hosted_elements`."""
    return _xml_scenario(element, path) if element.tag == "scenario" else _openscenario(element, path)


def instructions(element: etree._Element) -> list[etree._Element]:
    """Our processing instructions for one of `hosted_elements`."""
    scope = "." if element.tag == "scenario" else ""
    return list(element.xpath(f"{scope}//processing-instruction('{INSTRUCTION}')"))


def own_settings(element: etree._Element, path: Path) -> dict[str, str]:
    """The `run.*`, `perturb.*` and `weather.*` values that the scenario sets for itself."""
    found: dict[str, str] = {}
    for each in instructions(element):
        where = f"{path}, line {each.sourceline}: <?{INSTRUCTION}?>"
        try:
            pairs = parse_xml(f"<{INSTRUCTION} {each.text or ''}/>".encode(), path).items()
        except InputError as error:
            raise InputError(f'{where} takes attributes, each once, as in run.latency="0.5".') from error
        for name, value in pairs:
            if not name.startswith(INSTRUCTION_GROUPS) or name in found:
                raise InputError(
                    f"{where} takes each run.*, perturb.* or weather.* name once, and has {name}."
                )
            found[name] = value.strip()
    return found


def _xml_scenario(element: etree._Element, path: Path) -> HostedSpec:
    where, name = f"{path}, line {element.sourceline}", element.get("name")
    valued = {child.tag: child.get("value") for child in element.iterchildren("*") if "value" in child.attrib}
    return HostedSpec(
        path=path.absolute(),
        name=name,
        type=element.get("type"),
        town=town_name(element.get("town")),
        digest=hashlib.sha256(etree.tostring(element)).hexdigest(),
        declared={
            tag: Declared("double" if _fits(value, "double") else "string", value)
            for tag, value in valued.items()
        },
        problems=(
            *_misencoded(path),
            *([f"{where}: {name} has no <ego_vehicle>."] if element.find("ego_vehicle") is None else []),
        ),
    )


def _openscenario(root: etree._Element, path: Path) -> HostedSpec:
    if not (road := root.xpath("string(RoadNetwork/LogicFile/@filepath)")):
        raise InputError(f"{path} names no town: it lacks a <RoadNetwork> with a <LogicFile filepath=...>.")
    town_file = path.absolute().parent / road if ".xodr" in road else None
    files, absent = _catalogue_files(root, path)
    catalogues = [parse_xml(read_limited(file, "catalogue"), file) for file in files]
    documents = [root, *catalogues]
    text = b"".join(map(etree.tostring, documents))
    used = {name.decode() for name in re.findall(rb'(?:\$|parameterRef=")(\w+)', text)}
    return HostedSpec(
        path=path.absolute(),
        name=path.name,
        type=OPENSCENARIO,
        town=town_of_file(town_file) if town_file else town_name(road),
        digest=hashlib.sha256(text).hexdigest(),
        town_file=town_file,
        declared={
            name: Declared(each.get("parameterType", "string"), each.get("value", ""), name in used)
            for each in root.iterfind("ParameterDeclarations/ParameterDeclaration")
            if (name := each.get("name"))
        },
        problems=tuple(
            dict.fromkeys(
                [
                    *_misencoded(path, *files),
                    *_lacks(root, path),
                    *_bad_parameters(root, path, catalogues, used),
                    *_unresolved(root, path, catalogues, absent),
                    *_commands(documents, path),
                ]
            )
        ),
    )


def _catalogue_files(root: etree._Element, path: Path) -> tuple[list[Path], list[Path]]:
    """The catalogues, and the files that are missing. ScenarioRunner fixes each file's name."""
    found, absent = [], []
    for directory in root.iterfind("CatalogLocations/*/Directory"):
        file = path.parent / directory.get("path", "") / f"{directory.getparent().tag}.xosc"
        if file.is_file():
            found.append(file)
        else:
            absent.append(file)
    return found, absent


def _misencoded(*files: Path) -> Iterator[str]:
    """ScenarioRunner's parser knows fewer encodings than ours, and forgives no wrong declaration."""
    for file in files:
        try:
            expat.ParserCreate().Parse(read_limited(file, "scenario file"), True)
        except (expat.ExpatError, ValueError, LookupError) as error:
            yield f'ScenarioRunner cannot read {file}: {error}. Save it as UTF-8, with encoding="UTF-8".'


def _bad_parameters(
    root: etree._Element, path: Path, catalogues: list[etree._Element], used: set[str]
) -> Iterator[str]:
    names = [
        name.removeprefix("$")
        for document in (root, *catalogues)
        for name in document.xpath("//ParameterDeclaration/@name")
    ]
    for value in root.xpath("*[not(self::FileHeader)]//@*[starts-with(., '$')]"):
        if re.fullmatch(r"\$\w+", value) and value[1:] not in names:
            hint = "".join(
                f" Did you mean ${each}?" for each in difflib.get_close_matches(value[1:], names, 1)
            )
            yield f"{path}, line {value.getparent().sourceline}: the parameter {value} is not declared.{hint}"
    for each in root.iter("ParameterDeclaration"):
        name, value = each.get("name"), each.get("value", "")
        is_number = each.get("parameterType") in ("double", *WHOLE_NUMBERS)
        if is_number and name in used and not (value.startswith("$") or _fits(value, "double")):
            yield f"{path}, line {each.sourceline}: {name} is {value!r}, which is not a number like -12.5."


def _lacks(root: etree._Element, path: Path) -> Iterator[str]:
    version = root.xpath("concat(FileHeader/@revMajor, '.', FileHeader/@revMinor)")
    if version not in ("1.0", "."):
        yield f"{path} is OpenSCENARIO {version}, and ScenarioRunner reads only 1.0."
    parts = (
        "FileHeader",
        "CatalogLocations",
        "Entities/ScenarioObject",
        "Storyboard/Init",
        "Storyboard/Story",
    )
    if lacking := [f"<{part.replace('/', '>/<')}>" for part in parts if root.find(part) is None]:
        yield f"{path} lacks {', '.join(lacking)}, which OpenSCENARIO 1.0 requires."
    names = root.xpath("Entities/ScenarioObject/@name")
    is_marked = root.xpath("Entities//Property[@name = 'type' and @value = 'ego_vehicle']")
    # A catalogue's entry may carry the mark.
    if not (
        is_marked or root.xpath("Entities//CatalogReference") or any(n.lower() in EGO_NAMES for n in names)
    ):
        yield no_ego(path)
    for each in root.xpath("Storyboard//*[@entityRef and not(starts-with(@entityRef, '$'))]"):
        if (name := each.get("entityRef")) and name not in names:
            yield f"{path}, line {each.sourceline}: there is no entity {name!r}."


def no_ego(path: Path) -> str:
    return (
        f"{path} has no vehicle for the driver. Name one ego or hero, "
        'or give it <Property name="type" value="ego_vehicle"/>.'
    )


def _unresolved(
    root: etree._Element, path: Path, catalogues: list[etree._Element], absent: list[Path]
) -> Iterator[str]:
    entries = {each.xpath("string(Catalog/@name)"): each.xpath("Catalog/*/@name") for each in catalogues}
    told = set()
    for reference in root.iter("CatalogReference"):
        where = f"{path}, line {reference.sourceline}"
        catalogue, entry = reference.get("catalogName"), reference.get("entryName", "")
        if catalogue not in entries and catalogue not in told:
            told.add(catalogue)
            files = [file for file in absent if file.stem == catalogue] or absent
            why = f"There is no {' or '.join(map(str, files))}" if files else "See <CatalogLocations>"
            yield f"{where}: the catalogue {catalogue!r} is not found. {why}."
        elif catalogue in entries and entry not in entries[catalogue] and not entry.startswith("$"):
            yield f"{where}: the catalogue {catalogue!r} has no entry {entry!r}."


def _commands(documents: list[etree._Element], path: Path) -> Iterator[str]:
    if any(document.find(".//CustomCommandAction") is not None for document in documents):
        yield f"{path} has a <CustomCommandAction>, which is refused: ScenarioRunner runs it in a shell."


def _fits(value: str, kind: str) -> bool:
    try:
        if kind in WHOLE_NUMBERS:
            return WHOLE_NUMBERS[kind][0] <= int(value) <= WHOLE_NUMBERS[kind][1]
        if kind == "dateTime":
            return bool(datetime.fromisoformat(value))
        if kind == "double":
            return math.isfinite(float(value))
    except ValueError:
        return False
    return kind != "boolean" or value in ("true", "false")
