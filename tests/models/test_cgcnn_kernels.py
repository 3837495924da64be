import copy

import pytest
import torch
from torch.testing import assert_close

from gnnzoo.models.zoo.cgcnn import GatedConvolution


def make_inputs(atoms, edges, width, scale=1.0):
    return (
        (scale * torch.randn(atoms, width)).requires_grad_(),
        torch.rand(edges, 5, requires_grad=True),
        torch.randint(atoms, (2, edges)),
        torch.randint(1, 4, (atoms,)).float(),
        torch.randint(1, 7, (edges,)).float(),
    )


@pytest.mark.parametrize(
    ("atoms", "edges", "width", "scale"),
    [(30, 200, 64, 1), (9, 40, 7, 1), (30, 200, 16, 30), (4, 0, 8, 1)],
)
def test_fused_kernels_equal_the_definition_in_float64(atoms, edges, width, scale):
    torch.manual_seed(0)
    layer = GatedConvolution(width, 5)
    for norm in (layer.edge_norm, layer.atom_norm):
        torch.nn.init.normal_(norm.weight, std=scale)
        torch.nn.init.normal_(norm.bias)
    exact = copy.deepcopy(layer).double()
    inputs = make_inputs(atoms, edges, width, scale)
    doubled = [x.double() if x.is_floating_point() else x for x in inputs]

    found, expected = layer(*inputs), exact.plain(*doubled)
    assert "Fused" in found.grad_fn.name()
    direction = torch.randn_like(found)
    ours = torch.autograd.grad(found, [*inputs[:2], *layer.parameters()], direction)
    theirs = torch.autograd.grad(expected, [*doubled[:2], *exact.parameters()], direction.double())
    pairs = zip(
        [found, *ours, *layer.buffers()], [expected, *theirs, *exact.buffers()], strict=True
    )
    for value, reference in pairs:
        size = float(reference.detach().abs().max()) if reference.numel() else 0
        assert_close(value.double(), reference, rtol=0, atol=1e-5 * max(size, 1e-3))


def test_nan_is_not_swallowed():
    inputs = make_inputs(6, 20, 8)
    inputs[1].detach()[3, 0] = torch.nan
    assert GatedConvolution(8, 5)(*inputs).isnan().any()


def test_an_index_past_the_atoms_is_an_error():
    inputs = make_inputs(6, 20, 8)
    inputs[2][0, 0] = 6
    with pytest.raises(IndexError):
        GatedConvolution(8, 5)(*inputs)
