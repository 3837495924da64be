import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, fcc111, make_supercell
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms, FixBondLength, FixScaled
from ase.filters import FrechetCellFilter
from ase.io import read, write
from ase.optimize import BFGS
from pymatgen.core import Lattice, Structure
from pymatgen.io.ase import AseAtomsAdaptor
from scipy.linalg import logm

import gnnzoo
from gnnzoo.structures.vacuum import repeating_directions
from gnnzoo.workflows.relax.optimizer import RelaxSettings
from tests import copper as samples
from tests.copper import EMT_LATTICE, copper
from tests.samples import TINY, geometry

potential = samples.potential
ALLOY = Structure(Lattice.cubic(2.6), [{"Cu": 0.5, "Ni": 0.5}], [[0, 0, 0]])


def slab(vacuum=6.0, periodic=True):
    return fcc111("Cu", (1, 1, 3), a=3.75, vacuum=vacuum, periodic=periodic)


def test_a_crystal_finds_its_lattice_and_the_input_is_left_alone():
    atoms = copper()
    result = gnnzoo.relax(EMT(), atoms, fmax=1e-3)
    assert result.converged
    np.testing.assert_allclose(result.atoms.cell.cellpar(), [EMT_LATTICE] * 3 + [90] * 3, rtol=1e-3)
    assert result.after.largest_force < 1e-3 < result.before.largest_force
    assert result.after.energy == pytest.approx(EMT().get_potential_energy(result.atoms))
    assert atoms == copper()

    fixed = gnnzoo.relax(EMT(), atoms, fixed_cell=True)
    assert fixed.converged and fixed.steps and (fixed.atoms.cell == atoms.cell).all()


def test_a_large_cell_relaxes_too(monkeypatch):
    monkeypatch.setattr("gnnzoo.workflows.relax.optimizer.DENSE_HESSIAN_ATOMS", 2)
    lengths = gnnzoo.relax(EMT(), copper()).atoms.cell.lengths()
    np.testing.assert_allclose(lengths, EMT_LATTICE, atol=0.02)


def test_a_supercell_has_the_force_of_its_cell_and_needs_few_more_steps():
    cell = copper(rattle=0)
    small, large = (gnnzoo.relax(EMT(), atoms, steps=10) for atoms in (cell, cell * 3))
    slope = abs(EMT().get_stress(cell)[0]) * cell.get_volume() / len(cell)
    assert [small.before.cell_force, large.before.cell_force] == pytest.approx([slope] * 2)
    assert small.converged and large.converged


def test_scipys_warning_about_rounding_is_not_shown(monkeypatch, recwarn):
    def complaining(matrix):
        warnings.warn("logm result may be inaccurate, err = 7e-13", RuntimeWarning, stacklevel=1)
        return logm(matrix)

    monkeypatch.setattr("scipy.linalg.logm", complaining)
    assert gnnzoo.relax(EMT(), copper()).converged
    assert not [warning for warning in recwarn if "logm" in str(warning.message)]


@pytest.mark.parametrize(("vacuum", "periodic"), [(6.0, True), (6.0, False), (None, False)])
def test_a_slab_relaxes_only_in_its_plane_however_it_is_stored(vacuum, periodic):
    atoms = slab(vacuum, periodic)
    atoms.rotate(40, (1, 2, 0), rotate_cell=True)
    result = gnnzoo.relax(EMT(), atoms, fmax=2e-3)
    assert result.converged and "slab" in result.note
    np.testing.assert_allclose(result.atoms.cell[2], atoms.cell[2], atol=1e-9)
    upright = slab()
    upright.calc = EMT()
    BFGS(FrechetCellFilter(upright, mask=[1, 1, 0, 0, 0, 1]), logfile=None).run(fmax=2e-3)
    np.testing.assert_allclose(result.atoms.cell.lengths()[:2], upright.cell[0, 0], atol=2e-3)


def test_vacuum_is_told_from_the_gaps_of_a_crystal():
    wire = Atoms("Cu", cell=[2.4, 12, 12], pbc=True)
    oblique = make_supercell(slab(), [[1, 0, 1], [0, 1, 0], [0, 0, 1]])
    boxed = Atoms("Cu2", [[0, 0, 0], [0, 0, 10]], cell=[12] * 3, pbc=True)
    structures = [bulk("Cs"), bulk("Si").repeat(4), slab(), oblique, wire, boxed]
    found = [repeating_directions(geometry(atoms)) for atoms in structures]
    assert list(map(len, found)) == [3, 3, 2, 2, 1, 0]
    np.testing.assert_allclose(found[3][:, 2], 0, atol=1e-9)


@pytest.mark.parametrize("box", [0, 12])
def test_a_molecule_keeps_its_box(box):
    dimer = Atoms("Cu2", [[0, 0, 0], [0, 0, 2.5]], cell=[box] * 3, pbc=bool(box))
    result = gnnzoo.relax(EMT(), dimer)
    assert result.converged and (result.atoms.cell == dimer.cell).all()
    assert result.atoms.get_distance(0, 1) == pytest.approx(2.17, abs=0.01)


@pytest.mark.parametrize("source", ["POSCAR", "a.extxyz", "a.db@1", "ase", "pymatgen"])
def test_fixed_atoms_stay_and_are_written_as_fixed(source):
    atoms = slab()
    del atoms.info["adsorbate_info"]
    write("a.db", atoms)
    atoms.set_constraint(FixAtoms([0, 1]))
    write("a.db", atoms, append=True)
    atoms.write("POSCAR")
    atoms.write("a.extxyz")
    structure = AseAtomsAdaptor.get_structure(atoms)  # older releases would fix every atom
    structure.add_site_property("selective_dynamics", [[False] * 3] * 2 + [[True] * 3])
    given = {"ase": atoms, "pymatgen": structure}.get(source, source)
    for out in ("out.vasp", "out.extxyz"):
        result = gnnzoo.relax(EMT(), given, out)
        written = read(out)
        moved = np.linalg.norm(written.positions - atoms.positions, axis=1)
        assert result.converged and "2 of 3 atoms are fixed" in result.note
        assert moved[:2].max() < 1e-7 and moved[2] > 0.05
        assert written.constraints[0].index.tolist() == [0, 1]


def test_what_cannot_be_honoured_is_refused():
    partly, bonded = slab(), slab()
    partly.set_constraint(FixScaled(1, (True, True, False)))
    partly.write("POSCAR")
    bonded.set_constraint(FixBondLength(0, 1))
    ALLOY.to("alloy.cif")
    write("two.xyz", [copper(), copper()])
    for structure, reason in [
        ("POSCAR", "POSCAR: atom 2 is fixed along some axes"),
        (bonded, "constraint FixBondLength"),
        ("alloy.cif", "alloy.cif: it is disordered"),
        ("two.xyz", "two.xyz@0"),
    ]:
        with pytest.raises(gnnzoo.GnnzooError, match=reason):
            gnnzoo.relax(EMT(), structure)


def test_a_failure_on_the_way_keeps_the_last_good_step():
    class Failing(EMT):
        def calculate(self, atoms, *arguments):
            super().calculate(atoms, *arguments)
            if atoms.get_volume() < 49:
                self.results["energy"] = np.nan

    result = gnnzoo.relax(Failing(), copper(), "last.cif")
    assert not result.converged and f"failed at step {result.steps + 1}" in result.problem
    assert 49 < read("last.cif").get_volume() < copper().get_volume()


def test_a_left_handed_cell_is_not_mirrored_in_a_cif():
    def twist(atoms):
        return np.linalg.det(atoms.get_distances(0, [1, 2, 3], mic=True, vector=True))

    atoms = Atoms("CuAgAuPt", [[0, 0, 0], *2.5 * np.eye(3)], cell=[9, 9, -9], pbc=True)
    gnnzoo.relax(EMT(), atoms, "out.cif", steps=0)
    assert twist(read("out.cif")) == pytest.approx(twist(atoms))


def test_the_command_reports_and_writes_whether_or_not_it_converges(cli, potential):
    copper().write("cu.cif")
    short = cli("relax", potential, "cu.cif", "--steps=1")
    assert short.status == 1 and "did not converge in 1 steps" in short.out
    assert "converged=F" in Path("cu-relaxed.cif").read_text()

    done = cli("relax", potential, "cu.cif")
    assert done.status == 0 and "converged in" in done.out
    assert "3.7000 3.7000 3.7000" in done.out and "largest force" in done.out
    values = gnnzoo.load(potential).predict("cu-relaxed.cif")
    assert np.linalg.norm(values["forces"], axis=1).max() < 0.0101
    assert f"{values['energy']:.4f}" in done.out
    assert read("cu-relaxed.cif").get_volume() / EMT_LATTICE**3 == pytest.approx(1, abs=0.05)


def test_out_never_replaces_the_input_or_an_unrelated_file(cli, potential):
    copper().write("cu.xyz")
    copper(3.6).write("other.cif")
    Path("link.xyz").symlink_to("cu.xyz")
    assert cli("relax", potential, "other.cif", "--out=theirs.cif", "--steps=0").status == 1
    for out in map(Path, ("cu.xyz", "link.xyz", "other.cif", "theirs.cif", potential)):
        before = out.read_bytes()
        assert cli("relax", potential, "cu.xyz@0", "--out", out).status == 2
        assert out.read_bytes() == before


def test_mistakes_get_one_message(cli, potential, trained):
    copper().write("cu.cif")
    bulk("Si").write("si.cif")
    Atoms("Cu2", [[0, 0, 0], [0, 0, 2.5]]).write("dimer.xyz")
    for arguments, reason in [
        ((potential, "si.cif"), "si.cif: the model never saw Si"),
        ((trained, "cu.cif"), "is no potential"),
        ((potential, "cu.cif", "--fmax=0"), "fmax"),
        ((potential, "cu.cif", "--out=cu.cif/a.cif"), "not a folder"),
        ((potential, "dimer.xyz", "--out=a.cif"), "name it .extxyz"),
        ((potential, "gone.cif"), "gone.cif: there is no such file"),
    ]:
        result = cli("relax", *arguments)
        assert (result.status, reason in result.err) == (2, True), result.err
    assert not list(Path().glob("*relaxed*"))


def test_predict_relaxes_first_and_a_failure_costs_one_row(cli, potential, monkeypatch):
    structures = [copper(a) for a in np.linspace(3.4, 3.9, 12)]
    table = {"structure": structures, "y": [atoms.get_volume() for atoms in structures]}
    model = gnnzoo.fit(table, "y", "cgcnn", out="volume", settings=TINY)
    write("two.xyz", [copper(3.75), bulk("Si")])
    ALLOY.to("alloy.cif")
    held = copper(3.75)
    held.set_constraint(FixAtoms([0]))
    held.write("POSCAR")
    Path("ids.csv").write_text("file\nPOSCAR\n")
    inputs = ["two.xyz", "alloy.cif", "gone.cif", "POSCAR", "ids.csv"]
    result = cli("predict", "volume", *inputs, "--relax-with", potential)

    relaxed = model.predict(gnnzoo.relax(potential, "two.xyz@0").atoms)["y"]
    assert float(result.rows[0]["y"]) == pytest.approx(relaxed, abs=1e-4)
    assert abs(relaxed - model.predict("two.xyz@0")["y"]) > 1e-3
    assert result.status == 1
    assert [bool(row["y"]) for row in result.rows] == [1, 0, 0, 0, 1, 1]
    notes = ["volume -", "never saw Si", "disordered", "no such file", "are fixed", "are fixed"]
    assert all(note in row["note"] for note, row in zip(notes, result.rows, strict=True))

    one_step = partial(RelaxSettings, steps=1)
    monkeypatch.setattr("gnnzoo.workflows.relax.pool.RelaxSettings", one_step)
    (row,) = cli("predict", "volume", "two.xyz@0", "--relax-with", potential).rows
    assert (row["y"], row["formula"], "did not converge" in row["note"]) == ("", "Cu4", True)


def test_many_files_are_relaxed_into_a_folder_and_a_failure_costs_one_row(cli, potential):
    for name, a in (("a", 3.65), ("b", 3.75)):
        Path("runs", name).mkdir(parents=True)
        copper(a).write(f"runs/{name}/CONTCAR")
    write("two.xyz", [copper(), bulk("Si")])
    result = cli("relax", potential, "runs", "two.xyz", "gone.cif")
    files = ["a-CONTCAR-relaxed.vasp", "b-CONTCAR-relaxed.vasp", "two-0-relaxed.extxyz"]
    assert [row["file"] for row in result.rows] == [f"relaxed/{name}" for name in files] + [""] * 2
    assert [row["converged"] for row in result.rows] == ["True"] * 3 + ["False"] * 2
    assert result.status == 1 and "never saw Si" in result.rows[3]["note"]
    alone = gnnzoo.relax(potential, "runs/b/CONTCAR")
    assert float(result.rows[1]["energy"]) == pytest.approx(alone.after.energy)
    assert read(result.rows[1]["file"]).get_volume() == pytest.approx(alone.atoms.get_volume())
    assert cli("relax", potential, "runs").status == 0
    assert "give a folder" in cli("relax", potential, "two.xyz", "--out=both.xyz").err


def test_many_files_replace_neither_an_input_nor_a_strangers_file():
    Path("cifs").mkdir()
    copper().write("cifs/cu.cif")
    copper(3.6).write("cifs/cu-relaxed.cif")
    before = Path("cifs/cu-relaxed.cif").read_text()
    with pytest.raises(gnnzoo.GnnzooError, match="is an input"):
        gnnzoo.relax_table(EMT(), "cifs", "cifs", overwrite=True)
    with pytest.raises(gnnzoo.GnnzooError, match="would be overwritten"):
        gnnzoo.relax_table(EMT(), ["cifs/cu.cif"], "cifs")
    assert Path("cifs/cu-relaxed.cif").read_text() == before


def test_workers_relax_as_one_process_does(potential):
    structures = [copper(3.65), ALLOY, copper(3.75)]
    alone, shared = (gnnzoo.relax_table(potential, structures, jobs=jobs) for jobs in (1, 2))
    assert shared["converged"].tolist() == [True, False, True]
    assert "disordered" in shared["note"][1]
    np.testing.assert_allclose(shared["energy"], alone["energy"], atol=1e-6)
    np.testing.assert_allclose(shared["atoms"][2].cell, alone["atoms"][2].cell, atol=1e-6)
