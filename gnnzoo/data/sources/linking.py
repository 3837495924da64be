"""Find the structure that each row of a table names."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gnnzoo.data.sources.source import entry_of_file, stored_columns
from gnnzoo.data.structures.material import Entry
from gnnzoo.data.structures.names import is_structure_file
from gnnzoo.data.structures.reading import find_structure_files, read_entries
from gnnzoo.data.tables.cells import cell_text
from gnnzoo.data.tables.table import Table
from gnnzoo.errors import GnnzooError

ID_NAMES = ("id", "material_id", "mpid", "jid", "name", "label", "unique_id")
SAMPLE = 200  # rows that decide which column names the structures
_SUFFIX = re.compile(r"(\.(m?cif|vasp|poscar|contcar|(ext)?xyz|json|db))?(\.txt)?(\.gz)?$", re.I)
_VASP_NAME = re.compile(r"^(poscar|contcar)[._-]|[/._-](poscar|contcar)$", re.I)


class FileLink(NamedTuple):
    id: str
    path: str


Link = FileLink | Entry  # a file still to be read, or the finished entry
Finder = Callable[[str], Sequence[Link]]  # from a cell to whatever it could mean


def read_links(links: Iterable[Link]) -> list[Entry]:
    return [link if isinstance(link, Entry) else entry_of_file(*link) for link in links]


def link_rows(
    table: Table, home: Path, structures: Path | None, id_column: str | None, skip: Collection[str]
) -> tuple[str, list[Link]]:
    """The column that names structures, and each row's link. `home` is the table's folder."""
    if structures and not structures.exists():
        raise GnnzooError(f"--structures {structures}: no such file or folder")
    place = structures or home
    find = _in_folder(place, home) if place.is_dir() else _in_file(place)
    column = table.find(id_column) if id_column else _naming_column(table, find, skip, place)
    links: list[Link] = []
    for cell in table.text(column):
        found = find(cell) if cell else []
        if len(found) == 1:
            only = found[0]
            links.append(
                replace(only, id=cell) if isinstance(only, Entry) else only._replace(id=cell)
            )
        elif found:
            links.append(Entry(cell, None, f"it could be {found[0].id} or {found[1].id}"))
        else:
            problem = f"no structure of this name is in {place}" if cell else f"{column} is empty"
            links.append(Entry(cell, None, problem))
    return column, links


def _naming_column(table: Table, find: Finder, skip: Collection[str], place: Path) -> str:
    step = max(1, len(table.lines) // SAMPLE)
    found = {
        column: [[link.id for link in find(cell_text(cell))] for cell in cells[::step]]
        for column, cells in table.columns.items()
        if column not in skip
    }
    hits = {column: sum(map(bool, rows)) for column, rows in found.items()}
    if not any(hits.values()):
        raise GnnzooError(
            f"{table.source}: no column names a structure in {place}; "
            "give the folder that holds them with --structures"
        )
    best = max(hits, key=hits.__getitem__)
    for other in hits:
        disagree = any(a and b and a != b for a, b in zip(found[best], found[other], strict=True))
        if disagree and 2 * hits[other] > hits[best]:
            raise GnnzooError(
                f"{table.source}: the columns {best!r} and {other!r} both name structures, "
                "but different ones; choose with --id-column"
            )
    return best


def _in_folder(folder: Path, home: Path) -> Finder:
    """A cell is a path, or a file's name with or without its ending, or a VASP run's folder."""
    try:
        files = [str(path) for path in find_structure_files([folder])]
    except GnnzooError:
        files = []  # the rows may still hold paths that lead elsewhere
    # From the most literal reading to the loosest; the first that matches decides.
    readings: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
    for file in files:
        relative = Path(os.path.relpath(file, folder)).as_posix()
        name = relative.rpartition("/")[2]
        stems = [_SUFFIX.sub("", text, count=1) for text in (relative, name)]
        keys = {relative, name, *stems, *(_VASP_NAME.sub("", stem) for stem in stems)}
        for key in {relative, stems[0]}:
            readings[0][key].append(file)
        for key in keys:
            readings[1][key].append(file)
        for key in {key.casefold() for key in keys}:
            readings[2][key].append(file)

    def find(cell: str) -> list[FileLink]:
        name, frame = re.fullmatch(r"(.*?)(@\d+)?", cell.replace("\\", "/"), re.S).groups("")  # type: ignore[union-attr]
        matches = readings[0].get(name)
        if not matches and is_structure_file(name):
            paths = (os.path.join(base, name) for base in (folder, home))  # noqa: PTH118
            matches = [path for path in paths if os.path.isfile(path)][:1]  # noqa: PTH113
        matches = matches or readings[1].get(name) or readings[2].get(name.casefold(), [])
        return [FileLink(match + frame, match + frame) for match in matches]

    return find


def _in_file(path: Path) -> Finder:
    """A cell is an id that is stored with a structure, or `name@index`."""
    entries = list(read_entries(path))
    if len(entries) == 1 and entries[0].problem:
        raise GnnzooError(f"{path}: {entries[0].problem}")
    by_key: dict[str, dict[int, Entry]] = defaultdict(dict)
    for index, entry in enumerate(entries):
        by_key[entry.id][index] = by_key[f"{path.name}@{index}"][index] = entry
    for name, cells in stored_columns(entries).items():
        for index, cell in enumerate(cells if name.casefold() in ID_NAMES else ()):
            by_key[cell_text(cell)][index] = entries[index]
    return lambda cell: list(by_key.get(cell, {}).values()) if cell else []
