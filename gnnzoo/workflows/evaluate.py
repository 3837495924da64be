"""`gnnzoo evaluate`: a model's scores on labelled data."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gnnzoo.data.champs.pair_table import INDEX_COLUMNS
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.labelled import LabelledData, encoded
from gnnzoo.data.learned import seen_labels
from gnnzoo.data.sources.labelling import column_names, labelled_rows
from gnnzoo.data.sources.reading import read_source
from gnnzoo.data.sources.source import Source
from gnnzoo.errors import GnnzooError, unknown
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.inference import NOT_FINITE, Prediction, infer
from gnnzoo.predictor.predictor import Predictor, load
from gnnzoo.progress import log
from gnnzoo.structures.material import Material
from gnnzoo.structures.units import conversion
from gnnzoo.tables.table import folded
from gnnzoo.targets.potential.keys import potential_keys
from gnnzoo.targets.potential.labels import with_usual_names
from gnnzoo.targets.reading import Labels, read_labels, scaled
from gnnzoo.targets.scores import score_rows
from gnnzoo.targets.target import Target, TargetConfig, pair_types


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


_OPTIONS = ("unit", "sign", "check")  # the settings that are of the data, and not of the model


def labels_to_score(
    card: Card, source: Source, names: list[str], settings: Mapping[str, Any] | None
) -> tuple[Source, list[Labels]]:
    """The source, and its labels for the model's targets. `names` are the user's columns."""
    given = _target_settings(settings or {}, [*(t.name for t in card.outputs), *names])
    if card.graph.differentiable:
        source, names = _as_potential(source, names, card.data.get("keys", {}), given)
    if bool(source.pairs) != bool(card.pair_types):
        raise GnnzooError(
            f"{source.table.source}: a model of pairs goes with a table of pairs, which has the "
            f"columns {' and '.join(INDEX_COLUMNS)}; here only one of the two is"
        )
    columns = []
    for column, target in _pair_up(source, names, card.outputs):
        options = given.get(folded(column)) or given.get(folded(target.name)) or TargetConfig()
        columns.append(_labels(source, column, target, options))
    return source, columns


def refuse_other_unit(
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
        if column.has_unit or not column.check or target.classes or target.level != "structure":
            continue
        labels = target.encode(data.labels[target]).ravel()
        predicted = np.ravel([prediction.values[target.name] for prediction in predictions])
        both = np.stack([labels, predicted])[:, np.isfinite(labels + predicted) & inside]
        if both.shape[1] < 10 or not both.std(axis=1).all() or np.corrcoef(both)[0, 1] < 0.9:
            continue
        # A weak model's predictions vary too little, but their size is still right.
        ratios = [one / other for one, other in (np.abs(both).mean(axis=1), both.std(axis=1))]
        if min(ratios) > 4 or max(ratios) < 1 / 4:
            raise GnnzooError(
                f"{data.name}: {column.name!r} is about {ratios[0]:.4g} times what the model "
                f"predicts, so it seems not to be in {target.unit or 'its unit'}. State the "
                f"labels' unit with --set targets.{column.name}.unit=UNIT, or score them as they "
                f"are with targets.{column.name}.check=false"
            )


def _target_settings(settings: Mapping[str, Any], names: Sequence[str]) -> dict[str, TargetConfig]:
    """From keys such as `targets.stress.unit`, by the target's folded name."""
    known = {f"targets.{name}.{option}": (name, option) for name in names for option in _OPTIONS}
    by_folded = {folded(key): meaning for key, meaning in known.items()}
    options: dict[str, dict[str, Any]] = {}
    for key, value in settings.items():
        if folded(key) not in by_folded:
            raise unknown("key", key, known)
        name, option = by_folded[folded(key)]
        options.setdefault(name, {})[option] = value
    return {folded(n): TargetConfig.parse(values, f"targets.{n}") for n, values in options.items()}


def _as_potential(
    source: Source,
    names: list[str],
    learned_from: Mapping[str, str],
    given: Mapping[str, TargetConfig],
) -> tuple[Source, list[str]]:
    """Unless `names` say otherwise, the keys that the model learned from come before the usual."""
    own = [f"{role}={key}" for role, key in learned_from.items() if source.table.has(key)]
    keys, others = potential_keys(source, names or own)
    if not names and not keys:
        keys, _ = potential_keys(source, ["energy"])
    source, roles = with_usual_names(source, keys, given)
    return source, [*roles, *others] if names else []


def _pair_up(
    source: Source, names: list[str], targets: Sequence[Target]
) -> list[tuple[str, Target]]:
    table = source.table
    by_name = {folded(target.name): target for target in targets}
    names = names or [target.name for target in targets if table.has(target.name)]
    if not names and list(table.columns) == ["target"]:  # a CGCNN folder names no column
        names = ["target"]
    if names and all(folded(name) in by_name for name in names):
        return [(table.find(name), by_name[folded(name)]) for name in names]
    misplaced = any(by_name.get(folded(n), t) != t for n, t in zip(names, targets, strict=False))
    if len(names) != len(targets) or misplaced:
        raise GnnzooError(
            f"{table.source}: the model predicts {[target.name for target in targets]}; give one "
            f"--target for each, in that order, from {list(table.columns)}"
        )
    return [(table.find(name), target) for name, target in zip(names, targets, strict=True)]


def _labels(source: Source, column: str, target: Target, given: TargetConfig) -> Labels:
    # Errors are measured in the original unit, where a label need not be positive.
    given = given.model_copy(update={"log": False, "classify": bool(target.classes)})
    labels = read_labels(source, column, given, target.model_copy(update={"minimum": None}))
    if labels.target.level != target.level:
        raise GnnzooError(
            f"{source.table.source}: the model predicts {target.name!r} for each {target.level}, "
            f"but {column!r} has a value for each {labels.target.level}"
        )
    if target.classes:
        foreign = {
            row: f"{column}: the model knows only the classes {', '.join(target.classes)}"
            for row, value in enumerate(labels.values)
            if not {*(value if isinstance(value, list) else [value])} <= {None, *target.classes}
        }
        return labels._replace(target=target, problems=foreign | labels.problems)
    unit = target.unit or labels.target.unit
    if (factor := conversion(labels.target.unit, unit)) is None:
        raise GnnzooError(
            f"{source.table.source}: {column!r} is in {labels.target.unit!r}, which does not "
            f"convert to the model's {unit}. State a unit that does with --set "
            f"targets.{column}.unit=UNIT; kJ/mol of atoms is kJ/mol/atom"
        )
    return labels._replace(
        target=labels.target.model_copy(update={"types": target.types, "unit": unit}),
        values=scaled(labels.values, np.full(len(labels.values), factor)),
    )
