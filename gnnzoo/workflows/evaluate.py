"""`gnnzoo evaluate`: a model's scores on labelled data."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.sources.columns import Labels, TargetConfig, read_labels
from gnnzoo.data.sources.labelling import column_names, labelled_rows
from gnnzoo.data.sources.pair_table import INDEX_COLUMNS
from gnnzoo.data.sources.potentials import potential_keys, with_usual_names
from gnnzoo.data.sources.reading import read_source
from gnnzoo.data.sources.source import Source
from gnnzoo.data.structures.material import Material
from gnnzoo.data.targets import Target
from gnnzoo.errors import GnnzooError
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.inference import infer
from gnnzoo.predictor.predictor import NOT_FINITE, Predictor, load, unseen_elements
from gnnzoo.predictor.scores import score_rows
from gnnzoo.progress import log


def evaluate(
    model: Predictor | str | os.PathLike[str],
    data: Any,
    targets: str | Sequence[str] | None = None,
    *,
    structures: str | os.PathLike[str] | None = None,
    id_column: str | None = None,
    allow_unseen: bool = False,
    skip_invalid: bool = False,
    jobs: int | None = 1,
) -> dict[str, dict[str, Any]]:
    """Each target's scores over all rows of `data`, which takes the forms that `fit` does.

    `targets` are the columns of labels: by the model's names, or one for each of its targets.
    """
    predictor = model if isinstance(model, Predictor) else load(model)
    card, workers = predictor.card, jobs or available_cores()
    names = column_names(targets)
    source = read_source(
        data, structures, id_column, names or [t.name for t in card.outputs], workers
    )
    if card.graph.differentiable:
        source, names = _as_potential(source, names, card.data.get("keys", {}))
    if bool(source.pairs) != bool(card.pair_types):
        raise GnnzooError(
            f"{source.table.source}: a model of pairs goes with a table of pairs, which has the "
            f"columns {' and '.join(INDEX_COLUMNS)}; here only one of the two is"
        )
    columns = [_labels(source, *pair) for pair in _pair_up(source, names, card.outputs)]

    def objection(material: Material) -> str:
        if material.pairs and (foreign := set(material.pairs.types) - set(card.pair_types)):
            return f"the model does not know the type {min(foreign)}"
        reason = "" if allow_unseen else unseen_elements(material, card.elements)
        return reason and f"{reason} (--allow-unseen scores it anyway)"

    labelled, _ = labelled_rows(source, columns, card.graph, None, skip_invalid, objection)
    if isinstance(data, str | os.PathLike) and labelled.name == card.data.get("name"):
        log.warning(
            "The model was trained on data named %s. If these are the same, the scores include "
            "its training rows; its run's metrics.json has those of the test rows", labelled.name,
        )  # fmt: skip
    dataset = StructureDataset(labelled.materials, card.graph, labelled.labels, workers=workers)
    predictions = infer(predictor, dataset.structures)
    for name, prediction in zip(labelled.ids, predictions, strict=True):
        if not prediction.finite:
            raise GnnzooError(f"{name}: {NOT_FINITE}")
    return score_rows(dataset, range(len(predictions)), predictions)


def _as_potential(
    source: Source, names: list[str], learned_from: Mapping[str, str]
) -> tuple[Source, list[str]]:
    """Unless `names` say otherwise, the keys that the model learned from come before the usual."""
    own = [f"{role}={key}" for role, key in learned_from.items() if source.table.has(key)]
    keys, others = potential_keys(source, names or own)
    if not names and not keys:
        keys, _ = potential_keys(source, ["energy"])
    source, roles = with_usual_names(source, keys)
    return source, [*roles, *others] if names else []


def _pair_up(
    source: Source, names: list[str], targets: Sequence[Target]
) -> list[tuple[str, Target]]:
    table = source.table
    by_name = {target.name.casefold(): target for target in targets}
    names = names or [target.name for target in targets if table.has(target.name)]
    if not names and list(table.columns) == ["target"]:  # a CGCNN folder names no column
        names = ["target"]
    if names and all(name.casefold() in by_name for name in names):
        return [(table.find(name), by_name[name.casefold()]) for name in names]
    misplaced = any(by_name.get(n.casefold(), t) != t for n, t in zip(names, targets, strict=False))
    if len(names) != len(targets) or misplaced:
        raise GnnzooError(
            f"{table.source}: the model predicts {[target.name for target in targets]}; give one "
            f"--target for each, in that order, from {list(table.columns)}"
        )
    return [(table.find(name), target) for name, target in zip(names, targets, strict=True)]


def _labels(source: Source, column: str, target: Target) -> Labels:
    # Errors are measured in the original unit, where a label need not be positive.
    given = TargetConfig(log=False, classify=bool(target.classes))
    labels = read_labels(source, column, given, target.model_copy(update={"minimum": None}))
    if labels.target.level != target.level:
        raise GnnzooError(
            f"{source.table.source}: the model predicts {target.name!r} for each {target.level}, "
            f"but {column!r} has a value for each {labels.target.level}"
        )
    if not target.classes:
        return labels._replace(target=labels.target.model_copy(update={"types": target.types}))
    foreign = {
        row: f"{column}: the model knows only the classes {', '.join(target.classes)}"
        for row, value in enumerate(labels.values)
        if not {*(value if isinstance(value, list) else [value])} <= {None, *target.classes}
    }
    return Labels(target, labels.values, foreign | labels.problems)
