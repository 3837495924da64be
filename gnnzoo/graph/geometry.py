"""Atoms in space, as plain arrays."""

from dataclasses import dataclass

import numpy as np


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
        """What a stress refers to: infinite for a molecule, or a cell that lacks an axis."""
        return float(any(self.periodic) and abs(np.linalg.det(self.cell))) or np.inf

    def to_bytes(self) -> bytes:
        """Everything that a graph depends on, for hashing."""
        header = np.array([len(self), *self.periodic], dtype=np.int64)
        return b"".join(x.tobytes() for x in (header, self.numbers, self.positions, self.cell))
