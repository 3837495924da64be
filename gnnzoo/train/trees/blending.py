"""The weights of a head's ensembles, from how they did on held-out rows.

`votes` [rows, ensembles, columns] are their answers, and `goals` [rows, columns] the right ones.
`is_grown` [ensembles] marks those that have trees. Without any held-out row, these count the same.
"""

from collections.abc import Mapping
from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

STEPS = 10  # a number's weights are tenths, as finer ones would only follow the noise
PRIOR_STRENGTH = 2.0  # keeps a classifier's weights near even where rows are few or all right


def number_weights(
    votes: Mapping[int, np.ndarray], goals: np.ndarray, is_grown: np.ndarray
) -> tuple[int, np.ndarray]:
    """Return the trimming and the weights, which sum to 1, that give the least absolute error.

    `votes` holds the answers under each trimming of the extra trees; a tie goes to the first.
    """
    if not len(goals):
        return next(iter(votes)), is_grown / is_grown.sum()
    grid = product(*(range(STEPS + 1 if grown else 1) for grown in is_grown))
    mixtures = [np.array(steps) / STEPS for steps in grid if sum(steps) == STEPS]
    return min(product(votes, mixtures), key=lambda x: np.abs(x[1] @ votes[x[0]] - goals).mean())


def class_weights(
    votes: np.ndarray, goals: np.ndarray, is_grown: np.ndarray, shares: np.ndarray, balanced: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights of the ensembles' logits, and a bias for each class.

    They are a logistic regression's. `shares` [classes] is each class's share of all training rows.
    With `balanced`, the probabilities are those of data in which all classes are equally common.
    """
    count = len(is_grown)
    factors = 1 / np.where(shares > 0, shares, 1) if balanced else np.ones(len(shares))
    prior = np.concatenate([is_grown / is_grown.sum(), np.log(factors)])
    weighted = goals * factors / (shares @ factors)

    def loss_and_slopes(values: np.ndarray) -> tuple[float, np.ndarray]:
        logarithms = log_softmax(values[:count] @ votes + values[count:], axis=1)
        misses = np.exp(logarithms) * weighted.sum(axis=1, keepdims=True) - weighted
        slopes = np.concatenate([np.einsum("rec,rc->e", votes, misses), misses.sum(axis=0)])
        loss = PRIOR_STRENGTH * np.square(values - prior).sum() - (weighted * logarithms).sum()
        return loss, slopes + 2 * PRIOR_STRENGTH * (values - prior)

    found = prior
    if len(goals):
        bounds = [*((0, None if x else 0) for x in is_grown), *((None, None) for _ in shares)]
        found = minimize(loss_and_slopes, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
    return found[:count], found[count:]
