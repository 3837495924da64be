"""Learned angles that fold: the moments of edges' features about their receiver."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from gnnzoo.nn.precision import full_precision
from gnnzoo.nn.sparse import WeightedSums


class Moments:
    """Sums, into each atom, of its edges' features times the harmonics of their directions.

    The features are cut into one group for each degree l, and a feature f gives the 2l + 1 sums
    M = sum over edges of weight * f * Y_l. They turn with the crystal, but their squared norm does
    not: it is the sum over pairs of edges of their weights, their features and P_l(cos angle). So
    a network sees angles, between neighbours of its own choosing, without a list of triplets.

    Args:
        harmonics: [edges, (degrees + 1)^2 - 1], already multiplied by the edges' weights.
        receivers: [edges]: the atom that each edge goes to.
        atoms: The number of atoms.
    """

    def __init__(self, harmonics: Tensor, receivers: Tensor, atoms: int) -> None:
        self.degrees = round((harmonics.shape[1] + 1) ** 0.5) - 1
        sizes = [2 * degree + 1 for degree in range(1, self.degrees + 1)]
        self.sums = WeightedSums(harmonics, receivers, atoms, sizes)

    def squared_norms(self, features: Tensor) -> Tensor:
        """Return the squared norm [atoms, width] of the moment of each feature [edges, width]."""
        if missing := -features.shape[1] % self.degrees:
            return self.squared_norms(pad(features, (0, missing)))[:, :-missing]
        squares = self.sums(features).square()  # [harmonics, atoms, width / degrees]
        with full_precision(squares):  # they may be beyond float16's range
            norms = self._sum_by_degree @ squares.flatten(1)
        return norms.view(self.degrees, *squares.shape[1:]).transpose(0, 1).flatten(1)

    @cached_property
    def _sum_by_degree(self) -> Tensor:
        harmonics = self.sums.weights
        places = torch.arange(1, harmonics.shape[1] + 1, device=harmonics.device)
        degrees = torch.arange(1, self.degrees + 1, device=harmonics.device)[:, None]
        return ((degrees**2 <= places) & (places < (degrees + 1) ** 2)).to(harmonics.dtype)
