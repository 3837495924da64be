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
    """Return a multilayer perceptron.

    Args:
        widths: The features of the input, of each hidden layer, and of the output.
        activation: The class of what follows each hidden layer, such as `nn.SiLU`.
        last: Whether an activation follows the output too.
    """
    layers = [m for pair in pairwise(widths) for m in (nn.Linear(*pair), activation())]
    return nn.Sequential(*(layers if last else layers[:-1]))


def residual_mlp(widths: Sequence[int]) -> nn.Sequential:
    """Return the output layers of Roost and CrabNet, from `widths[0]` features to `widths[-1]`."""
    return nn.Sequential(*(_Residual(*pair) for pair in pairwise(widths)))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.skip = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x).relu() + self.skip(x)


def keep_variance(network: nn.Module, gain: float = 1.0) -> None:
    """Initialise each linear layer so that its output has the spread of its input.

    torch's own initialisation shrinks the spread at every layer, so a deep stack is slow to start.

    Args:
        network: The module whose linear layers are changed, in place.
        gain: A further factor on the spread.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=gain / math.sqrt(layer.in_features))
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class EdgeLinear(nn.Linear):
    """A linear map of [receiver, sender, edge] on each edge.

    The atoms' share is computed before they are gathered, since edges far outnumber them.

    Args:
        atom_width: The features of an atom.
        edge_width: The features of an edge.
        width: The features of the result.
    """

    def __init__(self, atom_width: int, edge_width: int, width: int) -> None:
        super().__init__(2 * atom_width + edge_width, width)

    def forward(self, atoms: Tensor, edges: Tensor, edge_index: Tensor) -> Tensor:  # type: ignore[override]
        """[atoms, atom_width], [edges, edge_width], [2, edges] -> [edges, width]"""
        return edge_linear(atoms, edges, edge_index, self.weight, self.bias)


def edge_linear(
    atoms: Tensor, edges: Tensor, edge_index: Tensor, weight: Tensor, bias: Tensor
) -> Tensor:
    """Return what an `EdgeLinear` with this weight and bias does."""
    sections = atoms.shape[1], atoms.shape[1], edges.shape[1]
    of_receiver, of_sender, of_edge = weight.split(sections, dim=1)
    senders, receivers = edge_index
    joined = linear(edges, of_edge)
    joined += linear(atoms, of_receiver, bias).index_select(0, receivers)
    joined += linear(atoms, of_sender).index_select(0, senders)
    return joined
