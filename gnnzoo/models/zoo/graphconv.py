"""The distance-weighted network of the CaMML course (T. Jamin and A. Ismail)."""

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import silu

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import ElementEmbedding


@register("graphconv")
class GraphConvNet(Encoder):
    """PyG's GraphConv with edges weighted by 1 - length / cutoff (the CaMML course).

    Args:
        cutoff: The length at which an edge's weight is zero, from the graph.
        width: The features of an atom (each layer's `in_channels` and `out_channels`).
        depth: The number of GraphConv layers.
        activate: Whether a SiLU follows each layer. The course's network has none.
    """

    foldable = True
    needs_pyg = False
    default_graph = GraphSpec(cutoff=4.0)
    default_readout = Readout(activation="softplus")
    default_recipe = {"epochs": 100, "learning_rate": 1e-2}

    def __init__(
        self,
        cutoff: float,
        width: PositiveInt = 64,
        depth: NonNegativeInt = 3,
        activate: bool = True,
    ) -> None:
        from torch_geometric.nn import GraphConv  # slow to import, and `gnnzoo list` builds nothing

        super().__init__()
        self.cutoff, self.activate = cutoff, activate
        self.embedding = ElementEmbedding(width)
        self.convolutions = nn.ModuleList(GraphConv(width, width) for _ in range(depth))

    def forward(self, graph: BaseGraph) -> Tensor:
        # PyG's mean would count a folded edge once, so the mean is a sum of shares.
        degrees = graph.sum_messages(graph.edge_length.new_ones(len(graph.senders)))
        shares = graph.edge_weight / degrees[graph.receivers]
        strengths = shares * (1 - graph.edge_length / self.cutoff)
        atoms = self.embedding(graph.z)
        for convolution in self.convolutions:
            atoms = convolution(atoms, graph.edge_index, strengths)
            if self.activate:
                atoms = silu(atoms)
        return atoms
