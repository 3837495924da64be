"""A table with a row for each pair of atoms, as `train.csv` and `test.csv` of CHAMPS are."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gnnzoo.data.pairs import coupling
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError, option
from gnnzoo.progress import log
from gnnzoo.structures.material import Entry, Material, Pairs
from gnnzoo.tables.cells import cell_text
from gnnzoo.tables.source import PairRows, Source
from gnnzoo.tables.table import Table
from gnnzoo.targets.pair import ONLY_TYPE

MOLECULE = "molecule_name"
COUPLING = "scalar_coupling_constant"
INDEX_COLUMNS = ("atom_index_0", "atom_index_1")
MAX_TYPES = 200
# Names such as atom1, atom_index_a, idx_j, first_atom or plain i.
_ATOM = r"(atom|at|nucleus|index|idx|ind)"
_INDEX_NAME = re.compile(
    rf"({_ATOM}[ _.-]?)+(id[ _.-]?)?[012ijab]|([ij]|first|second)([ _.-]?{_ATOM})*"
)


def is_pair_table(table: Table) -> bool:
    """Return whether the table's rows are pairs of atoms."""
    return all(map(table.has, INDEX_COLUMNS))


def refuse_misnamed_pairs(table: Table, skip: Collection[str]) -> None:
    """Raise if the rows look like pairs of atoms, under other names than `INDEX_COLUMNS`.

    They are not read as pairs all the same, since only those names say that atoms count from 0.
    The columns of `skip` are known to have other uses.
    """
    names = [x for x in table.columns if x not in skip and _INDEX_NAME.fullmatch(x.casefold())]
    indices = [column for column in names if (whole_numbers(table, column) >= 0).all()]
    if len(indices) < 2:
        return
    # Rows of structures may have such columns too, but they seldom repeat their structure.
    first = next((table.text(column) for column in table.columns if column not in indices), [])
    if table.has(MOLECULE) or len(set(first)) < len(first):
        raise GnnzooError(
            f"{table.source}: its rows look like pairs of atoms. If they are, rename the columns "
            f"{indices[0]!r} and {indices[1]!r} to {' and '.join(INDEX_COLUMNS)}, and count atoms "
            "from 0. If not, give them names that are not those of atoms' indices"
        )


def default_structures(folder: Path | None) -> Path | None:
    """Return the table of atoms that lies beside a table of pairs, if there is one."""
    return file_beside(folder, "structures") if folder else None


def pair_source(
    name: str,
    table: Table,
    home: Path | None,
    id_column: str | None,
    read_molecules: Callable[[Table, str], list[Entry]],
) -> Source:
    """Return a source with one row for each molecule, whose material holds its pairs.

    `home` is the table's folder. `read_molecules(table, column)` reads those that a column names.
    """
    if not table.has(id_column or MOLECULE):
        raise GnnzooError(
            f"{table.source}: a table of pairs needs the column {MOLECULE}; or name the one that "
            f"says which molecule a row belongs to with {option('id_column')}"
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
    molecules = read_molecules(replace(table, columns={column: list(groups)}, lines=lines), column)
    for entry, rows in zip(molecules, groups.values(), strict=True):
        pairs = Pairs(atoms[:, rows], types[rows])
        if entry.material and (bad := _first_bad_pair(entry.material, pairs)):
            problem = f"line {table.lines[rows[bad[0]]]}: {bad[1]}"
            entry = replace(entry, material=None, problem=problem)
        elif entry.material:
            entry = replace(entry, material=replace(entry.material, pairs=pairs))
        entries.append(entry)

    used = {column, *(table.find(c) for c in (*INDEX_COLUMNS, "type", "id") if table.has(c))}
    others = {
        c: [cells[row] for row in firsts] for c, cells in table.columns.items() if c not in used
    }
    by_molecule = replace(table, columns=others, lines=lines)
    pair_rows = PairRows(table, list(groups.values()), home, {COUPLING: "Hz"})
    return Source(name, entries, by_molecule, pairs=pair_rows)


class Submission(NamedTuple):
    """The competition's form of predictions: each row's `id` and value, in the table's order."""

    ids: Sequence[object]
    groups: Sequence[np.ndarray]  # each molecule's rows, in the order of its pairs

    @classmethod
    def of(cls, pairs: PairRows | None) -> Self | None:
        """Return the submission for a table of pairs, or None if it has no column `id`."""
        if pairs is None or not pairs.table.has("id"):
            return None
        return cls(pairs.table.columns[pairs.table.find("id")], pairs.groups)

    def table(
        self, targets: Sequence[str], records: Iterable[Mapping[str, Any]]
    ) -> tuple[list[str], list[dict[str, Any]]]:
        """Return the columns and the records to write, given each molecule's predicted record.

        A submission has no column for notes, so they go to the log.
        """
        values = {name: np.full(len(self.ids), np.nan) for name in targets}
        for rows, record in zip(self.groups, records, strict=True):
            if record["note"]:
                log.warning("%s: %s", record["id"], record["note"])
            for name in record.keys() & targets:
                values[name][rows] = record[name]
        return ["id", *targets], [{"id": list(map(cell_text, self.ids)), **values}]


def file_beside(folder: Path, stem: str) -> Path | None:
    """Return the CSV file of this name in a folder, gzipped or not, if there is one."""
    found = next((p for end in (".csv", ".csv.gz") if (p := folder / (stem + end)).is_file()), None)
    if found is None and (archive := folder / f"{stem}.csv.zip").exists():
        log.warning("%s is not read; unzip it", archive)
    return found


def rows_by_name(names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the rows of each name, wherever they stand, in the order of first appearance."""
    numbers: dict[str, int] = {}
    groups = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    ends = np.cumsum(np.bincount(groups))[:-1]
    return dict(zip(numbers, np.split(np.argsort(groups, kind="stable"), ends), strict=True))


def whole_numbers(table: Table, column: str) -> np.ndarray:
    """Return a column of atom indices, with -1 where a cell holds none."""
    texts = table.text(column)
    # Millions of rows hold a few dozen different texts.
    known = {text: _index(text.removesuffix(".0")) for text in set(texts)}
    return np.array([known[text] for text in texts], dtype=np.int64)


def _index(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else -1


def _first_bad_pair(material: Material, pairs: Pairs) -> tuple[int, str] | None:
    """Return the index of a pair that cannot be meant and the reason, or None if all are sound."""
    numbers = material.sites.numbers
    if any(material.sites.periodic):
        return 0, "its structure is periodic, where two indices do not say which images are meant"
    checks = {
        f"an atom index must be a whole number from 0 to {len(numbers) - 1}": (
            (pairs.atoms < 0) | (pairs.atoms >= len(numbers))
        ).any(axis=0),
        "it pairs an atom with itself": pairs.atoms[0] == pairs.atoms[1],
        "its type is empty": pairs.types == "",
    }
    for reason, fails in checks.items():
        if fails.any():
            return int(fails.argmax()), reason
    elements = np.sort(numbers[pairs.atoms], axis=0).T
    for name in dict.fromkeys(pairs.types.tolist()):
        if meaning := coupling(name):
            is_wrong = (pairs.types == name) & (elements != sorted(meaning[1:])).any(axis=1)
            if is_wrong.any():
                pair = int(is_wrong.argmax())
                found = " and ".join(SYMBOLS[number] for number in elements[pair])
                return pair, f"its type is {name}, but its atoms are {found}; indices count from 0"
    return None
