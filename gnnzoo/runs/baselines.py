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
from gnnzoo.train.inheritance import is_same_quantity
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
    isotropic = {x: one for x in card.targets if (one := x.kind.isotropic_value) is not None}
    for target, one in isotropic.items():
        number, scaling = Target(name=target.name, extensive=target.extensive), scalings.pop(target)
        train_set.labels[number] = train_set.labels.pop(target) @ one / (one @ one)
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
        for target, one in isotropic.items():
            prediction.values[target.name] = prediction.values[target.name] * one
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
        if _may_match(target, old, related) and is_same_quantity(target, old, parent, train_set)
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


def _may_match(target: Target, old: Target, related: Mapping[str, str]) -> bool:
    """Return whether `old` is worth a look. A number of another name could be near by chance."""
    has_its_name = old.name.casefold() == target.name.casefold()
    return has_its_name or related.get(target.name) == old.name or bool(target.kind.shape)
