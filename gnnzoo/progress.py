"""Progress bars and log lines. Both go to standard error; bars are left out when it is piped."""

import logging
import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

log = logging.getLogger("gnnzoo")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record))


log.addHandler(_ConsoleHandler())
log.setLevel(logging.INFO)
log.propagate = False


@contextmanager
def progress_bar(
    description: str, total: float | None, show: bool = True
) -> Iterator[Callable[[float], None]]:
    """Show a bar with the time left, and yield a function that advances it by an amount.

    `total` is None where the amount of work is not known.
    """
    # Bars drawn by several processes would overwrite each other.
    show = show and console.is_terminal and multiprocessing.parent_process() is None
    with Progress(console=console, transient=True, disable=not show, redirect_stdout=False) as bar:
        task = bar.add_task(description.replace("[", r"\["), total=total)
        yield lambda amount: bar.advance(task, amount)


def counted(number: int, noun: str) -> str:
    """Return a count with its noun, such as "1 atom" or "1,024 atoms"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
