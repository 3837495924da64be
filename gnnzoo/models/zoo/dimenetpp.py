"""DimeNet++: Gasteiger et al., arXiv:2011.14115 (2020), from PyG's blocks, on periodic triplets."""

import math
from typing import Annotated

import numpy as np
import torch
from numpy.polynomial import chebyshev
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import silu

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.elements import SYMBOLS
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn.precision import full_precision

BASIS_WIDTH = 8  # the paper's embedding of each basis, inside an interaction block
SAME_PLACE = 0.1  # A; the ends of a triplet that lie closer are one atom


@register("dimenetpp")
class DimeNetPP(Encoder):
    """Directional messages between edges, which read their angles (Gasteiger et al. 2020).

    Args:
        cutoff: Where both bases fade to zero, from the graph.
        width: The features of an edge's message (PyG's `hidden_channels`, 128 in the paper).
        depth: The number of interaction blocks (`num_blocks`, 4 there).
        triplet_width: The features that pass along a triplet (`int_emb_size`, 64 there).
        output_width: The features of each output block (`out_emb_channels`, 256 there).
        radial: The Bessel functions of a length (`num_radial`).
        spherical: The spherical harmonics of an angle (`num_spherical`).
    """

    foldable = smooth = True
    needs_pyg = False
    default_graph = GraphSpec(cutoff=5.0, neighbors=17, triplets=True)
    # A linear map of all output blocks' features is the paper's sum of their outputs.
    default_readout = Readout(depth=0)
    default_recipe = {"epochs": 60, "learning_rate": 3e-3}
    potential_settings = {"graph.neighbors": None}

    def __init__(
        self,
        cutoff: float,
        width: PositiveInt = 64,
        depth: NonNegativeInt = 3,
        triplet_width: PositiveInt = 16,
        output_width: PositiveInt = 64,
        radial: Annotated[int, Field(ge=1, le=32)] = 6,
        spherical: Annotated[int, Field(ge=1, le=16)] = 7,
    ) -> None:
        from torch_geometric.nn.models import dimenet  # slow, and `gnnzoo list` builds nothing

        super().__init__()
        self.radial_basis = dimenet.BesselBasisLayer(radial, cutoff)
        self.spherical_basis = SphericalBasis(spherical, radial, cutoff, dimenet.Envelope(5))
        self.embedding = dimenet.EmbeddingBlock(radial, width, silu)
        self.embedding.emb = nn.Embedding(len(SYMBOLS), width)  # PyG's ends at plutonium
        self.embedding.reset_parameters()

        def output() -> nn.Module:
            block = dimenet.OutputPPBlock(radial, width, output_width, 1, num_layers=3, act=silu)
            block.lin = nn.Identity()  # the head takes its place
            return block

        def interaction() -> nn.Module:
            sizes = width, triplet_width, BASIS_WIDTH, spherical, radial
            return dimenet.InteractionPPBlock(*sizes, num_before_skip=1, num_after_skip=2, act=silu)

        self.output = output()
        self.layers = nn.ModuleList(Layer(interaction(), output()) for _ in range(depth))

    def forward(self, graph: BaseGraph) -> Tensor:
        radial = self.radial_basis(graph.edge_length)
        # PyG's blocks take plain sums. But each term is linear in a basis, so a weight on that
        # basis counts the term as often as a folded graph needs.
        counted = radial * graph.edge_weight[:, None]
        spherical = self.spherical_basis(graph, _triplet_counts(graph))
        edges = self.embedding(graph.z, radial, graph.receivers, graph.senders)
        atoms = self.output(edges, counted, graph.receivers, len(graph.z))
        for layer in self.layers:
            atoms, edges = layer(atoms, edges, (radial, counted, spherical), graph)
        return atoms


class Layer(nn.Module):
    """An interaction block, and an output block whose features join those of the atoms."""

    def __init__(self, interaction: nn.Module, output: nn.Module) -> None:
        super().__init__()
        self.interaction, self.output = interaction, output

    def forward(
        self, atoms: Tensor, edges: Tensor, bases: tuple[Tensor, Tensor, Tensor], graph: BaseGraph
    ) -> tuple[Tensor, Tensor]:
        assert graph.triplet_index is not None
        radial, counted, spherical = bases
        edges = self.interaction(edges, radial, spherical, *graph.triplet_index)
        added = self.output(edges, counted, graph.receivers, len(atoms))
        return torch.cat([atoms, added], dim=1), edges


class SphericalBasis(nn.Module):
    """The values of PyG's `SphericalBasisLayer`, whose symbolic algebra is slow to set up.

    Each spherical Bessel function is a Chebyshev series here. Unlike the closed forms, a series
    keeps its precision at short lengths.
    """

    STRETCH = 1.5  # lengths map onto [-1, 0.5], as the slope of arccos is infinite at 1
    series: Tensor

    def __init__(self, spherical: int, radial: int, cutoff: float, envelope: nn.Module) -> None:
        from torch_geometric.nn.models.dimenet_utils import Jn, Jn_zeros

        super().__init__()
        self.shape, self.cutoff, self.envelope = (spherical, radial), cutoff, envelope
        roots, degrees = Jn_zeros(spherical, radial).astype(float), np.arange(spherical)[:, None]
        # Those of the Bessel functions and of the harmonics together.
        norms = np.sqrt((2 * degrees + 1) / (2 * np.pi)) / np.abs(Jn(roots, degrees + 1))
        points = chebyshev.chebpts1(math.ceil(roots.max()) + 16)
        values = norms * Jn(roots * (points[:, None, None] + 1) / self.STRETCH, degrees)
        series = chebyshev.chebfit(points, values.reshape(len(points), -1), len(points) - 1)
        self.register_buffer("series", torch.tensor(series, dtype=torch.float32), persistent=False)

    def forward(self, graph: BaseGraph, counts: Tensor) -> Tensor:
        """Return each triplet's basis, times its `counts`. [triplets, spherical * radial]"""
        assert graph.triplet_index is not None
        lengths = (graph.edge_length[:, None] / self.cutoff).clamp(max=1)
        orders = torch.arange(len(self.series), device=lengths.device)
        polynomials = (orders * (self.STRETCH * lengths - 1).acos()).cos()
        with full_precision(polynomials):  # the terms nearly cancel
            bessel = ((polynomials @ self.series) * self.envelope(lengths)).unflatten(1, self.shape)
        cosines = -graph.triplet_cosines()  # PyG's angle is 0 where a path runs straight on
        legendre = [counts, counts * cosines]
        for n in range(1, self.shape[0] - 1):
            legendre.append(((2 * n + 1) * cosines * legendre[n] - n * legendre[n - 1]) / (n + 1))
        angular = torch.stack(legendre[: self.shape[0]], dim=1)
        return (bessel.index_select(0, graph.triplet_index[0]) * angular[:, :, None]).flatten(1)


def _triplet_counts(graph: BaseGraph) -> Tensor:
    """Return each triplet's weight, or 0 for one that returns along its first edge.

    Indices cannot tell those: a path may as well end at a periodic image of its first atom.
    """
    assert graph.triplet_index is not None and graph.triplet_weight is not None
    first, second = graph.edge_length.detach()[graph.triplet_index]
    squared_span = first**2 + second**2 - 2 * first * second * graph.triplet_cosines().detach()
    return graph.triplet_weight * (squared_span > SAME_PLACE**2)
