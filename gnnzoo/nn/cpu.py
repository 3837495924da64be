"""How torch uses a CPU: its threads, its memory, and the library behind its matrix products."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import torch
from threadpoolctl import ThreadpoolController

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # the options of glibc's `mallopt`

_lock = threading.Lock()
_limits = ExitStack()
_callers: list[int] = []  # the thread of each block that is under way
_threads_before = 1


@contextmanager
def cpu_settings() -> Iterator[None]:
    """Run each operation on one thread within this block, unless OMP_NUM_THREADS asks for more.

    An operation's threads wait for each other by spinning. Where another program holds a core,
    every one of a step's thousand small operations would wait for that core's turn. So gnnzoo
    fills the cores with work that needs no such waiting: runs, members and files.
    """
    global _threads_before
    caller = threading.get_ident()
    with _lock:
        if not _callers:
            _keep_freed_memory()
            _threads_before = torch.get_num_threads()
            _limits.enter_context(_thread_pools().limit(limits=operation_threads()))
        _callers.append(caller)
        torch.set_num_threads(operation_threads())
    try:
        yield
    finally:
        with _lock:
            _callers.remove(caller)
            if not _callers:  # NumPy's limit is the whole process's
                _limits.close()
            if caller not in _callers:  # but OpenMP keeps torch's for each thread
                torch.set_num_threads(_threads_before)


def release_freed_memory() -> None:
    """Hand back to the system the memory that was kept for the next step."""
    if libc := _glibc():
        libc.malloc_trim(0)


def operation_threads() -> int:
    """Return how many threads share one operation within `cpu_settings`."""
    return torch.get_num_threads() if os.environ.get("OMP_NUM_THREADS") else 1


@cache
def processor_name() -> str:
    """Return the model name of this machine's CPU."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


@cache
def numpy_multiplies_faster() -> bool:
    """Return whether torch uses MKL on an AMD processor, where MKL skips its best kernels."""
    return torch.backends.mkl.is_available() and "AMD" in processor_name()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from freeing a step's memory, which the next step would fault in again."""
    if libc := _glibc():
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**29)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
