"""Langevin dynamics by the BAOAB splitting, which without friction is velocity Verlet."""

import math
import zlib
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from ase import Atoms, units
from pydantic import Field, PositiveInt, model_validator

from gnnzoo.errors import StructureError, option
from gnnzoo.formats.to_ase import fixed_mask, with_results
from gnnzoo.settings import Settings
from gnnzoo.workflows.potentials import Potential

TEMPERATURE = 300.0  # K
FRICTION = 0.01  # 1/fs
LONGEST_TIMESTEP = 100.0  # fs
RUNAWAY_KELVIN = 10_000  # on top of ten times the temperature that was asked for
RUNAWAY_ENERGY = 0.25  # eV/atom, on top of 3 kT


class DynamicsSettings(Settings):
    """The options that a resumed run must share, which `gnnzoo.md` explains."""

    ensemble: Literal["langevin", "nve"]
    temperature: float | None = Field(ge=0)  # K; None keeps the stored momenta at constant energy
    timestep: float = Field(gt=0, le=LONGEST_TIMESTEP)  # fs
    friction: float = Field(ge=0)  # 1/fs
    supercell: tuple[PositiveInt, PositiveInt, PositiveInt]
    interval: int = Field(ge=1)
    seed: int = Field(ge=0)

    @model_validator(mode="after")
    def _friction_fits(self) -> Self:
        if self.ensemble == "nve" and self.friction:
            raise ValueError("there is no friction at constant energy")
        if self.ensemble == "langevin" and not self.friction:
            raise ValueError("Langevin dynamics needs friction; the ensemble nve has none")
        if self.friction > 1:
            raise ValueError(f"the friction is in 1/fs, so {self.friction:g} would stop all motion")
        return self


@dataclass(frozen=True)
class State:
    """The atoms at one step, in ASE's units. Positions are not wrapped into the cell."""

    step: int
    positions: np.ndarray  # [atoms, 3]
    momenta: np.ndarray  # [atoms, 3]
    forces: np.ndarray  # [atoms, 3]
    potential_energy: float
    stray_energy: float  # the drift from integration errors that friction has not yet removed


class Integrator:
    """Takes steps. Its noise depends only on the seed and the step, so a run resumes exactly."""

    def __init__(self, potential: Potential, atoms: Atoms, settings: DynamicsSettings) -> None:
        self.potential, self.atoms, self.settings = potential, atoms.copy(), settings
        self.masses = atoms.get_masses()[:, None]
        self.free = ~fixed_mask(atoms)[:, None]
        # Unless fixed atoms anchor it, the centre of mass is kept at rest.
        self.degrees_of_freedom = 3 * int(self.free.sum()) - (3 if self.free.all() else 0)
        if not self.degrees_of_freedom:
            advice = f"use {option('supercell')}"
            cause = f"a single atom; {advice}" if self.free.all() else "only fixed atoms"
            raise StructureError(f"nothing can move, since it has {cause}")
        given = atoms.get_momenta()
        self.stored_momenta = self._constrained(given)
        # With the same noise, a run from another's last step would soon retrace that run's path.
        self.extra_seed = [zlib.crc32(given.tobytes())] if given.any() else []
        self.nominal_temperature = (
            self.temperature(self.stored_momenta)
            if settings.temperature is None
            else settings.temperature
        )

    def start(self, keep_momenta: bool) -> State:
        """Return step 0, with the stored momenta or with random ones at the temperature."""
        momenta = self.stored_momenta
        if not keep_momenta:
            momenta = self._noise(0)
            momenta *= math.sqrt(self.nominal_temperature / self.temperature(momenta))
        positions = self.atoms.get_positions()
        energy, forces = self.energy_and_forces(positions)
        return State(0, positions, momenta, forces, energy, 0.0)

    def advance(self, state: State) -> State:
        """Return the next state, or raise a StructureError that says how the run blew up."""
        half, step = self.settings.timestep * units.fs / 2, state.step + 1
        damping = math.exp(-self.settings.friction * self.settings.timestep)
        momenta = self._constrained(state.momenta + half * state.forces)
        positions = state.positions + half * momenta / self.masses
        heat = 0.0
        if damping < 1:
            spread = math.sqrt((1 - damping**2) * units.kB * self.nominal_temperature)
            before, momenta = momenta, damping * momenta + spread * self._noise(step)
            heat = self.kinetic_energy(momenta) - self.kinetic_energy(before)
        positions = positions + half * momenta / self.masses
        energy, forces = self.energy_and_forces(positions)
        momenta = self._constrained(momenta + half * forces)

        gain = energy + self.kinetic_energy(momenta) - self.total_energy(state) - heat
        result = State(
            step, positions, momenta, forces, energy, damping * state.stray_energy + gain
        )
        self._check_runaway(result)
        return result

    def energy_and_forces(self, positions: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the potential energy in eV and the forces in eV/A at `positions`."""
        self.atoms.positions = positions
        return self.potential.energy_and_forces(self.atoms)

    def kinetic_energy(self, momenta: np.ndarray) -> float:
        """Return the kinetic energy in eV."""
        return float((momenta**2 / self.masses).sum() / 2)

    def total_energy(self, state: State) -> float:
        """Return the potential plus the kinetic energy, in eV."""
        return state.potential_energy + self.kinetic_energy(state.momenta)

    def temperature(self, momenta: np.ndarray) -> float:
        """Return the instantaneous temperature in K."""
        return 2 * self.kinetic_energy(momenta) / (self.degrees_of_freedom * units.kB)

    def frame(self, state: State) -> Atoms:
        """Return `state` as ASE atoms, with its momenta, energy, forces, step and time."""
        atoms = self.atoms.copy()
        atoms.positions = state.positions
        atoms.set_momenta(state.momenta)
        atoms.info |= {"step": state.step, "time_fs": round(state.step * self.settings.timestep, 9)}
        return with_results(atoms, state.potential_energy, state.forces)

    def _noise(self, step: int) -> np.ndarray:
        """Return random thermal momenta for kT = 1 eV."""
        rng = np.random.default_rng([self.settings.seed, step, *self.extra_seed])
        return self._constrained(np.sqrt(self.masses) * rng.standard_normal((len(self.masses), 3)))

    def _constrained(self, momenta: np.ndarray) -> np.ndarray:
        """Return the momenta with the fixed atoms, or else the centre of mass, at rest."""
        if self.free.all():
            return momenta - self.masses * momenta.sum(axis=0) / self.masses.sum()
        return momenta * self.free

    def _check_runaway(self, state: State) -> None:
        nominal = max(self.nominal_temperature, self.temperature(self.stored_momenta))
        temperature, stray = self.temperature(state.momenta), state.stray_energy / self.free.sum()
        if not temperature <= 10 * nominal + RUNAWAY_KELVIN:
            raise StructureError(f"the temperature ran away to {temperature:.3g} K")
        if not abs(stray) <= RUNAWAY_ENERGY + 3 * units.kB * nominal:
            raise StructureError(f"the energy ran away by {stray:+.3g} eV/atom")
