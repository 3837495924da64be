"""A fold's scores, as Matbench defines them."""

from typing import Any

import numpy as np

from gnnzoo.matbench.tasks import Task
from gnnzoo.runs.records import Scores
from gnnzoo.targets.scores import score

SMALLEST_MAPE_LABEL = 1e-5  # Matbench leaves labels nearer to zero out of the percentage error


def cv_fold_scores(task: Task, labels: np.ndarray, predictions: np.ndarray) -> Scores:
    """Return Matbench's scores. For the classification task, `predictions` are p(True)."""
    from sklearn.metrics import f1_score, mean_absolute_percentage_error  # slow to import

    if task.target.classes:
        scores = score(task.target, labels, np.stack([1 - predictions, predictions], axis=1))
        kept = {name: scores[name] for name in ("accuracy", "balanced_accuracy", "roc_auc")}
        return Scores(**kept, f1=f1_score(labels, predictions > 0.5, zero_division=0))
    scores = score(task.target, labels, predictions)
    rows = np.abs(labels) > SMALLEST_MAPE_LABEL
    mape = mean_absolute_percentage_error(labels[rows], predictions[rows]) if rows.any() else 0.0
    return Scores(**{name: scores[name] for name in ("mae", "rmse", "max_error")}, mape=mape)


def fold_scores(task: Task, labels: np.ndarray, predictions: np.ndarray) -> dict[str, Any]:
    """Return `cv_fold_scores` as a dict."""
    return cv_fold_scores(task, labels, predictions).as_dict()


def submitted_scores(scores: dict[str, Any]) -> dict[str, Any]:
    """The submission's "rocauc" is taken after thresholding, so it is the balanced accuracy."""
    if "roc_auc" not in scores:
        return scores
    kept = {name: value for name, value in scores.items() if name != "roc_auc"}
    return kept | {"rocauc": scores["balanced_accuracy"]}
