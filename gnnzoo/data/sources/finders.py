"""From a table's cell to the structures that it could name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gnnzoo.data.sources.atom_table import ATOM_COLUMNS, is_atom_table, molecules_of
from gnnzoo.data.sources.formulas import elements_in
from gnnzoo.data.sources.source import stored_columns
from gnnzoo.data.structures.material import Entry
from gnnzoo.data.structures.names import is_structure_file
from gnnzoo.data.structures.reading import find_structure_files, read_entries
from gnnzoo.data.tables.cells import cell_text, composed
from gnnzoo.data.tables.reading import is_table_file, read_table
from gnnzoo.errors import GnnzooError

ID_NAMES = ("id", "material_id", "mpid", "jid", "name")
_SUFFIX = re.compile(
    r"(\.(m?cif|vasp|poscar|contcar|(ext)?xyz|sdf|mol|json|db))?(\.txt)?(\.gz)?$", re.I
)
_VASP_NAME = re.compile(r"^(poscar|contcar)[._-]|[/._-](poscar|contcar)$", re.I)


class FileLink(NamedTuple):
    id: str
    path: str


Link = FileLink | Entry  # a file still to be read, or the finished entry
Finder = Callable[[str], Sequence[Link]]


def split_frame(cell: str) -> tuple[str, str]:
    """A path with forward slashes, and its `@index` if it has one."""
    name = re.sub(r"@\d+$", "", cell)
    return name.replace("\\", "/"), cell[len(name) :]


def folder_finder(folder: Path, home: Path) -> Finder:
    """A cell is a path, a file's name with or without its ending, or a VASP run's folder."""
    try:
        files = [str(path) for path in find_structure_files([folder])]
    except GnnzooError:
        files = []  # the rows may still hold paths that lead elsewhere
    exact, by_name, any_case = (defaultdict[str, list[str]](list) for _ in range(3))
    for file in files:
        relative = composed(Path(os.path.relpath(file, folder)).as_posix())
        name = relative.rpartition("/")[2]
        stems = [_stem(relative), _stem(name)]
        keys = {relative, name, *stems, *(_VASP_NAME.sub("", stem) for stem in stems)}
        for key in {relative, stems[0]}:
            exact[key].append(file)
        for key in keys:
            by_name[key].append(file)
        for key in {key.casefold() for key in keys}:
            any_case[key].append(file)

    def as_path(name: str) -> list[str]:
        # A path from the table's own folder must not lead out of the one that was asked for.
        from_home = Path(os.path.normpath(home.absolute() / name))
        inside = from_home.is_relative_to(os.path.normpath(folder.absolute()))
        paths = [folder / name, *([home / name] if inside else [])]
        return [str(path) for path in paths if os.path.isfile(path)][:1]  # noqa: PTH113

    def find(cell: str) -> list[FileLink]:
        name, frame = split_frame(cell)
        decomposed = unicodedata.normalize("NFD", name)
        matches = (
            exact.get(name)
            or (as_path(name) or as_path(decomposed) if is_structure_file(name) else [])
            or by_name.get(name)
            or [file for file in any_case.get(name.casefold(), []) if _same_compound(name, file)]
        )
        return [FileLink(match + frame, match + frame) for match in matches]

    return find


def file_finder(path: Path) -> Finder:
    """A cell is an id that is stored with a structure, or `name@index`."""
    if not is_table_file(path):
        entries = list(read_entries(path))
        if len(entries) == 1 and entries[0].problem:
            raise GnnzooError(f"{path}: {entries[0].problem}")
    elif is_atom_table(table := read_table(path)):
        entries = molecules_of(table)
    else:
        raise GnnzooError(f"{path}: a table of atoms needs the columns {', '.join(ATOM_COLUMNS)}")
    by_key: dict[str, dict[int, Entry]] = defaultdict(dict)
    for index, entry in enumerate(entries):
        for key in (entry.id, f"{path.name}@{index}"):
            by_key[composed(key)][index] = entry
    for name, cells in stored_columns(entries).items():
        for index, cell in enumerate(cells if name.casefold() in ID_NAMES else ()):
            by_key[cell_text(cell)][index] = entries[index]
    return lambda cell: list(by_key.get(cell, {}).values()) if cell else []


def _stem(name: str) -> str:
    return _SUFFIX.sub("", name, count=1)


def _same_compound(cell: str, file: str) -> bool:
    """Letter case does matter between CO and Co."""
    asked = elements_in(_stem(Path(cell).name))
    parts = (elements_in(_VASP_NAME.sub("", _stem(part))) for part in Path(file).parts[-2:])
    found = [elements for elements in parts if elements]
    return not asked or not found or asked in found
