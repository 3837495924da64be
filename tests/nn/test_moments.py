import numpy as np
import pytest
import torch
from scipy.special import eval_legendre
from torch.testing import assert_close

from gnnzoo.graph.attributes import spherical_harmonics
from gnnzoo.nn import Moments, WeightedSums, edge_harmonics
from gnnzoo.nn.sparse import FEW_ATOMS

EDGES = 90
SIZES = pytest.mark.parametrize("atoms", [FEW_ATOMS, 2 * FEW_ATOMS], ids=["dense", "sparse"])


def random_edges(atoms, width):
    """Vectors, features and unsorted receivers; the first and the last atom receive nothing."""
    torch.manual_seed(0)
    vectors, features = (torch.randn(EDGES, k, dtype=torch.float64) for k in (3, width))
    return vectors, features, torch.randint(1, atoms - 1, (EDGES,))


def derivatives(values, inputs):
    """The values, their gradients, and the gradients of those, as training on forces takes."""
    direction = torch.arange(values.numel()).view(values.shape).to(values).cos()
    first = torch.autograd.grad(values, inputs, direction, create_graph=True)
    second = torch.autograd.grad(sum(x.sin().sum() for x in first), inputs)
    return values, *first, *second


@SIZES
@pytest.mark.parametrize(("degrees", "width"), [(1, 5), (3, 12), (4, 7)])
@pytest.mark.parametrize("forces", [False, True])
def test_moments_equal_the_plain_ones_with_two_derivatives(
    monkeypatch, atoms, degrees, width, forces
):
    vectors, features, receivers = random_edges(atoms, width)
    inputs = [x.requires_grad_() for x in ([features, vectors] if forces else [features])]

    def computed():
        moments = Moments(edge_harmonics(vectors, degrees), receivers, atoms)
        return derivatives(moments.squared_norms(features), inputs)

    found = computed()
    monkeypatch.setattr(WeightedSums, "__call__", WeightedSums.plain)
    assert_close(found, computed())


@SIZES
@pytest.mark.parametrize(("degrees", "width"), [(2, 6), (4, 7)])
def test_a_squared_norm_is_a_legendre_sum_over_pairs_of_edges(atoms, degrees, width):
    vectors, features, receivers = random_edges(atoms, width)
    weights = torch.rand(EDGES, 1, dtype=torch.float64)
    moments = Moments(edge_harmonics(vectors, degrees) * weights, receivers, atoms)

    units = torch.nn.functional.normalize(vectors).numpy()
    weighted, expected = (features * weights).numpy(), np.zeros((atoms, width))
    for atom, column in np.ndindex(atoms, width):
        own, degree = (receivers == atom).numpy(), 1 + column // -(-width // degrees)
        legendre = eval_legendre(degree, units[own] @ units[own].T)
        expected[atom, column] = weighted[own, column] @ legendre @ weighted[own, column]
    assert_close(moments.squared_norms(features), torch.from_numpy(expected))


@SIZES
def test_without_edges_all_moments_are_zero(atoms):
    moments = Moments(edge_harmonics(torch.zeros(0, 3), 2), torch.zeros(0, dtype=torch.long), atoms)
    assert_close(moments.squared_norms(torch.zeros(0, 4)), torch.zeros(atoms, 4))


def test_harmonics_are_those_that_a_graph_stores():
    vectors, *_ = random_edges(4, 1)
    stored = spherical_harmonics(*torch.nn.functional.normalize(vectors).T, 4)
    assert_close(edge_harmonics(vectors, 4), torch.stack(stored, dim=1), rtol=0, atol=1e-12)
