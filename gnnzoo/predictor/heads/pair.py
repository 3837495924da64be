"""The heads of numbers that belong to pairs of atoms."""

from collections.abc import Mapping

import torch
from torch import Tensor, cat, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.nn import GaussianBasis, keep_variance
from gnnzoo.predictor.heads.head import Encoded, Head, HeadOutput, HeadSetup
from gnnzoo.predictor.heads.number import DenseHead
from gnnzoo.targets.target import Target

LENGTH_GAUSSIANS = 24


class _ByType(Head):
    """Scales each type of pair by itself, and gives all types the same share of the loss."""

    def row_types(self, batch: BaseGraph) -> Tensor:
        return batch["pair_type"]

    def loss_weights(self, weights: Tensor, batch: BaseGraph) -> Tensor:
        types = batch["pair_type"]
        totals = weights.new_zeros(len(self.target.types or ())).index_add_(0, types, weights)
        return super().loss_weights(weights / totals[types].clamp(min=1e-9), batch)

    def _shift_and_scale(self, batch: BaseGraph) -> tuple[Tensor | float, Tensor | float]:
        table = self._group_table(self.target.types or (), batch)
        shift, scale = table[batch["pair_type"]].split(1, dim=1)
        return shift, scale


class PairHead(_ByType, DenseHead):
    """Reads a pair from each end and adds the two, so the order of its atoms cannot matter."""

    def __init__(self, setup: HeadSetup) -> None:
        readout, trial, types = setup.card.readout, setup.trial, len(setup.target.types or ())
        rest = {"depth": max(readout.depth - 1, 1), "activate_input": False}
        super().__init__(setup, readout.width, types, readout.model_copy(update=rest))
        edge_width = 0 if trial.edges is None else trial.edges.shape[1]
        self.basis = GaussianBasis(-0.2, 2.1, LENGTH_GAUSSIANS)  # on the logarithm, 0.8 to 8 A
        self.ends = nn.Linear(2 * trial.atoms.shape[1] + edge_width, readout.width)
        self.length = nn.Linear(LENGTH_GAUSSIANS, readout.width, bias=False)
        self.kind = nn.Embedding(types, readout.width)  # of the type; its name is a weight's key
        keep_variance(self.ends)
        keep_variance(self.hidden, gain=1.4)

    def forward(self, encoded: Encoded, needed: Mapping[Head, HeadOutput] = {}) -> HeadOutput:
        batch, atoms, edges = encoded.batch, encoded.features.atoms, encoded.features.edges
        both_ways = cat([batch["pair_index"], batch["pair_index"].flip(0)], dim=1)
        inputs = [atoms.index_select(0, end) for end in both_ways]
        if edges is not None:
            inputs.append(_edges_between(both_ways, edges, encoded.graph))
        shared = self.length(self.basis(batch["pair_length"].log())) + self.kind(batch["pair_type"])
        from_ends = self.ends(cat(inputs, dim=1)).view(2, *shared.shape) + shared
        by_type, hidden = self.read(self.activation(from_ends).sum(dim=0))
        return HeadOutput(by_type.gather(1, batch["pair_type"][:, None]), hidden)


class SumHead(_ByType):
    """Adds up the pair targets that are its target's `parts`. It has no weights."""

    def needs(self, other: Target) -> bool:
        return other.name in (self.target.parts or ())

    def forward(self, encoded: Encoded, needed: Mapping[Head, HeadOutput]) -> HeadOutput:
        total = sum(head.decode(part.outputs, encoded.batch) for head, part in needed.items())
        assert isinstance(total, Tensor)
        hidden = torch.stack([part.hidden for part in needed.values()]).mean(dim=0)
        return HeadOutput(self.scaled(total[:, None], encoded.batch).float(), hidden)


def _edges_between(pairs: Tensor, edges: Tensor, graph: BaseGraph) -> Tensor:
    """Return the features of the edge from each pair's second atom to its first, or else 0."""
    beyond = graph.z.new_full((1,), len(graph.z) ** 2)
    keys, order = cat([graph.receivers * len(graph.z) + graph.senders, beyond]).sort()
    wanted = pairs[0] * len(graph.z) + pairs[1]
    places = torch.searchsorted(keys, wanted)
    rows = torch.where(keys[places] == wanted, order[places], len(edges))
    return nn.functional.pad(edges, (0, 0, 0, 1)).index_select(0, rows)
