"""How good predictions are, in the target's own unit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.targets import Target
from gnnzoo.predictor.inference import Prediction


def score_rows(
    dataset: StructureDataset, rows: Sequence[int], predictions: Sequence[Prediction]
) -> dict[str, dict[str, Any]]:
    """Each target's scores over those of the rows that have its label."""
    scores = {}
    for target, all_labels in dataset.labels.items():
        join = np.concatenate if target.level == "atom" else np.stack
        labels = join([all_labels[row] for row in rows])
        values = join([prediction.values[target.name] for prediction in predictions])
        known = ~np.isnan(labels) & ~np.isnan(values.reshape(len(labels), -1)[:, 0])
        scores[target.name] = score(target, labels[known], values[known])
    return scores


def score(target: Target, labels: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    if not len(labels):
        return {"count": 0}
    if target.classes:
        return {"count": len(labels), **_class_scores(labels.astype(int), values)}
    errors = np.abs(values - labels)
    variance = labels.var()
    return {
        "count": len(labels),
        "unit": target.unit,
        "mae": float(errors.mean()),
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "max_error": float(errors.max()),
        "r2": float(1 - np.mean(errors**2) / variance) if variance > 0 else None,
    }


def _class_scores(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    from sklearn.metrics import roc_auc_score  # slow to import, and regression needs none of it

    correct = probabilities.argmax(axis=1) == labels
    present = np.unique(labels)
    areas = [roc_auc_score(labels == k, probabilities[:, k]) for k in present if len(present) > 1]
    return {
        "accuracy": float(correct.mean()),
        "balanced_accuracy": float(np.mean([correct[labels == k].mean() for k in present])),
        "roc_auc": float(np.mean(areas)) if areas else None,
    }
