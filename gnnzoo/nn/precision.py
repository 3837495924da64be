"""Keep mixed precision away from what needs all its digits."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def full_precision(like: Tensor) -> AbstractContextManager:
    """Return a context in which matrix products on the device of `like` keep their inputs' type.

    Learned features bear 16 bits. Geometry, and sums of squares, do not.
    """
    device = like.device.type
    if device != "meta" and torch.is_autocast_enabled(device):
        return torch.autocast(device, enabled=False)
    return nullcontext()
