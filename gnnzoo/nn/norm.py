"""Batch normalisation of rows that each stand for several."""

from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

EPSILON = 1e-5
MOMENTUM = 0.1


class WeightedBatchNorm(nn.Module):
    """`BatchNorm1d` for folded graphs: row i counts as if it were there `weights[i]` times.

    Call it with the rows [rows, width] and their weights [rows]. Under DDP the statistics are
    those of all processes together.

    Args:
        width: The features of a row.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        running = (self.running_mean, self.running_var)
        x = x.to(self.weight.dtype)  # sums of squares need full precision
        if not self.training:
            return functional.batch_norm(x, *running, self.weight, self.bias, eps=EPSILON)
        return _Normalise.apply(x, weights, self.weight, self.bias, *running)

    def after(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of a linear map followed by this norm, in evaluation mode."""
        scale = self.weight * (self.running_var + EPSILON).rsqrt()
        return weight * scale[:, None], (bias - self.running_mean) * scale + self.bias


class _Normalise(torch.autograd.Function):
    """Written out because autograd's version passes over the rows three times as often."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weights: Tensor,
        gain: Tensor,
        bias: Tensor,
        running_mean: Tensor,
        running_var: Tensor,
    ) -> Tensor:
        total = _summed_over_processes(weights.sum())
        shares = weights / total.clamp(min=1)
        # With `out`, autocast leaves these products in full precision.
        mean = _summed_over_processes(torch.mv(x.T, shares, out=torch.empty_like(bias)))
        centred = x - mean
        out = centred.square()
        variance = _summed_over_processes(torch.mv(out.T, shares, out=torch.empty_like(bias)))
        scale = (variance + EPSILON).rsqrt_()

        momentum = (total > 1) * MOMENTUM  # fewer than two rows say nothing about a spread
        running_mean.lerp_(mean, momentum.to(x.dtype))
        running_var.lerp_(variance * (total / (total - 1).clamp(min=1)), momentum.to(x.dtype))

        ctx.save_for_backward(centred, shares, scale, gain)
        return torch.addcmul(bias, centred, scale * gain, out=out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        centred, shares, scale, gain = ctx.saved_tensors
        grad_x = grad * centred
        grad_bias, grad_gain = grad.sum(0), grad_x.sum(0) * scale
        offset = _summed_over_processes(grad_bias)
        slope = _summed_over_processes(grad_gain) * scale
        torch.addcmul(offset, centred, slope, out=grad_x)
        torch.addcmul(grad, grad_x, shares[:, None], value=-1, out=grad_x)
        return grad_x.mul_(scale * gain), None, grad_gain, grad_bias, None, None


def _summed_over_processes(values: Tensor) -> Tensor:
    if distributed.is_available() and distributed.is_initialized():
        values = values.clone()
        distributed.all_reduce(values)
    return values
