"""Awkward structures and formulas, and the ways to write the same one differently."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gnnzoo.graph.spec import GraphSpec
from gnnzoo.structures.geometry import Geometry, Stoichiometry
from gnnzoo.structures.material import Material

# Amounts by atomic number.
AWKWARD_FORMULAS: list[dict[int, float]] = [
    {22: 1, 16: 2},  # thirds, which no decimals give exactly
    {11: 1, 17: 1},  # equal fractions
    {3: 1, 26: 1, 15: 1, 8: 4},
    {26: 0.62, 24: 0.18, 28: 0.12, 42: 0.079, 6: 0.001, 5: 1e-6},  # traces
    {39: 1, 56: 2, 29: 3, 8: 6.93},
]


def crystal(numbers: list[int], fractional: list[list[float]], cell: np.ndarray) -> Geometry:
    """Return a crystal from its atomic numbers, fractional coordinates and cell."""
    cell = np.array(cell, dtype=np.float64)
    return Geometry(np.array(numbers), np.array(fractional, dtype=np.float64) @ cell, cell)


def awkward_crystals() -> list[Geometry]:
    """Return small crystals, each of which brings out a kind of mistake."""
    fcc = (1 - np.eye(3)) / 2
    faces = fcc.tolist()
    skew = np.array([[4.1, 0.2, 0.3], [0.9, 3.8, -0.2], [-0.6, 0.7, 4.6]])
    return [
        # One atom, whose neighbours are all its own images.
        crystal([29], [[0, 0, 0]], 3.61 * fcc),
        crystal([11, 17], [[0, 0, 0], [0.5, 0.5, 0.5]], 5.64 * fcc),
        # Shells that mix elements, and classes of unequal size. Its edge lies on a usual cutoff.
        crystal([38, 22, 8, 8, 8], [[0, 0, 0], [0.5, 0.5, 0.5], *faces], 4.0 * np.eye(3)),
        # No symmetry, not even a centre of inversion.
        crystal(
            [3, 26, 8, 8],
            [[0.03, 0.1, 0.0], [0.5, 0.42, 0.55], [0.1, 0.57, 0.37], [0.62, 0.08, 0.81]],
            skew,
        ),
        # Equal lengths that rounding leaves in no fixed order.
        crystal([56, 22, 8, 8, 8], [[0, 0, 0], [0.5, 0.5, 0.5], *faces], 3.905 * np.eye(3)),
    ]


def molecule(numbers: Sequence[int], positions: Sequence[Sequence[float]]) -> Geometry:
    """Return a molecule from its atomic numbers and Cartesian positions."""
    return Geometry(np.array(numbers), np.array(positions, float), np.zeros((3, 3)), (False,) * 3)


def awkward_molecules() -> list[Geometry]:
    """Return molecules: straight, with a small ring, with resonance, asymmetric, and aromatic."""
    from ase.collections import g2  # slow to import, and crystals need none of it

    names = ("C2H2", "cyclobutene", "CH3NO2", "CH3CONH2", "C5H5N")
    return [molecule(g2[name].numbers, g2[name].positions) for name in names]


def formula(amounts: Mapping[int, float]) -> Geometry:
    """Return a bare formula from its amounts by atomic number."""
    return Material.from_amounts(amounts).sites


def samples(graph: GraphSpec) -> list[Geometry]:
    """Return awkward structures or formulas that suit this graph. The fourth has no symmetry."""
    if graph.composition:
        return list(map(formula, AWKWARD_FORMULAS))
    return awkward_molecules() if graph.molecules_only else awkward_crystals()


def lone_atoms() -> list[Geometry]:
    """Return an atom in a large cell, and one without a cell."""
    return [crystal([8], [[0, 0, 0]], 30 * np.eye(3)), molecule([10], [[0, 0, 0]])]


def rotated(geometry: Geometry, rng: np.random.Generator) -> Geometry:
    """Return the structure turned at random."""
    rotation = np.linalg.qr(rng.normal(size=(3, 3))).Q
    rotation *= np.linalg.det(rotation)
    return replace(geometry, positions=geometry.positions @ rotation, cell=geometry.cell @ rotation)


def translated(geometry: Geometry, rng: np.random.Generator) -> Geometry:
    """Return the structure shifted at random, with its atoms wrapped into the cell."""
    return _wrapped(replace(geometry, positions=geometry.positions + rng.uniform(-9, 9, 3)))


def reordered(geometry: Geometry, order: np.ndarray) -> Geometry:
    """Return the structure with its atoms in this order, or the formula with its elements."""
    if isinstance(geometry, Stoichiometry):
        return Stoichiometry(geometry.numbers[order], geometry.fractions[order])
    return replace(geometry, numbers=geometry.numbers[order], positions=geometry.positions[order])


def in_sheared_cell(geometry: Geometry) -> Geometry:
    """Return the same crystal in another, strongly sheared cell."""
    same_lattice = np.array([[1, 2, 0], [0, 1, 0], [-1, 1, 1]]) @ geometry.cell
    return _wrapped(replace(geometry, cell=same_lattice))


def supercell(geometry: Geometry, repeats: tuple[int, int, int]) -> Geometry:
    """Return the crystal repeated along each axis."""
    shifts = np.array(list(itertools.product(*map(range, repeats)))) @ geometry.cell
    return Geometry(
        np.tile(geometry.numbers, len(shifts)),
        (shifts[:, None] + geometry.positions).reshape(-1, 3),
        geometry.cell * np.array(repeats)[:, None],
    )


def _wrapped(geometry: Geometry) -> Geometry:
    if not any(geometry.periodic):
        return geometry
    fractional = geometry.positions @ np.linalg.inv(geometry.cell)
    return replace(geometry, positions=fractional % 1 @ geometry.cell)
