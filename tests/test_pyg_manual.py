"""What docs/pyg.md promises: its examples, a user's own Data, and a pretrained encoder."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from ase.build import bulk
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader

import gnnzoo
from tests.samples import salts

PAGE = Path(__file__).parents[1] / "docs" / "pyg.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)


def test_the_examples_run_in_order(private_registry):
    names = {"__name__": "manual"}
    for example in EXAMPLES:
        exec(example, names)
    network = names["network"]
    assert network.head.weight.grad.any()
    assert all(parameter.grad is None for parameter in network.encoder.parameters())


@pytest.mark.parametrize("fold", [True, False])
def test_a_pretrained_encoder_gives_the_models_embedding_and_can_learn(fold):
    model = gnnzoo.load("formation-energy")
    structures = [bulk("NaCl", "rocksalt", a=5.6, cubic=True), bulk("Si")]
    encoder = gnnzoo.PretrainedEncoder(model, fold=fold)
    dataset = gnnzoo.StructureDataset(structures, encoder.graph)
    features = encoder(next(iter(DataLoader(dataset, batch_size=2))))
    assert features.structure.shape == (2, encoder.width)
    assert features.atoms.shape == (3 if fold else 10, encoder.atom_width)
    np.testing.assert_allclose(features.structure.detach(), model.embed(structures), atol=1e-3)
    torch.testing.assert_close(
        encoder(dataset[1]).structure, features.structure[1:], atol=1e-4, rtol=0
    )
    features.structure.sum().backward()
    assert next(encoder.parameters()).grad.any()
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_users_own_data_gets_a_result_or_a_clear_error(trained):
    model, (atoms,) = gnnzoo.load(trained), salts(1)
    graph = gnnzoo.StructureDataset([atoms], gnnzoo.GraphSpec(cutoff=4))[0]
    expected = model.predict(atoms)["y"]
    assert model.predict([graph, graph])["y"] == pytest.approx([expected] * 2, abs=1e-3)
    own = Data(z=graph.z, edge_index=graph.edge_index)
    module = gnnzoo.PropertyModule(model, gnnzoo.configure("cgcnn").train)
    for call in (model, module, gnnzoo.PretrainedEncoder(model)):
        for given in (own, Batch.from_data_list([own, own])):
            with pytest.raises(gnnzoo.GnnzooError, match="was not built by gnnzoo"):
                call(given)
        with pytest.raises(gnnzoo.GnnzooError, match="but the model needs"):
            call(graph)
    with pytest.raises(gnnzoo.GnnzooError, match="needs z and pos"):
        model.predict(own)


def test_an_encoder_gets_a_batch_without_labels_and_positions(private_registry):
    seen = []

    @gnnzoo.register("spy")
    class Spy(gnnzoo.Encoder):
        def forward(self, graph):
            seen.append(graph)
            return graph.z[:, None].float()

    table = {"structure": salts(12), "y": range(12)}
    gnnzoo.fit(table, "y", "spy", settings={"train.epochs": 1}).predict(salts(3))
    for graph in seen:
        assert isinstance(graph, Batch)
        assert isinstance(graph, gnnzoo.Graph)
        assert (graph.y, graph.pos, graph.cell, graph.edge_vector) == (None,) * 4
    assert [graph.z.tolist() for graph in seen[-1].to_data_list()] == [[3, 8], [11, 9], [19, 17]]


def test_a_graph_that_was_changed_forgets_its_moments():
    spec = gnnzoo.GraphSpec(cutoff=4, harmonics=4)
    graph = gnnzoo.StructureDataset([bulk("Si")], spec)[0]
    features = torch.ones(graph.num_edges, 4)
    before = graph.moment_norms(features)
    graph.edge_weight = 2 * graph.edge_weight
    assert before.max() > 1
    torch.testing.assert_close(graph.moment_norms(features), 4 * before)
