"""How good predictions are, in the target's own unit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gnnzoo.predictor.inference import Prediction
from gnnzoo.structures.material import Material
from gnnzoo.targets.target import Target


def score_rows(
    all_materials: Sequence[Material],
    labels_by_target: Mapping[Target, Any],
    rows: Sequence[int],
    predictions: Sequence[Prediction],
) -> dict[str, dict[str, Any]]:
    """Each target's scores over those of `rows` that have its label, encoded as in a dataset."""
    materials = [all_materials[row] for row in rows]
    scores = {}
    for target, all_labels in labels_by_target.items():
        join = np.stack if target.level == "structure" else np.concatenate
        labels = join([all_labels[row] for row in rows])
        columns = [join([prediction.values[target.name] for prediction in predictions])]
        if target.name in predictions[0].bounds:
            columns += map(join, zip(*(p.bounds[target.name] for p in predictions), strict=True))
        if target.role == "energy":  # cells differ in size, so a potential is judged per atom
            sizes = np.array([material.atom_count for material in materials])
            labels, columns = labels / sizes, [column / sizes for column in columns]
            target = target.model_copy(update={"unit": f"{target.unit}/atom"})
        known = ~np.isnan(labels) & ~np.isnan(columns[0][:, 0] if target.classes else columns[0])
        labels, (values, *bounds) = labels[known], (column[known] for column in columns)
        scores[target.name] = score(target, labels, values, *bounds)
        if target.types and len(labels):
            types = np.concatenate([m.pairs.types for m in materials if m.pairs])[known]
            scores[target.name] |= _scores_by_type(target, types, labels, values, *bounds)
    return scores


def score(
    target: Target, labels: np.ndarray, values: np.ndarray, *bounds: np.ndarray
) -> dict[str, Any]:
    """`bounds` are the low and high ends of the intervals, if there are any."""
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
        **(_interval_scores(labels, *bounds) if bounds else {}),
    }


def _interval_scores(labels: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, float]:
    return {
        "coverage": float(np.mean((low <= labels) & (labels <= high))),
        "interval_width": float(np.mean(high - low)),
    }


def _scores_by_type(target: Target, types: np.ndarray, *columns: np.ndarray) -> dict[str, Any]:
    """`log_mae` is the score of the CHAMPS competition."""
    chosen = {name: types == name for name in np.unique(types).tolist()}
    by_type = {name: score(target, *(c[rows] for c in columns)) for name, rows in chosen.items()}
    logarithms = [np.log(max(scores["mae"], 1e-9)) for scores in by_type.values()]
    return {"log_mae": float(np.mean(logarithms)), "types": by_type}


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
