"""Finds and reads the files of a prompt template."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from jinja2 import nodes
from jinja2.loaders import split_template_path

from driveagent_ros.core.digests import file_digest
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import MAX_TYPED_BYTES, read_limited

BUNDLED = Path(__file__).parent / "prompts"
NOTES = "notes.jinja"


class Source(NamedTuple):
    path: Path
    text: str


def template_files(path: Path) -> dict[str, Path]:
    """The template, first and by its file name, then all that it includes, imports or extends.

    Each is under the name that includes it, so a copy of them under those names is the same prompt.
    """
    return {name: source.path for name, source in read_templates(path).items()}


def template_digests(path: Path) -> dict[str, str]:
    return {f"prompt template {name}": file_digest(file) for name, file in template_files(path).items()}


def read_templates(path: Path) -> dict[str, Source]:
    sources = {path.name: _read(path)}
    wanted = [NOTES, *_references(sources[path.name], path)]
    while wanted:
        name = wanted.pop(0)
        if name not in sources and (found := _find(name, path.parent)):
            sources[name] = _read(found)
            wanted += _references(sources[name], path)
    return sources


def _find(name: str, folder: Path) -> Path | None:
    """Looks for a template in `folder`, and then among the bundled ones.

    A missing file is left to Jinja, since an include may allow that.
    """
    try:
        paths = [base.joinpath(*split_template_path(name)) for base in (folder, BUNDLED)]
        return next(filter(Path.is_file, paths), None)
    except (jinja2.TemplateNotFound, OSError):
        return None


def _read(path: Path) -> Source:
    try:
        return Source(path, read_limited(path, "prompt template", MAX_TYPED_BYTES).decode("utf-8-sig"))
    except UnicodeError as error:
        raise InputError(f"Cannot read the prompt template {path} as UTF-8 text: {error}.") from error


def _references(source: Source, root: Path) -> list[str]:
    try:
        tree = jinja2.Environment().parse(source.text)
        uses: Iterator[Any] = tree.find_all((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends))
        return [name for use in uses for name in _names(use.template, root)]
    except RecursionError as error:
        raise InputError(f"The prompt template {source.path} is nested too deeply.") from error
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"{source.path}, line {error.lineno}: {error.message}") from error


def _names(expression: nodes.Node | None, root: Path) -> Iterator[str]:
    match expression:
        case nodes.Const(value=name):
            yield str(name)
        case nodes.List(items=options) | nodes.Tuple(items=options):
            for option in options:
                yield from _names(option, root)
        case nodes.CondExpr(expr1=first, expr2=second):
            yield from (*_names(first, root), *_names(second, root))
        case nodes.Node():
            # A computed name may be that of any such file in the folder that it starts with.
            words = [each.value for each in expression.find_all(nodes.Const) if isinstance(each.value, str)]
            inner = words[0].rpartition("/")[0].strip("/") if words else ""
            suffix = (Path("_" + words[-1]).suffix if words else "") or root.suffix
            for base in (root.parent, BUNDLED):
                found = sorted(path.name for path in (base / inner).glob("*") if path.suffix == suffix)
                yield from (f"{inner}/{name}".lstrip("/") for name in found)
