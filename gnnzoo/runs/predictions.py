"""The writer and the parser of `predictions.csv`.

A run's file has a line for each structure, or for each of its atoms or pairs: `id`, `formula`, any
further inputs, the columns that each target's kind names, their labels as `<column>_label`, and
`split`. A Matbench task's file has a line for each scored structure: `id`, `fold`, `prediction`,
`low` and `high`.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gnnzoo.data.inputs import FurtherInput
from gnnzoo.elements import ATOMIC_NUMBERS
from gnnzoo.errors import GnnzooError
from gnnzoo.files import write_text
from gnnzoo.runs.csv_records import parser_options, read_columns, read_header
from gnnzoo.runs.migrations import has_only_held_out_rows
from gnnzoo.runs.records import PARTS, PREDICTIONS_FILE, naming_read_errors
from gnnzoo.structures.material import Material
from gnnzoo.tables.writing import escape_formula, save_csv, unescape_formula
from gnnzoo.targets.columns import (
    row_level,
    stored_columns,
    target_cells,
    target_columns,
    values_from_columns,
)
from gnnzoo.targets.levels import indices_of
from gnnzoo.targets.target import Target

# A file is read in chunks, as a structure's cells are repeated for each of its atoms or pairs.
CHUNK_CELLS = 2_000_000
INPUT_PREFIX = "input "  # before a further input's name, in the tables that are read
_FORMULA_TERM = re.compile(r"([A-Z][a-z]?)(\d[\d.e+-]*)")


class PredictedRow(NamedTuple):
    """One row of the data with its prediction. The mappings are by the target's name."""

    id: str
    material: Material
    part: str  # one of PARTS
    labels: Mapping[str, np.ndarray]  # encoded, so that a class is its index
    values: Mapping[str, np.ndarray]  # as in `Prediction`
    bounds: Mapping[str, Sequence[np.ndarray]]


def prediction_columns(
    targets: Sequence[Target], bounded: Collection[str], inputs: Sequence[FurtherInput] = ()
) -> list[str]:
    """Return the header of a run's file. `bounded` names the targets that have intervals."""
    labels = [f"{column}_label" for target in targets for column in target.kind.columns]
    names = [each.name for each in inputs]
    return ["id", "formula", *names, *target_columns(targets, bounded), *labels, "split"]


def write_predictions(
    folder: Path,
    targets: Sequence[Target],
    bounded: Collection[str],
    rows: Iterable[PredictedRow],
    inputs: Sequence[FurtherInput] = (),
) -> None:
    """Write a run's file. `bounded` names the targets that have intervals."""
    records = (
        _cells(targets, row) | {x.name: x.value_of(row.material) for x in inputs} for row in rows
    )
    save_csv(folder / PREDICTIONS_FILE, prediction_columns(targets, bounded, inputs), records)


def _cells(targets: Sequence[Target], row: PredictedRow) -> dict[str, Any]:
    cells: dict[str, Any] = {"id": row.id, "formula": row.material.formula, "split": row.part}
    for target in targets:
        cells |= target.kind.label_cells(row.labels[target.name])
    return cells | target_cells(targets, row.values, row.bounds, row.material)


def read_predictions(
    folder: Path, targets: Sequence[Target], inputs: Sequence[str] = ()
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Read a run's file.

    Returns:
        A table of the structures, with `id`, `formula` and the text of each of the further
        `inputs`; and by each target's name a table with a row for each value that has a label and
        a prediction. Its columns are `structure` (a row of the first table), `part` (an index into
        `PARTS`) and those of `values_from_columns`.
    """
    path, level = folder / PREDICTIONS_FILE, row_level(targets)
    structures: list[pd.DataFrame] = []
    pieces: dict[str, list[pd.DataFrame]] = {target.name: [] for target in targets}
    with naming_read_errors(path):
        texts, numbers = stored_columns(targets, read_header(path))
        texts = ["id", "formula", *inputs, "split", *texts]
        lines = max(1, CHUNK_CELLS // len(texts + numbers))
        last_id, count = None, 0
        with pd.read_csv(path, chunksize=lines, **parser_options(path, texts, numbers)) as chunks:
            for chunk in chunks:
                if chunk.empty:
                    raise GnnzooError("it has no rows")
                starts = level.first_rows(chunk, last_id)
                owners = {
                    "structure": (count + starts.cumsum() - 1).astype(np.int32),
                    "part": indices_of(chunk["split"], PARTS).astype(np.int8),
                }
                for target in targets:
                    pieces[target.name].append(_labelled_values(target, chunk, starts, owners))
                structures.append(chunk.loc[starts, ["id", "formula", *inputs]])
                last_id, count = chunk["id"].iloc[-1], count + int(starts.sum())
        table = pd.concat(structures, ignore_index=True)
        for term in {term for formula in table["formula"].unique() for term in formula.split(" ")}:
            composition(term)  # so that a bad one is reported with this file, and not in a figure
    table["id"] = table["id"].map(unescape_formula)
    for name in inputs:
        table[INPUT_PREFIX + name] = table.pop(name).map(unescape_formula)
    return table, {t.name: pd.concat(pieces.pop(t.name), ignore_index=True) for t in targets}


def _labelled_values(
    target: Target, chunk: pd.DataFrame, starts: np.ndarray, owners: dict[str, np.ndarray]
) -> pd.DataFrame:
    """Return the values, component by component. `starts` flags each structure's first line."""
    if not target.kind.level.has_many:
        chunk, owners = chunk[starts], {name: column[starts] for name, column in owners.items()}
    tables = values_from_columns(target, chunk, partial(_atom_counts, chunk["formula"]))
    tables = [owners | table for table in tables]
    joined = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return pd.DataFrame(joined).dropna(subset=["label", "predicted"])


def _atom_counts(formulas: Iterable[str]) -> np.ndarray:
    return np.array([sum(composition(formula).values()) for formula in formulas])


def composition(formula: str) -> dict[int, float]:
    """Return a cell of the column `formula` as amounts by atomic number.

    `"Na1 Cl1"` gives `{11: 1.0, 17: 1.0}`. This is the inverse of `elements.format_formula`.
    """
    terms = _FORMULA_TERM.findall(formula)
    if not terms or any(symbol not in ATOMIC_NUMBERS for symbol, _ in terms):
        raise GnnzooError(f"{formula!r} is no formula")
    return {ATOMIC_NUMBERS[symbol]: float(amount) for symbol, amount in terms}


def join_test_rows(cv_folds: Sequence[Path], path: Path) -> None:
    """Write the test rows of the runs in the folders `cv_folds` to `path`, with a column `fold`."""
    tables = []
    for cv_fold, folder in enumerate(cv_folds):
        source = folder / PREDICTIONS_FILE
        with naming_read_errors(source):
            # Every cell stays text, so that it is written as it was.
            table = pd.read_csv(source, **parser_options(source, read_header(source), []))
        tables.append(table[table["split"] == "test"].drop(columns="split").assign(fold=cv_fold))
    # A fold with too few validation rows has no intervals, and so fewer columns.
    columns = max((table.columns for table in tables), key=len)
    joined = pd.concat(tables)[columns].rename(columns=escape_formula)
    write_text(path, joined.to_csv(index=False, lineterminator="\n"))


def read_scored_rows(folder: Path, target: Target, part: str) -> pd.DataFrame:
    """Return a Matbench fold's predictions on `part`: `id`, `prediction`, and any `low` and `high`.

    For the classification task, the prediction is the probability of True.
    """
    path = folder / PREDICTIONS_FILE
    column = target.kind.probability_columns[-1] if target.kind.is_categorical else target.name
    names = {column: "prediction", f"{column}_low": "low", f"{column}_high": "high"}
    with naming_read_errors(path):
        header = read_header(path)
    numbers = [name for name in names if name == column or name in header]
    if has_only_held_out_rows(header):
        return read_columns(path, ["id"], numbers).rename(columns=names)
    table = read_columns(path, ["id", "split"], numbers).rename(columns=names)
    return table[table.pop("split") == part]


def write_task_predictions(folder: Path, table: pd.DataFrame) -> None:
    """Write a Matbench task's file: `id`, `fold`, `prediction`, and any `low` and `high`."""
    save_csv(
        folder / PREDICTIONS_FILE, list(table), [{name: table[name].tolist() for name in table}]
    )


def read_task_predictions(folder: Path) -> pd.DataFrame:
    """Return the table that `write_task_predictions` wrote. A published result has it gzipped."""
    path = folder / PREDICTIONS_FILE
    if (zipped := path.with_suffix(".csv.gz")).exists() and not path.exists():
        path = zipped
    with naming_read_errors(path):
        ends = [end for end in ("low", "high") if end in read_header(path)]
    return read_columns(path, ["id"], ["fold", "prediction", *ends])
