"""Tell a file's format from its name or its content.

To add a format, write a reader in a file of its own (`sdf.py` is a short one), and add a line to
`FORMATS`, or to `PROGRAM_FORMATS` in `programs/table.py`. Every command and the search of folders
then know it.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from gnnzoo.formats.ase_db import read_ase_db
from gnnzoo.formats.cif import read_cif
from gnnzoo.formats.format import Format
from gnnzoo.formats.json_records import read_json
from gnnzoo.formats.poscar import read_poscar
from gnnzoo.formats.programs.table import PROGRAM_FORMATS
from gnnzoo.formats.sdf import read_sdf
from gnnzoo.formats.text import read_start
from gnnzoo.formats.xyz import read_xyz

# The formats in which structures are exchanged. Their names alone tell them.
FORMATS = {
    "cif": Format("CIF", read_cif, (".cif", ".mcif")),
    "poscar": Format(
        "POSCAR",
        read_poscar,
        (".vasp", ".poscar", ".contcar"),
        ("POSCAR", "CONTCAR"),
        program="vasp",
    ),
    "xyz": Format("XYZ", read_xyz, (".xyz", ".extxyz")),
    "sdf": Format("SDF", read_sdf, (".sdf", ".mol")),
    "db": Format("ASE database", read_ase_db, (".db",)),
    "json": Format("JSON", read_json, (".json",)),
}

# Files that are named after a structure without being one, such as POSCAR.png.
_OTHER_SUFFIX = re.compile(
    r"\.(py|sh|ipynb|csv|tsv|xlsx|log|png|jpe?g|svg|pdf|vesta|ya?ml|zip|tar|tgz)$"
)
_NOT_STRUCTURES = ("atom_init.json", "atom_dict.json", "thumbs.db")
# Names that programs give to structure files and to other files alike.
_VAGUE_SUFFIXES = (
    *(".out", ".log", ".txt", ".in", ".inp", ".xml", ".md", ".dat", ".data", ".dump", ".lmp"),
    *(".abi", ".abo", ".arc", ".car", ".cfg", ".com", ".hsd", ".restart", ".sys", ".xsd"),
)
_VAGUE_NAME = re.compile(r"(dump|data|log|out)([._].*)?|coord|gradient|inp|config|revcon|history")
# Browsers and editors add .txt.
_WRAPPING = re.compile(r"(\.txt)?(\.(gz|bz2|xz))?$", re.I)


def get_format(key: str) -> Format:
    """Return the format of a key that `format_of` or `detect_format` gave."""
    return FORMATS.get(key) or PROGRAM_FORMATS[key]


def format_of(path: Path) -> str | None:
    """Return the key of the format that a file's name suggests, or None."""
    name = bare_name(path.name)
    for key, known in _all_formats():
        if name.endswith(known.suffixes):
            return key
    for key, known in _all_formats():
        if any(word.lower() in name for word in known.words) and not _OTHER_SUFFIX.search(name):
            return key
    return None


def format_by_content(path: Path) -> str | None:
    """Return the key of the first format whose signature the start of the file has, or None."""
    start = read_start(path)
    for key, known in PROGRAM_FORMATS.items():
        if known.signature and re.search(known.signature, start, re.M):
            return key
    return None


def detect_format(path: Path) -> str | None:
    """Return the key of a file's format, by its name or else by its content, or None.

    Failing both, the suffix may be ASE's name of the format, as in `a.prismatic`.
    """
    suffix = bare_name(path.name).rpartition(".")[2]
    return (
        format_of(path)
        or format_by_content(path)
        or (suffix if suffix in PROGRAM_FORMATS else None)
    )


def is_structure_file(path: str | Path) -> bool:
    """Return whether a file's name says that it holds structures."""
    path = Path(path)
    return format_of(path) is not None and path.name.lower() not in _NOT_STRUCTURES


def has_structure_suffix(name: str) -> bool:
    """Return whether `name` ends like a structure file, as `a.cif` and `a.xyz.gz` do."""
    name = bare_name(name)
    return any(name.endswith(known.suffixes) for _, known in _all_formats())


def has_vague_name(name: str) -> bool:
    """Return whether a name, such as `si.out`, may be that of a structure file or of any other."""
    bare = bare_name(name)
    return not bare.startswith("readme") and (
        bare.endswith(_VAGUE_SUFFIXES)
        or name.lower().endswith(".txt")
        or bool(_VAGUE_NAME.fullmatch(bare) and not _OTHER_SUFFIX.search(bare))
    )


def bare_name(name: str) -> str:
    """Return a file's name in lower case, without an added .txt or the suffix of compression."""
    return _WRAPPING.sub("", name, count=1).lower()


def without_suffixes(name: str) -> str:
    """Return `NaCl` for `NaCl.cif.gz` and `NaCl.out`. A name such as `Fe0.5Ni0.5` stays whole."""
    name = _WRAPPING.sub("", name, count=1)
    has_suffix = has_structure_suffix(name) or name.lower().endswith(_VAGUE_SUFFIXES)
    return name.rpartition(".")[0] if has_suffix else name


def _all_formats() -> Iterator[tuple[str, Format]]:
    yield from FORMATS.items()
    yield from PROGRAM_FORMATS.items()
