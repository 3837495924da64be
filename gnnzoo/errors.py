"""Errors whose message is written for the user, and is all that the command line prints."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class GnnzooError(ValueError):
    """A mistake in the input, or a condition that the user can put right."""


class StructureError(GnnzooError):
    """A structure that cannot be used. `formula` is set where its atoms could be read."""

    def __init__(self, reason: str, formula: str = "") -> None:
        super().__init__(reason)
        self.formula = formula


class WriteError(GnnzooError, OSError):
    """A file that cannot be written: the disk is full, or the folder is read-only."""


class Stopped(SystemExit):
    """SIGTERM or SIGHUP came. The code is the shell's status for that signal."""


class DivergedError(GnnzooError):
    """A training run whose loss or outputs stopped being finite numbers."""


@contextmanager
def prefixed(name: object, kind: type[GnnzooError] = GnnzooError) -> Iterator[None]:
    """Put the name of a file or a structure before the message of an error within."""
    try:
        yield
    except kind as error:
        error.args = (f"{name}: {error}",)
        raise


def option(name: str, flag: str | None = None) -> str:
    """Return an option's name for a message that both the command line and Python may show.

    `option("id_column")` is "--id-column (id_column= in Python)". Give `flag` where it is not
    the keyword's own spelling, as in `option("parent", "--from")`.
    """
    return f"{flag or '--' + name.replace('_', '-')} ({name}= in Python)"


def unknown(kind: str, name: str, known: Iterable[str]) -> GnnzooError:
    """Return the error for a name that is not among `known`, with the nearest one suggested."""
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return GnnzooError(f"unknown {kind} {name!r}; did you mean {by_lower_case[nearest[0]]!r}?")
    return GnnzooError(f"unknown {kind} {name!r}; choose from: {', '.join(by_lower_case.values())}")


NEEDS_RDKIT = 'need RDKit, the molecules extra: pip install ".[molecules]"'
