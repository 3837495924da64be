"""Exact neighbour search through every periodic image, in float64.

vesin searches each structure. All else is done for many structures at once, with their atoms
numbered consecutively, so that NumPy's overhead is paid once for all of them.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.structures.geometry import Geometry, normals_and_volume, unsheared

# In A. Without it, edges at the very cutoff, and members of the last shell, come and go as a
# cell turns or as a file rounds its coordinates.
EDGE_TOLERANCE = 1e-3
TIE = 1e-6  # A; lengths that differ by less are one shell to the forces
SOFT_RADIUS = 1.36  # times the mean of the k nearest distances; it holds about k atoms
MAX_ROOM = 100_000  # pairs; for more, no room is set aside on a guess
TINY_MOLECULE = 4  # atoms. Searched without vesin, so that an encoder's trial run imports no ASE


class Edges(NamedTuple):
    """Directed edges, sorted by receiver."""

    senders: np.ndarray  # [edges]
    receivers: np.ndarray  # [edges]
    lengths: np.ndarray  # [edges]
    vectors: np.ndarray  # [edges, 3], from receiver to sender; no columns if the spec needs none

    def select(self, which: np.ndarray) -> Self:
        """Return the edges that a mask, or an array of indices, picks."""
        indices = np.flatnonzero(which) if which.dtype == bool else which
        return type(self)(*(field.take(indices, axis=0) for field in self))

    def directions(self) -> np.ndarray:
        """Return the unit vectors, in float32. [3, edges]"""
        return np.divide(self.vectors.T, self.lengths, dtype=np.float32, order="C")


def shortest_first(receivers: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the order that sorts edges by receiver, then by length."""
    bits = lengths.astype(np.float32).view(np.int32)  # which ascend with a positive value
    return np.argsort(receivers << 32 | bits, kind="stable")


def find_edges(geometries: Sequence[Geometry], spec: GraphSpec) -> Edges:
    """Return the edges of a graph that is not soft."""
    search = _Search(geometries, spec)
    edges = search.edges()
    if spec.neighbors is None:
        return edges
    last_shell = _nearest_lengths(edges, search.atoms, spec.neighbors)[:, -1]
    limits = last_shell[edges.receivers]
    if spec.strict_cut:
        return _padded(_strictly_cut(edges, limits, spec.neighbors), search.sizes, spec)
    if spec.both_ways:
        limits = np.maximum(limits, last_shell[edges.senders])
    return edges.select(edges.lengths <= limits + EDGE_TOLERANCE)


def find_soft_edges(geometries: Sequence[Geometry], spec: GraphSpec) -> tuple[Edges, np.ndarray]:
    """Return the edges within each receiver's own radius, and that radius for each edge.

    The radius follows the mean of the nearest distances, which, unlike the k-th, never jumps
    between atoms. A neighbour that is missing within the cutoff counts as lying on it.
    """
    assert spec.neighbors is not None and spec.cutoff is not None
    search = _Search(geometries, spec)
    edges = search.edges()
    nearest = _nearest_lengths(edges, search.atoms, spec.neighbors)
    radii = (SOFT_RADIUS * nearest.clip(max=spec.cutoff).mean(axis=1)).clip(max=spec.cutoff)
    if search.widen(radii):
        edges = search.edges()
    limits = radii
    if spec.differentiable:  # a neighbour past the radius still moves it
        farthest = nearest.max(axis=1, where=np.isfinite(nearest), initial=0)
        limits = np.maximum(radii, farthest + EDGE_TOLERANCE)
    edges = edges.select(edges.lengths < limits[edges.receivers])
    return edges, radii[edges.receivers]


def nearest_shares(edges: Edges, atoms: int, count: int) -> np.ndarray:
    """Return how much each edge is one of its receiver's `count` nearest, from 0 to 1.

    A shell that holds the last one shares its places equally, so that forces keep the symmetry.
    """
    past_last = edges.lengths - _nearest_lengths(edges, atoms, count)[edges.receivers, -1]
    inside, tied = past_last < -TIE, np.abs(past_last) <= TIE
    places = count - np.bincount(edges.receivers, inside, atoms)
    shares = places / np.bincount(edges.receivers, tied, atoms).clip(min=1)
    return inside + tied * shares[edges.receivers]


class _Search:
    """All edges of each structure within a radius that holds its atoms' `spec.neighbors`."""

    def __init__(self, geometries: Sequence[Geometry], spec: GraphSpec) -> None:
        needs_vectors = spec.vectors or spec.angles or spec.harmonics or spec.triplets or spec.dyads
        self.quantities = "PdD" if needs_vectors else "Pd"
        self.geometries = unsheared(geometries)
        self.sizes = np.array([len(geometry) for geometry in geometries])
        self.starts, self.atoms = self.sizes.cumsum() - self.sizes, int(self.sizes.sum())
        self.radii = np.array([_reach(geometry, spec) for geometry in geometries])
        if spec.neighbors is None:
            self.parts = [self._within(index, radius) for index, radius in enumerate(self.radii)]
        else:
            self.parts = [self._holding(spec.neighbors, index) for index in range(len(geometries))]

    def edges(self) -> Edges:
        """Return the edges of all structures."""
        pairs, lengths, *vectors = map(np.concatenate, zip(*self.parts, strict=True))
        offsets = self.starts.repeat([len(part[0]) for part in self.parts])
        receivers, senders = pairs[:, 0] + offsets, pairs[:, 1] + offsets
        return Edges(senders, receivers, lengths, *vectors or [np.empty((len(lengths), 0))])

    def widen(self, radii: np.ndarray) -> bool:
        """Search again where an atom's radius [atoms] lies farther out. Return whether one did."""
        needed = np.maximum.reduceat(radii, self.starts)
        too_narrow = np.flatnonzero(needed > self.radii)
        for index in too_narrow.tolist():
            self.parts[index], self.radii[index] = self._within(index, needed[index]), needed[index]
        return len(too_narrow) > 0

    def _holding(self, count: int, index: int) -> list[np.ndarray]:
        """Grow the radius until every atom has `count` neighbours, or no more are in reach."""
        volume = count * _volume_per_atom(self.geometries[index])
        radius = 1.2 * (3 * volume / (4 * math.pi)) ** (1 / 3)
        while radius < self.radii[index]:
            pairs, lengths, *_ = found = self._within(index, radius)
            inside = pairs[:, 0][lengths <= radius]
            if np.bincount(inside, minlength=self.sizes[index]).min() >= count:
                self.radii[index] = radius
                return found
            radius *= 1.3
        return self._within(index, self.radii[index])

    def _within(self, index: int, radius: float) -> list[np.ndarray]:
        """Return one structure's pairs (receiver, sender), their lengths, and any vectors."""
        geometry, cutoff = self.geometries[index], radius + EDGE_TOLERANCE
        if len(geometry) <= TINY_MOLECULE and not any(geometry.periodic):
            return _all_pairs_within(geometry.positions, cutoff)[: len(self.quantities)]
        from vesin import NeighborList  # it imports ASE, which training from a cache must not

        search = partial(NeighborList, cutoff=cutoff, full_list=True, sorted=True, n_threads=1)
        points = geometry.positions, geometry.cell, geometry.periodic
        # Left to itself, vesin makes a ctypes class for each new count of pairs. That takes
        # longer than a small search, and is never freed. So it gets room to write into.
        if (room := _room_for_pairs(geometry, cutoff)) <= MAX_ROOM:
            *found, count = search(fixed_n_pairs=room).compute(*points, self.quantities + "n")
            if (pairs := int(count)) <= room:
                return [array[:pairs] for array in found]
        return search().compute(*points, self.quantities)


def _all_pairs_within(positions: np.ndarray, cutoff: float) -> list[np.ndarray]:
    """Return what vesin does for a molecule: pairs, lengths and vectors."""
    vectors = positions - positions[:, None]
    lengths = np.linalg.norm(vectors, axis=2)
    is_edge = (lengths < cutoff) & ~np.eye(len(positions), dtype=bool)
    return [np.argwhere(is_edge), lengths[is_edge], vectors[is_edge]]


def _reach(geometry: Geometry, spec: GraphSpec) -> float:
    """Return the distance past which no search is needed."""
    if spec.cutoff is not None:
        return spec.cutoff
    if not any(geometry.periodic):
        return float(np.linalg.norm(np.ptp(geometry.positions, axis=0)))
    if spec.molecules_only:
        raise StructureError(
            "this model is for molecules: a periodic structure needs graph.cutoff or "
            "graph.neighbors"
        )
    return math.inf


def _volume_per_atom(geometry: Geometry) -> float:
    """Return a first guess in A^3, bounded so that vacuum does not inflate the search radius."""
    if not all(geometry.periodic):
        return 20.0
    return min(abs(normals_and_volume(geometry.cell)[1]) / len(geometry), 40.0)


def _room_for_pairs(geometry: Geometry, radius: float) -> int:
    """Return a guess at the number of pairs within `radius`, that is seldom too low."""
    atoms, sphere = len(geometry), 4 / 3 * math.pi * radius**3
    if not any(geometry.periodic):
        return atoms * min(atoms, 4 + int(sphere / 8))  # a dense molecule has 8 A^3 an atom
    return atoms * (8 + int(1.2 * sphere / _volume_per_atom(geometry)))


def _nearest_lengths(edges: Edges, atoms: int, count: int) -> np.ndarray:
    """Return each atom's shortest lengths [atoms, count], ascending; inf where it has too few."""
    degrees = np.bincount(edges.receivers, minlength=atoms)
    table = np.full((atoms, max(count, degrees.max())), np.inf)
    table[np.arange(table.shape[1]) < degrees[:, None]] = edges.lengths
    table.sort(axis=1)
    return table[:, :count]


def _strictly_cut(edges: Edges, limits: np.ndarray, count: int) -> Edges:
    """Keep each receiver's `count` shortest edges; of those tied at its limit, the first."""
    near = np.flatnonzero(edges.lengths <= limits)
    receivers = edges.receivers[near]
    near = near[np.argsort(2 * receivers + (edges.lengths == limits)[near], kind="stable")]
    degrees = np.bincount(receivers)
    ranks = np.arange(len(near)) - np.repeat(np.cumsum(degrees) - degrees, degrees)
    return edges.select(near[ranks < count])


def _padded(edges: Edges, sizes: np.ndarray, spec: GraphSpec) -> Edges:
    """Fill short lists as the original CGCNN does: with atom 0, one angstrom past the cutoff."""
    assert spec.neighbors is not None and spec.cutoff is not None
    missing = spec.neighbors - np.bincount(edges.receivers, minlength=sizes.sum())
    if not missing.any():
        return edges
    receivers = np.repeat(np.arange(sizes.sum()), missing)
    senders = np.repeat(np.cumsum(sizes) - sizes, sizes)[receivers]
    lengths = np.full(len(receivers), spec.cutoff + 1)
    padding = Edges(senders, receivers, lengths, np.zeros((len(receivers), edges.vectors.shape[1])))
    edges = Edges._make(np.concatenate(pair) for pair in zip(edges, padding, strict=True))
    return edges.select(np.argsort(edges.receivers, kind="stable"))
