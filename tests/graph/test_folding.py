import numpy as np
import pytest
import torch
from ase.build import bulk
from ase.spacegroup import crystal
from numpy.polynomial import Legendre

from gnnzoo import GraphSpec
from gnnzoo.graph.attributes import legendre_moments, spherical_harmonics
from gnnzoo.graph.building import build_graphs
from gnnzoo.graph.folding import SPREAD, TOLERANCE, fold
from gnnzoo.graph.neighbors import Edges, find_edges
from gnnzoo.testing import crystals
from tests.samples import geometry, salts

FOLDED = GraphSpec(cutoff=5.0, fold=True)
SOFT = GraphSpec(cutoff=10, neighbors=12, soft=True, angles=6, fold=True)
ORIGAMI = SOFT.model_copy(update={"neighbors": 24})
TRIPLETS = GraphSpec(neighbors=12, triplets=True, fold=True)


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
    edges = Edges(zeros, zeros, lengths, np.zeros((100, 3)))
    folded = fold(crystals.lone_atoms()[:1], edges, np.float32(lengths[:, None]), np.ones(100))
    merged = np.repeat(folded.attributes[:, 0], folded.counts.astype(int))
    assert np.abs(merged - lengths).max() <= SPREAD * TOLERANCE


@pytest.mark.parametrize(
    "spec", [FOLDED, SOFT, TRIPLETS, GraphSpec(cutoff=4, vectors=True, triplets=True)]
)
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


def test_triplets_fold_to_one_for_each_angle():
    graph = build_graphs([geometry(bulk("Cu", cubic=True))], TRIPLETS)
    angles = sorted(zip(graph["triplet_cosine"].round(5), graph["triplet_weight"], strict=True))
    assert angles == [(-1, 1), (-0.5, 4), (0, 2), (0.5, 4), (1, 1)]


def test_triplets_part_atoms_that_only_an_angle_tells_apart():
    straight, bent = [[0, 0, 0], [1, 0, 0], [-1, 0, 0]], [[0, 0, 5], [1, 0, 5], [0, 1, 5]]
    pair = crystals.crystal([8, 1, 1] * 2, np.array(straight + bent) / 10, 10 * np.eye(3))
    spec = GraphSpec(cutoff=1.2, fold=True)
    assert build_graphs([pair], spec)["atom_class"].tolist() == [0, 1, 1, 0, 1, 1]
    angled = build_graphs([pair], spec.model_copy(update={"triplets": True}))
    assert angled["atom_class"].tolist() == [0, 1, 1, 2, 3, 3]


def test_angle_summary_of_an_octahedron():
    cube = crystals.crystal([84], [[0, 0, 0]], 3 * np.eye(3))
    graph = build_graphs([cube], GraphSpec(cutoff=10, neighbors=6, soft=True, angles=2, fold=True))
    # Four edges at right angles and one opposite: P1 sums to -1, and P2 to -4/2 + 1.
    np.testing.assert_allclose(
        graph["edge_angles"], [[1 / 6, -1 / 6, -1 / 6, -1 / 7, -1 / 7]], 1e-4
    )


def symmetric_crystals():
    """Corundum, quartz and a spinel, with free parameters that rounding cannot keep."""
    hexagonal = [90, 90, 120]
    return [
        crystal(
            "AlO",
            [(0, 0, 0.352161), (0.306243, 0, 0.25)],
            spacegroup=167,
            cellpar=[4.7589, 4.7589, 12.991, *hexagonal],
        ),
        crystal(
            "SiO",
            [(0.469712, 0, 2 / 3), (0.413517, 0.266934, 0.785843)],
            spacegroup=154,
            cellpar=[4.916, 4.916, 5.4054, *hexagonal],
        ),
        crystal(
            "MgAlO",
            [(0, 0, 0), (0.625,) * 3, (0.387327,) * 3],
            spacegroup=227,
            cellpar=[8.0831] * 3 + [90] * 3,
            primitive_cell=True,
        ),
    ]


@pytest.mark.parametrize("spec", [FOLDED, ORIGAMI, ORIGAMI.model_copy(update={"harmonics": 4})])
@pytest.mark.parametrize("cartesian", [True, False])
def test_coordinates_of_four_decimals_fold_like_exact_ones(spec, cartesian):
    rng = np.random.default_rng(0)
    exact = [crystals.rotated(geometry(atoms), rng) for atoms in symmetric_crystals()]
    exact = [crystals.translated(g, rng) for g in exact]
    bases = [np.eye(3) if cartesian else g.cell for g in exact]
    rounded = [
        crystals.replace(g, positions=(g.positions @ np.linalg.inv(basis)).round(4) @ basis)
        for g, basis in zip(exact, bases, strict=True)
    ]
    expected, found = build_graphs(exact, spec), build_graphs(rounded, spec)
    assert found["atom_counts"].tolist() == [2, 2, 3]
    assert (found["edge_counts"] <= expected["edge_counts"]).all()


@pytest.mark.parametrize("spec", [FOLDED, ORIGAMI])
@pytest.mark.parametrize("decimals", [4, 12])
def test_a_rattled_cell_keeps_all_its_atoms(spec, decimals):
    copper = bulk("Cu", cubic=True) * 4
    copper.rattle(0.01, seed=0)
    copper.set_scaled_positions(copper.get_scaled_positions().round(decimals))
    assert len(build_graphs([geometry(copper)], spec)["z"]) == len(copper)


def test_an_edge_on_the_soft_radius_does_not_part_equal_atoms():
    # The radius is 1.36 * 3 A, so one of the three gaps between the chains lies just inside it.
    gaps = 4.08 + np.array([-2e-5, 2e-5, 2e-5])
    places = [[0, y, 0] for y in (np.cumsum(gaps) / gaps.sum())]
    chains = crystals.crystal([6] * 3, places, np.diag([3, gaps.sum(), 30]))
    spec = GraphSpec(cutoff=10, neighbors=2, soft=True)
    assert len(build_graphs([chains], spec)["edge_length"]) == 8
    assert len(build_graphs([chains], spec.model_copy(update={"fold": True}))["z"]) == 1


def test_products_of_harmonics_are_legendre_polynomials():
    directions = np.random.default_rng(0).normal(size=(20, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    harmonics = np.column_stack(spherical_harmonics(*directions.T, 4))
    in_torch = torch.stack(spherical_harmonics(*torch.tensor(directions.T), 4), dim=1)
    np.testing.assert_allclose(in_torch, harmonics)
    for degree in range(1, 5):
        part = harmonics[:, degree**2 - 1 : (degree + 1) ** 2 - 1]
        expected = Legendre.basis(degree)(directions @ directions.T)
        np.testing.assert_allclose(part @ part.T, expected, atol=1e-5)


def mixed_through_harmonics(graph):
    """The atoms' features, in the cell's order, of a network that mixes edges by their angles."""
    senders, receivers = graph["edge_index"]
    weights = graph["edge_weight"] * graph.get("edge_fade", 1)
    same = (receivers[:, None] == receivers) * weights
    harmonics = graph["edge_harmonics"].astype(float) * np.repeat([1, 0.8, 0.6, 0.9], [3, 5, 7, 9])
    atoms, edges = np.sin(graph["z"]), np.sin(graph["edge_length"])
    for _ in range(3):
        edges = np.sin(edges + atoms[senders] + 0.3 * (harmonics @ harmonics.T * same) @ edges)
        atoms = np.sin(atoms + 0.3 * np.bincount(receivers, weights * edges, len(atoms)))
    return atoms[graph["atom_class"]]


def decorated_lattices():
    rng = np.random.default_rng(0)
    for name, kind in [("Cu", "fcc"), ("Po", "sc"), ("Mg", "hcp"), ("Fe", "bcc")] * 6:
        atoms = bulk(name, kind, a=3.0) * rng.integers(1, 4, 3)
        atoms.numbers[rng.random(len(atoms)) < 0.3] = 8
        yield atoms


@pytest.mark.parametrize(
    "settings", [{"neighbors": 6}, {"cutoff": 10, "neighbors": 12, "soft": True, "angles": 2}]
)
def test_edges_mixed_through_harmonics_fold(settings):
    whole = GraphSpec(harmonics=4, **settings)
    for atoms in [*decorated_lattices(), *symmetric_crystals()]:
        graphs = [
            build_graphs([geometry(atoms)], whole.model_copy(update={"fold": fold}))
            for fold in (False, True)
        ]
        np.testing.assert_allclose(*map(mixed_through_harmonics, graphs), atol=1e-3)


def test_harmonics_part_cis_from_trans():
    axes = 2.0 * np.vstack([np.eye(3), -np.eye(3)])
    cis, trans = [17, 17, 9, 9, 9, 9], [17, 9, 9, 17, 9, 9]
    positions = [[0, 0, 0], *axes, [20, 0, 0], *(axes + np.array([20, 0, 0]))]
    pair, spec = (
        crystals.molecule([78, *cis, 78, *trans], positions),
        GraphSpec(cutoff=2.5, fold=True),
    )
    assert build_graphs([pair], spec)["z"].tolist().count(78) == 1
    assert (
        build_graphs([pair], spec.model_copy(update={"harmonics": 2}))["z"].tolist().count(78) == 2
    )


@pytest.mark.parametrize("orders", [1, 6, 12])
def test_legendre_moments_equal_their_definition(orders):
    edges = find_edges(crystals.awkward_crystals()[2:4], GraphSpec(cutoff=3.5, vectors=True))
    weights = np.random.default_rng(0).uniform(0, 0.1, (len(edges.lengths), 2)).astype(np.float32)
    units = edges.vectors / edges.lengths[:, None]
    others = (edges.receivers[:, None] == edges.receivers) & ~np.eye(len(units), dtype=bool)
    terms = [Legendre.basis(order)(units @ units.T) * others for order in range(1, orders + 1)]
    expected = np.einsum("lef,fk->ekl", terms, weights).reshape(len(units), -1)
    np.testing.assert_allclose(legendre_moments(edges, weights, orders), expected, atol=1e-5)
