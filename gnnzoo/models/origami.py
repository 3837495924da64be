"""Origami, gnnzoo's own network: it folds, sees angles, and is continuous in the positions."""

import numpy as np
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, cat, nn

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

GAUSSIANS = 24
MESSAGE_SCALE = 4  # keeps the sum over about 24 edges near the size of the other inputs


@register("origami")
class Origami(Encoder):
    """Messages on a soft graph with summaries of angles; the default."""

    foldable = smooth = True
    default_graph = GraphSpec(cutoff=10.0, neighbors=24, soft=True, angles=6)
    default_recipe = {"epochs": None, "learning_rate": 7e-3}

    def __init__(
        self,
        angles: int,
        width: PositiveInt = 64,
        depth: NonNegativeInt = 4,
        edge_width: PositiveInt = 64,
    ) -> None:
        super().__init__()
        descriptors = ElementDescriptors(width, _element_table())
        self.atom_input = nn.Sequential(descriptors, nn.SiLU(), nn.Linear(width, width))
        # On the logarithm of the length, from 0.7 to 9 A: short bonds need the finer grid.
        self.basis = GaussianBasis(-0.4, 2.2, GAUSSIANS, scale=0.1625)
        inputs = GAUSSIANS + 2 + (1 + 2 * angles if angles else 0)
        self.edge_input = mlp([inputs, edge_width, edge_width], nn.SiLU)
        self.blocks = nn.ModuleList(Block(width, edge_width) for _ in range(depth))

    def forward(self, graph: Graph) -> Features:
        assert graph.edge_fade is not None
        fade, logarithm = graph.edge_fade[:, None], graph.edge_length.log()
        # The factors give each input a spread near 1.
        inputs = [self.basis(logarithm), 3 * (logarithm[:, None] - 1.2), fade]
        if graph.edge_angles is not None:
            inputs.append(4 * graph.edge_angles)
        atoms, edges = self.atom_input(graph.z), self.edge_input(cat(inputs, dim=1))
        for block in self.blocks:
            atoms, edges = block(atoms, edges, graph)
        # Some properties, like the highest phonon, belong to one bond and not to the average.
        pooled = [graph.mean_atoms(atoms), graph.max_edges(edges.relu() * fade)]
        return Features(atoms, cat(pooled, dim=1))


class Block(nn.Module):
    """Edges learn from their ends; atoms from their edges, and from the structure's mean atom."""

    def __init__(self, width: int, edge_width: int) -> None:
        super().__init__()
        self.atom_norm, self.edge_norm = nn.LayerNorm(width), nn.LayerNorm(edge_width)
        self.join = EdgeLinear(width, edge_width, edge_width)
        self.message = nn.Sequential(nn.SiLU(), nn.Linear(edge_width, edge_width), nn.SiLU())
        self.update = mlp([2 * width + edge_width, width, width], nn.SiLU)

    def forward(self, atoms: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        normed = self.atom_norm(atoms)
        messages = self.message(self.join(normed, self.edge_norm(edges), graph.edge_index))
        received = graph.sum_messages(messages, graph.edge_fade) / MESSAGE_SCALE
        context = graph.mean_atoms(normed).index_select(0, graph.batch)
        return atoms + self.update(cat([normed, received, context], dim=1)), edges + messages


def _element_table() -> np.ndarray:
    """Properties only, with no vector of an element's own, so rare elements borrow from others."""
    counts = ("group", "period", "valence_electrons")
    plain = ("electronegativity", "covalent_radius", "electron_affinity")
    wide = ("mass", "ionization_energy", "molar_volume")
    numbers = standardised(
        *map(element_property, counts + plain),
        *(np.log(element_property(name)) for name in wide),
        element_property("mass") ** -0.5,  # as a vibration's frequency goes
    )
    return np.hstack([numbers, oxidation_flags(), binary_descriptors()])
