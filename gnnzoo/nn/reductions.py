"""Sums and means in which each row stands for several."""

from torch import Tensor
from torch_geometric.utils import scatter


def weighted_sum(values: Tensor, weights: Tensor, index: Tensor, size: int) -> Tensor:
    """Add row i, `weights[i]` times, to row `index[i]`. [rows, ...] -> [size, ...]"""
    return scatter(values * weights.view(-1, *[1] * (values.dim() - 1)), index, 0, size)


def weighted_mean(values: Tensor, weights: Tensor, index: Tensor, size: int) -> Tensor:
    """As `weighted_sum`, divided by the summed weight; zero where no row goes."""
    return weighted_sum(values, weights / scatter(weights, index, 0, size)[index], index, size)
