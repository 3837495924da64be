"""Origami, gnnzoo's own network: it folds, sees angles, and is continuous in the positions."""

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from gnnzoo.elements import element_property
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Features, Graph
from gnnzoo.models.registry import register
from gnnzoo.nn import (
    EdgeLinear,
    ElementDescriptors,
    GaussianBasis,
    binary_descriptors,
    mlp,
    oxidation_flags,
    standardised,
)


@register("origami")
class Origami(Encoder):
    """Messages on a soft graph with angle summaries; pooled by mean and by maximum."""

    foldable = smooth = True
    default_graph = GraphSpec(cutoff=10.0, neighbors=24, soft=True, angles=6)
    default_recipe = {"epochs": 60, "learning_rate": 1e-2}

    def __init__(
        self,
        angles: int,
        width: PositiveInt = 64,
        depth: NonNegativeInt = 4,
        edge_width: PositiveInt = 64,
        hidden: int = 1,
        maxima: bool = True,
        context: bool = True,
        dropout: float = 0.0,
        gaussians: int = 24,
        gate: bool = False,
        zero: bool = False,
        linear_out: bool = False,
        edge_norm: bool = False,
        degree: float = 4,
        drop_in: float = 0.0,
        drop_atoms: float = 0.0,
    ) -> None:
        super().__init__()
        self.maxima = maxima
        self.drop_in, self.drop_atoms = drop_in, drop_atoms
        self.embedding = ElementDescriptors(width, _element_table())
        self.atom_input = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.basis = GaussianBasis(-0.4, 2.2, gaussians, scale=1.5 * 2.6 / gaussians)
        self.edge_input = mlp(
            [gaussians + 2 + (angles and 1 + 2 * angles), edge_width, edge_width], nn.SiLU
        )
        self.blocks = nn.ModuleList(
            Block(width, edge_width, hidden, context, gate, zero, linear_out, edge_norm, degree)
            for _ in range(depth)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> Features:
        assert graph.edge_fade is not None
        fade, logarithm = graph.edge_fade[:, None], graph.edge_length.log()
        inputs = [self.basis(logarithm), 3 * (logarithm[:, None] - 1.2), fade]
        if graph.edge_angles is not None:
            inputs.append(4 * graph.edge_angles)
        edges = self.edge_input(torch.cat(inputs, dim=1))
        table = self.embedding.table[graph.z]
        if self.drop_in and self.training:
            keep = nn.functional.dropout(table.new_ones(graph.num_graphs, table.shape[1]), self.drop_in)
            table = table * keep[graph.batch]
        atoms = self.atom_input(nn.functional.linear(table, self.embedding.weight, self.embedding.bias))
        for block in self.blocks:
            keep = nn.functional.dropout(atoms.new_ones(graph.num_graphs, atoms.shape[1]), self.drop_atoms, self.training)[graph.batch]
            atoms, edges = block(atoms, edges, graph, keep)

        pooled = [graph.mean_atoms(atoms)]
        if self.maxima:
            pooled += [graph.max_edges(edges.relu() * fade)]
        return Features(atoms, self.dropout(torch.cat(pooled, dim=1)))


class Block(nn.Module):
    def __init__(
        self, width, edge_width, hidden, context, gate, zero, linear_out, edge_norm, degree
    ) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.edge_norm = nn.LayerNorm(edge_width) if edge_norm else nn.Identity()
        self.join = EdgeLinear(width, edge_width, edge_width)
        self.message = nn.Sequential(
            nn.SiLU(), *mlp([edge_width] * 2, nn.SiLU, last=not linear_out)
        )
        self.context, self.degree = context, degree
        self.gate = nn.Linear(width, edge_width) if gate else None
        self.update = mlp([width * (1 + context) + edge_width, hidden * width, width], nn.SiLU)
        if zero:
            nn.init.zeros_(self.update[-1].weight)

    def forward(self, atoms: Tensor, edges: Tensor, graph: Graph, keep) -> tuple[Tensor, Tensor]:
        normed = self.norm(atoms) * keep
        messages = self.message(self.join(normed, self.edge_norm(edges), graph.edge_index))
        sent = (
            messages * self.gate(normed).index_select(0, graph.senders) if self.gate else messages
        )
        parts = [normed, graph.sum_messages(sent, graph.edge_fade) / self.degree]
        if self.context:
            parts.append(graph.mean_atoms(normed)[graph.batch])
        return atoms + self.update(torch.cat(parts, dim=1)), edges + messages


def _element_table() -> np.ndarray:
    plain = (
        "group",
        "period",
        "valence_electrons",
        "electronegativity",
        "covalent_radius",
        "electron_affinity",
    )
    wide = ("mass", "ionization_energy", "molar_volume")
    numbers = standardised(
        *map(element_property, plain),
        *(np.log(element_property(name)) for name in wide),
        element_property("mass") ** -0.5,
    )
    return np.hstack([numbers, oxidation_flags(), binary_descriptors()])
