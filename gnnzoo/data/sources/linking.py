"""Find the structure that each row of a table names."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from gnnzoo.data.sources.finders import Finder, Link, file_finder, folder_finder, split_frame
from gnnzoo.data.sources.source import entry_of_file
from gnnzoo.data.structures.material import Entry
from gnnzoo.data.structures.names import is_structure_file
from gnnzoo.data.tables.cells import cell_text
from gnnzoo.data.tables.header import ID_NAME
from gnnzoo.data.tables.table import Table
from gnnzoo.errors import GnnzooError
from gnnzoo.progress import log

SAMPLE = 200  # rows that decide which column names the structures


def read_links(links: Iterable[Link]) -> list[Entry]:
    return [link if isinstance(link, Entry) else entry_of_file(*link) for link in links]


def link_rows(
    table: Table, home: Path, structures: Path | None, id_column: str | None, skip: Collection[str]
) -> tuple[str, list[Link]]:
    """The column that names structures, and each row's link. `home` is the table's folder."""
    if structures and not structures.exists():
        raise GnnzooError(f"--structures {structures}: no such file or folder")
    place = structures or home
    find = folder_finder(place, home) if place.is_dir() else file_finder(place)
    column = table.find(id_column) if id_column else _naming_column(table, find, skip, place)
    log.info("%s: the column %r names the structures", table.source, column)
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
    return column, links


def _naming_column(table: Table, find: Finder, skip: Collection[str], place: Path) -> str:
    step = max(1, len(table.lines) // SAMPLE)
    samples = {
        column: list(map(cell_text, cells[::step]))
        for column, cells in table.columns.items()
        if column not in skip
    }
    # File names settle it, found or not: falling back on another column could pair up wrongly.
    candidates = [column for column, cells in samples.items() if _are_file_names(cells)] or [
        column
        for column in samples
        if ID_NAME.fullmatch(column) or _could_be_ids(table.text(column))
    ]
    found = {c: [[link.id for link in find(cell)] for cell in samples[c]] for c in candidates}
    hits = {column: sum(map(bool, rows)) for column, rows in found.items()}
    if not any(hits.values()):
        raise GnnzooError(
            f"{table.source}: no column names a structure in {place}. Give the folder that holds "
            "them with --structures, and the column, if it holds plain numbers, with --id-column"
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


def _are_file_names(cells: list[str]) -> bool:
    names = [split_frame(cell)[0] for cell in cells if cell]
    return 2 * sum(map(is_structure_file, names)) > len(names)


def _could_be_ids(cells: list[str]) -> bool:
    """Not row numbers, counts or classes, which would match files named 1, 2, 3 by chance."""
    return not all(re.fullmatch(r"|0|[1-9]\d{0,5}", cell) for cell in cells)
