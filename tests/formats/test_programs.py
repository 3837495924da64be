"""The outputs of simulation programs give ASE's units and signs, or no labels at all."""

import bz2
import gzip
import lzma
import pickle
import re
import subprocess
from functools import cache
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import ulm
from ase.io.trajectory import write_atoms

from benchmarks import trajectory_readers
from benchmarks.program_files import ENTROPY, espresso_output, lammps_dump, outcar, vasprun
from gnnzoo.formats import text as text_module
from gnnzoo.formats.paths import read_entries
from gnnzoo.formats.programs.table import PROGRAM_FORMATS

OUTPUTS = {"vasprun.xml": vasprun, "OUTCAR": outcar, "relax.out": espresso_output}
VASP = ["vasprun.xml", "OUTCAR"]


@cache
def frames():
    made = []
    for seed in range(3):
        atoms = bulk("Cu", a=3.6 + 0.05 * seed, cubic=True)
        atoms.symbols[2:] = "Au"
        atoms.rattle(0.1, seed)
        emt = EMT()
        labels = {name: emt.get_property(name, atoms) for name in ("energy", "forces", "stress")}
        atoms.calc = SinglePointCalculator(atoms, **labels)
        made.append(atoms)
    return made


def assert_same(entries, expected, labels=("energy", "forces", "stress"), tolerance=1e-5):
    assert [entry.problem for entry in entries] == [""] * len(expected)
    for entry, atoms in zip(entries, expected, strict=True):
        material = entry.material
        assert material.sites.numbers.tolist() == atoms.numbers.tolist()
        assert list(material.sites.periodic) == atoms.pbc.tolist()
        found = Atoms(atoms.numbers, material.sites.positions, cell=material.sites.cell)
        found.pbc = atoms.pbc
        distances = (x.get_all_distances(mic=True) for x in (found, atoms))
        np.testing.assert_allclose(*distances, atol=tolerance)
        np.testing.assert_allclose(found.cell.cellpar(), atoms.cell.cellpar(), atol=tolerance)
        stored = {**material.properties, **material.site_properties}
        assert stored.keys() & {"energy", "forces", "stress"} == set(labels)
        for name in labels:
            true = atoms.get_stress(voigt=False) if name == "stress" else atoms.calc.results[name]
            np.testing.assert_allclose(stored[name], true, atol=tolerance)


def has_labels(entry):
    return "energy" in entry.material.properties or "forces" in entry.material.site_properties


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_an_output_gives_each_step_in_ases_units_and_signs(read, name, pack):
    assert_same(read(name, pack(OUTPUTS[name](frames()).encode())), frames())


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_is_known_by_its_content_and_line_ends_do_not_matter(read, name):
    assert_same(read("job-7", OUTPUTS[name](frames()).replace("\n", "\r\n")), frames())


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_charged_cell_keeps_its_charge(read, name):
    assert read(name, OUTPUTS[name](frames()))[0].material.charge == 0
    assert read(name, OUTPUTS[name](frames(), extra_electrons=2))[0].material.charge == -2


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_run_that_is_cut_anywhere_gives_no_wrong_label(read, name):
    text = OUTPUTS[name](frames()[:2])
    for end in range(len(text) // 2, len(text), 37):
        entries = read(name, text[:end])
        sound = [entry for entry in entries if entry.material]
        assert sound == entries[: len(sound)] and len(entries) - len(sound) <= 1
        for entry, atoms in zip(sound, frames(), strict=False):
            stored = {**entry.material.properties, **entry.material.site_properties}
            assert_same([entry], [atoms], stored.keys() & {"energy", "forces", "stress"})
    *whole, last = read(name, text[: int(0.8 * len(text))])
    assert len(whole) == 1 and "cut short" in last.problem


@pytest.mark.parametrize("name", VASP)
def test_vasps_energy_is_the_free_energy(read, name):
    properties = read(name, OUTPUTS[name](frames()))[0].material.properties
    assert properties["energy_0K"] - properties["energy"] == pytest.approx(ENTROPY)


@pytest.mark.parametrize("name", VASP)
def test_vasp_steps_that_are_not_self_consistent_have_no_labels(read, name):
    stopped = read(name, OUTPUTS[name](frames(), iterations=60))[0]
    assert not has_labels(stopped) and "did not converge in 60" in stopped.material.notes[0]
    assert has_labels(read(name, OUTPUTS[name](frames(), iterations=59))[0])
    bands = read(name, re.sub(r"(ICHARG\D+)2", r"\g<1>11", OUTPUTS[name](frames())))[0]
    assert not has_labels(bands) and "ICHARG" in bands.material.notes[0]


def test_a_stress_of_which_vasp_computed_only_the_trace_is_left_out(read):
    text = outcar(frames()).replace("   NELM ", "   ISIF   =      1\n   NELM ")
    assert_same(read("OUTCAR", text), frames(), ("energy", "forces"))


def test_vasp_6_names_an_unconverged_step_and_its_force_field_steps_are_left_out(read):
    text = outcar(frames()).replace("because EDIFF is reached", "EDIFF was not reached", 1)
    assert list(map(has_labels, read("OUTCAR", text))) == [False, True, True]
    learned = (
        "  ML FREE ENERGIE OF THE ION-ELECTRON SYSTEM (eV)\n ---\n free  energy ML TOTEN = 9\n\n\n"
    )
    text = outcar(frames()).replace("---- Iteration      2(   1)", f"{learned} Iteration 2(   1)")
    assert_same(read("OUTCAR", text), frames())


def test_vasps_enthalpy_under_pressure_is_turned_into_an_energy(read):
    text = vasprun(frames()).replace('"PSTRESS">  0.0', '"PSTRESS">  10.0')
    work = frames()[0].get_volume() / 160.2177  # at 1 GPa
    found = read("vasprun.xml", text)[0].material.properties["energy"]
    assert found == pytest.approx(frames()[0].get_potential_energy() - work, abs=1e-5)


def test_a_number_that_overflowed_costs_only_its_step(read):
    text = re.sub(r'("forces" >\s+<v> +)\S+', r"\1********", vasprun(frames()), count=1)
    bad, *others = read("vasprun.xml", text)
    assert "********" in bad.problem
    assert_same(others, frames()[1:])


def test_eigenvalues_do_not_count_towards_the_limit_of_a_step(read, monkeypatch):
    monkeypatch.setattr(text_module, "MAX_BYTES", 20_000)
    bands = "<eigenvalues><set>\n"
    bands += "    <r> -1.0 1.0 </r>\n" * 5000 + "</set></eigenvalues>\n</calculation>"
    assert_same(read("vasprun.xml", vasprun(frames()).replace("</calculation>", bands)), frames())
    assert "larger than the limit" in read("OUTCAR", outcar(frames()) + "x\n" * 20_000)[-1].problem


def test_an_xdatcar_with_and_without_a_changing_cell(read):
    text = trajectory_readers.written_by_ase("vasp-xdatcar", frames()[:1]).decode()
    assert_same(read("XDATCAR", text + "".join(text.partition("Direct")[1:])), frames()[:1] * 2, ())
    texts = [trajectory_readers.written_by_ase("vasp-xdatcar", [atoms]) for atoms in frames()]
    assert_same(read("XDATCAR", b"".join(texts)), frames(), ())
    assert "cut short" in read("XDATCAR", b"".join(texts).rsplit(b"\n", 2)[0])[-1].problem
    without_symbols = re.sub(r"\n +Cu +Au *\n", "\n", text)
    assert "without element symbols" in read("XDATCAR", without_symbols)[0].problem


def test_espresso_gives_a_hybrids_last_energy_and_not_the_repeated_final_geometry(read):
    text = espresso_output(frames()).replace(
        "!    total", "!    total energy = -1.0 Ry\n EXX\n!!   total"
    )
    final = "ATOMIC_POSITIONS (angstrom)\nCu 0 0 0\nCu 1 1 1\nAu 2 2 2\nAu 3 3 3\n"
    final += "End final coordinates\n"
    assert_same(read("a.pwo", text.replace("   JOB DONE", f"{final}   JOB DONE")), frames())


def test_an_unconverged_espresso_step_has_no_labels(read):
    text = espresso_output(frames()).rpartition("!")[0] + "convergence NOT achieved after 100\n"
    assert list(map(has_labels, read("a.pwo", text))) == [True, True, False]


def test_an_espresso_step_that_only_claims_to_have_converged_has_no_labels(read):
    text = espresso_output(frames()).replace(
        "     celldm", " scf convergence threshold = 1.0E-08\n     celldm", 1
    )
    for accuracy in ("0.00000001", "0.10065129", "3.9E-11"):
        text = re.sub(
            r"(!.*\n)\n", rf"\1 estimated scf accuracy < {accuracy} Ry\n\n", text, count=1
        )
    assert list(map(has_labels, read("a.pwo", text))) == [True, False, True]


def test_a_restarted_espresso_run_has_no_labels_for_the_geometry_that_it_discarded(read):
    line = "     Atomic positions from file used, from input discarded\n"
    text = espresso_output(frames())
    late, early = text.replace("\n!", f"{line}\n!", 1), text.replace("\n", f"\n{line}", 1)
    assert list(map(has_labels, read("a.pwo", late))) == [False, True, True]
    assert_same(read("a.pwo", early), frames())


def test_an_espresso_run_that_was_killed_before_its_forces_is_cut_short(read):
    *whole, last = read("a.pwo", espresso_output(frames()).rpartition("Forces acting")[0])
    assert all(map(has_labels, whole)) and "cut short" in last.problem


def test_lammps_other_dumps_never_get_guessed_elements(read):
    xyz = "2\nAtoms. Timestep: 0\n1 0 0 0\n2 0 0 1.8\n"
    assert "numbered types" in read("a.xyz", xyz)[0].problem
    assert (
        read("a.xyz", xyz.replace("\n1 ", "\nCu ").replace("\n2 ", "\nO "))[0].formula == "Cu1 O1"
    )
    cfg = trajectory_readers.written_by_ase("cfg", frames()[0]).decode()
    unnamed = re.sub(r"(?m)^(Cu|Au)$", "C", cfg)
    assert unnamed != cfg and read("a.cfg", unnamed)[0].formula == read("a.cfg", cfg)[0].formula
    assert "has the mass of" in read("a.cfg", re.sub(r"(?m)^Cu$", "Ni", cfg))[0].problem


def test_a_dump_that_is_cut_inside_its_last_number_loses_that_frame(read):
    *whole, last = read("a.lammpstrj", lammps_dump(frames())[:-9])
    assert all(entry.material for entry in whole) and "cut short" in last.problem


CASTEP = """\
 | Welcome to Academic Release CASTEP version 23.1 |
 ************************************ Title ************************************
 output         energy unit                     : eV
 net charge of system                           :  1.000
 *******************************************************************************
                                      Unit Cell
   3.0  0.0  0.0    2.09  0.0  0.0
   0.0  3.0  0.0    0.0  2.09  0.0
   0.0  0.0  3.0    0.0  0.0  2.09

                                     Cell Contents
                         Total number of ions in cell =    2

            x  Element    Atom        Fractional coordinates of atoms  x
            x  Cs           1         0.000000   0.000000   0.000000   x
            x  Cl           1         0.500000   0.500000   0.510000   x
            xxxxxxxxxxxx
Final energy, E             =  -100.0     eV
Final free energy (E-TS)    =  -100.2     eV
NB est. 0K energy (E-0.5TS)      =  -100.1     eV
Dispersion corrected final energy*, Ecor          =  -101.0     eV
Dispersion corrected final free energy* (Ecor-TS) =  -101.2     eV
NB dispersion corrected est. 0K energy* (Ecor-0.5TS) =  -101.1     eV
 ******************** Forces ********************
 * Cs        1      0.00000      0.00000      0.25000 *
 * Cl        1      0.00000      0.00000     -0.25000 *
 ************************************************
 ***************** Stress Tensor *****************
 *  x      1.602177      0.000000      0.000000  *
 *  y      0.000000      1.602177      0.000000  *
 *  z      0.000000      0.000000      1.602177  *
 *                                               *
 *  Pressure:   -1.6022                          *
Finalisation time   =      0.18 s
"""


def test_casteps_energy_includes_the_dispersion_that_its_forces_do(read):
    plain = re.sub(r".*ispersion.*\n", "", CASTEP)
    first, second = (entry.material for entry in read("a.castep", CASTEP + plain))
    assert (first.properties["energy"], first.properties["energy_0K"]) == (-101.2, -101.1)
    spaced = read("a.castep", CASTEP.replace("\n", "  \n"))[0].material
    assert spaced.properties["energy"] == -101.2
    assert (second.properties["energy"], first.charge) == (-100.2, 1)
    assert first.site_properties["forces"][:, 2].tolist() == [0.25, -0.25]
    np.testing.assert_allclose(first.properties["stress"], 0.01 * np.eye(3), atol=1e-7)


def test_castep_results_that_cannot_be_used(read):
    warned = CASTEP.replace("Final energy", "has not reached the groundstate\nCurrent total energy")
    assert not has_labels(read("a.castep", warned)[0])
    fixed = read("a.castep", CASTEP.replace(" 0.25000 ", " 0.00000(cons'd) "))[0].material
    assert "forces" not in fixed.site_properties and fixed.properties["energy"] == -101.2
    assert "output units" in read("a.castep", CASTEP.replace(": eV", ": Ha"))[0].problem
    whole, cut = read("a.castep", CASTEP + CASTEP[:900])
    assert whole.material and "cut short" in cut.problem


@pytest.mark.parametrize("name", ["a.geom", "a.md"])
def test_casteps_steps_are_converted_from_atomic_units(read, name):
    expected = [atoms.copy() for atoms in frames()]
    for atoms, source in zip(expected, frames(), strict=True):
        results = source.calc.results
        atoms.calc = SinglePointCalculator(atoms, free_energy=results["energy"], **results)
    text = trajectory_readers.written_by_ase(f"castep-{name[2:]}", expected).decode()
    assert_same(read(name, text), expected)
    assert "cut short" in read(name, text[: text.rindex("<-- R")])[-1].problem


AIMS_START = """\
  Invoking FHI-aims ...
  | Number of atoms                   :        2
  | Number of spin channels           :        1
  Charged system requested: Charge =   0.100000E+01.
  | Atomic structure:
  |       Atom                x [A]            y [A]            z [A]
  |    1: Species H             0.00000000        0.00000000        0.00000000
  |    2: Species H             0.00000000        0.00000000        0.80000000
  The structure contains        2 atoms,  and a total of          2.000 electrons.
  | Number of Kohn-Sham states (occupied + empty):        4
          Begin self-consistency iteration #    1

"""
AIMS_ITERATION = "\n  | Electronic free energy        :  -1.0 Ha   -27.2 eV\n"
AIMS_STEP = f"""{AIMS_ITERATION}  Self-consistency cycle converged.
  | Electronic free energy        :         -0.300000000000000E+02 eV
  Total atomic forces (unitary forces cleaned) [eV/Ang]:
  |    1   0.0E+00   0.0E+00   0.5E+00
  |    2   0.0E+00   0.0E+00  -0.5E+00
"""


def test_aims_gives_only_the_steps_that_it_finished(read):
    (entry,) = read("aims.out", f"{AIMS_START}{AIMS_STEP}  Have a nice day.\n")
    assert (entry.material.properties["energy"], entry.material.charge) == (-30, 1)
    assert entry.material.site_properties["forces"][:, 2].tolist() == [0.5, -0.5]
    assert "cut short" in read("aims.out", AIMS_START + AIMS_ITERATION)[0].problem
    restart = "  Begin self-consistency loop: Re-initialization.\n"
    whole, cut = read("aims.out", AIMS_START + AIMS_STEP + restart + AIMS_ITERATION)
    assert whole.material.properties["energy"] == -30 and "cut short" in cut.problem


@pytest.mark.parametrize("units", ["metal", "real"])
def test_a_lammps_dump_has_forces_in_its_unit_style_and_no_energy(read, units):
    entries = read("dump.md", lammps_dump(frames(), units))
    assert_same(entries, frames(), ["forces"])
    assert not entries[0].material.notes and not entries[0].material.properties


def test_a_lammps_dump_without_units_does_not_claim_any_for_its_forces(read):
    material = read("a.lammpstrj", lammps_dump(frames(), None))[0].material
    assert "LAMMPS" in material.properties["forces_unit"] and "angstroms" in material.notes[0]
    assert "units are lj" in read("a.lammpstrj", lammps_dump(frames(), "lj"))[0].problem
    assert "cut short" in read("a.lammpstrj", lammps_dump(frames())[:-40])[-1].problem


def dump(columns, first, second, units="metal", length=4):
    box = f"0 {length}\n" * 3
    return (
        f"ITEM: UNITS\n{units}\nITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\n"
        f"ITEM: BOX BOUNDS pp pp ff\n{box}ITEM: ATOMS id {columns} xs ys zs vx vy vz\n"
        f"2 {second} 0.5 0.5 0.5 0 0 0\n1 {first} 0 0 0 1 0 0\n"
    )


@pytest.mark.parametrize(
    ("columns", "first", "second", "outcome"),
    [
        ("type element", "1 Na", "2 Cl", [11, 17]),
        ("typelabel", "Na", "Cl", [11, 17]),
        ("type mass", "1 22.99", "2 35.453", [11, 17]),
        ("type element mass", "1 C 22.99", "2 C 35.453", [11, 17]),
        ("type", "1", "2", "type 2 is not stated"),
        ("type element", "1 C", "2 C", "or dump the column mass"),
        ("type mass", "1 14.027", "1 14.027", "no element has the mass 14.027"),
        ("type mass", "1 1.0", "1 1.0", "no element has the mass 1"),
        ("type element mass", "1 Na 39.098", "2 Cl 35.45", "has the mass of K"),
    ],
)
def test_a_lammps_dumps_elements_are_never_guessed(read, columns, first, second, outcome):
    (entry,) = read("a.dump", dump(columns, first, second))
    if isinstance(outcome, str):
        assert outcome in entry.problem
    else:
        assert entry.material.sites.numbers.tolist() == outcome
        assert entry.material.sites.periodic == (True, True, False)


def test_lammps_lengths_and_velocities_follow_the_unit_style(read):
    nano = read("a.dump", dump("element", "Na", "Cl", "nano", 0.4))[0].material
    np.testing.assert_allclose(nano.sites.cell, 4 * np.eye(3))
    real = read("a.dump", dump("type mass", "1 22.99", "2 35.45", "real"))[0].material
    assert real.site_properties["momenta"][0, 0] == pytest.approx(22.99 / ase.units.fs, 1e-5)


def data_file(masses, title="made by hand", rows="2 2 2 2 2\n1 1 0 0 0"):
    box = "".join(f"0 4 {axis}lo {axis}hi\n" for axis in "xyz")
    return f"{title}\n\n2 atoms\n2 atom types\n{box}\n{masses}\nAtoms # atomic\n\n{rows}\n"


@pytest.mark.parametrize(
    ("masses", "outcome"),
    [
        ("Masses\n\n1 65.38\n2 15.9994\n", [30, 8]),
        ("Masses\n\n1 1.0 # Zn\n2 1.0 # O\n", [30, 8]),
        ("Masses\n\n1 12.011 # ca\n2 2.014 # ho\n", [6, 1]),
        ("Atom Type Labels\n\n1 Zn\n2 O\n", [30, 8]),
        ("", "type 1 is not stated"),
        ("Masses\n\n1 15.035 # CH3\n2 15.9994\n", "no element has the mass 15.035"),
    ],
)
def test_a_lammps_data_files_elements_are_never_guessed(read, masses, outcome):
    (entry,) = read("data.oxide", data_file(masses))
    if isinstance(outcome, str):
        assert outcome in entry.problem
    else:
        assert entry.material.sites.numbers.tolist() == outcome


def test_a_lammps_data_file_whose_atoms_have_labels_for_types(read):
    pytest.importorskip("ase", "3.30")
    text = data_file("Atom Type Labels\n\n1 Zn\n2 O\n", rows="2 O 2 2 2\n1 Zn 0 0 0")
    assert read("a.lmp", text)[0].material.sites.numbers.tolist() == [30, 8]


def test_a_lammps_data_file_may_state_its_units(read):
    text = data_file("Atom Type Labels\n\n1 Zn\n2 O\n", "units = electron")
    material = read("a.lmp", text)[0].material
    assert material.sites.numbers.tolist() == [30, 8] and not material.notes
    assert material.sites.cell[0, 0] == pytest.approx(4 * 0.529177)


def pdb(
    cell="1.000    1.000    1.000", group="P 1", atoms=(("CA", "C"), ("O", "O")), residue="MOL"
):
    rows = "".join(
        f"HETATM{i + 1:5} {name:4} {residue} A   1    {1.2 * i:8.3f}   0.000   0.000  0.00  0.00"
        f"{element:>12}\n"
        for i, (name, element) in enumerate(atoms)
    )
    return f"CRYST1    {cell}  90.00  90.00  90.00 {group:11}   1\n{rows}"


def test_a_pdbs_placeholder_cell_is_no_cell(read):
    material = read("a.pdb", pdb() + "END\n")[0].material
    assert material.formula == "C1 O1" and not any(material.sites.periodic) and not material.notes


def test_a_pdbs_cell_holds_for_all_its_models(read):
    cell, rows = pdb("5.000    6.000    7.000").split("\n", 1)
    models = f"{cell}\n" + f"MODEL\n{rows}ENDMDL\n" * 2
    assert [entry.material.sites.volume for entry in read("a.pdb", f"{models}END\n")] == [
        pytest.approx(210)
    ] * 2
    assert "cut short" in read("a.pdb", models + rows.split("\n")[0])[-1].problem


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        (pdb(atoms=[("OW", ""), ("1HB", ""), ("ZN", "")]), "Zn1 H1 O1"),
        (pdb(atoms=[("CA", "CA"), ("D1", "D")]), "Ca1 H1"),
        (pdb(atoms=[("CA", ""), ("O", "")]), "may mean C or Ca"),
        (pdb(residue="GLY"), "hydrogens are missing"),
        (pdb("5.000    6.000    7.000", "P 21 21 21"), "space group P 21 21 21"),
    ],
)
def test_a_pdb_is_read_as_meant_or_refused(read, text, outcome):
    (entry,) = read("a.pdb", text)
    assert outcome in (entry.problem or entry.formula)


RES = """\
TITL salt-1 0.01 64.0 -7.5 0 0 2 (P1) n - 1
CELL 1.54 4 4 4 90 90 90
LATT -1
SFAC Na Cl
Na 1 1e-05 0.0 0.0 1.0
Cl 2 0.5 0.5 0.5 1.0
END
"""


def test_res_files_as_airss_packs_them(read):
    ambient, pressed = read("a[1].res", RES + RES.replace("0.01", "50.0"))
    assert ambient.formula == pressed.formula == "Na1 Cl1"
    assert ambient.material.properties == {"name": "salt-1", "energy": -7.5, "pressure": 0.01}
    assert pressed.material.properties == {"name": "salt-1", "enthalpy": -7.5, "pressure": 50}
    assert "symmetry" in read("a.res", RES.replace("LATT -1", "LATT 4"))[0].problem
    assert "partly filled" in read("a.res", RES.replace("0.5 1.0", "0.5 0.5"))[0].problem
    assert "cut short" in read("a.res", RES[:-28])[0].problem


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_trajectory(read, pack):
    content = trajectory_readers.written_by_ase("traj", frames())
    assert_same(read("a.traj", pack(content)), frames(), tolerance=1e-12)
    *whole, last = read("a.traj", pack(content[:-100]))
    assert len(whole) == 2 and "cut short" in last.problem


def test_a_gpaw_restart_file():
    atoms = frames()[0]
    with ulm.open("a.gpw", "w", tag="GPAW") as writer:
        writer.write(version=3)
        write_atoms(writer.child("atoms"), atoms)
        writer.child("wave_functions").write(fermi_levels=np.zeros(1))
        writer.child("results").write(**atoms.calc.results)
    assert_same(list(read_entries("a.gpw")), [atoms])


def test_an_xsf_of_aenet_has_forces_in_electronvolts(read):
    text = "ATOMS\nH 0 0 0 0 0 0.1\nH 0 0 0.8 0 0 -0.1\n"
    plain = read("a.xsf", text)[0].material
    assert plain.site_properties["forces"][0, 2] == pytest.approx(2.7211, 1e-4)
    aenet = read("a.xsf", f"# total energy = -6.5 eV\n\n{text}")[0].material
    assert aenet.site_properties["forces"][0, 2] == pytest.approx(0.1)
    assert aenet.properties["energy"] == -6.5


def test_abinits_cell_has_its_scale(read):
    vectors = "".join(
        f" R({i + 1})= {' '.join(map(str, 6 * x))}  G(1)=\n" for i, x in enumerate(np.eye(3))
    )
    text = (
        ".Version 9.6.2 of ABINIT\n echo values of preprocessed input variables\n natom 1\n"
        f" ntypat 1\n rprim 1 0 0 0 1 0 0 0 1\n typat 1\n znucl 84\n================\n{vectors}"
        " iterations are completed or convergence reached\n"
        " cartesian coordinates (angstrom) at end:\n 1 0 0 0\n"
    )
    assert read("a.abo", text)[0].material.sites.volume == pytest.approx((6 * 0.529177) ** 3, 1e-5)


WRITER_OPTIONS = {
    "espresso-in": {"pseudopotentials": {"Zn": "zn", "O": "o"}},
    "lammps-data": {"masses": True},
    "mustem": {"keV": 300, "debye_waller_factors": {"Zn": 1, "O": 1}},
    "prismatic": {"debye_waller_factors": {"Zn": 1, "O": 1}},
}
WRITTEN = (
    "abinit-in aims castep-cell cfg crystal cube dlp4 dmol-arc dmol-car dmol-incoor eon "
    "espresso-in gaussian-in gen gpumd gromacs gromos jsv lammps-data magres mustem nwchem-in "
    "onetep-in prismatic proteindatabank res rmc6f runnerdata struct sys turbomole v-sim xsd xsf"
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITTEN.split())
def test_what_ase_writes_is_recognised_and_read_back(name, monkeypatch):
    if name not in ase.io.formats.ioformats:
        pytest.skip("this ASE lacks the format")
    atoms = molecule("H2O") if name == "turbomole" else bulk("ZnO", "rocksalt", 4.3, cubic=True)
    atoms = atoms[np.argsort(atoms.numbers)]
    known = PROGRAM_FORMATS[name]
    path = Path(
        "a" + (known.suffixes[0] if known.suffixes else ".in" if known.signature else f".{name}")
    )
    ase.io.write(path, atoms, format=name, **WRITER_OPTIONS.get(name, {}))
    path.write_text(path.read_text() + "\n \n")  # as an editor may leave it
    before = set(Path().iterdir())
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: pytest.fail("a program was started"))
    (entry,) = read_entries(path)
    assert entry.problem == "" and set(Path().iterdir()) == before
    sites = entry.material.sites
    found = Atoms(sites.numbers, sites.positions, cell=sites.cell, pbc=sites.periodic)
    assert sorted(found.numbers) == sorted(atoms.numbers) and (found.pbc == atoms.pbc).all()
    distances = (np.sort(x.get_all_distances(mic=True), None) for x in (found, atoms))
    np.testing.assert_allclose(*distances, atol=0.01)


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_pickled_trajectory_is_not_unpickled(read):
    (entry,) = read("old.traj", b"PickleTrajectory" + pickle.dumps(Marker()))
    assert "pickled" in entry.problem and not Path("ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "%block species\nH H 1 1 7\n%endblock species\ninclude_file other.xyz\n",
        'XYZCoordinates = "other.xyz"\n',
        'Geometry = GenFormat {\n<<< "other.xyz"\n}\n',
    ],
)
def test_another_file_that_an_input_names_is_not_opened(read, text):
    Path("other.xyz").write_text("1\n\nH 0 0 0\n")
    assert "includes another file" in read("a.in", text)[0].problem


@pytest.mark.parametrize("name", ["postgres.traj", "mysql-1.pwo", "a@0.traj", "-"])
def test_names_that_mean_something_to_ase_are_only_names(name):
    is_text = name.endswith("pwo")
    content = trajectory_readers.written_by_ase("traj", frames())
    Path(name).write_bytes(espresso_output(frames()).encode() if is_text else content)
    assert_same(list(read_entries(name)), frames())
    assert_same(list(read_entries(f"{name}@1")), frames()[1:2])


def test_an_outcar_is_read_without_its_neighbours(read):
    Path("CONTCAR").write_text("rubbish")
    assert_same(read("OUTCAR", outcar(frames())), frames())


def test_a_reader_that_would_wait_at_the_end_of_a_cut_file_is_stopped(read):
    text = " # Version information for this restart file\n &SUBSYS\n &COORD\n H 0 0 0\n"
    assert "cut short" in read("a.restart", text)[0].problem


@pytest.mark.parametrize("content", [b"", b"some words\n", bytes(range(256))])
def test_rubbish_under_any_formats_name_is_one_failed_row(read, content):
    for key in PROGRAM_FORMATS:
        (entry,) = read(f"a.{key}", content)
        assert entry.problem and not re.search(r"\w+Error", entry.problem), key


def test_formats_without_elements_say_so(read):
    assert "does not state its elements" in read("a.dcd", b"T\0\0\0CORD")[0].problem


def test_the_benchmark_reads_every_format(capsys):
    trajectory_readers.main(["--frames", "10", "--memory-frames", "10", "--patience", "1e4"])
    assert capsys.readouterr().out.count("| `") == 2 * len(trajectory_readers.FORMATS)
