"""How a client and the embedded server speak of towns, within the calls that CARLA has."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

NAME_COMMENT = re.compile(r"<!-- town: (\S+) -->")


def named(xodr: str, town: str) -> str:
    """OpenDRIVE text that the embedded server loads under this name. CARLA calls any upload OpenDriveMap."""
    return f"{xodr}<!-- town: {quote(town).replace('-', '%2D')} -->"


def name_in(xodr: str) -> str | None:
    return unquote(comment[1]) if (comment := NAME_COMMENT.fullmatch(xodr, xodr.rfind("<"))) else None


def file_attribute(town: str) -> str:
    """The spectator's attribute that holds the `file_stamp` of the server's file of that town."""
    return f"town_file.{town}"


def file_stamp(path: Path) -> str:
    """What tells a client that the server has the same file as it has, with no need to read either."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
