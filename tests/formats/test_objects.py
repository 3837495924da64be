import json

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.neighborlist import neighbor_list
from pymatgen.core import IStructure, Lattice, Molecule, Structure
from torch_geometric.data import Batch, Data

import gnnzoo
from gnnzoo import GnnzooError
from gnnzoo.data.sources.reading import read_source
from gnnzoo.errors import StructureError
from gnnzoo.formats.objects import as_material
from gnnzoo.structures.contacts import close_pairs
from gnnzoo.structures.geometry import Geometry

pytestmark = pytest.mark.filterwarnings("ignore:Not all sites have")

PLACES = [[0, 0, 0], [0.5, 0.5, 0.5]]


@pytest.mark.parametrize("route", ["object", "frozen", "dict", "json"])
def test_pymatgen_structure(read, route):
    structure = Structure(
        Lattice([[4, 0, 0], [1, 4, 0], [0, 1, 5]], pbc=(True, False, True)),
        [{"Fe2+": 0.5, "Mn2+": 0.25}, "D"],
        PLACES,
        site_properties={"magmom": [4.0, None]},
        properties={"gap": 1.5},
    )
    if route == "json":
        material = read("a.json", structure.to_json())[0].material
    else:
        frozen = IStructure.from_dict(structure.as_dict())
        forms = {"object": structure, "frozen": frozen, "dict": structure.as_dict()}
        material = as_material(forms[route])
    assert material.composition == {1: 1, 25: 0.25, 26: 0.5}
    assert material.sites.periodic == (True, False, True)
    assert material.properties == {"gap": 1.5}
    if route == "object" or '"D"' in structure.to_json():  # pymatgen of 2025 writes it as H
        assert "deuterium" in material.notes[0]
    np.testing.assert_allclose(material.sites.positions, structure.cart_coords[[0, 0, 1]])
    np.testing.assert_array_equal(material.site_properties["magmom"], [4, 4, np.nan])


def test_molecule():
    molecule = Molecule(["H", "H"], [[0, 0, 0], [0.74, 0, 0]])
    for form in (molecule, molecule.as_dict(), as_material(molecule)):
        sites = as_material(form).sites
        assert (sites.periodic, sites.positions[1, 0]) == ((False,) * 3, 0.74)


def test_json_list_names_no_code_that_runs(read, tmp_path):
    salt = Structure(Lattice.cubic(4), ["Cs", "Cl"], PLACES).as_dict()
    marker = tmp_path / "ran"
    call = {"@module": "os", "@class": "mkdir", "@callable": "mkdir", "path": str(marker)}
    entries = read("a.json", json.dumps([salt | call, call, {"structure": salt, "gap": 5}]))
    assert [entry.formula for entry in entries] == ["Cs1 Cl1", "", "Cs1 Cl1"]
    assert entries[2].material.properties == {"gap": 5}
    assert not marker.exists()


@pytest.mark.parametrize(
    ("thing", "cause"),
    [
        (Atoms(), "no atoms"),
        (Atoms("X"), "dummy"),
        (Structure(Lattice.cubic(4), ["X", "Cl"], PLACES), "dummy"),
        (Atoms("Cu", pbc=True), "no volume"),
        (Atoms("Cu", cell=[[3, 0, 0], [0, 3, 0], [3, 3, 0]], pbc=True), "no volume"),
        (Atoms("Cu", [[np.inf, 0, 0]]), "coordinate is not a number"),
        (Atoms("Cu", cell=[0.7, 9, 9], pbc=True), "overlap"),
        (Atoms("Cu", cell=[[9, 0, 0], [9, 0.01, 0], [0, 0, 90]], pbc=True), "overlap"),
        (Atoms("H", cell=[0.9] * 3, pbc=True), "density"),
        (Atoms("H5000"), "overlap"),
        (Atoms(numbers=np.ones(50_001)), "above the limit"),
        ("NaCl", "str is not a structure"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_is_refused_by_name(thing, cause):
    with pytest.raises(StructureError, match=cause):
        as_material(thing)


def test_site_properties_follow_a_merged_site():
    atoms = Atoms("Cu2O", [[0, 0, 0], [4, 0, 0], [2, 0, 0]], cell=[4] * 3, pbc=True, tags=[1, 2, 3])
    assert as_material(atoms).site_properties["tags"].tolist() == [1, 3]


@pytest.mark.parametrize("pbc", [True, False, (True, False, True), (False, True, False)])
@pytest.mark.parametrize("shear", [0, 7])
@pytest.mark.parametrize("cutoff", [1.5, 4.5])
def test_close_pairs_agree_with_ase(pbc, shear, cutoff):
    cell = np.array([[1, 0, 0], [shear, 1, 0], [0, -shear, 1]]) @ np.diag([4.0, 5, 6])
    positions = [[0, 0, 0], [3, 0, 0], [1, 4.5, 0.3], [9, -5, 7], [2, 2, 2], [2, 3, 2]]
    atoms = Atoms("C6", positions, cell=cell, pbc=pbc)
    first, second, distances = neighbor_list("ijd", atoms, cutoff)
    found = close_pairs(as_material(atoms).sites, cutoff).distances
    assert len(found)
    np.testing.assert_allclose(np.sort(found), np.sort(distances[first <= second]))


@pytest.mark.parametrize("seed", range(5))
def test_close_pairs_of_unwrapped_atoms_in_a_large_cell_agree_with_ase(seed):
    rng = np.random.default_rng(seed)
    cell = np.diag(rng.uniform(5, 25, 3)) + rng.uniform(-1, 1, (3, 3))
    atoms = Atoms("C400", rng.uniform(-3, 3, (400, 3)) @ cell, cell=cell, pbc=True)
    first, second, distances = neighbor_list("ijd", atoms, 0.8)
    found = close_pairs(Geometry(atoms.numbers, atoms.positions, cell), 0.8).distances
    assert len(found)
    np.testing.assert_allclose(np.sort(found), np.sort(distances[first < second]))


def salt_data(**changes):
    values = {
        "z": torch.tensor([11, 17]),
        "pos": torch.tensor([[0.0, 0, 0], [2, 2, 2]], requires_grad=True),
        "cell": 4 * torch.eye(3)[None],
        "magmom": torch.tensor([1.0, -1]),
        "edge_index": torch.tensor([[0, 1], [1, 0]]),
    }
    return Data(**values | changes)


@pytest.mark.parametrize(
    ("changes", "periodic"),
    [
        ({}, (True, True, True)),
        ({"cell": None}, (False, False, False)),
        ({"pbc": torch.tensor([[True, True, False]])}, (True, True, False)),
        ({"pbc": [True, False, False]}, (True, False, False)),
    ],
)
def test_a_pyg_data_is_a_structure(changes, periodic):
    material = as_material(salt_data(**changes))
    assert (material.formula, material.sites.periodic) == ("Na1 Cl1", periodic)
    assert material.sites.positions[1].tolist() == [2, 2, 2]
    assert {k: v.tolist() for k, v in material.site_properties.items()} == {"magmom": [1, -1]}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (Batch.from_data_list([salt_data()] * 2), "to_data_list"),
        (salt_data(pos=None), "needs z and pos"),
        (salt_data(pos=torch.zeros(3, 3)), "three coordinates for each atom"),
        (salt_data(z=torch.tensor([11.5, 17])), "whole atomic numbers"),
        (salt_data(cell=torch.ones(3)), "3 x 3"),
        (salt_data(cell=None, pbc=True), "no volume"),
    ],
)
def test_a_pyg_data_that_is_no_structure_says_why(data, cause):
    with pytest.raises(GnnzooError, match=cause):
        as_material(data)


def test_a_pyg_molecule_is_one_structure_wherever_structures_are_taken():
    """A `Data` is iterable, and a molecule's has no `pbc`."""
    water = Data(z=torch.tensor([8, 1, 1]), pos=torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]]))
    table = gnnzoo.predict_table("formation-energy", water, allow_unseen=True)
    alone = gnnzoo.load("formation-energy").predict(water, allow_unseen=True)
    assert list(table["formula"]) == ["H2 O1"]
    assert {name: table[name][0] for name in alone} == pytest.approx(alone)
    (entry,) = read_source({"structure": [water], "y": [1.0]}).entries
    assert entry.formula == "H2 O1"


def test_a_column_that_ase_takes_for_a_result_stays_with_the_sites():
    atoms = Atoms("Fe2", [[0, 0, 0], [0, 0, 2]])
    atoms.calc = SinglePointCalculator(atoms, energy=-1.0)
    atoms.calc.results["magmom"] = np.array([2.0, -2.0])
    material = as_material(atoms)
    assert material.site_properties["magmom"].tolist() == [2, -2]
    assert material.properties == {"energy": -1.0}
