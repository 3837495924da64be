"""CGCNN: Xie and Grossman, Phys. Rev. Lett. 120, 145301 (2018).

This file is the whole definition. `fused` and `kernels` only make training on a CPU faster.
"""

from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, distributed, nn
from torch.nn.functional import softplus

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import (
    EdgeLinear,
    ElementDescriptors,
    ElementEmbedding,
    GaussianBasis,
    WeightedBatchNorm,
    binary_descriptors,
)
from gnnzoo.nn.layers import edge_linear
from gnnzoo.nn.reductions import weighted_sum


@register("cgcnn")
class CGCNN(Encoder):
    """Gated convolutions over Gaussians of the bond length (Xie and Grossman 2018).

    Args:
        cutoff: Where the Gaussians end, from the graph (`radius` in the authors' code).
        width: The length of an atom's feature vector v (`atom_fea_len`).
        depth: The number of convolutional layers (`n_conv`).
        gaussians: The length of a bond's feature vector u (`nbr_fea_len`).
        atom_input: "descriptors" for the paper's binned properties of the element, or "one_hot".
        descriptors: How many of those bins an atom has (`orig_atom_fea_len`).
    """

    foldable = True
    needs_pyg = False
    default_graph = GraphSpec(cutoff=8.0, neighbors=12)
    default_readout = Readout(activation="softplus")
    default_recipe = {"epochs": 60, "learning_rate": 5e-3}

    def __init__(
        self,
        cutoff: float,
        width: PositiveInt = 64,
        depth: NonNegativeInt = 3,
        gaussians: PositiveInt = 41,
        atom_input: Literal["descriptors", "one_hot"] = "descriptors",
        descriptors: PositiveInt = 92,
    ) -> None:
        super().__init__()
        self.embedding = (
            ElementEmbedding(width)
            if atom_input == "one_hot"
            else ElementDescriptors(width, binary_descriptors(descriptors))
        )
        self.basis = GaussianBasis(0, cutoff, gaussians)
        self.convolutions = nn.ModuleList(GatedConvolution(width, gaussians) for _ in range(depth))

    def forward(self, graph: BaseGraph) -> Tensor:
        atoms, edges = self.embedding(graph.z), self.basis(graph.edge_length)
        for convolution in self.convolutions:
            atoms = convolution(
                atoms, edges, graph.edge_index, graph.atom_weight, graph.edge_weight
            )
        return atoms


class GatedConvolution(nn.Module):
    """Each edge sends sigmoid(gate) * softplus(core), both from [receiver, sender, edge]."""

    def __init__(self, width: int, edge_width: int) -> None:
        super().__init__()
        self.linear = EdgeLinear(width, edge_width, 2 * width)
        self.edge_norm = WeightedBatchNorm(2 * width)
        self.atom_norm = WeightedBatchNorm(width)

    def forward(
        self, atoms: Tensor, edges: Tensor, index: Tensor, atom_weight: Tensor, edge_weight: Tensor
    ) -> Tensor:
        """[atoms, width], [edges, edge_width], [2, edges], [atoms], [edges] -> [atoms, width]"""
        if self._can_fuse(atoms):
            from gnnzoo.models.zoo.cgcnn.fused import fused  # predicting need not import Numba

            return fused(self, atoms, edges, index, atom_weight, edge_weight)
        return self.plain(atoms, edges, index, atom_weight, edge_weight)

    def plain(
        self, atoms: Tensor, edges: Tensor, index: Tensor, atom_weight: Tensor, edge_weight: Tensor
    ) -> Tensor:
        """Return the convolution in plain torch. The fused kernels must equal this."""
        receivers = index[1]
        if self.edge_norm.training:
            joined = self.linear(atoms, edges, index)
            gate, core = self.edge_norm(joined, edge_weight * atom_weight[receivers]).chunk(2, 1)
        else:  # the norm is then part of the linear map, and each half stays in the cache
            weight, bias = self.edge_norm.after(self.linear.weight, self.linear.bias)
            halves = zip(weight.chunk(2), bias.chunk(2), strict=True)
            gate, core = (edge_linear(atoms, edges, index, *half) for half in halves)
        received = weighted_sum(gate.sigmoid() * softplus(core), edge_weight, receivers, len(atoms))
        return softplus(atoms + self.atom_norm(received, atom_weight))

    def _can_fuse(self, atoms: Tensor) -> bool:
        return (
            self.edge_norm.training
            and self.atom_norm.training
            and atoms.is_cpu
            and atoms.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and not (distributed.is_available() and distributed.is_initialized())
        )
