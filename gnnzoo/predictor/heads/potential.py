"""The heads of a potential: an energy, with forces and stress as its derivatives."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.elements import SYMBOLS
from gnnzoo.predictor.heads import derivatives
from gnnzoo.predictor.heads.head import Encoded, Head, HeadOutput, HeadSetup
from gnnzoo.predictor.heads.number import DenseHead
from gnnzoo.predictor.heads.repulsion import CoreRepulsion
from gnnzoo.targets.target import Target


@dataclass(frozen=True)
class EnergyOutput(HeadOutput):
    """The energy of each structure, with what its derivatives need."""

    atom_energies: Tensor  # [atoms, 1]: in eV, less the reference energies
    atom_hidden: Tensor  # [atoms, width]
    encoded: Encoded

    @cached_property
    def edge_gradient(self) -> Tensor:
        """[edges, 3]: the derivative of the energy by each edge's vector, in eV/A."""
        (gradient,) = torch.autograd.grad(
            self.atom_energies.sum(),
            self.encoded.graph["edge_vector"],
            create_graph=self.encoded.will_backpropagate,
            materialize_grads=True,
        )
        return gradient


class EnergyHead(DenseHead):
    """Sums over atoms, so that a potential holds for a cell of any size."""

    def __init__(self, setup: HeadSetup) -> None:
        super().__init__(setup, inputs=setup.trial.atoms.shape[1])
        self.repulsion = CoreRepulsion(setup.card.graph.cutoff)

    def forward(self, encoded: Encoded, needed: Mapping[Head, HeadOutput] = {}) -> EnergyOutput:
        graph, scale = encoded.graph, self.scaling.scale
        outputs, hidden = self.read(encoded.features.atoms)
        energies = outputs * scale + self.repulsion(graph)
        per_atom = graph.mean_atoms(energies) / scale
        return EnergyOutput(per_atom, graph.mean_atoms(hidden), energies, hidden, encoded)

    def _shift_and_scale(self, batch: BaseGraph) -> tuple[Tensor | float, Tensor | float]:
        """Return the mean reference energy of each structure's atoms, and the scale."""
        references, sizes = self._group_table(SYMBOLS, batch)[batch["z"], 0], batch["cell_size"]
        totals = torch.zeros_like(sizes).index_add(0, batch["batch"], references)
        return (totals / sizes)[:, None], self.scaling.scale


class _DerivativeHead(Head):
    def needs(self, other: Target) -> bool:
        return other.role == "energy"

    @staticmethod
    def _energy(needed: Mapping[Head, HeadOutput]) -> EnergyOutput:
        (energy,) = needed.values()
        assert isinstance(energy, EnergyOutput)
        return energy


class ForcesHead(_DerivativeHead):
    """Minus the energy's gradient by the positions. It has no weights."""

    def forward(self, encoded: Encoded, needed: Mapping[Head, HeadOutput]) -> HeadOutput:
        energy = self._energy(needed)
        forces = derivatives.forces(encoded.graph, energy.edge_gradient)
        return HeadOutput(forces / self.scaling.scale, energy.atom_hidden)


class StressHead(_DerivativeHead):
    """The energy's derivative by strain, over the volume. It has no weights."""

    def forward(self, encoded: Encoded, needed: Mapping[Head, HeadOutput]) -> HeadOutput:
        energy, volumes = self._energy(needed), encoded.batch["cell_volume"]
        stress = derivatives.stress(encoded.graph, energy.edge_gradient, volumes)
        return HeadOutput(stress / self.scaling.scale, energy.hidden)

    def decode(self, outputs: Tensor, batch: BaseGraph) -> Tensor:
        """Return the stresses, with NaN for a structure that has no volume."""
        has_no_volume = batch["cell_volume"].isinf()[:, None]
        return super().decode(outputs, batch).masked_fill(has_no_volume, torch.nan)
