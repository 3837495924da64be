"""Atoms as plain arrays, in space or as a bare formula, and the reduced basis of their cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NoReturn

import numpy as np

from gnnzoo.errors import StructureError

ONLY_A_FORMULA = "it is only a formula, and this needs a structure, such as a CIF or a POSCAR"
MAX_SHEAR = 30.0  # the product of a cell's lengths over its volume; 1 for right angles


@dataclass(frozen=True, eq=False, slots=True)
class Geometry:
    """Atoms with a cell that repeats along each periodic axis. Lengths are in angstroms."""

    numbers: np.ndarray  # [atoms], int64
    positions: np.ndarray  # [atoms, 3], float64, Cartesian
    cell: np.ndarray  # [3, 3], float64, one lattice vector a row; unused rows may be zero
    periodic: tuple[bool, bool, bool] = (True, True, True)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def volume(self) -> float:
        """The cell's volume in cubic angstroms; infinite for a molecule or an incomplete cell."""
        volume = abs(np.linalg.det(self.cell)) if any(self.periodic) else 0
        return float(volume) or np.inf

    def to_bytes(self) -> bytes:
        """Return all four fields as bytes, for hashing."""
        header = np.array([len(self), *self.periodic], dtype=np.int64)
        return b"".join(x.tobytes() for x in (header, self.numbers, self.positions, self.cell))


class Stoichiometry(Geometry):
    """What a bare formula has in place of a geometry: each element once, with its fraction.

    It has no `positions`, `cell` or `periodic`. Asking for one raises a StructureError, so code
    that needs coordinates refuses a formula without having to test for it.
    """

    __slots__ = ("fractions",)
    fractions: np.ndarray  # [elements], float64, summing to 1

    def __init__(self, numbers: np.ndarray, fractions: np.ndarray) -> None:
        object.__setattr__(self, "numbers", numbers)
        object.__setattr__(self, "fractions", fractions)

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("positions", "cell", "periodic"):
            raise StructureError(ONLY_A_FORMULA)
        raise AttributeError(name)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray]]:
        return Stoichiometry, (self.numbers, self.fractions)

    def __repr__(self) -> str:
        return f"Stoichiometry(numbers={self.numbers!r}, fractions={self.fractions!r})"

    def to_bytes(self) -> bytes:
        """Return the elements and their fractions as bytes, which a formula's multiples share."""
        header = np.array([-len(self)])  # negative, unlike that of any geometry
        return b"".join(x.tobytes() for x in (header, self.numbers, np.float32(self.fractions)))


def normals_and_volume(cell: np.ndarray) -> tuple[list[tuple[float, float, float]], float]:
    """Return the cross products b x c, c x a and a x b of a cell's rows, and its signed volume.

    In plain floats, since NumPy's overhead on one 3 x 3 matrix is most of checking a small crystal.
    """
    a, b, c = cell.tolist()
    normals = [
        (u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0])
        for u, v in ((b, c), (c, a), (a, b))
    ]
    return normals, a[0] * normals[0][0] + a[1] * normals[0][1] + a[2] * normals[0][2]


def reduced_basis(basis: np.ndarray) -> np.ndarray:
    """Return short vectors of the lattice that the independent rows of `basis` span."""
    basis = basis.copy()
    while True:
        before = (basis**2).sum(axis=1)
        for i, j in permutations(range(len(basis)), 2):
            others = np.delete(basis, i, axis=0)
            for step in (basis[j], others.sum(axis=0), others[0] - others[-1]):
                if step.any():
                    basis[i] -= np.rint(basis[i] @ step / (step @ step)) * step
        if not ((basis**2).sum(axis=1) < before * (1 - 1e-9)).any():
            return basis


def unsheared(geometries: Sequence[Geometry]) -> list[Geometry]:
    """Return the same structures, each strongly sheared cell replaced by a reduced one.

    A search through periodic images takes time in proportion to the shear.
    """
    return [_reduced(geometry) if _is_sheared(geometry) else geometry for geometry in geometries]


def _is_sheared(geometry: Geometry) -> bool:
    if all(geometry.periodic):
        basis, volume = geometry.cell, abs(normals_and_volume(geometry.cell)[1])
    elif sum(geometry.periodic) == 2:
        basis = geometry.cell[list(geometry.periodic)]
        volume = math.hypot(*np.cross(basis[0], basis[1]))
    else:
        return False
    return math.prod(math.hypot(*row) for row in basis.tolist()) > MAX_SHEAR * volume


def _reduced(geometry: Geometry) -> Geometry:
    cell, axes = geometry.cell.copy(), list(geometry.periodic)
    cell[axes] = reduced_basis(cell[axes])
    return replace(geometry, cell=cell)
