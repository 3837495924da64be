"""From what a user calls a potential to energies and forces that are safe to act on."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from gnnzoo.data.movable import geometry_of
from gnnzoo.data.structures.checks import checked
from gnnzoo.data.structures.material import SHARED_PLACE, Material
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError, StructureError, prefixed
from gnnzoo.files import PathLike, file_sha256
from gnnzoo.predictor.calculator import PotentialCalculator
from gnnzoo.predictor.predictor import NOT_FINITE, Predictor, load
from gnnzoo.workflows import mace_models

_PICKLE_SUFFIXES = (".model", ".pt", ".pth")


@dataclass(frozen=True)
class Potential:
    calculator: Any
    identity: str  # differs between models, and not between copies of one
    elements: Collection[str] | None = None  # where the calculator does not check them itself

    def energy_and_forces(self, atoms: Atoms) -> tuple[float, np.ndarray]:
        """In eV and eV/A, with the forces on fixed atoms. A StructureError if there are none."""
        if self.elements and (unseen := set(atoms.symbols) - set(self.elements)):
            raise StructureError(f"the model never saw {', '.join(sorted(unseen))} in training")
        if isinstance(self.calculator, PotentialCalculator):  # which makes the checks below itself
            self.calculator.calculate(atoms)
            results: dict[str, Any] = self.calculator.results
            return results["energy"], results["forces"].copy()
        material = checked(Material(geometry_of(atoms)))  # refuses overlaps, but merges repeats
        if len(material.sites) != len(atoms):
            raise StructureError(SHARED_PLACE, material.formula)
        forces = np.array(self.calculator.get_forces(atoms), dtype=np.float64)
        energy = float(self.calculator.get_potential_energy(atoms))
        if not (np.isfinite(energy) and np.isfinite(forces).all()):
            raise StructureError(NOT_FINITE)
        return energy, forces


def load_potential(model: Any, device: str | None = None, allow_unseen: bool = False) -> Potential:
    """From a gnnzoo model or its name or path, a MACE model's name, or any ASE calculator.

    With `allow_unseen`, a gnnzoo model goes on outside its domain.
    """
    if isinstance(model, str) and mace_models.is_mace(model):
        file = mace_models.locate(model)
        calculator = mace_models.calculator(file, device or "cpu")
        return Potential(calculator, file_sha256(file), [SYMBOLS[z] for z in calculator.z_table.zs])
    if isinstance(model, str | os.PathLike):
        loaded = _load(model)
        with prefixed(model):
            return load_potential(loaded, device, allow_unseen)
    calculator = model
    if isinstance(model, Predictor):
        calculator = model.calculator(allow_unseen=allow_unseen)
    elif isinstance(model, PotentialCalculator) and allow_unseen:
        calculator = PotentialCalculator(model.network, allow_unseen)
    if isinstance(calculator, PotentialCalculator):
        identity = _network_hash(calculator)
        try:
            calculator.network.to(device or calculator.network.device)
        except (RuntimeError, AssertionError) as error:
            raise GnnzooError(f"--device {device}: {error}") from None
        return Potential(calculator, identity)
    if not hasattr(calculator, "get_forces") or isinstance(calculator, Atoms):
        raise GnnzooError(
            f"a {type(model).__name__} is not a potential; pass a model or an ASE calculator"
        )
    return Potential(calculator, type(calculator).__name__)


def _load(model: PathLike) -> Predictor:
    try:
        return load(model)
    except GnnzooError as error:
        if Path(model).suffix not in _PICKLE_SUFFIXES or not Path(model).is_file():
            raise
        raise GnnzooError(
            f"{error}. If it is a MACE model, write {mace_models.PREFIX}{model}, but only if you "
            "trust it: that unpickles the file, which runs code"
        ) from None


def _network_hash(calculator: PotentialCalculator) -> str:
    card = calculator.network.card
    decisive = {"architecture", "arguments", "graph", "readout", "scalings"}
    # A setting that is off stays out of the hash, so that runs from before it existed resume.
    newer = {} if card.graph.harmonics else {"graph": {"harmonics"}}
    digest = hashlib.sha256(card.model_dump_json(include=decisive, exclude=newer).encode())
    for tensor in calculator.network.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()
