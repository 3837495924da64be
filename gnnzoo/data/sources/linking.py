"""Find the structure that each row of a table names."""

import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gnnzoo.data import champs
from gnnzoo.data.entries import entry_of_file, property_columns
from gnnzoo.elements import ATOMIC_NUMBERS
from gnnzoo.errors import GnnzooError, option
from gnnzoo.files import PathLike
from gnnzoo.formats.folders import format_in_folder, possible_structure_files
from gnnzoo.formats.paths import read_entries, read_frames
from gnnzoo.formats.registry import (
    FORMATS,
    format_of,
    get_format,
    has_vague_name,
    is_structure_file,
    without_suffixes,
)
from gnnzoo.progress import counted, log
from gnnzoo.structures.material import Entry
from gnnzoo.tables.cells import cell_text, to_nfc
from gnnzoo.tables.header import ID_NAME
from gnnzoo.tables.reading import is_table_file, read_table
from gnnzoo.tables.table import Table

SAMPLE_ROWS = 200  # that decide which column names the structures
ID_NAMES = ("id", "material_id", "mpid", "jid", "structure_id", "name")
_VASP_FILE = "(poscar|contcar|outcar|vasprun)"
_VASP_NAME = re.compile(rf"^{_VASP_FILE}[._-]|[/._-]{_VASP_FILE}$", re.I)


class NoStructuresError(GnnzooError):
    """No column of a table names a structure that can be found."""


class FileLink(NamedTuple):
    """A row's id, and the file that holds its structure."""

    id: str
    path: str


Link = FileLink | Entry  # a file still to be read, or the finished entry
Finder = Callable[[str], Sequence[Link]]  # from a cell to every structure that it could name


def read_links(links: Iterable[Link]) -> list[Entry]:
    """Return each link's entry, reading those that are files."""
    return [link if isinstance(link, Entry) else entry_of_file(*link) for link in links]


def link_rows(
    table: Table,
    home: Path,
    structures: PathLike | None,
    id_column: str | None,
    skip: Collection[str] = (),
) -> tuple[str, list[Link]]:
    """Return the column that names the structures, and each row's link.

    They are sought in `structures`, or else in `home`, the table's folder. Without an `id_column`,
    any column but those of `skip` may be the one.
    """
    champs.refuse_misnamed_pairs(table, skip)
    place = Path(structures or home)
    if not place.exists():
        raise GnnzooError(f"{structures}: no such file or folder, for {option('structures')}")
    find = _folder_finder(place, home) if place.is_dir() else _file_finder(place)
    column = table.find(id_column) if id_column else _naming_column(table, find, skip, place)
    links: list[Link] = []
    for cell in table.text(column):
        found = find(cell) if cell else []
        if len(found) == 1:
            (only,) = found
            links.append(
                replace(only, id=cell) if isinstance(only, Entry) else only._replace(id=cell)
            )
        elif found:
            problem = f"it could be {found[0].id} or {found[1].id}; write the one that is meant"
            links.append(Entry(cell, None, problem))
        else:
            problem = f"no structure of this name is in {place}" if cell else f"{column} is empty"
            links.append(Entry(cell, None, problem))
    return column, _with_frames_read(links)


def _with_frames_read(links: list[Link]) -> list[Link]:
    """Return the links, with those to frames as entries. Each alone would read its file again."""
    rows: dict[str, dict[int, int]] = defaultdict(dict)  # by file: the frame of each row
    for row, link in enumerate(links):
        if isinstance(link, FileLink) and (frame := _split_frame(link.path)[1]):
            rows[link.path.removesuffix(frame)][row] = int(frame[1:])
    for file, frames in rows.items():
        entries = read_frames(file, set(frames.values()))
        missing = Entry("", None, "it has no such structure; they are counted from 0")
        for row, index in frames.items():
            entry = entries.get(index, missing)
            problem = entry.problem and f"{file}@{index}: {entry.problem}"
            links[row] = replace(entry, id=links[row].id, problem=problem)
    return links


def names_structures(path: Path) -> bool:
    """Return whether a file is a table with a column that names structures in its own folder."""
    try:
        table = read_table(path)
    except GnnzooError:
        return False
    find = _folder_finder(path.parent, path.parent)
    columns = _candidate_columns(table, ())
    return any(find(cell) for cells in columns.values() for cell in cells if cell)


def compare_formulas(table: Table, entries: Sequence[Entry]) -> None:
    """Warn of structures whose elements are not those of the table's column `formula`.

    It is no error, since a name such as YBCO also reads as a formula.
    """
    if not table.has("formula"):
        return
    differing = [
        f"{entry.id} is {entry.formula}, not {text}"
        for entry, text in zip(entries, table.text("formula"), strict=True)
        if entry.material and _elements_in(text) not in (set(), set(entry.material.composition))
    ]
    if differing:
        log.warning(
            "%s: the row's formula has other elements than %s: %s",
            *(table.source, counted(len(differing), "structure"), "; ".join(differing[:5])),
        )


def _naming_column(table: Table, find: Finder, skip: Collection[str], place: Path) -> str:
    """Return the column whose cells find the most structures."""
    candidates = _candidate_columns(table, skip).items()
    found = {c: [[link.id for link in find(cell)] for cell in cells] for c, cells in candidates}
    hits = {column: sum(map(bool, rows)) for column, rows in found.items()}
    if not any(hits.values()):
        raise NoStructuresError(
            f"{table.source}: no column names a structure in {place}; give the folder that holds "
            f"them with {option('structures')}, and the column, if it holds plain numbers, with "
            f"{option('id_column')}"
        )
    best = max(hits, key=hits.__getitem__)
    for other in hits:
        disagree = any(a and b and a != b for a, b in zip(found[best], found[other], strict=True))
        if disagree and 2 * hits[other] > hits[best]:
            raise GnnzooError(
                f"{table.source}: the columns {best!r} and {other!r} both name structures, "
                f"but different ones; choose with {option('id_column')}"
            )
    return best


def _candidate_columns(table: Table, skip: Collection[str]) -> dict[str, list[str]]:
    """Return a sample of the cells of each column that may name the structures."""
    step = max(1, len(table.lines) // SAMPLE_ROWS)
    samples = {
        column: list(map(cell_text, cells[::step]))
        for column, cells in table.columns.items()
        if column not in skip
    }
    # File names settle it, found or not: falling back on another column could pair up wrongly.
    return {column: cells for column, cells in samples.items() if are_file_names(cells)} or {
        column: cells
        for column, cells in samples.items()
        if ID_NAME.fullmatch(column) or _could_be_ids(table.text(column))
    }


def are_file_names(cells: list[str]) -> bool:
    """Return whether most of a column's cells are the names of structure files."""
    names = [_split_frame(cell)[0] for cell in cells if cell]
    return 2 * sum(map(is_structure_file, names)) > len(names)


def _could_be_ids(cells: list[str]) -> bool:
    """Return False for row numbers, counts or classes, which match 1.cif and 2.cif by chance."""
    return not all(re.fullmatch(r"|0|[1-9]\d{0,5}", cell) for cell in cells)


def _split_frame(cell: str) -> tuple[str, str]:
    """Return a cell's path with forward slashes, and its `@index` if it has one."""
    name = re.sub(r"@\d{1,18}$", "", cell)
    return name.replace("\\", "/"), cell[len(name) :]


def _folder_finder(folder: Path, home: Path) -> Finder:
    """Return a finder by path, by file name with or without its ending, or by a VASP folder."""
    try:
        files = [str(path) for path in possible_structure_files(folder)]
    except GnnzooError:
        files = []  # the rows may still hold paths that lead elsewhere
    exact, by_name, any_case = (defaultdict[str, list[str]](list) for _ in range(3))
    for file in files:
        relative = to_nfc(Path(os.path.relpath(file, folder)).as_posix())
        name = relative.rpartition("/")[2]
        stems = [without_suffixes(relative), without_suffixes(name)]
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
        name, frame = _split_frame(cell)
        decomposed = unicodedata.normalize("NFD", name)
        may_be_path = is_structure_file(name) or has_vague_name(name)
        matches = (
            _best(exact.get(name, []))
            or _best(as_path(name) or as_path(decomposed) if may_be_path else [])
            or _best(by_name.get(name, []))
            or _best([x for x in any_case.get(name.casefold(), []) if _same_compound(name, x)])
        )
        return [FileLink(match + frame, match + frame) for match in matches]

    return find


def _best(files: list[str]) -> list[str]:
    """Return the structure files that a name means, among the `files` that it matches.

    So `run7` is its CONTCAR rather than its vasprun.xml, and `si` is si.out rather than si.in.
    """
    if exchanged := [file for file in files if format_of(Path(file)) in FORMATS]:
        return exchanged
    keys = {file: key for file in files if (key := format_in_folder(Path(file)))}
    ranks = {file: get_format(key).output_rank or math.inf for file, key in keys.items()}
    return [file for file, rank in ranks.items() if rank == min(ranks.values())]


def _file_finder(path: Path) -> Finder:
    """Return a finder among one file's structures, by their stored ids or by `name@index`."""
    if not is_table_file(path):
        entries = list(read_entries(path))
        if len(entries) == 1 and entries[0].problem:
            raise GnnzooError(f"{path}: {entries[0].problem}")
    elif champs.is_atom_table(table := read_table(path)):
        entries = champs.molecules_of(table)
    else:
        needed = ", ".join(champs.ATOM_COLUMNS)
        raise GnnzooError(f"{path}: a table of atoms needs the columns {needed}")
    by_key: dict[str, dict[int, Entry]] = defaultdict(dict)
    for index, entry in enumerate(entries):
        for key in (entry.id, f"{path.name}@{index}"):
            by_key[to_nfc(key)][index] = entry
    for name, cells in property_columns(entries).items():
        for index, cell in enumerate(cells if name.casefold() in ID_NAMES else ()):
            by_key[cell_text(cell)][index] = entries[index]
    return lambda cell: list(by_key.get(cell, {}).values()) if cell else []


def _same_compound(cell: str, file: str) -> bool:
    """Return whether names that differ in letter case are one compound; CO and Co are not."""
    asked = _elements_in(without_suffixes(Path(cell).name))
    stems = map(without_suffixes, Path(file).parts[-2:])
    parts = (_elements_in(_VASP_NAME.sub("", stem)) for stem in stems)
    found = [elements for elements in parts if elements]
    return not asked or not found or asked in found


def _elements_in(text: str) -> set[int]:
    """Return the atomic numbers that a formula names; none if the text is anything else."""
    if not re.fullmatch(r"([A-Z][a-z]?|[\d.() ])+", text):
        return set()
    symbols = re.findall(r"[A-Z][a-z]?", text)
    known = all(symbol in ATOMIC_NUMBERS for symbol in symbols)
    return {ATOMIC_NUMBERS[symbol] for symbol in symbols} if known else set()
