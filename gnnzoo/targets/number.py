"""A number for each structure or atom, such as a band gap or a magnetic moment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gnnzoo.elements import SYMBOLS
from gnnzoo.structures.material import Material
from gnnzoo.targets.kind import Kind
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.source import ColumnLabels, LabelColumn


class Number(Kind):
    """One real number. It may be learned as a logarithm or per atom, and may have a minimum."""

    name = "number"

    @property
    def may_be_extensive(self) -> bool:
        return self.is_single

    @classmethod
    def read(cls, column: LabelColumn) -> ColumnLabels:
        table, owners, problems = column.single_values()
        numbers, reasons = table.numbers(column.name)
        if reasons and np.isnan(numbers).all():
            advice = f" (if these are classes, set targets.{column.name}.kind=classes)"
            reasons[min(reasons)] += advice
        if column.fields.get("log"):
            for index in np.flatnonzero(numbers <= 0).tolist():
                reasons[index] = f"{numbers[index]:g} is not positive, so it has no logarithm"
        problems |= {owners[index]: reason for index, reason in reasons.items()}
        values = [None if np.isnan(number) else number for number in numbers.tolist()]
        return ColumnLabels(column.by_row(values, owners), problems, {"classes": ()})


class AuxiliaryAtomNumber(Number):
    """An auxiliary number of each atom, such as a chemical shift. Each element is scaled apart."""

    def fit_scaling(
        self, labels: Mapping[Any, np.ndarray], materials: Sequence[Material]
    ) -> Scaling:
        elements = np.array(SYMBOLS)[np.concatenate([m.sites.numbers for m in materials])]
        return with_groups(super().fit_scaling(labels, materials), labels[self.target], elements)


def with_groups(scaling: Scaling, values: np.ndarray, names: np.ndarray) -> Scaling:
    """Return `scaling` with a shift and scale for the `values` of each of their `names`."""
    known = ~np.isnan(values)
    by_name = {name: values[known & (names == name)] for name in np.unique(names[known]).tolist()}
    groups = {
        name: (float(x.mean()), float(x.std()) or scaling.scale) for name, x in by_name.items()
    }
    return scaling.model_copy(update={"groups": groups})
