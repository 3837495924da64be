"""Tables in which many rows belong to one molecule."""

from collections.abc import Sequence

import numpy as np

from gnnzoo.data.tables.table import Table

MOLECULE = "molecule_name"


def rows_by_name(names: Sequence[str]) -> dict[str, np.ndarray]:
    """The rows of each name, wherever they stand, in the order in which the names first come."""
    numbers: dict[str, int] = {}
    groups = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    ends = np.cumsum(np.bincount(groups))[:-1]
    return dict(zip(numbers, np.split(np.argsort(groups, kind="stable"), ends), strict=True))


def whole_numbers(table: Table, column: str) -> np.ndarray:
    """A column of atom indices; -1 where a cell holds none."""
    texts = table.text(column)
    # Millions of rows hold a few dozen different texts.
    known = {text: _index(text.removesuffix(".0")) for text in set(texts)}
    return np.array([known[text] for text in texts], dtype=np.int64)


def _index(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else -1
