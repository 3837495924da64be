"""Merge atoms with identical surroundings, and identical edges, into weighted ones.

Many structures are folded at once, as one graph of unconnected parts, so that NumPy's overhead
is paid once for all of them. Edges are grouped at the gaps between their values, never at fixed
bounds, so that the noise of rounded coordinates does not part equal ones.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from gnnzoo.graph.attributes import Triplets, legendre_moments
from gnnzoo.graph.neighbors import Edges, shortest_first
from gnnzoo.structures.geometry import Geometry, normals_and_volume

SPREAD = 3  # tolerances: the farthest that an edge may lie from the first of its group
# An edge at the very radius of a soft graph may be missing at an equal atom, and tells nothing.
FAINT = 1e-5
LABELLINGS = 3  # sets of random weights for groups of edges; in one alone, two may be alike


class Folded(NamedTuple):
    """A folded graph, and how the whole one maps onto it. A class is a set of equal atoms."""

    kept: np.ndarray  # [classes]: the first atom of each class, ascending
    atom_class: np.ndarray  # [atoms]
    class_sizes: np.ndarray  # [classes]
    senders: np.ndarray  # [merged edges], as classes
    receivers: np.ndarray  # [merged edges], as classes, ascending
    attributes: np.ndarray  # [merged edges, columns]
    counts: np.ndarray  # [merged edges]: how many edges into one atom each stands for
    merged: np.ndarray  # [edges]: the merged edge that stands for each
    triplets: Triplets | None  # merged too, as pairs of merged edges


def fold(
    geometries: Sequence[Geometry],
    edges: Edges,
    attributes: np.ndarray,
    fades: np.ndarray,
    harmonics: int = 0,
    triplets: Triplets | None = None,
    atom_values: Iterable[np.ndarray] = (),
) -> Folded:
    """Fold the graph of several structures, whose atoms are numbered consecutively.

    `attributes` [edges, columns], in float32, holds the length first, then whatever else edges
    carry. With `harmonics`, equal edges must also lie alike among the other edges of their
    receivers, as far as Legendre polynomials up to that degree can tell. With `triplets`, equal
    edges must end equal triplets. Equal atoms must agree in each of `atom_values` [atoms, ...].
    """
    owners = np.repeat(np.arange(len(geometries)), [len(geometry) for geometry in geometries])
    numbers = np.concatenate([geometry.numbers for geometry in geometries])
    species = _species(numbers, atom_values)
    tolerance = np.array(list(map(tolerance_of, geometries)))[owners][edges.receivers]
    classes, leaders = _equal_atoms_and_edges(
        owners, species, edges, attributes, fades, tolerance, harmonics
    )
    if triplets:
        angles = _equal_angles(triplets, leaders, tolerance)
        classes, leaders = _split_by_angles(classes, leaders, edges, triplets, angles)
    # Classes are numbered by their first atom, so that the result never depends on a hash.
    is_kept = classes == np.arange(len(classes))
    kept, atom_class = np.flatnonzero(is_kept), (is_kept.cumsum() - 1)[classes]
    sizes = np.bincount(atom_class)

    firsts = np.flatnonzero(leaders == np.arange(len(leaders)))
    firsts = firsts[shortest_first(atom_class[edges.receivers[firsts]], edges.lengths[firsts])]
    senders, receivers = atom_class[edges.senders[firsts]], atom_class[edges.receivers[firsts]]
    places = np.empty_like(leaders)
    places[firsts] = np.arange(len(firsts))
    merged = places[leaders]
    # The mean cancels the first-order error of treating near-equal edges as equal.
    deviations = attributes.take(leaders, axis=0)
    deviations -= attributes
    means = attributes.take(firsts, axis=0) - group_means(merged, deviations, len(firsts))
    counts = np.bincount(merged) / sizes[receivers]
    triplets = _merged_triplets(triplets, angles, merged) if triplets else None
    return Folded(kept, atom_class, sizes, senders, receivers, means, counts, merged, triplets)


def group_means(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Return the mean row of `values` in each of `size` groups; zeros for an empty one."""
    sums = np.zeros((size, values.shape[1]), values.dtype)
    for total, column in zip(sums.T, values.T, strict=True):
        np.add.at(total, groups, column)
    sums /= np.maximum(np.bincount(groups, minlength=size), 1).astype(sums.dtype)[:, None]
    return sums


def _species(numbers: np.ndarray, atom_values: Iterable[np.ndarray]) -> np.ndarray:
    """Number the atoms, alike where their elements and all their values are equal."""
    columns = [values.reshape(len(numbers), -1) for values in atom_values]
    if not columns:
        return numbers
    return np.unique(np.column_stack([numbers, *columns]), axis=0, return_inverse=True)[1].ravel()


def _equal_atoms_and_edges(
    owners: np.ndarray,
    species: np.ndarray,
    edges: Edges,
    attributes: np.ndarray,
    fades: np.ndarray,
    tolerance: np.ndarray,
    harmonics: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each atom, and for each edge, its leader: the first that equals it.

    A round splits the groups of edges by their values, the atoms by those groups, and the groups
    by their atoms. The first takes all edges. Each further one takes only those into a class that
    has a loose group, and those of a structure whose atoms have just split.
    """
    span = max(128, species.max() + 1)
    colours = _scramble(span * owners + species)
    classes = _firsts(colours)
    values = np.pad(attributes, [(0, 0), (0, LABELLINGS * harmonics)]) if harmonics else attributes
    groups, gaps = span * classes[edges.receivers] + species[edges.senders], tolerance
    indices = np.arange(len(groups))
    active: slice | np.ndarray = slice(None)
    for round_ in count():
        part, faded = Edges._make(field[active] for field in edges), fades[active]
        shells = _runs(groups[active], values[active] @ _direction(values.shape[1], round_) / gaps)
        is_ignored, hashes = _any_in_group(faded < FAINT, shells), _scramble(shells)
        colours = _refine(colours, part.senders, part.receivers, hashes * ~is_ignored)
        leaders = _firsts(hashes + colours[part.senders] + _scramble(colours)[part.receivers])
        groups[active] = indices[active][leaders]

        if harmonics:
            # Counted within each structure, so that those built with it make no difference.
            first_edges = np.searchsorted(edges.receivers, np.searchsorted(owners, owners))
            labels = groups[active] - first_edges[part.receivers]
            values[active, attributes.shape[1] :] = _arrangement(part, labels, faded, harmonics)
        is_loose = np.zeros(len(groups), bool)
        is_loose[active] = _distances(values[active], leaders) > SPREAD * tolerance[active]
        is_loose[active] |= is_ignored & (faded > 10 * FAINT)

        before, classes = classes, _firsts(colours)
        is_open = _any_in_group(edges.receivers[is_loose], classes)
        if round_:
            is_open |= _any_in_group(classes != before, owners)
        if not len(active := np.flatnonzero(is_open[edges.receivers])):
            break
        # Where values chain from one to the next, only an ever finer gap parts them.
        finer = tolerance[active] / 3 ** max(0, round_ - 1)
        gaps = np.where(_any_in_group(is_loose[active], groups[active]), finer, np.inf)
    return classes, groups


def _equal_angles(triplets: Triplets, leaders: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Number the triplets, alike where their edges and their cosines are equal."""
    incoming, outgoing = triplets.edges
    pairs = _firsts(leaders[outgoing] * len(leaders) + leaders[incoming])
    gaps = tolerance[outgoing]
    angles = _runs(pairs, triplets.cosines / gaps)
    # Cosines that chain from one to the next, beyond the spread, are not merged at all.
    is_loose = _distances(triplets.cosines[:, None], _firsts(angles)) > SPREAD * gaps
    return np.where(_any_in_group(is_loose, angles), -1 - np.arange(len(angles)), angles)


def _split_by_angles(
    classes: np.ndarray, leaders: np.ndarray, edges: Edges, triplets: Triplets, angles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return finer leaders of atoms and edges, from one graph whose nodes are both.

    An atom's neighbours there are its edges. An edge's are its two atoms and its preceding edges.
    """
    atoms = len(classes)
    nodes, (incoming, outgoing) = atoms + np.arange(len(leaders)), atoms + triplets.edges
    senders = np.concatenate([nodes, edges.senders, edges.receivers, incoming])
    receivers = np.concatenate([edges.receivers, nodes, nodes, outgoing])
    kinds = np.concatenate([np.arange(3).repeat(len(nodes)), 4 * angles + 3])
    order = np.argsort(receivers, kind="stable")
    colours = _scramble(np.concatenate([classes, atoms + leaders]))
    colours = _refine(colours, senders[order], receivers[order], _scramble(kinds[order]))
    return _firsts(colours[:atoms]), _firsts(colours[atoms:])


def _merged_triplets(triplets: Triplets, angles: np.ndarray, merged: np.ndarray) -> Triplets:
    incoming, outgoing = pairs = merged[triplets.edges]
    leaders = _firsts(_scramble(outgoing * len(merged) + incoming) + angles.astype(np.uint64))
    firsts, groups, sizes = np.unique(leaders, return_inverse=True, return_counts=True)
    cosines = np.bincount(groups, triplets.cosines) / sizes
    counts = sizes / np.bincount(merged)[outgoing[firsts]]
    order = np.argsort(outgoing[firsts], kind="stable")
    return Triplets(
        pairs[:, firsts[order]], *(x[order].astype(np.float32) for x in (cosines, counts))
    )


def _distances(values: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """Return how far each row of `values` lies from its leader's."""
    deviations = values.take(leaders, axis=0)
    deviations -= values
    return np.sqrt(np.square(deviations, out=deviations) @ np.ones(values.shape[1], np.float32))


def _arrangement(edges: Edges, labels: np.ndarray, fades: np.ndarray, degree: int) -> np.ndarray:
    """Return values that tell how each edge lies to each labelled group of its receiver's edges.

    They part cis from trans, which lengths and elements alone may not.
    """
    weights = _random_table().take(labels, axis=0, mode="wrap") * fades[:, None]
    return legendre_moments(edges, weights, degree) / 16


@cache
def _direction(columns: int, round_: int) -> np.ndarray:
    """Return a unit vector to project values on, a new one in each round."""
    direction = np.resize(_random_table().ravel()[round_ * columns :], columns)
    return direction / np.linalg.norm(direction)


@cache
def _random_table() -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, (4093, LABELLINGS)).astype(np.float32)


def _runs(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Number the runs of values within each group, which end at gaps wider than 1."""
    keys = groups * (2 * np.abs(values).max(initial=0) + 2) + values
    order = keys.argsort()
    keys, runs = keys[order], np.zeros(len(keys), np.int64)
    runs[order[1:]] = (keys[1:] - keys[:-1] > 1).cumsum()
    return runs


def _any_in_group(flags: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return whether each item's group has a flagged one. `flags` is a mask, or indices."""
    is_flagged = np.zeros(groups.max(initial=0) + 1, bool)
    is_flagged[groups[flags]] = True
    return is_flagged[groups]


def _firsts(keys: np.ndarray) -> np.ndarray:
    """Return, for each key, the index of the first that equals it."""
    order = keys.argsort()
    is_start, firsts = _changes(keys[order]), np.empty_like(order)
    firsts[order] = np.minimum.reduceat(order, is_start.nonzero()[0])[is_start.cumsum() - 1]
    return firsts


def _changes(values: np.ndarray) -> np.ndarray:
    """Return whether each value differs from the one before."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes


def _refine(
    colours: np.ndarray, senders: np.ndarray, receivers: np.ndarray, shells: np.ndarray
) -> np.ndarray:
    """Recolour atoms by their multiset of (neighbour's colour, shell) until nothing splits."""
    starts = np.flatnonzero(_changes(receivers))
    distinct = _count_distinct(colours)
    while distinct < len(colours):
        # A sum of 64-bit hashes identifies a multiset, whatever its order.
        surroundings = colours.copy()
        hashes = colours[senders] * shells
        surroundings[receivers[starts]] += np.add.reduceat(hashes, starts)
        colours = _scramble(surroundings)
        before, distinct = distinct, _count_distinct(colours)
        if distinct == before:
            break
    return colours


def _count_distinct(colours: np.ndarray) -> int:
    return int(np.count_nonzero(_changes(np.sort(colours))))


def _scramble(values: np.ndarray) -> np.ndarray:
    """Return the SplitMix64 hash of each value."""
    values = values.astype(np.uint64) + 0x9E3779B97F4A7C15
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)


# In A. They serve for fades and angles too, which change about as fast as lengths.
TOLERANCE = 3e-4
CARTESIAN_TOLERANCE = 6e-4  # where Cartesian coordinates have four decimals
MAX_TOLERANCE = 3e-3  # four decimals of a fraction are worth more in a longer cell, up to this


def tolerance_of(geometry: Geometry) -> float:
    """Return the gap between two lengths that tells them apart."""
    # In plain floats, since the first few coordinates settle it for nearly every structure.
    positions, tolerance = geometry.positions.tolist(), TOLERANCE
    if _have_four_decimals(x for position in positions for x in position):
        tolerance = CARTESIAN_TOLERANCE
    normals, volume = normals_and_volume(geometry.cell)
    fractions = ((x * u + y * v + z * w) / volume for x, y, z in positions for u, v, w in normals)
    if abs(volume) > 1e-9 and _have_four_decimals(fractions):
        tolerance = max(tolerance, 1e-4 * math.hypot(*geometry.cell.flat))
    return min(tolerance, MAX_TOLERANCE)


def _have_four_decimals(coordinates: Iterable[float]) -> bool:
    """Return whether they were rounded to four decimals. Those with fewer, as 0.25, are exact."""
    needs_four = False
    for coordinate in coordinates:
        steps = round(coordinate * 1e4)
        if abs(coordinate * 1e4 - steps) > 0.02:
            return False
        needs_four |= steps % 10 != 0
    return needs_four
