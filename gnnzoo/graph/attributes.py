"""What the edges of a soft graph carry besides their length. All of it is continuous."""

import numpy as np

from gnnzoo.graph.neighbors import Edges

FADING_PART = 0.25  # of the radius
BOND_POWER = 8  # an edge a fifth longer than another is about a quarter as much of a bond


def fade(relative_lengths: np.ndarray) -> np.ndarray:
    """1 for most of the radius, then down to 0 at it, with zero slope at both ends."""
    return np.sin(np.pi / 2 * ((1 - relative_lengths) / FADING_PART).clip(0, 1)) ** 2


def angle_summary(edges: Edges, fades: np.ndarray, orders: int) -> np.ndarray:
    """For each edge, how it lies among the other edges of its receiver. [edges, 1 + 2 * orders]

    The first column is the edge's share of its receiver's bonding. Then come the Legendre
    moments of its angles to the others, weighted by those shares, and again by the fades alone.
    """
    if not orders:
        return np.empty((len(fades), 0))
    summary = np.empty((len(fades), 1 + 2 * orders))
    by_receiver = np.argsort(edges.receivers, kind="stable")
    degrees = np.bincount(edges.receivers)[edges.receivers[by_receiver]]
    # Atoms with equally many edges make one rectangular array.
    for degree in np.unique(degrees):
        which = by_receiver[degrees == degree].reshape(-1, degree)
        lengths, faded = edges.lengths[which], fades[which]
        bonds = faded * (lengths / 10) ** -BOND_POWER
        weights = np.stack([bonds, faded], axis=-1)  # [atoms, degree, 2]
        weights /= weights.sum(axis=1, keepdims=True) + 1  # the 1 lets a last edge fade away
        directions = edges.vectors[which] / lengths[..., None]
        cosines = directions @ directions.mT
        summary[which, 0] = weights[..., 0]
        previous, legendre = np.ones_like(cosines), cosines
        for order in range(1, orders + 1):
            moments = legendre @ weights - weights  # less its angle to itself
            summary[which, order], summary[which, orders + order] = moments[..., 0], moments[..., 1]
            following = ((2 * order + 1) * cosines * legendre - order * previous) / (order + 1)
            previous, legendre = legendre, following
    return summary
