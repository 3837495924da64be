"""Predictions as the cells of a CSV file."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from gnnzoo.elements import SYMBOLS
from gnnzoo.predictor.domain import unseen_elements as unseen_elements
from gnnzoo.structures.material import Material
from gnnzoo.targets.target import Target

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


def value_of(target: Target, values: np.ndarray) -> np.ndarray:
    """Numbers as they are; probabilities as the likeliest class, or "" where there are none."""
    if not target.classes:
        return values
    return np.where(np.isnan(values[..., 0]), "", np.array(target.classes)[values.argmax(axis=-1)])
