"""Whether labels are the quantity that a model predicts: an equal name does not show that."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.predictor.heads import Head
from gnnzoo.predictor.inference import infer
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.structures.material import Material
from gnnzoo.targets.target import Target

SAMPLE = 32  # rows
RELATIVE_ERROR = 0.4  # HSE's gaps are within this of PBE's; a label in twice the unit is not


def inherited_head(target: Target, parent: Predictor, train_set: StructureDataset) -> Head | None:
    """Return the parent's head with this target's name, settings and unit, or None."""
    for head in parent.heads:
        old = head.target
        free = {"name": target.name, "unit": old.unit or target.unit, "weight": target.weight}
        if old.name.casefold() != target.name.casefold() or old.model_copy(update=free) != target:
            continue
        if is_same_quantity(target, old, parent, train_set):
            return head
    return None


def is_same_quantity(
    target: Target, old: Target, parent: Predictor, train_set: StructureDataset
) -> bool:
    """Return whether the parent's target `old` has the unit, the form and the meaning of `target`.

    An equal name shows it if `old` has a unit. Otherwise its predictions must be near the labels.
    """
    renamed = old.model_copy(update={"name": target.name, "unit": old.unit or target.unit})
    has_its_name = old.name.casefold() == target.name.casefold()
    if not (has_its_name or target.unit):  # its nearness will tell
        renamed = renamed.model_copy(update={"unit": ""})
    if renamed.kind.identity != target.kind.identity:
        return False
    if has_its_name and (old.unit or old.kind.has_fixed_meaning):
        return True
    rows, materials = train_set.row_indices, train_set.structures.materials
    labels = train_set.labels[target]
    return predicts(parent, old, [materials[k] for k in rows], [labels[k] for k in rows])


def predicts(
    model: Predictor, target: Target, materials: Sequence[Material], labels: Sequence[Any]
) -> bool:
    """Return whether a sample of `labels` is near enough to the model's values to share a unit."""
    known = set(model.card.elements)
    rows = [row for row, label in enumerate(labels) if not np.isnan(np.array(label, float)).all()]
    rows = rows[:: len(rows) // (20 * SAMPLE) + 1]
    rows = [r for r in rows if {SYMBOLS[z] for z in materials[r].composition} <= known] or rows
    plain, pairs = target.model_copy(update={"log": False}), [np.zeros((0, 2))]
    for row in rows[:: len(rows) // SAMPLE + 1]:
        with suppress(GnnzooError):  # a structure that cannot be used is reported with the rest
            one = StructureDataset(
                [materials[row]], model.card.graph, {plain: [labels[row]]}, cache=False
            )
            predicted = infer(model, one.structures)[0].values[target.name]
            pairs.append(np.column_stack([np.ravel(one.labels[plain][0]), np.ravel(predicted)]))
    both = np.concatenate(pairs)
    both = both[np.isfinite(both).all(axis=1)]
    if not len(both):
        return False
    # Labels near zero have no size to compare, but may lie within the model's usual error.
    scores = [
        part.get(target.name, {}) for part in model.card.scores.values() if isinstance(part, dict)
    ]
    usual = max((score.get("mae") or 0 for score in scores), default=0)
    allowed = max(RELATIVE_ERROR * np.abs(both).mean(axis=0).max(), 2 * usual)
    return bool(np.abs(both[:, 0] - both[:, 1]).mean() <= allowed)
