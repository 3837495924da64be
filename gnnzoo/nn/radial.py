"""Functions of an edge's length."""

import math
from typing import Self

import torch
from torch import Tensor, nn

LOG2_E = math.log2(math.e)  # torch's `exp` goes through MKL, which on AMD is far slower than `exp2`


class GaussianBasis(nn.Module):
    """exp(-(x - centre)^2 / scale^2) at evenly spaced centres. [n] -> [n, count]

    Args:
        start: The first centre.
        stop: The last centre.
        count: The number of centres.
        scale: The width of each. By default the spacing of the centres.
    """

    centres: Tensor

    def __init__(self, start: float, stop: float, count: int, scale: float | None = None) -> None:
        super().__init__()
        self.scale = scale or (stop - start) / max(count - 1, 1)
        self.register_buffer("centres", torch.linspace(start, stop, count), persistent=False)

    @classmethod
    def overlapping(cls, cutoff: float, count: int) -> Self:
        """Return a basis of wide Gaussians, whose standard deviation is two spacings.

        Args:
            cutoff: The centres run from 0 to one spacing short of this.
            count: The number of centres.
        """
        spacing = cutoff / count
        return cls(0, cutoff - spacing, count, scale=math.sqrt(8) * spacing)

    def forward(self, x: Tensor) -> Tensor:
        offsets = x[:, None] - self.centres
        exponent = (offsets * offsets).mul_(-LOG2_E / self.scale**2)
        # Denormal tails would slow every matrix product after this on many processors.
        return exponent.clamp_(min=-30 * LOG2_E).exp2_()


def cosine_envelope(lengths: Tensor, cutoff: float) -> Tensor:
    """Return a factor [n] that falls from 1 to 0 at the cutoff, with zero slope there.

    Args:
        lengths: [n]
        cutoff: The length from which on it is 0.
    """
    return 0.5 * (torch.cos(lengths.clamp(max=cutoff) * (math.pi / cutoff)) + 1)
