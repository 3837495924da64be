"""A fold's scores, as Matbench defines them."""

from typing import Any

import numpy as np

from gnnzoo.matbench.tasks import Task
from gnnzoo.runs.records import Scores

SMALLEST_MAPE_LABEL = 1e-5  # Matbench leaves labels nearer to zero out of the percentage error


def cv_fold_scores(task: Task, labels: np.ndarray, predictions: np.ndarray) -> Scores:
    """Return Matbench's scores. For the classification task, `predictions` are p(True)."""
    from sklearn.metrics import f1_score, mean_absolute_percentage_error  # slow to import

    kind = task.target.kind
    if kind.is_categorical:
        scores = kind.score(labels, np.stack([1 - predictions, predictions], axis=1))
        kept = {name: scores[name] for name in ("accuracy", "balanced_accuracy", "roc_auc")}
        return Scores(**kept, f1=f1_score(labels, predictions > 0.5, zero_division=0))
    scores = kind.score(labels, predictions)
    rows = np.abs(labels) > SMALLEST_MAPE_LABEL
    mape = mean_absolute_percentage_error(labels[rows], predictions[rows]) if rows.any() else 0.0
    return Scores(**{name: scores[name] for name in ("mae", "rmse", "max_error")}, mape=mape)


def submitted_scores(scores: Scores) -> dict[str, Any]:
    """Return a fold's scores under the names that a submission gives them."""
    submitted = scores.as_dict()
    if "roc_auc" in submitted:
        del submitted["roc_auc"]
        # Matbench takes its "rocauc" after thresholding, which makes it the balanced accuracy.
        submitted["rocauc"] = scores.balanced_accuracy
    return submitted
