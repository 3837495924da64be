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

TYPICAL_DEGREE = 12


@register("origami")
class Origami(Encoder):
    """Messages on a soft graph with angle summaries; pooled by mean and by maximum."""

    foldable = True
    default_graph = GraphSpec(cutoff=10.0, neighbors=24, soft=True, angles=6)
    default_recipe = {"epochs": 60, "learning_rate": 5e-3}

    def __init__(
        self,
        angles: int,
        width: PositiveInt = 128,
        depth: NonNegativeInt = 4,
        edge_width: PositiveInt = 128,
        message_layers: PositiveInt = 2,
        update_edges: bool = True,
        maxima: bool = True,
        bins: bool = True,
        context: bool = False,
        dropout: float = 0.0,
        gaussians: int = 24,
    ) -> None:
        super().__init__()
        self.maxima = maxima
        self.embedding = ElementDescriptors(width, _element_table(bins))
        self.atom_input = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.basis = GaussianBasis(-0.4, 2.2, gaussians, scale=1.5 * 2.6 / gaussians)
        self.edge_input = mlp(
            [gaussians + 2 + (angles and 1 + 2 * angles), edge_width, edge_width], nn.SiLU
        )
        self.blocks = nn.ModuleList(
            Block(width, edge_width, message_layers, update_edges, context) for _ in range(depth)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> Features:
        assert graph.edge_fade is not None
        fade, logarithm = graph.edge_fade[:, None], graph.edge_length.log()
        inputs = [self.basis(logarithm), 3 * (logarithm[:, None] - 1.2), fade]
        if graph.edge_angles is not None:
            inputs.append(4 * graph.edge_angles)
        edges = self.edge_input(torch.cat(inputs, dim=1))
        atoms = self.atom_input(self.embedding(graph.z))
        for block in self.blocks:
            atoms, edges = block(atoms, edges, graph)

        pooled = [graph.mean_atoms(atoms)]
        if self.maxima:
            bonds = graph.max_edges(edges.relu() * fade)
            pooled += [bonds]
        return Features(atoms, self.dropout(torch.cat(pooled, dim=1)))


class Block(nn.Module):
    def __init__(
        self, width: int, edge_width: int, layers: int, update_edges: bool, context: bool
    ) -> None:
        super().__init__()
        self.update_edges = update_edges
        self.norm = nn.LayerNorm(width)
        self.join = EdgeLinear(width, edge_width, edge_width)
        self.message = nn.Sequential(nn.SiLU(), *mlp([edge_width] * layers, nn.SiLU, last=True))
        self.context = context
        self.update = mlp([width * (1 + context) + edge_width, width, width], nn.SiLU)

    def forward(self, atoms: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        normed = self.norm(atoms)
        messages = self.message(self.join(normed, edges, graph.edge_index))
        parts = [normed, graph.sum_messages(messages, graph.edge_fade) / TYPICAL_DEGREE * 3]
        if self.context:
            parts.append(graph.mean_atoms(normed)[graph.batch])
        atoms = atoms + self.update(torch.cat(parts, dim=1))
        return atoms, edges + messages if self.update_edges else edges


def _element_table(bins: bool) -> np.ndarray:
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
    binary = binary_descriptors()
    return np.hstack(
        [
            numbers,
            oxidation_flags(),
            binary if bins else np.hstack([binary[:, :27], binary[:, 78:82]]),
        ]
    )
