"""A run's `predictions.csv` as one table for each target, with a row for each labelled value.

Columns: `structure` (an index), `part` (an index into PARTS), `label` and `predicted`. Classes
are indices, and have a column of probabilities `p0`, `p1`... each. Where they apply: `width` and
`covered` of the interval; `atom`, `partner`, `element`, `type` and `component`, as integers.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gnnzoo.elements import ATOMIC_NUMBERS, SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.files import write_text
from gnnzoo.runs.csv_records import parser_options, read_columns, read_header
from gnnzoo.runs.records import PARTS, PREDICTIONS_FILE, naming_read_errors
from gnnzoo.structures.material import Material
from gnnzoo.tables.writing import as_text_cell, from_text_cell, save_csv
from gnnzoo.targets.target import Target

CHUNK_CELLS = 2_000_000  # a structure's cells are repeated for each atom, and dropped by the chunk
_TERM = re.compile(r"([A-Z][a-z]?)(\d[\d.e+-]*)")


class PredictedRow(NamedTuple):
    """One row of the data with its prediction. The mappings are by the target's name."""

    id: str
    material: Material
    part: str  # one of PARTS
    labels: Mapping[str, np.ndarray]  # as `Target.encode` gives them
    values: Mapping[str, np.ndarray]  # as in `Prediction`
    bounds: Mapping[str, Sequence[np.ndarray]]


def prediction_columns(targets: Sequence[Target], bounded: Collection[str]) -> list[str]:
    """Return the header of a run's file. `bounded` names the targets that have intervals."""
    from gnnzoo.targets.columns import target_columns

    labels = [f"{column}_label" for target in targets for column in target.columns]
    return ["id", "formula", *target_columns(targets, bounded), *labels, "split"]


def write_predictions(
    folder: Path, targets: Sequence[Target], bounded: Collection[str], rows: Iterable[PredictedRow]
) -> None:
    """Write a run's file: a line for each structure, or for each of its atoms or pairs."""
    records = (_cells(targets, row) for row in rows)
    save_csv(folder / PREDICTIONS_FILE, prediction_columns(targets, bounded), records)


def _cells(targets: Sequence[Target], row: PredictedRow) -> dict[str, Any]:
    from gnnzoo.targets.columns import by_column, target_cells

    cells: dict[str, Any] = {"id": row.id, "formula": row.material.formula}
    for target in targets:
        label = row.labels[target.name]
        if target.classes:
            label = np.array([*target.classes, ""])[np.nan_to_num(label, nan=-1).astype(int)]
        cells |= by_column(target, label, "_label")
    return cells | target_cells(targets, row.values, row.bounds, row.material) | {"split": row.part}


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
    joined = pd.concat(tables)[columns].rename(columns=as_text_cell)
    write_text(path, joined.to_csv(index=False, lineterminator="\n"))


def read_scored_rows(folder: Path, target: Target, part: str) -> pd.DataFrame:
    """Return a Matbench fold's predictions on `part`: `id`, `prediction`, and any `low` and `high`.

    For the classification task, the prediction is the probability of True.
    """
    path = folder / PREDICTIONS_FILE
    column = f"p({target.name}=True)" if target.classes else target.name
    names = {column: "prediction", f"{column}_low": "low", f"{column}_high": "high"}
    with naming_read_errors(path):
        header = read_header(path)
    numbers = [name for name in names if name == column or name in header]
    if "split" not in header:  # a forest's fold of release 0.4 or earlier lists only these rows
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


def read_values(
    path: Path, targets: Sequence[Target]
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The structures (`id`, `formula`), and each target's values."""
    levels = {target.level for target in targets}
    structures: list[pd.DataFrame] = []
    pieces: dict[str, list[pd.DataFrame]] = {target.name: [] for target in targets}
    with naming_read_errors(path):
        texts, numbers = _columns(targets, read_header(path))
        rows = max(1, CHUNK_CELLS // len(texts + numbers))
        last_id, count = None, 0
        with pd.read_csv(path, chunksize=rows, **parser_options(path, texts, numbers)) as chunks:
            for chunk in chunks:
                if chunk.empty:
                    raise GnnzooError("it has no rows")
                if "pair" in levels:
                    starts = (chunk["id"] != chunk["id"].shift(fill_value=last_id)).to_numpy()
                elif "atom" in levels:
                    starts = chunk["atom"].to_numpy() == 0
                else:
                    starts = np.ones(len(chunk), dtype=bool)
                place = {
                    "structure": (count + starts.cumsum() - 1).astype(np.int32),
                    "part": _codes(chunk["split"], PARTS).astype(np.int8),
                }
                for target in targets:
                    kept = starts if target.level == "structure" else slice(None)
                    here = {name: column[kept] for name, column in place.items()}
                    pieces[target.name] += _values(target, chunk[kept], here)
                structures.append(chunk.loc[starts, ["id", "formula"]])
                last_id, count = chunk["id"].iloc[-1], count + int(starts.sum())
        table = pd.concat(structures, ignore_index=True)
        for term in {term for formula in table["formula"].unique() for term in formula.split(" ")}:
            composition(term)  # so that a bad one is blamed on this file, and not met in a figure
    table["id"] = table["id"].map(from_text_cell)
    return table, {t.name: pd.concat(pieces.pop(t.name), ignore_index=True) for t in targets}


def composition(formula: str) -> dict[int, float]:
    """Amounts by atomic number; the inverse of `gnnzoo.elements.format_formula`."""
    terms = _TERM.findall(formula)
    if not terms or any(symbol not in ATOMIC_NUMBERS for symbol, _ in terms):
        raise GnnzooError(f"{formula!r} is no formula")
    return {ATOMIC_NUMBERS[symbol]: float(amount) for symbol, amount in terms}


def _columns(targets: Sequence[Target], header: Sequence[str]) -> tuple[list[str], list[str]]:
    texts, numbers = ["id", "formula", "split"], []
    for target in targets:
        if target.classes:
            texts.append(f"{target.name}_label")
            numbers += [f"p({target.name}={name})" for name in target.classes]
        else:
            # A target's name may look like the end of another's interval.
            low = f"{target.columns[0]}_low"
            is_bounded = low in header and f"{low}_label" not in header
            ends = ("", "_label", "_low", "_high") if is_bounded else ("", "_label")
            numbers += [column + end for column in target.columns for end in ends]
        if target.level == "atom":
            texts.append("element")
            numbers.append("atom")
        if target.level == "pair":
            texts.append("type")
            numbers += ["atom_index_0", "atom_index_1"]
    return list(dict.fromkeys(texts)), list(dict.fromkeys(numbers))


def _values(target: Target, rows: pd.DataFrame, place: dict[str, np.ndarray]) -> list[pd.DataFrame]:
    """One table for each component."""
    if target.level == "atom":
        place["atom"] = rows["atom"].astype(np.int32).to_numpy()
        place["element"] = _codes(rows["element"], SYMBOLS).astype(np.int8)
    if target.types:
        place["atom"] = rows["atom_index_0"].astype(np.int32).to_numpy()
        place["partner"] = rows["atom_index_1"].astype(np.int32).to_numpy()
        place["type"] = _codes(rows["type"], target.types)
    if target.classes:
        found = [_classes(target, rows)]
    else:
        found = [_numbers(target, rows, component) for component in range(len(target.columns))]
    return [pd.DataFrame(place | cells).dropna(subset=["label", "predicted"]) for cells in found]


def _classes(target: Target, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    probabilities = rows[[f"p({target.name}={name})" for name in target.classes]].to_numpy()
    codes = _codes(rows[f"{target.name}_label"], ("", *target.classes))
    return {
        "label": np.where(codes, codes - 1.0, np.nan),
        "predicted": probabilities.argmax(axis=1).astype(float),
        **{f"p{index}": column for index, column in enumerate(probabilities.T)},
    }


def _numbers(target: Target, rows: pd.DataFrame, component: int) -> dict[str, np.ndarray]:
    column, size = target.columns[component], np.array(1.0)
    if target.role == "energy":  # a potential is scored per atom
        size = np.array([sum(composition(formula).values()) for formula in rows["formula"]])
    label, predicted = (rows[column + end].to_numpy() for end in ("_label", ""))
    if np.isinf(label).any() or np.isinf(predicted).any():
        raise GnnzooError(f"a value of {column!r} is infinite")
    cells = {"label": label / size, "predicted": predicted / size}
    if f"{column}_low" in rows and f"{column}_low_label" not in rows:
        low, high = (rows[column + end].to_numpy() for end in ("_low", "_high"))
        cells["width"] = ((high - low) / size).astype(np.float32)
        cells["covered"] = (low <= label) & (label <= high)
    if target.shape:
        cells["component"] = np.full(len(rows), component, dtype=np.int8)
    return cells


def _codes(cells: pd.Series, names: Sequence[str]) -> np.ndarray:
    codes = pd.Index([as_text_cell(name) for name in names]).get_indexer(cells)
    if (codes < 0).any():
        stray = cells.iloc[codes.argmin()]
        raise GnnzooError(f"row {cells.index[codes.argmin()] + 2} has {stray!r} as {cells.name}")
    return codes.astype(np.int16)
