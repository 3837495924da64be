"""Which rows must stay on one side of a split: copies, near-copies and neighbouring frames."""

from collections.abc import Sequence

import numpy as np

from gnnzoo.data.splits import SplitConfig
from gnnzoo.data.splits.fingerprints import (
    NEAR,
    Fingerprints,
    are_near,
    fingerprints,
    search_points,
)
from gnnzoo.data.splits.trajectories import NO_LINKS, Links, frame_links
from gnnzoo.structures.material import Material

COPY_TOLERANCE = 0.5  # mA: how far a strain of 0.03%, or a file's rounding, moves a shape
NEIGHBOURS = 6  # the nearest rows that each is compared with
LOOSE_BLOCK = 0.04  # of all rows: the longest block of frames that are not correlated


def formula_key(material: Material) -> tuple[tuple[int, float], ...]:
    """Return a key that is equal for equal ratios of elements."""
    total = material.atom_count
    return tuple((z, round(amount / total, 6)) for z, amount in material.composition.items())


def structure_groups(materials: Sequence[Material], workers: int = 1) -> np.ndarray:
    """Return, for each row, the first that holds the same structure in any cell or atom order."""
    return _copies(fingerprints(materials, workers))


def near_copy_groups(
    materials: Sequence[Material], config: SplitConfig, workers: int = 1, tightening: float = 1.0
) -> np.ndarray:
    """Return, for each row, the first row of the group that the split keeps it with.

    Copies, near-copies and neighbouring frames are linked, and linked rows form a group. One that
    would be too large to split around, such as a long trajectory, is cut into blocks.
    `tightening` multiplies the allowance for near-copies.
    """
    count, prints = len(materials), fingerprints(materials, workers)
    copies = _copies(prints)
    near = _near_links(prints, copies, tightening)
    correlated, loose = frame_links([material.sites for material in materials])

    groups = _components(copies, np.vstack([correlated, near]))
    too_large = np.bincount(groups)[groups] > count / max(4, config.folds or 0)
    groups[too_large] = copies[too_large]
    held_out = [config.validation, 1 / config.folds if config.folds else config.test]
    block = round(count * min(share for share in (*held_out, 0.1) if share))
    # Frames come first and in their order, so that a trajectory is cut as seldom as can be. Near
    # rows form smaller blocks, so that each part of the split gets some of several kinds.
    groups = _merged(groups, correlated[too_large[correlated[:, 0]]], block)
    groups = _merged(groups, near[too_large[near[:, 0]]], max(block // 2, min(block, 3)))
    return _merged(groups, loose, min(block, round(count * LOOSE_BLOCK)))


def _copies(prints: Fingerprints) -> np.ndarray:
    """Return, for each row, the first row with the same fingerprint to within the tolerance."""
    # Equal points are merged first, or they would be each other's only neighbours.
    points = search_points(prints.formulas, prints.shapes)
    _, firsts, which = np.unique(points.round(2), axis=0, return_index=True, return_inverse=True)
    equal = firsts[which.ravel()]
    groups = _components(equal, firsts[_nearest(points[firsts], COPY_TOLERANCE)])
    # The frames of a slow trajectory form a chain, whose ends are no copies of each other.
    return np.where(
        np.abs(points - points[groups]).max(axis=1) <= 3 * COPY_TOLERANCE, groups, equal
    )


def _near_links(prints: Fingerprints, groups: np.ndarray, tightening: float) -> Links:
    """Return links between near-copies, the nearest first."""
    points, links = search_points(prints.formulas, prints.shapes), NO_LINKS
    # A tight cluster hides the next one from its members, so the clusters are compared in turn.
    while True:
        rows = np.unique(groups)
        pairs = rows[_nearest(points[rows], 5 * NEAR * tightening)]
        blocks = np.array_split(pairs, len(pairs) // 65_536 + 1)
        found = np.vstack([block[_is_near(prints, block, tightening)] for block in blocks])
        if not len(found):
            return links
        links, groups = np.vstack([links, found]), _components(groups, found)


def _is_near(prints: Fingerprints, pairs: Links, tightening: float) -> np.ndarray:
    first, second = pairs.T
    differences = prints.shapes[second] - prints.shapes[first]
    return are_near(differences, prints.stretches[first], tightening)


def _nearest(points: np.ndarray, limit: float) -> Links:
    """Return links from each point to its nearest ones within `limit`, the shortest first."""
    from scipy.spatial import KDTree  # slow to import, and predicting does not need it

    lengths, others = KDTree(points).query(
        points, NEIGHBOURS + 1, eps=1, p=np.inf, distance_upper_bound=2 * limit
    )
    rows, ranks = np.nonzero((lengths <= limit) & (others != np.arange(len(points))[:, None]))
    order = np.argsort(lengths[rows, ranks], kind="stable")
    return np.column_stack([rows, others[rows, ranks]])[order]


def _components(groups: np.ndarray, links: Links) -> np.ndarray:
    """Join the groups that are linked, and return the first row of each row's new group."""
    from scipy.sparse import coo_array, csgraph

    matrix = coo_array((np.ones(len(links)), tuple(groups[links].T)), shape=(len(groups),) * 2)
    return _by_first_row(csgraph.connected_components(matrix, directed=False)[1][groups])


def _merged(groups: np.ndarray, links: Links, limit: int) -> np.ndarray:
    """Join groups as `_components` does, but link by link, and only up to `limit` rows."""
    parents, sizes = groups.tolist(), np.bincount(groups, minlength=len(groups)).tolist()

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for link in links:
        first, second = map(root, link.tolist())
        if first != second and sizes[first] + sizes[second] <= limit:
            parents[second] = first
            sizes[first] += sizes[second]
    return _by_first_row(np.array([root(row) for row in range(len(groups))]))


def _by_first_row(labels: np.ndarray) -> np.ndarray:
    _, firsts, which = np.unique(labels, return_index=True, return_inverse=True)
    return firsts[which]
