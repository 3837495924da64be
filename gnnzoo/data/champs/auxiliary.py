"""The further labels that may lie beside a table of pairs, and guide its training."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from gnnzoo.data.champs.pair_table import (
    COUPLING,
    INDEX_COLUMNS,
    MOLECULE,
    beside,
    rows_by_name,
    whole_numbers,
)
from gnnzoo.data.sources.source import Source
from gnnzoo.errors import GnnzooError
from gnnzoo.progress import log
from gnnzoo.structures.material import Entry
from gnnzoo.tables.reading import read_table
from gnnzoo.tables.table import Table
from gnnzoo.targets.reading import Labels
from gnnzoo.targets.target import Target

CONTRIBUTIONS = ("fc", "sd", "pso", "dso")
_TENSOR = [first + second for first in "XYZ" for second in "XYZ"]
_SHIELDINGS = ("shielding_low", "shielding_middle", "shielding_high")

Reader = Callable[[Table], Iterable[tuple[str, np.ndarray]]]  # each target's name and values


def with_auxiliary(source: Source, columns: Sequence[Labels], weight: float) -> list[Labels]:
    """`columns`, then the labels of each file that is there. Each file's loss weighs `weight`."""
    columns = list(columns)
    if not (source.pairs and source.pairs.home and weight):
        return columns
    for stem, read in _FILES.items():
        sums = [i for i, column in enumerate(columns) if column.target.name == COUPLING]
        path = beside(source.pairs.home, stem)
        if path is None or (read is _contributions and not sums):
            continue
        by_name, level = _labels(path, read, source.entries)
        if all(values is None for arrays in by_name.values() for values in arrays):
            log.warning("%s is not used: it names none of the molecules", path.name)
            continue
        types = columns[sums[0]].target.types if level == "pair" else None
        share = weight / len(by_name)
        for name, values in by_name.items():
            fields = {"level": level, "role": "auxiliary", "weight": share, "types": types}
            columns.append(Labels(Target.parse({"name": name, **fields}, name), values, {}))
        if level == "pair":
            whole = columns[sums[0]].target.model_copy(update={"parts": CONTRIBUTIONS})
            columns[sums[0]] = columns[sums[0]]._replace(target=whole)
        log.info("%s gives the auxiliary targets %s", path.name, ", ".join(by_name))
    return columns


def _labels(path: Path, read: Reader, entries: Sequence[Entry]) -> tuple[dict[str, list], str]:
    """Each target's array for each entry, NaN where the file has no row for an atom or pair."""
    table = read_table(path)
    level = "pair" if read is _contributions else "atom"
    indices = [
        whole_numbers(table, c) for c in (INDEX_COLUMNS if level == "pair" else ["atom_index"])
    ]
    by_name, groups = dict(read(table)), rows_by_name(table.text(MOLECULE))
    labels: dict[str, list] = {name: [None] * len(entries) for name in by_name}
    for number, entry in enumerate(entries):
        if not (entry.material and entry.material.pairs and entry.id in groups):
            continue
        rows, size = groups[entry.id], len(entry.material.sites)
        places = np.stack([index[rows] for index in indices])
        for row in rows[((places < 0) | (places >= size)).any(axis=0)]:
            raise GnnzooError(
                f"{table.source}, line {table.lines[row]}: the atoms of {entry.id} are numbered "
                f"from 0 to {size - 1}"
            )
        row_at = np.full([size] * len(places), -1)
        row_at[tuple(places[::-1])] = row_at[tuple(places)] = rows
        found = row_at[tuple(entry.material.pairs.atoms)] if level == "pair" else row_at
        for name, values in by_name.items():
            labels[name][number] = np.where(found >= 0, values[found], np.nan)
    return labels, level


def _numbers(table: Table, column: str) -> np.ndarray:
    values, reasons = table.numbers(column)
    for row, reason in reasons.items():
        raise GnnzooError(f"{table.source}, line {table.lines[row]}: {column}: {reason}")
    return values


def _shieldings(table: Table) -> Iterator[tuple[str, np.ndarray]]:
    """The eigenvalues of each tensor's symmetric part, which do not turn with the molecule."""
    tensors = np.column_stack([_numbers(table, column) for column in _TENSOR]).reshape(-1, 3, 3)
    values = np.linalg.eigvalsh(np.nan_to_num(tensors + tensors.mT) / 2)
    values[np.isnan(tensors).any(axis=(1, 2))] = np.nan
    return zip(_SHIELDINGS, values.T, strict=True)


def _contributions(table: Table) -> Iterator[tuple[str, np.ndarray]]:
    return ((name, _numbers(table, name)) for name in CONTRIBUTIONS)


_FILES: dict[str, Reader] = {
    "chemical_shifts": lambda table: [("shift", _numbers(table, "shift"))],
    "mulliken_charges": lambda table: [("mulliken_charge", _numbers(table, "mulliken_charge"))],
    "magnetic_shielding_tensors": _shieldings,
    "scalar_coupling_contributions": _contributions,
}
