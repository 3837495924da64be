"""Tell what kind of data set the user gave, and read it."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from gnnzoo.data.json_table import is_json_table, read_json_table
from gnnzoo.data.sources.linking import ID_NAMES, link_rows, read_links
from gnnzoo.data.sources.matminer_sets import matminer_file, matminer_sets
from gnnzoo.data.sources.source import Source, entry_of_file, entry_of_object, stored_columns
from gnnzoo.data.structures.material import Entry, Material
from gnnzoo.data.structures.names import is_structure_file
from gnnzoo.data.structures.reading import read_entries
from gnnzoo.data.tables.reading import is_table_file, read_table
from gnnzoo.data.tables.table import Table
from gnnzoo.errors import GnnzooError
from gnnzoo.parallel import map_in_order
from gnnzoo.progress import progress_bar

FILES_PER_CHUNK = 128


def read_source(
    data: Any,
    structures: str | os.PathLike[str] | None = None,
    id_column: str | None = None,
    label_columns: Collection[str] = (),
    workers: int = 1,
) -> Source:
    """`data` is a path, a matminer name, a DataFrame, a dict of columns or a list."""
    folder = Path(structures) if structures else None
    if isinstance(data, str | os.PathLike):
        path = _file_of(data)
        name = Path(data).resolve().name.partition(".")[0]
        if is_table_file(path):
            table = read_table(path)
            source = _linked(name, table, path.parent, folder, id_column, label_columns, workers)
            return replace(source, place="line")
        if folder:
            raise GnnzooError(f"{path} holds its own structures, so --structures has no use")
        if is_json_table(path):
            stored = read_json_table(path)
            table = _table(str(path), stored.columns)
            return replace(_embedded(name, table, id_column), provenance=stored.source)
        return _self_labelled(name, str(path), list(read_entries(path)), id_column)

    if hasattr(data, "items"):
        table = _table("the table", {str(name): list(cells) for name, cells in data.items()})
        if _structure_columns(table):
            return _embedded("table", table, id_column)
        return _linked("table", table, Path(), folder, id_column, label_columns, workers)
    if not isinstance(data, Iterable):
        raise GnnzooError(f"cannot read data of type {type(data).__name__}")
    entries = [
        entry_of_file(str(item), str(item))
        if isinstance(item, str | os.PathLike)
        else entry_of_object(str(row), item)
        for row, item in enumerate(data)
    ]
    return _self_labelled("structures", "the list", entries, id_column)


def _file_of(data: str | os.PathLike[str]) -> Path:
    path = Path(data)
    if path.is_dir():
        tables = [f for f in sorted(path.iterdir()) if is_table_file(f) and f.name[0] not in ".~"]
        tables = [table for table in tables if table.name.lower() == "id_prop.csv"] or tables
        if len(tables) != 1:
            raise GnnzooError(
                f"the folder {path} has no id_prop.csv; name your table of labels, and give the "
                "folder with --structures"
            )
        return tables[0]
    if not path.exists():
        if str(data) in (known := matminer_sets()):
            return matminer_file(str(data))
        hint = "".join(f"; did you mean {name}?" for name in get_close_matches(str(data), known, 1))
        raise GnnzooError(f"{data}: no such file, folder or matminer data set{hint}")
    if not (is_table_file(path) or is_structure_file(path)):
        raise GnnzooError(f"{path}: expected CSV, TSV, xlsx, JSON, extended XYZ or an ASE database")
    return path


def _table(source: str, columns: Mapping[str, list[Any]]) -> Table:
    sizes = {name: len(cells) for name, cells in columns.items()}
    if len(set(sizes.values())) != 1:
        raise GnnzooError(f"{source}: its columns must be equally long, not {sizes}")
    return Table(source, dict(columns), list(range(max(sizes.values()))))


def _linked(
    name: str,
    table: Table,
    home: Path,
    structures: Path | None,
    id_column: str | None,
    label_columns: Collection[str],
    workers: int,
) -> Source:
    """Rows that name their structures."""
    skip = [table.find(column) for column in label_columns if table.has(column)]
    column, links = link_rows(table, home, structures, id_column, skip)
    chunks = [links[i : i + FILES_PER_CHUNK] for i in range(0, len(links), FILES_PER_CHUNK)]
    entries = []
    with progress_bar("Reading structures", len(links)) as advance:
        for chunk in map_in_order(read_links, chunks, min(workers, len(chunks) // 4)):
            entries += chunk
            advance(len(chunk))
    # A label that the table lacks may be stored with the structures, as per-atom values are.
    stored = Table("", stored_columns(entries), table.lines)
    wanted = [stored.find(c) for c in label_columns if stored.has(c) and not table.has(c)]
    columns = _without(table, [column]).columns | {key: stored.columns[key] for key in wanted}
    return Source(name, entries, replace(table, columns=columns))


def _embedded(name: str, table: Table, id_column: str | None) -> Source:
    """Rows that hold their structures."""
    holders = _structure_columns(table)
    final = [column for column in holders if column.lower() in ("structure", "final_structure")]
    if len(final or holders) != 1:
        raise GnnzooError(
            f"{table.source}: expected one column of structures, or one named 'structure', "
            f"but found {holders}"
        )
    ids, used = _ids(table, id_column, map(str, table.lines))
    cells = table.columns[(final or holders)[0]]
    entries = [entry_of_object(*pair) for pair in zip(ids, cells, strict=True)]
    return Source(name, entries, _without(table, [*holders, *used]))


def _self_labelled(name: str, source: str, entries: list[Entry], id_column: str | None) -> Source:
    """Structures that carry their own labels."""
    if not any(entry.material for entry in entries):
        raise GnnzooError(f"{source}: {entries[0].problem if entries else 'it is empty'}")
    table = Table(source, stored_columns(entries), list(range(len(entries))))
    ids, used = _ids(table, id_column, (entry.id for entry in entries))
    entries = [replace(entry, id=key) for entry, key in zip(entries, ids, strict=True)]
    return Source(name, entries, _without(table, used), "structure")


def _ids(table: Table, column: str | None, fallback: Iterable[str]) -> tuple[list[str], list[str]]:
    """Each row's id, and the column that gave them, if one did."""
    column = column or next((name for name in ID_NAMES[:5] if table.has(name)), None)
    if column is None:
        return list(fallback), []
    pairs = zip(table.text(column), fallback, strict=True)
    return [text or default for text, default in pairs], [table.find(column)]


def _structure_columns(table: Table) -> list[str]:
    def is_structure(cell: Any) -> bool:
        in_memory = hasattr(cell, "cart_coords") or hasattr(cell, "get_positions")
        return (
            in_memory or isinstance(cell, Material) or (isinstance(cell, dict) and "sites" in cell)
        )

    return [name for name, cells in table.columns.items() if any(map(is_structure, cells[:100]))]


def _without(table: Table, columns: Collection[str]) -> Table:
    return replace(table, columns={k: v for k, v in table.columns.items() if k not in columns})
