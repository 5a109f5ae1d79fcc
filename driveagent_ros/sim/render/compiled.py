"""Numba, for the loops that touch every pixel."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from driveagent_ros.core.cache import cache_folder
from driveagent_ros.core.digests import file_digest

Function = TypeVar("Function", bound=Callable[..., Any])
# Numba widens a plain literal to 64 bits, which halves the pixels that one instruction takes.
f32, i32 = np.float32, np.int32
COMPILED_FILES = "compiled.py", "facades.py", "face_renderer.py", "lighting.py", "pixels.py"
# Numba would keep its cache inside the installed package.
config: Any = numba.config
if root := config.CACHE_DIR or cache_folder("numba"):
    # Numba unpickles an index before it checks its age, which fails if a class in it has been renamed.
    digests = "".join(file_digest(Path(__file__).with_name(name)) for name in COMPILED_FILES)
    config.CACHE_DIR = str(Path(root, f"{zlib.crc32(digests.encode()):08x}"))


def compiled(function: Function) -> Function:
    """Compiles a function with Numba.

    Its cache notices a change only in `COMPILED_FILES`, so pass in what other files define.
    """
    options: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "forceinline": True}
    try:
        return cast(Function, numba.njit(cache=bool(config.CACHE_DIR), **options)(function))
    except RuntimeError:  # No folder can be written to.
        return cast(Function, numba.njit(**options)(function))
