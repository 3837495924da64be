"""`gnnzoo md`: molecular dynamics into a folder, from which the same command resumes."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from gnnzoo.errors import GnnzooError, StructureError, option
from gnnzoo.files import PathLike, WriteGuard, replacing
from gnnzoo.formats.to_ase import geometry_of, naming_structure, read_atoms, structure_hash
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.predictor.domain import UnseenError
from gnnzoo.progress import log, progress_bar
from gnnzoo.report.dynamics import overview_figure
from gnnzoo.runs.folder import RunFolder
from gnnzoo.structures.checks import check_site_count
from gnnzoo.structures.vacuum import repeating_directions
from gnnzoo.workflows.md import folder as md_folder
from gnnzoo.workflows.md.integrator import (
    FRICTION,
    TEMPERATURE,
    DynamicsSettings,
    Integrator,
    State,
)
from gnnzoo.workflows.potentials import load_potential

CHECKPOINT_SECONDS = 2.0
FORCE_TOLERANCE = 1e-3  # eV/A; another device or thread count rounds differently, by far less
PLOTTED_FRAMES = 100
PLOTTED_ATOMS = 50_000  # over all the frames of the radial distribution
LARGE_FORCE = 10.0  # eV/A


class BlowUpError(GnnzooError):
    """The run stopped, and its folder holds everything up to the last good step."""


@dataclass(frozen=True)
class Dynamics:
    """A run of molecular dynamics.

    Attributes:
        folder: Where its files are.
        settings: Its ensemble, temperature, time step and other options.
        atoms: The structure at the last step, with its momenta, energy and forces.
        log: The columns of `log.csv`, by name.
        seconds: The time that this call spent on steps.
    """

    folder: Path
    settings: DynamicsSettings
    atoms: Atoms
    log: dict[str, np.ndarray]
    seconds: float

    @property
    def steps(self) -> int:
        """How many steps the run has taken in all."""
        return self.atoms.info["step"]

    def frames(self, which: slice = slice(None)) -> list[Atoms]:
        """Read frames of the trajectory.

        Args:
            which: The frames to read, such as `slice(50, None)`. The default is all.

        Returns:
            The frames, each with its momenta, energy and forces.
        """
        return md_folder.read_frames(self.folder, which)


@cpu_settings()
def md(
    model: Any,
    structure: Any,
    out: PathLike,
    *,
    ensemble: str = "langevin",
    temperature: float | None = None,
    steps: int = 1000,
    timestep: float = 1.0,
    friction: float | None = None,
    supercell: int | Sequence[int] = 1,
    interval: int = 10,
    seed: int = 0,
    device: str | None = None,
    allow_unseen: bool = False,
    overwrite: bool = False,
) -> Dynamics:
    """Run molecular dynamics in a fixed cell, or resume the run that `out` holds.

    Args:
        model: A gnnzoo potential or its name or path, `"chgnet"`, `"mace:NAME"`, `"mace:FILE"`
            or any ASE calculator.
        structure: A path, or a pymatgen or ASE object, which is left as it is.
        out: The run's folder, for its trajectory, log, plot and checkpoint.
        ensemble: `"langevin"`, or `"nve"` for constant energy.
        temperature: In K, of the thermostat and of the first momenta. The default is 300, but
            `"nve"` then keeps any momenta that the structure has.
        steps: The number of steps in all, with those that the folder already holds.
        timestep: In fs.
        friction: Of Langevin dynamics, in 1/fs. The default is 0.01.
        supercell: The repeats along each axis. One number leaves out a slab's vacuum.
        interval: The number of steps between saved frames.
        seed: For the first momenta and the thermostat.
        device: A torch device, such as `"cuda"`.
        allow_unseen: Go on when the atoms leave a gnnzoo potential's domain.
        overwrite: Replace files in `out` that are not the run's own.

    Returns:
        The run, with its log and last step.

    Raises:
        BlowUpError: The run became unphysical, or left the potential's domain.
    """
    if not isinstance(steps, Integral) or steps < 1:
        raise GnnzooError(f"{option('steps')} takes a whole number of 1 or more, not {steps}")
    atoms = read_atoms(structure)
    with naming_structure(structure):
        repeats = _repeats(atoms, supercell)
    # Copies that all moved alike would be the small cell over again.
    keep_momenta = bool(atoms.get_momenta().any()) and repeats == (1, 1, 1)
    if ensemble == "nve" and temperature is not None:
        keep_momenta = False
    if temperature is None and not (ensemble == "nve" and keep_momenta):
        temperature = TEMPERATURE
    values = {
        "ensemble": ensemble,
        "temperature": temperature,
        "timestep": timestep,
        "friction": (0 if ensemble == "nve" else FRICTION) if friction is None else friction,
        "supercell": repeats,
        "interval": interval,
        "seed": seed,
    }
    settings = DynamicsSettings.parse(values, "md")
    if (folder := Path(out)).exists() and not folder.is_dir():
        raise GnnzooError(f"{folder} is a file; give a folder for the output")
    potential = load_potential(model, device, allow_unseen)
    with naming_structure(structure):
        integrator = Integrator(potential, atoms.repeat(repeats), settings)
        first = integrator.start(keep_momenta)

    guard = WriteGuard(overwrite, [structure, model])
    run_folder = RunFolder(folder, guard)
    with run_folder.locked():
        inputs = {"structure": structure_hash(atoms), "model": potential.identity}
        run_folder.reserve(settings, inputs, md_folder.OUTPUTS, md_folder.REWRITTEN)
        if saved := md_folder.read_checkpoint(folder):
            guard.check(folder / md_folder.LOG_FILE, partial(md_folder.ends_in_rows, saved[1][1]))
            _check_resumable(folder, integrator, saved[0], steps)
        else:
            origin = "its stored momenta" if keep_momenta else "random momenta"
            kelvin = integrator.temperature(first.momenta)
            log.info("Starting %d atoms at %.0f K, from %s", len(first.momenta), kelvin, origin)
        state, sizes = saved or (first, [0, 0])
        with md_folder.writing(folder, integrator, sizes) as writer:
            if not saved:
                writer.append(state)
                writer.checkpoint(state)
            began = time.perf_counter()
            state, problem = _run(integrator, writer, state, steps)
            seconds = time.perf_counter() - began
            writer.checkpoint(state)
        last = integrator.frame(state)
        result = Dynamics(folder, settings, last, md_folder.read_log(folder), seconds)
        md_folder.write_final(folder, last)
        _plot(result)
    if problem:
        raise BlowUpError(
            f"the run blew up at step {state.step + 1}: {problem}. "
            f"{_likely_cause(integrator, first)}. Its frames and plot are kept in {folder}"
        )
    return result


def _repeats(atoms: Atoms, supercell: int | Sequence[int]) -> tuple[int, ...]:
    """Return the repeats along each axis. A single number does not repeat a slab's vacuum."""
    name = option("supercell")
    counts = np.atleast_1d(supercell)
    if counts.dtype.kind not in "iu" or counts.shape not in ((1,), (3,)) or counts.min() < 1:
        raise GnnzooError(f"{name} takes one or three whole numbers of 1 or more, as in 2,2,1")
    if len(counts) == 1 and counts[0] > 1:
        within = np.linalg.norm(atoms.cell @ repeating_directions(geometry_of(atoms)).T, axis=1)
        is_extended = atoms.pbc & np.isclose(within, atoms.cell.lengths())
        if not is_extended.any():
            raise StructureError(f"it extends along no axis, so {name} has nothing to repeat")
        counts = np.where(is_extended, counts, 1)
    if ((counts > 1) & ~atoms.pbc).any():
        raise StructureError(f"{name} repeats an axis along which it is not periodic")
    repeats = tuple(np.broadcast_to(counts, 3).tolist())
    check_site_count(len(atoms) * math.prod(repeats))
    return repeats


def _check_resumable(folder: Path, integrator: Integrator, state: State, steps: int) -> None:
    # An outside calculator has no hash, but its forces tell it from another.
    forces = integrator.energy_and_forces(state.positions)[1]
    if not np.allclose(forces, state.forces, rtol=FORCE_TOLERANCE, atol=FORCE_TOLERANCE):
        raise GnnzooError(
            f"{folder} holds a different run (the model gives other forces); choose another folder"
        )
    if state.step < steps:
        log.info("Resuming %s at step %d", folder, state.step)
    else:
        log.info("%s already holds %d steps; ask for more to extend it", folder, state.step)


def _run(
    integrator: Integrator, writer: md_folder.TrajectoryWriter, state: State, steps: int
) -> tuple[State, str]:
    """Take steps until there are `steps`. Return the last good state, and why it stopped early."""
    saved_at = time.monotonic()
    with progress_bar("Dynamics", steps - state.step) as advance, np.errstate(all="ignore"):
        while state.step < steps:
            try:
                state = integrator.advance(state)
            except UnseenError as error:
                return state, f"it left what the potential knows: {error}"
            except StructureError as error:
                return state, str(error)
            if state.step % integrator.settings.interval == 0:
                writer.append(state)
            if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                writer.checkpoint(state)
                saved_at = time.monotonic()
            advance(1)
    return state, ""


def _plot(run: Dynamics) -> None:
    count = len(run.log["step"])
    wanted = max(1, min(PLOTTED_FRAMES, PLOTTED_ATOMS // len(run.atoms)))
    later_half = run.frames(slice(count // 2, None, math.ceil(count / 2 / wanted)))
    target = run.settings.temperature if run.settings.ensemble == "langevin" else None
    figure = overview_figure(run.log, later_half, target)
    with replacing(run.folder / md_folder.PLOT_FILE) as temporary:
        figure.savefig(temporary, format="png")


def _likely_cause(integrator: Integrator, first: State) -> str:
    timestep = integrator.settings.timestep
    # Periods grow with the root of the mass, and hydrogen's bonds need about 0.5 fs.
    safe = min(0.5 * math.sqrt(integrator.masses[integrator.free].min()), 5)
    force = np.linalg.norm(first.forces * integrator.free, axis=1).max()
    if timestep > 1.5 * safe:
        return f"A time step of {timestep:g} fs is likely too long; try {safe:.1g} fs"
    if force > LARGE_FORCE:
        return f"It began with a force of {force:.3g} eV/A, so relax the structure first"
    return (
        "The atoms have likely left what the potential was trained on; try a lower temperature, "
        "a shorter time step or another potential"
    )
