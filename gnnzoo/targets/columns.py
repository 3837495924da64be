"""The columns that the predictions of several targets share in a CSV file."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnzoo.structures.material import Material
from gnnzoo.targets.kind import INTERVAL_ENDS
from gnnzoo.targets.levels import LEVELS, Level
from gnnzoo.targets.target import Target

if TYPE_CHECKING:
    import pandas as pd


def row_level(targets: Sequence[Target]) -> Level:
    """Return what a row of these targets' file stands for: the finest of their levels."""
    return _levels(targets)[-1]


def target_columns(targets: Sequence[Target], bounded: Collection[str]) -> list[str]:
    """Return the columns of the values, the probabilities, the intervals and the atom or pair.

    `bounded` names the targets that have an interval.
    """
    with_interval = [target for target in targets if target.name in bounded]
    return [
        *(column for target in targets for column in target.kind.columns),
        *(column for target in targets for column in target.kind.probability_columns),
        *(
            c + end
            for target in with_interval
            for c in target.kind.columns
            for end in INTERVAL_ENDS
        ),
        *(column for level in _levels(targets) for column in level.columns),
    ]


def target_cells(
    targets: Sequence[Target],
    values: Mapping[str, np.ndarray],
    bounds: Mapping[str, Sequence[np.ndarray]],
    material: Material,
) -> dict[str, Any]:
    """Return one structure's cells of `target_columns`; arrays where atoms or pairs differ."""
    cells: dict[str, Any] = {}
    for target in targets:
        kind = target.kind
        cells |= kind.cells(values[target.name])
        for end, bound in zip(INTERVAL_ENDS, bounds.get(target.name, ()), strict=False):
            cells |= kind.split(bound, end)
        cells |= kind.level.cells(material)
    return cells


def stored_columns(
    targets: Sequence[Target], header: Collection[str]
) -> tuple[list[str], list[str]]:
    """Return the columns of text, and those of numbers, that `values_from_columns` needs."""
    texts, numbers = [], []
    for target in targets:
        own_texts, own_numbers = target.kind.stored_columns(header)
        level = target.kind.level
        texts += [*own_texts, *level.text_columns]
        numbers += [*own_numbers, *(c for c in level.columns if c not in level.text_columns)]
    return list(dict.fromkeys(texts)), list(dict.fromkeys(numbers))


def values_from_columns(
    target: Target, rows: "pd.DataFrame", sizes: Callable[[], np.ndarray]
) -> list[dict[str, np.ndarray]]:
    """Return the tables of `Kind.from_columns`, each with which atom or pair its rows are.

    `rows` has one row for each value of `target`. `sizes()` counts the atoms of their structures.
    """
    place = target.kind.level.from_columns(rows, target.kind.type_names)
    return [place | table for table in target.kind.from_columns(rows, sizes)]


def _levels(targets: Sequence[Target]) -> list[Level]:
    return [level for level in LEVELS.values() if any(t.kind.level is level for t in targets)]
