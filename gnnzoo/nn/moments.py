"""Learned angles that fold: the moments of edges' features about their receiver."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad


class Moments:
    """Sums, into each atom, of its edges' features times the harmonics of their directions.

    The features are cut into one group for each degree l, and a feature f gives the 2l + 1 sums
    M = sum over edges of weight * f * Y_l. They turn with the crystal, but their squared norm does
    not: it is the sum over pairs of edges of their weights, their features and P_l(cos angle). So
    a network sees angles, between neighbours of its own choosing, without a list of triplets.

    `harmonics` is [edges, (degrees + 1)^2 - 1], already weighted; `receivers` is [edges].
    """

    def __init__(self, harmonics: Tensor, receivers: Tensor, atoms: int) -> None:
        self.harmonics, self.receivers, self.atoms = harmonics, receivers, atoms
        self.degrees = round((harmonics.shape[1] + 1) ** 0.5) - 1
        self._sizes = [2 * degree + 1 for degree in range(1, self.degrees + 1)]

    def squared_norms(self, features: Tensor) -> Tensor:
        """[edges, width] -> [atoms, width]"""
        if missing := -features.shape[1] % self.degrees:
            return self.squared_norms(pad(features, (0, missing)))[:, :-missing]
        is_constant = not self.harmonics.requires_grad  # for forces they are not
        if is_constant and features.is_cpu and features.dtype == self.harmonics.dtype:
            by_group = features.reshape(-1, features.shape[1] // self.degrees)
            moments = _SparseProduct.apply(by_group, *self._matrices)
            norms = self._sum_by_degree @ moments.view(sum(self._sizes), -1).square()
            return norms.view(self.degrees, self.atoms, -1).transpose(0, 1).flatten(1)
        return self.plain(features)

    def plain(self, features: Tensor) -> Tensor:
        """The definition, which the sparse product must equal."""
        norms = []
        groups = features.chunk(self.degrees, dim=1)
        for group, harmonics in zip(groups, self.harmonics.split(self._sizes, dim=1), strict=True):
            terms = harmonics[:, :, None] * group[:, None]
            sums = terms.new_zeros(self.atoms, *terms.shape[1:]).index_add(0, self.receivers, terms)
            norms.append(sums.square().sum(dim=1))
        return torch.cat(norms, dim=1)

    @cached_property
    def _degree_of_column(self) -> Tensor:
        return torch.repeat_interleave(torch.tensor(self._sizes, dtype=torch.int32))

    @cached_property
    def _sum_by_degree(self) -> Tensor:
        return (torch.arange(self.degrees)[:, None] == self._degree_of_column).to(self.harmonics)

    @cached_property
    def _matrices(self) -> tuple["_Sparse", "_Sparse"]:
        """The map from rows (edge, degree) to rows (harmonic, atom), and its transpose."""
        edges, columns = self.harmonics.shape
        receivers, order = self.receivers.int().sort(stable=True)
        first_edges = torch.searchsorted(receivers, _count(self.atoms), out_int32=True)
        forwards = _Sparse(
            starts=(_count(columns)[:, None] * edges + first_edges).flatten(),
            columns=(order.int() * self.degrees + self._degree_of_column[:, None]).flatten(),
            values=self.harmonics.index_select(0, order).T.flatten(),
        )
        first_columns = (_count(self.degrees) + 1).square() - 1
        backwards = _Sparse(
            starts=(_count(edges)[:, None] * columns + first_columns).flatten(),
            columns=(self.receivers.int()[:, None] + _count(columns) * self.atoms).flatten(),
            values=self.harmonics.flatten(),
        )
        return forwards, backwards


class _Sparse(NamedTuple):
    """A matrix whose row i has the entries from `starts[i]` up to the next row's start."""

    starts: Tensor
    columns: Tensor
    values: Tensor


class _SparseProduct(torch.autograd.Function):
    """`embedding_bag` is torch's fastest sparse product, but its own gradient sorts the entries."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: _Sparse, transpose: _Sparse) -> Tensor:
        ctx.matrices = transpose, matrix
        starts, columns, values = matrix
        rows = x.detach().contiguous()
        return embedding_bag(columns, rows, starts, mode="sum", per_sample_weights=values)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _SparseProduct.apply(grad, *ctx.matrices), None, None


def _count(stop: int) -> Tensor:
    return torch.arange(stop, dtype=torch.int32)
