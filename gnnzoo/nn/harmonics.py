"""Real spherical harmonics of an edge's direction."""

from math import sqrt

import torch
from torch import Tensor

MAX_DEGREE = 3


def spherical_harmonics(directions: Tensor, degree: int) -> Tensor:
    """Unit vectors [n, 3] -> [n, 2 * degree + 1], whose squares sum to 1; for degrees 1 to 3."""
    if degree == 1:
        return directions
    x, y, z = directions.unbind(dim=1)
    xx, yy, zz, xy = x * x, y * y, z * z, x * y
    if degree == 2:
        terms = [xy, y * z, x * z, (xx - yy) / 2, (3 * zz - 1) / sqrt(12)]
        return sqrt(3) * torch.stack(terms, dim=1)
    terms = [
        sqrt(5 / 8) * y * (3 * xx - yy),
        sqrt(5 / 8) * x * (xx - 3 * yy),
        sqrt(15) * xy * z,
        sqrt(15 / 4) * z * (xx - yy),
        sqrt(3 / 8) * y * (5 * zz - 1),
        sqrt(3 / 8) * x * (5 * zz - 1),
        z * (5 * zz - 3) / 2,
    ]
    return torch.stack(terms, dim=1)
