import numpy as np
import pytest
from ase.build import bulk

from gnnzoo import GraphSpec
from gnnzoo.graph.building import build_graphs
from gnnzoo.graph.folding import TOLERANCE, fold
from gnnzoo.testing import crystals
from tests.samples import geometry, salts

FOLDED = GraphSpec(cutoff=5.0, fold=True)
SOFT = GraphSpec(cutoff=10, neighbors=12, soft=True, angles=6, fold=True)


@pytest.mark.parametrize("repeats", [1, 3])
def test_rock_salt_is_two_atoms_in_any_cell(repeats):
    graph = build_graphs([geometry(bulk("NaCl", "rocksalt", 5.64, cubic=True) * repeats)], FOLDED)
    assert graph["z"].tolist() == [11, 17]
    assert graph["atom_weight"].tolist() == [4 * repeats**3] * 2
    assert graph["edge_weight"].tolist() == [6, 12, 8] * 2


def test_a_defect_splits_atoms_far_beyond_the_cutoff():
    chain = crystals.crystal([7] + [6] * 8, [[i / 9, 0, 0] for i in range(9)], np.diag([18, 9, 9]))
    graph = build_graphs([chain], GraphSpec(cutoff=2.5, fold=True))
    assert graph["atom_class"].tolist() == [0, 1, 2, 3, 4, 4, 3, 2, 1]


def test_chained_lengths_do_not_merge_past_the_tolerance():
    lengths = 2 + 0.4 * TOLERANCE * np.arange(100)
    zeros = np.zeros(100, dtype=int)
    folded = fold(np.array([6]), np.array([0]), zeros, zeros, lengths[:, None])
    merged = np.repeat(folded.attributes[:, 0], folded.counts.astype(int))
    assert np.abs(merged - lengths).max() <= TOLERANCE


@pytest.mark.parametrize("spec", [FOLDED, SOFT, GraphSpec(cutoff=4, vectors=True, triplets=True)])
def test_a_graph_does_not_depend_on_those_built_with_it(spec):
    geometries = [*crystals.awkward_crystals(), *crystals.lone_atoms()]
    together, alone = build_graphs(geometries, spec), [build_graphs([g], spec) for g in geometries]
    for name, values in together.items():
        axis = int(name.endswith("_index"))
        np.testing.assert_array_equal(values, np.concatenate([g[name] for g in alone], axis))


def test_worker_processes_build_the_same_graphs(monkeypatch):
    monkeypatch.setattr("gnnzoo.graph.building.CHUNK_ATOMS", 2)
    geometries = [geometry(atoms) for atoms in salts(70)]
    np.testing.assert_equal(build_graphs(geometries, FOLDED, 2), build_graphs(geometries, FOLDED))


def test_edges_of_equal_length_stay_apart_where_their_angles_differ():
    hexagonal = geometry(bulk("Mg", "hcp", a=3.2, covera=(8 / 3) ** 0.5))
    plain = build_graphs([hexagonal], SOFT.model_copy(update={"angles": 0}))
    angled = build_graphs([hexagonal], SOFT)
    assert plain["edge_weight"].tolist() == [12]
    assert angled["edge_weight"].tolist() == [6, 6]  # in the plane, and out of it


def test_angle_summary_of_an_octahedron():
    cube = crystals.crystal([84], [[0, 0, 0]], 3 * np.eye(3))
    graph = build_graphs([cube], GraphSpec(cutoff=10, neighbors=6, soft=True, angles=2, fold=True))
    # Four edges at right angles and one opposite: P1 sums to -1, and P2 to -4/2 + 1.
    np.testing.assert_allclose(
        graph["edge_angles"], [[1 / 6, -1 / 6, -1 / 6, -1 / 7, -1 / 7]], 1e-4
    )
