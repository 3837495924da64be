"""From an encoder's features to one target, and between its unit and the network's scale."""

import torch
from torch import Tensor, nn

from gnnzoo.data.targets import Target
from gnnzoo.models.encoder import Readout
from gnnzoo.nn import ShiftedSoftplus
from gnnzoo.predictor.card import Scaling

ACTIVATIONS = {"softplus": nn.Softplus, "silu": nn.SiLU, "ssp": ShiftedSoftplus}


class Head(nn.Module):
    """[rows, width] -> [rows, 1] scaled values, or [rows, classes] logits."""

    def __init__(self, width: int, readout: Readout, target: Target, scaling: Scaling) -> None:
        super().__init__()
        self.target, self.scaling = target, scaling
        self.activation = ACTIVATIONS[readout.activation]()
        self.activate_input = readout.activate_input
        widths = [width] + [readout.width] * readout.depth
        self.hidden = nn.ModuleList(nn.Linear(inputs, readout.width) for inputs in widths[:-1])
        self.output = nn.Linear(widths[-1], len(target.classes) or 1)

    def forward(self, features: Tensor) -> Tensor:
        if self.activate_input:
            features = self.activation(features)
        for layer in self.hidden:
            features = self.activation(layer(features))
        return self.output(features)

    def scaled(self, labels: Tensor, cell_size: Tensor) -> Tensor:
        return (unscaled(self.target, labels, cell_size) - self.scaling.shift) / self.scaling.scale

    def decode(self, outputs: Tensor, cell_size: Tensor) -> Tensor:
        """Values in the target's unit [rows], or probabilities [rows, classes]."""
        outputs = outputs.to(cell_size.dtype)  # float64, or a large shift would eat the digits
        if self.target.classes:
            return outputs.softmax(dim=1)
        values = outputs[:, 0] * self.scaling.scale + self.scaling.shift
        if self.target.log:
            values = 10**values
        return values * cell_size if self.target.extensive else values


def unscaled(target: Target, labels: Tensor, cell_size: Tensor) -> Tensor:
    """The quantity that is learned: per atom if extensive, then its logarithm if asked."""
    if target.extensive:
        labels = labels / cell_size
    return torch.log10(labels) if target.log else labels
