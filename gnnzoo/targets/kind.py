"""The contract of a kind of target: all that depends on what its values are, bar the network.

`Kind` itself handles real numbers, with any number of components. A subclass says how its labels
are read, and overrides what differs. Its head is in `gnnzoo.predictor.heads`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.structures.material import Material
from gnnzoo.targets.levels import LEVELS
from gnnzoo.targets.record import Scaling, TargetRecord
from gnnzoo.targets.source import ColumnLabels, LabelColumn

if TYPE_CHECKING:
    import pandas as pd

Purpose = Literal["properties", "potential", "pairs"]
Cells = dict[str, np.ndarray]  # by column
COVERAGE = 0.9  # the share of labels that an interval is to hold
INTERVAL_ENDS = ("_low", "_high")
SMALLEST_ERROR = 1e-12  # errors are combined by their logarithms, and 0 has none


class Kind:
    """How one target is read, scaled, scored and written. Get it as `target.kind`."""

    name: ClassVar[str]  # as in the setting `targets.NAME.kind`
    purpose: ClassVar[Purpose] = "properties"  # chooses the default architecture and recipe
    graph_settings: ClassVar[Mapping[str, Any]] = {}  # the `GraphSpec` values that its head needs
    is_categorical: ClassVar[bool] = False  # whether values are names, and not amounts
    has_interval: ClassVar[bool] = True
    may_be_undefined: ClassVar[bool] = False  # whether NaN is a sound prediction
    scored_per_atom: ClassVar[bool] = False  # whether errors are divided by the number of atoms
    is_sequence: ClassVar[bool] = False  # whether the components are neighbours along an axis
    turns_with_structure: ClassVar[bool] = False  # whether the components refer to its axes
    # If it does: the components of a value 1 that no rotation changes, which trees can learn.
    isotropic_value: ClassVar[np.ndarray | None] = None

    def __init__(self, target: TargetRecord) -> None:
        self.target, self.level = target, LEVELS[target.level]

    def check(self) -> None:
        """Raise a ValueError if the target has a setting that this kind cannot have."""

    # What the values are.

    @property
    def components(self) -> tuple[str, ...]:
        """The names of a value's components, such as x, y and z. A single number has none."""
        return ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one label: () for a number or a class."""
        return (len(self.components),) if self.components else ()

    @property
    def is_output(self) -> bool:
        """Whether predictions hold it. An auxiliary target only guides training, and is scored."""
        return self.target.role != "auxiliary"

    @property
    def has_fixed_meaning(self) -> bool:
        """Whether two targets with this name are the same quantity, even if neither has a unit."""
        return self.is_categorical or self.target.role is not None

    @property
    def is_single(self) -> bool:
        """Whether a structure has just one number or class of it."""
        return not (self.level.has_many or self.components)

    @property
    def may_be_extensive(self) -> bool:
        """Whether it is for the labels to show if the value grows with the cell."""
        return False

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names that a value can take, if it `is_categorical`."""
        return ()

    @property
    def type_names(self) -> tuple[str, ...]:
        """The types of values that are scaled, scored and drawn apart, such as 1JHC and 2JHH."""
        return ()

    @property
    def description(self) -> list[str]:
        """Phrases for a model's card, such as "in eV" and "for each atom"."""
        target = self.target
        phrases = [
            f"in {target.unit}" if target.unit else "",
            " or ".join(self.class_names),
            f"for each {self.level.name}" if self.level.has_many else "",
            "" if target.minimum is None else f"never below {target.minimum:g}",
        ]
        return [phrase for phrase in phrases if phrase]

    @property
    def identity(self) -> tuple[str, ...]:
        """What two models' targets must share for their predictions to be averaged."""
        names = *self.class_names, *self.type_names, *self.components
        return (self.target.name, self.target.unit, f"per {self.level.name}", *names)

    # Labels.

    @classmethod
    def read(cls, column: LabelColumn) -> ColumnLabels:
        """Return each row's label, in the column's own unit, and the rows that cannot be used."""
        raise NotImplementedError

    def encode(self, labels: Sequence[Any]) -> np.ndarray:
        """Return a flat list of labels as float64 [labels, *shape], with NaN for None."""
        name = self.target.name
        if self.shape and not isinstance(labels, np.ndarray):
            labels = [np.full(self.shape, np.nan) if label is None else label for label in labels]
        try:
            values = np.array(labels, dtype=np.float64).reshape(len(labels), *self.shape)
        except (TypeError, ValueError) as error:
            raise GnnzooError(f"the labels of {name!r} must be numbers: {error}") from None
        if np.isinf(values).any():
            raise GnnzooError(f"a label of {name!r} is infinite")
        if self.target.log and (values <= 0).any():
            raise GnnzooError(f"{name!r} is logarithmic, but a label is zero or negative")
        return values

    def encode_rows(self, labels: Sequence[Any], materials: Sequence[Material]) -> Any:
        """Return a data set's labels, encoded: one array, or for atoms and pairs a list of them."""
        name = self.target.name
        if len(labels) != len(materials):
            raise GnnzooError(f"{name!r} has {len(labels)} labels for {len(materials)} structures")
        if not self.level.has_many:
            return self.encode(labels)
        arrays = []
        for row, (values, material) in enumerate(zip(labels, materials, strict=True)):
            count = self.level.count(material)
            arrays.append(self.encode([None] * count if values is None else values))
            if len(arrays[-1]) != count:
                raise GnnzooError(
                    f"{name!r} has {len(values)} labels for the {count} {self.level.name}s of "
                    f"row {row}"
                )
        return arrays

    def as_matrix(self, labels: Sequence[Any]) -> np.ndarray:
        """Return labels, none of them missing, as [labels, columns] for a least-squares fit."""
        values = np.array(labels, dtype=np.float64).reshape(len(labels), len(self.columns))
        return np.log10(values) if self.target.log else values

    def row_numbers(self, labels: Any) -> np.ndarray:
        """Return one number for each row of `encode_rows`, whatever its axes and its atoms' order.

        That is the label itself, or the root mean square of an array.
        """
        if self.is_single:
            return labels
        totals = np.array([self._sum_of_squares(array) for array in labels])
        counts = np.array([np.count_nonzero(~np.isnan(array)) for array in labels])
        return np.sqrt(totals / np.where(counts, counts, np.nan))

    def _sum_of_squares(self, values: np.ndarray) -> float:
        return float(np.nansum(np.square(values)))

    def fit_scaling(
        self, labels: Mapping[Any, np.ndarray], materials: Sequence[Material]
    ) -> Scaling:
        """Return the shift and scale of the training rows `materials`.

        `labels` holds the encoded labels of these rows, end to end, for each target of the model.
        """
        values = self.learned_values(labels[self.target], materials)
        return Scaling(shift=float(np.nanmean(values)), scale=float(np.nanstd(values)) or 1.0)

    def learned_values(self, labels: np.ndarray, materials: Sequence[Material]) -> np.ndarray:
        """Return encoded labels as they are scaled: per atom if extensive, and as any logarithm."""
        if self.target.extensive:
            labels = (labels.T / atom_counts(materials)).T
        return np.log10(labels) if self.target.log else labels

    def adapt_scaling(
        self, scaling: Scaling, materials: Sequence[Material], residuals: Callable[[], np.ndarray]
    ) -> Scaling:
        """Return the scaling for fine-tuning on `materials` with a parent's head and `scaling`.

        `residuals()` gives their labels less what that head predicts.
        """
        return scaling

    def mean_of_orderings(
        self, values: Sequence[np.ndarray], sites: Sequence[np.ndarray], material: Material
    ) -> np.ndarray:
        """Return a material's prediction, from the `values` of its graphs, which lie on `sites`.

        Their last axis holds the value, and then any interval's two ends.
        """
        return self.level.mean_of_orderings(values, sites, material)

    # Scores.

    history_metric: ClassVar[str] = "mae"  # the score that each epoch logs
    higher_is_better: ClassVar[bool] = False  # of `metric` and of `history_metric`
    baseline_name: ClassVar[str] = "the training median"
    score_note: ClassVar[str] = ""  # explains any scores of its own, in a report

    @property
    def metric(self) -> str:
        """The key of the score that ranks models."""
        return "mae"

    @property
    def metric_label(self) -> str:
        """`metric` in words, such as "MAE of gap (eV)"."""
        return f"MAE of {self.target.name}" + (f" ({self.score_unit})" if self.score_unit else "")

    @property
    def score_unit(self) -> str:
        """The unit of the scores, and of the values that `from_columns` returns."""
        return f"{self.target.unit}/atom" if self.scored_per_atom else self.target.unit

    def score(
        self,
        labels: np.ndarray,
        values: np.ndarray,
        bounds: Sequence[np.ndarray] = (),
        materials: Sequence[Material] = (),
    ) -> dict[str, Any]:
        """Return the scores of the `values` that have a label.

        All arrays hold those of `materials` end to end. `bounds` is the two ends of the intervals.
        """
        if self.scored_per_atom:
            sizes = atom_counts(materials)
            labels, values, bounds = labels / sizes, values / sizes, [x / sizes for x in bounds]
        known = ~np.isnan(labels) & ~np.isnan(values)
        if not known.any():
            return {"count": 0}
        from sklearn import metrics  # slow to import, and predicting needs no scores

        constant = self.best_constant(np.where(known, labels, np.nan))[known]
        labels, values = labels[known], values[known]
        variation = np.square(labels - constant).sum() if labels.var() > 0 else 0
        scores = {
            "count": len(labels),
            "unit": self.score_unit,
            "mae": float(metrics.mean_absolute_error(labels, values)),
            "rmse": float(metrics.root_mean_squared_error(labels, values)),
            "max_error": float(metrics.max_error(labels, values)),
            "r2": float(1 - np.square(labels - values).sum() / variation) if variation else None,
        }
        if len(bounds):
            low, high = (end[known] for end in bounds)
            scores["coverage"] = float(np.mean((low <= labels) & (labels <= high)))
            scores["interval_width"] = float(np.mean(high - low))
        return scores

    def best_constant(self, labels: np.ndarray) -> np.ndarray:
        """Return, for each of `labels`, the guess that knows no structure: R2 is 0 for it."""
        return np.full_like(labels, labels[~np.isnan(labels)].mean())

    def history_column(self, stage: str = "val") -> str:
        """Return the name under which each epoch logs `history_metric`, such as "val_mae/gap"."""
        return f"{stage}_{self.history_metric}/{self.target.name}"

    def error(self, scores: Mapping[str, Any]) -> float:
        """Return `metric` as a positive error, which can be multiplied with other targets'."""
        return max(scores[self.metric], SMALLEST_ERROR)

    def history_error(self, value: float) -> float:
        """Return a value of `history_metric` as a positive error."""
        return value + SMALLEST_ERROR

    def value_errors(self, values: "pd.DataFrame") -> np.ndarray:
        """Return the error of each row of a table made by `from_columns`."""
        return np.abs(values["predicted"].to_numpy() - values["label"].to_numpy())

    def value_losses(self, values: "pd.DataFrame") -> np.ndarray:
        """Return what ranks the rows of such a table from best to worst."""
        return self.value_errors(values)

    def baseline_scores(self, train: "pd.DataFrame", scored: "pd.DataFrame") -> dict[str, Any]:
        """Return the scores of always answering `baseline_name`. Both are `from_columns` tables."""
        return {"mae": np.abs(scored["label"].to_numpy() - train["label"].median()).mean()}

    def parity_panels(self, values: "pd.DataFrame") -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return by title the labels and predictions of any parts that a report draws apart."""
        return {}

    # Columns of a CSV file.

    @property
    def columns(self) -> list[str]:
        """The columns of a value: the target's name, or `<name>_<component>` for each component."""
        return [f"{self.target.name}_{axis}" for axis in self.components] or [self.target.name]

    @property
    def probability_columns(self) -> list[str]:
        """The column of each class's probability."""
        return []

    def value(self, predicted: np.ndarray) -> np.ndarray:
        """Return what a user is given for a head's decoded output."""
        return predicted

    def cells(self, predicted: np.ndarray) -> Cells:
        """Return one structure's cells of `columns` and `probability_columns`."""
        return self.split(self.value(predicted))

    def label_cells(self, labels: np.ndarray) -> Cells:
        """Return one structure's encoded labels as the cells of `<column>_label`."""
        return self.split(labels, "_label")

    def spread_cells(self, by_model: Sequence[np.ndarray]) -> Cells:
        """Return the standard deviation among several models as the cells of `<column>_spread`."""
        return self.split(np.std(by_model, axis=0, ddof=1), "_spread")

    def split(self, values: np.ndarray, suffix: str = "") -> Cells:
        """Return each component of `values` under its column's name, followed by `suffix`."""
        parts = np.moveaxis(values, -1, 0) if self.components else [values]
        return {column + suffix: part for column, part in zip(self.columns, parts, strict=True)}

    def stored_columns(self, header: Collection[str]) -> tuple[list[str], list[str]]:
        """Return the columns of text, and those of numbers, that `from_columns` reads."""
        ends = ("", "_label", *(INTERVAL_ENDS if self._has_bounds(header) else ()))
        return [], [column + end for column in self.columns for end in ends]

    def from_columns(self, rows: "pd.DataFrame", sizes: Callable[[], np.ndarray]) -> list[Cells]:
        """Return what `cells` and `label_cells` wrote, as one table for each component.

        Each has `label` and `predicted` in `score_unit`, and where they apply `component` and the
        interval's `width` and `covered`. `sizes()` counts the atoms of each row's structure.
        """
        divisor, tables = sizes() if self.scored_per_atom else 1.0, []
        has_bounds = self._has_bounds(rows.columns)
        for component, column in enumerate(self.columns):
            label, predicted = (rows[column + end].to_numpy() for end in ("_label", ""))
            if np.isinf(label).any() or np.isinf(predicted).any():
                raise GnnzooError(f"a value of {column!r} is infinite")
            table = {"label": label / divisor, "predicted": predicted / divisor}
            if has_bounds:
                low, high = (rows[column + end].to_numpy() for end in INTERVAL_ENDS)
                table["width"] = ((high - low) / divisor).astype(np.float32)
                table["covered"] = (low <= label) & (label <= high)
            if self.components:
                table["component"] = np.full(len(rows), component, dtype=np.int16)
            tables.append(table)
        return tables

    def describe(self, value: Any) -> str:
        """Return which atom, pair or component a row of `from_columns` is; "" if `is_single`."""
        place = self.level.describe(value, self.type_names)
        component = self.components[value["component"]] if self.components else ""
        return ", ".join(filter(None, [place, component]))

    def _has_bounds(self, header: Collection[str]) -> bool:
        low = f"{self.columns[0]}_low"
        return low in header and f"{low}_label" not in header  # or it is another target's name


def atom_counts(materials: Sequence[Material]) -> np.ndarray:
    """Return the number of atoms in each material's cell."""
    return np.array([material.atom_count for material in materials])
