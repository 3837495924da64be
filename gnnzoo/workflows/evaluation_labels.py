"""The labels that `evaluate` scores a model on, in that model's units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.sources.columns import Labels, read_labels, scaled
from gnnzoo.data.sources.pair_table import INDEX_COLUMNS
from gnnzoo.data.sources.potential_labels import with_usual_names
from gnnzoo.data.sources.potentials import potential_keys
from gnnzoo.data.sources.source import Source
from gnnzoo.data.structures.units import conversion
from gnnzoo.data.tables.table import folded
from gnnzoo.data.targets import Target, TargetConfig
from gnnzoo.errors import GnnzooError, unknown
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.inference import Prediction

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
