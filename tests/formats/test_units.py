"""Declared lengths, and stored masses, velocities and charges."""

import ase.db
import numpy as np
import pytest
from ase import units
from ase.build import bulk, molecule
from pymatgen.core import Molecule, Structure

from gnnzoo.formats.objects import as_material
from gnnzoo.formats.paths import read_entries
from gnnzoo.formats.to_ase import to_atoms
from gnnzoo.structures.units import conversion


@pytest.mark.parametrize(
    ("unit", "to", "factor"),
    [
        ("Hartree/Bohr", "eV/A", units.Ha / units.Bohr),
        ("kcal/mol/Ang", "eV/A", units.kcal / units.mol),
        ("kJ/(mol nm)", "eV/A", units.kJ / units.mol / 10),
        ("Ry bohr^-3", "eV/A^3", units.Ry / units.Bohr**3),
        ("ev/Ang**3", "eV/Å³", 1),
        ("eV/Ang/Ang/Ang", "GPa", 1 / units.GPa),
        ("kBar", "eV/A^3", units.GPa / 10),
        ("a.u.", "eV/A", units.Ha / units.Bohr),
        ("Angstroms", "nm", 0.1),
        ("meV per atom", "eV/atom", 1e-3),
        ("cm-1", "1/cm", 1),
        ("eV/atom", "eV", None),
        ("eV", "A", None),
        ("furlong", "A", None),
    ],
)
def test_units_convert_as_in_ase(unit, to, factor):
    assert conversion(unit, to) == (factor and pytest.approx(factor))


def test_lengths_that_a_database_declares_are_converted():
    water = molecule("H2O")
    stored = water.copy()
    stored.positions /= units.Bohr
    database = ase.db.connect("a.db")
    database.write(stored)
    database.metadata = {"_distance_unit": "Bohr", "_property_unit_dict": {}}
    sites = next(read_entries("a.db")).material.sites
    np.testing.assert_allclose(sites.positions, water.positions, atol=1e-7)


@pytest.mark.parametrize(
    ("info", "scale"),
    [
        ({"length_unit": "nm"}, 10),
        ({"units": {"positions": "Bohr"}}, units.Bohr),
        ({"units": "bohr"}, units.Bohr),
        ({"length": 3.5, "length_unit": "nm"}, 1),
        ({"wavelength": 500, "unit": "nm"}, 1),
    ],
)
def test_lengths_that_a_frame_declares_are_converted(info, scale):
    salt = bulk("NaCl", "rocksalt", 5.64 / scale)
    salt.info = info
    salt.write("a.xyz")
    sites = next(read_entries("a.xyz")).material.sites
    np.testing.assert_allclose([sites.positions[1, 0], sites.cell[0, 1]], 2.82, atol=1e-6)


def test_an_unknown_length_is_refused_by_name(read):
    assert "'furlong'" in read("a.xyz", "1\npos_unit=furlong\nH 0 0 0\n")[0].problem


def test_a_database_keeps_masses_and_momenta():
    water = molecule("H2O")
    water.set_masses([15.999, 2.014, 2.014])
    water.set_velocities(np.eye(3))
    water.write("a.db")
    atoms = to_atoms(next(read_entries("a.db")).material)
    assert atoms.get_masses().tolist() == [15.999, 2.014, 2.014]
    np.testing.assert_allclose(atoms.get_velocities(), np.eye(3))


@pytest.mark.parametrize(
    ("columns", "symbol", "values"),
    [
        (":mass:R:1:velo:R:3", "H", "2.0141 0.01 0 0"),
        (":masses:R:1:vel:R:3 vel_unit=A/ps", "H", "2.0141 10 0 0"),
        (":mass:R:1:velo:R:3", "H", "208.747 0.01 0 0"),
        (":velo:R:3", "D", "0.01 0 0"),
    ],
)
def test_extended_xyz_keeps_masses_and_velocities(read, columns, symbol, values):
    text = f"1\nProperties=species:S:1:pos:R:3{columns}\n{symbol} 0 0 0 {values}\n"
    atoms = to_atoms(read("a.xyz", text)[0].material)
    assert atoms.get_masses()[0] == pytest.approx(2.0141, abs=1e-4)
    assert atoms.get_velocities()[0, 0] * units.fs == pytest.approx(0.01)


def test_the_total_charge_is_handed_on(read):
    assert read("a.xyz", "1\ncharge=-1\nCl 0 0 0\n")[0].material.charge == -1
    hydroxide = molecule("OH")
    hydroxide.set_initial_charges([-1.4, 0.4])
    assert as_material(hydroxide).charge == -1
    ion = Molecule(["Na"], [[0, 0, 0]], charge=1)
    assert as_material(ion).charge == as_material(ion.as_dict()).charge == 1
    charged = Structure(3 * np.eye(3), ["Fe"], [[0, 0, 0]], charge=2)
    formal = Structure(3 * np.eye(3), ["Fe2+"], [[0, 0, 0]])
    assert [as_material(s).charge for s in (charged, formal, formal.as_dict())] == [2, 0, 0]
