"""CrabNet: Wang et al., npj Comput. Mater. 7, 77 (2021). It reads a formula."""

import math
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.errors import GnnzooError
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Features, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import ElementDescriptors, element_vectors
from gnnzoo.nn.embedding import ElementVectors
from gnnzoo.nn.layers import residual_mlp
from gnnzoo.nn.reductions import softmax_sum, weighted_mean

RESOLUTION = 5000  # the positions that a fraction's codes span


@register("crabnet")
class CrabNet(Encoder):
    """For formulas: a transformer with a token for each element (Wang et al. 2021).

    Args:
        width: The features of a token (the authors' `d_model`, 512 in the paper). The feed-forward
            and output layers are in the paper's proportions to it.
        depth: The number of transformer layers (`N`).
        heads: The attention heads of each layer. They must divide `width`.
        dropout: The share of features that each layer drops in training.
        atom_input: The fixed vector of each element. The paper's is mat2vec's.
    """

    needs_pyg = False
    default_graph = GraphSpec(composition=True)
    default_readout = Readout(depth=0)
    default_recipe = {"epochs": 100, "learning_rate": 6e-3}

    def __init__(
        self,
        width: PositiveInt = 64,
        depth: NonNegativeInt = 3,
        heads: PositiveInt = 4,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
        atom_input: ElementVectors = "descriptors",
    ) -> None:
        super().__init__()
        if width % heads:
            raise GnnzooError(f"model.width={width} must be a multiple of model.heads={heads}")
        self.embedding = ElementDescriptors(width, element_vectors(atom_input))
        self.token_scale = nn.Parameter(torch.zeros(()))  # as a power of 2
        self.fraction_codes = FractionCodes(width)
        self.layers = nn.ModuleList(Layer(width, heads, dropout) for _ in range(depth))
        widths = [math.ceil(width * factor) for factor in (1, 2, 1, 1 / 2, 1 / 4)]
        self.output, self.gate = residual_mlp(widths), nn.Linear(widths[-1], 1)

    def forward(self, graph: BaseGraph) -> Features:
        fractions = graph.atom_weight
        tokens = self.embedding(graph.z) * self.token_scale.exp2() + self.fraction_codes(fractions)
        for layer in self.layers:
            tokens = layer(tokens, graph)
        outputs = self.output(tokens * fractions[:, None])
        means = weighted_mean(outputs, torch.ones_like(fractions), graph.batch, graph.num_graphs)
        # A linear head on these gives the paper's mean value times the sigmoid of the mean gate.
        return Features(tokens, means * self.gate(means).sigmoid())


class FractionCodes(nn.Module):
    """Sinusoidal codes of a fraction, and of its logarithm, side by side. [n] -> [n, width]"""

    halves: Tensor
    frequencies: Tensor
    phases: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scales = nn.Parameter(torch.zeros(2))  # as powers of 2
        half = math.ceil(width / 2)
        halves, columns = torch.arange(width) // half, torch.arange(width) % half
        self.register_buffer("halves", halves, persistent=False)
        self.register_buffer("frequencies", 50 ** (-2 * columns / half), persistent=False)
        self.register_buffer("phases", columns % 2 * (math.pi / 2), persistent=False)

    def forward(self, fractions: Tensor) -> Tensor:
        coded = torch.stack([fractions, 0.0025 * fractions.log2() ** 2], dim=1)
        # The authors round each position, which would make a prediction jump with the fraction.
        positions = (coded * RESOLUTION).clamp(1, RESOLUTION) - 1
        angles = positions[:, self.halves] * self.frequencies + self.phases
        return angles.sin() * self.scales.exp2()[self.halves]


class Layer(nn.Module):
    """torch's post-norm `TransformerEncoderLayer`, along the edges, so that nothing is padded."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        self.project, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(4 * width, width)
        )
        self.attention_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, graph: BaseGraph) -> Tensor:
        queries, keys, values = self.project(tokens).unflatten(1, (3, self.heads, -1)).unbind(1)
        keys, values = keys.index_select(0, graph.senders), values.index_select(0, graph.senders)
        scores = (queries.index_select(0, graph.receivers) * keys).sum(dim=2) / keys.shape[2] ** 0.5
        # Dropping a head's whole value on an edge is dropping its attention weight.
        values = values * self.dropout(torch.ones_like(scores))[:, :, None]
        attended = softmax_sum(values, scores, graph.receivers, len(tokens)).flatten(1)
        tokens = self.attention_norm(tokens + self.dropout(self.mix(attended)))
        return self.output_norm(tokens + self.dropout(self.feed_forward(tokens)))
