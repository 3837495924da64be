"""Merge atoms with identical surroundings, and identical edges, into weighted ones.

Many structures are folded at once, as one graph of unconnected parts, so that NumPy's overhead
is paid once for all of them.
"""

from typing import NamedTuple

import numpy as np

TOLERANCE = 1e-4  # the most by which two merged edges differ, in A and in any other attribute


class Folded(NamedTuple):
    kept: np.ndarray  # [classes]: the first atom of each class, ascending
    atom_class: np.ndarray  # [atoms]
    class_sizes: np.ndarray  # [classes]
    senders: np.ndarray  # [merged edges], as classes
    receivers: np.ndarray  # [merged edges], as classes, ascending
    attributes: np.ndarray  # [merged edges, columns]
    counts: np.ndarray  # [merged edges]: how many edges into one atom each stands for


def fold(
    numbers: np.ndarray,
    structures: np.ndarray,
    senders: np.ndarray,
    receivers: np.ndarray,
    attributes: np.ndarray,
) -> Folded:
    """Fold a graph whose edges are sorted by structure, then by length.

    `numbers` and `structures` give each atom's element and the structure that it belongs to.
    `attributes` [edges, columns] holds the length first, then whatever else edges carry.
    """
    shells = _runs(attributes[:, 0], structures[receivers])
    for values in attributes.T[1:]:
        order = np.lexsort((values, shells))
        shells[order] = _runs(values[order], shells[order])
    colours = _refine(structures * 128 + numbers, senders, receivers, shells)
    # Classes are numbered by their first atom, so that the result never depends on a hash.
    _, first, inverse = np.unique(colours, return_index=True, return_inverse=True)
    kept, atom_class, sizes = np.unique(first[inverse], return_inverse=True, return_counts=True)

    shape = (len(kept), shells.max(initial=0) + 1, len(kept))
    keys = np.ravel_multi_index((atom_class[receivers], shells, atom_class[senders]), shape)
    keys, merged, totals = np.unique(keys, return_inverse=True, return_counts=True)
    receivers, _, senders = np.unravel_index(keys, shape)
    # The mean cancels the first-order error of treating near-equal edges as equal.
    means = np.column_stack([np.bincount(merged, values) / totals for values in attributes.T])
    return Folded(kept, atom_class, sizes, senders, receivers, means, totals / sizes[receivers])


def _runs(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Number the runs of near-equal values, which ascend within each group."""
    starts = (np.diff(values, prepend=-np.inf) > TOLERANCE) | (np.diff(groups, prepend=-1) != 0)
    # Without symmetry, values chain from one to the next, so long runs are cut.
    spread = values - values[starts][np.cumsum(starts) - 1]
    starts |= np.diff(np.floor(spread / TOLERANCE), prepend=0) != 0
    return np.cumsum(starts) - 1


def _refine(
    colours: np.ndarray, senders: np.ndarray, receivers: np.ndarray, shells: np.ndarray
) -> np.ndarray:
    """Recolour atoms by their multiset of (neighbour's colour, shell) until nothing splits."""
    colours = _scramble(colours.astype(np.uint64))
    shells = _scramble(~shells.astype(np.uint64))
    distinct = len(np.unique(colours))
    while distinct < len(colours):
        # A sum of 64-bit hashes identifies a multiset, whatever its order.
        surroundings = colours.copy()
        np.add.at(surroundings, receivers, _scramble(colours[senders] ^ shells))
        colours = _scramble(surroundings)
        before, distinct = distinct, len(np.unique(colours))
        if distinct == before:
            break
    return colours


def _scramble(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 hash."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
