"""Parses XML, JSON and YAML from outside, within limits on what a small file can make of itself."""

import json
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml
from lxml import etree

from driveagent_ros.core.errors import InputError

MAX_DEPTH = 32
MAX_VALUES = 2_000_000
MAX_ATTRIBUTES = 100
Source = Path | str


def parse_xml(
    data: bytes, source: Source, max_values: int = MAX_VALUES, encoding: str | None = None
) -> etree._Element:
    """Parses XML. `encoding` overrides the declared one, for text that has been decoded already."""
    _count(data, b"<=", source, max_values)
    parser = etree.XMLParser(resolve_entities=False, strip_cdata=False, encoding=encoding)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise _too_deep(source) from error
        if "amplification" in error.msg:
            raise _entities(source) from error
        raise InputError(f"{source}, line {error.lineno}: not well-formed XML: {error.msg}") from error
    declared = root.getroottree().docinfo.internalDTD
    # Beside an outside DTD, libxml2 drops an unknown entity from a value with only a warning.
    dropped = parser.error_log.filter_types([etree.ErrorTypes.WAR_UNDECLARED_ENTITY])
    if dropped or (declared is not None and declared.entities()):
        raise _entities(source)
    if misnamed := parser.error_log.filter_from_errors():
        raise InputError(f"{source}, line {misnamed[0].line}: not well-formed XML: {misnamed[0].message}")
    if root.xpath(f"boolean({'/*' * (MAX_DEPTH + 1)})"):
        raise _too_deep(source)
    # Listing an element's attributes takes quadratic time.
    if crowded := root.xpath(f"/descendant::*/@*[{MAX_ATTRIBUTES + 1}]/.."):
        raise InputError(
            f"{source}, line {crowded[0].sourceline}: more attributes than the limit of {MAX_ATTRIBUTES}."
        )
    return root


def parse_json(data: bytes, source: Source, max_values: int = MAX_VALUES) -> Any:
    _count(data, b",[{", source, max_values)

    def unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{source} has the key {key[:80]!r} twice in one object. Keep one.")
        return members

    try:
        document = json.loads(data, object_pairs_hook=unambiguous)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source} is not valid JSON at line {error.lineno}: {_json_fault(error)}."
        ) from error
    except RecursionError as error:
        raise _too_deep(source) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not valid JSON: {error}. Save it as UTF-8.") from error
    except ValueError as error:
        raise InputError(f"{source} is not valid JSON: {error}.") from error
    level = [[document]]
    for _ in range(MAX_DEPTH + 1):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [value for values in members for value in values if type(value) in (dict, list)]):
            return document
    raise _too_deep(source)


def _compose_yaml(data: bytes, source: Source) -> yaml.Node | None:
    """Parses YAML to nodes, which keep the typed text. Loading would read `routes: 010` as 8."""
    depth = 0
    try:
        for event in yaml.parse(data, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _too_deep(source)
            if depth > 1 and isinstance(event, yaml.AliasEvent):
                raise InputError(f"{source} has an alias inside a value, where it is not expanded.")
        return yaml.compose(data, yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # The last two for a bad \U escape.
        reason = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise InputError(f"{source} is not valid YAML: {reason}") from error


def parse_yaml(data: bytes, source: Source, typed_under: Collection[str] = ()) -> Any:
    """Parses YAML to lists, mappings, None for a null, and the typed text of every other scalar.

    A mapping under a key in `typed_under` has YAML's own numbers and truth values instead.
    """

    def value_of(node: yaml.Node | None) -> Any:
        if node is None or node.tag.endswith(":null"):
            return None
        if not isinstance(node, yaml.MappingNode):
            return list(map(value_of, node.value)) if isinstance(node, yaml.SequenceNode) else node.value
        members = {}
        for key, member in node.value:
            where = f"{source}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{where}: a key must be a plain name.")
            if key.value in members:
                raise InputError(f"{where}: {key.value[:80]!r} is set twice.")
            is_typed = key.value in typed_under and isinstance(member, yaml.MappingNode)
            try:
                members[key.value] = (
                    yaml.SafeLoader("").construct_document(member) if is_typed else value_of(member)
                )
            except (yaml.YAMLError, ValueError) as error:
                raise InputError(f"{where}: {key.value} is not plain YAML.") from error
        return members

    return value_of(_compose_yaml(data, source))


def _json_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
    if not after or error.msg.startswith("Unterminated"):
        return "it breaks off, as after a crash while it was written" if before or after else "it is empty"
    if before.endswith(",") and after[0] in "]}":
        return f"no comma may come before {after[0]}"
    return f"{error.msg.lower().removesuffix(' at')} at {after[:20].splitlines()[0]!r}"


def _count(data: bytes, marks: bytes, source: Source, max_values: int) -> None:
    """Refuses a document with too many values before it is parsed, by counting their punctuation."""
    if len(data) > max_values and sum(map(data.count, marks)) > max_values:
        raise InputError(f"{source} holds more values than the limit of {max_values:,}.")


def _too_deep(source: Source) -> InputError:
    return InputError(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels.")


def _entities(source: Source) -> InputError:
    return InputError(f"{source} uses XML entities, which are not expanded. Write their values out.")
