"""From paths to structures: folders and patterns are expanded, and each file is read.

A bad file, block or frame gives one entry with a problem, and never stops the others.
"""

import glob
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.formats.folders import distinct_structure_files, format_in_folder, natural_order
from gnnzoo.formats.format import Parser, failing
from gnnzoo.formats.programs.table import UNREAD_SUFFIXES
from gnnzoo.formats.registry import FORMATS, detect_format, get_format
from gnnzoo.formats.text import DAMAGED_ARCHIVE, check_encoding, open_bytes
from gnnzoo.structures.material import Entry, Material

_PROGRAMS = "the files of a simulation program"


def find_structure_files(inputs: Iterable[str | Path]) -> Iterator[Path]:
    """Yield the files that `inputs` stand for, in order. Folders and patterns are expanded.

    Any other input passes through, so that a mistyped path costs one row and not the run.
    """
    for given in inputs:
        path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises for ~nobody)
        if os.path.isdir(path):  # noqa: PTH112 (Path's raises for a name that is too long)
            found = distinct_structure_files(path)
            complaint = f"the folder {given} holds no structure file"
        elif is_pattern(str(path)):
            found, complaint = _matches(str(path)), f"no structure file matches {given}"
        else:
            yield path
            continue
        if (first := next(found, None)) is None:
            *titles, last = (known.title for known in FORMATS.values())
            raise GnnzooError(f"{complaint} ({', '.join(titles)} or {last}, or {_PROGRAMS})")
        yield first
        yield from found


def read_entries(path: str | Path) -> Iterator[Entry]:
    """Yield an entry for each structure in a file, or for the one that `path@index` names.

    There is always at least one. A bad input gives an entry with a `problem`, and never raises.
    """
    name = str(path)
    file, _, index = name.rpartition("@")
    if file and re.fullmatch(r"-?\d{1,18}", index) and not os.path.lexists(name):
        yield _entry(name, partial(_parse_one, Path(file), int(index)))
        return
    parsers = _with_last_error(_parsers(Path(path)))
    head = list(islice(parsers, 2))
    if len(head) == 1:
        yield _entry(name, head[0])
        return
    for number, parser in enumerate(chain(head, parsers)):
        yield _entry(f"{name}@{number}", parser)


def read_frames(path: str, indices: Collection[int]) -> dict[int, Entry]:
    """Return the entries that `path@index` gives for these indices, in one pass over the file.

    Those past its end are left out.
    """
    parsers = islice(enumerate(_with_last_error(_parsers(Path(path)))), max(indices) + 1)
    return {k: _entry(f"{path}@{k}", parser) for k, parser in parsers if k in indices}


def is_pattern(text: str) -> bool:
    """Return whether a text has wildcards, and is not the name of a file that exists."""
    literal = os.path.lexists(text) or os.path.lexists(text.rpartition("@")[0])
    return not literal and bool(re.search(r"[*?]|\[.+\]", text))


def _matches(pattern: str) -> Iterator[Path]:
    searched: set[Path] = set()  # `**` matches a folder and also the files in it
    names = set(glob.glob(pattern, recursive=True))  # noqa: PTH207
    for path in map(Path, sorted(names, key=natural_order)):
        if not searched.isdisjoint(path.parents):
            continue
        if path.is_dir():
            searched.add(path)
            yield from distinct_structure_files(path)
        elif format_in_folder(path):
            yield path


def _parse_one(path: Path, index: int) -> Material:
    count = 0
    for count, parser in enumerate(_parsers(path), start=1):
        if count == index + 1:
            return parser()
    raise StructureError(f"there is no structure {index}: the file holds {count}, counted from 0")


def _parsers(path: Path) -> Iterator[Parser]:
    """Yield a parser for each structure of a file, or raise if there is none."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise StructureError("it is a folder or a device, not a file")
    if (key := detect_format(path)) is None:
        raise _unknown_format(path)
    parsers = get_format(key).read(path)
    if (first := next(parsers, None)) is None:
        raise StructureError("the file holds no structure")
    yield first
    yield from parsers


def _unknown_format(path: Path) -> StructureError:
    if reason := UNREAD_SUFFIXES.get(path.suffix.lower()):
        return StructureError(reason)
    with open_bytes(path) as stream:
        check_encoding(stream.read(10))
    *names, last = (name for known in FORMATS.values() for name in known.words + known.suffixes)
    return StructureError(
        f"its name does not tell its format, and it is none of {_PROGRAMS} that gnnzoo knows; "
        f"use {', '.join(names)} or {last}"
    )


def _with_last_error(parsers: Iterator[Parser]) -> Iterator[Parser]:
    """Yield the parsers. An error that ends the file becomes a last parser, which raises it."""
    try:
        yield from parsers
    except Exception as error:  # whatever one file does, the files after it are still read
        yield failing(error)


def _entry(name: str, parser: Parser) -> Entry:
    """Run a parser, and put whatever it raises into words for the user."""
    try:
        with np.errstate(all="ignore"):  # infinities are refused by name, not warned about
            material = parser()
    except StructureError as error:
        return Entry(name, None, str(error), error.formula)
    except FileNotFoundError:
        return Entry(name, None, "there is no such file")
    except RecursionError:
        return Entry(name, None, "the file is malformed: it is nested too deeply")
    except DAMAGED_ARCHIVE:
        return Entry(name, None, "the compressed file is cut short or damaged")
    except OSError as error:
        return Entry(name, None, f"the file cannot be read: {error.strerror or error}")
    except Exception as error:
        return Entry(name, None, f"the file is malformed ({type(error).__name__}: {error})")
    return Entry(name, material, formula=material.formula)
