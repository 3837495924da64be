"""The optimiser and the learning-rate schedule that a recipe names."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from gnnzoo.nn import ElementEmbedding
from gnnzoo.nn.linear import product
from gnnzoo.predictor.network import Network
from gnnzoo.train.config import USUAL_DECAY, TrainConfig

MOMENTUM = 0.95


class Muon(torch.optim.AdamW):
    """Muon on the parameter groups marked `"muon": True`, and AdamW on the others."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update all parameters, and return the loss of `closure`, if there is one."""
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


def make_optimizer(network: Network, recipe: TrainConfig, fused: bool) -> Optimizer:
    """Return the recipe's optimiser for the network; with `fused`, in torch's fused form."""
    parameters = [p for p in network.parameters() if p.requires_grad]
    rate = recipe.learning_rate * (recipe.related_share if network.card.related else 1)
    decay = USUAL_DECAY if recipe.weight_decay is None else recipe.weight_decay
    members = network.card.members  # the mean loss gives each only its share of its own gradient
    if recipe.optimizer == "sgd":
        return SGD(parameters, rate * members, 0.9, weight_decay=decay / members, fused=fused)
    if recipe.optimizer == "adam":  # it adds the decay to the gradient, as SGD does
        return Adam(parameters, rate, weight_decay=decay / members, fused=fused)
    if recipe.optimizer == "muon":
        hidden = _hidden_matrices(network)
        groups: list[dict] = [
            {"params": [p for p in parameters if p in hidden], "muon": True},
            {"params": [p for p in parameters if p not in hidden]},
        ]
        return Muon(groups, rate, weight_decay=decay, fused=fused)
    return AdamW(parameters, rate, weight_decay=decay, fused=fused)


def rate_factor(recipe: TrainConfig, total_steps: int, step: int) -> float:
    """Return the share of the peak learning rate at a step: a linear rise, then a linear fall."""
    rising = int(recipe.warmup * total_steps)
    if step < rising:
        return (step + 1) / (rising + 1)
    progress = min(1.0, (step - rising) / (total_steps - rising))
    return 1 - progress * (1 - recipe.final_rate)


def _hidden_matrices(network: Network) -> set[torch.Tensor]:
    """Return the matrices for Muon: all but look-up tables and the narrow output layers."""
    return {
        parameter
        for module in network.modules()
        if not isinstance(module, nn.Embedding | ElementEmbedding)
        for parameter in module.parameters(recurse=False)
        if parameter.dim() == 2 and min(parameter.shape) >= 8
    }
