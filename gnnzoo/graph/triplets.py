"""The line graph: pairs of consecutive edges."""

from typing import NamedTuple, Self

import numpy as np

from gnnzoo.graph.neighbors import Edges


class Triplets(NamedTuple):
    """Sorted by their second edge."""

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
    """Edge pairs (k -> j, j -> i), k = i included, for edges sorted by receiver. [2, triplets]"""
    first = np.searchsorted(receivers, senders, side="left")
    counts = np.searchsorted(receivers, senders, side="right") - first
    outgoing = np.repeat(np.arange(len(senders)), counts)
    incoming = np.arange(len(outgoing)) + (first - (np.cumsum(counts) - counts))[outgoing]
    return np.stack([incoming, outgoing])
