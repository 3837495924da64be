"""The directions along which a structure truly repeats, whatever its file says is periodic."""

from itertools import product

import numpy as np

from gnnzoo.graph.geometry import Geometry

VACUUM = 6.0  # angstroms between planes of nuclei; graphite has 3.4, and caesium 4.3


def repeating_directions(sites: Geometry) -> np.ndarray:
    """Orthonormal rows [directions, 3]: three for a crystal, two for a slab, none for a molecule.

    A POSCAR or a CIF is periodic along every axis, so it holds a slab as one with a wide gap.
    """
    basis = sites.cell[list(sites.periodic)]
    if not len(basis):
        return np.zeros((0, 3))
    dual = np.linalg.pinv(basis)
    inside = dual @ basis
    # Diagonal planes too, since a slab need not lie parallel to a face of its cell.
    planes = [dual @ miller for miller in product((-1, 0, 1), repeat=len(basis)) if any(miller)]
    if empty := [plane for plane in planes if _widest_gap(sites.positions, plane) >= VACUUM]:
        normals = np.array(empty)
        inside = inside - np.linalg.pinv(normals, rcond=1e-8) @ normals
    weights, directions = np.linalg.eigh(inside)
    return directions.T[weights > 0.5]


def _widest_gap(positions: np.ndarray, reciprocal: np.ndarray) -> float:
    heights = np.sort(positions @ reciprocal % 1)
    return float(np.diff(heights, append=heights[0] + 1).max() / np.linalg.norm(reciprocal))
