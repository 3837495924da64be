"""`gnnzoo relax`: move atoms and cell downhill until the forces vanish."""

import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS, LBFGS
from pydantic import Field

from gnnzoo.data.stream import reason_for
from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.formats.movable import (
    errors_named,
    fixed_mask,
    geometry_of,
    movable_atoms,
    read_movable,
    short_name,
    structure_hash,
    with_results,
)
from gnnzoo.formats.paths import format_of
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.predictor.domain import UnseenError
from gnnzoo.predictor.inference import NOT_FINITE
from gnnzoo.progress import progress_bar
from gnnzoo.settings import Settings
from gnnzoo.structures.material import Entry
from gnnzoo.structures.vacuum import repeating_directions
from gnnzoo.workflows.potentials import Potential, load_potential

FMAX = 0.01
STEPS = 500
LONGEST_MOVE = 0.1  # angstroms a step; a longer one can leave what a learned potential knows
DENSE_HESSIAN_ATOMS = 200  # BFGS is the steadier, but its cost grows with the cube of the atoms
_CELL_NOTES = (
    "nothing repeats, so there is no cell to relax",
    "it is a wire, so the cell relaxes only along its length",
    "it is a slab, so the cell relaxes only in its plane",
    "",
)


class RelaxSettings(Settings):
    fmax: float = Field(default=FMAX, gt=0)
    steps: int = Field(default=STEPS, ge=0)
    fixed_cell: bool = False


@dataclass(frozen=True)
class Snapshot:
    atoms: Atoms
    energy: float  # eV
    largest_force: float  # eV/A, among the atoms that are free
    cell_force: float  # eV/atom for a unit of strain, along the directions that are free


@dataclass(frozen=True)
class Relaxation:
    before: Snapshot
    after: Snapshot
    steps: int
    problem: str  # why it did not converge
    note: str  # what was held in place, and why

    @property
    def converged(self) -> bool:
        return not self.problem

    @property
    def atoms(self) -> Atoms:
        return self.after.atoms


@cpu_settings()
def relax(
    model: Any,
    structure: Any,
    out: PathLike | None = None,
    *,
    fmax: float = FMAX,
    steps: int = STEPS,
    fixed_cell: bool = False,
    device: str | None = None,
    allow_unseen: bool = False,
    overwrite: bool = False,
) -> Relaxation:
    """Relax a copy of a structure, and write it to `out` whether or not it converges.

    `model` is a gnnzoo potential, `mace:NAME`, `mace:FILE` or an ASE calculator. `fmax` bounds the
    force on each atom in eV/A, and the energy's slope with strain in eV/atom. It stops where the
    structure leaves a gnnzoo potential's domain, unless `allow_unseen`. `out` replaces only an
    unchanged relaxation of the same structure, unless `overwrite`.
    """
    settings = RelaxSettings.parse(
        {"fmax": fmax, "steps": steps, "fixed_cell": fixed_cell}, "relax"
    )
    atoms = read_movable(structure)
    guard = WriteGuard(overwrite, [structure, model])
    if out is not None:
        check_out(Path(out), atoms, guard)
    potential = load_potential(model, device, allow_unseen)
    with errors_named(structure), progress_bar("Relaxing", None) as advance:
        result = relax_atoms(potential, atoms, settings, advance)
    if out is not None:
        write_relaxed(Path(out), result.atoms, atoms, result.converged, guard)
    return result


def relax_entry(potential: Potential, entry: Entry) -> Entry:
    """The entry with its structure relaxed, or with the reason that it could not be."""
    if (material := entry.material) is None:
        return entry
    try:
        result = relax_atoms(potential, movable_atoms(material), RelaxSettings())
    except Exception as error:  # an outside calculator may raise anything
        if isinstance(error, GnnzooError) and not isinstance(error, StructureError):
            raise  # a fault of the potential, which every row would share
        return replace(entry, material=None, problem=f"cannot be relaxed: {reason_for(error)}")
    if not result.converged:
        return replace(entry, material=None, problem=f"the relaxation {result.problem}")
    summary = f"relaxed in {result.steps} steps"
    if result.atoms.pbc.all():
        change = result.atoms.get_volume() / result.before.atoms.get_volume() - 1
        summary += f", volume {change:+.1%}"
    notes = (*material.notes, *filter(None, [summary, result.note]))
    return replace(entry, material=replace(material, sites=geometry_of(result.atoms), notes=notes))


@contextmanager
def _quiet_logarithm() -> Iterator[None]:
    """SciPy warns of errors as small as 1e-12 in the logarithm of a strain."""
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
    """A StructureError if the start has no forces. A later failure keeps the last good step."""
    directions, note = _free_directions(start, settings.fixed_cell)
    atoms = start.copy()
    atoms.arrays.pop("momenta", None)
    atoms.calc = potential.calculator
    moving = atoms
    if len(directions):
        if "stress" not in getattr(atoms.calc, "implemented_properties", ["stress"]):
            raise GnnzooError("this potential gives no stress, so it needs --fixed-cell")
        atoms.set_cell(atoms.cell.complete())  # a stress needs a volume, even in a slab
        moving = _CellFilter(atoms, directions)

    def snapshot() -> Snapshot:
        energy, forces = potential.energy_and_forces(atoms)
        on_cell = moving.cell_forces() if len(directions) else np.zeros((3, 3))
        if not np.isfinite(on_cell).all():
            raise StructureError(NOT_FINITE)
        shown = atoms.copy()
        shown.cell[~atoms.pbc] = start.cell[~atoms.pbc]
        largest = _longest(forces[~fixed_mask(atoms)])
        return Snapshot(with_results(shown, energy, forces), energy, largest, _longest(on_cell))

    before = after = snapshot()
    method = BFGS if len(atoms) <= DENSE_HESSIAN_ATOMS else LBFGS
    optimizer = method(moving, logfile=None, maxstep=LONGEST_MOVE)
    steps, problem = 0, ""
    while not problem and max(after.largest_force, after.cell_force) > settings.fmax:
        if steps == settings.steps:
            problem = f"did not converge in {steps} steps: {_remainder(after, settings.fmax)}"
            continue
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
    """Strains only within the span of `directions`. ASE's own mask knows only x, y and z."""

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
        """In eV/atom for a unit of strain. [3, 3]"""
        return self.get_forces()[-3:] * self.exp_cell_factor / len(self.atoms)


def _free_directions(atoms: Atoms, fixed_cell: bool) -> tuple[np.ndarray, str]:
    """Those along which the cell may strain, and a note on what is held in place."""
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


def _remainder(last: Snapshot, fmax: float) -> str:
    if last.largest_force > fmax:
        return f"the largest force is {last.largest_force:.3g} eV/A, above {fmax:g}"
    return f"the force on the cell is {last.cell_force:.3g} eV/atom, above {fmax:g}"


_SUFFIXES = {"cif": ".cif", "poscar": ".vasp", "xyz": ".extxyz"}
_ORIGIN = "gnnzoo_relaxed_from"


def default_out(structure: str) -> Path:
    """In the working folder, and in the input's format where that can be written."""
    suffix = _SUFFIXES.get(format_of(_without_index(structure)) or "", ".extxyz")
    return Path(f"{short_name(structure)}-relaxed{suffix}")


def check_out(out: Path, start: Atoms, guard: WriteGuard) -> None:
    """Refuse now what would be refused after the relaxation."""
    kind = format_of(out)
    if kind not in _SUFFIXES or out.suffix.lower() == ".gz":
        raise GnnzooError(f"--out {out}: name it .extxyz, .xyz, .cif, .vasp, POSCAR or CONTCAR")
    if kind != "xyz" and not start.pbc.all():
        raise GnnzooError(f"--out {out}: that format repeats along every axis; name it .extxyz")
    if kind == "cif" and start.constraints:
        raise GnnzooError(f"--out {out}: a CIF cannot hold fixed atoms; name it .vasp or .extxyz")
    guard.check(out, _origin(start))


def write_relaxed(
    out: Path, atoms: Atoms, start: Atoms, converged: bool, guard: WriteGuard
) -> None:
    atoms = with_results(atoms, **atoms.calc.results)
    title = f"{_origin(start)} converged={'T' if converged else 'F'}\n"
    with guard.replacing(out, _origin(start)) as temporary:
        if format_of(out) == "xyz":
            atoms.info |= {_ORIGIN: _tag(start), "converged": converged}
            ase.io.write(temporary, atoms, format="extxyz")
        elif format_of(out) == "poscar":
            ase.io.write(temporary, atoms, format="vasp", direct=True)
            temporary.write_text(title + temporary.read_text().partition("\n")[2])
        else:
            # A CIF's cell is right-handed, so a left-handed one would come back mirrored.
            atoms.set_cell(atoms.cell.array * atoms.cell.handedness)
            ase.io.write(temporary, atoms, format="cif")
            temporary.write_text(f"# {title}{temporary.read_text()}")


def _origin(start: Atoms) -> str:
    return f"{_ORIGIN}={_tag(start)}"


def _tag(start: Atoms) -> str:
    return f"sha256:{structure_hash(start)}"  # bare digits would be read as a number


def _without_index(structure: str | os.PathLike[str]) -> Path:
    name = os.fspath(structure)
    return Path(name if os.path.lexists(name) else name.rpartition("@")[0] or name)
