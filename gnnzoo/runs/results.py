"""What a folder says of a model, in the form that figures and tables draw on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnnzoo.errors import unknown
from gnnzoo.runs.records import Metrics, Scores, Summary, mean_scores
from gnnzoo.targets.target import Target


@dataclass(frozen=True)
class Outcome:
    """How a model did on one target."""

    target: Target
    part: str  # the key of `scores` that `values` belong to
    scores: dict[str, Scores]  # by part of the split, or by fold
    values: pd.DataFrame  # as `read_values` gives them, with `id` and `formula`
    labels: dict[str, pd.DataFrame]  # by part of the split: `label`, and for pairs `type`
    by_structure: pd.Series  # by `structure`: the label, or the mean error where there are several
    folds: int = 0  # how many `values` are pooled from

    @property
    def headline(self) -> Scores:
        return self.scores[self.part]

    @property
    def has_labels(self) -> bool:
        return "label" in self.values and not self.values.empty

    @property
    def unit(self) -> str:
        return self.target.unit + "/atom" * (self.target.role == "energy")

    @property
    def rows_name(self) -> str:
        """Such as "test rows of 5 folds"."""
        part = {"train": "training", "cross-validation": "test"}.get(self.part, self.part)
        folds = {0: "", 1: " of one fold"}.get(self.folds, f" of {self.folds} folds")
        return f"{part} rows{folds}"

    @property
    def title(self) -> str:
        return f"{self.target.name}, {self.rows_name}"

    def with_unit(self, quantity: str) -> str:
        return f"{quantity} ({self.unit})" if self.unit else quantity

    @property
    def errors(self) -> np.ndarray:
        return absolute_errors(self.target, self.values)

    def worst(self, count: int) -> pd.DataFrame:
        """The largest errors, or the least probable labels; each structure stands only once."""
        if self.target.classes:
            labels = self.values["label"].to_numpy().astype(int)
            badness = 1 - self.probabilities[np.arange(len(labels)), labels]
        else:
            badness = self.errors
        peaks = pd.Series(badness).groupby(self.values["structure"].to_numpy()).idxmax().to_numpy()
        peaks = peaks[self.errors[peaks] > 0]
        return self.values.iloc[peaks[np.argsort(-badness[peaks], kind="stable")[:count]]]

    @property
    def probabilities(self) -> np.ndarray:
        """[values, classes]"""
        return self.values[[f"p{k}" for k in range(len(self.target.classes))]].to_numpy()


@dataclass(frozen=True)
class Run:
    """A training run, a cross-validation or a Matbench task."""

    folder: Path
    record: Metrics | Summary
    data: str
    official: bool
    seconds: float
    settings: dict[str, Any]
    outcomes: dict[str, Outcome]
    auxiliary: dict[str, dict[str, Scores]]  # by target, then by part
    histories: list[pd.DataFrame]  # one for each fold
    plane: pd.DataFrame | None  # id, x, y, structure
    name: str

    @property
    def marks(self) -> list[str]:
        """What must stand beside any score of this run."""
        parent = self.record.pretrained
        return ["unofficial data"] * (not self.official) + [f"pretrained: {parent}"] * bool(parent)

    def outcome(self, target: str | None = None) -> Outcome:
        """By default, that of the first target."""
        if target is None:
            return next(iter(self.outcomes.values()))
        if target not in self.outcomes:
            raise unknown("target", target, self.outcomes)
        return self.outcomes[target]


def is_single(target: Target) -> bool:
    """Whether a structure has one value of it."""
    return target.level == "structure" and not target.shape


def absolute_errors(target: Target, values: pd.DataFrame) -> np.ndarray:
    """For classes, 1 where the class is wrong."""
    errors = np.abs(values["predicted"].to_numpy() - values["label"].to_numpy())
    return np.sign(errors) if target.classes else errors


def pooled(base: Outcome, part: str, folds: dict[int, Outcome]) -> Outcome:
    """`base`, judged by the rows that each of `folds` held out."""
    by_fold = {f"fold {fold}": outcome.headline for fold, outcome in folds.items()}
    return replace(
        base,
        part=part,
        scores={part: mean_scores(list(by_fold.values())), **by_fold},
        values=_joined([outcome.values for outcome in folds.values()]),
        folds=len(folds),
    )


def _joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Only the columns that all have: a fold with few validation rows has no intervals."""
    filled = [table for table in tables if not table.empty] or tables
    joined = pd.concat(filled, join="inner", ignore_index=True)
    # Each fold numbers its structures from 0.
    folds = np.repeat(range(len(filled)), [len(table) for table in filled])
    return joined.assign(structure=joined["structure"] * len(filled) + folds)
