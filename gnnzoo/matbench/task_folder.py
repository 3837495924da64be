"""Read the folder of one Matbench task."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pandas as pd

from gnnzoo.matbench.leaderboard import leaderboard
from gnnzoo.matbench.tasks import Task, get_task
from gnnzoo.runs.predictions import read_task_predictions
from gnnzoo.runs.records import SUMMARY_FILE, Summary, mean_scores, naming_read_errors
from gnnzoo.runs.results import Outcome, Run, pooled
from gnnzoo.runs.training_folder import read_training
from gnnzoo.train.config_files import flatten


def read_task(folder: Path) -> Run:
    summary = Summary.read(folder)
    with naming_read_errors(folder / SUMMARY_FILE):
        task = get_task(summary.task)
    # Only a network's folds hold labels, and a published result comes without its folds.
    has_labels = summary.model != "forest" and any(folder.glob("fold_*"))
    folds = {
        fold.fold: read_training(folder / f"fold_{fold.fold}", summary.scored_on)
        for fold in (summary.folds if has_labels else ())
    }
    if first := next(iter(folds.values()), None):
        outcomes = {fold: run.outcome() for fold, run in folds.items()}
        outcome = pooled(first.outcome(), summary.scored_on, outcomes)
    else:
        outcome = _unlabelled(folder, task, summary)
    return Run(
        folder=folder,
        record=summary,
        data=task.full_name,
        official=summary.official_data,
        seconds=fmean(fold.seconds for fold in summary.folds),
        settings=flatten(summary.config),
        outcomes={task.target.name: replace(outcome, target=task.target)},
        auxiliary={},
        histories=[history for run in folds.values() for history in run.histories],
        plane=first.plane if first else None,
        name=folder.resolve().name,
    )


def board_by_fold(summary: Summary) -> dict[str, list[float]]:
    """Each published entry's scores on the run's folds; none unless the rows are the same."""
    task = get_task(summary.task)
    if summary.scored_on != "test" or summary.rows != task.rows:
        return {}
    by_fold = [leaderboard(task.name, [fold.fold]) for fold in summary.folds]
    return {entry: [scores[entry] for scores in by_fold] for entry in by_fold[0]}


def _unlabelled(folder: Path, task: Task, summary: Summary) -> Outcome:
    table = read_task_predictions(folder)[["id", "fold", "prediction"]].dropna()
    by_fold = {
        f"fold {fold.fold}": fold.scores.model_copy(
            update={"count": int((table["fold"] == fold.fold).sum()), "unit": task.target.unit}
        )
        for fold in summary.folds
    }
    return Outcome(
        target=task.target,
        part=summary.scored_on,
        scores={summary.scored_on: mean_scores(list(by_fold.values())), **by_fold},
        values=table.rename(columns={"prediction": "predicted"}),
        labels={},
        by_structure=pd.Series(dtype=float),
        folds=len(by_fold),
    )
