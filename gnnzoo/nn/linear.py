"""Linear maps, by the library that multiplies matrices fastest on this machine."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnzoo.nn.cpu import numpy_multiplies_faster

LEAST_WORK = 2**20  # multiplications; in a smaller product, the detour costs more than it saves


class Linear(nn.Linear):
    """`nn.Linear` by way of `linear`. Every `nn.Linear` of a network becomes one."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def use_fast_linear(network: nn.Module) -> None:
    """Turn each plain `nn.Linear` into a `Linear`, in place. Weights and their names stay."""
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`. [..., inputs], [outputs, inputs], [outputs] -> [..., outputs]"""
    if not _suits_numpy(x, weight, x.numel() * len(weight)):
        return functional.linear(x, weight, bias)
    if x.dim() == 2:
        return _Linear.apply(x, weight, bias)
    return _Linear.apply(x.reshape(-1, x.shape[-1]), weight, bias).view(*x.shape[:-1], -1)


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` for matrices or stacks of them, where no gradient is needed."""
    if _suits_numpy(left, right, left.numel() * right.shape[-1]):
        return _by_numpy(left, right)
    return left @ right


def _suits_numpy(left: Tensor, right: Tensor, work: int) -> bool:
    return (
        not torch.compiler.is_compiling()
        and work >= LEAST_WORK
        and left.is_cpu
        and left.layout == torch.strided
        and left.dtype == right.dtype == torch.float32
        and numpy_multiplies_faster()
        and not torch.is_autocast_enabled("cpu")
    )


def _by_numpy(left: Tensor, right: Tensor) -> Tensor:
    out = left.new_empty(*left.shape[:-1], right.shape[-1])
    with np.errstate(all="ignore"):  # as torch, which leaves a NaN for the caller to find
        np.matmul(left.numpy(force=True), right.numpy(force=True), out=out.numpy())
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        out = _by_numpy(x, weight.T)
        return out if bias is None else out.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        of_x, of_weight, of_bias = ctx.needs_input_grad
        # Training on forces differentiates this gradient again.
        multiply = _differentiable_product if torch.is_grad_enabled() else _by_numpy
        return (
            multiply(grad, weight) if of_x else None,
            multiply(grad.T, x) if of_weight else None,
            grad.sum(dim=0) if of_bias else None,
        )


def _differentiable_product(left: Tensor, right: Tensor) -> Tensor:
    return _Linear.apply(left, right.T, None)
