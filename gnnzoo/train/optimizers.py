"""The optimiser and the learning-rate schedule that a recipe names."""

import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from gnnzoo.nn import ElementEmbedding
from gnnzoo.predictor.network import Network
from gnnzoo.train.config import TrainConfig
from gnnzoo.train.muon import Muon


def make_optimizer(network: Network, recipe: TrainConfig, fused: bool) -> Optimizer:
    parameters = [p for p in network.parameters() if p.requires_grad]
    rate, decay = recipe.learning_rate, recipe.weight_decay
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
    """The share of the peak rate at a step: a linear rise, then a linear fall."""
    rising = int(recipe.warmup * total_steps)
    if step < rising:
        return (step + 1) / (rising + 1)
    progress = min(1.0, (step - rising) / (total_steps - rising))
    return 1 - progress * (1 - recipe.final_rate)


def _hidden_matrices(network: Network) -> set[torch.Tensor]:
    """All matrices but look-up tables, whose rows are unrelated, and the narrow output layers."""
    return {
        parameter
        for module in network.modules()
        if not isinstance(module, nn.Embedding | ElementEmbedding)
        for parameter in module.parameters(recurse=False)
        if parameter.dim() == 2 and min(parameter.shape) >= 8
    }
