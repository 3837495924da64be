"""`gnnzoo evaluate`: a model's scores on labelled data."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gnnzoo.data.graphed import make_graphs
from gnnzoo.data.inputs import values_for_all
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.sources.inputs import match_inputs
from gnnzoo.data.sources.reading import DataOptions, read_source
from gnnzoo.data.splits.learned import seen_labels
from gnnzoo.data.targets import TargetRequest, column_names, match_targets
from gnnzoo.data.usable import usable_rows
from gnnzoo.errors import GnnzooError, StructureError, option, unknown
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.inference import NOT_FINITE, infer
from gnnzoo.predictor.predictor import Predictor, load
from gnnzoo.progress import counted, log
from gnnzoo.structures.material import Material
from gnnzoo.tables.table import normalized_name
from gnnzoo.targets.reading import Labels
from gnnzoo.targets.scores import Prediction, score_rows
from gnnzoo.targets.target import Target, TargetConfig, pair_types

LABEL_SETTINGS = ("unit", "sign", "check")  # of `targets.NAME.*`; the others describe a model


def evaluate(
    model: Predictor | str | os.PathLike[str],
    data: Any,
    targets: str | Sequence[str] | None = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    structures: str | os.PathLike[str] | None = None,
    id_column: str | None = None,
    settings: Mapping[str, Any] | None = None,
    allow_unseen: bool = False,
    skip_invalid: bool = False,
    jobs: int | None = 1,
) -> dict[str, dict[str, Any]]:
    """Score a model on labelled data, apart from any rows that it was trained on.

    Args:
        model: A loaded model, or anything that `gnnzoo.load` takes.
        data: Structures with labels, in any form that `gnnzoo.fit` takes.
        targets: The columns of labels. By default they are those named like the model's targets.
            Under other names, give one for each of its targets, in their order.
        inputs: A value for all rows, by the name of an input that the model takes, such as
            `{"T_K": 300}`. By default each row's comes from the data.
        structures: The folder or file of the structures that a table names. By default they are
            sought beside the table.
        id_column: The column that names each row's structure. By default it is found.
        settings: The labels' conventions, as `targets.NAME.unit`, `.sign` and `.check`.
        allow_unseen: Whether to score the structures outside the model's domain too.
        skip_invalid: Whether to leave out rows that cannot be used, instead of raising an error.
        jobs: The number of processes that read files and build graphs; None for one a core.

    Returns:
        Each target's scores by name, such as `scores["band_gap"]["mae"]`. Those of the rows that
        the model has learned, if there are any, stand under `scores["band_gap"]["seen"]`.
    """
    predictor = model if isinstance(model, Predictor) else load(model)
    card, workers = predictor.card, jobs or available_cores()
    names, own_names = column_names(targets), [target.name for target in card.outputs]
    asked = TargetRequest(names, _label_settings(settings or {}, [*own_names, *names]))
    options = DataOptions(structures, id_column, skip_invalid, workers, card.graph.composition)
    given = values_for_all(inputs, card.inputs)
    source = read_source(data, options, [*(names or own_names), *(x.name for x in card.inputs)])
    source = match_inputs(source, card.inputs, given)
    source, columns = match_targets(source, asked, card.outputs, card.data.get("keys", {}))

    def check_types(material: Material) -> None:
        if material.pairs and (foreign := set(material.pairs.types) - set(card.pair_types)):
            raise StructureError(f"the model does not know the type {min(foreign)}")

    labelled, _ = usable_rows(
        source,
        columns,
        [card.graph],
        skip_invalid=skip_invalid,
        checks=[check_types],
        inputs=card.inputs,
    )
    # No dataset, since importing PyG would double the time for a small file.
    types = pair_types(list(labelled.labels))
    graphed = make_graphs(
        labelled.materials, card.graph, types, True, workers, share=bool(card.inputs)
    )
    reasons = list(map(card.why_unusable, labelled.materials))
    if not allow_unseen:
        advice = f"; {option('allow_unseen')} scores it anyway"
        pairs = zip(reasons, predictor.why_unseen(graphed), strict=True)
        reasons = [unusable or (unseen and unseen + advice) for unusable, unseen in pairs]
    inside = _inside_domain(reasons, labelled)
    predictions = infer(predictor, graphed)
    for row in np.flatnonzero(inside).tolist():
        if not predictions[row].finite:
            raise GnnzooError(f"{labelled.ids[row]}: {NOT_FINITE}")
    _refuse_other_unit(columns, labelled, predictions, inside)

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
    """Return whether each row is inside the model's domain, and warn of those that are not."""
    inside = np.array([not reason for reason in reasons])
    if inside.all():
        return inside
    first = int(inside.argmin())
    example = f"{data.ids[first]}: {reasons[first]}"
    if not inside.any():
        raise GnnzooError(f"{data.name}: every row is outside the model's domain. {example}")
    log.warning(
        "Not scored, as outside the model's domain: %s. %s",
        counted(int((~inside).sum()), "row"),
        example,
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
    """Return the target's scores over the new rows, with the learned rows' under "seen"."""
    by_target = {target: target.kind.encode_rows(labels, materials)}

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


def _refuse_other_unit(
    columns: Sequence[Labels],
    data: LabelledData,
    predictions: Sequence[Prediction],
    inside: np.ndarray,
) -> None:
    """Refuse labels of no stated unit that follow the predictions closely, on another scale.

    Only the rows `inside` the model's domain count.
    """
    for column in columns:
        target = column.target
        kind = target.kind
        if column.has_unit or not column.check or kind.is_categorical or kind.level.has_many:
            continue
        labels = kind.encode(data.labels[target]).ravel()
        predicted = np.ravel([prediction.values[target.name] for prediction in predictions])
        is_used = np.isfinite(labels + predicted) & inside.repeat(len(kind.columns))
        both = np.stack([labels, predicted])[:, is_used]
        if both.shape[1] < 10 or not both.std(axis=1).all() or np.corrcoef(both)[0, 1] < 0.9:
            continue
        # A weak model's predictions vary too little, but their size is still right.
        ratios = [one / other for one, other in (np.abs(both).mean(axis=1), both.std(axis=1))]
        if min(ratios) > 4 or max(ratios) < 1 / 4:
            raise GnnzooError(
                f"{data.name}: {column.name!r} is about {ratios[0]:.4g} times what the model "
                f"predicts, so it seems not to be in {target.unit or 'its unit'}. State the "
                f"labels' unit with the setting targets.{column.name}.unit=UNIT, or score them as "
                f"they are with targets.{column.name}.check=false"
            )


def _label_settings(settings: Mapping[str, Any], names: Sequence[str]) -> dict[str, TargetConfig]:
    """Return settings such as `targets.stress.unit` by target, which must be one of `names`."""
    known = {f"targets.{name}.{key}": (name, key) for name in names for key in LABEL_SETTINGS}
    by_normalized = {normalized_name(key): meaning for key, meaning in known.items()}
    options: dict[str, dict[str, Any]] = {}
    for key, value in settings.items():
        if normalized_name(key) not in by_normalized:
            raise unknown("key", key, known)
        name, setting = by_normalized[normalized_name(key)]
        options.setdefault(name, {})[setting] = value
    return {n: TargetConfig.parse(values, f"targets.{n}") for n, values in options.items()}
