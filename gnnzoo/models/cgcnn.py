"""CGCNN: Xie and Grossman, Phys. Rev. Lett. 120, 145301 (2018)."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Graph, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import (
    EdgeLinear,
    ElementDescriptors,
    ElementEmbedding,
    GaussianBasis,
    WeightedBatchNorm,
)


@register("cgcnn")
class CGCNN(Encoder):
    """Gated convolutions over Gaussians of the bond length (Xie and Grossman 2018)."""

    foldable = True
    default_graph = GraphSpec(cutoff=8.0, neighbors=12)
    default_readout = Readout(activation="softplus")
    default_recipe = {"epochs": 60, "batch_size": 64, "learning_rate": 1e-2}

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
            else ElementDescriptors(width, descriptors)
        )
        self.basis = GaussianBasis(0, cutoff, gaussians)
        self.convolutions = nn.ModuleList(Convolution(width, gaussians) for _ in range(depth))

    def forward(self, graph: Graph) -> Tensor:
        atoms, edges = self.embedding(graph.z), self.basis(graph.edge_length)
        for convolution in self.convolutions:
            atoms = convolution(atoms, edges, graph)
        return atoms


class Convolution(nn.Module):
    def __init__(self, width: int, edge_width: int) -> None:
        super().__init__()
        self.linear = EdgeLinear(width, edge_width, 2 * width)
        self.edge_norm = WeightedBatchNorm(2 * width)
        self.atom_norm = WeightedBatchNorm(width)

    def forward(self, atoms: Tensor, edges: Tensor, graph: Graph) -> Tensor:
        joined = self.linear(atoms, edges, graph.edge_index)
        gate, core = self.edge_norm(joined, graph.edge_cell_weight).chunk(2, dim=1)
        received = graph.sum_messages(gate.sigmoid() * softplus(core))
        return softplus(atoms + self.atom_norm(received, graph.atom_weight))
