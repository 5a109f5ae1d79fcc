"""Numba, for the loops that touch every pixel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from driveagent_ros.core.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])
# Numba widens a plain literal to 64 bits, which halves the pixels that one instruction takes.
f32, i32 = np.float32, np.int32
# Numba would keep its cache inside the installed package.
config: Any = numba.config
config.CACHE_DIR = config.CACHE_DIR or str(cache_folder("numba") or "")


def compiled(function: Function) -> Function:
    """Compiles a function with Numba.

    Its cache notices a change only in the function's own file, so pass in what other files define.
    """
    options: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "forceinline": True}
    try:
        return cast(Function, numba.njit(cache=bool(config.CACHE_DIR), **options)(function))
    except RuntimeError:  # No folder can be written to.
        return cast(Function, numba.njit(**options)(function))
