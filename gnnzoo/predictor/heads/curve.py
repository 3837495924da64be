"""The head of a curve."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.nn import mlp
from gnnzoo.predictor.heads.head import Encoded, ErrorLoss, Head, HeadOutput, HeadSetup
from gnnzoo.predictor.heads.number import DenseHead

PEAKS = 8  # of each atom
FINEST_GRID = 256  # points; on a longer curve the peaks are interpolated
SPECTRUM_HEIGHT = 4.0  # in standard deviations: about that of a spectrum's highest peak


class CurveHead(DenseHead):
    """Peaks that each atom places along the axis, plus a dense output for each point.

    A dense layer has to learn anew for every point that a peak can stand there. A peak's position
    is one number, which moves smoothly from one structure to the next.
    """

    grid: Tensor
    starts: Tensor  # of the peaks' positions, which are spread along the axis

    def __init__(self, setup: HeadSetup) -> None:
        self.points = len(setup.target.kind.components)
        super().__init__(setup, outputs=1 + self.points)
        atom_width = setup.trial.atoms.shape[1]
        self.norm = nn.LayerNorm(atom_width)
        self.peaks = mlp([atom_width, setup.card.readout.width, 3 * PEAKS], nn.SiLU)
        grid = torch.linspace(0, 1, min(self.points, FINEST_GRID))
        starts = ((torch.arange(PEAKS) + 0.5) / PEAKS).logit() - 0.5
        self.register_buffer("grid", grid, persistent=False)
        self.register_buffer("starts", starts, persistent=False)

    def forward(self, encoded: Encoded, needed: Mapping[Head, HeadOutput] = {}) -> HeadOutput:
        outputs, hidden = self.read(encoded.embedding)
        height, dense = 0.3 * outputs[:, :1], outputs[:, 1:]
        # A spectrum without a shift starts as peaks, and any other curve as the mean one.
        if not self.scaling.groups:
            # The offset lets an output lie below the minimum, and so give exactly that.
            height, dense = SPECTRUM_HEIGHT + height, 0.1 * dense - 0.05
        return HeadOutput(dense + height * self._shape(encoded), hidden)

    def loss(
        self, outputs: Tensor, labels: Tensor, batch: BaseGraph, error_loss: ErrorLoss
    ) -> Tensor:
        """Return a mean of the errors' loss and that of their moving average.

        To the first alone, a peak that is a little off is as wrong as one that is far away.
        """
        errors, reach = self.errors(outputs, labels, batch), self.points // 16
        blurred = functional.avg_pool1d(errors, 2 * reach + 1, 1, reach)
        return (error_loss(errors) + 2 * error_loss(blurred)).mean(dim=1) / 3

    def _shape(self, encoded: Encoded) -> Tensor:
        """Return the sum of each structure's peaks [structures, points], with a maximum of 1."""
        features = self.peaks(self.norm(encoded.features.atoms)).float()
        places, widths, heights = features[:, :, None].chunk(3, dim=1)
        places = 1.2 * (0.5 * places + self.starts[:, None]).sigmoid()  # may pass the last point
        widths = 0.5 / len(self.grid) + 0.1 * (widths - 1).sigmoid()
        # The limit keeps denormal tails, which are slow, out of the sums.
        bells = ((self.grid - places) / widths).square().clamp(max=40).neg().exp2()
        sums = encoded.graph.mean_atoms((functional.softplus(heights) * bells).sum(dim=1))
        shape = sums / (sums.amax(dim=1, keepdim=True) + 1e-3)
        if len(self.grid) == self.points:
            return shape
        return functional.interpolate(shape[None], self.points, mode="linear", align_corners=True)[
            0
        ]
