"""From an encoder's features to one target's outputs, on the network's scale."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, cat, nn

from gnnzoo.data.store import Fields
from gnnzoo.models.encoder import Features, Graph, Readout
from gnnzoo.nn import GaussianBasis, ShiftedSoftplus, keep_variance
from gnnzoo.predictor.card import Card, Scaling
from gnnzoo.predictor.heads import derivatives
from gnnzoo.predictor.heads.repulsion import CoreRepulsion
from gnnzoo.predictor.scaler import Scaler
from gnnzoo.targets.target import Target

ACTIVATIONS = {"softplus": nn.Softplus, "silu": nn.SiLU, "ssp": ShiftedSoftplus}
PAIR_GAUSSIANS = 24


class HeadOutput(NamedTuple):
    outputs: Tensor  # [structures, cell atoms or pairs, then 1, classes or components]
    hidden: Tensor  # [the same rows, any width]: what an interval's width is judged from


@dataclass
class Encoded:
    """One batch after the encoder, with what the heads have made of it so far."""

    batch: Fields
    graph: Graph
    features: Features
    embedding: Tensor
    will_backpropagate: bool
    readings: dict["Head", HeadOutput] = field(default_factory=dict)
    atom_energies: HeadOutput | None = None  # in eV, less the reference energies

    @cached_property
    def edge_gradient(self) -> Tensor:
        """[edges, 3]: the derivative of the energy by each edge's vector, in eV/A."""
        assert self.atom_energies and self.graph.edge_vector is not None
        (gradient,) = torch.autograd.grad(
            self.atom_energies.outputs.sum(),
            self.graph.edge_vector,
            create_graph=self.will_backpropagate,
            materialize_grads=True,
        )
        return gradient


class Head(nn.Module):
    is_derived = False  # from the readings of other heads, which therefore come first

    def __init__(self, target: Target, scaling: Scaling) -> None:
        super().__init__()
        self.target, self.scaler = target, Scaler(target, scaling)

    def forward(self, encoded: Encoded) -> HeadOutput:
        raise NotImplementedError


class DenseHead(Head):
    """Hidden layers and a linear map, on each structure's features or on each atom's."""

    def __init__(self, target: Target, scaling: Scaling, width: int, readout: Readout) -> None:
        super().__init__(target, scaling)
        self.activation = ACTIVATIONS[readout.activation]()
        self.activate_input = readout.activate_input
        widths = [width] + [readout.width] * readout.depth
        self.hidden = nn.ModuleList(nn.Linear(inputs, readout.width) for inputs in widths[:-1])
        self.output = nn.Linear(widths[-1], len(target.classes or target.types or ()) or 1)

    def forward(self, encoded: Encoded) -> HeadOutput:
        if self.target.level == "structure":
            return self._read(encoded.embedding)
        unfolded = encoded.batch["atom_class"]
        return HeadOutput._make(values[unfolded] for values in self._read(encoded.features.atoms))

    def _read(self, features: Tensor) -> HeadOutput:
        if self.activate_input:
            features = self.activation(features)
        for layer in self.hidden:
            features = self.activation(layer(features))
        return HeadOutput(self.output(features), features)


class EnergyHead(DenseHead):
    """A sum over atoms, so that a potential holds for a cell of any size."""

    def __init__(self, target: Target, scaling: Scaling, width: int, card: Card) -> None:
        super().__init__(target, scaling, width, card.readout)
        self.repulsion = CoreRepulsion(card.graph.cutoff)

    def forward(self, encoded: Encoded) -> HeadOutput:
        graph, scale = encoded.graph, self.scaler.scaling.scale
        outputs, hidden = self._read(encoded.features.atoms)
        energies = outputs * scale + self.repulsion(graph)
        encoded.atom_energies = HeadOutput(energies, hidden)
        return HeadOutput(graph.mean_atoms(energies) / scale, graph.mean_atoms(hidden))


class DerivativeHead(Head):
    """Forces or stress. It has no weights."""

    is_derived = True

    def forward(self, encoded: Encoded) -> HeadOutput:
        assert encoded.atom_energies
        graph, hidden = encoded.graph, encoded.atom_energies.hidden
        if self.target.role == "forces":
            values = derivatives.forces(graph, encoded.edge_gradient)
        else:
            values = derivatives.stress(graph, encoded.edge_gradient, encoded.batch["cell_volume"])
            hidden = graph.mean_atoms(hidden)
        return HeadOutput(values / self.scaler.scaling.scale, hidden)


class AuxiliaryHead(Head):
    """The encoder's own guess at an auxiliary target."""

    def forward(self, encoded: Encoded) -> HeadOutput:
        guesses = encoded.features.auxiliary[self.target.name][encoded.batch["atom_class"], None]
        return HeadOutput(guesses, guesses)


class PairHead(DenseHead):
    """Reads a pair from each end and adds the two, so the order of its atoms cannot matter."""

    def __init__(self, target: Target, scaling: Scaling, trial: Features, readout: Readout) -> None:
        rest = {"depth": max(readout.depth - 1, 1), "activate_input": False}
        super().__init__(target, scaling, readout.width, readout.model_copy(update=rest))
        edge_width = 0 if trial.edges is None else trial.edges.shape[1]
        self.basis = GaussianBasis(-0.2, 2.1, PAIR_GAUSSIANS)  # on the logarithm, 0.8 to 8 A
        self.ends = nn.Linear(2 * trial.atoms.shape[1] + edge_width, readout.width)
        self.length = nn.Linear(PAIR_GAUSSIANS, readout.width, bias=False)
        self.kind = nn.Embedding(len(target.types or ()), readout.width)
        keep_variance(self.ends)
        keep_variance(self.hidden, gain=1.4)

    def forward(self, encoded: Encoded) -> HeadOutput:
        batch, (atoms, edges) = encoded.batch, (encoded.features.atoms, encoded.features.edges)
        both_ways = cat([batch["pair_index"], batch["pair_index"].flip(0)], dim=1)
        inputs = [atoms.index_select(0, end) for end in both_ways]
        if edges is not None:
            inputs.append(_edges_between(both_ways, edges, encoded.graph))
        shared = self.length(self.basis(batch["pair_length"].log())) + self.kind(batch["pair_type"])
        from_ends = self.ends(cat(inputs, dim=1)).view(2, *shared.shape) + shared
        by_type, hidden = self._read(self.activation(from_ends).sum(dim=0))
        return HeadOutput(by_type.gather(1, batch["pair_type"][:, None]), hidden)


class SumHead(Head):
    """A pair target that is the sum of others."""

    is_derived = True

    def forward(self, encoded: Encoded) -> HeadOutput:
        named = self.target.parts or ()
        parts = {h: found for h, found in encoded.readings.items() if h.target.name in named}
        total = sum(h.scaler.decode(found.outputs, encoded.batch) for h, found in parts.items())
        assert isinstance(total, Tensor)
        hidden = torch.stack([found.hidden for found in parts.values()]).mean(dim=0)
        return HeadOutput(self.scaler.scaled(total, encoded.batch).float(), hidden)


def make_head(card: Card, target: Target, scaling: Scaling, trial: Features) -> Head:
    """`trial` is what the encoder gave for any graph, and shows its widths."""
    if target.role in ("forces", "stress"):
        return DerivativeHead(target, scaling)
    if target.level == "pair":
        if target.parts:
            return SumHead(target, scaling)
        return PairHead(target, scaling, trial, card.readout)
    if (target.role, target.level) == ("auxiliary", "atom") and target.name in trial.auxiliary:
        return AuxiliaryHead(target, scaling)
    if target.role == "energy":
        return EnergyHead(target, scaling, trial.atoms.shape[1], card)
    read = trial.atoms if target.level == "atom" or trial.structure is None else trial.structure
    return DenseHead(target, scaling, read.shape[1], card.readout)


def _edges_between(pairs: Tensor, edges: Tensor, graph: Graph) -> Tensor:
    """The features of the edge into each pair's first atom from its second; 0 if there is none."""
    beyond = graph.z.new_full((1,), len(graph.z) ** 2)
    keys, order = cat([graph.receivers * len(graph.z) + graph.senders, beyond]).sort()
    wanted = pairs[0] * len(graph.z) + pairs[1]
    places = torch.searchsorted(keys, wanted)
    rows = torch.where(keys[places] == wanted, order[places], len(edges))
    return nn.functional.pad(edges, (0, 0, 0, 1)).index_select(0, rows)
