"""CGCNN: Xie and Grossman, Phys. Rev. Lett. 120, 145301 (2018)."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import (
    ElementDescriptors,
    ElementEmbedding,
    GatedConvolution,
    GaussianBasis,
    binary_descriptors,
)


@register("cgcnn")
class CGCNN(Encoder):
    """Gated convolutions over Gaussians of the bond length (Xie and Grossman 2018)."""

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
