"""Numba's compiler, with its cache on disk wherever one can be written."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return the decorator `numba.njit(cache=True, **options)`, made to survive a failing cache.

    Numba's own raises if the install and the home folder are read-only, or if the disk is full.
    This one then compiles in each process.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        try:
            compiled = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # "no locator available"
            return numba.njit(**options)(function)
        if cache := getattr(compiled, "_cache", None):  # absent under NUMBA_DISABLE_JIT
            cache.save_overload = _unless_it_fails(cache.save_overload)
        return compiled

    return compile_lazily


def _unless_it_fails(save: Callable[..., None]) -> Callable[..., None]:
    def try_to_save(*arguments: Any) -> None:
        with suppress(OSError):
            save(*arguments)

    return try_to_save
