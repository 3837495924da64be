"""A fold's scores, as Matbench defines them."""

from typing import Any

import numpy as np

from gnnzoo.matbench.tasks import Task
from gnnzoo.runs.records import Scores

SMALLEST_MAPE_LABEL = 1e-5  # Matbench leaves labels nearer to zero out of the percentage error


def cv_fold_scores(task: Task, labels: np.ndarray, predictions: np.ndarray) -> Scores:
    """Return Matbench's scores. For a task of classes, `predictions` are p(True)."""
    from sklearn import metrics  # slow to import

    kind = task.target.kind
    if kind.is_categorical:
        # The board recomputes these from the submitted probabilities, in just this way.
        predicted, present = predictions > 0.5, np.unique(labels)
        return Scores(
            accuracy=metrics.accuracy_score(labels, predicted),
            balanced_accuracy=metrics.recall_score(
                labels, predicted, labels=present, average="macro"
            ),
            roc_auc=metrics.roc_auc_score(labels, predictions) if len(present) > 1 else None,
            f1=metrics.f1_score(labels, predicted, zero_division=0),
        )
    scores = kind.score(labels, predictions)
    rows = np.abs(labels) > SMALLEST_MAPE_LABEL
    mape = 0.0
    if rows.any():
        mape = metrics.mean_absolute_percentage_error(labels[rows], predictions[rows])
    return Scores(**{name: scores[name] for name in ("mae", "rmse", "max_error")}, mape=mape)


def submitted_scores(scores: Scores) -> dict[str, Any]:
    """Return a fold's scores under the names that a submission gives them."""
    return {"rocauc" if name == "roc_auc" else name: x for name, x in scores.as_dict().items()}
