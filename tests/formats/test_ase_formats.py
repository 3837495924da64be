"""Extended XYZ, databases and Atoms, with ASE as the writer."""

import gzip
import sqlite3
from contextlib import closing

import ase.db
import ase.io
import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from ase.spacegroup import crystal

from gnnzoo.errors import StructureError
from gnnzoo.formats.objects import as_material
from gnnzoo.formats.paths import read_entries

pytestmark = pytest.mark.filterwarnings("ignore:scaled_positions")

FORCES = np.arange(6.0).reshape(2, 3)
CELL = 'Lattice="4 0 0 0 4 0 0 0 4"'


def frame(comment=CELL, rows=("Na 0 0 0", "Cl 2 2 2"), count=2):
    return "\n".join([str(count), comment, *rows, ""])


@pytest.fixture
def salt():
    atoms = bulk("NaCl", "rocksalt", 5.64)
    atoms.pbc = [True, True, False]
    atoms.calc = SinglePointCalculator(atoms, energy=-1.5, forces=FORCES, stress=np.arange(6.0))
    return atoms


@pytest.fixture
def mixed():
    basis = [(0, 0, 0), (0, 0, 0), (0.5, 0.5, 0.5)]
    return crystal(["Na", "K", "Cl"], basis, [0.6, 0.4, 1], 225, cellpar=[5.8] * 3 + [90] * 3)


@pytest.mark.parametrize("name", ["a.extxyz", "a.xyz.gz", "a.db", "a.db.gz", None])
def test_every_route_gives_geometry_and_results(tmp_path, salt, name):
    if name is None:
        material = as_material(salt)
    else:
        plain = tmp_path / name.removesuffix(".gz")
        ase.io.write(plain, salt)
        if name.endswith(".gz"):
            (tmp_path / name).write_bytes(gzip.compress(plain.read_bytes()))
        (entry,) = read_entries(tmp_path / name)
        material = entry.material
    assert material.sites.periodic == (True, True, False)
    assert material.sites.numbers.tolist() == [11, 17]
    assert material.properties["energy"] == -1.5
    np.testing.assert_allclose(material.sites.positions, salt.positions)
    np.testing.assert_allclose(material.sites.cell, salt.cell)
    np.testing.assert_allclose(material.properties["stress"], salt.get_stress(voigt=False))
    np.testing.assert_allclose(material.site_properties["forces"], FORCES)


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_database_gives_its_keys_and_is_left_alone(tmp_path, salt, journal):
    path = tmp_path / "what?#.db"
    for gap in (1.0, 2.0):
        ase.db.connect(tmp_path / "a.db").write(salt, gap=gap, data={"shift": np.array([3.0, 4])})
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.execute(f"PRAGMA journal_mode={journal}")
    before = (tmp_path / "a.db").rename(path).read_bytes()
    materials = [entry.material for entry in read_entries(path)]
    assert [material.properties["gap"] for material in materials] == [1, 2]
    assert materials[0].site_properties["shift"].tolist() == [3, 4]
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_keys_keep_their_meaning(read):
    keys = 'code=007 id=1e5 label=NaN rate=1e-3 n = 3 ok=T title="a \\"b\\"" v=[1, 2] e= gap=1,5'
    properties = dict(read("a.xyz", frame(f"{CELL} {keys}"))[0].material.properties)
    assert properties.pop("v").tolist() == [1, 2]
    assert properties == {
        **{"code": "007", "id": "1e5", "label": "NaN", "title": 'a "b"', "e": "", "gap": "1,5"},
        **{"rate": 0.001, "n": 3, "ok": True},
    }


@pytest.mark.parametrize("comment", ["", "it's a salt, 5\" wide"])
def test_plain_xyz_is_a_molecule(read, comment):
    material = read("a.xyz", frame(comment, ["11 0 0 0 0.3", "CL 2 0 0 -0.3"]))[0].material
    assert (material.formula, material.sites.periodic) == ("Na1 Cl1", (False,) * 3)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (frame(count=3), "cut short"),
        (frame(count=1), "too long"),
        (frame("Lattice=4 0 0 0 4 0 0 0 4"), "Lattice"),
        (frame(CELL.replace('"', "\u201d")), "Lattice"),
        (frame('pbc="T T T"'), "no Lattice"),
        (frame(f"{CELL} Properties=species:S:1:pos:R:3:q:R:1"), "4 columns instead of 5"),
        (frame(rows=["Na 0 0 0", "Cl 2,0 2 2"]), "2,0"),
        (frame(rows=["Na 0 0 0", "X 2 2 2"]), "not an element"),
        (frame(rows=["Na 0 0 0", "Cl 3.9 0 0"]), "overlap"),
    ],
)
def test_a_bad_frame_costs_one_row(read, bad, cause):
    entries = read("a.xyz", frame() + bad + "\n" + frame())
    assert [entry.material is not None for entry in entries] == [True, False, True]
    assert cause in entries[1].problem


def test_mixed_sites_that_ase_hides(tmp_path, mixed):
    assert as_material(mixed).formula == "K1.6 Na2.4 Cl4"
    assert as_material(mixed * (2, 1, 1)).formula == "K3.2 Na4.8 Cl8"
    ase.io.write(tmp_path / "a.xyz", mixed)
    assert next(read_entries(tmp_path / "a.xyz")).formula == "K1.6 Na2.4 Cl4"


def test_atoms_substituted_after_reading(mixed):
    mixed.symbols[mixed.symbols == "Cl"] = "Br"
    assert as_material(mixed).formula == "K1.6 Na2.4 Br4"
    mixed.symbols[0] = "Li"
    with pytest.raises(StructureError, match="occupancy"):
        as_material(mixed)


def test_results_of_moved_atoms_are_not_taken(salt):
    salt.positions[0] += 0.1
    assert "energy" not in as_material(salt).properties
