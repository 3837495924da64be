"""Score the finished folds of a task, and write its `summary.json` and `predictions.csv`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Literal

import numpy as np
import pandas as pd

from gnnzoo.errors import GnnzooError
from gnnzoo.matbench.scores import cv_fold_scores
from gnnzoo.matbench.tasks import Task
from gnnzoo.runs.predictions import read_scored_rows, write_task_predictions
from gnnzoo.runs.records import (
    PREDICTIONS_FILE,
    RESULT_FORMAT,
    CvFoldSummary,
    Metrics,
    SeedScore,
    Summary,
    cv_fold_folder,
)


def write_summary(
    folder: Path,
    task: Task,
    cv_folds: Iterable[int],
    *,
    labels: np.ndarray,
    provenance: Mapping[str, Any],
    config: dict[str, Any],
    scored_on: Literal["test", "validation"],
    seed: int = 0,
    other_seeds: Mapping[int, Summary] | None = None,
) -> Summary:
    """Write the task's summary and predictions from its folds' folders, and return the summary.

    Args:
        folder: The task's folder, which the caller has locked.
        task: The Matbench task.
        cv_folds: The numbers of the finished folds, in order; one or more.
        labels: The label of each row of the task's file, encoded as numbers.
        provenance: `official_data` and `file_sha256` of that file.
        config: The folds' settings, as JSON values.
        scored_on: The part of each fold's split that is scored.
        seed: The seed that the folds were trained with.
        other_seeds: The summaries of the same run with other seeds. Those that have finished all
            of `cv_folds` count towards the mean and the spread.
    """
    entries, tables = [], []
    for cv_fold in cv_folds:
        metrics = Metrics.read(cv_fold_folder(folder, cv_fold))
        table = _scored_rows(folder, task, cv_fold, labels, scored_on)
        scores = cv_fold_scores(task, labels[table.index], table["prediction"].to_numpy())
        entry = CvFoldSummary(
            fold=cv_fold,
            score=getattr(scores, task.metric),
            scores=scores,
            seconds=metrics.seconds,
            threads=metrics.threads,
        )
        if metrics.one_member_scores:
            alone = metrics.one_member_scores[scored_on][task.target.name]
            entry.one_member_score = getattr(alone, task.metric)
        if task.target.name in metrics.stretch_to_95:
            entry.stretch_to_95 = metrics.stretch_to_95[task.target.name]
        entries.append(entry)
        tables.append(table)
    summary = Summary(
        format_version=RESULT_FORMAT,
        task=task.name,
        model=metrics.model,
        pretrained=metrics.pretrained,
        **provenance,
        rows=len(labels),
        scored_on=scored_on,
        metric=task.metric,
        unit=task.target.unit,
        score=fmean(entry.score for entry in entries),
        members=metrics.members,
        folds=entries,
        threads=max(entry.threads or 1 for entry in entries),
        config=config,
        parameters=metrics.parameters,
        hardware=metrics.hardware,
        versions=metrics.versions,
    )
    if summary.one_member_scores:
        summary.one_member_score = fmean(summary.one_member_scores)
    if others := _seed_scores(other_seeds or {}, summary.cv_folds):
        summary.seeds = [SeedScore(seed=seed, score=summary.score), *others]
        by_seed = [each.score for each in summary.seeds]
        summary.mean, summary.spread = fmean(by_seed), stdev(by_seed)
    # Intervals are kept only if every fold has them.
    write_task_predictions(folder, pd.concat(tables, join="inner"))
    summary.write(folder)
    return summary


def _seed_scores(summaries: Mapping[int, Summary], cv_folds: list[int]) -> list[SeedScore]:
    """Return each seed's mean score over `cv_folds`, for the seeds that have all of them."""
    return [
        SeedScore(seed=seed, score=fmean(e.score for e in summary.folds if e.fold in cv_folds))
        for seed, summary in sorted(summaries.items())
        if set(cv_folds) <= set(summary.cv_folds)
    ]


def _scored_rows(
    folder: Path, task: Task, cv_fold: int, labels: np.ndarray, scored_on: str
) -> pd.DataFrame:
    """Return one fold's lines of the task's predictions, indexed by row of the task's data."""
    source = cv_fold_folder(folder, cv_fold)
    predicted = read_scored_rows(source, task.target, scored_on)
    ids = pd.Series(task.ids(len(labels)))
    if scored_on == "test":
        ids = ids.iloc[task.test_rows(labels)[cv_fold]]
    else:
        # Releases choose validation rows differently, so they are taken from the fold's file.
        ids = ids[ids.isin(predicted["id"])]
        predicted = predicted[["id", "prediction"]]  # these rows calibrated the intervals
    table = pd.DataFrame({"id": ids, "fold": cv_fold}).join(predicted.set_index("id"), on="id")
    if len(missing := table.loc[table["prediction"].isna(), "id"]):
        raise GnnzooError(
            f"{source / PREDICTIONS_FILE}: it has no prediction for {missing.iloc[0]}"
        )
    return table
