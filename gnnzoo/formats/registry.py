"""The table of structure formats: how each one's files are named, and which reader takes them.

To add a format, write a reader in a file of its own (`sdf.py` is a short one), and add a line to
`FORMATS`. Every command, the search of folders and the messages then know it.

A reader takes a path. It only finds where each structure is, and yields a `Parser` for it: a
function without arguments that returns the checked `Material`, or raises a `StructureError`. So a
fault in one structure leaves the others readable, and those before `path@index` are never parsed.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from gnnzoo.formats.ase_db import read_ase_db
from gnnzoo.formats.cif import read_cif
from gnnzoo.formats.poscar import read_poscar
from gnnzoo.formats.pymatgen_json import read_pymatgen_json
from gnnzoo.formats.sdf import read_sdf
from gnnzoo.formats.xyz import read_xyz
from gnnzoo.structures.material import Material

Parser = Callable[[], Material]


class Format(NamedTuple):
    """A format of structure file. Names match in any letter case, and may end in .txt or .gz."""

    title: str  # for messages
    read: Callable[[Path], Iterator[Parser]]
    suffixes: tuple[str, ...]
    words: tuple[str, ...] = ()  # anywhere in a name that has none of the formats' suffixes


FORMATS = {
    "cif": Format("CIF", read_cif, (".cif", ".mcif")),
    "poscar": Format(
        "POSCAR", read_poscar, (".vasp", ".poscar", ".contcar"), ("POSCAR", "CONTCAR")
    ),
    "xyz": Format("XYZ", read_xyz, (".xyz", ".extxyz")),
    "sdf": Format("SDF", read_sdf, (".sdf", ".mol")),
    "db": Format("ASE database", read_ase_db, (".db",)),
    "json": Format("JSON", read_pymatgen_json, (".json",)),
}

# Files that are named after a structure without being one, such as POSCAR.png.
_OTHER_SUFFIX = re.compile(
    r"\.(py|sh|ipynb|csv|tsv|xlsx|log|png|jpe?g|svg|pdf|vesta|xsf|ya?ml|zip|tar|tgz|xz|bz2)$"
)
_NOT_STRUCTURES = ("atom_init.json", "thumbs.db")


def format_of(path: Path) -> str | None:
    """Return the key in `FORMATS` that a file's name suggests, or None."""
    name = _bare_name(path.name)
    for key, known in FORMATS.items():
        if name.endswith(known.suffixes):
            return key
    for key, known in FORMATS.items():
        if any(word.lower() in name for word in known.words) and not _OTHER_SUFFIX.search(name):
            return key
    return None


def is_structure_file(path: str | Path) -> bool:
    """Return whether a file's name says that it holds structures."""
    path = Path(path)
    return format_of(path) is not None and path.name.lower() not in _NOT_STRUCTURES


def has_structure_suffix(name: str) -> bool:
    """Return whether `name` ends like a structure file, as `a.cif` and `a.xyz.gz` do."""
    name = _bare_name(name)
    return any(name.endswith(known.suffixes) for known in FORMATS.values())


def _bare_name(name: str) -> str:
    # Browsers and editors add .txt.
    return name.lower().removesuffix(".gz").removesuffix(".txt")
