"""A file that a flag asks for. It is checked before the work that fills it begins."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from driveagent_ros.core.errors import InputError, is_disk_full
from driveagent_ros.core.files import KIB, write_text


@dataclass(frozen=True)
class OutputFile:
    flag: str
    path: Path
    suffix: str
    mark: str
    """Text near the start of such a file. A file without it, such as a route file, is never overwritten."""

    def __post_init__(self) -> None:
        if self.path.suffix.lower() != self.suffix:
            raise InputError(f"{self.flag} {self.path} must end in {self.suffix}.")
        with self._naming_the_cause():
            if self.path.exists() and not self._is_replaceable():
                raise InputError(
                    f"{self.flag} {self.path} is there already, and is not what {self.flag} writes. "
                    "It is never overwritten."
                )
            # No folder is made yet: this one may be inside a run folder, which has to begin empty.
            nearest = next(folder for folder in self.path.absolute().parents if os.path.lexists(folder))
            tempfile.TemporaryFile(dir=nearest).close()

    def remove(self) -> None:
        with self._naming_the_cause():
            self.path.unlink(missing_ok=True)

    def write(self, text: str) -> None:
        with self._naming_the_cause():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_text(self.path, text)

    def _is_replaceable(self) -> bool:
        if not self.path.is_file():
            return False
        with self.path.open("rb") as file:
            start = file.read(KIB)
        return not start or self.mark.encode() in start

    @contextmanager
    def _naming_the_cause(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if is_disk_full(error):
                raise
            raise InputError(f"Cannot write {self.flag} {self.path}: {error.strerror}.") from error
