"""Predictions as the cells of a CSV file."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

import numpy as np

from gnnzoo.data.structures.material import Material
from gnnzoo.data.tables.writing import as_text_cell
from gnnzoo.data.targets import Target
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.files import replacing
from gnnzoo.predictor.predictor import value_of

PLACE_COLUMNS = {"atom": ("atom", "element"), "pair": ("atom_index_0", "atom_index_1", "type")}
ENDS = ("_low", "_high")


def target_columns(targets: Sequence[Target], bounded: Collection[str]) -> list[str]:
    """The values, each class's probability, the intervals, then which atom or pair a row is."""
    levels = {target.level for target in targets}
    return [
        *(column for target in targets for column in target.columns),
        *(f"p({target.name}={name})" for target in targets for name in target.classes),
        *(c + end for t in targets if t.name in bounded for c in t.columns for end in ENDS),
        *(column for level in PLACE_COLUMNS if level in levels for column in PLACE_COLUMNS[level]),
    ]


def target_cells(
    targets: Sequence[Target],
    values: Mapping[str, np.ndarray],
    bounds: Mapping[str, Sequence[np.ndarray]],
    material: Material,
) -> dict[str, Any]:
    """The cells of `target_columns`: an array where one differs among atoms or pairs."""
    cells: dict[str, Any] = {}
    for target in targets:
        cells |= by_column(target, value_of(target, values[target.name]))
        for index, name in enumerate(target.classes):
            cells[f"p({target.name}={name})"] = values[target.name][..., index]
        for end, bound in zip(ENDS, bounds.get(target.name, ()), strict=False):
            cells |= by_column(target, bound, end)
        if target.level == "atom":
            cells["atom"] = np.arange(len(material.sites))
            cells["element"] = np.array(SYMBOLS)[material.sites.numbers]
        if target.level == "pair" and (pairs := material.pairs):
            cells |= zip(PLACE_COLUMNS["pair"], (*pairs.atoms, pairs.types), strict=True)
    return cells


def by_column(target: Target, values: np.ndarray, suffix: str = "") -> dict[str, np.ndarray]:
    parts = np.moveaxis(values, -1, 0) if target.shape else [values]
    return {column + suffix: part for column, part in zip(target.columns, parts, strict=True)}


def check_unique(columns: Sequence[str]) -> None:
    name, count = Counter(columns).most_common(1)[0]
    if count > 1:
        raise GnnzooError(f"two columns of the output would be named {name!r}; rename the target")


def write_csv(file: TextIO, columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> None:
    """Write each record as a row, or as a row for each atom or pair where it holds arrays."""
    check_unique(columns)
    # csv quotes a CR in a cell only if its own lines end in one, so they do, and are then cut.
    writer = csv.writer(SimpleNamespace(write=lambda line: file.write(f"{line[:-2]}\n")))
    writer.writerow(map(as_text_cell, columns))
    for record in records:
        cells = [record.get(column, "") for column in columns]
        cells = [c.tolist() if isinstance(c, np.ndarray | np.generic) else c for c in cells]
        count = max((len(cell) for cell in cells if isinstance(cell, list)), default=1)
        texts = [map(_text, c) if isinstance(c, list) else repeat(_text(c), count) for c in cells]
        writer.writerows(zip(*texts, strict=True))


def save_csv(path: Path, columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as temporary, open_csv(temporary) as file:
        write_csv(file, columns, records)


def open_csv(path: Path) -> TextIO:
    """The file, opened for `write_csv`."""
    return path.open("w", newline="", encoding="utf-8", errors="backslashreplace")


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:.10g}"
    return as_text_cell(str(cell))
