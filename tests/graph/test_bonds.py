import numpy as np
import pytest
import torch
from ase.build import molecule

import gnnzoo
from gnnzoo.data.cache import cached_graphs
from gnnzoo.graph.bonds import find_bonds
from gnnzoo.graph.building import build_graphs
from gnnzoo.models.zoo.pairnet import path_shapes
from gnnzoo.testing import crystals
from gnnzoo.testing.probe import make_batch, make_model
from tests.samples import geometry

SPEC = gnnzoo.GraphSpec(vectors=True, bonds=True)


@pytest.mark.parametrize(
    ("name", "orders"),
    [("C2H2", {1, 3}), ("C6H6", {1, 1.5}), ("CH3NO2", {1, 1.5}), ("H2CO", {1, 2})],
)
def test_bond_orders_are_chemical_and_do_not_follow_the_order_of_atoms(name, orders):
    sites = geometry(molecule(name))
    bonds, order = find_bonds(sites), np.random.default_rng(0).permutation(len(sites))
    assert set(bonds.orders[bonds.apart == 1]) == orders
    for ours, shuffled in zip(bonds, find_bonds(crystals.reordered(sites, order)), strict=True):
        np.testing.assert_array_equal(ours[order][:, order], shuffled)


def test_every_path_through_a_ring_is_listed():
    benzene = molecule("C6H6")
    graphs = build_graphs([geometry(benzene)], SPEC)
    ends = graphs["edge_index"][:, graphs["dihedral_index"][0]]
    across = (ends == [[0], [3]]).all(axis=0)
    assert across.sum() == 2 and benzene.get_distance(0, 3) > 2.7
    assert (graphs["angle_counts"], graphs["dihedral_counts"]) == (2 * 18, 2 * 24)


def test_a_paths_angles_are_ases_in_a_batch_too():
    atoms, model = molecule("CH3CH2OH"), make_model(gnnzoo.configure("pairnet"))
    graph = model.encoder_input(make_batch(model, [geometry(molecule("CH4")), geometry(atoms)]))[1]
    paths = (
        torch.cat(
            [graph.receivers[graph.dihedral_index[:1]], graph.senders[graph.dihedral_index[1:]]]
        ).T
        - 5
    )
    for path, shape in zip(paths.tolist(), path_shapes(graph)[1] / 2, strict=True):
        turn = np.radians(atoms.get_dihedral(*path))
        sines = np.sin(np.radians([atoms.get_angle(*path[:3]), atoms.get_angle(*path[1:])])).prod()
        expected = [np.cos(k * turn) * sines**k for k in (1, 2, 3)]
        np.testing.assert_allclose(shape[:3].abs(), np.abs(expected), atol=1e-5)


def test_paths_come_back_from_the_cache_as_they_went_in():
    molecules = crystals.awkward_molecules()
    built, loaded = (cached_graphs(molecules, SPEC) for _ in range(2))
    for name, values in built.items():
        np.testing.assert_array_equal(loaded[name], values)


def test_every_shared_test_molecule_has_bonds_and_just_the_listed_couplings(shared_data):
    from gnnzoo.data.pairs import with_pairs
    from gnnzoo.data.sources.reading import read_source
    from tests.samples import COUPLING_TYPES

    entries = read_source(shared_data / "couplings" / "test.csv.gz").entries
    assert len(entries) == 754
    for entry in entries:
        listed = entry.material.pairs
        found = with_pairs(type(entry.material)(entry.material.sites), COUPLING_TYPES).pairs
        assert (
            len({frozenset(pair) for pairs in (listed, found) for pair in pairs.atoms.T.tolist()})
            == len(listed.types)
            == len(found.types)
        )
