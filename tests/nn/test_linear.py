import pytest
import torch

from gnnzoo.nn import linear as module
from gnnzoo.nn.reductions import maximum


@pytest.mark.parametrize("shape", [(7, 5), (7, 3, 5)])
def test_numpys_product_has_torchs_first_and_second_derivatives(monkeypatch, shape):
    monkeypatch.setattr(module, "LEAST_WORK", 0)
    monkeypatch.setattr(module, "numpy_multiplies_faster", lambda: True)
    torch.manual_seed(0)
    inputs = [torch.randn(size, requires_grad=True) for size in (shape, (4, 10), (4,))]
    found = []
    for linear in (module.linear, torch.nn.functional.linear):
        out = linear(inputs[0], inputs[1][:, 5:], inputs[2])
        first = torch.autograd.grad(out.sin().sum(), inputs, create_graph=True)
        second = torch.autograd.grad(sum(x.square().sum() for x in first), inputs)
        found.append([out, *first, *second])
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-4)


def test_the_maximum_of_unsorted_and_empty_groups():
    values = torch.tensor([[-1.0, 5], [2, 3], [-3, 6]], requires_grad=True)
    found = maximum(values, torch.tensor([2, 0, 2]), 4)
    assert found.tolist() == [[2, 3], [0, 0], [-1, 6], [0, 0]]
    assert torch.autograd.grad(found.sum(), values)[0].tolist() == [[1, 0], [1, 1], [0, 1]]
