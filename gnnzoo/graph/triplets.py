"""The line graph: pairs of consecutive edges."""

import numpy as np


def find_triplets(senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
    """Edge pairs (k -> j, j -> i), k = i included, for edges sorted by receiver. [2, triplets]"""
    first = np.searchsorted(receivers, senders, side="left")
    counts = np.searchsorted(receivers, senders, side="right") - first
    outgoing = np.repeat(np.arange(len(senders)), counts)
    incoming = np.arange(len(outgoing)) + (first - (np.cumsum(counts) - counts))[outgoing]
    return np.stack([incoming, outgoing])
