"""The user's cache: besides the run folder, the only place where a run leaves files."""

import os
from pathlib import Path

# Left alone, these write to the home folder or the temporary one.
LIBRARY_CACHES = {
    "TORCHINDUCTOR_CACHE_DIR": "torchinductor",
    "TRITON_CACHE_DIR": "triton",
    "CUDA_CACHE_PATH": "cuda",
}


def cache_path(name: str) -> Path | None:
    """The path of a folder in the cache, for reading. None if the user has no home."""
    root = Path(os.environ.get("XDG_CACHE_HOME", ""))
    try:
        # The XDG specification has a relative path ignored.
        return (root if root.is_absolute() else Path.home() / ".cache") / "driveagent_ros" / name
    except RuntimeError:
        return None


def cache_folder(name: str) -> Path | None:
    """The path of a folder in the cache, which the caller creates. None if it cannot be written to."""
    if (folder := cache_path(name)) is None:
        return None
    try:
        nearest = next(filter(Path.exists, (folder, *folder.parents)))
    except OSError:
        return None
    return folder if nearest.is_dir() and os.access(nearest, os.W_OK) else None


def redirect_library_caches() -> None:
    """Moves libraries' caches into ours, unless the user has set them. Call it before torch loads."""
    for variable, name in LIBRARY_CACHES.items():
        if variable not in os.environ and (folder := cache_folder(name)):
            os.environ[variable] = str(folder)
