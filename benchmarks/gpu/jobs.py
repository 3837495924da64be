"""Carry out jobs in a worker process, so that a crash or a hang costs one job and not the rest."""

import logging
import math
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch

from gnnzoo.errors import NEEDS_RDKIT, GnnzooError
from gnnzoo.parallel import process_pool
from gnnzoo.progress import log

JOB_SECONDS = 90  # after which one counts as hung
Row = dict[str, Any]
OUT_OF_TIME: Row = {"status": "out of time", "reason": "the limit was reached before its end"}


class Job(NamedTuple):
    """A function that returns some figures, and the row of the result that they go into."""

    row: Row
    work: Callable[[], dict[str, Any]]
    deadline: float = math.inf  # by `time.monotonic`


def carry_out(jobs: Iterable[Job]) -> Iterator[Row]:
    """Yield each job's row, in order.

    A row's `status` is "passed", with the job's `figures`; or it is "failed", "skipped" or
    "out of time", with a `reason`.
    """
    pending = deque(jobs)
    while pending:
        try:
            with process_pool(1, runs_torch=True) as pool:
                is_broken = False
                while pending and not is_broken:
                    left, outcome = pending[0].deadline - time.monotonic(), dict(OUT_OF_TIME)
                    if left > 0:
                        future = pool.submit(_attempt, pending[0].work)
                        outcome = future.result(min(left, JOB_SECONDS))
                    is_broken = outcome.pop("is_broken", False)
                    yield pending.popleft().row | outcome
        except TimeoutError:
            job, hung = pending.popleft(), _failure(f"it hung for {JOB_SECONDS} s")
            yield job.row | (hung if time.monotonic() < job.deadline else OUT_OF_TIME)
        except GnnzooError:
            yield pending.popleft().row | _failure("its process died")


def _attempt(work: Callable[[], dict[str, Any]]) -> Row:
    log.setLevel(logging.ERROR)
    start = time.perf_counter()
    try:
        figures = work()
    except Exception as error:
        if NEEDS_RDKIT in str(error):
            return {"status": "skipped", "reason": str(error)}
        reason = f"{type(error).__name__}: {error}"
        return _failure(reason) | {"traceback": traceback.format_exc(), "is_broken": _is_broken()}
    seconds = round(time.perf_counter() - start, 2)
    return {"status": "passed", "figures": figures, "seconds": seconds}


def _failure(reason: str) -> Row:
    return {"status": "failed", "reason": reason}


def _is_broken() -> bool:
    """Return whether CUDA refuses all further work of this process, as after a failed assertion."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False
