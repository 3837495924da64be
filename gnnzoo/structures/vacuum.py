"""The directions along which a structure truly repeats, whatever its file says is periodic.

A POSCAR or a CIF is periodic along every axis, so it holds a slab as a crystal with a wide gap.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from gnnzoo.structures.geometry import Geometry

VACUUM = 6.0  # angstroms between planes of nuclei; graphite has 3.4, and caesium 4.3
# Diagonal planes too, since a slab need not lie parallel to a face of its cell.
_MILLER = np.array([m for m in product((-1, 0, 1), repeat=3) if m > (0, 0, 0)], dtype=np.float64)


def repeating_directions(sites: Geometry) -> np.ndarray:
    """Return an orthonormal basis, [directions, 3], of the directions without vacuum.

    A crystal has three such directions, a slab two, a wire one and a molecule none.
    """
    (normals,), (gaps,) = _plane_gaps([sites])
    basis, empty = sites.cell[list(sites.periodic)], normals[gaps >= VACUUM]
    inside = np.linalg.pinv(basis) @ basis - np.linalg.pinv(empty, rcond=1e-8) @ empty
    weights, directions = np.linalg.eigh(inside)
    return directions.T[weights > 0.5]


def vacuum_widths(structures: Sequence[Geometry]) -> np.ndarray:
    """Return the widest empty layers along three independent directions: [structures, 3], in A.

    The widest comes first, and an axis that is not periodic counts as infinite. So a slab has one
    wide layer, a wire two and a molecule three. Layers below half of `VACUUM` are given as 0.
    """
    normals, gaps = _plane_gaps(structures)
    widths = np.zeros((len(structures), 3))
    rows = np.flatnonzero(gaps.max(axis=1) >= VACUUM / 2)
    normals, gaps, each = normals[rows], gaps[rows], np.arange(len(rows))
    least = 1e-12 * np.square(normals).sum(axis=2)
    for rank in range(3 if len(rows) else 0):
        squares = np.square(normals).sum(axis=2)
        candidates = np.where((squares > least) & (gaps >= VACUUM / 2), gaps, 0)
        widest = candidates.argmax(axis=1)
        widths[rows, rank] = candidates[each, widest]
        unit = normals[each, widest] / np.sqrt(squares[each, widest] + 1e-300)[:, None]
        normals = normals - (normals @ unit[:, :, None]) * unit[:, None]
    open_axes = np.where([sites.periodic for sites in structures], 0, np.inf)
    return -np.sort(-np.hstack([widths, open_axes]))[:, :3]


def _plane_gaps(structures: Sequence[Geometry]) -> tuple[np.ndarray, np.ndarray]:
    """Return the low-index planes' normals, [structures, 13, 3], and their widest gaps in A.

    Both are 0 for a family of planes that lies along no periodic axis.
    """
    periodic = np.array([sites.periodic for sites in structures])
    bases = np.array([sites.cell for sites in structures]) * periodic[:, :, None]
    duals = np.linalg.solve(bases @ bases.mT + np.eye(3) * ~periodic[:, None], bases)
    normals = _MILLER @ duals
    sizes = np.array([len(sites) for sites in structures])
    fractions = [sites.positions @ dual.T for sites, dual in zip(structures, duals, strict=True)]
    heights = _MILLER @ np.concatenate(fractions).T
    # Each structure's heights lie in a range of their own, so one sort orders all of them.
    heights += np.repeat(2.0 * np.arange(len(sizes)), sizes) - np.floor(heights)
    heights.sort()
    ends = np.cumsum(sizes)
    steps = np.diff(heights, append=0)
    steps[:, ends - 1] = heights[:, ends - sizes] + 1 - heights[:, ends - 1]
    widest = np.maximum.reduceat(steps, ends - sizes, axis=1).T
    lengths = np.linalg.norm(normals, axis=2)
    return normals, np.divide(widest, lengths, out=np.zeros_like(widest), where=lengths > 0)
