"""A dataset's transforms never silently change what a model learns."""

import pytest
import torch
from torch_geometric.nn import GATv2Conv
from torch_geometric.transforms import Distance, RandomRotate

import gnnzoo
from tests.samples import TINY, molecules


def make(architecture="cgcnn", settings=TINY, **transforms):
    config = gnnzoo.configure(architecture, {**settings, "graph.fold": False})
    labels = {"y": [None, *range(40, 63)]}
    return config, gnnzoo.StructureDataset(molecules(24), config.graph, labels, **transforms)


def doubled(name):
    return lambda graph: graph.update({name: 2 * graph[name]})


@pytest.mark.parametrize("way", ["transform", "pre_transform"])
def test_a_transform_of_the_labels_is_refused(way):
    config, dataset = make(**{way: doubled("y")})
    with pytest.raises(gnnzoo.GnnzooError, match="the labels were changed"):
        gnnzoo.create(config, dataset)


def test_one_edited_label_is_refused_in_calibration_too():
    config, dataset = make()
    model = gnnzoo.create(config, dataset[:12])
    with pytest.warns(UserWarning):  # PyG's, of using `data`
        dataset.data.y[-1] = 0
    with pytest.raises(gnnzoo.GnnzooError, match="the labels were changed"):
        gnnzoo.calibrate(model, dataset[:12], dataset[12:])


def test_an_encoder_may_not_read_what_a_transform_adds(private_registry):
    @gnnzoo.register("attention")
    class Attention(gnnzoo.Encoder):
        def __init__(self):
            super().__init__()
            self.embedding, self.layer = torch.nn.Embedding(119, 8), GATv2Conv(8, 8, edge_dim=1)

        def forward(self, graph):
            return self.layer(self.embedding(graph.z), graph.edge_index, graph.edge_attr)

    config, dataset = make("attention", {}, pre_transform=Distance(norm=False))
    with pytest.raises(gnnzoo.GnnzooError, match=r"reads edge_attr, which a transform adds"):
        gnnzoo.create(config, dataset)


def test_an_encoder_that_fails_on_a_missing_pyg_field_is_told_of_fields(private_registry):
    @gnnzoo.register("needs_x")
    class NeedsX(gnnzoo.Encoder):
        def forward(self, graph):
            return torch.relu(graph.x)

    with pytest.raises(gnnzoo.GnnzooError, match=r"x, edge_attr and pos are None.*register_field"):
        gnnzoo.configure("needs_x")


def test_only_a_transform_that_the_encoder_sees_gets_a_warning(capsys):
    config, dataset = make(pre_transform=Distance(norm=False), transform=RandomRotate(180))
    model = gnnzoo.create(config, dataset[:12])
    gnnzoo.calibrate(model, dataset[:12], dataset[12:])
    assert "y" in model.card.intervals and "transform" not in capsys.readouterr().err
    gnnzoo.create(*make(transform=doubled("edge_length")))
    assert "A transform changes edge_length" in capsys.readouterr().err


def test_a_torch_subset_is_told_how_to_split():
    config, dataset = make()
    model, (part, _) = (
        gnnzoo.create(config, dataset),
        torch.utils.data.random_split(dataset, [20, 4]),
    )
    for call in (
        lambda: gnnzoo.create(config, part),
        lambda: gnnzoo.GraphDataModule(dataset, part),
        lambda: gnnzoo.calibrate(model, dataset, part),
    ):
        with pytest.raises(gnnzoo.GnnzooError, match=r"not a Subset.*dataset\.rows"):
            call()
    assert "cutoff" not in repr(dataset[0])
