"""What must hold for an architecture as a potential, whatever its weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from gnnzoo.predictor.predictor import Predictor
from gnnzoo.structures.geometry import Geometry
from gnnzoo.targets.target import POTENTIAL_TARGETS
from gnnzoo.testing import crystals
from gnnzoo.testing.probe import Mismatch, make_batch, make_model, require_equal
from gnnzoo.train.config import RunConfig

STEP = 1e-3  # A, or strain: well above the float32 rounding of an edge's vector
VOIGT = ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1))


class Mechanics(NamedTuple):
    """What a potential predicts for some structures."""

    energies: np.ndarray  # [structures]
    forces: np.ndarray  # [atoms, 3]
    stresses: np.ndarray  # [structures, 6]


def finite_differences(config: RunConfig) -> None:
    """Require that forces and stress are the slopes of the energy."""
    model, start = _potential(config), crystals.awkward_crystals()[3]
    found = _mechanics(model, [start])

    def moved(shift: np.ndarray) -> Geometry:
        return replace(start, positions=start.positions + shift)

    def strained(strain: np.ndarray) -> Geometry:
        deformation = np.eye(3) + (strain + strain.T) / 2
        return replace(
            start, positions=start.positions @ deformation, cell=start.cell @ deformation
        )

    def slopes(changed: list[Geometry]) -> np.ndarray:
        ahead, behind = _mechanics(model, changed).energies.reshape(-1, 2).T
        return (ahead - behind) / (2 * STEP)

    shifts = np.eye(3 * len(start)).reshape(-1, len(start), 3)
    by_position = slopes([moved(step * shift) for shift in shifts for step in (STEP, -STEP)])
    require_equal("forces and the energy's slopes", -by_position, found.forces.ravel(), 100)
    strains = [np.outer(np.eye(3)[i], np.eye(3)[j]) for i, j in VOIGT]
    by_strain = slopes([strained(step * strain) for strain in strains for step in (STEP, -STEP)])
    require_equal(
        "stress and the energy's slopes", by_strain / start.volume, found.stresses[0], 100
    )


def rotation(config: RunConfig) -> None:
    """Require that forces turn with the structure."""
    model, start = _potential(config), crystals.awkward_crystals()[3]
    turned = crystals.rotated(start, np.random.default_rng(0))
    expected = _mechanics(model, [start]).forces @ np.linalg.solve(start.cell, turned.cell)
    require_equal("turned forces", expected, _mechanics(model, [turned]).forces)


def cutoff(config: RunConfig) -> None:
    """Require that a dimer's energy does not jump as its atoms part beyond the cutoff."""
    reach = config.graph.cutoff or 10.0
    lengths = [*np.linspace(0.3, 0.9, 7) * reach, reach - STEP, reach + 3 * STEP]
    dimers = [crystals.molecule([8, 26], [[0, 0, 0], [length, 0, 0]]) for length in lengths]
    energies = _mechanics(_potential(config), dimers).energies
    if (jump := abs(energies[-1] - energies[-2])) > 0.01 * np.ptp(energies):
        share = jump / np.ptp(energies)
        raise Mismatch(f"a dimer's energy jumps at the cutoff, by {share:.1e} of its range")


def _potential(config: RunConfig) -> Predictor:
    return make_model(config, targets=tuple(POTENTIAL_TARGETS.values())).double()


def _mechanics(model: Predictor, geometries: Sequence[Geometry]) -> Mechanics:
    batch = make_batch(model, geometries)
    batch |= {k: v.double() for k, v in batch.items() if k != "origin" and v.is_floating_point()}
    batch["cell_size"] = torch.tensor([float(len(g)) for g in geometries], dtype=torch.float64)
    batch["cell_volume"] = torch.tensor([g.volume for g in geometries], dtype=torch.float64)
    with torch.no_grad():
        outputs = zip(model.heads, model(batch).heads, strict=True)
        return Mechanics._make(head.decode(out, batch).numpy() for head, out in outputs)


FORCE_CHECKS = {
    "forces and stress": finite_differences,
    "turning forces": rotation,
    "energy at the cutoff": cutoff,
}
