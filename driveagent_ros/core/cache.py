"""The user's cache: besides the run folder, the only place where a run leaves files."""

import os
from pathlib import Path

# Left alone, these write to the home folder or the temporary one.
LIBRARY_CACHES = {
    "TORCHINDUCTOR_CACHE_DIR": "torchinductor",
    "TRITON_CACHE_DIR": "triton",
    "CUDA_CACHE_PATH": "cuda",
}


def cache_folder(name: str) -> Path | None:
    """A folder of ours in it, for its user to make. None if it could not be written to."""
    try:
        root = Path(os.environ.get("XDG_CACHE_HOME", ""))
        # The XDG specification has a relative path ignored.
        folder = (root if root.is_absolute() else Path.home() / ".cache") / "driveagent_ros" / name
        nearest = next(filter(Path.exists, (folder, *folder.parents)))
    except (OSError, RuntimeError):
        return None
    return folder if nearest.is_dir() and os.access(nearest, os.W_OK) else None


def redirect_library_caches() -> None:
    """Call it before torch loads. A folder that the user has chosen stays."""
    for variable, name in LIBRARY_CACHES.items():
        if variable not in os.environ and (folder := cache_folder(name)):
            os.environ[variable] = str(folder)
