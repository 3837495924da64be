"""Tell what kind of data set the user gave, and read it."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from gnnzoo.data.champs.pair_table import beside, is_pair_table, pair_source
from gnnzoo.data.download import matminer_file, matminer_sets
from gnnzoo.data.sources.linking import ID_NAMES, Link, compare_formulas, link_rows, read_links
from gnnzoo.data.sources.source import Source, entry_of_file, entry_of_object, stored_columns
from gnnzoo.errors import GnnzooError
from gnnzoo.formats.json_table import is_json_table, read_json_table
from gnnzoo.formats.paths import find_structure_files, is_structure_file, read_entries
from gnnzoo.parallel import map_in_order
from gnnzoo.progress import progress_bar
from gnnzoo.structures.material import Entry, Material
from gnnzoo.tables.reading import is_table_file, read_table
from gnnzoo.tables.table import Table

FILES_PER_CHUNK = 128


def read_source(
    data: Any,
    structures: str | os.PathLike[str] | None = None,
    id_column: str | None = None,
    label_columns: Collection[str] = (),
    workers: int = 1,
) -> Source:
    """`data` is a path, a matminer name, a DataFrame, a dict of columns or a list."""
    linker = Linker(Path(structures) if structures else None, id_column, label_columns, workers)
    if isinstance(data, str | os.PathLike):
        return _from_path(Path(data).resolve().name.partition(".")[0], _path_of(data), linker)
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        table = _table("the table", data.items())
        if _structure_columns(table):
            return _embedded("table", table, id_column, getattr(data, "index", table.lines))
        return linker.link("table", table, None)
    if not isinstance(data, Iterable):
        raise GnnzooError(f"cannot read data of type {type(data).__name__}")
    entries = [
        entry_of_file(str(item), str(item))
        if isinstance(item, str | os.PathLike)
        else entry_of_object(str(row), item)
        for row, item in enumerate(data)
    ]
    return _self_labelled("structures", "the list", entries, id_column)


@dataclass(frozen=True)
class Linker:
    """For tables whose rows name their structures."""

    structures: Path | None
    id_column: str | None
    label_columns: Collection[str] = ()
    workers: int = 1

    def link(self, name: str, table: Table, home: Path | None) -> Source:
        """`home` is the table's folder, if it came from a file."""
        if is_pair_table(table):
            return pair_source(name, table, home, self.id_column, partial(self._molecules, home))
        skip = [table.find(column) for column in self.label_columns if table.has(column)]
        column, links = link_rows(table, home or Path(), self.structures, self.id_column, skip)
        entries = self._read(links)
        compare_formulas(table, entries)
        # A label that the table lacks may be stored with the structures, as per-atom values are.
        stored = Table("", stored_columns(entries), table.lines)
        wanted = [stored.find(c) for c in self.label_columns if stored.has(c) and not table.has(c)]
        columns = _without(table, [column]).columns | {key: stored.columns[key] for key in wanted}
        return Source(name, entries, replace(table, columns=columns))

    def _molecules(self, home: Path | None, names: Table, column: str) -> list[Entry]:
        structures = self.structures or (home and beside(home, "structures"))
        return self._read(link_rows(names, home or Path(), structures, column, ())[1])

    def _read(self, links: list[Link]) -> list[Entry]:
        if all(isinstance(link, Entry) for link in links):
            return read_links(links)
        chunks = [links[i : i + FILES_PER_CHUNK] for i in range(0, len(links), FILES_PER_CHUNK)]
        entries = []
        with progress_bar("Reading structures", len(links)) as advance:
            for chunk in map_in_order(read_links, chunks, min(self.workers, len(chunks) // 4)):
                entries += chunk
                advance(len(chunk))
        return entries


def _path_of(data: str | os.PathLike[str]) -> Path:
    path = Path(data)
    if path.is_dir():
        tables = [f for f in sorted(path.iterdir()) if is_table_file(f) and f.name[0] not in ".~"]
        tables = [table for table in tables if table.name.lower() == "id_prop.csv"] or tables
        if len(tables) > 1:
            raise GnnzooError(
                f"the folder {path} holds several tables; name the one with the labels, and give "
                "the folder with --structures"
            )
        return tables[0] if tables else path
    if not path.exists():
        if str(data) in (known := matminer_sets()):
            return matminer_file(str(data))
        hint = "".join(f"; did you mean {name}?" for name in get_close_matches(str(data), known, 1))
        raise GnnzooError(f"{data}: no such file, folder or matminer data set{hint}")
    if not (is_table_file(path) or is_structure_file(path)):
        raise GnnzooError(f"{path}: expected CSV, TSV, xlsx, JSON, XYZ, SDF or an ASE database")
    return path


def _from_path(name: str, path: Path, linker: Linker) -> Source:
    if is_table_file(path):
        return replace(linker.link(name, read_table(path), path.parent), place="line")
    if linker.structures:
        raise GnnzooError(f"{path} holds its own structures, so --structures has no use")
    if is_json_table(path):
        stored = read_json_table(path)
        table = _table(str(path), stored.columns.items())
        source = _embedded(name, table, linker.id_column, stored.index or table.lines)
        return replace(source, provenance=stored.source)
    entries = [entry for file in find_structure_files([path]) for entry in read_entries(file)]
    return _self_labelled(name, str(path), entries, linker.id_column)


def _table(source: str, named_cells: Iterable[tuple[Any, Any]]) -> Table:
    columns: dict[str, list[Any]] = {}
    for name, cells in named_cells:
        if str(name) in columns:
            raise GnnzooError(f"{source}: two columns are named {name!r}")
        if isinstance(cells, str) or not (isinstance(cells, Sized) and isinstance(cells, Iterable)):
            raise GnnzooError(f"{source}: column {name!r} must be a list, with a cell for each row")
        columns[str(name)] = list(cells)
    sizes = {name: len(cells) for name, cells in columns.items()}
    if len(set(sizes.values())) != 1:
        raise GnnzooError(f"{source}: its columns must be equally long, not {sizes}")
    return Table(source, columns, list(range(max(sizes.values()))))


def _embedded(name: str, table: Table, id_column: str | None, index: Sequence[Any]) -> Source:
    """Rows that hold their structures."""
    holders = _structure_columns(table)
    final = [column for column in holders if column.lower() in ("structure", "final_structure")]
    if len(final or holders) != 1:
        raise GnnzooError(
            f"{table.source}: expected one column of structures, or one named 'structure', "
            f"but found {holders}"
        )
    ids, used = _ids(table, id_column, map(str, index))
    cells = table.columns[(final or holders)[0]]
    entries = [entry_of_object(*pair) for pair in zip(ids, cells, strict=True)]
    return Source(name, entries, _without(table, [*holders, *used]))


def _self_labelled(name: str, source: str, entries: list[Entry], id_column: str | None) -> Source:
    """Structures that carry their own labels."""
    if not any(entry.material for entry in entries):
        hint = ' (save a DataFrame with orient="split")' if ".json" in source else ""
        raise GnnzooError(f"{source}: {entries[0].problem if entries else 'it is empty'}{hint}")
    table = Table(source, stored_columns(entries), list(range(len(entries))))
    if not table.columns:
        raise GnnzooError(
            f"{source}: these structures carry no labels; give a table of them, which names each "
            "row's structure"
        )
    ids, used = _ids(table, id_column, (entry.id for entry in entries))
    entries = [replace(entry, id=key) for entry, key in zip(entries, ids, strict=True)]
    return Source(name, entries, _without(table, used), "structure")


def _ids(table: Table, column: str | None, fallback: Iterable[str]) -> tuple[list[str], list[str]]:
    """Each row's id, and the column that gave them, if one did."""
    column = column or next((name for name in ID_NAMES if table.has(name)), None)
    if column is None:
        return list(fallback), []
    pairs = zip(table.text(column), fallback, strict=True)
    return [text or default for text, default in pairs], [table.find(column)]


def _structure_columns(table: Table) -> list[str]:
    def is_structure(cell: Any) -> bool:
        if isinstance(cell, dict):
            return "sites" in cell
        return isinstance(cell, Material) or hasattr(cell, "cart_coords") or hasattr(cell, "pbc")

    return [name for name, cells in table.columns.items() if any(map(is_structure, cells[:100]))]


def _without(table: Table, columns: Collection[str]) -> Table:
    return replace(table, columns={k: v for k, v in table.columns.items() if k not in columns})
