"""What a trained network is compared with on its own split: quick trees, and its parent as it was.

Both return a prediction for each held-out row, which holds only the targets that they can answer.
"""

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
    learnable = {
        target: scaling
        for target, scaling in zip(card.targets, card.scalings, strict=True)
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
    return infer(trees, held_out.structures, held_out.graph_indices)


def untouched_parent(
    parent: Predictor, train_set: StructureDataset, held_out: StructureDataset
) -> list[Prediction]:
    """Return the parent's predictions, under the run's names, of the quantities that both have.

    It answers outside its domain too, so that all are scored on the same rows.
    """
    card, structures = parent.card, held_out.structures
    materials = [structures.materials[row] for row in held_out.row_indices]
    if any(map(card.why_unusable, materials)):  # as where these data lack one of its inputs
        return []
    names = {
        target.name: old.name
        for target in outputs_of(train_set.targets)
        for old in parent.card.outputs
        if _is_same_quantity(target, old, parent, train_set)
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
    target: Target, old: Target, parent: Predictor, train_set: StructureDataset
) -> bool:
    """Return whether the parent's target `old` has the name, the unit and the form of `target`."""
    renamed = old.model_copy(update={"name": target.name, "unit": old.unit or target.unit})
    if (
        old.name.casefold() != target.name.casefold()
        or renamed.kind.identity != target.kind.identity
    ):
        return False
    if old.unit or old.kind.has_fixed_meaning:
        return True
    rows, materials = train_set.row_indices, train_set.structures.materials
    labels = train_set.labels[target]
    return predicts(parent, old, [materials[k] for k in rows], [labels[k] for k in rows])
