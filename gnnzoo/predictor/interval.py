"""A 90% interval's half-width, judged from the features that a head reads."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from gnnzoo.targets.kind import COVERAGE

CONFIDENCE = 0.9  # the share of calibrations after which the true coverage is at least that
FEWEST_ROWS = 9  # with fewer, even the largest error is exceeded more than one time in ten
PENALTIES = torch.logspace(0, 6, 13, dtype=torch.float64)
SIGNAL_WEIGHT = 4  # distance and spread are two inputs among a hundred, and the surest: shrunk less
LARGEST_OFFSET = 40  # of the regression, which has no intercept: float32 must hold its exponential
CV_FOLDS = 20  # in which groups of rows are left out of the regression
HINTS = 3  # the values that a head gives for each component; see `Head.error_hints`
LEAST_PROFILE = 0.02  # of the usual error; a component that was never wrong keeps some width
NARROWEST = 1e-4  # in standard deviations of the labels; also the least spread that counts


class Interval(nn.Module):
    """Split conformal prediction, with errors divided by their expected size.

    The logarithm of that size is a ridge regression on the features, on their Mahalanobis distance
    from the training rows and, with `spread`, on the deviation among the model's members. Past the
    distances or spreads that calibration saw, the width grows in proportion.
    [rows, width] -> [rows, 1], on the network's scale.

    Each of the `types` of pairs has its own factor, since their errors have unlike tails.

    So has each of the `components` of a curve or tensor, and the result is then [rows, components].
    A row's size is shared out among them by their usual errors and by its head's `error_hints`.
    """

    centre: Tensor
    whitening: Tensor
    slopes: Tensor
    limits: Tensor  # of the regression: what calibration saw
    reach: Tensor  # of the distance, and of any spread
    factor: Tensor
    profile: Tensor  # [components]: the part of their errors that no hint explains
    hint_weights: Tensor
    # How many times as wide the 95% interval is, which Matbench takes. `fit` sets it from the same
    # rows, and a run records it in its metrics; a model file does not hold it.
    stretch_to_95: float | None = None

    def __init__(
        self, width: int, types: int = 0, spread: bool = False, components: int = 0
    ) -> None:
        super().__init__()
        shapes = {"centre": [width], "whitening": [width, width], "slopes": [width + 1 + spread]}
        shapes |= {"limits": [2], "reach": [2] if spread else []}
        shapes["factor"] = [types or components] if types or components else []
        if components:
            shapes |= {"profile": [components], "hint_weights": [HINTS]}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def forward(
        self,
        hidden: Tensor,
        row_types: Tensor | None = None,
        spreads: Tensor | None = None,
        hints: Tensor | None = None,
    ) -> Tensor:
        inputs, signals = self._inputs(hidden, spreads)
        sizes = self._sizes(inputs @ self.slopes, signals)[:, None]
        if hints is not None:
            factors = self.factor * (self.profile + hints.to(self.profile) @ self.hint_weights)
        else:
            factors = self.factor[row_types, None] if self.factor.dim() else self.factor
        return (factors * sizes).clamp(min=NARROWEST)

    @classmethod
    def fit(
        cls,
        trained_on: Tensor,
        hidden: Tensor,
        errors: Tensor,
        by_type: Sequence[Tensor] = (),
        spreads: Tensor | None = None,
        structures: Tensor | None = None,
        hints: Tensor | None = None,
        by_structure: bool = False,
    ) -> Self:
        """Return the interval for `errors` [rows, components] of rows that training never saw.

        `trained_on` and `hidden` are the features of training rows and of those rows.
        `by_type` holds a mask of the rows for each type; a type with too few goes by all rows.
        `structures` [rows] numbers the structure of each atom or pair.
        With `hints` [rows, components, HINTS], each component gets a width of its own.
        With `by_structure`, the regression is judged on whole `structures` that it did not see:
        it would recognise a crystal at one temperature from its rows at the others.
        """
        interval = cls(hidden.shape[1], components=0 if hints is None else hints.shape[1]).double()
        trained_on, errors = trained_on.double(), errors.double().abs()
        interval.centre = trained_on.mean(dim=0)
        variances, axes = torch.linalg.eigh(torch.atleast_2d(trained_on.T.cov(correction=0)))
        # The floor keeps rounding, in a direction that training never used, from looking strange.
        interval.whitening = axes * (variances + 1e-3 * variances.mean() + 1e-12).rsqrt()
        inputs, signals = interval._inputs(hidden.double(), spreads)

        sizes = errors.mean(dim=1)
        if hints is not None:
            interval.profile, interval.hint_weights = _fit_profile(errors, hints.double())
            expected = interval.profile + hints.double() @ interval.hint_weights
            sizes, errors = sizes / expected.mean(dim=1), errors / expected
        logarithms = (sizes + 0.1 * sizes.mean() + 1e-12).log()
        interval.slopes, left_out = _ridge(inputs, logarithms, structures if by_structure else None)
        interval.limits = left_out.quantile(left_out.new_tensor([0.01, 0.99]))
        interval.reach = signals.quantile(0.99, dim=0).squeeze()
        ratios = errors / interval._sizes(left_out, signals)[:, None]
        structures = torch.arange(len(ratios)) if structures is None else structures
        usual = _tolerance_limit(ratios, structures)
        own = [
            _tolerance_limit(ratios[rows], structures[rows]) if rows.sum() >= FEWEST_ROWS else usual
            for rows in by_type
        ]
        if hints is not None:
            # At least the usual one, or the few peaks at a mostly flat point would have no room.
            own = [_tolerance_limit(x, structures).maximum(usual) for x in ratios.split(1, dim=1)]
        interval.factor = torch.stack(own) if own else usual
        wider = _tolerance_limit(ratios, structures, coverage=0.95)
        interval.stretch_to_95 = max(1.0, float(wider / usual)) if usual > 0 else 1.0
        return interval.float()

    def _inputs(self, hidden: Tensor, spreads: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the regression's inputs, and the distance and any spread as [rows, 1 or 2]."""
        whitened = (hidden.to(self.centre.dtype) - self.centre) @ self.whitening
        signals = distances = (whitened.square().mean(dim=1, keepdim=True) + 1e-3).sqrt()
        if spreads is not None:
            signals = torch.column_stack([distances, spreads.to(distances.dtype) + NARROWEST])
        weight = SIGNAL_WEIGHT * math.sqrt(len(self.centre))
        return torch.column_stack([whitened / distances, weight * signals.log()]), signals

    def _sizes(self, logarithms: Tensor, signals: Tensor) -> Tensor:
        beyond = (signals / self.reach).amax(dim=1).clamp(min=1)
        return logarithms.clamp(*self.limits).exp() * beyond


def _fit_profile(errors: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
    """Return the profile and the hints' weights, none negative, whose sum best fits `errors`."""
    from scipy.optimize import nnls  # predicting needs no SciPy

    usual = errors.mean(dim=0)
    floor = LEAST_PROFILE * (usual + usual.mean()) + 1e-12
    terms = torch.cat([usual.expand_as(errors)[:, :, None], hints], dim=2)
    expected = (usual + floor).expand_as(errors)
    for _ in range(3):  # an error varies in proportion to its expected size, so that weighs it
        matrix, wanted = (terms / expected[:, :, None]).flatten(0, 1), (errors / expected).flatten()
        weights = torch.from_numpy(nnls(matrix.numpy(), wanted.numpy())[0])
        expected = terms @ weights + floor
    return weights[0] * usual + floor, weights[1:]


def _tolerance_limit(ratios: Tensor, structures: Tensor, coverage: float = COVERAGE) -> Tensor:
    """Return the tolerance limit that holds `coverage` of new `ratios`, with 90% confidence.

    The plain 90% quantile is right only on average: that of 21 rows covers under 85% in one
    calibration of six. So this takes the 95th of 100 values, and the 913th of 1,000 (Wilks 1941).
    Below 22 values even the largest is too small, and it is stretched along an exponential tail.
    """
    from scipy.special import bdtrik  # predicting needs no SciPy

    ordered = ratios.flatten().sort().values
    count = _independent_values(ratios <= ordered[int(coverage * len(ordered))], structures)
    rank = math.ceil(bdtrik(CONFIDENCE, count, coverage)) + 1
    stretch = 1.0
    if rank > count:
        reached = (1 - CONFIDENCE) ** (1 / count)  # the coverage that the largest is sure of
        rank, stretch = count, math.log(1 - coverage) / math.log(1 - reached)
    level = rank / (count + 1)
    bound = ordered[min(math.ceil(round(level * (len(ordered) + 1), 6)), len(ordered)) - 1]
    # Where nine in ten errors are 0, as for gaps of metals, the interval is that of the others.
    return stretch * (bound if bound > 0 else ordered[int((ordered == 0).sum()) % len(ordered)])


def _independent_values(covered: Tensor, structures: Tensor) -> int:
    """Return the effective sample size, given that one structure's values are correlated."""
    _, structures, rows = structures.unique(return_inverse=True, return_counts=True)
    covered, count = covered.double(), len(rows)
    if count == covered.numel():
        return count
    share = covered.mean()
    excess = torch.bincount(structures, (covered - share).sum(dim=1))
    variance = excess.square().sum() / covered.numel() ** 2 * count / max(count - 1, 1)
    effective = (share * (1 - share) / variance).nan_to_num(count)
    return int(effective.clamp(count, covered.numel()))


def _ridge(inputs: Tensor, values: Tensor, groups: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return a ridge regression's slopes, and each row's leave-one-out `inputs @ slopes`.

    With `groups` [rows], each row is left out together with the rest of its group.
    """
    centre, values = inputs.mean(dim=0), values - values.mean()
    left, singular, right = torch.linalg.svd(inputs - centre, full_matrices=False)
    kept = singular**2 / (singular**2 + PENALTIES[:, None])  # [penalties, directions]
    projected = left.T @ values
    if groups is None:
        leverages = kept @ left.square().T + 1 / len(values)
        residuals = (values - (kept * projected) @ left.T) / (1 - leverages)
        # Leaving a row out also shifts the mean, which is no knowledge about that row.
        mean_shift = values / (len(values) - 1)
    else:
        residuals = values - _held_out_fits(inputs - centre, values, groups)
        mean_shift = torch.zeros_like(values)
    candidates = (singular / (singular**2 + PENALTIES[:, None]) * projected) @ right
    # A steep slope on a signal that hardly varies gives a huge offset. The stiffest fit has none.
    is_too_steep = ((candidates @ centre).abs() > LARGEST_OFFSET) & (PENALTIES[-1] > PENALTIES)
    best = residuals.square().mean(dim=1).masked_fill(is_too_steep, math.inf).argmin()
    slopes = candidates[best]
    return slopes, values - residuals[best] + mean_shift + centre @ slopes


def _held_out_fits(inputs: Tensor, values: Tensor, groups: Tensor) -> Tensor:
    """Return each row's value by ridge regressions that never saw its group. [penalties, rows]"""
    cv_folds = groups.unique(return_inverse=True)[1] % CV_FOLDS
    gram, moments = inputs.T @ inputs, inputs.T @ values
    fits = values.new_empty(len(PENALTIES), len(values))
    for rows in (cv_folds == cv_fold for cv_fold in cv_folds.unique()):
        held_out = inputs[rows]
        variances, axes = torch.linalg.eigh(gram - held_out.T @ held_out)
        slopes = (moments - held_out.T @ values[rows]) @ axes / (variances + PENALTIES[:, None])
        fits[:, rows] = slopes @ (held_out @ axes).T
    return fits
