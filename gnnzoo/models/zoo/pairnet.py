"""The pair network of the 14th place in CHAMPS (Kaggle, 2019), made independent of rotation.

In place of that entry's bond vectors and single dihedral, every path of two or three bonds
gives its lengths and angles, and the paths between two atoms are summed.
"""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, cat, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.bonds import BOND_STEPS, FARTHEST
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Features, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import EdgeLinear, ElementEmbedding, GaussianBasis, keep_variance, mlp

GAUSSIANS = 24
MESSAGE_SCALE = 4
AUXILIARY = ("mulliken_charge", "shielding_low", "shielding_middle", "shielding_high", "shift")


@register("pairnet")
class PairNet(Encoder):
    """All pairs of a molecule, with bonds, angles and dihedrals; the default for pair targets.

    Args:
        width: The features of an atom.
        depth: The number of convolutions. Auxiliary targets are predicted after half of them.
        edge_width: The features of a pair of atoms.
    """

    needs_pyg = False
    default_graph = GraphSpec(vectors=True, bonds=True)
    default_readout = Readout(width=128, depth=4)
    default_recipe = {"epochs": 16, "batch_size": 16, "learning_rate": 4e-3, "weight_decay": 0.05}

    def __init__(
        self, width: PositiveInt = 96, depth: NonNegativeInt = 6, edge_width: PositiveInt = 32
    ) -> None:
        super().__init__()
        self.embedding = ElementEmbedding(width)
        self.atom_input = mlp([width] * 4, nn.SiLU)
        self.apart = nn.Embedding(FARTHEST + 1, edge_width)
        self.basis = GaussianBasis(-0.1, 1.9, GAUSSIANS)  # on the logarithm, from 0.9 to 6.7 A
        self.pair_join = EdgeLinear(width, GAUSSIANS + 7, edge_width)
        self.first_paths = Paths(width, edge_width)
        self.pair_input = nn.Sequential(nn.SiLU(), mlp([edge_width] * 4, nn.SiLU))
        self.convolutions = nn.ModuleList(Convolution(width, edge_width) for _ in range(depth))
        self.midway = nn.Sequential(
            nn.LayerNorm(width), mlp([width, width, len(AUXILIARY)], nn.SiLU)
        )
        self.onward = nn.Linear(len(AUXILIARY), width)
        self.norm = nn.LayerNorm(width)
        self.last_paths = Paths(width, edge_width)
        keep_variance(self)
        nn.init.normal_(self.embedding.weight)

    def forward(self, graph: BaseGraph) -> Features:
        assert graph.edge_bond is not None
        atoms, lengths = self.embedding(graph.z), graph.edge_length
        powers = [(1.2 / lengths[:, None]) ** power for power in range(1, 5)]
        inputs = cat([self.basis(lengths.log()), *powers, graph.edge_bond[:, 1:] / BOND_STEPS], 1)
        pairs = self.pair_join(atoms, inputs, graph.edge_index)
        pairs = pairs + self.apart(graph.edge_bond[:, 0].long())
        shapes = path_shapes(graph)
        pairs = self.first_paths(atoms, pairs, shapes, graph)
        pairs = pairs + self.pair_input(pairs)
        atoms = atoms + self.atom_input(atoms)

        half = len(self.convolutions) // 2
        for convolution in self.convolutions[:half]:
            atoms = convolution(atoms, pairs, graph)
        guesses = self.midway(atoms)
        atoms = atoms + self.onward(guesses)
        for convolution in self.convolutions[half:]:
            atoms = convolution(atoms, pairs, graph)
        atoms = self.norm(atoms)
        auxiliary = dict(zip(AUXILIARY, guesses.unbind(dim=1), strict=True))
        return Features(atoms, None, self.last_paths(atoms, pairs, shapes, graph), auxiliary)


class Convolution(nn.Module):
    """Atoms learn from all others through their pairs, which stay as they are."""

    def __init__(self, width: int, edge_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.join = EdgeLinear(width, edge_width, edge_width)
        self.filter = nn.Linear(edge_width, edge_width)
        self.update = mlp([width + edge_width, 2 * width, width], nn.SiLU)

    def forward(self, atoms: Tensor, pairs: Tensor, graph: BaseGraph) -> Tensor:
        normed = self.norm(atoms)
        messages = nn.functional.silu(self.join(normed, pairs, graph.edge_index))
        # Far atoms are many, and would drown the bonded ones in a large molecule.
        nearness = 1 / (1 + (graph.edge_length / 2.5) ** 4)
        received = graph.sum_messages(messages * self.filter(pairs), nearness) / MESSAGE_SCALE
        return atoms + self.update(cat([normed, received], dim=1))


class Paths(nn.Module):
    """Each path reads its shape, bonds and atoms, and adds to its ends' pair and to its bonds."""

    def __init__(self, width: int, edge_width: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(width, edge_width)
        self.by_length = nn.ModuleList(
            mlp([shape + 2 * edges * edge_width, width, width, edges * edge_width], nn.SiLU)
            for edges, shape in ((3, 4), (4, 8))
        )

    def forward(
        self, atoms: Tensor, pairs: Tensor, shapes: list[Tensor], graph: BaseGraph
    ) -> Tensor:
        atoms, updated = self.narrow(atoms), pairs
        indices = (graph.angle_index, graph.dihedral_index)
        for layers, index, shape in zip(self.by_length, indices, shapes, strict=True):
            assert index is not None
            along = cat([graph.receivers[index[:1]], graph.senders[index[1:]]])
            edges = index.T.flatten()
            inputs = cat(
                [pairs.index_select(0, edges), atoms.index_select(0, along.T.flatten())], 1
            )
            outputs = layers(cat([shape, inputs.view(-1, len(index) * inputs.shape[1])], dim=1))
            updated = updated.index_add(0, edges, outputs.view(-1, pairs.shape[1]).to(pairs.dtype))
        return updated


def path_shapes(graph: BaseGraph) -> list[Tensor]:
    """Return the angles of each path of two bonds [paths, 4], and of three [paths, 8]."""
    assert graph.edge_vector is not None
    assert graph.angle_index is not None and graph.dihedral_index is not None
    directions = graph.edge_vector / graph.edge_length[:, None]

    def dot(first: Tensor, second: Tensor) -> Tensor:
        return (first * second).sum(dim=1)

    bend = dot(*directions[graph.angle_index[1:]])
    first, middle, last = directions[graph.dihedral_index[1:]]
    bends = dot(first, middle), dot(middle, last)
    # Each multiple of the dihedral comes times the bends' sines, so a straight angle is no pole.
    once = bends[0] * bends[1] - dot(first, last)
    sines = (1 - bends[0] ** 2) * (1 - bends[1] ** 2)
    twice = 2 * once**2 - sines
    turns = [once, twice, 2 * once * twice - sines * once, sines]
    waves = [wave(6 * x) for x in bends for wave in (torch.sin, torch.cos)]
    angles = [wave(k * bend) for k in (3, 9) for wave in (torch.sin, torch.cos)]
    return [2 * torch.stack(angles, dim=1), 2 * torch.stack(turns + waves, dim=1)]
