"""Read the folder of one Matbench task."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from gnnzoo.matbench.leaderboard import is_stand_in
from gnnzoo.matbench.tasks import Task, get_task
from gnnzoo.runs.migrations import has_labels
from gnnzoo.runs.predictions import read_task_predictions
from gnnzoo.runs.records import (
    SUMMARY_FILE,
    Metrics,
    Scores,
    Summary,
    cv_fold_folder,
    naming_read_errors,
)
from gnnzoo.runs.results import RunResults, TargetResults, pooled, scores_with_mean
from gnnzoo.runs.training_folder import read_training
from gnnzoo.train.config_files import flatten


def read_task(folder: Path) -> RunResults:
    """Return a task's results, pooled over its finished folds."""
    summary = Summary.read(folder)
    with naming_read_errors(folder / SUMMARY_FILE):
        task = get_task(summary.task)
    runs = _read_cv_folds(folder, summary)
    if first := next(iter(runs.values()), None):
        held_out = {cv_fold: run.for_target() for cv_fold, run in runs.items()}
        result = pooled(first.for_target(), summary.scored_on, held_out)
    else:
        result = _without_labels(folder, task, summary)
    scores = result.scores | _seed_scores(task, summary)
    return RunResults(
        folder=folder,
        name=folder.resolve().name,
        record=summary,
        data_name=task.full_name,
        is_official=summary.official_data,
        settings=flatten(summary.config),
        by_target={task.target.name: replace(result, target=task.target, scores=scores)},
        auxiliary={},
        histories=[history for run in runs.values() for history in run.histories],
        embedding_map=first.embedding_map if first else None,
        is_stand_in=is_stand_in(summary),
    )


def _seed_scores(task: Task, summary: Summary) -> dict[str, Scores]:
    """Return the task's metric for each of several seeds, and then their mean and spread."""
    if not summary.seeds:
        return {}
    rows = {f"seed {entry.seed}": entry.score for entry in summary.seeds}
    overall = {"mean of seeds": summary.mean, "spread of seeds": summary.spread}
    return {
        name: Scores.model_validate({task.metric: score, "unit": task.target.unit})
        for name, score in (rows | overall).items()
    }


def _read_cv_folds(folder: Path, summary: Summary) -> dict[int, RunResults]:
    """Return each fold's results; none if the folds are left out, or if one has no labels."""
    folders = {cv_fold: cv_fold_folder(folder, cv_fold) for cv_fold in summary.cv_folds}
    if not any(path.exists() for path in folders.values()):  # as in a published result
        return {}
    if not all(has_labels(Metrics.read(path)) for path in folders.values()):
        return {}
    return {cv_fold: read_training(path, summary.scored_on) for cv_fold, path in folders.items()}


def _without_labels(folder: Path, task: Task, summary: Summary) -> TargetResults:
    """Return what the task's own two files say: the scores, and the predictions."""
    table = read_task_predictions(folder)[["id", "fold", "prediction"]].dropna()
    by_cv_fold = {
        entry.fold: entry.scores.model_copy(
            update={"count": int((table["fold"] == entry.fold).sum()), "unit": task.target.unit}
        )
        for entry in summary.folds
    }
    return TargetResults(
        target=task.target,
        part=summary.scored_on,
        scores=scores_with_mean(summary.scored_on, by_cv_fold),
        values=table.rename(columns={"prediction": "predicted"}),
        labels={},
        by_structure=pd.Series(dtype=float),
        cv_folds=len(by_cv_fold),
    )
