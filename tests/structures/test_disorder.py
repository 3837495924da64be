from itertools import product

import numpy as np
import pytest
from ase import Atoms
from ase.neighborlist import neighbor_list
from pymatgen.core import Lattice, Molecule, Structure

from gnnzoo.errors import StructureError
from gnnzoo.formats.objects import as_material
from gnnzoo.formats.paths import read_entries
from gnnzoo.structures.disorder import MAX_SUPERCELL_ATOMS, ORDERINGS, orderings


def salt(cations):
    places = [[0, 0, 0], [0.5, 0.5, 0.5]]
    return Structure.from_spacegroup(225, Lattice.cubic(5.7), [cations, "Cl"], places)


def in_box(species, positions, edge=6):
    return Structure(Lattice.cubic(edge), species, positions, coords_are_cartesian=True)


def mean_composition(material):
    drawn = orderings(material)
    cells = np.linalg.det(drawn[0].geometry.cell) / np.linalg.det(material.sites.cell)
    counts = np.bincount(np.concatenate([ordering.geometry.numbers for ordering in drawn]))
    return {number: counts[number] / cells / len(drawn) for number in np.flatnonzero(counts)}


def shortest_distance(material):
    geometries = [ordering.geometry for ordering in orderings(material)]
    atoms = [Atoms(g.numbers, g.positions, cell=g.cell, pbc=True) for g in geometries]
    return min(neighbor_list("d", one, 3.0).min(initial=3.0) for one in atoms)


def test_an_ordered_structure_is_its_own_ordering():
    material = as_material(salt("Na"))
    (only,) = orderings(material)
    assert only.geometry is material.sites


@pytest.mark.parametrize(
    "cations",
    [
        {"Na": 0.6, "K": 0.4},
        {"Na": 0.99, "K": 0.01},
        {"Na": 0.995, "K": 0.005},
        {"Na": 0.87},
        dict.fromkeys(["Li", "Na", "K"], 0.333),
        dict.fromkeys(["Li", "Na", "K", "Rb", "Cs", "Ag", "Tl"], 1 / 7),
    ],
)
def test_the_set_has_the_users_composition(cations):
    material = as_material(salt(cations))
    assert mean_composition(material) == pytest.approx(material.composition, rel=0.05)
    drawn = orderings(material)
    assert len(drawn) == ORDERINGS
    assert len({ordering.geometry.to_bytes() for ordering in drawn}) > 1
    for geometry, sites in drawn:
        assert len(geometry) <= MAX_SUPERCELL_ATOMS
        np.testing.assert_array_equal(geometry.numbers, material.sites.numbers[sites])
        cells = (geometry.positions - material.sites.positions[sites]) / 5.7
        np.testing.assert_allclose(cells, cells.round(), atol=1e-9)
        if len(cations) > 1:  # a full site gets no vacancy from rounding
            assert 2 * (geometry.numbers == 17).sum() == len(geometry)


def test_a_trace_gets_one_atom():
    drawn = orderings(as_material(salt({"Na": 0.99998, "Eu": 0.00001, "Gd": 0.00001})))
    counts = np.bincount(np.concatenate([ordering.geometry.numbers for ordering in drawn]))
    assert counts[63:].tolist() == [1, 1]


def test_site_order_and_cell_images_do_not_matter():
    structure = salt({"Na": 0.5, "K": 0.3})
    shuffled = salt({"K": 0.3, "Na": 0.5})
    shuffled = Structure.from_sites([shuffled[i] for i in [5, 2, 7, 0, 3, 6, 1, 4]])
    shuffled.translate_sites([1, 3], [1, -2, 0], to_unit_cell=False)
    pairs = zip(orderings(as_material(structure)), orderings(as_material(shuffled)), strict=True)
    for (one, _), (other, _) in pairs:
        np.testing.assert_array_equal(one.numbers, other.numbers)
        np.testing.assert_allclose(one.positions, other.positions, atol=1e-9)


CUBE = list(product([0, 0.76], repeat=3))
SPLIT = {
    "across the cell's face": (in_box([{"O": 0.5}] * 2, [[0.6, 0, 0], [5.4, 0, 0]]), 3),
    "two elements": (in_box([{"Cl": 0.63}, {"Br": 0.37}], [[0, 0, 0], [0.3, 0, 0]]), 3),
    "a chain": (in_box([{"Li": 0.5}] * 4, [[1.5 * i, 0, 0] for i in range(4)]), 3),
    "a true bond": (in_box([{"C": 0.9}, {"O": 0.9}], [[0, 0, 0], [1.13, 0, 0]]), 1.13),
    "a rotating superoxide": (in_box([{"O": 0.25}] * 8, CUBE), 0.76 * 3**0.5),
}


@pytest.mark.parametrize(("structure", "shortest"), SPLIT.values(), ids=SPLIT)
def test_split_sites_are_not_filled_together(structure, shortest):
    material = as_material(structure)
    assert shortest_distance(material) == pytest.approx(shortest)
    assert mean_composition(material) == pytest.approx(material.composition, rel=0.03)


def test_occupancies_that_cannot_be_met_are_refused():
    crowded = in_box([{"O": 0.5}] * 3, [[0, 0, 0], [0.3, 0, 0], [0, 0.3, 0]])
    with pytest.raises(StructureError, match="too close"):
        orderings(as_material(crowded))


def test_a_molecule_is_not_repeated():
    molecule = Molecule(["H", {"Cl": 0.75, "Br": 0.25}], [[0, 0, 0], [1.3, 0, 0]])
    drawn = orderings(as_material(molecule))
    assert sorted(o.geometry.numbers.tolist() for o in drawn) == [[1, 17]] * 6 + [[1, 35]] * 2


@pytest.mark.parametrize("name", ["srycoo", "Li10GeP2S12", "Cu7Te5", "Cod_2100513"])
def test_published_structures(shared_data, name):
    (entry,) = read_entries(shared_data / "structure-files" / f"{name}.cif")
    assert shortest_distance(entry.material) > 1.7
    assert mean_composition(entry.material) == pytest.approx(entry.material.composition, rel=0.02)
