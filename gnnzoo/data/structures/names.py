"""Which files hold structures, going by their names."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gnnzoo.errors import GnnzooError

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
