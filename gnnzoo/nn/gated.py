"""The gated convolution of CGCNN."""

import torch
from torch import Tensor, distributed, nn
from torch.nn.functional import softplus

from gnnzoo.nn.layers import EdgeLinear, edge_linear
from gnnzoo.nn.norm import WeightedBatchNorm
from gnnzoo.nn.reductions import weighted_sum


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
            from gnnzoo.nn.gated_fused import fused  # Numba, which predicting need not import

            return fused(self, atoms, edges, index, atom_weight, edge_weight)
        return self.plain(atoms, edges, index, atom_weight, edge_weight)

    def plain(
        self, atoms: Tensor, edges: Tensor, index: Tensor, atom_weight: Tensor, edge_weight: Tensor
    ) -> Tensor:
        """The definition, which the fused kernels must equal."""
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
