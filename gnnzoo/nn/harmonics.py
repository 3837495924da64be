"""Real spherical harmonics of an edge's direction."""

import torch
from torch import Tensor

from gnnzoo.graph import attributes


def edge_harmonics(vectors: Tensor, top: int) -> Tensor:
    """Degrees 1 to `top` side by side, as in a graph. [n, 3] -> [n, (top + 1)^2 - 1]"""
    x, y, z = (vectors / vectors.norm(dim=1, keepdim=True)).unbind(dim=1)
    return torch.stack(attributes.spherical_harmonics(x, y, z, top), dim=1)
