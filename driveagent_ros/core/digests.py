"""SHA-256 digests of the code and the files that a drive depends on, by a name that survives a move."""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from driveagent_ros.core.errors import InputError, is_library
from driveagent_ros.core.files import MIB

PACKAGE = Path(__file__).parents[1]
# Weights take gigabytes, and training changes them all over, so a larger file is sampled.
MAX_WHOLE_BYTES, SAMPLES = 256 * MIB, 64
SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/usr", "/opt/ros")


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            size_bytes = os.fstat(file.fileno()).st_size
            skipped_bytes = size_bytes // SAMPLES - MIB if size_bytes > MAX_WHOLE_BYTES else 0
            while chunk := file.read(MIB):
                digest.update(chunk)
                if skipped_bytes:
                    file.seek(skipped_bytes, os.SEEK_CUR)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return digest.hexdigest()


def path_digest(path: Path) -> str:
    """The digest of a file, or of the files directly in a folder."""
    return _joint_digest(path, filter(Path.is_file, path.iterdir())) if path.is_dir() else file_digest(path)


def package_digest() -> str:
    """The digest of this package's code."""
    return folder_digest(PACKAGE)


def folder_digest(folder: Path) -> str:
    """The digest of the Python code in a folder, at any depth."""
    return _joint_digest(folder, folder.rglob("*.py"))


def module_digests(module: str) -> dict[str, str]:
    """The digests of a plug-in's package, and of the user's other code that it imports. Nothing is run."""
    return _with_imports(dict(_sources(module.partition(".")[0], [])), [])


def script_digests(path: Path) -> dict[str, str]:
    """The digests of a script, and of what it imports from its own folder."""
    return _with_imports({path.name: path}, [str(path.parent)])


def _with_imports(found: dict[str, Path], folders: list[str]) -> dict[str, str]:
    unread, seen = list(found.values()), {PACKAGE.name, *sys.stdlib_module_names}
    installed = {path.parent for path in unread}
    while unread:
        for name in _imported(unread.pop()) - seen:
            seen.add(name)
            # Of installed code, only single modules beside the plug-in's own are taken for the user's.
            more = {
                key: path for key, path in _sources(name, folders, libraries_in=installed) if key not in found
            }
            found |= more
            unread += more.values()
    return {f"module {name}": file_digest(path) for name, path in sorted(found.items())}


def _sources(
    name: str, folders: list[str], libraries_in: set[Path] | None = None
) -> Iterator[tuple[str, Path]]:
    """The files of a top-level module or package. Given `libraries_in`, libraries elsewhere have none."""
    spec = None
    with suppress(ImportError, ValueError):
        spec = PathFinder.find_spec(name, folders) or find_spec(name)
    if spec is None:
        return
    roots = [Path(folder) for folder in spec.submodule_search_locations or ()]
    path = Path(spec.origin or "")
    is_users = libraries_in is None or not is_library(path) or path.parent in libraries_in
    if not roots and path.is_file() and is_users:
        yield path.name, path
    for root in roots:
        if libraries_in is None or not (is_library(root) or any(map(root.is_relative_to, SYSTEM_FOLDERS))):
            files = (*root.rglob("*.py"), *root.rglob("*.so"))
            yield from ((str(path.relative_to(root.parent)), path) for path in files if path.is_file())


def _imported(path: Path) -> set[str]:
    """The top-level names that a file imports, anywhere in it."""
    names: list[str] = []
    with suppress(SyntaxError, ValueError, OSError):
        for node in ast.walk(ast.parse(path.read_bytes())) if path.suffix == ".py" else ():
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}


def _joint_digest(root: Path, paths: Iterable[Path]) -> str:
    lines = (f"{path.relative_to(root)} {file_digest(path)}\n" for path in sorted(paths))
    return hashlib.sha256("".join(lines).encode(errors="replace")).hexdigest()
