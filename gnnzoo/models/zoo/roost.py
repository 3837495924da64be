"""Roost: Goodall and Lee, Nat. Commun. 11, 6280 (2020). It reads a formula."""

import math
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, cat, nn
from torch.nn.functional import leaky_relu

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Features, Readout
from gnnzoo.models.registry import register
from gnnzoo.nn import ElementDescriptors, element_vectors
from gnnzoo.nn.embedding import ElementVectors
from gnnzoo.nn.layers import residual_mlp
from gnnzoo.nn.reductions import softmax_sum


@register("roost")
class Roost(Encoder):
    """For formulas: attention among elements, weighted by their fractions (Goodall and Lee 2020).

    Args:
        width: The features of an element (the authors' `elem_fea_len`). One is its fraction.
        depth: The number of message-passing layers (`n_graph`).
        heads: The attention heads of each layer, and of the pooling (`elem_heads`, `cry_heads`).
        head_width: The hidden layer behind each head's score and value (256 in the paper).
        output_width: The first of five layers after the pooling (1024 there). Each of the others
            is half as wide as the one before.
        atom_input: The fixed vector of each element. The paper's is "matscholar".
    """

    needs_pyg = False
    default_graph = GraphSpec(composition=True)
    default_readout = Readout(depth=0)
    default_recipe = {"epochs": 100, "learning_rate": 6e-3}

    def __init__(
        self,
        width: Annotated[int, Field(ge=2)] = 64,
        depth: NonNegativeInt = 3,
        heads: PositiveInt = 3,
        head_width: PositiveInt = 32,
        output_width: PositiveInt = 256,
        atom_input: ElementVectors = "descriptors",
    ) -> None:
        super().__init__()
        self.embedding = ElementDescriptors(width - 1, element_vectors(atom_input))
        self.layers = nn.ModuleList(Layer(width, heads, head_width) for _ in range(depth))
        self.pool = AttentionPool(width, width, heads, head_width)
        widths = [math.ceil(output_width / 2**index) for index in range(5)]
        self.output = nn.Sequential(
            residual_mlp([width, *widths[:2]]),
            nn.Linear(widths[1], widths[2]),
            nn.ReLU(),
            residual_mlp(widths[2:]),
        )

    def forward(self, graph: BaseGraph) -> Features:
        fractions = graph.atom_weight
        elements = cat([self.embedding(graph.z), fractions[:, None]], dim=1)
        for layer in self.layers:
            elements = elements + layer(elements, graph)
        pooled = self.pool(elements, fractions, graph.batch, graph.num_graphs)
        return Features(elements, self.output(pooled))


class Layer(nn.Module):
    """Each element pools the pairs that it forms with every element, itself included."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.pool = AttentionPool(2 * width, width, heads, head_width)

    def forward(self, elements: Tensor, graph: BaseGraph) -> Tensor:
        ends = [elements.index_select(0, end) for end in (graph.receivers, graph.senders)]
        return self.pool(cat(ends, dim=1), graph.edge_weight, graph.receivers, len(elements))


class AttentionPool(nn.Module):
    """The mean over heads of a pooling in which an item's share goes as fraction^p exp(score).

    Each head has an MLP for the score and one for the value. They are computed side by side, and
    the value's last layer, being linear, waits until the items are pooled.
    """

    def __init__(self, inputs: int, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, 2 * heads * head_width)
        self.score = nn.Parameter(torch.empty(heads, head_width))
        nn.init.uniform_(self.score, -(head_width**-0.5), head_width**-0.5)
        # The authors draw p from a normal distribution, but a negative one lets a trace dominate.
        self.power = nn.Parameter(torch.empty(heads))
        nn.init.uniform_(self.power)
        self.value = nn.Linear(heads * head_width, width)

    def forward(self, items: Tensor, fractions: Tensor, groups: Tensor, size: int) -> Tensor:
        hidden = leaky_relu(self.hidden(items)).unflatten(1, (2, *self.score.shape))
        for_score, for_value = hidden.unbind(1)
        scores = (for_score * self.score).sum(dim=2) + self.power * fractions.log()[:, None]
        return self.value(softmax_sum(for_value, scores, groups, size).flatten(1))
