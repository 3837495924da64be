"""The wall between nuclei, at distances that no training set holds."""

import torch
from torch import Tensor, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.elements import element_property

COULOMB = 14.399645  # eV A
REACH = 0.75  # of the sum of two covalent radii
# The universal screening of Ziegler, Biersack and Littmark (1985): weights and rates.
SCREENING = ((0.18175, 3.1998), (0.50986, 0.94229), (0.28022, 0.4029), (0.02817, 0.20162))


class CoreRepulsion(nn.Module):
    """A screened Coulomb energy, which fades to 0 well short of a bond's length."""

    reaches: Tensor

    def __init__(self, cutoff: float | None) -> None:
        super().__init__()
        radii = torch.tensor(element_property("covalent_radius"), dtype=torch.float32)
        reaches = REACH * radii.nan_to_num(1.7)
        self.register_buffer("reaches", reaches.clamp(max=cutoff / 2) if cutoff else reaches)

    def forward(self, graph: BaseGraph) -> Tensor:
        """Return each atom's half [atoms, 1] of its edges' energies, in eV."""
        ends, lengths = graph.z[graph.edge_index], graph.edge_length
        reaches = self.reaches[ends].sum(dim=0)
        if lengths.is_cpu and not (lengths < reaches).any():  # a GPU would be waited on
            return lengths.new_zeros(len(graph.z), 1)
        charges = ends.to(lengths.dtype)
        reduced = lengths * charges.pow(0.23).sum(dim=0) / 0.4685
        screened = sum(weight * torch.exp(-rate * reduced) for weight, rate in SCREENING)
        fade = (1 - (lengths / reaches) ** 2).clamp(min=0) ** 3
        halves = COULOMB / 2 * charges[0] * charges[1] / lengths * screened * fade
        return graph.sum_messages(halves[:, None], graph.edge_fade)
