"""Move one structure's atoms and cell downhill until the forces vanish."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from ase import Atoms
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS, LBFGS
from pydantic import Field

from gnnzoo.errors import GnnzooError, StructureError, option
from gnnzoo.formats.to_ase import fixed_mask, geometry_of, with_results
from gnnzoo.predictor.domain import UnseenError
from gnnzoo.predictor.inference import NOT_FINITE
from gnnzoo.settings import Settings
from gnnzoo.structures.vacuum import repeating_directions
from gnnzoo.workflows.potentials import Potential

FMAX = 0.01
STEPS = 500
LONGEST_MOVE = 0.1  # angstroms a step; a longer one can leave what a learned potential knows
DENSE_HESSIAN_ATOMS = 200  # BFGS is the steadier, but its cost grows with the cube of the atoms
_CELL_NOTES = (  # by the number of directions along which the structure repeats
    "nothing repeats, so there is no cell to relax",
    "it is a wire, so the cell relaxes only along its length",
    "it is a slab, so the cell relaxes only in its plane",
    "",
)


class RelaxSettings(Settings):
    """The options of a relaxation, which `gnnzoo.relax` explains."""

    fmax: float = Field(default=FMAX, gt=0)
    steps: int = Field(default=STEPS, ge=0)
    fixed_cell: bool = False

    @classmethod
    def of(cls, fmax: float, steps: int, fixed_cell: bool) -> Self:
        """Return these options, or raise a GnnzooError that names the bad one."""
        return cls.parse({"fmax": fmax, "steps": steps, "fixed_cell": fixed_cell}, "relax")


@dataclass(frozen=True)
class Snapshot:
    """A structure at one step of a relaxation.

    Attributes:
        atoms: The structure, with its energy and forces.
        energy: The energy of the whole cell, in eV.
        largest_force: The largest force on an atom that may move, in eV/A.
        cell_force: The largest slope of the energy with an allowed strain, in eV/atom.
    """

    atoms: Atoms
    energy: float
    largest_force: float
    cell_force: float


@dataclass(frozen=True)
class Relaxation:
    """The result of relaxing one structure.

    Attributes:
        before: The structure as it was given.
        after: The structure at the last good step.
        steps: How many steps the optimiser took.
        problem: Why it did not converge, or an empty string.
        note: What was held in place and why, or an empty string.
    """

    before: Snapshot
    after: Snapshot
    steps: int
    problem: str
    note: str

    @property
    def converged(self) -> bool:
        """Whether the forces on the atoms and the cell fell below `fmax`."""
        return not self.problem

    @property
    def atoms(self) -> Atoms:
        """The relaxed structure, with its energy and forces."""
        return self.after.atoms

    @property
    def volume_change(self) -> float:
        """The relative change in volume, such as -0.05; NaN unless the cell is fully periodic."""
        if not self.atoms.pbc.all():
            return math.nan
        return self.atoms.get_volume() / self.before.atoms.get_volume() - 1


@contextmanager
def _quiet_logarithm() -> Iterator[None]:
    """Silence SciPy, which warns of errors as small as 1e-12 in the logarithm of a strain."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "logm result may be inaccurate")
        yield


@_quiet_logarithm()
def relax_atoms(
    potential: Potential,
    start: Atoms,
    settings: RelaxSettings,
    advance: Callable[[float], None] = lambda _: None,
) -> Relaxation:
    """Relax a copy of `start`, and call `advance(1)` after each step.

    Raises a StructureError if the potential cannot take the start. A later failure ends the
    relaxation at its last good step.
    """
    directions, note = _free_directions(start, settings.fixed_cell)
    atoms = start.copy()
    atoms.arrays.pop("momenta", None)
    atoms.calc = potential.calculator
    moving = atoms
    if len(directions):
        if "stress" not in getattr(atoms.calc, "implemented_properties", ["stress"]):
            raise GnnzooError(f"this potential gives no stress, so it needs {option('fixed_cell')}")
        atoms.set_cell(atoms.cell.complete())  # a stress needs a volume, even in a slab
        moving = _CellFilter(atoms, directions)

    def snapshot() -> Snapshot:
        energy, forces = potential.energy_and_forces(atoms)
        on_cell = moving.cell_forces() if len(directions) else np.zeros((3, 3))
        if not np.isfinite(on_cell).all():
            raise StructureError(NOT_FINITE)
        copy = atoms.copy()
        copy.cell[~atoms.pbc] = start.cell[~atoms.pbc]
        largest = _longest(forces[~fixed_mask(atoms)])
        return Snapshot(with_results(copy, energy, forces), energy, largest, _longest(on_cell))

    before = after = snapshot()
    method = BFGS if len(atoms) <= DENSE_HESSIAN_ATOMS else LBFGS
    optimizer = method(moving, logfile=None, maxstep=LONGEST_MOVE)
    steps, problem = 0, ""
    while not problem and max(after.largest_force, after.cell_force) > settings.fmax:
        if steps == settings.steps:
            problem = f"did not converge in {steps} steps: {_force_left(after, settings.fmax)}"
            break
        try:
            optimizer.step()
            after, steps = snapshot(), steps + 1
        except UnseenError as error:
            problem = f"stopped at step {steps + 1}, as it left what the potential knows: {error}"
        except StructureError as error:
            problem = f"failed at step {steps + 1}: {error}; the potential may not cover this case"
        advance(1)
    return Relaxation(before, after, steps, problem, note)


class _CellFilter(FrechetCellFilter):
    """Strains the cell only within the span of `directions`. ASE's mask knows only x, y and z."""

    def __init__(self, atoms: Atoms, directions: np.ndarray) -> None:
        # On this scale a strain is about as stiff as a bond, in a cell of any size. On ASE's, the
        # number of atoms, the steps that a cell needs grow in proportion to that number.
        super().__init__(atoms, exp_cell_factor=math.sqrt(len(atoms)))
        self.projector = directions.T @ directions

    def get_forces(self, **options: Any) -> np.ndarray:
        forces = super().get_forces(**options)
        forces[-3:] = self.projector @ forces[-3:] @ self.projector
        return forces

    def cell_forces(self) -> np.ndarray:
        """Return the forces on the cell [3, 3], in eV/atom for a unit of strain."""
        return self.get_forces()[-3:] * self.exp_cell_factor / len(self.atoms)


def _free_directions(atoms: Atoms, fixed_cell: bool) -> tuple[np.ndarray, str]:
    """Return the directions [n, 3] along which the cell may strain, and a note on what is held."""
    none = np.zeros((0, 3))
    if fixed := int(fixed_mask(atoms).sum()):
        cell = ", and so is the cell, which would move them" if atoms.pbc.any() else ""
        return none, f"{fixed} of {len(atoms)} atoms are fixed{cell}"
    if fixed_cell or not atoms.pbc.any():
        return none, ""
    directions = repeating_directions(geometry_of(atoms))
    return directions, _CELL_NOTES[len(directions)]


def _longest(vectors: np.ndarray) -> float:
    return float(np.linalg.norm(vectors, axis=1).max(initial=0))


def _force_left(last: Snapshot, fmax: float) -> str:
    if last.largest_force > fmax:
        return f"the largest force is {last.largest_force:.3g} eV/A, above {fmax:g}"
    return f"the force on the cell is {last.cell_force:.3g} eV/atom, above {fmax:g}"
