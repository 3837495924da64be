"""PaiNN: Schuett, Unke and Gastegger, ICML 2021, with the moments of higher degrees added."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, cat, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import (
    ElementEmbedding,
    GaussianBasis,
    WeightedSums,
    cosine_envelope,
    edge_harmonics,
    keep_variance,
    mlp,
)
from gnnzoo.nn.linear import linear

LARGEST = 3  # root mean square of an atom's final features
PLAIN, KEPT, ARROWS, HIGHER = range(4)  # the parts of a message


@register("painn")
class PaiNN(Encoder):
    """Equivariant vector messages (Schuett et al. 2021); the default for forces.

    Args:
        cutoff: Where messages fade to zero, from the graph (the paper's r_cut).
        width: The scalar features s of an atom, and as many vector features v (F).
        depth: The number of message and update blocks.
        gaussians: The radial basis functions. The paper has 20 sine functions in their place.
        degree: The highest degree of the moments of its neighbours that an atom reads. 1 is the
            paper's: vectors alone, which cancel at a symmetric site, as in diamond.
        moment_width: The features of each degree above 1.
    """

    smooth = True
    needs_pyg = False
    default_graph = GraphSpec(cutoff=5.0, vectors=True)
    default_readout = Readout(width=64)
    potential_settings = {"train.epochs": 40}

    def __init__(
        self,
        cutoff: float,
        width: PositiveInt = 64,
        depth: NonNegativeInt = 3,
        gaussians: PositiveInt = 20,
        degree: Annotated[int, Field(ge=1, le=4)] = 3,
        moment_width: PositiveInt = 16,
    ) -> None:
        super().__init__()
        self.cutoff, self.degree = cutoff, degree
        self.embedding = ElementEmbedding(width)
        self.basis = GaussianBasis.overlapping(cutoff, gaussians)
        moments = [moment_width] * (degree - 1)
        self.layers = nn.ModuleList(Layer(width, gaussians, moments) for _ in range(depth))
        keep_variance(self)
        nn.init.normal_(self.embedding.weight)

    def forward(self, graph: BaseGraph) -> Tensor:
        assert graph.edge_vector is not None
        sizes = [2 * degree + 1 for degree in range(2, self.degree + 1)]
        harmonics = edge_harmonics(graph.edge_vector, self.degree)
        first, higher = harmonics.split([3, sum(sizes)], dim=1)
        directed = (
            WeightedSums(first, graph.receivers, len(graph.z)),
            WeightedSums(higher, graph.receivers, len(graph.z), sizes),
        )
        fade = cosine_envelope(graph.edge_length, self.cutoff) * graph.edge_weight
        radial = self.basis(graph.edge_length) * fade[:, None]
        scalars, vectors = self.embedding(graph.z), None
        for layer in self.layers:
            scalars, vectors = layer(scalars, vectors, radial, directed, graph)
        # The layers multiply features, so a crowded atom's would grow without bound, and its
        # energy could fall without bound too.
        return scalars * (1 + scalars.square().mean(dim=1, keepdim=True) / LARGEST**2).rsqrt()


class Layer(nn.Module):
    """A message block and an update block.

    Scalars are [atoms, width]. Vectors are [atoms, 3, width], or None before the first layer.
    `directed` sums edges times their harmonics: of degree 1, and of the higher degrees.
    """

    def __init__(self, width: int, gaussians: int, moments: list[int]) -> None:
        super().__init__()
        self.sections = [width, width, width, sum(moments)]
        self.sender = mlp([width, width, sum(self.sections)], nn.SiLU)
        self.filter = nn.Linear(gaussians, sum(self.sections), bias=False)
        self.mix = nn.Linear(width, 2 * width, bias=False)
        self.moment_mixes = nn.ModuleList(nn.Linear(k, 4 * k, bias=False) for k in moments)
        self.update = mlp([2 * width + 2 * sum(moments), width, 3 * width], nn.SiLU)

    def forward(
        self,
        scalars: Tensor,
        vectors: Tensor | None,
        radial: Tensor,
        directed: Sequence[WeightedSums],
        graph: BaseGraph,
    ) -> tuple[Tensor, Tensor]:
        # Part by part, since one tensor with all of an edge's messages would outgrow the cache.
        sent = self.sender(scalars).split(self.sections, dim=1)
        filters = self.filter.weight.split(self.sections)

        def messages(part: int) -> Tensor:
            return sent[part].index_select(0, graph.senders) * linear(radial, filters[part])

        def plus_received(own: Tensor, messages: Tensor) -> Tensor:
            return own.index_add(0, graph.receivers, messages.to(own.dtype))  # for mixed precision

        scalars = plus_received(scalars, messages(PLAIN))
        arrows = directed[0](messages(ARROWS)).transpose(0, 1).contiguous()
        if vectors is None:
            vectors = arrows
        else:
            kept = (vectors * sent[KEPT][:, None]).index_select(0, graph.senders)
            kept = kept * linear(radial, filters[KEPT])[:, None]
            vectors = plus_received(vectors + arrows, kept)

        left, right = self.mix(vectors).chunk(2, dim=2)
        # The 1 keeps the norm smooth where a vector passes through zero.
        inputs = [scalars, (right.square().sum(dim=1) + 1).sqrt() - 1]
        if self.moment_mixes:
            moments = directed[1](messages(HIGHER)).split(directed[1].sizes)
            for mix, moment in zip(self.moment_mixes, moments, strict=True):
                inputs.append(torch.mul(*mix(moment).chunk(2, dim=2)).sum(dim=0))
        of_vectors, of_product, shift = self.update(cat(inputs, dim=1)).chunk(3, dim=1)
        scalars = scalars + shift + of_product * (left * right).sum(dim=1)
        return scalars, vectors + of_vectors[:, None] * left
