"""Real spherical harmonics of an edge's direction."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from gnnzoo.graph import attributes
from gnnzoo.nn.precision import full_precision


def edge_harmonics(vectors: Tensor, top: int) -> Tensor:
    """Return the real spherical harmonics of vectors' directions, as a graph holds them.

    Args:
        vectors: [n, 3], of any length but zero.
        top: The highest degree.

    Returns:
        [n, (top + 1)^2 - 1]: the degrees from 1 to `top`, side by side.
    """
    units = (vectors / vectors.norm(dim=1, keepdim=True)).T.contiguous()
    degrees = [units.new_ones(1, len(vectors))]
    with full_precision(units):
        for coupling in _couplings_on(units.device, units.dtype, top):
            degrees.append(coupling @ (degrees[-1][:, None] * units).flatten(0, 1))
    return torch.cat(degrees[1:]).T


@cache
def _couplings_on(device: torch.device, dtype: torch.dtype, top: int) -> list[Tensor]:
    """Return `_couplings` as tensors. A copy at each step would wait for a GPU."""
    with torch.inference_mode(False):  # they outlive a validation, and training differentiates them
        return [torch.tensor(matrix, dtype=dtype, device=device) for matrix in _couplings(top)]


@cache
def _couplings(top: int) -> list[np.ndarray]:
    """Return, for each degree, the matrix that makes it from the degree below times x, y and z.

    These are Clebsch-Gordan coefficients. A fit to the graph's own harmonics finds them exactly.
    """
    units = np.random.default_rng(0).normal(size=(3, 200))
    units /= np.linalg.norm(units, axis=0)
    x, y, z = units
    harmonics = np.array([np.ones_like(x), *attributes.spherical_harmonics(x, y, z, top)])
    couplings = []
    for degree in range(1, top + 1):
        below, wanted = (harmonics[k**2 : (k + 1) ** 2] for k in (degree - 1, degree))
        products = (below[:, None] * units).reshape(-1, len(x))
        couplings.append(np.linalg.lstsq(products.T, wanted.T, rcond=1e-9)[0].T.round(14))
    return couplings
