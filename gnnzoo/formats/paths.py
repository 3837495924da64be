"""From paths to structures: which files hold some, and which reader takes each.

One bad file, block or frame costs one entry.
"""

import glob
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.formats.ase_db import read_ase_db
from gnnzoo.formats.cif import read_cif
from gnnzoo.formats.poscar import read_poscar
from gnnzoo.formats.pymatgen_json import read_json
from gnnzoo.formats.sdf import read_sdf
from gnnzoo.formats.xyz import read_xyz
from gnnzoo.structures.material import Entry, Material

_FORMATS = {
    **dict.fromkeys(("cif", "mcif"), "cif"),
    **dict.fromkeys(("vasp", "poscar", "contcar"), "poscar"),
    **dict.fromkeys(("xyz", "extxyz"), "xyz"),
    **dict.fromkeys(("sdf", "mol"), "sdf"),
    "db": "db",
    "json": "json",
}
# Files that are named after a POSCAR without being one.
_NEVER_POSCAR = re.compile(
    r"\.(py|sh|ipynb|csv|tsv|xlsx|log|png|jpe?g|svg|pdf|vesta|xsf|ya?ml|zip|tar|tgz|xz|bz2)$"
)
_NOT_STRUCTURES = ("atom_init.json", "thumbs.db")


def format_of(path: Path) -> str | None:
    """`cif`, `poscar`, `xyz`, `sdf`, `db` or `json`; None for a name that suggests none of them."""
    name = path.name.lower().removesuffix(".gz").removesuffix(".txt")
    if "." in name and (known := _FORMATS.get(name.rpartition(".")[2])):
        return known
    is_poscar = ("poscar" in name or "contcar" in name) and not _NEVER_POSCAR.search(name)
    return "poscar" if is_poscar else None


def is_structure_file(path: str | Path) -> bool:
    path = Path(path)
    return format_of(path) is not None and path.name.lower() not in _NOT_STRUCTURES


def find_structure_files(inputs: Iterable[str | Path]) -> Iterator[Path]:
    """The files that `inputs` stand for, in order. Folders and patterns are expanded.

    Anything else passes through, so that a mistyped path costs one row and not the run.
    """
    for given in inputs:
        path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises for ~nobody)
        if os.path.isdir(path):  # noqa: PTH112 (Path's raises for a name that is too long)
            found, complaint = _walk(path, set()), f"the folder {given} holds no structure file"
        elif _is_pattern(str(path)):
            found, complaint = _matches(str(path)), f"no structure file matches {given}"
        else:
            yield path
            continue
        if (first := next(found, None)) is None:
            raise GnnzooError(f"{complaint} (CIF, POSCAR, XYZ, SDF, ASE database or JSON)")
        yield first
        yield from found


def _is_pattern(text: str) -> bool:
    literal = os.path.lexists(text) or os.path.lexists(text.rpartition("@")[0])
    return not literal and bool(re.search(r"[*?]|\[.+\]", text))


def _matches(pattern: str) -> Iterator[Path]:
    seen: set[Path] = set()  # `**` matches a folder and also the files in it
    for name in sorted(glob.glob(pattern, recursive=True), key=_natural):  # noqa: PTH207
        path = Path(name)
        for file in _walk(path, set()) if path.is_dir() else filter(is_structure_file, [path]):
            if file not in seen:
                seen.add(file)
                yield file


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in visited:  # links can form a loop
        return
    visited.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: _natural(entry.name))
    except OSError as error:
        raise GnnzooError(f"cannot list the folder {folder}: {error.strerror}") from None
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, visited)
        elif is_structure_file(entry.name):
            yield folder / entry.name


def _natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `2.cif` before `10.cif`."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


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
