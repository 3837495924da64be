"""Roost and CrabNet against their papers' formulas, written out for one formula."""

import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import leaky_relu

import gnnzoo
from gnnzoo.nn import element_vectors
from gnnzoo.testing import crystals
from gnnzoo.testing.probe import make_batch, make_model, respond

LIFEPO4 = crystals.formula({3: 1, 26: 1, 15: 1, 8: 4})
NUMBERS, FRACTIONS = torch.tensor([3, 8, 15, 26]), torch.tensor([1, 4, 1, 1]) / 7


@torch.no_grad()
def test_roost_pools_by_a_power_of_the_fraction_times_the_exponential_of_a_score():
    model = make_model(gnnzoo.configure("roost"))
    roost = model.encoder

    def pooled(pool, items):
        scored, valued = leaky_relu(pool.hidden(items)).chunk(2, dim=1)
        total = pool.value.bias
        for head in range(3):
            shares = (scored.chunk(3, dim=1)[head] @ pool.score[head]).exp()
            shares *= FRACTIONS ** pool.power[head]
            values = valued.chunk(3, dim=1)[head] @ pool.value.weight.chunk(3, dim=1)[head].T
            total = total + shares @ values / shares.sum()
        return total

    x = torch.cat([roost.embedding(NUMBERS), FRACTIONS[:, None]], dim=1)
    for layer in roost.layers:
        pairs = [torch.cat([own.expand_as(x), x], dim=1) for own in x]
        x = x + torch.stack([pooled(layer.pool, items) for items in pairs])
    expected = roost.output(pooled(roost.pool, x))
    np.testing.assert_allclose(respond(model, [LIFEPO4]).structures[0], expected, atol=1e-5)


@torch.no_grad()
def test_a_layer_of_crabnet_equals_torchs_transformer_layer():
    model = make_model(gnnzoo.configure("crabnet", {"model.width": 16}))
    ours, stock = model.encoder.layers[0], nn.TransformerEncoderLayer(16, 4, 64).eval()
    attention = stock.self_attn
    attention.in_proj_weight, attention.in_proj_bias = ours.project.weight, ours.project.bias
    attention.out_proj = ours.mix
    stock.linear1, stock.linear2 = ours.feed_forward[0], ours.feed_forward[-1]
    stock.norm1, stock.norm2 = ours.attention_norm, ours.output_norm
    tokens = torch.randn(4, 16)
    torch.testing.assert_close(ours(tokens, make_batch(model, [LIFEPO4])), stock(tokens))


@torch.no_grad()
def test_crabnet_codes_a_fraction_and_its_logarithm():
    codes = make_model(gnnzoo.configure("crabnet", {"model.width": 16})).encoder.fraction_codes
    codes.scales.copy_(torch.tensor([0, 1]))
    # 1/16 lies at 312.5 of 5000 positions, and 0.0025 log2(1/16)^2 at 200.
    angles = np.array([[311.5], [199]]) / 50 ** (2 * np.arange(8) / 8)
    expected = np.where(np.arange(8) % 2, np.cos(angles), np.sin(angles)) * [[1], [2]]
    np.testing.assert_allclose(codes(torch.tensor([1 / 16]))[0], expected.ravel(), atol=1e-4)


def test_heads_that_do_not_divide_the_width_are_refused():
    with pytest.raises(gnnzoo.GnnzooError, match=r"width=50 must be a multiple of model.heads=4"):
        gnnzoo.configure("crabnet", {"model.width": 50})


def test_word_vectors_put_like_elements_together(monkeypatch):
    monkeypatch.setitem(sys.modules, "matminer", None)  # predicting must not import it
    table = element_vectors("matscholar")
    assert table.shape == (119, 200) and not table[104:].any()
    for number, relatives in {11: (3, 19), 35: (17, 53), 40: (22, 41, 72)}.items():
        assert np.linalg.norm(table - table[number], axis=1)[1:104].argsort()[1] + 1 in relatives
