"""Reductions of rows into groups. [rows, ...] -> [size, ...]; zero where no row goes.

They use PyG only where it can help, since importing it takes longer than importing torch.
"""

from torch import Tensor


def weighted_sum(values: Tensor, weights: Tensor, index: Tensor, size: int) -> Tensor:
    """Add row i, `weights[i]` times, to row `index[i]`."""
    weighted = values * _along(weights, values)
    return weighted.new_zeros(size, *values.shape[1:]).index_add_(0, index, weighted)


def weighted_mean(values: Tensor, weights: Tensor, index: Tensor, size: int) -> Tensor:
    totals = weights.new_zeros(size).index_add_(0, index, weights)
    return weighted_sum(values, weights / totals.index_select(0, index), index, size)


def maximum(values: Tensor, index: Tensor, size: int) -> Tensor:
    if values.is_cuda and values.requires_grad:
        from torch_geometric.utils import scatter  # it takes torch-scatter's kernel, if installed

        return scatter(values, index, 0, size, reduce="max")
    zeros = values.new_zeros(size, *values.shape[1:])
    spread = _along(index, values).expand_as(values)
    return zeros.scatter_reduce_(0, spread, values, "amax", include_self=False)


def _along(vector: Tensor, values: Tensor) -> Tensor:
    return vector.view(-1, *[1] * (values.dim() - 1))
