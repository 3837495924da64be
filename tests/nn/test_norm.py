import torch
from torch.testing import assert_close

from gnnzoo.nn import (
    EdgeLinear,
    GaussianBasis,
    WeightedBatchNorm,
    binary_descriptors,
    cosine_envelope,
)


def test_weighted_norm_equals_batch_norm_of_repeated_rows():
    torch.manual_seed(0)
    x, counts = torch.randn(7, 4, requires_grad=True), torch.tensor([1, 3, 2, 1, 6, 1, 2])
    ours, theirs = WeightedBatchNorm(4), torch.nn.BatchNorm1d(4)
    theirs.weight.data = torch.nn.init.normal_(ours.weight).detach().clone()
    found = ours(x, counts.float()).repeat_interleave(counts, 0)
    expected = theirs(x.repeat_interleave(counts, 0))
    direction = torch.randn_like(found)
    assert_close(found, expected)
    assert_close(
        torch.autograd.grad(found, [x, *ours.parameters()], direction),
        torch.autograd.grad(expected, [x, *theirs.parameters()], direction),
    )
    assert_close((ours.running_mean, ours.running_var), (theirs.running_mean, theirs.running_var))
    assert_close(ours.eval()(x, counts.float()), theirs.eval()(x))


def test_no_rows_leave_the_running_statistics_alone():
    norm = WeightedBatchNorm(3)
    norm(torch.empty(0, 3), torch.empty(0))
    assert norm.running_var.tolist() == [1, 1, 1]


def test_edge_linear_is_a_linear_map_of_receiver_sender_and_edge():
    torch.manual_seed(0)
    layer, atoms, edges = EdgeLinear(3, 2, 5), torch.randn(4, 3), torch.randn(6, 2)
    index = torch.randint(4, (2, 6))
    joined = torch.cat([atoms[index[1]], atoms[index[0]], edges], dim=1)
    assert_close(layer(atoms, edges, index), joined @ layer.weight.T + layer.bias)


def test_gaussians_have_the_spacing_as_their_scale_and_no_denormal_tails():
    values = GaussianBasis(0, 8, 41)(torch.tensor([0.2]))[0]
    assert_close(values[:3], torch.tensor([-1.0, 0, -1]).exp())
    assert values.min() > 1e-20


def test_envelope_ends_at_the_cutoff():
    assert_close(cosine_envelope(torch.tensor([0.0, 2, 4, 5]), 4), torch.tensor([1, 0.5, 0, 0]))


def test_each_property_of_iron_falls_in_one_bin():
    table = binary_descriptors()
    assert table.shape == (119, 92)
    assert table[26].sum() == 9
