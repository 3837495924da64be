"""From a path to its entries. One bad file, block or frame costs one entry."""

import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gnnzoo.data.structures.ase_db import read_ase_db
from gnnzoo.data.structures.cif import read_cif
from gnnzoo.data.structures.material import Entry, Material
from gnnzoo.data.structures.names import find_structure_files, format_of, is_structure_file
from gnnzoo.data.structures.poscar import read_poscar
from gnnzoo.data.structures.pymatgen_json import read_json
from gnnzoo.data.structures.sdf import read_sdf
from gnnzoo.data.structures.xyz import read_xyz
from gnnzoo.errors import StructureError

__all__ = ["find_structure_files", "is_structure_file", "read_entries"]

# A reader only finds where each structure is, and yields a function that parses and checks it.
# So a fault in one leaves the others readable, and those before `path@index` are not parsed.
_Parser = Callable[[], Material]
_READERS: dict[str | None, Callable[[Path], Iterator[_Parser]]] = {
    "cif": read_cif,
    "poscar": read_poscar,
    "xyz": read_xyz,
    "sdf": read_sdf,
    "db": read_ase_db,
    "json": read_json,
}


def read_entries(path: str | Path) -> Iterator[Entry]:
    """An entry for each structure in a file, or for the one that `path@index` names.

    There is always at least one. A bad input gives an entry with a `problem`, and never raises.
    """
    name = str(path)
    file, _, index = name.rpartition("@")
    if file and re.fullmatch(r"-?\d{1,18}", index) and not os.path.lexists(name):
        yield _entry(name, _select(_parsers(Path(file)), int(index)))
        return
    parsers = _parsers(Path(path))
    head = list(islice(parsers, 2))
    if len(head) == 1:
        yield _entry(name, head[0])
        return
    for number, parser in enumerate(chain(head, parsers)):
        yield _entry(f"{name}@{number}", parser)


def _select(parsers: Iterator[_Parser | Exception], index: int) -> _Parser | Exception:
    count = 0
    for count, parser in enumerate(parsers, start=1):
        if count == index + 1 or isinstance(parser, Exception):
            return parser
    return StructureError(f"there is no structure {index}: the file holds {count}, counted from 0")


def _parsers(path: Path) -> Iterator[_Parser | Exception]:
    """A parser for each structure, and last the error that ended the file, if one did."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise StructureError("it is a folder or a device, not a file")
        if (reader := _READERS.get(format_of(path))) is None:
            raise StructureError(
                "its name does not tell its format; use .cif, .mcif, POSCAR, .vasp, .xyz, "
                ".extxyz, .sdf, .mol, .db or .json"
            )
        parsers = reader(path)
        if (first := next(parsers, None)) is None:
            raise StructureError("the file holds no structure")
        yield first
        yield from parsers
    except Exception as error:  # whatever one file does, the files after it are still read
        yield error


def _entry(name: str, parser: _Parser | Exception) -> Entry:
    try:
        if isinstance(parser, Exception):
            raise parser
        with np.errstate(all="ignore"):  # infinities are refused by name, not warned about
            material = parser()
    except StructureError as error:
        return Entry(name, None, str(error), error.formula)
    except FileNotFoundError:
        return Entry(name, None, "there is no such file")
    except RecursionError:
        return Entry(name, None, "the file is malformed: it is nested too deeply")
    except (EOFError, zlib.error):
        return Entry(name, None, "the gzip file is cut short or damaged")
    except OSError as error:
        return Entry(name, None, f"the file cannot be read: {error.strerror or error}")
    except Exception as error:
        return Entry(name, None, f"the file is malformed ({type(error).__name__}: {error})")
    return Entry(name, material, formula=material.formula)
