"""SchNet: Schuett et al., J. Chem. Phys. 148, 241722 (2018), in the form entered in Matbench."""

import math

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.elements import SYMBOLS
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import GaussianBasis, ShiftedSoftplus, cosine_envelope, keep_variance, mlp


@register("schnet")
class SchNet(Encoder):
    """Continuous-filter convolutions (Schuett et al. 2018).

    Args:
        cutoff: Where the Gaussians end, from the graph.
        width: The features of an atom and of a filter (the paper's F).
        depth: The number of interaction blocks (T).
        gaussians: The radial basis functions that feed the filter-generating network.
        envelope: Whether filters fade to zero at the cutoff, by a cosine. Forces need that.
    """

    foldable = True
    needs_pyg = False
    default_graph = GraphSpec(cutoff=5.0)
    # A linear map of the mean is the mean of the paper's per-atom outputs.
    default_readout = Readout(depth=0)
    default_recipe = {"epochs": 60, "learning_rate": 6e-3}
    potential_settings = {"model.envelope": True}

    def __init__(
        self,
        cutoff: float,
        width: PositiveInt = 128,
        depth: NonNegativeInt = 4,
        gaussians: PositiveInt = 25,
        envelope: bool = False,
    ) -> None:
        super().__init__()
        self.cutoff, self.smooth = cutoff, envelope
        half = math.ceil(width / 2)
        table = nn.Embedding(len(SYMBOLS), half)
        self.embedding = nn.Sequential(table, nn.Linear(half, width))
        nn.init.uniform_(table.weight, -0.05, 0.05)
        self.basis = GaussianBasis.overlapping(cutoff, gaussians)
        self.interactions = nn.ModuleList(Interaction(width, gaussians) for _ in range(depth))
        self.atomwise = mlp([width, width, half], ShiftedSoftplus, last=True)
        if envelope:  # from the usual start its forces are near zero, and slow to grow
            keep_variance(self)
            nn.init.normal_(table.weight)

    def forward(self, graph: BaseGraph) -> Tensor:
        atoms, edges = self.embedding(graph.z), self.basis(graph.edge_length)
        fade = cosine_envelope(graph.edge_length, self.cutoff) if self.smooth else None
        for interaction in self.interactions:
            atoms = atoms + interaction(atoms, edges, fade, graph)
        return self.atomwise(atoms)


class Interaction(nn.Module):
    """An interaction block: a continuous-filter convolution between atom-wise layers."""

    def __init__(self, width: int, edge_width: int) -> None:
        super().__init__()
        self.filter = mlp([edge_width, width, width], ShiftedSoftplus)
        self.before = nn.Linear(width, width, bias=False)
        self.after = mlp([width, width, width], ShiftedSoftplus)

    def forward(
        self, atoms: Tensor, edges: Tensor, fade: Tensor | None, graph: BaseGraph
    ) -> Tensor:
        sent = self.before(atoms).index_select(0, graph.senders)
        return self.after(graph.sum_messages(sent * self.filter(edges), fade))
