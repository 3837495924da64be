"""Predictions as the cells of a CSV file."""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from gnnzoo.data.structures.material import Material
from gnnzoo.data.tables.writing import as_text_cell
from gnnzoo.data.targets import Target
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.files import replacing
from gnnzoo.predictor.predictor import value_of

SITE_COLUMNS = ("atom", "element")


def target_columns(targets: Sequence[Target]) -> list[str]:
    """The targets, then each class's probability, then which atom a row is about."""
    return [
        *(target.name for target in targets),
        *(f"p({target.name}={name})" for target in targets for name in target.classes),
        *(SITE_COLUMNS if any(target.level == "atom" for target in targets) else ()),
    ]


def target_cells(
    targets: Sequence[Target], values: Mapping[str, np.ndarray], material: Material
) -> dict[str, Any]:
    """The cells of `target_columns`: an array where one differs from atom to atom."""
    cells: dict[str, Any] = {}
    for target in targets:
        cells[target.name] = value_of(target, values[target.name])
        for index, name in enumerate(target.classes):
            cells[f"p({target.name}={name})"] = values[target.name][..., index]
        if target.level == "atom":
            cells["atom"] = np.arange(len(material.sites))
            cells["element"] = np.array(SYMBOLS)[material.sites.numbers]
    return cells


def check_unique(columns: Sequence[str]) -> None:
    name, count = Counter(columns).most_common(1)[0]
    if count > 1:
        raise GnnzooError(f"two columns of the output would be named {name!r}; rename the target")


def write_csv(file: TextIO, columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> None:
    """Write each record as a row, or as a row for each atom where it holds arrays."""
    check_unique(columns)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text_cell, columns))
    for record in records:
        cells = [record.get(column, "") for column in columns]
        cells = [c.tolist() if isinstance(c, np.ndarray | np.generic) else c for c in cells]
        atoms = max((len(cell) for cell in cells if isinstance(cell, list)), default=1)
        for atom in range(atoms):
            writer.writerow(_text(c[atom] if isinstance(c, list) else c) for c in cells)


def save_csv(path: Path, columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> None:
    with (
        replacing(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        write_csv(file, columns, records)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:.10g}"
    return as_text_cell(str(cell))
