"""Worker processes that keep input order, hold little in flight, and die with their parent."""

import multiprocessing
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.queues import SimpleQueue
from typing import TypeVar

from gnnzoo.errors import GnnzooError, option

Item = TypeVar("Item")
Result = TypeVar("Result")

WINDOWS_WORKERS = 61  # the most that its pool can wait for


def available_cores() -> int:
    """Return the number of cores that this process may use. OMP_NUM_THREADS lowers it."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


@contextmanager
def process_pool(
    workers: int, runs_torch: bool, on_start: Callable[[int], None] | None = None
) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool of `workers` processes, which are killed if the block raises.

    Set `runs_torch` if their work uses torch: they are then started afresh, and not forked.
    Each worker first calls `on_start` with its own number, counted from 0.
    """
    if sys.platform == "win32":
        workers = min(workers, WINDOWS_WORKERS)
    # Forking saves seconds of imports, but is unsafe for torch's threads, and outside Linux.
    method = "fork" if sys.platform == "linux" and not runs_torch else "spawn"
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context(method)
    numbers = context.SimpleQueue()
    for number in range(workers if on_start else 0):
        numbers.put(number)
    pool = ProcessPoolExecutor(workers, context, _start_worker, (on_start, numbers))
    try:
        yield pool
    except BrokenProcessPool:
        raise GnnzooError(
            f"a worker process died, perhaps out of memory; lower {option('jobs')}"
        ) from None
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, from `workers` processes.

    The function must not use torch. Only a few items are read ahead, so `items` may be a stream.
    """
    if workers <= 1:
        yield from map(function, items)
        return
    with process_pool(workers, runs_torch=False) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _start_worker(on_start: Callable[[int], None] | None, numbers: SimpleQueue) -> None:
    _die_with_parent()
    if on_start:
        on_start(numbers.get())


def _die_with_parent() -> None:
    """End this worker when its parent ends, or it would hold its folder against a resumed run."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
