"""A number for each chosen pair of a molecule's atoms, such as an NMR coupling."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnzoo.structures.material import Material
from gnnzoo.targets.kind import Kind
from gnnzoo.targets.number import with_groups
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.source import ColumnLabels, LabelColumn

if TYPE_CHECKING:
    import pandas as pd

ONLY_TYPE = "pair"  # of a table that has no column of types


class Pair(Kind):
    """Each type of pair, such as 1JHC, has its own scale, scores and interval factor."""

    name = "pair"
    purpose = "pairs"
    graph_settings = {"fold": False}
    baseline_name = "the training median of each type"

    @property
    def type_names(self) -> tuple[str, ...]:
        return self.target.types or ()

    @classmethod
    def read(cls, column: LabelColumn) -> ColumnLabels:
        pairs, entries = column.source.pairs, column.source.entries
        assert pairs is not None
        numbers, reasons = pairs.table.numbers(column.name)
        is_bad = np.isin(np.arange(len(numbers)), list(reasons))
        values, problems, types = [], {}, set()
        for molecule, (rows, entry) in enumerate(zip(pairs.groups, entries, strict=True)):
            values.append(None if np.isnan(numbers[rows]).all() else numbers[rows])
            if len(bad := rows[is_bad[rows]]):
                problems[molecule] = f"line {pairs.table.lines[bad[0]]}: {reasons[bad[0]]}"
            if entry.material and entry.material.pairs:
                types |= set(entry.material.pairs.types.tolist())
        known = column.fields.get("types") or ()
        fields = {
            "level": "pair",
            "types": known if known and types <= set(known) else sorted(types) or [ONLY_TYPE],
            "unit": column.fields["unit"] or pairs.usual_units.get(column.name, ""),
        }
        return ColumnLabels(values, problems, fields)

    def fit_scaling(
        self, labels: Mapping[Any, np.ndarray], materials: Sequence[Material]
    ) -> Scaling:
        overall = super().fit_scaling(labels, materials)
        return with_groups(overall, labels[self.target], _types_of(materials))

    @property
    def metric(self) -> str:
        return "log_mae" if len(self.type_names) > 1 else "mae"

    @property
    def metric_label(self) -> str:
        if self.metric == "mae":
            return super().metric_label
        return f"log MAE of {self.target.name}, averaged over types"

    def score(
        self,
        labels: np.ndarray,
        values: np.ndarray,
        bounds: Sequence[np.ndarray] = (),
        materials: Sequence[Material] = (),
    ) -> dict[str, Any]:
        """Return the scores of all pairs, with those of each type under `types`."""
        scores = super().score(labels, values, bounds)
        if not scores["count"]:
            return scores
        types, by_type = _types_of(materials), {}
        for name in np.unique(types[~np.isnan(labels) & ~np.isnan(values)]).tolist():
            rows = types == name
            by_type[name] = super().score(labels[rows], values[rows], [x[rows] for x in bounds])
        return scores | _summary(by_type)

    def error(self, scores: Mapping[str, Any]) -> float:
        return math.exp(scores["log_mae"]) if self.metric == "log_mae" else super().error(scores)

    def baseline_scores(self, train: "pd.DataFrame", scored: "pd.DataFrame") -> dict[str, Any]:
        medians = train.groupby("type")["label"].median().reindex(range(len(self.type_names)))
        guesses = medians.fillna(train["label"].median()).to_numpy()[scored["type"].to_numpy()]
        errors = (scored["label"] - guesses).abs()
        means = errors.groupby(scored["type"].to_numpy()).mean()
        by_type = {self.type_names[index]: {"mae": mae} for index, mae in means.items()}
        return {"mae": errors.mean(), **_summary(by_type)}


class PairSum(Pair):
    """A pair target that is predicted as the sum of others, its `parts`."""


def _types_of(materials: Sequence[Material]) -> np.ndarray:
    return np.concatenate([material.pairs.types for material in materials if material.pairs])


def _summary(by_type: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the scores by type with `log_mae`, the mean of ln(MAE) that CHAMPS was judged by."""
    logarithms = [np.log(max(scores["mae"], 1e-9)) for scores in by_type.values()]
    return {"log_mae": float(np.mean(logarithms)), "types": by_type}
