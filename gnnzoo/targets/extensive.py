"""Tell from the labels whether they grow with the cell, as a total energy does."""

import re
from collections.abc import Sequence

import numpy as np

from gnnzoo.elements import SYMBOLS
from gnnzoo.structures.material import Material

SAMPLE = 4000  # rows
CLEARLY_BETTER = 0.6  # a ratio of errors
# "Per" as a word, and not as in "copper"; a value per cell is a total.
_PER_SOMETHING = re.compile(
    r"(?<![a-z])per[ _-](?!(\w+[ _-]?)?cell|molecule|structure)|/\s*(atom|at\b|site|f\.?u\b)", re.I
)


def is_extensive(
    materials: Sequence[Material], labels: Sequence[float], description: str, is_total: bool
) -> bool:
    """Return whether a sum over atoms explains the labels clearly better than a mean does.

    `description` is the label's name and unit, which may say "per atom". A label that `is_total`
    by convention counts as extensive unless the mean explains it clearly better.
    """
    if _PER_SOMETHING.search(description):
        return False
    step = len(materials) // SAMPLE + 1
    values, size = np.array(labels[::step]), len(SYMBOLS)
    counts = np.array(
        [np.bincount(m.sites.numbers, m.occupancies, size) for m in materials[::step]]
    )
    if len(values) < 4:
        return is_total
    atoms = counts.sum(axis=1)
    fractions = counts[:, counts.any(axis=0)] / atoms[:, None]
    # A constant label leaves only rounding in either fit.
    floor = 1e-9 * np.abs(values).mean()
    as_mean = _left_out_errors(fractions, values) + floor
    as_sum = _left_out_errors(fractions, values / atoms) * atoms + floor
    if is_total:
        return not _is_clearly_less(as_mean, as_sum)
    return _is_clearly_less(as_sum, as_mean)


def _left_out_errors(fractions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each row's leave-one-out error of the best ridge regression on atomic fractions."""
    centred, values, errors = fractions - fractions.mean(axis=0), values - values.mean(), []
    for ridge in (1e-3, 0.1, 10):
        solver = np.linalg.solve(
            centred.T @ centred + ridge * np.eye(fractions.shape[1]), centred.T
        )
        leverage = 1 / len(values) + np.einsum("ij,ji->i", centred, solver)
        errors.append(np.abs(values - centred @ (solver @ values)) / (1 - leverage))
    return min(errors, key=np.mean)


def _is_clearly_less(errors: np.ndarray, others: np.ndarray) -> bool:
    """Return whether the ratio of mean errors is small. Fewer rows need a smaller ratio."""
    ratio = min(CLEARLY_BETTER, 1e-5 ** (1 / (len(errors) - 1)))
    return bool(errors.mean() < ratio * others.mean())
