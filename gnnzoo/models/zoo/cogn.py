"""coGN: Ruff et al., Connectivity optimized nested graph networks for crystal structures, 2023."""

import math

import numpy as np
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, cat, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.elements import SYMBOLS, element_property
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import EdgeLinear, GaussianBasis, mlp, oxidation_flags, standardised

PROPERTIES = ("mass", "covalent_radius", "electronegativity", "ionization_energy")


@register("cogn")
class CoGN(Encoder):
    """Deep message functions on the 24 nearest neighbours (Ruff et al. 2023).

    Args:
        width: The hidden features of atoms and edges.
        depth: The number of graph network (GN) blocks.
        message_layers: The layers of each block's edge update function, phi_E.
    """

    foldable = True
    needs_pyg = False
    default_graph = GraphSpec(neighbors=24)
    default_readout = Readout(depth=0)
    default_recipe = {"epochs": 40, "learning_rate": 3e-3}
    table: Tensor

    def __init__(
        self, width: PositiveInt = 128, depth: NonNegativeInt = 5, message_layers: PositiveInt = 5
    ) -> None:
        super().__init__()
        table = np.hstack([standardised(*map(element_property, PROPERTIES)), oxidation_flags()])
        self.register_buffer("table", Tensor(table))
        self.embedding = nn.Embedding(len(SYMBOLS), width)
        self.atom_input = nn.Linear(width + table.shape[1], width)
        basis = GaussianBasis(0.25, 8.0, 32, scale=0.5 * math.sqrt(2))
        self.edge_input = nn.Sequential(basis, nn.Linear(32, width))
        self.blocks = nn.ModuleList(Block(width, message_layers) for _ in range(depth))
        nn.init.uniform_(self.embedding.weight, -0.05, 0.05)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, graph: BaseGraph) -> Tensor:
        atoms = self.atom_input(cat([self.embedding(graph.z), self.table[graph.z]], dim=1))
        edges = self.edge_input(graph.edge_length)
        for block in self.blocks:
            atoms = atoms + block(atoms, edges, graph)
        return atoms


class Block(nn.Module):
    """A graph network block: it returns the change to each atom, from the sum of its messages."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.join = EdgeLinear(width, width, width)
        self.message = nn.Sequential(nn.SiLU(), *mlp([width] * layers, nn.SiLU, last=True))
        self.update = mlp([width, width], nn.SiLU, last=True)

    def forward(self, atoms: Tensor, edges: Tensor, graph: BaseGraph) -> Tensor:
        messages = self.message(self.join(atoms, edges, graph.edge_index))
        return self.update(graph.sum_messages(messages))
