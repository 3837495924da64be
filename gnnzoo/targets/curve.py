"""A fixed number of values along an axis, such as a density of states or a spectrum."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.structures.material import Material
from gnnzoo.targets.arrays import read_arrays, shape_text
from gnnzoo.targets.kind import INTERVAL_ENDS, Cells, Kind
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.source import ColumnLabels, LabelColumn

if TYPE_CHECKING:
    import pandas as pd

MOST_POINTS = 10_000  # each has four columns in predictions.csv, and a spreadsheet holds 16,384
ZEROS_OF_A_FLOOR = 0.01  # the share of values that are 0, and none less, where 0 is a minimum


class Curve(Kind):
    """The same points of an axis for every structure. The values do not turn with it."""

    name = "curve"
    is_sequence = True
    baseline_name = "the median training curve"

    def check(self) -> None:
        if not 2 <= (self.target.length or 0) <= MOST_POINTS:
            raise ValueError(f"a curve needs a length from 2 to {MOST_POINTS:,}")
        if self.level.has_many:
            raise ValueError(f"a curve for each {self.level.name} is not supported")

    @cached_property
    def components(self) -> tuple[str, ...]:
        return tuple(map(str, range(self.target.length or 0)))

    @property
    def may_be_extensive(self) -> bool:
        return True

    @property
    def description(self) -> list[str]:
        return [f"a curve of {self.target.length} values", *super().description]

    @classmethod
    def read(cls, column: LabelColumn) -> ColumnLabels:
        arrays, problems = read_arrays(column.source.table.columns[column.name])
        length = _common_length(column, arrays)
        values: list[Any] = [None] * len(column.source.entries)
        for row, array in arrays.items():
            if array.size != length:
                problems[row] = f"it has {array.size} values, and most rows have {length}"
            elif column.fields.get("log") and array.min() <= 0:
                problems[row] = f"{array.min():g} is not positive, so it has no logarithm"
            else:
                values[row] = array.ravel()
        found: dict[str, Any] = {"length": length}
        is_open = column.fields.get("length") is None and column.fields.get("minimum") is None
        if is_open and _rests_on_zero([array for array in values if array is not None]):
            found["minimum"] = 0.0
        return ColumnLabels(values, problems, found)

    def fit_scaling(
        self, labels: Mapping[Any, np.ndarray], materials: Sequence[Material]
    ) -> Scaling:
        """Return the mean curve as the shift, and one scale, so that all points weigh alike.

        Spectra that are peaks above a minimum of 0, and little like their mean, get no shift.
        """
        values = self.learned_values(labels[self.target], materials)
        means = np.nanmean(values, axis=0)
        scale = float(np.nanstd(values - means)) or 1.0
        is_peaked = np.nanmedian(values) < scale and scale > 0.5 * np.nanstd(values)
        if self.target.minimum == 0 and is_peaked:
            return Scaling(scale=scale)
        groups = {
            name: (mean, scale) for name, mean in zip(self.components, means.tolist(), strict=True)
        }
        return Scaling(shift=float(means.mean()), scale=scale, groups=groups)

    def best_constant(self, labels: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.nanmean(labels, axis=0), labels.shape)

    def baseline_scores(self, train: "pd.DataFrame", scored: "pd.DataFrame") -> dict[str, Any]:
        guesses = scored["component"].map(train.groupby("component")["label"].median())
        return {"mae": (scored["label"] - guesses).abs().mean()}

    def from_columns(self, rows: "pd.DataFrame", sizes: Callable[[], np.ndarray]) -> list[Cells]:
        """Return what `Kind.from_columns` does, with any interval's `low` and `high` end."""
        tables = super().from_columns(rows, sizes)
        for table, column in zip(tables, self.columns, strict=True):
            if "width" in table:
                table["low"], table["high"] = (rows[column + e].to_numpy() for e in INTERVAL_ENDS)
        return tables

    def describe(self, value: Any) -> str:
        return f"point {value['component']}"


def _common_length(column: LabelColumn, arrays: Mapping[int, np.ndarray]) -> int:
    """Return the length that most `arrays` have, or raise if they are no curves of one axis."""
    if not arrays:  # each row is then reported with its own cause
        return column.fields.get("length") or 2
    ((shape, count),) = Counter(array.shape for array in arrays.values()).most_common(1)
    where, length = f"{column.source.table.source}: {column.name!r}", int(np.prod(shape))
    if len(shape) > 1 and shape != (3, 3):
        raise GnnzooError(f"{where} holds {shape_text(shape)} numbers, and a curve is one list")
    if length == 1:
        raise GnnzooError(
            f"{where} holds single numbers, and no curves; for those, set "
            f"targets.{column.name}.kind=number"
        )
    if 2 * count <= len(arrays):
        sizes = [array.size for array in arrays.values()]
        raise GnnzooError(
            f"{where} has from {min(sizes)} to {max(sizes)} values in a cell, and not one for "
            "each atom. If these are curves, interpolate them all to the same points"
        )
    if length > MOST_POINTS:
        raise GnnzooError(f"{where} has {length:,} values, and a curve may have {MOST_POINTS:,}")
    return length


def _rests_on_zero(curves: Sequence[np.ndarray]) -> bool:
    """Return whether curves are often 0 and never less, as a density of states is."""
    values = np.array(curves)
    return bool(values.size and values.min() == 0 and (values == 0).mean() >= ZEROS_OF_A_FLOOR)
