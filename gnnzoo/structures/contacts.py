"""Pairs of sites that lie very close, through every periodic image.

The graphs' neighbour search (vesin) is not used here. It expects a sound structure, where this one
must refuse a pile of atoms before their pairs fill the memory. It also imports ASE, which reading
a file does without.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.structures.geometry import Geometry, normals_and_volume, reduced_basis

SAME_POSITION = 0.03  # angstroms; coordinates of three decimals differ by this much
_DENSE_SITES = 1000  # up to here, a table of all pairs is faster than a tree
_STEPS = 1 << 16  # of a cell's edge, so that 16-bit differences wrap round as the cell does
_DENSE_PAIRS = 500_000  # up to here, a tree does not repay the import of SciPy
_MAX_CONTACTS = 200  # a site, on average; past it the list of pairs could fill the memory
_SHORTEST_REPEAT = 0.5  # angstroms, of a lattice vector


class Contacts(NamedTuple):
    """Pairs of sites, as indices, and their distances in angstroms."""

    first: np.ndarray  # [pairs]; first <= second, and equal for a site and its own image
    second: np.ndarray
    distances: np.ndarray


def overlap_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the distance below which atoms of these atomic numbers count as overlapping."""
    # The shortest bond without H has 1.06 A. Hydrogens are often placed only roughly.
    return np.where((first == 1) | (second == 1), 0.35, 0.8)


def close_pairs(sites: Geometry, cutoff: float) -> Contacts:
    """Return the pairs within `cutoff` angstroms. The cell's periodic rows must be independent."""
    if all(sites.periodic) and len(sites) <= _DENSE_SITES:
        cell = sites.cell
        if (inverse := _inverse_if_thick(cell, cutoff)) is None:
            cell = reduced_basis(cell)
            inverse = _inverse_if_thick(cell, cutoff)
        if inverse is not None:
            return _pairs_from_table(sites.positions, cell, inverse, cutoff)
    return _pairs_from_images(sites, cutoff)


def position_groups(count: int, contacts: Contacts) -> np.ndarray:
    """Return, for each of `count` sites, the index of the first site at its position."""
    same = contacts.distances < SAME_POSITION
    first, second = contacts.first[same], contacts.second[same]
    groups = np.arange(count)
    while (groups[first] != groups[second]).any():
        np.minimum.at(groups, second, groups[first])
        np.minimum.at(groups, first, groups[second])
    return groups


def _inverse_if_thick(cell: np.ndarray, cutoff: float) -> np.ndarray | None:
    """Return the reciprocal vectors as rows, if the cell is thicker than twice the cutoff.

    Rounding fractional coordinates then finds the one image in reach.
    """
    normals, volume = normals_and_volume(cell)
    if not max(math.hypot(*normal) for normal in normals) * 2 * cutoff < abs(volume):
        return None
    return np.array(normals) / volume


def _pairs_from_table(
    positions: np.ndarray, cell: np.ndarray, inverse: np.ndarray, cutoff: float
) -> Contacts:
    """Find the pairs by the minimum-image convention. `inverse` has the reciprocal vectors."""
    fractional = inverse @ positions.T
    # Whole numbers rule out nearly all pairs, far faster than their distances would.
    steps = (fractional * _STEPS).astype(np.int64).astype(np.uint16)
    reaches = [int(math.hypot(*row) * cutoff * _STEPS) + 2 for row in inverse.tolist()]
    reach = np.uint16(min(max(reaches), _STEPS // 2 - 1))
    gaps = (steps + reach)[:, :, None] - steps[:, None]
    (near,) = (gaps.max(axis=0).ravel() <= 2 * reach).nonzero()
    if len(near) == len(positions):  # each site with itself
        return Contacts(near[:0], near[:0], np.zeros(0))
    first, second = np.divmod(near, len(positions))
    shifts = fractional[:, first] - fractional[:, second]
    distances = np.sqrt(np.square(cell.T @ (shifts - np.rint(shifts))).sum(axis=0))
    close = (distances <= cutoff) & (first < second)
    _check_crowding(2 * int(close.sum()), len(positions))
    return Contacts(first[close], second[close], distances[close])


def _pairs_from_images(sites: Geometry, cutoff: float) -> Contacts:
    """Find the pairs in a cell of any shape, by listing the images near its faces."""
    home = points = sites.positions
    owners = np.arange(len(sites))
    if any(sites.periodic):
        basis = reduced_basis(sites.cell[list(sites.periodic)])
        if (repeat := np.linalg.norm(basis, axis=1).min()) < _SHORTEST_REPEAT:
            raise StructureError(f"atoms overlap: the cell repeats every {repeat:.2g} A")
        dual = np.linalg.pinv(basis)
        home = home - np.floor(home @ dual) @ basis
        reach = cutoff * np.linalg.norm(dual, axis=0) + 1e-9
        shifts = np.array(list(product(*(range(-n, n + 1) for n in np.ceil(reach).astype(int)))))
        images = home @ dual + shifts[:, None]
        shift, owners = np.nonzero((np.abs(images - 0.5) <= 0.5 + reach).all(axis=2))
        points = home[owners] + shifts[shift] @ basis
    first, image, distances = _pairs_between(home, points, cutoff)
    second = owners[image]
    once = (first < second) | ((first == second) & (distances > SAME_POSITION))
    return Contacts(first[once], second[once], distances[once])


def _pairs_between(near: np.ndarray, far: np.ndarray, cutoff: float) -> tuple[np.ndarray, ...]:
    """Return the index in `near`, the index in `far` and the distance of each close pair."""
    if len(near) * len(far) <= _DENSE_PAIRS:
        squares = np.square(near.T[:, :, None] - far.T[:, None]).sum(axis=0)
        first, second = np.nonzero(squares <= cutoff**2)
        _check_crowding(len(first), len(near))
        return first, second, np.sqrt(squares[first, second])
    from scipy.spatial import KDTree

    trees = KDTree(near), KDTree(far)
    _check_crowding(trees[0].count_neighbors(trees[1], cutoff), len(near))
    pairs = trees[0].sparse_distance_matrix(trees[1], cutoff, output_type="ndarray")
    return pairs["i"], pairs["j"], pairs["v"]


def _check_crowding(pairs: int, sites: int) -> None:
    if pairs > _MAX_CONTACTS * sites:
        raise StructureError("atoms overlap: hundreds of them lie at one place")
