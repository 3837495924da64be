"""The files of further labels that may lie beside a table of pairs, and guide its training."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from gnnzoo.data.champs.pair_table import (
    COUPLING,
    INDEX_COLUMNS,
    MOLECULE,
    file_beside,
    rows_by_name,
    whole_numbers,
)
from gnnzoo.data.labelled import LabelledData
from gnnzoo.errors import GnnzooError
from gnnzoo.progress import log
from gnnzoo.tables.reading import read_table
from gnnzoo.tables.table import Table
from gnnzoo.targets.target import Target

CONTRIBUTIONS = ("fc", "sd", "pso", "dso")  # their sum is the coupling
_TENSOR = [first + second for first in "XYZ" for second in "XYZ"]
_SHIELDINGS = ("shielding_low", "shielding_middle", "shielding_high")

LevelName = Literal["atom", "pair"]
Reader = Callable[[Table], Iterable[tuple[str, np.ndarray]]]  # each target's name and values


class AuxiliaryFile(NamedTuple):
    """The labels of one auxiliary file."""

    level: LevelName
    labels: dict[str, list[np.ndarray | None]]  # by target: an array for each molecule


def read_auxiliary(folder: Path, data: LabelledData) -> list[AuxiliaryFile]:
    """Return the labels that the auxiliary files in `folder` have for the molecules of `data`."""
    files = []
    for stem, (level, read) in _FILES.items():
        path = file_beside(folder, stem)
        if path is None or (level == "pair" and not _coupling_among(data.labels)):
            continue
        labels = _labels(read_table(path), level, read, data)
        if all(values is None for arrays in labels.values() for values in arrays):
            log.warning("%s is not used: it names none of the molecules", path.name)
        else:
            log.info("%s gives the auxiliary targets %s", path.name, ", ".join(labels))
            files.append(AuxiliaryFile(level, labels))
    return files


def with_auxiliary(
    labels: Mapping[Target, Sequence[Any]], files: Sequence[AuxiliaryFile], weight: float
) -> Mapping[Target, Sequence[Any]]:
    """Return `labels` followed by those of the files. Each file's loss weighs `weight` in all."""
    if not weight:
        return labels
    coupling = _coupling_among(labels)
    for file in files:
        share = weight / len(file.labels)
        fields: dict[str, Any] = {"level": file.level, "role": "auxiliary", "weight": share}
        if coupling and file.level == "pair":
            fields["types"] = coupling.types
            summed = coupling.model_copy(update={"parts": CONTRIBUTIONS})
            labels = {summed if t == coupling else t: values for t, values in labels.items()}
        added = {Target.parse({"name": n, **fields}, n): v for n, v in file.labels.items()}
        labels = {**labels, **added}
    return labels


def _coupling_among(targets: Iterable[Target]) -> Target | None:
    return next((target for target in targets if target.name == COUPLING), None)


def _labels(
    table: Table, level: LevelName, read: Reader, data: LabelledData
) -> dict[str, list[np.ndarray | None]]:
    """Return each target's array for each molecule; NaN where an atom or pair has no row."""
    index_columns = INDEX_COLUMNS if level == "pair" else ["atom_index"]
    indices = [whole_numbers(table, column) for column in index_columns]
    by_name, groups = dict(read(table)), rows_by_name(table.text(MOLECULE))
    labels: dict[str, list[np.ndarray | None]] = {name: [None] * len(data.ids) for name in by_name}
    for number, (molecule, material) in enumerate(zip(data.ids, data.materials, strict=True)):
        if not (material.pairs and molecule in groups):
            continue
        rows, size = groups[molecule], len(material.sites)
        places = np.stack([index[rows] for index in indices])
        is_outside = ((places < 0) | (places >= size)).any(axis=0)
        if is_outside.any():
            raise GnnzooError(
                f"{table.source}, line {table.lines[rows[is_outside][0]]}: the atoms of {molecule} "
                f"are numbered from 0 to {size - 1}"
            )
        # The table's row for each atom, or for each pair in either order.
        row_at = np.full([size] * len(places), -1)
        row_at[tuple(places[::-1])] = row_at[tuple(places)] = rows
        found = row_at[tuple(material.pairs.atoms)] if level == "pair" else row_at
        for name, values in by_name.items():
            labels[name][number] = np.where(found >= 0, values[found], np.nan)
    return labels


def _numbers(table: Table, column: str) -> np.ndarray:
    values, reasons = table.numbers(column)
    if reasons:
        row = min(reasons)
        raise GnnzooError(f"{table.source}, line {table.lines[row]}: {column}: {reasons[row]}")
    return values


def _shieldings(table: Table) -> Iterator[tuple[str, np.ndarray]]:
    """Return the eigenvalues of each tensor's symmetric part, which no rotation changes."""
    tensors = np.column_stack([_numbers(table, column) for column in _TENSOR]).reshape(-1, 3, 3)
    values = np.linalg.eigvalsh(np.nan_to_num(tensors + tensors.mT) / 2)
    values[np.isnan(tensors).any(axis=(1, 2))] = np.nan
    return zip(_SHIELDINGS, values.T, strict=True)


def _columns(*names: str) -> Reader:
    return lambda table: [(name, _numbers(table, name)) for name in names]


_FILES: dict[str, tuple[LevelName, Reader]] = {
    "chemical_shifts": ("atom", _columns("shift")),
    "mulliken_charges": ("atom", _columns("mulliken_charge")),
    "magnetic_shielding_tensors": ("atom", _shieldings),
    "scalar_coupling_contributions": ("pair", _columns(*CONTRIBUTIONS)),
}
