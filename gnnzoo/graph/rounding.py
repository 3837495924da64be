"""How far apart equal lengths may lie, given the decimals to which a structure was rounded."""

from collections.abc import Sequence

import numpy as np

from gnnzoo.graph.geometry import Geometry

# In A. They serve for fades and angles too, which change about as fast as lengths.
TOLERANCE = 3e-4
CARTESIAN_TOLERANCE = 6e-4  # where Cartesian coordinates have four decimals
MAX_TOLERANCE = 3e-3  # four decimals of a fraction are worth more in a longer cell, up to this


def tolerances(geometries: Sequence[Geometry]) -> np.ndarray:
    """Return, for each structure, the gap between two lengths that tells them apart."""
    owners = np.repeat(np.arange(len(geometries)), [len(geometry) for geometry in geometries])
    positions = np.concatenate([geometry.positions for geometry in geometries])
    cells = np.array([geometry.cell for geometry in geometries])
    cells[np.abs(np.linalg.det(cells)) < 1e-9] = np.eye(3)
    fractions = np.einsum("ai,aij->aj", positions, np.linalg.inv(cells)[owners])
    of_positions = CARTESIAN_TOLERANCE * _have_four_decimals(positions, owners)
    of_fractions = (
        1e-4 * np.linalg.norm(cells, axis=(1, 2)) * _have_four_decimals(fractions, owners)
    )
    return np.maximum(of_positions, of_fractions).clip(TOLERANCE, MAX_TOLERANCE)


def _have_four_decimals(coordinates: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each structure. One that needs fewer has only exact places, such as 0.25."""
    steps = coordinates.ravel() * 1e4
    whole, owners = np.rint(steps), np.repeat(owners, 3)
    needs_more = np.bincount(owners, np.abs(steps - whole) > 0.02) > 0
    return ~needs_more & (np.bincount(owners, whole % 10) > 0)
