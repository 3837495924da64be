"""A fold's scores, as Matbench defines them."""

from typing import Any

import numpy as np

from gnnzoo.matbench.tasks import Task
from gnnzoo.targets.scores import score


def fold_scores(task: Task, labels: np.ndarray, predictions: np.ndarray) -> dict[str, Any]:
    """For the classification task, `predictions` are probabilities of True."""
    if task.target.classes:
        scores = score(task.target, labels, np.stack([1 - predictions, predictions], axis=1))
        chosen = predictions > 0.5
        f1 = 2 * (chosen * labels).sum() / max(chosen.sum() + labels.sum(), 1)
        names = ("accuracy", "balanced_accuracy", "roc_auc")
        return {name: scores[name] for name in names} | {"f1": float(f1)}
    scores = score(task.target, labels, predictions)
    nonzero = np.abs(labels) > 1e-5
    mape = float(np.abs(predictions[nonzero] / labels[nonzero] - 1).mean()) if any(nonzero) else 0.0
    return {name: scores[name] for name in ("mae", "rmse", "max_error")} | {"mape": mape}


def submitted_scores(scores: dict[str, Any]) -> dict[str, Any]:
    """The submission's "rocauc" is taken after thresholding, so it is the balanced accuracy."""
    if "roc_auc" not in scores:
        return scores
    kept = {name: value for name, value in scores.items() if name != "roc_auc"}
    return kept | {"rocauc": scores["balanced_accuracy"]}
