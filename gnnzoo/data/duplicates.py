"""Which rows hold the same structure, in whatever cell, orientation and atom order."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gnnzoo.data.cache import cached_graphs
from gnnzoo.data.structures.disorder import orderings
from gnnzoo.data.structures.material import Material
from gnnzoo.graph.fields import Packed
from gnnzoo.graph.spec import GraphSpec

# The same for every architecture, so that all of them get the same split.
CUTOFF = 6.0
TOLERANCE = 1e-3  # about what a strain of 0.03%, or rounding in a file, changes
BLOCK = 16_384  # structures whose graphs are held at once


def formula_key(material: Material) -> tuple[tuple[int, float], ...]:
    """Equal for equal ratios of elements."""
    total = material.atom_count
    return tuple((z, round(amount / total, 6)) for z, amount in material.composition.items())


def structure_groups(materials: Sequence[Material], workers: int = 1) -> np.ndarray:
    """[rows]: for each row, the first that holds the same structure."""
    groups = np.arange(len(materials))
    formulas = [formula_key(material) for material in materials]
    counts = Counter(formulas)
    rows = np.flatnonzero([counts[formula] > 1 for formula in formulas])
    if not len(rows):
        return groups

    from scipy.sparse import coo_array, csgraph  # slow to import, and predicting needs neither
    from scipy.spatial import KDTree

    geometries = [orderings(materials[row])[0].geometry for row in rows.tolist()]
    spec = GraphSpec(cutoff=CUTOFF, fold=True)
    blocks = (geometries[start : start + BLOCK] for start in range(0, len(rows), BLOCK))
    marks = np.vstack([_fingerprints(cached_graphs(block, spec, workers)) for block in blocks])
    numbers = {formula: number for number, formula in enumerate(counts)}
    points = np.column_stack([[numbers[formulas[row]] for row in rows], marks])
    # Exact copies are merged first, or their pairs would grow with the square of their number.
    points, point_of = np.unique(points.round(5), axis=0, return_inverse=True)
    pairs = KDTree(points).query_pairs(TOLERANCE, p=np.inf, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(points), len(points)))
    labels = csgraph.connected_components(links, directed=False)[1][point_of]
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    groups[rows] = rows[first[inverse]]
    return groups


def _fingerprints(graphs: Packed) -> np.ndarray:
    """Means over each graph's edges of 16 waves in (element, element, length). [graphs, 16]"""
    counts = graphs["edge_counts"]
    owners = np.repeat(np.arange(len(counts)), counts)
    offsets = (np.cumsum(graphs["atom_counts"]) - graphs["atom_counts"])[owners]
    senders, receivers = graphs["edge_index"] + offsets
    lengths = graphs["edge_length"]
    fade = np.cos(lengths * (np.pi / 2 / CUTOFF)) ** 2
    weights = fade * graphs["edge_weight"] * graphs["atom_weight"][receivers]
    totals = np.bincount(owners, weights, len(counts)) + 1e-9
    terms = np.stack([graphs["z"][senders], graphs["z"][receivers], lengths]).astype(np.float32)
    waves = np.random.default_rng(0).uniform(2, 8, (16, 3)).astype(np.float32)
    sums = [np.bincount(owners, weights * np.sin(wave @ terms), len(counts)) for wave in waves]
    return np.column_stack(sums) / totals[:, None]
