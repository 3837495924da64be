"""A table with a row for each pair of atoms, as `train.csv` and `test.csv` of CHAMPS are."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gnnzoo.data.pairs import ONLY_TYPE, coupling
from gnnzoo.data.sources.source import PairRows, Source
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.progress import log
from gnnzoo.structures.material import Entry, Material, Pairs
from gnnzoo.tables.table import Table

MOLECULE = "molecule_name"


def rows_by_name(names: Sequence[str]) -> dict[str, np.ndarray]:
    """The rows of each name, wherever they stand, in the order in which the names first come."""
    numbers: dict[str, int] = {}
    groups = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    ends = np.cumsum(np.bincount(groups))[:-1]
    return dict(zip(numbers, np.split(np.argsort(groups, kind="stable"), ends), strict=True))


def whole_numbers(table: Table, column: str) -> np.ndarray:
    """A column of atom indices; -1 where a cell holds none."""
    texts = table.text(column)
    # Millions of rows hold a few dozen different texts.
    known = {text: _index(text.removesuffix(".0")) for text in set(texts)}
    return np.array([known[text] for text in texts], dtype=np.int64)


def _index(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else -1


COUPLING = "scalar_coupling_constant"
INDEX_COLUMNS = ("atom_index_0", "atom_index_1")
MAX_TYPES = 200


def is_pair_table(table: Table) -> bool:
    return all(map(table.has, INDEX_COLUMNS))


def beside(folder: Path, stem: str) -> Path | None:
    """The CSV file of this name in a folder, gzipped or not."""
    found = next((p for end in (".csv", ".csv.gz") if (p := folder / (stem + end)).is_file()), None)
    if found is None and (archive := folder / f"{stem}.csv.zip").exists():
        log.warning("%s is not read; unzip it", archive)
    return found


def pair_source(
    name: str,
    table: Table,
    home: Path | None,
    id_column: str | None,
    find: Callable[[Table, str], list[Entry]],
) -> Source:
    """A row for each molecule, with its pairs. `find` reads those that a table's column names."""
    if not table.has(id_column or MOLECULE):
        raise GnnzooError(
            f"{table.source}: a table of pairs needs the column {MOLECULE}; or name the one that "
            "says which molecule a row belongs to with --id-column"
        )
    column = table.find(id_column or MOLECULE)
    groups = rows_by_name(table.text(column))
    atoms = np.stack([whole_numbers(table, index) for index in INDEX_COLUMNS])
    types = np.array(table.text("type") if table.has("type") else [ONLY_TYPE] * len(table.lines))
    if len(np.unique(types)) > MAX_TYPES:
        raise GnnzooError(f"{table.source}: it has more than the limit of {MAX_TYPES} types")

    firsts = [rows[0] for rows in groups.values()]
    lines = [table.lines[row] for row in firsts]
    entries = []
    molecules = find(replace(table, columns={column: list(groups)}, lines=lines), column)
    for entry, rows in zip(molecules, groups.values(), strict=True):
        pairs = Pairs(atoms[:, rows], types[rows])
        if entry.material and (fault := _fault(entry.material, pairs)):
            problem = f"line {table.lines[rows[fault[0]]]}: {fault[1]}"
            entry = replace(entry, material=None, problem=problem)
        elif entry.material:
            entry = replace(entry, material=replace(entry.material, pairs=pairs))
        entries.append(entry)

    used = {column, *(table.find(c) for c in (*INDEX_COLUMNS, "type", "id") if table.has(c))}
    others = {
        c: [cells[row] for row in firsts] for c, cells in table.columns.items() if c not in used
    }
    by_molecule = replace(table, columns=others, lines=lines)
    return Source(name, entries, by_molecule, pairs=PairRows(table, list(groups.values()), home))


def _fault(material: Material, pairs: Pairs) -> tuple[int | np.integer, str] | None:
    """The first pair that cannot be meant, and why."""
    numbers = material.sites.numbers
    if any(material.sites.periodic):
        return 0, "its structure is periodic, where two indices do not say which images are meant"
    for pair in np.flatnonzero(((pairs.atoms < 0) | (pairs.atoms >= len(numbers))).any(axis=0)):
        return pair, f"an atom index must be a whole number from 0 to {len(numbers) - 1}"
    for pair in np.flatnonzero(pairs.atoms[0] == pairs.atoms[1]):
        return pair, "it pairs an atom with itself"
    for pair in np.flatnonzero(pairs.types == ""):
        return pair, "its type is empty"
    elements = np.sort(numbers[pairs.atoms], axis=0).T
    for name in dict.fromkeys(pairs.types.tolist()):
        if meaning := coupling(name):
            wrong = (pairs.types == name) & (elements != sorted(meaning[1:])).any(axis=1)
            for pair in np.flatnonzero(wrong):
                found = " and ".join(SYMBOLS[number] for number in elements[pair])
                return pair, f"its type is {name}, but its atoms are {found}; indices count from 0"
    return None
