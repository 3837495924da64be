"""Small layers that several architectures share."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from gnnzoo.nn.linear import linear


class ShiftedSoftplus(nn.Module):
    """Softplus moved to pass through the origin."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.softplus(x) - math.log(2)


def mlp(widths: Sequence[int], activation: type[nn.Module], last: bool = False) -> nn.Sequential:
    """Linear layers through `widths`, each activated; the final one only if `last`."""
    layers = [m for pair in pairwise(widths) for m in (nn.Linear(*pair), activation())]
    return nn.Sequential(*(layers if last else layers[:-1]))


def keep_variance(network: nn.Module, gain: float = 1.0) -> None:
    """Start each linear layer so that it passes on its input's spread, times `gain`.

    torch's own start shrinks it at every layer, and a deep stack then begins by learning nothing.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=gain / math.sqrt(layer.in_features))
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class EdgeLinear(nn.Linear):
    """A linear map of [receiver, sender, edge] on each edge.

    The atoms' share is computed before they are gathered, since edges far outnumber them.
    """

    def __init__(self, atom_width: int, edge_width: int, width: int) -> None:
        super().__init__(2 * atom_width + edge_width, width)

    def forward(self, atoms: Tensor, edges: Tensor, edge_index: Tensor) -> Tensor:  # type: ignore[override]
        """[atoms, atom_width], [edges, edge_width], [2, edges] -> [edges, width]"""
        return edge_linear(atoms, edges, edge_index, self.weight, self.bias)


def edge_linear(
    atoms: Tensor, edges: Tensor, edge_index: Tensor, weight: Tensor, bias: Tensor
) -> Tensor:
    """What an `EdgeLinear` with this weight and bias returns."""
    sections = atoms.shape[1], atoms.shape[1], edges.shape[1]
    of_receiver, of_sender, of_edge = weight.split(sections, dim=1)
    senders, receivers = edge_index
    joined = linear(edges, of_edge)
    joined += linear(atoms, of_receiver, bias).index_select(0, receivers)
    joined += linear(atoms, of_sender).index_select(0, senders)
    return joined
