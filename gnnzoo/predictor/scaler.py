"""Between a target's unit and the network's scale."""

import torch
from torch import Tensor

from gnnzoo.data.store import Fields
from gnnzoo.elements import SYMBOLS
from gnnzoo.predictor.card import Scaling
from gnnzoo.targets.target import Target


class Scaler:
    """Values are [rows] or [rows, components]; outputs are always [rows, columns]."""

    def __init__(self, target: Target, scaling: Scaling) -> None:
        self.target, self.scaling = target, scaling
        self._tables: dict[torch.device, Tensor] = {}

    def scaled(self, labels: Tensor, batch: Fields) -> Tensor:
        shift, scale = self._shift_and_scale(batch)
        values = learned(self.target, labels, batch["cell_size"])
        return ((values if self.target.shape else values[:, None]) - shift) / scale

    def errors(self, outputs: Tensor, labels: Tensor, batch: Fields) -> Tensor:
        """On the network's scale. An output below the minimum is right for a label on it."""
        errors = outputs - self.scaled(labels, batch).to(outputs.dtype)
        if self.target.minimum is None:
            return errors
        return torch.where(labels[:, None] <= self.target.minimum, errors.clamp(min=0), errors)

    def raised(self, outputs: Tensor, batch: Fields) -> Tensor:
        """Outputs with those below the target's minimum set onto it, on the network's scale."""
        if self.target.minimum is None:
            return outputs
        floor = batch["cell_size"].new_full((len(outputs),), self.target.minimum)
        return outputs.maximum(self.scaled(floor, batch))

    def decode(self, outputs: Tensor, batch: Fields) -> Tensor:
        """Values in the target's unit, or probabilities [rows, classes]."""
        target, cell_size = self.target, batch["cell_size"]
        outputs = outputs.to(cell_size.dtype)  # float64, or a large shift would eat the digits
        if target.classes:
            return outputs.softmax(dim=1)
        shift, scale = self._shift_and_scale(batch)
        values = outputs * scale + shift
        if target.role == "stress":
            return values.masked_fill(batch["cell_volume"].isinf()[:, None], torch.nan)
        if target.shape:
            return values
        values = 10 ** values[:, 0] if target.log else values[:, 0]
        values = values * cell_size if target.extensive else values
        return values if target.minimum is None else values.clamp(min=target.minimum)

    def _shift_and_scale(self, batch: Fields) -> tuple[Tensor | float, Tensor | float]:
        if not self.scaling.groups:
            return self.scaling.shift, self.scaling.scale
        cell_size = batch["cell_size"]
        if cell_size.device not in self._tables:  # not a buffer, which would be made float32
            usual = self.scaling.shift, self.scaling.scale
            rows = [self.scaling.groups.get(name, usual) for name in self.target.types or SYMBOLS]
            self._tables[cell_size.device] = cell_size.new_tensor(rows)
        table = self._tables[cell_size.device]
        if self.target.role == "energy":
            references = table[batch["z"], 0]
            totals = torch.zeros_like(cell_size).index_add(0, batch["batch"], references)
            return (totals / cell_size)[:, None], self.scaling.scale
        groups = batch["pair_type"] if self.target.types else batch["z"][batch["atom_class"]]
        shift, scale = table[groups].split(1, dim=1)
        return shift, scale


def learned(target: Target, labels: Tensor, cell_size: Tensor) -> Tensor:
    """The quantity that is learned: per atom if extensive, then its logarithm if asked."""
    if target.extensive:
        labels = labels / cell_size
    return torch.log10(labels) if target.log else labels
