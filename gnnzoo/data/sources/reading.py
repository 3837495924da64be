"""Tell what kind of data set the user gave, and read it."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from gnnzoo.data import champs
from gnnzoo.data.download import matminer_file, matminer_sets
from gnnzoo.data.entries import entry_of_file, entry_of_formula, entry_of_object, property_columns
from gnnzoo.data.sources.formulas import formula_column
from gnnzoo.data.sources.layouts import data_file_in
from gnnzoo.data.sources.linking import (
    ID_NAMES,
    Link,
    NoStructuresError,
    are_file_names,
    compare_formulas,
    link_rows,
    read_links,
)
from gnnzoo.errors import GnnzooError, option
from gnnzoo.files import PathLike
from gnnzoo.formats.json_table import is_json_table, read_json_table
from gnnzoo.formats.objects import is_structure_object
from gnnzoo.formats.paths import find_structure_files, is_pattern, read_entries
from gnnzoo.formats.registry import detect_format
from gnnzoo.parallel import map_in_order
from gnnzoo.progress import log, progress_bar
from gnnzoo.structures.material import Entry, are_formulas
from gnnzoo.tables.reading import is_table_file, read_table
from gnnzoo.tables.source import Source
from gnnzoo.tables.table import Table
from gnnzoo.targets.potential.keys import has_forces, is_energy_key

FILES_PER_CHUNK = 128
STRAY_FILES = 0.1  # if files bear the names of fewer of a table's formulas, they do so by chance


@dataclass(frozen=True)
class DataOptions:
    """How to read a data set. Every command that takes one has these options."""

    structures: PathLike | None = None  # the folder or file of the structures that a table names
    id_column: str | None = None  # the column that names them; by default it is found
    skip_invalid: bool = False  # leave bad rows out, where they would be an error
    workers: int = 1  # processes
    # Whether the model reads formulas, which rows without structures then give. None if the data
    # are to choose the model.
    formulas: bool | None = None


class Listing(NamedTuple):
    """The structures of a table's rows, for predicting. Files among them are not read yet."""

    links: Sequence[Link]
    submission: champs.Submission | None = None  # if the table is one that Kaggle scores
    table: Table | None = None  # if each link is one of its rows


def read_source(
    data: Any, options: DataOptions | None = None, label_columns: Collection[str] = ()
) -> Source:
    """Read a path or pattern, a matminer name, a DataFrame, a dict of columns or some structures.

    The rows of a table without structures are its formulas.

    `label_columns` are known to hold labels or further inputs. They never name structures, and
    where a table lacks one, it is taken from the structures' own files.
    """
    options = options or DataOptions()
    id_column = options.id_column
    if isinstance(data, str) and is_pattern(data):
        return _from_files("structures", data, id_column)
    if isinstance(data, str | os.PathLike):
        name = Path(data).resolve().name.partition(".")[0]
        return _from_path(name, _path_of(data), options, label_columns)
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        table = _table("the table", data.items())
        if _structure_columns(table):
            return _from_structure_column(
                "table", table, id_column, getattr(data, "index", table.lines)
            )
        return _from_linked_table("table", table, None, options, label_columns)
    if not isinstance(data, Iterable):
        raise GnnzooError(f"cannot read data of type {type(data).__name__}")
    entries = [
        entry_of_file(str(item), str(item))
        if isinstance(item, str | os.PathLike)
        else entry_of_object(str(row), item)
        for row, item in enumerate(data)
    ]
    return _from_labelled_structures("structures", "the list", entries, id_column)


def list_table(path: Path, options: DataOptions, other_columns: Collection[str] = ()) -> Listing:
    """Return the structures that a table's file names or holds, whatever its layout.

    `other_columns` have other uses, and never name structures.
    """
    table = read_table(path)
    if champs.is_atom_table(table):
        return Listing(champs.molecules_of(table))
    if champs.is_pair_table(table):
        source = _from_pairs("", table, path.parent, options)
        return Listing(source.entries, champs.Submission.of(source.pairs))
    skip = [table.find(column) for column in other_columns if table.has(column)]
    return Listing(_rows_of(table, path.parent, options, skip)[1], table=table)


def _from_linked_table(
    name: str, table: Table, home: Path | None, options: DataOptions, label_columns: Collection[str]
) -> Source:
    """Return the source of a table whose rows name their structures. `home` is its folder."""
    if champs.is_pair_table(table):
        return _from_pairs(name, table, home, options)
    skip = [table.find(column) for column in label_columns if table.has(column)]
    used, links = _rows_of(table, home or Path(), options, skip)
    entries = _read_in_parallel(links, options.workers)
    compare_formulas(_without(table, used) if are_formulas(entries) else table, entries)
    # A label that the table lacks may be stored with the structures, as per-atom values are.
    stored = Table("", property_columns(entries), table.lines)
    wanted = [stored.find(c) for c in label_columns if stored.has(c) and not table.has(c)]
    if not label_columns and has_forces(stored) and any(map(is_energy_key, table.columns)):
        log.info("The structures hold forces; to learn them too, name energy and forces as targets")
    columns = _without(table, used).columns | {key: stored.columns[key] for key in wanted}
    return Source(name, entries, replace(table, columns=columns))


def _rows_of(
    table: Table, home: Path, options: DataOptions, skip: Collection[str] = ()
) -> tuple[list[str], list[Link]]:
    """Return the columns that say what the rows are of, and each row's structure or formula.

    Structures come first. Rows are formulas only if no structures were given or can be found.
    """
    may_be_formulas = options.formulas is not False and not options.structures
    try:
        column, links = link_rows(table, home, options.structures, options.id_column, skip)
    except NoStructuresError as error:
        formulas = formula_column(table, options.id_column, skip)
        names_files = any(are_file_names(table.text(name)[:200]) for name in table.columns)
        if formulas and may_be_formulas and (options.formulas or not names_files):
            return _formula_rows(table, formulas, options.id_column)
        if formulas and options.formulas is False:
            raise GnnzooError(f"{error}. This needs structures, and not only formulas") from None
        if may_be_formulas and options.formulas:
            raise GnnzooError(f"{error}. Or name its column of formulas 'formula'") from None
        raise
    found = sum(not isinstance(link, Entry) or link.material is not None for link in links)
    if may_be_formulas and found <= STRAY_FILES * len(links):
        formulas = formula_column(table, options.id_column, skip)
        if formulas == column or (formulas and not found):
            return _formula_rows(table, formulas, options.id_column)
    log.info("%s: the column %r names the structures", table.source, column)
    return [column], links


def _formula_rows(table: Table, column: str, id_column: str | None) -> tuple[list[str], list[Link]]:
    """Return the columns of the formulas and of any ids, and each row's entry."""
    log.info("%s: the rows have no structures, so %r gives their formulas", table.source, column)
    cells = table.columns[column]
    entries = [entry_of_formula("", cell) for cell in cells]
    typed = (
        c.strip() if isinstance(c, str) else e.formula for c, e in zip(cells, entries, strict=True)
    )
    ids, used = _ids(table, id_column, typed)
    return [column, *used], [replace(e, id=key) for e, key in zip(entries, ids, strict=True)]


def _from_pairs(name: str, table: Table, home: Path | None, options: DataOptions) -> Source:
    def read_molecules(names: Table, column: str) -> list[Entry]:
        structures = options.structures or champs.default_structures(home)
        _, links = link_rows(names, home or Path(), structures, column)
        return _read_in_parallel(links, options.workers)

    return champs.pair_source(name, table, home, options.id_column, read_molecules)


def _read_in_parallel(links: list[Link], workers: int) -> list[Entry]:
    if all(isinstance(link, Entry) for link in links):
        return read_links(links)
    once = list(dict.fromkeys(links))  # a file may stand in a row for each temperature
    chunks = [once[i : i + FILES_PER_CHUNK] for i in range(0, len(once), FILES_PER_CHUNK)]
    entries = []
    with progress_bar("Reading structures", len(once)) as advance:
        for chunk in map_in_order(read_links, chunks, min(workers, len(chunks) // 4)):
            entries += chunk
            advance(len(chunk))
    by_link = dict(zip(once, entries, strict=True))
    return [by_link[link] for link in links]


def _path_of(data: PathLike) -> Path:
    """Return the file or folder to read: a folder's one table, or a matminer set's download."""
    path = Path(data)
    if path.is_dir():
        return data_file_in(path)
    if not path.exists():
        if str(data) in (known := matminer_sets()):
            return matminer_file(str(data))
        nearest = get_close_matches(str(data), known, 1)
        hint = f"; did you mean {nearest[0]}?" if nearest else ""
        raise GnnzooError(f"{data}: no such file, folder or matminer data set{hint}")
    if not (is_table_file(path) or detect_format(path)):
        raise GnnzooError(f"{path}: expected CSV, TSV, xlsx, JSON or a file of structures")
    return path


def _from_path(
    name: str, path: Path, options: DataOptions, label_columns: Collection[str]
) -> Source:
    if is_table_file(path):
        source = _from_linked_table(name, read_table(path), path.parent, options, label_columns)
        return replace(source, place="line")
    if options.structures:
        raise GnnzooError(f"{path} holds its own structures, so {option('structures')} has no use")
    if is_json_table(path):
        stored = read_json_table(path)
        table = _table(str(path), stored.columns.items())
        skip = [table.find(column) for column in label_columns if table.has(column)]
        if not _structure_columns(table) and formula_column(table, options.id_column, skip):
            source = _from_linked_table(name, table, path.parent, options, label_columns)
        else:
            index = stored.index or table.lines
            source = _from_structure_column(name, table, options.id_column, index)
        return replace(source, provenance=stored.source)
    return _from_files(name, str(path), options.id_column)


def _from_files(name: str, place: str, id_column: str | None) -> Source:
    """Return the source of the labelled structures in a file, a folder or a pattern's files."""
    entries = [entry for file in find_structure_files([place]) for entry in read_entries(file)]
    return _from_labelled_structures(name, place, entries, id_column)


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


def _from_structure_column(
    name: str, table: Table, id_column: str | None, index: Sequence[Any]
) -> Source:
    """Return the source of a table that has a column of structure objects."""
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


def _from_labelled_structures(
    name: str, source: str, entries: list[Entry], id_column: str | None
) -> Source:
    """Return the source of structures that carry their own labels."""
    if not any(entry.material for entry in entries):
        hint = ' (save a DataFrame with orient="split")' if ".json" in source else ""
        raise GnnzooError(f"{source}: {entries[0].problem if entries else 'it is empty'}{hint}")
    table = Table(source, property_columns(entries), list(range(len(entries))))
    if not table.columns:
        raise GnnzooError(
            f"{source}: these structures carry no labels; give a table of them, which names each "
            "row's structure"
        )
    ids, used = _ids(table, id_column, (entry.id for entry in entries))
    entries = [replace(entry, id=key) for entry, key in zip(entries, ids, strict=True)]
    return Source(name, entries, _without(table, used), "structure")


def _ids(table: Table, column: str | None, fallback: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return each row's id, and the column that gave them, if one did."""
    column = column or next((name for name in ID_NAMES if table.has(name)), None)
    if column is None:
        return list(fallback), []
    pairs = zip(table.text(column), fallback, strict=True)
    return [text or default for text, default in pairs], [table.find(column)]


def _structure_columns(table: Table) -> list[str]:
    def is_structure(cell: Any) -> bool:
        return "sites" in cell if isinstance(cell, dict) else is_structure_object(cell)

    return [name for name, cells in table.columns.items() if any(map(is_structure, cells[:100]))]


def _without(table: Table, columns: Collection[str]) -> Table:
    return replace(table, columns={k: v for k, v in table.columns.items() if k not in columns})
