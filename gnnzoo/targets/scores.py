"""A structure's prediction, and the scores of many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gnnzoo.structures.material import Material
from gnnzoo.targets.target import Target


@dataclass(frozen=True, slots=True)
class Prediction:
    """What a model says of one structure, by the name of each target.

    A value has the shape [], [sites] or [pairs]. Classes or components add a last axis.
    """

    values: dict[str, np.ndarray]
    bounds: dict[str, tuple[np.ndarray, np.ndarray]]  # low and high, where there is an interval
    embedding: np.ndarray  # [width]
    orderings: int  # how many ordered supercells were averaged; 1 for an ordered structure
    spreads: dict[str, float]  # the standard deviation over orderings, where there are several
    finite: bool  # whether every value is a finite number


def score_rows(
    all_materials: Sequence[Material],
    labels_by_target: Mapping[Target, Any],
    rows: Sequence[int],
    predictions: Sequence[Prediction],
) -> dict[str, dict[str, Any]]:
    """Return each target's scores, over those of `rows` that have its label.

    The labels are a whole data set's, encoded. `predictions` has one for each of `rows`.
    """
    materials = [all_materials[row] for row in rows]
    scores = {}
    for target, all_labels in labels_by_target.items():
        name, join = target.name, target.kind.level.join
        labels = join([all_labels[row] for row in rows])
        values = join([prediction.values[name] for prediction in predictions])
        bounds = []
        if name in predictions[0].bounds:
            bounds = [join([p.bounds[name][end] for p in predictions]) for end in (0, 1)]
        scores[name] = target.kind.score(labels, values, bounds, materials)
    return scores
