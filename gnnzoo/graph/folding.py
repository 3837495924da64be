"""Merge atoms with identical surroundings, and identical edges, into weighted ones.

Many structures are folded at once, as one graph of unconnected parts, so that NumPy's overhead
is paid once for all of them. Edges are grouped at the gaps between their values, never at fixed
bounds, so that the noise of rounded coordinates does not part equal ones.
"""

from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from gnnzoo.graph.attributes import legendre_moments
from gnnzoo.graph.geometry import Geometry
from gnnzoo.graph.neighbors import Edges, shortest_first
from gnnzoo.graph.rounding import tolerances

SPREAD = 3  # tolerances: the farthest that an edge may lie from the first of its group
# An edge at the very radius of a soft graph may be missing at an equal atom, and tells nothing.
FAINT = 1e-5


class Folded(NamedTuple):
    kept: np.ndarray  # [classes]: the first atom of each class, ascending
    atom_class: np.ndarray  # [atoms]
    class_sizes: np.ndarray  # [classes]
    senders: np.ndarray  # [merged edges], as classes
    receivers: np.ndarray  # [merged edges], as classes, ascending
    attributes: np.ndarray  # [merged edges, columns]
    counts: np.ndarray  # [merged edges]: how many edges into one atom each stands for
    merged: np.ndarray  # [edges]: the merged edge that stands for each


def fold(
    geometries: Sequence[Geometry],
    edges: Edges,
    attributes: np.ndarray,
    fades: np.ndarray,
    harmonics: int = 0,
) -> Folded:
    """Fold the graph of several structures, whose atoms are numbered on.

    `attributes` [edges, columns], in float32, holds the length first, then whatever else edges
    carry. With `harmonics`, equal edges must also lie alike among the other edges of their
    receivers, as far as Legendre polynomials up to that degree can tell.
    """
    colours, leaders = _equal_atoms_and_edges(geometries, edges, attributes, fades, harmonics)
    # Classes are numbered by their first atom, so that the result never depends on a hash.
    kept, atom_class, sizes = np.unique(_firsts(colours), return_inverse=True, return_counts=True)

    firsts = np.flatnonzero(leaders == np.arange(len(leaders)))
    firsts = firsts[shortest_first(atom_class[edges.receivers[firsts]], edges.lengths[firsts])]
    senders, receivers = atom_class[edges.senders[firsts]], atom_class[edges.receivers[firsts]]
    places = np.empty_like(leaders)
    places[firsts] = np.arange(len(firsts))
    merged = places[leaders]
    # The mean cancels the first-order error of treating near-equal edges as equal.
    deviations = attributes - attributes.take(leaders, axis=0)
    means = attributes.take(firsts, axis=0) + group_means(merged, deviations, len(firsts))
    counts = np.bincount(merged) / sizes[receivers]
    return Folded(kept, atom_class, sizes, senders, receivers, means, counts, merged)


def group_means(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Return the mean row of `values` in each of `size` groups; zeros for an empty one."""
    sums = np.zeros((size, values.shape[1]), values.dtype)
    for total, column in zip(sums.T, values.T, strict=True):
        np.add.at(total, groups, column)
    sums /= np.bincount(groups, minlength=size).clip(min=1).astype(sums.dtype)[:, None]
    return sums


def _equal_atoms_and_edges(
    geometries: Sequence[Geometry],
    edges: Edges,
    attributes: np.ndarray,
    fades: np.ndarray,
    harmonics: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a colour for each atom, and for each edge its leader: the first that equals it.

    A round splits the groups of edges by their values, the atoms by those groups, and the groups
    by their atoms. Most structures need one. Those that are left with a loose group take another.
    """
    owners = np.repeat(np.arange(len(geometries)), [len(geometry) for geometry in geometries])
    numbers = np.concatenate([geometry.numbers for geometry in geometries])
    colours = _scramble(128 * owners + numbers)
    atom_tolerances = tolerances(geometries)[owners]
    first_edges = np.searchsorted(edges.receivers, np.searchsorted(owners, owners))  # [atoms]
    all_leaders, active = np.empty_like(edges.receivers), np.arange(len(fades))
    groups = 128 * _firsts(colours)[edges.receivers] + numbers[edges.senders]
    values, gaps = attributes, atom_tolerances[edges.receivers]
    for round_ in count():
        shells = _runs(groups, values @ _direction(values.shape[1], round_) / gaps)
        is_ignored = _any_in_group(fades < FAINT, shells)
        hashes = _scramble(shells)
        colours = _refine(colours, edges, hashes * ~is_ignored)
        leaders = _firsts(hashes + colours[edges.senders] + _scramble(colours)[edges.receivers])
        all_leaders[active] = active[leaders]

        values = attributes
        if harmonics:
            labels = active[leaders] - first_edges[edges.receivers]
            values = np.hstack([values, _arrangement(edges, labels, fades, harmonics)])
        tolerance, deviations = atom_tolerances[edges.receivers], values - values.take(leaders, 0)
        is_loose = np.einsum("ij,ij->i", deviations, deviations) > (SPREAD * tolerance) ** 2
        is_loose |= is_ignored & (fades > 10 * FAINT)
        if not is_loose.any():
            break
        # Where values chain from one to the next, only an ever finer gap parts them.
        gaps = np.where(
            _any_in_group(is_loose, leaders), tolerance / 3 ** max(0, round_ - 1), np.inf
        )
        again = np.flatnonzero(_any_in_group(is_loose, owners[edges.receivers]))
        edges, groups = edges.select(again), leaders[again]
        active, attributes, values, fades, gaps = (
            array.take(again, axis=0) for array in (active, attributes, values, fades, gaps)
        )
    return colours, all_leaders


def _arrangement(edges: Edges, labels: np.ndarray, fades: np.ndarray, degree: int) -> np.ndarray:
    """Values that tell how each edge lies to each labelled group of its receiver's edges.

    They part cis from trans, which lengths and elements alone may not.
    """
    weights = _random_table().take(labels, axis=0, mode="wrap") * fades[:, None]
    return legendre_moments(edges, weights, degree) / 16


def _direction(columns: int, round_: int) -> np.ndarray:
    """A unit vector to project values on, a new one in each round."""
    direction = np.resize(_random_table().ravel()[round_ * columns :], columns)
    return direction / np.linalg.norm(direction)


@cache
def _random_table() -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, (4093, 3)).astype(np.float32)


def _runs(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Number the runs of values within each group, which end at gaps wider than 1."""
    keys = groups * (2 * np.abs(values).max(initial=0) + 2) + values
    order = np.argsort(keys)
    runs = np.empty_like(order)
    runs[order] = np.cumsum(np.diff(keys[order], prepend=-np.inf) > 1)
    return runs


def _any_in_group(flags: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each item, whether any item of its group is flagged."""
    is_flagged = np.zeros(groups.max(initial=0) + 1, bool)
    is_flagged[groups[flags]] = True
    return is_flagged[groups]


def _firsts(keys: np.ndarray) -> np.ndarray:
    """For each key, the index of the first that equals it."""
    order = np.argsort(keys)
    ordered = keys[order]
    starts = np.flatnonzero(np.diff(ordered, prepend=~ordered[:1]))
    firsts = np.empty_like(order)
    firsts[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(keys)))
    return firsts


def _refine(colours: np.ndarray, edges: Edges, shells: np.ndarray) -> np.ndarray:
    """Recolour atoms by their multiset of (neighbour's colour, shell) until nothing splits."""
    starts = np.flatnonzero(np.diff(edges.receivers, prepend=-1))
    distinct = _count_distinct(colours)
    while distinct < len(colours):
        # A sum of 64-bit hashes identifies a multiset, whatever its order.
        surroundings = colours.copy()
        hashes = colours[edges.senders] * shells
        surroundings[edges.receivers[starts]] += np.add.reduceat(hashes, starts)
        colours = _scramble(surroundings)
        before, distinct = distinct, _count_distinct(colours)
        if distinct == before:
            break
    return colours


def _count_distinct(colours: np.ndarray) -> int:
    return 1 + np.count_nonzero(np.diff(np.sort(colours)))


def _scramble(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 hash."""
    values = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
