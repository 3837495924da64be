"""Muon (Jordan et al. 2024): momentum, orthogonalised, for a network's hidden matrices.

torch's own works in bfloat16, which most CPUs emulate very slowly, and takes one matrix at a time.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gnnzoo.nn.linear import product

MOMENTUM = 0.95


class Muon(torch.optim.AdamW):
    """Muon on the parameter groups marked `"muon": True`, and AdamW on the others."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            if group.get("muon"):
                self._step_matrices(group["params"], group["lr"], group["weight_decay"])
        super().step()
        return loss

    def _step_matrices(self, matrices: list[Tensor], rate: float, decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            if matrix.grad is None:
                continue
            state = self.state[matrix]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
            direction = matrix.grad.lerp(
                state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM
            )
            matrix.grad = None  # so that AdamW passes it over
            if matrix.shape[0] > matrix.shape[1]:
                matrix, direction = matrix.T, direction.T
            by_shape[matrix.shape].append((matrix, direction))
        for shape, pairs in by_shape.items():
            updates = orthogonalised(torch.stack([direction for _, direction in pairs]))
            for (matrix, _), update in zip(pairs, updates, strict=True):
                # This scale matches the size of AdamW's steps, so one rate serves both.
                matrix.mul_(1 - rate * decay).add_(update, alpha=-rate * 0.2 * shape[1] ** 0.5)


def orthogonalised(x: Tensor) -> Tensor:
    """Push singular values towards 1 by Newton-Schulz steps. [matrices, rows, columns >= rows]"""
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = product(x, x.mT)
        step = product(gram, gram).mul_(2.0315).sub_(gram, alpha=4.775)
        x = product(step, x).add_(x, alpha=3.4445)
    return x
