"""Reductions of rows into groups. [rows, ...] -> [size, ...]; zero where no row goes.

They use PyG only where it can help, since importing it takes longer than importing torch.
"""

from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

BAG_MAXIMUM = 2  # the `mode` of torch.embedding_bag


def weighted_sum(values: Tensor, weights: Tensor, index: Tensor, size: int) -> Tensor:
    """Add row i, `weights[i]` times, to row `index[i]`."""
    weighted = values * _along(weights, values)
    return weighted.new_zeros(size, *values.shape[1:]).index_add_(0, index, weighted)


def weighted_mean(values: Tensor, weights: Tensor, index: Tensor, size: int) -> Tensor:
    """Average the rows of each group, with row i counted `weights[i]` times in group `index[i]`."""
    totals = weights.new_zeros(size).index_add_(0, index, weights)
    return weighted_sum(values, weights / totals.index_select(0, index), index, size)


def softmax_sum(values: Tensor, scores: Tensor, index: Tensor, size: int) -> Tensor:
    """Sum `values` [rows, heads, width] in each group, by the softmax of `scores` [rows, heads]."""
    # Shifted by each group's highest score, so that nothing overflows.
    shares = (scores - maximum(scores.detach(), index, size).index_select(0, index)).exp()
    totals = shares.new_zeros(size, shares.shape[1]).index_add_(0, index, shares)
    weighted = values * (shares / totals.index_select(0, index))[:, :, None]
    return weighted.new_zeros(size, *values.shape[1:]).index_add_(0, index, weighted)


def maximum(values: Tensor, index: Tensor, size: int) -> Tensor:
    """Take the maximum of each column over the rows of each group; row i is in `index[i]`."""
    if values.is_cuda and values.requires_grad and _has_torch_scatter():
        from torch_geometric.utils import scatter  # it takes torch-scatter's kernel

        return scatter(values, index, 0, size, reduce="max")
    if values.is_cpu and values.dim() == 2 and values.is_floating_point() and values.numel():
        return _maximum_by_position(values, index, size)
    zeros = values.new_zeros(size, *values.shape[1:])
    spread = _along(index, values).expand_as(values)
    return zeros.scatter_reduce_(0, spread, values, "amax", include_self=False)


@cache
def _has_torch_scatter() -> bool:
    """Without that package, PyG would warn of its absence, and then do what `maximum` does."""
    return find_spec("torch_scatter") is not None


def _maximum_by_position(values: Tensor, index: Tensor, size: int) -> Tensor:
    """Find each maximum's row first, so that the gradient need not search all rows again."""
    counts = torch.bincount(index, minlength=size)
    rows, starts = index.argsort(stable=True), counts.cumsum(0) - counts
    *_, winners = torch.embedding_bag(values.detach(), rows, starts, mode=BAG_MAXIMUM)
    return values.gather(0, winners).where(counts[:, None] > 0, 0)


def _along(vector: Tensor, values: Tensor) -> Tensor:
    return vector.view(-1, *[1] * (values.dim() - 1))
