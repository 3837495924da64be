"""A results folder once it is read: the scores and predicted values that a report draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnnzoo.errors import unknown
from gnnzoo.runs.predictions import INPUT_PREFIX
from gnnzoo.runs.records import CROSS_VALIDATION, Metrics, Scores, Summary, mean_scores
from gnnzoo.targets.kind import Kind
from gnnzoo.targets.target import Target


@dataclass(frozen=True)
class TargetResults:
    """How a model did on one target.

    Attributes:
        target: The target.
        part: The rows that it is judged on, such as "test". It is a key of `scores`.
        scores: The scores by part of the split, or by fold.
        values: One row for each labelled value of `part`, with `id`, `formula`, `structure`,
            `label` and `predicted`, and whatever else the target's kind reads.
        labels: The labels by part of the split: `label`, and any `type` or `component`.
        by_structure: Each structure's label, or its mean error where it has several values.
        cv_folds: The number of folds that `values` are pooled from; 0 for a single run.
    """

    target: Target
    part: str
    scores: dict[str, Scores]
    values: pd.DataFrame
    labels: dict[str, pd.DataFrame]
    by_structure: pd.Series
    cv_folds: int = 0

    @property
    def kind(self) -> Kind:
        """The target's kind."""
        return self.target.kind

    @property
    def headline(self) -> Scores:
        """The scores on the rows that the target is judged on."""
        return self.scores[self.part]

    @property
    def inputs(self) -> dict[str, str]:
        """The column of `values` that holds each further input's text, by the input's name."""
        columns = (column for column in self.values if column.startswith(INPUT_PREFIX))
        return {column.removeprefix(INPUT_PREFIX): column for column in columns}

    @property
    def has_labels(self) -> bool:
        """Whether there are labels to compare the predictions with."""
        return "label" in self.values and not self.values.empty

    @property
    def unit(self) -> str:
        """The unit of `values` and of the scores, such as eV/atom for a potential's energy."""
        return self.kind.score_unit

    @property
    def rows_name(self) -> str:
        """The rows that the target is judged on, in words, such as "test rows of 5 folds"."""
        part = {"train": "training", CROSS_VALIDATION: "test"}.get(self.part, self.part)
        if not self.cv_folds:
            return f"{part} rows"
        return f"{part} rows of {'one fold' if self.cv_folds == 1 else f'{self.cv_folds} folds'}"

    @property
    def title(self) -> str:
        """A figure's title, such as "gap, test rows"."""
        return f"{self.target.name}, {self.rows_name}"

    @property
    def errors(self) -> np.ndarray:
        """The absolute error of each row of `values`; for classes, 1 where the class is wrong."""
        return self.kind.value_errors(self.values)

    def with_unit(self, quantity: str) -> str:
        """Return an axis label, such as "MAE (eV)".

        Args:
            quantity: The words before the unit.
        """
        return f"{quantity} ({self.unit})" if self.unit else quantity

    def worst(self, count: int) -> pd.DataFrame:
        """Return the rows of `values` with the largest errors, or the least probable labels.

        Args:
            count: The most rows to return. Each structure gives only its worst value.
        """
        losses = self.kind.value_losses(self.values)
        rows = pd.Series(losses).groupby(self.values["structure"].to_numpy()).idxmax().to_numpy()
        rows = rows[self.errors[rows] > 0]
        return self.values.iloc[rows[np.argsort(-losses[rows], kind="stable")[:count]]]


@dataclass(frozen=True)
class RunResults:
    """The results of a training run, a cross-validation or a Matbench task.

    Attributes:
        folder: The folder that was read.
        name: What tables and legends call the run.
        record: Its `metrics.json`, or a task's `summary.json`.
        data_name: The name of its data.
        is_official: False if the data are a Matbench task's, but not from its official file.
        settings: Its settings by dotted key, such as "train.epochs".
        by_target: The results of each target, by its name.
        auxiliary: The scores of each auxiliary target, by part of the split.
        histories: The `history.csv` of the run, or of each fold.
        embedding_map: Each structure's `id`, `x`, `y` and index `structure`, if there is a map.
        is_stand_in: Whether a Matbench task was run on other rows, and so on other folds.
    """

    folder: Path
    name: str
    record: Metrics | Summary
    data_name: str
    is_official: bool
    settings: dict[str, Any]
    by_target: dict[str, TargetResults]
    auxiliary: dict[str, dict[str, Scores]]
    histories: list[pd.DataFrame]
    embedding_map: pd.DataFrame | None
    is_stand_in: bool = False

    @property
    def caveats(self) -> list[str]:
        """What must stand beside any score of this run, such as "unofficial data"."""
        caveats = [] if self.is_official else ["unofficial data"]
        if self.is_stand_in:
            caveats.append("stand-in with other folds")
        if self.record.pretrained:
            caveats.append(f"pretrained: {self.record.pretrained}")
        return caveats

    def for_target(self, target: str | None = None) -> TargetResults:
        """Return the results of one target.

        Args:
            target: Its name. By default, the run's first target.
        """
        if target is None:
            return next(iter(self.by_target.values()))
        if target not in self.by_target:
            raise unknown("target", target, self.by_target)
        return self.by_target[target]


def scores_with_mean(part: str, by_cv_fold: Mapping[int, Scores]) -> dict[str, Scores]:
    """Return the folds' mean under the key `part`, followed by "fold 0", "fold 1" and so on."""
    each = {f"fold {cv_fold}": scores for cv_fold, scores in by_cv_fold.items()}
    return {part: mean_scores(list(each.values())), **each}


def pooled(base: TargetResults, part: str, cv_folds: Mapping[int, TargetResults]) -> TargetResults:
    """Return `base` with the values and scores of the rows that each of `cv_folds` held out."""
    return replace(
        base,
        part=part,
        scores=scores_with_mean(part, {k: result.headline for k, result in cv_folds.items()}),
        values=_joined([_with_types_of(base, result) for result in cv_folds.values()]),
        cv_folds=len(cv_folds),
    )


def _with_types_of(base: TargetResults, result: TargetResults) -> pd.DataFrame:
    """Return `result.values`, with any `type` as an index into the types of pair of `base`."""
    own, wanted = result.kind.type_names, base.kind.type_names
    if own == wanted:  # they differ only where a fold had no training row of some type
        return result.values
    indices = pd.Index(wanted).get_indexer(pd.Index(own))
    return result.values.assign(type=indices[result.values["type"].to_numpy()])


def _joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    filled = [table for table in tables if not table.empty] or tables
    # Only the columns that all have: a fold with few validation rows has no intervals.
    joined = pd.concat(filled, join="inner", ignore_index=True)
    # Each fold numbers its structures from 0, so the numbers are interleaved to stay distinct.
    offsets = np.repeat(range(len(filled)), [len(table) for table in filled])
    return joined.assign(structure=joined["structure"] * len(filled) + offsets)
