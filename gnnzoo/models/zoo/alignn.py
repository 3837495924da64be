"""ALIGNN: Choudhary and DeCost, npj Comput. Mater. 7, 185 (2021)."""

from itertools import pairwise
from typing import NamedTuple

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn, tensor
from torch.nn.functional import silu

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import ElementDescriptors, GaussianBasis, WeightedBatchNorm, binary_descriptors


@register("alignn")
class ALIGNN(Encoder):
    """Edge-gated convolutions on the bonds and on their angles (Choudhary and DeCost 2021).

    Args:
        width: The features of atoms, bonds and angles (the paper's "hidden features", 256 there).
        depth: The layers that update angles and bonds on the line graph, as well as atoms
            ("ALIGNN layers", 4 there).
        plain_depth: The layers after those, on the atoms' graph alone ("GCN layers", 4 there).
        input_width: The hidden layer that embeds lengths and angles ("embedding features", 64).
    """

    foldable = True
    needs_pyg = False
    default_graph = GraphSpec(neighbors=12, both_ways=True, triplets=True)
    default_readout = Readout(depth=0)
    default_recipe = {"epochs": 60, "learning_rate": 1e-2}

    def __init__(
        self,
        width: PositiveInt = 32,
        depth: NonNegativeInt = 2,
        plain_depth: NonNegativeInt = 2,
        input_width: PositiveInt = 32,
    ) -> None:
        super().__init__()
        descriptors = ElementDescriptors(width, binary_descriptors())
        self.atom_input = Stack(descriptors, BatchNorm(width), nn.SiLU())
        self.bond_input = _embedding(GaussianBasis(0, 8, 80), [80, input_width, width])
        self.angle_input = _embedding(GaussianBasis(-1, 1, 40), [40, input_width, width])
        self.on_atoms = nn.ModuleList(EdgeGated(width) for _ in range(depth + plain_depth))
        self.on_bonds = nn.ModuleList(EdgeGated(width) for _ in range(depth))

    def forward(self, graph: BaseGraph) -> Tensor:
        triplets, counts = graph.triplet_index, graph.triplet_weight
        assert triplets is not None and counts is not None
        in_cell = graph.edge_cell_weight
        of_atoms = Weights(graph.atom_weight, in_cell, graph.edge_weight)
        of_bonds = Weights(in_cell, counts * in_cell[triplets[1]], counts)

        atoms = self.atom_input(graph.z, of_atoms.nodes)
        bonds = self.bond_input(graph.edge_length, of_bonds.nodes)
        angles = self.angle_input(graph.triplet_cosines(), of_bonds.edges)
        for index, layer in enumerate(self.on_atoms):
            atoms, bonds = layer(atoms, bonds, graph.edge_index, of_atoms)
            if index < len(self.on_bonds):
                bonds, angles = self.on_bonds[index](bonds, angles, triplets, of_bonds)
        return atoms


class Weights(NamedTuple):
    """How many each node or edge of a folded graph stands for."""

    nodes: Tensor  # in the whole cell
    edges: Tensor  # in the whole cell
    messages: Tensor  # edges into one node


class EdgeGated(nn.Module):
    """The edge-gated graph convolution. On the line graph, nodes are bonds and edges are angles."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own, self.sent, self.of_sender, self.of_receiver, self.of_edge = (
            nn.Linear(width, width) for _ in range(5)
        )
        self.node_norm, self.edge_norm = BatchNorm(width), BatchNorm(width)

    def forward(
        self, nodes: Tensor, edges: Tensor, index: Tensor, weights: Weights
    ) -> tuple[Tensor, Tensor]:
        senders, receivers = index
        joined = self.of_edge(edges) + self.of_sender(nodes).index_select(0, senders)
        joined += self.of_receiver(nodes).index_select(0, receivers)
        gates = joined.sigmoid() * weights.messages[:, None]
        total, gate_total = (
            x.new_zeros(nodes.shape).index_add_(0, receivers, x)
            for x in (gates * self.sent(nodes).index_select(0, senders), gates)
        )
        received = total / (gate_total + 1e-6)
        nodes = nodes + silu(self.node_norm(self.own(nodes) + received, weights.nodes))
        return nodes, edges + silu(self.edge_norm(joined, weights.edges))


class BatchNorm(WeightedBatchNorm):
    """A batch norm with `nn.BatchNorm1d`'s counter, which is unused but stands in model files."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("num_batches_tracked", tensor(0))


class Stack(nn.Sequential):
    """Layers in turn, of which the batch norms also get the rows' weights."""

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:  # type: ignore[override]
        for layer in self:
            x = layer(x, weights) if isinstance(layer, BatchNorm) else layer(x)
        return x


def _embedding(basis: GaussianBasis, widths: list[int]) -> Stack:
    layers = [(nn.Linear(a, b), BatchNorm(b), nn.SiLU()) for a, b in pairwise(widths)]
    return Stack(basis, *(module for layer in layers for module in layer))
