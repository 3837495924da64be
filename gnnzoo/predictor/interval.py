"""A 90% interval's half-width, judged from the features that a head reads."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

COVERAGE = 0.9
FEWEST_ROWS = 9  # with fewer, even the largest error is exceeded more than one time in ten
PENALTIES = torch.logspace(0, 6, 13, dtype=torch.float64)
DISTANCE_WEIGHT = 4  # the distance is one input among a hundred, and the surest: it is shrunk less


class Interval(nn.Module):
    """Split conformal prediction, with errors divided by their expected size.

    The logarithm of that size is a ridge regression on the features and on their Mahalanobis
    distance from the training rows. Past the distances that calibration saw, the width grows in
    proportion. [rows, width] -> [rows, 1], on the network's scale.

    Each of the `types` of pairs has its own factor, since their errors have unlike tails.
    """

    centre: Tensor
    whitening: Tensor
    slopes: Tensor
    limits: Tensor  # of the regression: what calibration saw
    reach: Tensor
    factor: Tensor

    def __init__(self, width: int, types: int = 0) -> None:
        super().__init__()
        shapes = {"centre": [width], "whitening": [width, width], "slopes": [width + 1]}
        shapes |= {"limits": [2], "reach": [], "factor": [types] if types else []}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, evidence: Tensor, row_types: Tensor | None = None) -> Tensor:
        inputs, distances = self._inputs(evidence)
        factors = self.factor[row_types] if self.factor.dim() else self.factor
        return (factors * self._sizes(inputs @ self.slopes, distances))[:, None]

    @classmethod
    def fit(
        cls, trained_on: Tensor, evidence: Tensor, errors: Tensor, by_type: Sequence[Tensor] = ()
    ) -> Self:
        """`errors` [rows, components] and `evidence` are of rows that training never saw.

        `by_type` holds a mask of those rows for each type. A type with too few goes by all rows.
        """
        interval = cls(evidence.shape[1]).double()
        trained_on, errors = trained_on.double(), errors.double().abs()
        interval.centre = trained_on.mean(dim=0)
        variances, axes = torch.linalg.eigh(torch.atleast_2d(trained_on.T.cov(correction=0)))
        # The floor keeps rounding, in a direction that training never used, from looking strange.
        interval.whitening = axes * (variances + 1e-3 * variances.mean() + 1e-12).rsqrt()
        inputs, distances = interval._inputs(evidence.double())

        sizes = errors.mean(dim=1)
        interval.slopes, left_out = _ridge(inputs, (sizes + 0.1 * sizes.mean() + 1e-12).log())
        interval.limits = left_out.quantile(left_out.new_tensor([0.01, 0.99]))
        interval.reach = distances.quantile(0.99)
        ratios = errors / interval._sizes(left_out, distances)[:, None]
        own = [_bound(ratios[rows] if rows.sum() >= FEWEST_ROWS else ratios) for rows in by_type]
        interval.factor = torch.stack(own) if own else _bound(ratios)
        return interval.float()

    def _inputs(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        whitened = (evidence.to(self.centre.dtype) - self.centre) @ self.whitening
        distances = (whitened.square().mean(dim=1) + 1e-3).sqrt()
        directions = whitened / distances[:, None]
        weight = DISTANCE_WEIGHT * math.sqrt(len(self.centre))
        return torch.column_stack([directions, weight * distances.log()]), distances

    def _sizes(self, logarithms: Tensor, distances: Tensor) -> Tensor:
        return logarithms.clamp(*self.limits).exp() * (distances / self.reach).clamp(min=1)


def _bound(ratios: Tensor) -> Tensor:
    """What a further ratio stays within, nine times in ten."""
    rank = math.ceil(round(COVERAGE * (ratios.numel() + 1), 6))
    return ratios.flatten().kthvalue(rank).values


def _ridge(inputs: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The slopes, and `inputs @ slopes` as each row would get it if left out of the fit."""
    centre, values = inputs.mean(dim=0), values - values.mean()
    left, singular, right = torch.linalg.svd(inputs - centre, full_matrices=False)
    kept = singular**2 / (singular**2 + PENALTIES[:, None])  # [penalties, directions]
    projected = left.T @ values
    leverages = kept @ left.square().T + 1 / len(values)
    residuals = (values - (kept * projected) @ left.T) / (1 - leverages)
    best = residuals.square().mean(dim=1).argmin()
    slopes = right.T @ (singular / (singular**2 + PENALTIES[best]) * projected)
    # Leaving a row out also shifts the mean, which is no knowledge about that row.
    return slopes, values - residuals[best] + values / (len(values) - 1) + centre @ slopes
