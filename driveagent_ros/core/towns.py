"""Finding OpenDRIVE files by town name."""

from importlib.resources import files
from pathlib import Path

from driveagent_ros.core.errors import InputError

BUNDLED = Path(str(files("carla_scenarios")))


def town_name(spelling: str) -> str:
    """`/Game/Carla/Maps/Town10HD_Opt` and `Town10HD` have the same roads."""
    return spelling.rsplit("/", 1)[-1].removesuffix("_Opt")


def town_files(maps_dir: Path | None) -> dict[str, Path]:
    """The bundled towns and those in `maps_dir`, by name."""
    found = {path.stem: path for path in sorted((BUNDLED / "towns").glob("*.xodr"))}
    if maps_dir is not None:
        if not maps_dir.is_dir():
            raise InputError(f"--maps {maps_dir} is not a folder.")
        # In reverse, so that Town01.xodr wins over Town01_Opt.xodr.
        found |= {town_name(path.stem): path for path in sorted(maps_dir.glob("*.xodr"), reverse=True)}
    return found


def read_town(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the town {path}: {error}") from error


def unknown_town(name: str, known: list[str]) -> str:
    return (
        f"Unknown town {name!r}; there are {', '.join(sorted(set(known)))}. "
        f"Give --maps a folder that holds {name}.xodr. CARLA keeps its .xodr files in "
        "CarlaUE4/Content/Carla/Maps/OpenDrive, and those of large maps in Maps/<town>/OpenDrive."
    )
