"""A run's `predictions.csv` as one table for each target, with a row for each labelled value.

Columns: `structure` (an index), `part` (an index into PARTS), `label` and `predicted`. Classes
are indices, and have a column of probabilities `p0`, `p1`... each. Where they apply: `width` and
`covered` of the interval; `atom`, `partner`, `element`, `type` and `component`, as integers.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gnnzoo.elements import ATOMIC_NUMBERS, SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.runs.records import PARTS, blaming, csv_header, csv_options
from gnnzoo.tables.writing import as_text_cell, from_text_cell
from gnnzoo.targets.target import Target

CHUNK_CELLS = 2_000_000  # a structure's cells are repeated for each atom, and dropped by the chunk
_TERM = re.compile(r"([A-Z][a-z]?)(\d[\d.e+-]*)")


def read_values(
    path: Path, targets: Sequence[Target]
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The structures (`id`, `formula`), and each target's values."""
    levels = {target.level for target in targets}
    structures: list[pd.DataFrame] = []
    pieces: dict[str, list[pd.DataFrame]] = {target.name: [] for target in targets}
    with blaming(path):
        texts, numbers = _columns(targets, csv_header(path))
        rows = max(1, CHUNK_CELLS // len(texts + numbers))
        last_id, count = None, 0
        with pd.read_csv(path, chunksize=rows, **csv_options(path, texts, numbers)) as chunks:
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
