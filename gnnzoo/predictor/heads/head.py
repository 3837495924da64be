"""The contract of a head: from an encoder's features to one target's outputs, loss and values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool1d

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.models.encoder import Features
from gnnzoo.predictor.card import Card
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.target import Target

ErrorLoss = Callable[[Tensor], Tensor]  # from errors to their losses, such as `torch.abs`


class HeadSetup(NamedTuple):
    """All that a head is built from."""

    target: Target
    scaling: Scaling
    card: Card
    trial: Features  # what the encoder gave for a trial graph, which shows its widths


class Encoded(NamedTuple):
    """One batch after the encoder."""

    batch: BaseGraph  # with its labels and queries
    graph: BaseGraph  # what the encoder saw of it
    features: Features
    embedding: Tensor  # [structures, width]
    will_backpropagate: bool


@dataclass(frozen=True)
class HeadOutput:
    """What a head makes of a batch. A row is a structure, an atom of a cell or a pair."""

    outputs: Tensor  # [rows, columns], on the network's scale: 1, the classes or the components
    hidden: Tensor  # [rows, any width]: the features from which an interval's width is judged


class Head(nn.Module):
    """Predicts one target. A subclass writes `forward`; the rest suits any real numbers.

    Labels and values are [rows] or [rows, components], in the target's unit. Outputs are always
    [rows, columns], on the network's scale.
    """

    def __init__(self, setup: HeadSetup) -> None:
        super().__init__()
        self.target, self.scaling = setup.target, setup.scaling
        self._is_vector = bool(setup.target.kind.shape)
        self._tables: dict[torch.device, tuple[Scaling, Tensor]] = {}

    def needs(self, other: Target) -> bool:
        """Return whether `forward` builds on the output for `other`, which then comes first."""
        return False

    def forward(self, encoded: Encoded, needed: Mapping["Head", HeadOutput]) -> HeadOutput:
        """Return the outputs for a batch. `needed` holds those of the heads that it `needs`."""
        raise NotImplementedError

    def decode(self, outputs: Tensor, batch: BaseGraph) -> Tensor:
        """Return the values that `outputs` stand for, in the target's unit."""
        target, cell_size = self.target, batch["cell_size"]
        shift, scale = self._shift_and_scale(batch)
        values = outputs.to(cell_size.dtype) * scale + shift  # float64, as a shift may be large
        if target.log:
            values = 10**values
        if target.extensive:
            values = values * cell_size[:, None]
        if target.minimum is not None:
            values = values.clamp(min=target.minimum)
        return values if self._is_vector else values[:, 0]

    def loss(
        self, outputs: Tensor, labels: Tensor, batch: BaseGraph, error_loss: ErrorLoss
    ) -> Tensor:
        """Return each row's loss [rows]. `error_loss` is the recipe's, such as L1."""
        losses = error_loss(self.errors(outputs, labels, batch))
        return losses.mean(dim=1) if self._is_vector else losses.view(-1)

    def loss_weights(self, weights: Tensor, batch: BaseGraph) -> Tensor:
        """Return each row's share of the loss, from `weights` that are 0 for a missing label."""
        return weights / weights.sum().clamp(min=1e-9)

    def metric(self, outputs: Tensor, labels: Tensor, batch: BaseGraph) -> Tensor:
        """Return each row's term [rows] of the kind's `history_metric`."""
        errors = (self.decode(outputs, batch) - labels).abs()
        if self._is_vector:
            errors = errors.nan_to_num().mean(dim=1)  # a molecule has no stress
        return errors / batch["cell_size"] if self.target.kind.scored_per_atom else errors

    def errors(self, outputs: Tensor, labels: Tensor, batch: BaseGraph) -> Tensor:
        """Return the errors [rows, columns] on the network's scale.

        An output below the target's minimum is right for a label that lies on the minimum.
        """
        labels = labels if self._is_vector else labels[:, None]
        errors = outputs - self.scaled(labels, batch).to(outputs.dtype)
        if self.target.minimum is None:
            return errors
        return torch.where(labels <= self.target.minimum, errors.clamp(min=0), errors)

    def clamped(self, outputs: Tensor, batch: BaseGraph) -> Tensor:
        """Return `outputs` with those below the target's minimum moved onto it."""
        if self.target.minimum is None:
            return outputs
        floor = batch["cell_size"].new_full((len(outputs), 1), self.target.minimum)
        return outputs.maximum(self.scaled(floor, batch))

    def errors_to_cover(self, errors: Tensor) -> Tensor:
        """Return the errors [rows, columns] that an interval is to hold, from those of `errors`."""
        return errors

    def error_hints(self, outputs: Tensor, batch: BaseGraph) -> Tensor | None:
        """Return three values [rows, columns, 3] with which a component's error may grow, or None.

        With None, all components of a row get the same interval. Along a curve, the hints are its
        height, and its greatest height and its change nearby.
        """
        if not self.target.kind.is_sequence:
            return None
        shift, scale = self._shift_and_scale(batch)
        curves, reach = outputs + shift / scale, max(1, outputs.shape[1] // 25)
        top, bottom = (max_pool1d(x, 2 * reach + 1, 1, reach) for x in (curves, -curves))
        return torch.stack([curves.abs(), top.maximum(bottom), top + bottom], dim=2)

    def row_types(self, batch: BaseGraph) -> Tensor | None:
        """Return each row's index in the kind's `type_names`, or None if it has no types."""
        return None

    def scaled(self, values: Tensor, batch: BaseGraph) -> Tensor:
        """Return `values` [rows, columns] on the network's scale: the inverse of `decode`."""
        if self.target.extensive:
            values = values / batch["cell_size"][:, None]
        if self.target.log:
            values = torch.log10(values)
        shift, scale = self._shift_and_scale(batch)
        return (values - shift) / scale

    def _shift_and_scale(self, batch: BaseGraph) -> tuple[Tensor | float, Tensor | float]:
        if self._is_vector and self.scaling.groups:
            shift, scale = self._group_table(self.target.kind.components, batch).T
            return shift, scale
        return self.scaling.shift, self.scaling.scale

    def _group_table(self, names: tuple[str, ...], batch: BaseGraph) -> Tensor:
        """Return the shift and scale [names, 2] of each element, type or component."""
        # It is no buffer, since that would be saved with the weights and be made float32.
        scaling, cell_size = self.scaling, batch["cell_size"]
        made_from, table = self._tables.get(cell_size.device, (None, None))
        if table is None or made_from is not scaling:
            usual = scaling.shift, scaling.scale
            table = cell_size.new_tensor([scaling.groups.get(name, usual) for name in names])
            self._tables[cell_size.device] = scaling, table
        return table
