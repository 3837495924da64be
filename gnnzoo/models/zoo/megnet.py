"""MEGNet: Chen et al., Chem. Mater. 31, 3564 (2019), in the form entered in Matbench."""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor, cat, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.elements import SYMBOLS
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Features, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import GaussianBasis, ShiftedSoftplus, mlp
from gnnzoo.nn.reductions import maximum, weighted_mean

Triple = tuple[Tensor, ...]  # the features of atoms, edges and structures


@register("megnet")
class MEGNet(Encoder):
    """Updates of edges, atoms and a global state, pooled by Set2Set (Chen et al. 2019).

    Args:
        cutoff: Where the Gaussians end, from the graph.
        width: The attributes of a bond e, an atom v and the state u (`n2` in the authors' code).
            The wider layers (`n1`) have twice as many, and Set2Set (`n3`) half.
        depth: The number of MEGNet blocks (`nblocks`).
        gaussians: The Gaussians that expand a bond's length (`nfeat_edge`).
    """

    foldable = True
    needs_pyg = False
    default_graph = GraphSpec(cutoff=5.0)
    default_readout = Readout(depth=0)
    default_recipe = {"epochs": 80, "learning_rate": 6e-3}

    def __init__(
        self,
        cutoff: float,
        width: PositiveInt = 32,
        depth: PositiveInt = 3,
        gaussians: PositiveInt = 25,
    ) -> None:
        super().__init__()
        half = math.ceil(width / 2)
        self.embedding = nn.Embedding(len(SYMBOLS), 2 * width)
        nn.init.uniform_(self.embedding.weight, -0.05, 0.05)
        self.basis = GaussianBasis.overlapping(cutoff, gaussians)
        inputs = [(2 * width, gaussians, 1)] + [(width, width, width)] * (depth - 1)
        self.blocks = nn.ModuleList(Block(widths, width) for widths in inputs)
        self.atom_pool, self.edge_pool = Set2Set(width, half), Set2Set(width, half)
        self.output = mlp([4 * half + width, width, half], ShiftedSoftplus, last=True)

    def forward(self, graph: BaseGraph) -> Features:
        edges, edge_batch = self.basis(graph.edge_length), graph.batch[graph.receivers]
        features: Triple = (self.embedding(graph.z), edges, edges.new_zeros(graph.num_graphs, 1))
        for index, block in enumerate(self.blocks):
            prepared, changes = block(features, graph, edge_batch)
            features = tuple(map(torch.add, features if index else prepared, changes))
        atoms, edges, state = features
        of_atoms = self.atom_pool(atoms, graph.atom_weight, graph.batch, graph.num_graphs)
        of_edges = self.edge_pool(edges, graph.edge_cell_weight, edge_batch, graph.num_graphs)
        return Features(atoms, self.output(cat([of_atoms, of_edges, state], dim=1)))


class Block(nn.Module):
    """A MEGNet block: two dense layers, then updates of bonds, atoms and the state in turn."""

    def __init__(self, inputs: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.prepare = nn.ModuleList(
            mlp([size, 2 * width, width], ShiftedSoftplus, last=True) for size in inputs
        )
        self.edge, self.atom, self.state = (
            mlp([parts * width, 2 * width, width, width], ShiftedSoftplus) for parts in (4, 3, 3)
        )

    def forward(
        self, features: Triple, graph: BaseGraph, edge_batch: Tensor
    ) -> tuple[Triple, Triple]:
        atoms, edges, state = prepared = tuple(
            f(x) for f, x in zip(self.prepare, features, strict=True)
        )
        ends = [atoms.index_select(0, end) for end in graph.edge_index]
        edges = self.edge(cat([*ends, edges, state.index_select(0, edge_batch)], dim=1))
        atoms = self.atom(cat([graph.mean_messages(edges), atoms, state[graph.batch]], dim=1))
        state = self.state(cat([graph.mean_edges(edges), graph.mean_atoms(atoms), state], dim=1))
        return prepared, (atoms, edges, state)


class Set2Set(nn.Module):
    """Three rounds of attention over rows that each stand for several. -> [structures, 2 width]"""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.linear, self.lstm = nn.Linear(inputs, width), nn.LSTMCell(2 * width, width)

    def forward(self, x: Tensor, weights: Tensor, batch: Tensor, size: int) -> Tensor:
        x = self.linear(x)
        pooled, memory = x.new_zeros(size, 2 * x.shape[1]), None
        for _ in range(3):
            memory = self.lstm(pooled, memory)
            scores = (x * memory[0].index_select(0, batch)).sum(dim=1)
            # A softmax, shifted by each structure's highest score so that it cannot overflow.
            attention = weights * (scores - maximum(scores.detach(), batch, size)[batch]).exp()
            pooled = cat([memory[0], weighted_mean(x, attention, batch, size)], dim=1)
        return pooled
