"""Run the passes of a model's members side by side, each on a core of its own."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from gnnzoo.nn.cpu import operation_threads
from gnnzoo.parallel import available_cores

Item = TypeVar("Item")
Result = TypeVar("Result")


def member_threads(members: int) -> int:
    """Return how many of a model's members the cores can train at once."""
    return min(members, max(1, available_cores() // operation_threads()))


class MemberThreads:
    """A `map` over threads, whose results are those of the plain one.

    Members that draw random numbers, as for dropout, would race for them. So the first call runs
    in turn, and so do all others if it drew any.
    """

    def __init__(self, members: int) -> None:
        self.count = member_threads(members)
        self._pool: ThreadPoolExecutor | None = None

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Return the results of `function` for `items`, in their order."""
        if self.count == 1:
            return map(function, items)
        if self._pool:
            return self._pool.map(function, items)
        before = torch.get_rng_state()
        results = list(map(function, items))
        if torch.equal(before, torch.get_rng_state()):
            limit = (operation_threads(),)  # OpenMP keeps it for each thread
            self._pool = ThreadPoolExecutor(self.count, "member", torch.set_num_threads, limit)
        else:
            self.count = 1
        return iter(results)

    def close(self) -> None:
        """Stop the threads."""
        if self._pool:
            self._pool.shutdown()
            self._pool = None
