import numpy as np
import pytest
import torch
from pymatgen.io.ase import AseAtomsAdaptor
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.loader import DataLoader

from gnnzoo import GnnzooError, GraphDataModule, GraphSpec, StructureDataset, Target
from gnnzoo.structures.material import Material
from gnnzoo.testing import crystals
from tests.samples import salts

MATERIALS = [Material(g) for g in (*crystals.awkward_crystals()[:4], crystals.lone_atoms()[0])]
LINE_GRAPH = GraphSpec(cutoff=3.0, vectors=True, triplets=True)


def test_pymatgen_structures_become_pyg_data():
    structures = [AseAtomsAdaptor.get_structure(atoms) for atoms in salts(5)]
    dataset = StructureDataset(structures, GraphSpec(cutoff=4), {"gap": [1, 2, None, 4, 5]})
    assert isinstance(dataset, InMemoryDataset)
    assert isinstance(dataset[1], Data)
    assert dataset[1].z.tolist() == [11, 9]
    np.testing.assert_array_equal(dataset[1:4].y[:, 0], [2, np.nan, 4])


@pytest.mark.parametrize("spec", [GraphSpec(cutoff=4, fold=True), LINE_GRAPH])
def test_sliced_batches_equal_those_of_pygs_loader(spec):
    charges = [np.arange(len(material.sites)) for material in MATERIALS]
    labels = {"refractive_index": range(5), Target(name="q", level="atom"): charges}
    dataset = StructureDataset(MATERIALS, spec, labels)
    plan = [np.array([3, 0]), np.array([2, 1, 4])]
    theirs = DataLoader(dataset, batch_sampler=[batch.tolist() for batch in plan])
    for graphs, ours, expected in zip(plan, dataset.store.batches(plan), theirs, strict=True):
        assert expected.y[:, 0].tolist() == graphs.tolist()  # no offset, despite "index"
        for name in set(expected.keys()) - {"ptr", "origin", "num_nodes"}:
            assert torch.equal(ours[name], expected[name]), name


def test_triplets_of_a_batch_are_exactly_its_consecutive_edges():
    batch = next(iter(DataLoader(StructureDataset(MATERIALS, LINE_GRAPH), batch_size=5)))
    senders, receivers = batch.edge_index
    expected = (receivers[:, None] == senders).nonzero().tolist()
    assert sorted(batch.triplet_index.T.tolist()) == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"y": [1, 2]}, "2 labels for 5 structures"),
        ({"y": ["a"] * 5}, "must be numbers"),
        ({Target(name="y", log=True): range(5)}, "zero or negative"),
        ({Target(name="q", level="atom"): [[1]] * 5}, "1 labels for the 2 atoms of row 1"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(GnnzooError, match=message):
        StructureDataset(MATERIALS, GraphSpec(cutoff=3), labels)


def test_a_copy_of_a_subset_is_that_subset():
    dataset = StructureDataset(salts(6), GraphSpec(cutoff=4), {"y": range(6)})
    assert dataset[:2].copy().y[:, 0].tolist() == [0, 1]
    assert [graph.y.item() for graph in dataset[2:].copy([1, 3])] == [3, 5]
    assert dataset[2:].copy().rows([0, 4]).row_indices.tolist() == [4]


def test_the_data_module_calls_a_transform():
    dataset = StructureDataset(salts(6), GraphSpec(cutoff=4), {"y": range(6)})
    dataset.transform = lambda graph: graph.update({"y": graph.y + 10})
    module = GraphDataModule(dataset[:4], dataset[4:], batch_size=2)
    trained = torch.cat([batch.y[:, 0] for batch in module.train_dataloader()])
    assert sorted(trained.tolist()) == [10, 11, 12, 13]
    assert [batch.y[:, 0].tolist() for batch in module.val_dataloader()] == [[14, 15]]
