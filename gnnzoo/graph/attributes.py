"""What edges carry besides their length: a fade, angles and the line graph."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import leg2poly

from gnnzoo.graph.neighbors import Edges


class Triplets(NamedTuple):
    """Pairs of consecutive edges, k -> j -> i, sorted by their second edge."""

    edges: np.ndarray  # [2, triplets]: the edges k -> j and j -> i
    cosines: np.ndarray  # [triplets], of the angle k-j-i
    counts: np.ndarray  # [triplets]: how many that end in one edge each stands for

    @classmethod
    def of(cls, edges: Edges) -> Self:
        """Return all triplets of these edges, which must have vectors."""
        incoming, outgoing = pairs = find_triplets(edges.senders, edges.receivers)
        cosines = -np.sum([axis[incoming] * axis[outgoing] for axis in edges.directions()], axis=0)
        return cls(pairs, cosines, np.ones_like(cosines))


def find_triplets(senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
    """Return the edge pairs (k -> j, j -> i) as [2, triplets], with k = i included.

    The edges must be sorted by receiver.
    """
    first = np.searchsorted(receivers, senders, side="left")
    counts = np.searchsorted(receivers, senders, side="right") - first
    outgoing = np.repeat(np.arange(len(senders)), counts)
    incoming = np.arange(len(outgoing)) + (first - (np.cumsum(counts) - counts))[outgoing]
    return np.stack([incoming, outgoing])


FADING_PART = 0.25  # of the radius
BOND_POWER = 8  # an edge a fifth longer than another is about a quarter as much of a bond
_BLOCK_PAIRS = 60_000  # of edges, whose cosines then stay in the CPU's cache


def fade(relative_lengths: np.ndarray) -> np.ndarray:
    """Return each edge's fade: 1 for most of the radius, then smoothly down to 0 at it."""
    depths = ((1 - relative_lengths) / FADING_PART).clip(0, 1).astype(np.float32)
    return np.sin(np.pi / 2 * depths) ** 2


def angle_summary(edges: Edges, fades: np.ndarray, orders: int) -> tuple[np.ndarray, np.ndarray]:
    """Return how each edge lies among the other edges of its receiver.

    First comes its share of its receiver's bonding [edges]. Then come the Legendre moments of its
    angles to the others [edges, 2 * orders], weighted by those shares, and again by the fades.
    """
    bonds = fades * (10 / edges.lengths.astype(np.float32)) ** BOND_POWER
    weights = np.empty((len(fades), 2), np.float32)
    for column, values in enumerate((bonds, fades)):
        totals = np.bincount(edges.receivers, values) + 1  # the 1 lets a last edge fade away
        weights[:, column] = values / totals[edges.receivers]
    return weights[:, 0], legendre_moments(edges, weights, orders)


def legendre_moments(edges: Edges, weights: np.ndarray, orders: int) -> np.ndarray:
    """For each edge, sum weight * P_l(cos angle) over the other edges of its receiver.

    `weights` is [edges, kinds]. Returns [edges, kinds * orders], with l from 1 to `orders` for
    each kind in turn.
    """
    # Sums of the cosines' powers are cheapest, but beyond the sixth they cancel badly.
    dtype: Any = np.float32 if orders <= 6 else np.float64
    directions = edges.directions().astype(dtype, copy=False)
    moments = np.empty((len(weights), weights.shape[1] * orders), np.float32)
    for block in _blocks_of_equal_degree(edges.receivers):
        units, weighted = directions.take(block, axis=1), weights.take(block, axis=0)
        cosines = units.transpose(1, 2, 0).copy() @ units.swapaxes(0, 1)  # [atoms, degree, degree]
        cosines.reshape(len(block), -1)[:, :: block.shape[1] + 1] = 0  # an edge's angle to itself
        sums, powers = np.empty((orders + 1, *weighted.shape), dtype), cosines.copy()
        sums[0] = np.ones((1, block.shape[1]), dtype) @ weighted - weighted
        for order in range(1, orders + 1):
            np.matmul(powers, weighted, out=sums[order])
            if order < orders:
                powers *= cosines
        converted = sums.reshape(orders + 1, -1).T @ _legendre_coefficients(orders)
        moments[block.ravel()] = converted.reshape(block.size, -1)
    return moments


def dyads(edges: Edges) -> np.ndarray:
    """Return n n^T - I / 3 for each edge's direction n, as xx, yy, zz, yz, xz, xy. [edges, 6]"""
    x, y, z = edges.directions()
    return np.column_stack([x * x - 1 / 3, y * y - 1 / 3, z * z - 1 / 3, y * z, x * z, x * y])


def spherical_harmonics(x: Any, y: Any, z: Any, top: int) -> list[Any]:
    """Return the (top + 1)^2 - 1 real harmonics of degrees 1 to `top`, for unit vectors.

    The components are NumPy arrays or torch tensors, and each harmonic is one like them. Degree l
    takes the places from l^2 - 1 up to (l + 1)^2 - 1. They are Schmidt semi-normalised, so that
    Y_l(a) . Y_l(b) = P_l(a . b).
    """
    harmonics = {}
    cosine, sine = 1.0, 0.0  # the parts of (x + iy)^m
    for m in range(top + 1):
        # The m-th derivative of P_l, by the recurrence of the associated Legendre functions.
        previous, current = 0.0, float(math.prod(range(1, 2 * m, 2)))
        for degree in range(m, top + 1):
            if degree > m:
                following = (2 * degree - 1) * z * current - (degree + m - 1) * previous
                previous, current = current, following / (degree - m)
            if m:
                scaled = math.sqrt(2 / math.perm(degree + m, 2 * m)) * current
                harmonics[degree, -m], harmonics[degree, m] = scaled * sine, scaled * cosine
            elif degree:
                harmonics[degree, 0] = current
        cosine, sine = x * cosine - y * sine, x * sine + y * cosine
    return [harmonics[key] for key in sorted(harmonics)]


def _blocks_of_equal_degree(receivers: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the edges of atoms that have equally many, as arrays [atoms, degree]."""
    degrees = np.bincount(receivers)
    starts = np.cumsum(degrees) - degrees
    for degree in sorted(set(degrees.tolist()) - {0}):
        edges = starts[degrees == degree, None] + np.arange(degree)
        atoms = max(1, _BLOCK_PAIRS // degree**2)
        yield from (edges[first : first + atoms] for first in range(0, len(edges), atoms))


@cache
def _legendre_coefficients(orders: int) -> np.ndarray:
    """Column l - 1 holds the coefficients of x^0 to x^orders in P_l; float32 holds them exactly."""
    matrix = np.zeros((orders + 1, orders), np.float32)
    for order in range(1, orders + 1):
        matrix[: order + 1, order - 1] = leg2poly([0] * order + [1])
    return matrix
