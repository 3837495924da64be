"""CartNet: Sole et al., Digital Discovery (2025), in its invariant form, which reads no vectors."""

import math

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import silu

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.elements import SYMBOLS
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import EdgeLinear, GaussianBasis, WeightedBatchNorm, cosine_envelope, mlp


@register("cartnet")
class CartNet(Encoder):
    """Gated messages with batch norm, in the invariant form (Sole et al. 2025).

    Args:
        cutoff: Where the radial basis and the gates fade to zero, from the graph.
        width: The features of atoms and edges (the authors' `dim_in`, 256 there).
        depth: The number of layers (`num_layers`).
        gaussians: The exponential-normal functions of an edge's length (`dim_rbf`).
    """

    foldable = True
    needs_pyg = False
    default_graph = GraphSpec(cutoff=5.0)
    # A linear map of the mean is the mean of the paper's per-atom outputs.
    default_readout = Readout(depth=0)
    default_recipe = {"epochs": 100, "learning_rate": 6e-3}

    def __init__(
        self,
        cutoff: float,
        width: PositiveInt = 64,
        depth: NonNegativeInt = 4,
        gaussians: PositiveInt = 64,
    ) -> None:
        super().__init__()
        self.cutoff = cutoff
        self.embedding = nn.Embedding(len(SYMBOLS), 2 * width)
        nn.init.xavier_uniform_(self.embedding.weight)
        self.atom_input = nn.Sequential(nn.SiLU(), nn.Linear(2 * width, width), nn.SiLU())
        start = math.exp(-cutoff)
        self.basis = GaussianBasis(start, 1, gaussians, scale=2 * (1 - start) / gaussians)
        self.edge_input = mlp([gaussians, 2 * width, width], nn.SiLU, last=True)
        self.layers = nn.ModuleList(Layer(width) for _ in range(depth))
        self.atomwise = mlp([width, math.ceil(width / 2)], nn.SiLU, last=True)

    def forward(self, graph: BaseGraph) -> Tensor:
        fade = cosine_envelope(graph.edge_length, self.cutoff)[:, None]
        # PhysNet's exponential-normal basis: Gaussians of a length's negative exponential.
        basis = self.basis((graph.edge_length * (-5 / self.cutoff)).exp())
        atoms, edges = self.atom_input(self.embedding(graph.z)), self.edge_input(basis * fade)
        for layer in self.layers:
            atoms, edges = layer(atoms, edges, fade, graph)
        return self.atomwise(atoms)


class Layer(nn.Module):
    """Each atom gains the sum of its gated messages, and each edge gains its gate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.join = EdgeLinear(width, width, 2 * width)  # the first layers of both MLPs
        self.gate, self.message = nn.Linear(width, width), nn.Linear(width, width)
        self.gate_norm, self.atom_norm = WeightedBatchNorm(width), WeightedBatchNorm(width)

    def forward(
        self, atoms: Tensor, edges: Tensor, fade: Tensor, graph: BaseGraph
    ) -> tuple[Tensor, Tensor]:
        for_gate, for_message = silu(self.join(atoms, edges, graph.edge_index)).chunk(2, dim=1)
        gates = self.gate_norm(self.gate(for_gate), graph.edge_cell_weight).sigmoid() * fade
        received = graph.sum_messages(gates * self.message(for_message))
        return atoms + silu(self.atom_norm(received, graph.atom_weight)), edges + gates
