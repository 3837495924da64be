"""A potential as an ASE calculator."""

from collections.abc import Sequence

import numpy as np
import torch
from ase import Atoms
from ase.calculators.calculator import Calculator, PropertyNotImplementedError, all_changes

from gnnzoo.data.graphed import make_graphs
from gnnzoo.errors import GnnzooError, StructureError, option
from gnnzoo.formats.objects import as_material
from gnnzoo.predictor.domain import UnseenError
from gnnzoo.predictor.heads.potential import EnergyHead
from gnnzoo.predictor.inference import NOT_FINITE, infer_lone
from gnnzoo.predictor.memory import check_memory
from gnnzoo.predictor.network import Network
from gnnzoo.progress import log
from gnnzoo.structures.material import NOT_WHOLE_ATOMS, SHARED_PLACE
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.target import POTENTIAL_TARGETS


class PotentialCalculator(Calculator):
    """Energy in eV, forces in eV/A, and stress in eV/A^3 in Voigt order, with ASE's signs.

    Args:
        model: A model that was trained on energies and forces.
        allow_unseen: Warn once of atoms outside its domain, and do not raise an UnseenError.
    """

    implemented_properties = ["energy", "free_energy", "forces", "stress"]

    def __init__(self, model: Network, allow_unseen: bool = False) -> None:
        super().__init__()
        self.network, self.allow_unseen = _with_all_derivatives(model), allow_unseen
        self._has_warned = False

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        """Return what has changed since the last results. ASE overlooks a charge in `info`."""
        before = {} if self.atoms is None else self.atoms.info
        keys = [key for key in before | atoms.info if str(key).lower().endswith("charge")]
        charges = [k for k in keys if str(before.get(k)) != str(atoms.info.get(k))]
        return super().check_state(atoms, tol) + charges

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        """Compute the energy, forces and stress of `atoms` into `results`, as ASE asks."""
        super().calculate(atoms, properties, system_changes)
        material, card = as_material(self.atoms), self.network.card
        if material.occupancies is not None:
            raise StructureError(NOT_WHOLE_ATOMS, material.formula)
        if len(material.sites) != len(self.atoms):
            raise StructureError(SHARED_PLACE, material.formula)
        graphed = make_graphs([material], card.graph)
        (reason,) = card.why_unseen(graphed)
        if reason and not self.allow_unseen:
            message = f"{reason}; {option('allow_unseen')} goes on anyway"
            raise UnseenError(message, material.formula)
        if reason and not self._has_warned:
            log.warning("%s is outside what the potential knows: %s", material.formula, reason)
            self._has_warned = True
        check_memory(self.network, graphed, np.arange(1))
        energy, forces, stress = infer_lone(self.network, graphed.packed)
        if not (np.isfinite(energy) and np.isfinite(forces).all()):
            raise StructureError(NOT_FINITE, material.formula)
        self.results = {"energy": float(energy), "free_energy": float(energy), "forces": forces}
        if np.isfinite(stress).all():
            self.results["stress"] = stress
        elif "stress" in properties:
            raise PropertyNotImplementedError("a stress needs a periodic cell with a volume")


def _with_all_derivatives(model: Network) -> Network:
    """Return a copy with an energy, forces and a stress, even if only some were learned."""
    energy = next((head for head in model.heads if isinstance(head, EnergyHead)), None)
    if energy is None:
        raise GnnzooError(
            f"this model predicts {', '.join(t.name for t in model.card.outputs)}, and is no "
            "potential; train one on energies and forces"
        )
    heads = {
        "targets": tuple(POTENTIAL_TARGETS.values()),
        "scalings": (energy.scaling, Scaling(), Scaling()),
        "intervals": {},
    }
    with torch.random.fork_rng(devices=[]):
        network = Network(model.card.model_copy(update=heads))
    network.take_weights(model, {0: model.heads.index(energy)})
    return network.to(model.device).eval().requires_grad_(False)
