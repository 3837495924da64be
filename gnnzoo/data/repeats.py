"""Tell whether a structure's several labels are repeats, or follow another column."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.data.graphed import structure_bytes
from gnnzoo.data.inputs import INPUT_OPTION, FurtherInput
from gnnzoo.errors import GnnzooError
from gnnzoo.structures.material import Material
from gnnzoo.tables.cells import cell_text
from gnnzoo.tables.source import Source
from gnnzoo.tables.table import Table
from gnnzoo.targets.target import Target

MAX_ROWS = 5000  # of repeated structures; more tell nothing new
MAX_CATEGORIES = 100  # of a column that is taken as categories
NEGLIGIBLE = 0.02  # differences below this share of the labels' standard deviation do no harm
MAX_P_VALUE = 1e-4  # the chance that plain repeats seem to follow a column
MIN_SHARE = 0.3  # of the differences, that a column must explain


class _Fit(NamedTuple):
    share: float  # of the variance within structures that a column explains
    p_value: float


def repeated_rows(
    materials: Mapping[int, Material], fields: Sequence[str], inputs: Sequence[FurtherInput] = ()
) -> list[list[int]]:
    """Return the rows of each structure that stands, atom for atom, in more than one.

    Rows that differ in one of `inputs`, or in a plug-in field of `fields`, are no repeats.
    """
    rows = defaultdict(list)
    for row, material in materials.items():
        values = (each.value_of(material) for each in inputs)
        rows[hash(structure_bytes(material, fields)), *values].append(row)
    return [found for found in rows.values() if len(found) > 1]


def refuse_further_input(
    source: Source,
    target: Target,
    labels: Sequence[Any],
    repeated: Sequence[Sequence[int]],
    skip: Collection[str],
) -> None:
    """Refuse labels whose differences within a structure follow a column, such as a temperature.

    `repeated` holds the rows of each structure. The columns of `skip` are not suspected.
    """
    groups = [[row for row in rows if labels[row] is not None] for rows in repeated]
    groups = [rows for rows in groups if len(rows) > 1]
    sizes = np.array([len(rows) for rows in groups], dtype=np.int64)
    owners = np.repeat(np.arange(len(groups)), sizes)[:MAX_ROWS]
    rows = [row for found in groups for row in found][:MAX_ROWS]
    if not rows:
        return
    values = target.kind.as_matrix([labels[row] for row in rows])
    differences = _centred(values, owners)
    if not np.linalg.norm(differences) > NEGLIGIBLE * np.linalg.norm(values - values.mean(axis=0)):
        return
    fits = {}
    for name, cells in source.table.columns.items():
        cells = [cells[row] for row in rows]
        if name not in skip and not any(isinstance(c, list | dict | np.ndarray) for c in cells):
            fits[name] = _fit(Table(name, {name: cells}, rows), values, owners)
    explaining = [
        name for name, fit in fits.items() if fit.share > MIN_SHARE and fit.p_value < MAX_P_VALUE
    ]
    if not explaining:
        return
    # A row number follows a sorted column; the cause is the one with the fewer values.
    column = min(explaining, key=lambda name: len(set(source.table.text(name))))
    example = groups[owners[np.abs(differences).max(axis=1).argmax()]]
    raise GnnzooError(
        f"{source.table.source}: {source.entries[example[0]].id} has several values of "
        f"{target.name!r}, and the column {column!r} explains {fits[column].share:.0%} of such "
        f"differences. The model would not see it. Name it as a further input with {INPUT_OPTION}, "
        f"or keep the rows of one {column}. If the rows are repeats of one measurement, "
        f"set targets.{target.name}.check=false"
    )


def _fit(table: Table, values: np.ndarray, owners: np.ndarray) -> _Fit:
    """Return the surest fit of a table's one column to the labels, as categories or numbers."""
    (cells,) = table.columns.values()
    categories = np.unique([cell_text(cell) for cell in cells], return_inverse=True)[1]
    differences = _centred(values, owners)
    numbers = _numbers(table)
    if _is_the_label_again(categories, numbers, values):
        return _Fit(0, 1)
    # Each structure counts alike, whether the column moves its label much or little.
    spreads = np.sqrt(np.bincount(owners, (differences**2).sum(axis=1)) / np.bincount(owners))
    varies = spreads[owners] > 1e-9 * spreads.max()
    scaled = differences[varies] / spreads[owners[varies], None]
    designs = (
        [np.eye(categories.max() + 1)[categories]] if categories.max() < MAX_CATEGORIES else []
    )
    if numbers is not None:
        designs += [numbers[:, None], _ranks(numbers)[:, None]]
    free = len(scaled) - len(np.unique(owners[varies]))
    fits = [_regression(_centred(design, owners)[varies], scaled, free) for design in designs]
    if numbers is not None:  # a slope of its own for each structure, whose signs may differ
        x = _centred(numbers[:, None], owners)[varies]
        squares = np.bincount(owners[varies], x[:, 0] ** 2)
        moves = squares > 1e-18 * squares.max()
        products = [np.bincount(owners[varies], x[:, 0] * y)[moves] for y in scaled.T]
        explained = (np.square(products) / squares[moves]).sum() / (scaled**2).sum()
        fits.append(_significance(explained, moves.sum(), free))
    return min(fits, key=lambda fit: (fit.share <= MIN_SHARE, fit.p_value), default=_Fit(0, 1))


def _is_the_label_again(
    categories: np.ndarray, numbers: np.ndarray | None, values: np.ndarray
) -> bool:
    """Return whether a column is the label itself: classes renamed, or in another unit."""
    if values.shape[1] > 1:
        classes = values.argmax(axis=1).tolist()
        pairs = set(zip(categories.tolist(), classes, strict=True))
        return len(pairs) == len(set(classes)) == categories.max() + 1
    if (
        numbers is None or categories.max() < len(categories) / 4
    ):  # few values are those of a condition
        return False
    return any((np.diff(x[np.lexsort((x, values[:, 0]))]) >= 0).all() for x in (numbers, -numbers))


def _numbers(table: Table) -> np.ndarray | None:
    """Return the one column's numbers, if every cell holds one."""
    try:
        numbers, _ = table.numbers(next(iter(table.columns)))
    except GnnzooError:
        return None
    return None if np.isnan(numbers).any() else numbers


def _ranks(numbers: np.ndarray) -> np.ndarray:
    return np.unique(numbers, return_inverse=True)[1].astype(np.float64)


def _centred(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Return `values` [rows, columns], less the mean of each row's structure."""
    sums = np.zeros((owners.max() + 1, values.shape[1]))
    np.add.at(sums, owners, values)
    return values - (sums / np.bincount(owners)[:, None])[owners]


def _regression(design: np.ndarray, values: np.ndarray, free: int) -> _Fit:
    weights, _, rank, _ = np.linalg.lstsq(design.round(12), values, 1e-8)
    return _significance(((design @ weights) ** 2).sum() / (values**2).sum(), int(rank), free)


def _significance(share: float, parameters: int, free: int) -> _Fit:
    """Return the adjusted R^2 and the F test's p-value, given `free` degrees of freedom."""
    from scipy.special import betainc  # slow to import, and few data sets come here

    if not 0 < parameters < free:
        return _Fit(0, 1)
    rest = max(1 - share, 0)
    p_value = betainc((free - parameters) / 2, parameters / 2, rest)
    return _Fit(1 - rest * free / (free - parameters), float(p_value))
