"""Origami, gnnzoo's own network: it folds, sees angles, and is continuous in the positions."""

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, cat, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Features
from gnnzoo.models.registry import register
from gnnzoo.nn import EdgeLinear, ElementDescriptors, GaussianBasis, element_vectors, mlp

GAUSSIANS = 24
MESSAGE_SCALE = 4  # keeps the sum over about 24 edges near the size of the other inputs


@register("origami")
class Origami(Encoder):
    """Gated messages on a soft graph, with learned angles; the default.

    Args:
        angles: The orders in each edge's summary of its angles, from the graph.
        width: The features of an atom.
        depth: The number of blocks.
        edge_width: The features of an edge.
        gate: Whether an edge's geometry scales its message in every block.
        edge_sum: Whether the structure's features include the sum over an atom's edges.
        harmonics: The degrees of each atom's moments, from the graph; 0 for none.
    """

    foldable = smooth = True
    needs_pyg = False
    default_graph = GraphSpec(cutoff=10.0, neighbors=24, soft=True, angles=6, harmonics=4)
    default_recipe = {"epochs": None, "members": None, "learning_rate": 6e-3}
    potential_settings = {"train.epochs": 60, "train.members": 1}
    large_set_settings = {
        "model.width": 160,
        "model.depth": 4,
        "train.epochs": 20,
        "train.batch_size": 64,
        "train.learning_rate": 4e-3,
        "train.weight_decay": 0.05,
        "train.thin": True,
    }

    def __init__(
        self,
        angles: int,
        width: PositiveInt = 96,
        depth: NonNegativeInt = 3,
        edge_width: PositiveInt = 64,
        gate: bool = True,
        edge_sum: bool = True,
        harmonics: int = 0,
    ) -> None:
        super().__init__()
        self.edge_sum = edge_sum
        descriptors = ElementDescriptors(width, element_vectors("descriptors"))
        self.atom_input = nn.Sequential(descriptors, nn.SiLU(), nn.Linear(width, width))
        # On the logarithm of the length, from 0.7 to 9 A: short bonds need the finer grid.
        self.basis = GaussianBasis(-0.4, 2.2, GAUSSIANS, scale=0.1625)
        inputs = GAUSSIANS + 2 + (1 + 2 * angles if angles else 0)
        self.edge_input = mlp([inputs, edge_width, edge_width], nn.SiLU)
        self.blocks = nn.ModuleList(
            Block(width, edge_width, gate, moments=harmonics > 0) for _ in range(depth)
        )

    def forward(self, graph: BaseGraph) -> Features:
        assert graph.edge_fade is not None
        fade, logarithm = graph.edge_fade[:, None], graph.edge_length.log()
        # The factors give each input a spread near 1.
        inputs = [self.basis(logarithm), 3 * (logarithm[:, None] - 1.2), fade]
        if graph.edge_angles is not None:
            inputs.append(4 * graph.edge_angles)
        atoms = self.atom_input(graph.z)
        edges = geometry = self.edge_input(cat(inputs, dim=1))
        for block in self.blocks:
            atoms, edges = block(atoms, edges, geometry, graph)
        # Some properties, like the highest phonon, belong to one bond and not to the average.
        pooled = [graph.mean_atoms(atoms), graph.max_edges(edges * fade).relu()]
        if self.edge_sum:  # and others, like an energy, add up over bonds
            sums = graph.sum_messages(edges, graph.edge_fade)
            pooled.append(graph.mean_atoms(sums) / MESSAGE_SCALE**2)
        return Features(atoms, cat(pooled, dim=1))


class Block(nn.Module):
    """Edges learn from their ends; atoms from their edges, and from the structure's mean atom."""

    def __init__(self, width: int, edge_width: int, gate: bool, moments: bool) -> None:
        super().__init__()
        self.moments = moments
        self.atom_norm, self.edge_norm = nn.LayerNorm(width), nn.LayerNorm(edge_width)
        self.join = EdgeLinear(width, edge_width, edge_width)
        self.message = nn.Sequential(nn.SiLU(), nn.Linear(edge_width, edge_width), nn.SiLU())
        self.update = mlp([2 * width + (1 + moments) * edge_width, width, width], nn.SiLU)
        self.gate = nn.Linear(edge_width, edge_width) if gate else None

    def forward(
        self, atoms: Tensor, edges: Tensor, geometry: Tensor, graph: BaseGraph
    ) -> tuple[Tensor, Tensor]:
        normed = self.atom_norm(atoms)
        hidden = self.message[0](self.join(normed, self.edge_norm(edges), graph.edge_index))
        messages = self.message[1:](hidden)
        if self.gate:
            messages = messages * self.gate(geometry)
        received = graph.sum_messages(messages, graph.edge_fade) / MESSAGE_SCALE
        inputs = [normed, received, graph.mean_atoms(normed).index_select(0, graph.batch)]
        if self.moments:
            # The offset keeps the root smooth at a symmetric site, where most moments vanish.
            inputs.append((graph.moment_norms(hidden) / MESSAGE_SCALE**2 + 0.1).sqrt())
        return atoms + self.update(cat(inputs, dim=1)), edges + messages
