"""What a trained network is compared with on its own split: quick trees, and its parent as it was.

Both return a prediction for each held-out row, which holds only the targets that they can answer.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.graphed import make_graphs
from gnnzoo.models.arguments import resolve_arguments
from gnnzoo.models.registry import TREES
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.heads.trees import why_not_learnable
from gnnzoo.predictor.inference import infer
from gnnzoo.predictor.network import Network
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.scores import Prediction
from gnnzoo.targets.target import Target, outputs_of
from gnnzoo.train.inheritance import predicts
from gnnzoo.train.trees import grow

# The quick trees cost a few percent of a network's training, at any size of the data.
TREES_TIMES_LABELS = 200_000
FEWEST_TREES, MOST_TREES = 12, 64
MOST_ROWS = 50_000  # whose descriptors are held in memory


def quick_trees(
    card: Card, train_set: StructureDataset, held_out: StructureDataset
) -> list[Prediction]:
    """Return the predictions of a few extra trees, or none if trees can learn no target.

    They read the graphs of the network whose `card` is given, so nothing is built for them.
    """
    rows = np.random.default_rng(0).permutation(train_set.row_indices)[:MOST_ROWS]
    # Trees cannot turn a tensor, so they take it as isotropic, and learn a third of its trace.
    train_set = copy.copy(train_set)
    train_set.labels = dict(train_set.labels)
    scalings = dict(zip(card.targets, card.scalings, strict=True))
    units = {x: unit for x in card.targets if (unit := x.kind.invariant_unit) is not None}
    for target, unit in units.items():
        number, scaling = Target(name=target.name, extensive=target.extensive), scalings.pop(target)
        train_set.labels[number] = train_set.labels.pop(target) @ unit / (unit @ unit)
        scalings[number] = Scaling(shift=scaling.shift, scale=scaling.scale)
    learnable = {
        target: scaling
        for target, scaling in scalings.items()
        if target.kind.is_output
        and not why_not_learnable(target)
        and not np.isnan(train_set.labels[target][rows]).all()
    }
    if not learnable:
        return []
    count = np.clip(TREES_TIMES_LABELS // (len(rows) * len(learnable)), FEWEST_TREES, MOST_TREES)
    changes = {
        "architecture": TREES,
        "arguments": resolve_arguments(TREES, {"trees": int(count)}),
        "graph": card.graph.model_copy(update={"differentiable": False}),
        "targets": tuple(learnable),
        "scalings": tuple(learnable.values()),
        "members": 1,
        "intervals": {},
        "gates": {},
    }
    trees = Network(card.model_copy(update=changes))
    grow(trees, train_set.rows(rows), blend=False)
    predictions = infer(trees, held_out.structures, held_out.graph_indices)
    for prediction in predictions:
        prediction.values.update({x.name: prediction.values[x.name] * units[x] for x in units})
    return predictions


def untouched_parent(
    parent: Predictor,
    train_set: StructureDataset,
    held_out: StructureDataset,
    related: Mapping[str, str],
) -> list[Prediction]:
    """Return the parent's predictions, under the run's names, of the quantities that both have.

    It answers outside its domain too, so that all are scored on the same rows. `related` is that
    of the run's card.
    """
    card, structures = parent.card, held_out.structures
    materials = [structures.materials[row] for row in held_out.row_indices]
    if any(map(card.why_unusable, materials)):  # as where these data lack one of its inputs
        return []
    names = {
        target.name: old.name
        for target in outputs_of(train_set.targets)
        for old in parent.card.outputs
        if _is_same_quantity(target, old, parent, train_set, related.get(target.name) == old.name)
    }
    if not names:
        return []
    if card.graph == held_out.graph:
        found = infer(parent, structures, held_out.graph_indices)
    else:
        found = infer(parent, make_graphs(materials, card.graph, card.pair_types))
    return [
        replace(each, values={new: each.values[old] for new, old in names.items()}, bounds={})
        for each in found
    ]


def _is_same_quantity(
    target: Target, old: Target, parent: Predictor, train_set: StructureDataset, follows: bool
) -> bool:
    """Return whether the parent's target `old` has the unit, the form and the meaning of `target`.

    Under another name, it must be an array or one that `target` `follows`, and near its labels.
    """
    renamed = old.model_copy(update={"name": target.name, "unit": old.unit or target.unit})
    has_its_name = old.name.casefold() == target.name.casefold()
    if not (has_its_name or target.unit):  # its nearness will tell
        renamed = renamed.model_copy(update={"unit": ""})
    if renamed.kind.identity != target.kind.identity:
        return False
    if has_its_name and (old.unit or old.kind.has_fixed_meaning):
        return True
    if not (has_its_name or follows or target.kind.shape):
        return False
    rows, materials = train_set.row_indices, train_set.structures.materials
    labels = train_set.labels[target]
    return predicts(parent, old, [materials[k] for k in rows], [labels[k] for k in rows])
