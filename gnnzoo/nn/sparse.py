"""Many weighted sums over each atom's edges at once: on a CPU, a product with a sparse matrix.

`embedding_bag` gathers, multiplies and sums in one pass, with no [edges, sums, width] in between.
Its own gradient sorts the entries at every call, so the gradients are written out here. They can be
differentiated again, as training on forces does.
"""

import warnings
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

FEW_ATOMS = 12  # up to here, a dense product is done before a sparse one has begun


class WeightedSums:
    """Several weighted sums of edges' values into their receivers, at once.

    Args:
        weights: [edges, sums]: a column for each sum.
        receivers: [edges]: the atom that each edge goes to.
        atoms: The number of atoms.
        sizes: The values are cut into equal parts, one for each of these. The first part goes
            into the first `sizes[0]` sums, and so on. By default there is one part.
    """

    def __init__(
        self, weights: Tensor, receivers: Tensor, atoms: int, sizes: Sequence[int] = ()
    ) -> None:
        self.weights, self.receivers, self.atoms = weights, receivers, atoms
        self.sizes = list(sizes) or [weights.shape[1]]

    def __call__(self, values: Tensor) -> Tensor:
        """[edges, parts * width] -> [sums, atoms, width]"""
        has_kernel = values.is_cpu and values.dtype == self.weights.dtype
        has_kernel = has_kernel and not torch.is_autocast_enabled("cpu")
        if torch.compiler.is_compiling() or not has_kernel or not values.numel():
            return self.plain(values)
        width = values.shape[1] // len(self.sizes)
        rows = values.reshape(-1, width).contiguous()
        if self.atoms <= FEW_ATOMS:
            return (self._dense @ rows).view(-1, self.atoms, width)
        sums = _Product.apply(rows, self.weights, self, False)
        return sums.view(-1, self.atoms, width)

    def plain(self, values: Tensor) -> Tensor:
        """Return the sums in plain torch. The sparse product must equal this."""
        sums, parts = [], values.chunk(len(self.sizes), dim=1)
        for weights, part in zip(self.weights.split(self.sizes, dim=1), parts, strict=True):
            terms = weights[:, :, None] * part[:, None]
            zeros = terms.new_zeros(self.atoms, *terms.shape[1:])
            sums.append(zeros.index_add(0, self.receivers, terms))
        return torch.cat(sums, dim=1).transpose(0, 1)

    @cached_property
    def _parts(self) -> np.ndarray:
        """For each sum, the part that goes into it."""
        return np.repeat(_count(len(self.sizes)), self.sizes)

    @cached_property
    def _matrix(self) -> "_Sparse":
        """The map from rows (edge, part) to rows (sum, atom)."""
        (edges, sums), receivers = self.weights.shape, self.receivers.numpy()
        order = np.argsort(receivers, kind="stable").astype(np.int32)
        first_edges = np.searchsorted(receivers, _count(self.atoms), sorter=order)
        return _Sparse(
            starts=_indices(_count(sums)[:, None] * edges + first_edges),
            columns=_indices(order * len(self.sizes) + self._parts[:, None]),
            values=self.weights.detach().index_select(0, torch.from_numpy(order)).T.flatten(),
        )

    @cached_property
    def _transpose(self) -> "_Sparse":
        edges, sums = self.weights.shape
        first_sums = np.cumsum(self.sizes) - self.sizes
        return _Sparse(
            starts=_indices(_count(edges)[:, None] * sums + first_sums),
            columns=_indices(self.receivers.int().numpy()[:, None] + _count(sums) * self.atoms),
            values=self.weights.detach().flatten(),
        )

    @cached_property
    def _dense(self) -> Tensor:
        edges, sums = self.weights.shape
        rows = self.receivers.numpy()[:, None] + _count(sums) * self.atoms
        columns = _count(edges)[:, None] * len(self.sizes) + self._parts
        zeros = self.weights.new_zeros(sums * self.atoms, edges * len(self.sizes))
        return zeros.index_put_((_indices(rows), _indices(columns)), self.weights.flatten())


class _Sparse(NamedTuple):
    """A matrix whose row i has the entries from `starts[i]` up to the next row's start."""

    starts: Tensor
    columns: Tensor
    values: Tensor

    def times(self, x: Tensor) -> Tensor:
        rows = x.detach().contiguous()
        return torch.embedding_bag(rows, self.columns, self.starts, False, 0, False, self.values)[0]

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """`left @ right.T`, at the entries alone."""
        _silence_beta_notice()
        bounds = torch.cat([self.starts, self.starts.new_tensor([len(self.columns)])])
        shape = len(left), len(right)
        entries = torch.sparse_csr_tensor(
            bounds, self.columns, self.values, shape, check_invariants=False
        )
        return torch.sparse.sampled_addmm(entries, left, right.T, beta=0).values()


class _Product(torch.autograd.Function):
    """The matrix of `sums`, or its transpose, times `x`. `weights` are those of `sums`."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weights: Tensor, sums: WeightedSums, transposed: bool
    ) -> Tensor:
        ctx.sums, ctx.transposed = sums, transposed
        ctx.save_for_backward(x if weights.requires_grad else None, weights)
        return (sums._transpose if transposed else sums._matrix).times(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weights), grad = ctx.saved_tensors, grad.contiguous()
        of_x = of_weights = None
        if ctx.needs_input_grad[0]:
            of_x = _Product.apply(grad, weights, ctx.sums, not ctx.transposed)
        if ctx.needs_input_grad[1]:
            of_weights = _Dots.apply(*((grad, x) if ctx.transposed else (x, grad)), ctx.sums)
        return of_x, of_weights, None, None


class _Dots(torch.autograd.Function):
    """For each weight of `sums`: the row that it reads, dotted with the row that it feeds."""

    @staticmethod
    def forward(ctx: Any, read: Tensor, fed: Tensor, sums: WeightedSums) -> Tensor:
        ctx.sums = sums
        ctx.save_for_backward(read, fed)
        dots = sums._transpose.dots(read, fed)
        return dots.view_as(sums.weights).clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        read, fed = ctx.saved_tensors
        sums = WeightedSums(grad, ctx.sums.receivers, ctx.sums.atoms, ctx.sums.sizes)
        return _Product.apply(fed, grad, sums, True), _Product.apply(read, grad, sums, False), None


@cache
def _silence_beta_notice() -> None:
    """torch warns of its first compressed sparse tensor, and never again."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.eye(1).to_sparse_csr()


def _count(stop: int) -> np.ndarray:
    return np.arange(stop, dtype=np.int32)


def _indices(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.astype(np.int32, copy=False).ravel())
