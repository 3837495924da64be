"""Exact neighbour search through every periodic image, in float64."""

import math
from typing import NamedTuple, Self

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.graph.geometry import Geometry
from gnnzoo.graph.spec import GraphSpec

# In A. Without it, edges at the very cutoff, and members of the last shell, come and go as a
# cell turns or as a file rounds its coordinates.
EDGE_TOLERANCE = 1e-3
TIE = 1e-6  # A; lengths that differ by less are one shell to the forces
SOFT_RADIUS = 1.36  # times the mean of the k nearest distances; it holds about k atoms


class Edges(NamedTuple):
    senders: np.ndarray  # [edges]
    receivers: np.ndarray  # [edges]
    lengths: np.ndarray  # [edges]
    vectors: np.ndarray  # [edges, 3], from the receiver to the sender

    def select(self, which: np.ndarray) -> Self:
        return type(self)(*(field[which] for field in self))


def find_edges(geometry: Geometry, spec: GraphSpec) -> Edges:
    """The directed edges that `spec` asks for, shortest first."""
    if spec.neighbors is None:
        if spec.molecules_only and any(geometry.periodic):
            raise StructureError(
                "this model is for molecules: a periodic structure needs graph.cutoff or "
                "graph.neighbors"
            )
        return _within(geometry, _reach(geometry, spec) + EDGE_TOLERANCE)
    edges, ranks = _candidates(geometry, spec.neighbors, _reach(geometry, spec))
    if spec.strict_cut:
        return _padded(edges.select(ranks < spec.neighbors), len(geometry), spec)
    last_shell = np.full(len(geometry), np.inf)
    is_last = ranks == spec.neighbors - 1
    last_shell[edges.receivers[is_last]] = edges.lengths[is_last]
    limits = last_shell[edges.receivers]
    if spec.both_ways:
        limits = np.maximum(limits, last_shell[edges.senders])
    return edges.select(edges.lengths <= limits + EDGE_TOLERANCE)


def find_soft_edges(geometry: Geometry, spec: GraphSpec) -> tuple[Edges, np.ndarray]:
    """The edges within each receiver's own radius, shortest first, and that radius for each.

    The radius follows the mean of the nearest distances, which, unlike the k-th, never jumps
    between atoms. A neighbour that is missing within the cutoff counts as lying on it.
    """
    assert spec.neighbors is not None and spec.cutoff is not None
    edges, ranks = _candidates(geometry, spec.neighbors, spec.cutoff)
    nearest = edges.select(ranks < spec.neighbors)
    inside = np.bincount(nearest.receivers, (spec.cutoff - nearest.lengths).clip(0), len(geometry))
    radii = (SOFT_RADIUS * (spec.cutoff - inside / spec.neighbors)).clip(max=spec.cutoff)
    if radii.max() > edges.lengths.max(initial=0):
        edges = _within(geometry, radii.max())
    limits = radii.copy()
    if spec.differentiable:  # a neighbour past the radius still moves it
        np.maximum.at(limits, nearest.receivers, nearest.lengths + EDGE_TOLERANCE)
    edges = edges.select(edges.lengths < limits[edges.receivers])
    return edges, radii[edges.receivers]


def nearest_shares(edges: Edges, count: int) -> np.ndarray:
    """How much each edge is one of its receiver's `count` nearest. They are sorted by receiver.

    A shell that holds the last one shares its places equally, so that forces keep the symmetry.
    """
    places = np.arange(len(edges.lengths))
    is_near = places - np.searchsorted(edges.receivers, edges.receivers) < count
    steps = np.diff(edges.lengths, prepend=0) > TIE
    shells = np.cumsum(steps | (np.diff(edges.receivers, prepend=-1) != 0)) - 1
    return (np.bincount(shells, is_near) / np.bincount(shells))[shells]


def _reach(geometry: Geometry, spec: GraphSpec) -> float:
    """The distance past which no search is needed."""
    if spec.cutoff is not None:
        return spec.cutoff
    if any(geometry.periodic):
        return math.inf
    return float(np.linalg.norm(np.ptp(geometry.positions, axis=0)))


def _within(geometry: Geometry, radius: float) -> Edges:
    from vesin import NeighborList  # it imports ASE, which training from a cache must not

    search = NeighborList(cutoff=radius, full_list=True, n_threads=1)
    receivers, senders, lengths, vectors = search.compute(
        geometry.positions, geometry.cell, geometry.periodic, "ijdD", copy=False
    )
    return Edges(senders, receivers, lengths, vectors).select(np.argsort(lengths, kind="stable"))


def _candidates(geometry: Geometry, count: int, reach: float) -> tuple[Edges, np.ndarray]:
    """Edges that include each atom's `count` nearest, with each edge's rank at its receiver."""
    radius = 1.2 * (3 * count * _volume_per_atom(geometry) / (4 * math.pi)) ** (1 / 3)
    while True:
        radius = min(radius, reach)
        edges = _within(geometry, radius + EDGE_TOLERANCE)
        inside = np.bincount(edges.receivers[edges.lengths <= radius], minlength=len(geometry))
        if radius == reach or inside.min() >= count:
            break
        radius *= 1.3
    by_receiver = np.argsort(edges.receivers, kind="stable")
    grouped = edges.receivers[by_receiver]
    ranks = np.empty_like(by_receiver)
    ranks[by_receiver] = np.arange(len(grouped)) - np.searchsorted(grouped, grouped)
    return edges, ranks


def _volume_per_atom(geometry: Geometry) -> float:
    """A first guess in A^3, bounded so that vacuum does not inflate the search radius."""
    if not all(geometry.periodic):
        return 20.0
    return min(abs(np.linalg.det(geometry.cell)) / len(geometry), 40.0)


def _padded(edges: Edges, atoms: int, spec: GraphSpec) -> Edges:
    """Fill short lists as the original CGCNN does: with atom 0, one angstrom past the cutoff."""
    assert spec.neighbors is not None and spec.cutoff is not None
    if len(edges.lengths) == atoms * spec.neighbors:
        return edges
    missing = spec.neighbors - np.bincount(edges.receivers, minlength=atoms)
    receivers = np.repeat(np.arange(atoms), missing)
    lengths = np.full(len(receivers), spec.cutoff + 1)
    padding = Edges(np.zeros_like(receivers), receivers, lengths, np.zeros((len(receivers), 3)))
    return Edges._make(np.concatenate(pair) for pair in zip(edges, padding, strict=True))
