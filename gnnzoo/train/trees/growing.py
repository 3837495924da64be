"""Extra trees and boosted trees, from scikit-learn's extremely randomised tree.

Its forests cannot give a leaf another value than the one that guided the splits, and its boosting
takes neither random thresholds nor several outputs. So the two short loops are here.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from gnnzoo.models.trees.ensemble import DEEPEST, Tree

ROWS_PER_TREE = 20_000  # of more, each tree sees a random sample, which bounds its time and size
MOST_GUIDES = 8  # of a long curve or many classes, so many random mixtures guide the splits
LEAF_VALUES = 200_000  # of an extra tree; past this, its leaves hold several rows
# Of boosting:
ROW_SHARE = 0.7
TOTAL_RATE, LARGEST_RATE = 25, 0.25  # the learning rate is the first over the number of rounds
FEWEST_IN_LEAF = 3
SHRINKAGE = 2  # a leaf's value is shrunk as if it held so many more rows that need no change
HUBER_WIDTH = 0.4  # of the labels' mean deviation; beyond it, the loss is nearly the absolute error


class Rows(NamedTuple):
    """What trees learn from."""

    inputs: np.ndarray  # [rows, descriptors]
    goals: np.ndarray  # [rows, columns]: scaled labels, or 1 for a row's class and 0 for the others

    def where(self, mask: np.ndarray) -> "Rows":
        """Return the rows that `mask` marks."""
        return Rows(self.inputs[mask], self.goals[mask])


class _Grower:
    """Grows single trees on those `columns` of `inputs` that vary; by default, on all that do."""

    def __init__(
        self, inputs: np.ndarray, random: np.random.RandomState, columns: np.ndarray | None = None
    ) -> None:
        varying = np.flatnonzero(np.ptp(inputs, axis=0))
        varying = varying if columns is None else np.intersect1d(varying, columns)
        self.columns = varying if len(varying) else np.zeros(1, int)
        self.inputs, self.random = np.asfortranarray(inputs[:, self.columns]), random

    def sample(self, share: float = 1.0) -> np.ndarray:
        """Return 1 for each row of a random sample, and 0 for the others."""
        rows = len(self.inputs)
        size = min(int(np.ceil(share * rows)), ROWS_PER_TREE)
        return (self.random.permutation(rows) < size).astype(float)

    def grow(
        self, guides: np.ndarray, weights: np.ndarray, **settings: float
    ) -> tuple[Tree, np.ndarray]:
        """Return a tree, still without values, that parts unlike `guides`; and each row's leaf."""
        from sklearn import config_context  # slow to import, and of no use to most commands
        from sklearn.tree import ExtraTreeRegressor

        if guides.shape[1] > MOST_GUIDES:
            guides = guides @ self.random.normal(size=(guides.shape[1], MOST_GUIDES))
        elif guides.shape[1] == 2 and np.ptp(guides.sum(axis=1)) < 1e-9:
            guides = guides[:, 1:]  # as of two classes, one implies the other
        estimator = ExtraTreeRegressor(random_state=self.random, **settings)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            found = estimator.fit(self.inputs, guides, weights, check_input=False).tree_
        children = np.column_stack([found.children_left, found.children_right]).astype(np.int32)
        columns = self.columns[found.feature.clip(min=0)].astype(np.int16)
        tree = Tree(children, columns, found.threshold.copy(), np.empty(0))
        return tree, found.apply(self.inputs)


def extra_trees(
    rows: Rows,
    guides: np.ndarray,
    count: int,
    feature_share: float,
    random: np.random.RandomState,
    columns: np.ndarray | None = None,
) -> list[Tree]:
    """Return fully grown trees that part unlike `guides`, and answer with a leaf's mean goal."""
    if not count:
        return []
    grower, trees = _Grower(rows.inputs, random, columns), []
    fewest = 1 + min(len(guides), ROWS_PER_TREE) * guides.shape[1] // LEAF_VALUES
    settings = {"max_features": feature_share, "max_depth": DEEPEST, "min_samples_leaf": fewest}
    for _ in range(count):
        sample = grower.sample()
        tree, leaves = grower.grow(guides, sample, **settings)
        sizes = _leaf_sums(tree, leaves, sample[:, None]).clip(min=1)
        means = _leaf_sums(tree, leaves, rows.goals * sample[:, None]) / sizes
        trees.append(tree._replace(values=means.astype(np.float32)))
    return trees


def boosted_trees(
    rows: Rows,
    is_categorical: bool,
    rounds: int,
    depth: int,
    feature_share: float,
    random: np.random.RandomState,
) -> list[Tree]:
    """Return trees whose sum predicts the goals, or the logits of classes.

    Each is a Newton step on the cross-entropy, or on a pseudo-Huber loss. The first tree's leaves
    also hold the value that the steps start from.
    """
    if not rounds:
        return []
    grower, goals = _Grower(rows.inputs, random), rows.goals
    rate = min(TOTAL_RATE / rounds, LARGEST_RATE)
    start = np.median(goals, axis=0)
    width = HUBER_WIDTH * np.abs(goals - start).mean() or 1.0
    if is_categorical:
        start = np.log((goals.sum(axis=0) + 0.5) / len(goals))
        rate *= 1 - 1 / goals.shape[1]  # Friedman's factor, as all the logits move at once
    settings = {"max_features": feature_share, "max_depth": depth}
    sums = np.tile(start, (len(goals), 1))
    trees: list[Tree] = []
    for _ in range(rounds):
        if is_categorical:
            probabilities = softmax(sums, axis=1)
            slopes, curvatures = goals - probabilities, probabilities * (1 - probabilities)
            curvatures = curvatures.clip(min=1e-3)
        else:
            curvatures = 1 / np.hypot(1, (goals - sums) / width)
            slopes = (goals - sums) * curvatures
        sample, weights = grower.sample(ROW_SHARE), curvatures.mean(axis=1)
        tree, leaves = grower.grow(
            slopes / weights[:, None], weights * sample, min_samples_leaf=FEWEST_IN_LEAF, **settings
        )
        pull, mass = (_leaf_sums(tree, leaves, x * sample[:, None]) for x in (slopes, curvatures))
        steps = rate * pull / (mass + SHRINKAGE * weights.mean())
        sums += steps[leaves]
        trees.append(tree._replace(values=(steps if trees else steps + start).astype(np.float32)))
    return trees


def _leaf_sums(tree: Tree, leaves: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the sums [nodes, columns] of `values` [rows, columns] over the rows of each leaf."""
    nodes, columns = len(tree.columns), values.shape[1]
    cells = leaves[:, None] * columns + np.arange(columns)
    return np.bincount(cells.ravel(), values.ravel(), nodes * columns).reshape(nodes, columns)
