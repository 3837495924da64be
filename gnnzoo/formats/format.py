"""`Format`: one line of the tables of formats, and the form that every reader has.

A reader takes a path. It only finds where each structure is, and yields a `Parser` for it: a
function without arguments that returns the checked `Material`, or raises a `StructureError`. So a
fault in one structure leaves the others readable, and those before `path@index` are never parsed.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from gnnzoo.structures.material import Material

Parser = Callable[[], Material]


class Format(NamedTuple):
    """A format of structure file. Names match in any letter case, and may end in .txt or .gz."""

    title: str  # for messages
    read: Callable[[Path], Iterator[Parser]]
    suffixes: tuple[str, ...] = ()
    words: tuple[str, ...] = ()  # anywhere in a name that has none of the formats' suffixes
    signature: str = ""  # a regular expression that finds the format in the start of a file
    program: str = ""  # the simulation program, if its runs leave several structure files
    output_rank: int = 0  # 1 for the best of a run's outputs, then 2 and 3; 0 for any other file
    in_folders: bool = True  # false for by-products of a run, which are read only when named


def failing(error: Exception) -> Parser:
    """Return a parser that raises `error`, for a structure that is already known to be bad."""

    def fail() -> NoReturn:
        raise error

    return fail
