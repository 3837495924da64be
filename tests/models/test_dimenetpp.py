"""gnnzoo's DimeNet++ against PyG's own network, and its basis against SciPy's functions."""

import numpy as np
import pytest
import torch
from scipy.special import eval_legendre, spherical_jn
from torch_geometric.nn.models import dimenet
from torch_geometric.nn.models.dimenet_utils import Jn_zeros

import gnnzoo
from gnnzoo.models.zoo.dimenetpp import _triplet_counts
from gnnzoo.testing import crystals
from gnnzoo.testing.probe import make_batch, make_model, respond
from tests.samples import metal_frames, read_csv


@pytest.mark.parametrize("index", [0, 4], ids=["straight", "symmetric"])
def test_folded_it_equals_pygs_network_on_the_whole_molecule(monkeypatch, index):
    sizes = {"width": 8, "depth": 2, "triplet_width": 4, "output_width": 6}
    settings = {"model": sizes | {"radial": 2, "spherical": 2}, "graph.neighbors": None}
    model = make_model(gnnzoo.configure("dimenetpp", settings), fold=True)
    ours, molecule = model.encoder, crystals.awkward_molecules()[index]
    stock = dimenet.DimeNetPlusPlus(8, 1, 2, 4, 8, 6, 2, 2, output_initializer="glorot_orthogonal")
    stock.rbf, stock.emb = ours.radial_basis, ours.embedding
    for block, layer in zip(stock.interaction_blocks, ours.layers, strict=True):
        block.load_state_dict(layer.interaction.state_dict())
    outputs = [ours.output, *(layer.output for layer in ours.layers)]
    for block, output in zip(stock.output_blocks, outputs, strict=True):
        assert block.load_state_dict(output.state_dict(), False).missing_keys == ["lin.weight"]

    # These two stand in for torch-cluster and torch-sparse.
    def radius_graph(pos, r, **_):
        return (torch.cdist(pos, pos) < r).fill_diagonal_(False).nonzero().T

    def triplets(edge_index, num_nodes):
        j, i = edge_index
        kj, ji = ((i[:, None] == j) & (j[:, None] != i)).nonzero().T
        return i, j, i[ji], j[ji], j[kj], kj, ji

    monkeypatch.setattr(dimenet, "radius_graph", radius_graph)
    monkeypatch.setattr(dimenet, "triplets", triplets)
    with torch.no_grad():
        total = stock(torch.tensor(molecule.numbers), torch.tensor(molecule.positions).float())
        head = torch.cat([block.lin.weight[0] for block in stock.output_blocks]).numpy()
    found = respond(model, [molecule]).structures[0] @ head * len(molecule)
    assert found == pytest.approx(total.item(), rel=1e-4)


@pytest.mark.parametrize("cutoff", [5.0, 20.0])
def test_the_spherical_basis_is_precise_at_every_length(cutoff):
    model = make_model(gnnzoo.configure("dimenetpp", {"graph.cutoff": cutoff, "model.depth": 0}))
    graph = make_batch(model, crystals.awkward_crystals()[3:4])
    lengths = graph["edge_length"] = torch.linspace(0.6, cutoff, len(graph.senders))
    found = model.encoder.spherical_basis(graph, graph.triplet_weight).view(-1, 7, 6)

    roots, degrees = Jn_zeros(7, 6).astype(float), np.arange(7)[:, None]
    x = lengths[graph.triplet_index[0], None, None].double() / cutoff
    bessel = spherical_jn(degrees, roots * x.numpy()) / abs(spherical_jn(degrees + 1, roots))
    legendre = eval_legendre(degrees, -graph.triplet_cosine[:, None, None].numpy())
    norms = np.sqrt(2 * (2 * degrees + 1) / (4 * np.pi))
    expected = dimenet.Envelope(5)(x).numpy() * norms * bessel * legendre
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("fold", [False, True])
def test_a_path_may_end_at_an_image_of_its_first_atom_but_not_at_that_atom(fold):
    chain = crystals.crystal([6], [[0, 0, 0]], np.diag([2.0, 30, 30]))  # 4 neighbours on a line
    graph = make_batch(make_model(gnnzoo.configure("dimenetpp"), fold), [chain])
    assert _triplet_counts(graph) @ graph.edge_weight[graph.triplet_index[1]] == 4 * 3


def test_it_learns_forces_on_a_graph_without_a_cut_at_the_last_neighbour():
    settings = {"model.width": 8, "model.depth": 1, "graph.cutoff": 3.2, "train.epochs": 3}
    model = gnnzoo.fit(metal_frames(12), model="dimenetpp", out="run", settings=settings)
    assert model.card.graph.differentiable and model.card.graph.neighbors is None
    losses = [float(row["train_loss"]) for row in read_csv("run/history.csv")]
    assert losses[-1] < losses[0]
