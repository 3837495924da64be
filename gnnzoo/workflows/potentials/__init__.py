"""Load a potential of any origin, and get energies and forces that are safe to act on."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ase import Atoms

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError, StructureError, prefixed
from gnnzoo.files import PathLike, file_sha256
from gnnzoo.formats.to_ase import geometry_of
from gnnzoo.predictor.calculator import PotentialCalculator
from gnnzoo.predictor.inference import NOT_FINITE, check_device
from gnnzoo.predictor.predictor import Predictor, load
from gnnzoo.structures.checks import checked
from gnnzoo.structures.material import SHARED_PLACE, Material
from gnnzoo.workflows.potentials import universal

_PICKLE_SUFFIXES = (".model", ".pt", ".pth")


@dataclass(frozen=True)
class Potential:
    """An ASE calculator, with what is needed to check its input and to recognise it again."""

    calculator: Any
    identity: str  # differs between models, and not between copies of one
    elements: Collection[str] | None = None  # where the calculator does not check them itself

    def energy_and_forces(self, atoms: Atoms) -> tuple[float, np.ndarray]:
        """Return the energy in eV and the forces in eV/A, those on fixed atoms included.

        Raises a StructureError for unknown elements, overlapping atoms or a non-finite result.
        """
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
    """Return the potential that `model` stands for.

    That is a gnnzoo model or its name or path, `chgnet`, a MACE model's name, or any ASE
    calculator. With `allow_unseen`, a gnnzoo model also answers outside its domain.
    """
    if device:
        check_device(device)
    if isinstance(model, str) and model == universal.CHGNET:
        chgnet = universal.CHGNetCalculator(device or "cpu")
        return Potential(chgnet, _weights_hash(chgnet.network), universal.CHGNET_ELEMENTS)
    if isinstance(model, str) and universal.is_mace(model):
        name, head = universal.split_mace_head(model)
        file = universal.find_mace_file(name)
        mace = universal.mace_calculator(file, device or "cpu", head)
        identity = f"{file_sha256(file)}@{head}" if head else file_sha256(file)
        return Potential(mace, identity, [SYMBOLS[z] for z in mace.z_table.zs])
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
        calculator.network.to(device or calculator.network.device)
        return Potential(calculator, _identity(calculator))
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
            f"{error}. If it is a MACE model, write {universal.MACE_PREFIX}{model}, but only if "
            "you trust it: that unpickles the file, which runs code"
        ) from None


def _identity(calculator: PotentialCalculator) -> str:
    """Return a hash of all that a gnnzoo potential's forces depend on."""
    card = calculator.network.card
    decisive = {"architecture", "arguments", "graph", "readout", "scalings"}
    # A setting that is off stays out of the hash, so that runs from before it existed resume.
    newer = {} if card.graph.harmonics else {"graph": {"harmonics"}}
    return _weights_hash(calculator.network, card.model_dump_json(include=decisive, exclude=newer))


def _weights_hash(network: torch.nn.Module, settings: str = "") -> str:
    digest = hashlib.sha256(settings.encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()
