"""Grow the trees of a model, and blend them by a cross-validation inside its training rows.

`growing` makes the trees with scikit-learn, and `blending` finds their weights. No validation row
is read, so those still calibrate the intervals honestly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.models.trees import Trees
from gnnzoo.models.trees.composition import ELEMENTS
from gnnzoo.predictor.heads.trees import TRIMMINGS, TreeHead, tree_inputs
from gnnzoo.predictor.inference import BATCH_ITEMS
from gnnzoo.predictor.network import Network
from gnnzoo.progress import progress_bar
from gnnzoo.train.trees.blending import class_weights, number_weights
from gnnzoo.train.trees.growing import Rows, boosted_trees, extra_trees

CV_FOLDS = 5
HELD_OUT_ROWS = 2_000  # once the folds so far hold so many, the others are skipped
FEWEST_TO_BLEND = 20  # different formulas or structures
FEW_ELEMENTS = 30  # a family of alloys has no more, and only there do fractions alone do well
PRIOR_VOTE = 0.02  # of each extra tree's vote goes to all classes, so that none is impossible


@dataclass(frozen=True)
class _Recipe:
    """How many trees of each ensemble to grow, and how."""

    trees: int
    rounds: int
    depth: int
    feature_share: float
    balanced: bool
    fraction_columns: np.ndarray  # what the ensemble `fractions` reads; none turns it off

    @property
    def is_grown(self) -> np.ndarray:
        """Whether each of the three ensembles has any tree."""
        return np.array([self.trees, len(self.fraction_columns), self.rounds]) > 0

    def keeping(self, wanted: np.ndarray) -> "_Recipe":
        """Return the recipe of the `wanted` ensembles and `extra`, whose spread intervals read."""
        columns = self.fraction_columns if wanted[1] else self.fraction_columns[:0]
        return replace(self, fraction_columns=columns, rounds=self.rounds if wanted[2] else 0)


def grow(model: Network, train_set: StructureDataset, *, blend: bool = True) -> None:
    """Grow the trees of each target in place, from the seed in the model's card.

    Args:
        model: A new model of the architecture `trees`, as `create` builds it.
        train_set: The rows to learn. It may have further targets than the model.
        blend: With false, only extra trees on all descriptors are grown, which is much quicker.
    """
    structures, settings = train_set.structures, cast(Trees, model.encoder)
    # A disordered structure counts once, by its first ordering.
    rows, firsts = np.unique(structures.graph_rows[train_set.graph_indices], return_index=True)
    graphs = train_set.graph_indices[firsts]
    batches = train_set.store.batches_of_bounded_size(graphs, BATCH_ITEMS["cpu"], share=True)
    inputs = np.concatenate([tree_inputs(model.encoded(x, x.for_encoder())) for x in batches])
    further = len(model.input_columns.meanings) if model.input_columns else 0
    columns = np.r_[:ELEMENTS, inputs.shape[1] - further : inputs.shape[1]]
    is_family = blend and inputs[:, :ELEMENTS].any(axis=0).sum() <= FEW_ELEMENTS
    recipe = _Recipe(
        trees=settings.trees or int(np.clip(1e6 / len(rows), 100, 1000)),
        rounds=settings.rounds if blend else 0,
        depth=settings.depth,
        feature_share=settings.feature_share,
        balanced=settings.balanced,
        fraction_columns=columns if is_family else columns[:0],
    )
    labels = {target.name: values for target, values in train_set.labels.items()}
    cell_sizes, owners = structures.packed["cell_size"][graphs], train_set.structure_numbers[rows]
    with progress_bar("Growing trees", len(model.heads)) as advance:
        for head in cast(list[TreeHead], model.heads):
            values = labels[head.target.name][rows].reshape(len(rows), -1)
            known = ~np.isnan(values).any(axis=1)
            goals = head.fit_goals(values[known], cell_sizes[known])
            random = np.random.RandomState(model.card.seed or 0)
            learned = Rows(inputs[known], goals)
            cv_folds = _cv_folds(learned, owners[known], random) if sum(recipe.is_grown) > 1 else []
            _fit_head(head, learned, cv_folds, recipe, random, advance)
    model.card = model.card.model_copy(update={"scalings": tuple(h.scaling for h in model.heads)})


def _fit_head(
    head: TreeHead,
    rows: Rows,
    cv_folds: list[np.ndarray],
    recipe: _Recipe,
    random: np.random.RandomState,
    advance: Callable[[float], None],
) -> None:
    """Choose how to blend a head's ensembles on held-out rows, then grow them on all `rows`."""
    is_categorical, goals = head.target.kind.is_categorical, rows.goals[:0]
    trimmings = TRIMMINGS[:1] if is_categorical else TRIMMINGS  # classes count every vote
    votes = dict.fromkeys(trimmings, np.zeros((0, len(recipe.is_grown), goals.shape[1])))
    smaller = replace(recipe, trees=-(-recipe.trees // 5), rounds=-(-recipe.rounds // 2))
    for held_out in cv_folds:
        _grow_ensembles(head, rows.where(~held_out), smaller, random)
        for trimming in trimmings:
            head.trimming.fill_(trimming)
            found = head.votes(rows.inputs[held_out]).outputs
            votes[trimming] = np.concatenate([votes[trimming], found])
        goals = np.concatenate([goals, rows.goals[held_out]])
        advance(0.5 / len(cv_folds))
    if is_categorical:
        logits, shares = votes[TRIMMINGS[0]], rows.goals.mean(axis=0)
        weights, bias = class_weights(logits, goals, recipe.is_grown, shares, recipe.balanced)
        head.bias.copy_(torch.from_numpy(bias))
    else:
        trimming, weights = number_weights(votes, goals, recipe.is_grown)
        head.trimming.fill_(trimming)
    head.weights.copy_(torch.from_numpy(weights))
    _grow_ensembles(head, rows, recipe.keeping(weights > 0), random)
    advance(0.5 if cv_folds else 1)


def _cv_folds(rows: Rows, owners: np.ndarray, random: np.random.RandomState) -> list[np.ndarray]:
    """Return a mask of each fold's held-out rows, or none if the rows are too few.

    The rows of a formula stay together. Where formulas are few, those of a structure do, which
    `owners` [rows] numbers.
    """
    fractions = np.ascontiguousarray(rows.inputs[:, :ELEMENTS])
    as_bytes: np.ndarray = fractions.view(f"V{4 * ELEMENTS}").ravel()  # which sort quickly
    _, groups = np.unique(as_bytes, return_inverse=True)
    if groups.max() + 1 < FEWEST_TO_BLEND:
        _, groups = np.unique(owners, return_inverse=True)
    if groups.max() + 1 < FEWEST_TO_BLEND:
        return []
    cv_fold = random.permutation(groups.max() + 1)[groups] % CV_FOLDS
    count = int(np.searchsorted(np.bincount(cv_fold).cumsum(), HELD_OUT_ROWS)) + 1
    return [cv_fold == k for k in range(min(count, CV_FOLDS))]


def _grow_ensembles(
    head: TreeHead, rows: Rows, recipe: _Recipe, random: np.random.RandomState
) -> None:
    is_categorical, has_hurdle = head.target.kind.is_categorical, bool(head.has_hurdle)
    # By the root, a split that parts small labels from the hurdle counts as much as one of large.
    guides, answers = np.sqrt(rows.goals) if has_hurdle else rows.goals, rows
    if is_categorical:
        prior = PRIOR_VOTE * rows.goals.mean(axis=0)
        answers = rows._replace(goals=(1 - PRIOR_VOTE) * rows.goals + prior)
    head.extra.set_trees(extra_trees(answers, guides, recipe.trees, recipe.feature_share, random))
    count = recipe.trees if recipe.is_grown[1] else 0
    head.fractions.set_trees(
        extra_trees(answers, guides, count, recipe.feature_share, random, recipe.fraction_columns)
    )
    if has_hurdle and rows.goals.any():
        rows = rows.where(rows.goals[:, 0] > 0)
    share = recipe.feature_share / 2
    head.boosted.set_trees(
        boosted_trees(rows, is_categorical, recipe.rounds, recipe.depth, share, random)
    )
