"""Run a network so that a structure on which it fails costs only its own row."""

from typing import NamedTuple

import numpy as np

from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.stream import reason_for
from gnnzoo.predictor.inference import NOT_FINITE, infer
from gnnzoo.predictor.memory import check_memory
from gnnzoo.predictor.network import Network
from gnnzoo.targets.scores import Prediction


class Answer(NamedTuple):
    """What one model says of one structure."""

    prediction: Prediction | None
    note: str  # why there is no prediction, or why it lies outside the model's domain


def infer_rows(model: Network, structures: GraphedStructures, rows: list[int]) -> list[Answer]:
    """Return an answer for each of these ascending rows, without regard to the model's domain.

    After an error the rows are halved again and again, until the one that caused it stands alone.
    """
    if not rows:
        return []
    try:
        graphs = np.flatnonzero(np.isin(structures.graph_rows, rows))
        check_memory(model, structures, graphs)
        predictions = infer(model, structures, graphs)
        return [Answer(p, "") if p.finite else Answer(None, NOT_FINITE) for p in predictions]
    except Exception as error:  # whatever one structure does, the others are still predicted
        if len(rows) == 1:
            return [Answer(None, reason_for(error))]
    half = len(rows) // 2
    return infer_rows(model, structures, rows[:half]) + infer_rows(model, structures, rows[half:])
