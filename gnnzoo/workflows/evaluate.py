"""`gnnzoo evaluate`: a model's scores on labelled data."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.labelled import LabelledData, encoded
from gnnzoo.data.learned import seen_labels
from gnnzoo.data.sources.labelling import column_names, labelled_rows
from gnnzoo.data.sources.reading import read_source
from gnnzoo.data.structures.material import Material
from gnnzoo.data.targets import Target, pair_types
from gnnzoo.errors import GnnzooError
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.inference import Prediction, infer
from gnnzoo.predictor.predictor import NOT_FINITE, Predictor, load
from gnnzoo.predictor.scores import score_rows
from gnnzoo.progress import log
from gnnzoo.workflows.evaluation_labels import labels_to_score, refuse_other_unit


def evaluate(
    model: Predictor | str | os.PathLike[str],
    data: Any,
    targets: str | Sequence[str] | None = None,
    *,
    structures: str | os.PathLike[str] | None = None,
    id_column: str | None = None,
    settings: Mapping[str, Any] | None = None,
    allow_unseen: bool = False,
    skip_invalid: bool = False,
    jobs: int | None = 1,
) -> dict[str, dict[str, Any]]:
    """Each target's scores over the rows of `data` that the model has not learned.

    The scores of the rows that it has learned, if any, stand under "seen". `data` takes the forms
    that `fit` does. `targets` are the columns of labels: by the model's names, or one for each of
    its targets. `settings` state the labels' conventions, such as `targets.stress.unit`.
    """
    predictor = model if isinstance(model, Predictor) else load(model)
    card, workers = predictor.card, jobs or available_cores()
    names = column_names(targets)
    source = read_source(
        data, structures, id_column, names or [t.name for t in card.outputs], workers
    )
    source, columns = labels_to_score(card, source, names, settings)

    def objection(material: Material) -> str:
        if material.pairs and (foreign := set(material.pairs.types) - set(card.pair_types)):
            return f"the model does not know the type {min(foreign)}"
        return ""

    labelled, _ = labelled_rows(source, columns, card.graph, None, skip_invalid, objection)
    # No dataset, since importing PyG would double the time for a small file.
    types = pair_types(list(labelled.labels))
    graphed = GraphedStructures.of(labelled.materials, card.graph, True, workers, types)
    inside = np.ones(len(labelled.ids), dtype=bool)
    if not allow_unseen:
        inside = _inside_domain(card.why_unseen(graphed), labelled)
    predictions = infer(predictor, graphed)
    for row in np.flatnonzero(inside).tolist():
        if not predictions[row].finite:
            raise GnnzooError(f"{labelled.ids[row]}: {NOT_FINITE}")
    refuse_other_unit(columns, labelled, predictions, inside)

    if not card.learned and card.data:
        log.warning(
            "This model file is too old to record its training rows, so any that are among these "
            "flatter the scores. It was trained on %s", card.data.get("name"),
        )  # fmt: skip
    seen = seen_labels(card.learned, labelled, workers)
    return {
        target.name: _scores_apart(
            graphed.materials, target, labels, predictions, inside, seen[target]
        )
        for target, labels in labelled.labels.items()
    }


def _inside_domain(reasons: Sequence[str], data: LabelledData) -> np.ndarray:
    """Whether the model answers for each row. The others have no prediction to score."""
    inside = np.array([not reason for reason in reasons])
    if inside.all():
        return inside
    first = int(inside.argmin())
    example = f"{data.ids[first]}: {reasons[first]} (--allow-unseen scores it anyway)"
    if not inside.any():
        raise GnnzooError(f"{data.name}: every row is outside the model's domain. {example}")
    log.warning(
        "%d rows are outside the model's domain, and not scored. %s", (~inside).sum(), example
    )
    return inside


def _scores_apart(
    materials: Sequence[Material],
    target: Target,
    labels: Sequence[Any],
    predictions: Sequence[Prediction],
    inside: np.ndarray,
    seen: np.ndarray,
) -> dict[str, Any]:
    """The target's scores over the unseen rows, with those over the seen rows under "seen"."""
    by_target = {target: encoded(target, list(labels), materials)}

    def scores_of(chosen: np.ndarray) -> dict[str, Any]:
        rows = np.flatnonzero(chosen & inside).tolist()
        if not rows:
            return {"count": 0}
        return score_rows(materials, by_target, rows, [predictions[r] for r in rows])[target.name]

    scores, of_seen = scores_of(~seen), scores_of(seen)
    if of_seen["count"] and not scores["count"]:
        log.warning("The model has learned every row's %s, so none is left to test it", target.name)
        scores = {key: value if key == "unit" else None for key, value in of_seen.items()} | scores
    if not inside.all():
        scores["outside_domain"] = int((~inside).sum())
    return scores | {"seen": of_seen} if of_seen["count"] else scores
