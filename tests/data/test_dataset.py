import pickle

import numpy as np
import pytest
import torch
from ase.build import molecule
from pymatgen.io.ase import AseAtomsAdaptor
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import Distance

from gnnzoo import GnnzooError, GraphDataModule, GraphSpec, StructureDataset, Target
from gnnzoo.data.graph import Graph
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


def same_graph(first, second):
    assert type(first) is type(second) is Graph
    assert set(first.keys()) == set(second.keys())
    for name, value in first:
        assert torch.equal(value, second[name]) if torch.is_tensor(value) else value == second[name]


@pytest.mark.parametrize("spec", [GraphSpec(cutoff=4, fold=True), LINE_GRAPH])
def test_the_data_module_yields_a_true_batch(spec):
    charges = [np.arange(len(material.sites)) for material in MATERIALS]
    dataset = StructureDataset(
        MATERIALS, spec, {"y": range(5), Target(name="q", level="atom"): charges}
    )
    (batch,) = GraphDataModule(dataset, dataset).val_dataloader()
    expected = Batch.from_data_list(list(dataset))
    assert type(batch) is type(expected)
    assert (batch.num_graphs, len(batch), batch.num_nodes) == (5, 5, expected.num_nodes)
    assert torch.equal(batch.ptr, expected.ptr)
    for copied in (pickle.loads(pickle.dumps(batch)), batch.clone(), batch.to("cpu")):
        for ours, theirs in zip(copied.to_data_list(), dataset, strict=True):
            same_graph(ours, theirs)
    same_graph(batch[3], dataset[3])
    assert [graph.y.item() for graph in batch[1:3]] == [1, 2]


def test_a_batch_of_pairs_and_bonds_can_be_taken_apart():
    pytest.importorskip("rdkit")
    molecules = [molecule(name) for name in ("CH3OH", "CH4", "C2H6")]
    target = Target(name="j", level="pair", types=("1JHC", "2JHH"))
    dataset = StructureDataset(molecules, GraphSpec(vectors=True, bonds=True), {target: [None] * 3})
    (batch,) = GraphDataModule(dataset, dataset).val_dataloader()
    for ours, theirs in zip(batch.to_data_list(), dataset, strict=True):
        assert ours.pair_y.shape == theirs.pair_y.shape
        del ours.pair_y, theirs.pair_y  # NaN
        same_graph(ours, theirs)


def test_only_whole_graphs_have_positions():
    atoms = salts(2)
    whole = StructureDataset(atoms, GraphSpec(cutoff=4))[1]
    np.testing.assert_allclose(whole.pos, atoms[1].positions, rtol=1e-6)
    np.testing.assert_allclose(whole.cell[0], atoms[1].cell, rtol=1e-6)
    assert whole.pbc.tolist() == [[True] * 3]
    assert whole.validate()
    folded = StructureDataset(atoms, GraphSpec(cutoff=4, fold=True))[1]
    assert folded.pos is None
    assert folded.cell is None


def test_stock_transforms_work_on_molecules():
    dataset = StructureDataset(
        [molecule("H2O"), molecule("NH3")], GraphSpec(cutoff=3), transform=Distance(norm=False)
    )
    (batch,) = GraphDataModule(dataset, dataset).val_dataloader()
    torch.testing.assert_close(batch.edge_attr[:, 0], batch.edge_length)
    assert dataset.num_edge_features == 1


def test_a_filter_and_then_a_pre_transform_run_once():
    seen = []

    def add_features(graph):
        seen.append(graph.y.item())
        graph.x = torch.full((graph.num_nodes, 3), graph.y.item())
        return graph

    dataset = StructureDataset(
        salts(6),
        GraphSpec(cutoff=4),
        {"y": range(6)},
        pre_transform=add_features,
        pre_filter=lambda graph: graph.y.item() % 2 == 1,
    )
    (batch,) = GraphDataModule(dataset, dataset[1:]).val_dataloader()
    assert batch.x[:, 0].tolist() == [3, 3, 5, 5]
    assert seen == dataset.row_indices.tolist() == [1, 3, 5]
    assert dataset.rows([0, 3]).y.tolist() == [[3]]
    assert dataset.num_node_features == 3


def test_a_filter_drops_all_orderings_of_a_structure_or_none():
    mixed = AseAtomsAdaptor.get_structure(salts(1)[0])
    mixed.replace(0, {"Li": 0.5, "K": 0.5})
    calls = iter([True, False] + [True] * 20)
    dataset = StructureDataset(
        [mixed, *salts(2)], GraphSpec(cutoff=4), pre_filter=lambda graph: next(calls)
    )
    assert dataset.structures.graph_rows[dataset.graph_indices].tolist() == [1, 2]
    with pytest.raises(GnnzooError, match="keeps none"):
        StructureDataset(salts(2), GraphSpec(cutoff=4), pre_filter=lambda graph: False)


def test_an_edit_of_pygs_storage_reaches_subsets_and_batches_but_no_copy():
    dataset = StructureDataset(salts(4), GraphSpec(cutoff=4), {"y": range(4)})
    subset, early = dataset[2:], dataset.copy()
    with pytest.warns(UserWarning, match="internal storage"):
        dataset.data.y += 10
    late = dataset.copy([0, 1])
    late._data.y *= 2
    (batch,) = GraphDataModule(dataset, subset).val_dataloader()
    assert batch.y[:, 0].tolist() == [12, 13]
    assert [x.y[:, 0].tolist() for x in (early, late, dataset)] == [
        [0, 1, 2, 3],
        [20, 22],
        [10, 11, 12, 13],
    ]
    assert late.slices["y"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("pre_transform", [None, lambda graph: graph])
def test_a_dataset_moves_to_a_device(pre_transform):
    dataset = StructureDataset(salts(4), GraphSpec(cutoff=4), pre_transform=pre_transform)
    subset = dataset[1:3].to("meta")
    assert (len(subset), subset[0].z.device.type, dataset[1].z.device.type) == (2, "meta", "cpu")
    assert dataset.to("meta") is dataset
    assert dataset[1].edge_index.is_meta


def test_num_classes_counts_those_of_the_target():
    target = Target(name="kind", classes=("a", "b", "c"))
    assert StructureDataset(salts(2), GraphSpec(cutoff=4), {target: ["a", "c"]}).num_classes == 3
    assert StructureDataset(salts(2), GraphSpec(cutoff=4)).num_classes == 0
