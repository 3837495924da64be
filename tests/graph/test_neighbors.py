import itertools

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule

from gnnzoo import GnnzooError, GraphSpec
from gnnzoo.graph import neighbors
from gnnzoo.graph.building import build_graphs
from gnnzoo.graph.neighbors import EDGE_TOLERANCE, find_soft_edges
from gnnzoo.structures.geometry import Geometry
from gnnzoo.testing import crystals
from tests.samples import geometry


def find_edges(structure, spec):
    return neighbors.find_edges([structure], spec)


def sheared_cell(seed):
    rng = np.random.default_rng(seed)
    cell = np.diag(rng.uniform(2.5, 6, 3)) + np.tril(rng.uniform(-7, 7, (3, 3)), -1)
    count = rng.integers(1, 6)
    periodic = (True, True, True) if seed % 3 else (True, bool(seed % 2), False)
    positions = rng.uniform(-1, 2, (count, 3)) @ cell  # also outside the cell
    return crystals.replace(
        crystals.rotated(Geometry(rng.integers(1, 90, count), positions, cell), rng),
        periodic=periodic,
    )


def brute_force(structure, radius):
    """For each receiver, its (length, sender) pairs, shortest first."""
    heights = 1 / np.linalg.norm(np.linalg.inv(structure.cell), axis=0)
    reach = (np.ceil(radius / heights).astype(int) + 3) * structure.periodic
    shifts = np.array(list(itertools.product(*(range(-n, n + 1) for n in reach)))) @ structure.cell
    found = []
    for centre in structure.positions:
        lengths = np.linalg.norm(structure.positions[:, None] + shifts - centre, axis=-1)
        senders, images = np.nonzero((lengths > 1e-9) & (lengths <= radius))
        found.append(sorted(zip(lengths[senders, images], senders, strict=True)))
    return found


def assert_same(edges, expected):
    for receiver, pairs in enumerate(expected):
        mine = edges.select(edges.receivers == receiver)
        ours = sorted(zip(mine.senders, mine.lengths, strict=True))
        np.testing.assert_allclose(ours, sorted((j, d) for d, j in pairs), atol=1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_radius_graph_equals_brute_force(seed):
    structure = sheared_cell(seed)
    edges = find_edges(structure, GraphSpec(cutoff=5.0, vectors=True))
    assert_same(edges, brute_force(structure, 5.0 + EDGE_TOLERANCE))
    across = structure.positions[edges.senders] - structure.positions[edges.receivers]
    shifts = (edges.vectors - across) @ np.linalg.inv(structure.cell)
    np.testing.assert_allclose(shifts, shifts.round(), atol=1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_nearest_neighbours_equal_brute_force(seed):
    structure, count = sheared_cell(seed), 1 + seed % 13
    edges = find_edges(structure, GraphSpec(neighbors=count))
    candidates = brute_force(structure, edges.lengths.max() + 1)
    limits = [pairs[count - 1][0] + EDGE_TOLERANCE for pairs in candidates]
    kept = [[p for p in pairs if p[0] <= d] for pairs, d in zip(candidates, limits, strict=True)]
    assert_same(edges, kept)


@pytest.mark.parametrize("seed", range(10))
def test_soft_graph_equals_brute_force(seed):
    structure = sheared_cell(seed)
    edges, _ = find_soft_edges([structure], GraphSpec(cutoff=7, neighbors=10, soft=True))
    kept = []
    for pairs in brute_force(structure, 7):
        radius = 1.36 * np.mean(([length for length, _ in pairs] + [7] * 10)[:10])
        kept.append([pair for pair in pairs if pair[0] < radius])
    assert_same(edges, kept)


def test_one_atom_of_copper_has_twelve_neighbours_in_any_cell():
    copper = geometry(bulk("Cu", a=3.61))
    for structure in (copper, crystals.in_sheared_cell(copper)):
        lengths = find_edges(structure, GraphSpec(cutoff=3.0)).lengths
        np.testing.assert_allclose(lengths, [2.5527] * 12, atol=1e-4)


def test_diamond_has_no_hidden_cap():
    diamond = geometry(bulk("C", a=3.567))
    edges = find_edges(diamond, GraphSpec(cutoff=5.0))
    assert len(edges.lengths) == 2 * 86
    assert_same(edges, brute_force(diamond, 5.0))


def test_the_last_shell_is_whole_in_any_atom_order():
    perovskite = crystals.awkward_crystals()[2]
    for order in (np.arange(5), np.array([3, 1, 4, 0, 2])):
        structure = crystals.reordered(perovskite, order)
        degrees = np.bincount(find_edges(structure, GraphSpec(neighbors=12)).receivers)
        assert dict(zip(structure.numbers, degrees, strict=True)) == {38: 12, 22: 14, 8: 14}


def test_edges_on_the_cutoff_stay_as_the_cell_turns():
    cube, rng = crystals.crystal([84], [[0, 0, 0]], 4 * np.eye(3)), np.random.default_rng(0)
    turned = [crystals.rotated(cube, rng) for _ in range(20)]
    assert {len(find_edges(g, GraphSpec(cutoff=4.0)).lengths) for g in turned} == {6}


def test_both_ways_adds_each_reverse_edge():
    structure = sheared_cell(4)
    one_way = find_edges(structure, GraphSpec(neighbors=3, vectors=True))
    both = find_edges(structure, GraphSpec(neighbors=3, both_ways=True, vectors=True))
    forward = {tuple(vector) for vector in one_way.vectors.round(6)}
    expected = forward | {tuple(-np.array(vector)) for vector in forward}
    assert {tuple(vector) for vector in both.vectors.round(6)} == expected != forward


def test_strict_cut_pads_with_atom_zero():
    pair = geometry(Atoms("CO", [[0, 0, 0], [0, 0, 1.1]], cell=[20] * 3, pbc=True))
    edges = find_edges(pair, GraphSpec(cutoff=8, neighbors=3, strict_cut=True))
    first = edges.select(edges.receivers == 0)
    assert first.senders.tolist() == [1, 0, 0]
    np.testing.assert_allclose(first.lengths, [1.1, 9, 9])


def test_all_pairs_are_for_molecules_only():
    methane = geometry(molecule("CH4"))
    assert len(find_edges(methane, GraphSpec()).lengths) == 20
    assert len(find_edges(methane, GraphSpec(neighbors=12)).lengths) == 20
    with pytest.raises(GnnzooError, match="periodic"):
        find_edges(geometry(bulk("Cu")), GraphSpec())


@pytest.mark.parametrize("periodic", [(True, True, True), (True, True, False)])
def test_a_strongly_sheared_cell_has_the_graph_of_its_reduced_cell(periodic):
    cube = crystals.replace(crystals.crystal([14], [[0, 0, 0]], 3 * np.eye(3)), periodic=periodic)
    sheared = crystals.replace(cube, cell=np.array([[3.0, 0, 0], [900, 3, 0], [900, 900, 3]]))
    spec = GraphSpec(cutoff=10, neighbors=24, soft=True, angles=2, fold=True)
    expected = build_graphs([cube], spec)
    for name, values in build_graphs([sheared], spec).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-6)


@pytest.mark.parametrize("graph", [{}, {"cutoff": 1.2}, {"neighbors": 1}, {"vectors": True}])
def test_tiny_molecules_get_the_graphs_that_vesin_gives(graph, monkeypatch):
    molecules = [geometry(molecule(name)) for name in ("H2O2", "NH3", "HCl", "Cl2", "O")]
    ours = build_graphs(molecules, GraphSpec(**graph))
    monkeypatch.setattr("gnnzoo.graph.neighbors.TINY_MOLECULE", 0)
    np.testing.assert_equal(ours, build_graphs(molecules, GraphSpec(**graph)))
