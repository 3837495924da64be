import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import softplus
from torch_geometric.nn import GraphConv

import gnnzoo
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.models.registry import get_architecture
from gnnzoo.testing import crystals
from gnnzoo.testing.probe import make_batch, make_model, respond

CONFIGS = Path(__file__).parents[2] / "configs"
PUBLISHED_SIZES = {
    "alignn": 4_026_753,
    "cartnet": 2_495_745 - 512,  # the authors add a bias to the embedding, which can hold it
    "cgcnn-course": 82_177,
    "cogn": 697_601,
    "crabnet": pytest.approx(12e6, rel=0.005),
    "dimenetpp": 1_885_830 + 24 * 128 + 1,  # PyG's, with 119 elements and the head's bias
    "megnet": pytest.approx(145_000, abs=2000),
    "roost": pytest.approx(2.3e6, rel=0.005),
    "schnet": 316_225 + 24 * 64,  # its embedding has 95 rows there, and 119 here
}


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_published_recipes_resolve_and_have_the_published_size(path):
    config = gnnzoo.configure(config=path)
    assert path.stem.startswith(config.architecture)
    if path.stem in PUBLISHED_SIZES:
        model = make_model(config)
        size = sum(p.numel() for part in (model.encoder, model.heads[0]) for p in part.parameters())
        assert size == PUBLISHED_SIZES[path.stem]


def test_cgcnn_sums_messages_at_the_centre_atom():
    model = make_model(gnnzoo.configure("cgcnn", {"model.depth": 1, "graph.neighbors": 4}))
    structure = crystals.awkward_crystals()[3]
    graph, (layer,) = make_batch(model, [structure]), model.encoder.convolutions
    assert torch.bincount(graph["edge_index"][0]).tolist() != [4] * 4  # so direction matters
    atoms, expected = model.encoder.embedding(graph["z"]), []
    for centre in range(4):
        total = 0
        for edge in (graph["edge_index"][1] == centre).nonzero()[:, 0]:
            basis = torch.exp(-(((graph["edge_length"][edge] - torch.arange(41) * 0.2) / 0.2) ** 2))
            joined = torch.cat([atoms[centre], atoms[graph["edge_index"][0, edge]], basis])
            mapped = layer.linear.weight @ joined + layer.linear.bias
            gate, core = layer.edge_norm(mapped[None], None)[0].chunk(2)
            total = total + gate.sigmoid() * softplus(core)
        expected.append(softplus(atoms[centre] + layer.atom_norm(total[None], None)[0]))
    found = respond(model, [structure]).structures[0]
    np.testing.assert_allclose(found, torch.stack(expected).mean(0).detach(), atol=1e-5)


def test_folded_graphconv_equals_pygs_mean_aggregation_on_the_whole_cell():
    config = gnnzoo.configure(config=CONFIGS / "graphconv.yaml")
    model, structure = make_model(config), crystals.awkward_crystals()[2]
    graph = make_batch(model, [structure])
    atoms = model.encoder.embedding(graph["z"])
    for ours in model.encoder.convolutions:
        stock = GraphConv(64, 64, aggr="mean")
        stock.load_state_dict(ours.state_dict())
        atoms = stock(atoms, graph["edge_index"], 1 - graph["edge_length"] / 4)
    found = respond(make_model(config, fold=True), [structure]).structures[0]
    np.testing.assert_allclose(found, atoms.mean(0).detach(), atol=1e-6)


@pytest.mark.parametrize("name", ["alignn", "cartnet", "cgcnn", "dimenetpp", "origami", "schnet"])
def test_folding_changes_no_output_on_real_structures(shared_data, name):
    task, config = TASKS["phonons"], gnnzoo.configure(name)
    materials = load_task(task, shared_data / "matbench" / task.file_name).materials[::25]
    geometries = [material.sites for material in materials]
    whole, folded = (respond(make_model(config, fold), geometries) for fold in (False, True))
    error = np.abs(whole.structures - folded.structures).max()
    assert error < 1e-4 * np.ptp(whole.structures, axis=0).max()


@pytest.mark.parametrize("name", gnnzoo.architectures())
def test_both_passes_run_in_mixed_precision(name):
    config = gnnzoo.configure(name)
    model = make_model(config, config.graph.fold).train()
    with torch.autocast("cpu", torch.bfloat16):
        outputs = model(make_batch(model, crystals.samples(config.graph))).heads[0]
    outputs.sum().backward()
    gradients = [p.grad for p in model.encoder.parameters() if p.grad is not None]
    assert gradients and all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("name", gnnzoo.architectures())
def test_every_argument_is_documented(name):
    encoder = get_architecture(name)
    documented = re.findall(r"^    (\w+): \S", inspect.getdoc(encoder).partition("Args:")[2], re.M)
    assert documented == list(inspect.signature(encoder).parameters)
