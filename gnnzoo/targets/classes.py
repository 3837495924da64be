"""A class for each structure or atom, such as metal or insulator."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.structures.material import Material
from gnnzoo.tables.cells import cell_text, is_missing, to_nfc
from gnnzoo.tables.numbers import is_number, plain_text
from gnnzoo.tables.table import normalized_name
from gnnzoo.targets.kind import Cells, Kind
from gnnzoo.targets.levels import indices_of
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.source import ColumnLabels, LabelColumn

if TYPE_CHECKING:
    import pandas as pd

MAX_CLASSES = 1000
# Text such as `1.2 eV`, `<0.1`, `=B2/2` or `#REF!` is a faulty number, and never a class.
_FAULTY_NUMBER = re.compile(r"[<>~≈≤≥(]?\s*[-+]?[.,]?\d|[=#\[]|.*\d[.,]\d")
_TRUTH = {"0": "false", "1": "true", "false": "0", "true": "1"}


class Classes(Kind):
    """Labels are names, encoded as their index. A head predicts the probability of each."""

    name = "classes"
    is_categorical = True
    has_interval = False
    history_metric = "accuracy"
    higher_is_better = True
    baseline_name = "the commonest training class"

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.target.classes

    @classmethod
    def read(cls, column: LabelColumn) -> ColumnLabels:
        table, owners, problems = column.single_values()
        classes = column.fields["classes"]
        names = class_names(table.columns[column.name], classes)
        found = set(filter(None, names))
        if not found <= set(classes):
            if len(found) > MAX_CLASSES or 10 < len(found) == sum(map(bool, names)):
                raise GnnzooError(
                    f"{table.source}: column {column.name!r} holds {len(found)} different texts, "
                    f"so it is neither numbers nor classes, of which there may be {MAX_CLASSES}"
                )
            classes = tuple(sorted(found))
        return ColumnLabels(column.by_row(names, owners), problems, {"classes": classes})

    def encode(self, labels: Sequence[Any]) -> np.ndarray:
        return np.array([self._index(label) for label in labels], dtype=np.float64)

    def as_matrix(self, labels: Sequence[Any]) -> np.ndarray:
        return (np.array(labels)[:, None] == np.array(self.class_names)).astype(np.float64)

    def _index(self, label: Any) -> float:
        if label is None or label != label:
            return np.nan
        classes = self.target.classes
        for name in (str(label), *(unicodedata.normalize(f, str(label)) for f in ("NFC", "NFD"))):
            if name in classes:
                return classes.index(name)
        raise GnnzooError(f"{label!r} is no class of {self.target.name!r}: {list(classes)}")

    def fit_scaling(
        self, labels: Mapping[Any, np.ndarray], materials: Sequence[Material]
    ) -> Scaling:
        return Scaling()

    @property
    def metric(self) -> str:
        return "balanced_accuracy"

    @property
    def metric_label(self) -> str:
        return f"balanced accuracy of {self.target.name}"

    def score(
        self,
        labels: np.ndarray,
        values: np.ndarray,
        bounds: Sequence[np.ndarray] = (),
        materials: Sequence[Material] = (),
    ) -> dict[str, Any]:
        """Return the scores of the probabilities `values`, over the classes that have a label."""
        known = ~np.isnan(labels) & ~np.isnan(values[:, 0])
        if not known.any():
            return {"count": 0}
        from sklearn import metrics  # slow to import, and predicting needs no scores

        labels, values = labels[known].astype(int), values[known]
        present, predicted = np.unique(labels), values.argmax(axis=1)
        recall = metrics.recall_score(labels, predicted, labels=present, average="macro")
        area = None
        if len(present) > 1:
            area = float(metrics.roc_auc_score(labels[:, None] == present, values[:, present]))
        return {
            "count": len(labels),
            "accuracy": float(metrics.accuracy_score(labels, predicted)),
            "balanced_accuracy": float(recall),
            "roc_auc": area,
        }

    def error(self, scores: Mapping[str, Any]) -> float:
        """Return max(1 - balanced accuracy, 0.5 / count): an error of 0 would zero a product."""
        return max(1 - scores[self.metric], 0.5 / scores["count"])

    def history_error(self, value: float) -> float:
        return 1.01 - value  # the hundredth keeps a perfect accuracy from zeroing a product

    def value_errors(self, values: "pd.DataFrame") -> np.ndarray:
        """Return 1 where the class is wrong, and 0 where it is right."""
        return np.sign(super().value_errors(values))

    def value_losses(self, values: "pd.DataFrame") -> np.ndarray:
        """Return 1 less the probability that each row's label was given."""
        labels = values["label"].to_numpy().astype(int)
        probabilities = values[[f"p{k}" for k in range(len(self.class_names))]].to_numpy()
        return 1 - probabilities[np.arange(len(labels)), labels]

    def baseline_scores(self, train: "pd.DataFrame", scored: "pd.DataFrame") -> dict[str, Any]:
        labels = scored["label"].to_numpy()
        commonest, present = train["label"].mode().iloc[0], np.unique(labels)
        return {
            "accuracy": np.mean(labels == commonest),
            "balanced_accuracy": np.mean(present == commonest),
            "roc_auc": 0.5 if len(present) > 1 else None,
        }

    @property
    def probability_columns(self) -> list[str]:
        return [f"p({self.target.name}={name})" for name in self.class_names]

    def value(self, predicted: np.ndarray) -> np.ndarray:
        """Return the likeliest class, or "" where there are no probabilities."""
        likeliest = np.array(self.class_names)[predicted.argmax(axis=-1)]
        return np.where(np.isnan(predicted[..., 0]), "", likeliest)

    def cells(self, predicted: np.ndarray) -> Cells:
        probabilities = {c: predicted[..., k] for k, c in enumerate(self.probability_columns)}
        return super().cells(predicted) | probabilities

    def label_cells(self, labels: np.ndarray) -> Cells:
        indices = np.nan_to_num(labels, nan=-1).astype(int)
        return super().label_cells(np.array([*self.class_names, ""])[indices])

    def spread_cells(self, by_model: Sequence[np.ndarray]) -> Cells:
        """Return the largest standard deviation of any class's probability."""
        return self.split(np.std(by_model, axis=0, ddof=1).max(axis=-1), "_spread")

    def stored_columns(self, header: Collection[str]) -> tuple[list[str], list[str]]:
        return [f"{self.target.name}_label"], self.probability_columns

    def from_columns(self, rows: "pd.DataFrame", sizes: Callable[[], np.ndarray]) -> list[Cells]:
        """Return one table: `label` and `predicted` as indices, and probabilities `p0`, `p1`..."""
        probabilities = rows[self.probability_columns].to_numpy()
        indices = indices_of(rows[f"{self.target.name}_label"], ("", *self.class_names))
        table = {
            "label": np.where(indices, indices - 1.0, np.nan),
            "predicted": probabilities.argmax(axis=1).astype(float),
        }
        return [table | {f"p{index}": column for index, column in enumerate(probabilities.T)}]


def looks_like_classes(cells: Sequence[Any], known: Sequence[str] = ()) -> bool:
    """Return whether the cells hold words, only 0 and 1, or the `known` classes of a model."""
    texts = {_class_text(cell) for cell in cells if not is_missing(cell)}
    if texts == {"0", "1"} or (known and texts <= {*map(to_nfc, known), "0", "1"}):
        return True
    return bool(texts) and not any(_FAULTY_NUMBER.match(plain_text(text)) for text in texts)


def class_names(cells: Sequence[Any], known: Sequence[str] = ()) -> list[str | None]:
    """Return each cell's class. Spellings that differ only in case, spacing or Unicode are one."""
    texts = ["" if is_missing(cell) else _class_text(cell) for cell in cells]
    if any(text and not is_number(text) and text.casefold() not in _TRUTH for text in texts):
        # Among words, "none" is a class like any other, as in none/FM/AFM.
        words = (cell_text(cell) for cell in cells)
        texts = [w if w.casefold() == "none" else t for w, t in zip(words, texts, strict=True)]
    spellings = {name.casefold(): name for name in ("True", "False")}
    for text, _ in Counter(filter(None, texts)).most_common():
        spellings.setdefault(normalized_name(text), text)
    if len(known) == 2:
        spellings |= {_TRUTH[name.casefold()]: name for name in known if name.casefold() in _TRUTH}
    spellings |= {normalized_name(name): name for name in known}
    return [spellings[normalized_name(text)] if text else None for text in texts]


def _class_text(cell: Any) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", cell_text(cell))
