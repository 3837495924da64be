"""Folders of runs, and the data sets of other networks, are read as they are."""

import gzip
import json
from functools import cache
from pathlib import Path

import ase.db
import ase.io
import numpy as np
import pytest
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator

import gnnzoo
from benchmarks.program_files import espresso_output, lammps_dump, outcar, vasprun
from gnnzoo import GnnzooError
from gnnzoo.data.sources.reading import DataOptions, read_source
from gnnzoo.formats.paths import find_structure_files
from gnnzoo.workflows.training_data import read_training_data
from tests.samples import TINY, read_csv


@cache
def copper(count=12, lattice=(3.6, 3.6), repeats=(1,)):
    frames = []
    for seed, a in enumerate(np.linspace(*lattice, count)):
        atoms = bulk("Cu", a=a, cubic=True).repeat((repeats[seed % len(repeats)], 1, 1))
        atoms.rattle(0.06, seed)
        emt = EMT()
        labels = {name: emt.get_property(name, atoms) for name in ("energy", "forces", "stress")}
        atoms.calc = SinglePointCalculator(atoms, **labels)
        frames.append(atoms)
    return frames


def labels_of(data, targets=None, settings=None):
    read = read_training_data(data, targets, None, settings or {}, None, DataOptions())
    return {target.name: values for target, values in read.data.labels.items()}


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            Path(name).write_text(content)
        else:
            ase.io.write(name, content)


def found(*inputs):
    return [path.as_posix() for path in find_structure_files(inputs)]


def vasp_run(folder, frames, **options):
    files = {"vasprun.xml": vasprun(frames, **options), "OUTCAR": outcar(frames, **options)}
    files |= {"POSCAR": frames[0], "CONTCAR": frames[-1], "XDATCAR": frames, "start.cif": frames[0]}
    files |= {
        "INCAR": "NSW = 3\n",
        "custodian.json": "[{}]",
        "slurm-1.out": " running on 4 cores\n",
    }
    return {f"{folder}/{name}": content for name, content in files.items()}


def test_a_folder_of_vasp_runs_trains_a_potential_on_each_sound_step_once():
    frames = copper(12, (3.5, 3.7))
    for run in range(4):
        write(vasp_run(f"runs/{run}", frames[3 * run : 3 * run + 3]))
    write(vasp_run("runs/stuck", frames[:1], iterations=60))
    Path("runs/3/vasprun.xml").write_text("")
    write({"runs/notes.txt": "Copper, with PBE.\n", "runs/README.md": "# Runs\n"})
    write({"runs/kpoints.csv": "k,time\n4,1.5\n6,9.5\n", "runs/settings.json": '{"encut": 500}'})

    labels = labels_of("runs")
    assert labels["energy"] == pytest.approx([atoms.get_potential_energy() for atoms in frames])
    np.testing.assert_allclose(labels["stress"], [x.get_stress() for x in frames], atol=1e-8)
    settings = {"model.width": 8, "model.depth": 1, "graph.cutoff": 3.0, "train.epochs": 1}
    gnnzoo.fit("runs", out="potential", settings=settings)
    assert gnnzoo.load("potential").calculator().get_forces(frames[0].copy()).shape == (4, 3)


def test_each_run_is_read_from_its_best_output():
    atoms, steps = copper()[0], copper()[:2]
    first, second = copper()[2:4], copper()[4:6]
    write(vasp_run("d/a", steps) | {"d/a/OUTCAR.1": outcar(first), "d/a/OUTCAR.2": outcar(second)})
    write({"d/a/vasprun_2.xml": vasprun(second), "d/b/POSCAR": atoms, "d/b/CONTCAR": atoms})
    write({"d/c/si.out": espresso_output(steps), "d/c/pw.in": "&SYSTEM\n/\n", "d/c/si.xsf": atoms})
    write(
        {"d/c/other.cif": atoms, "d/c/other.res": atoms, "d/c/x.cube": atoms, "d/c/y.traj": atoms}
    )
    write({"d/c/outcar_energies.txt": "1 2\n", "d/e/dump.md": lammps_dump(steps)})
    write({"d/e/data.cu": "title\n\n4 atoms\n1 atom types\n", "d/e/log.lammps": "LAMMPS\n"})
    expected = ["d/a/OUTCAR.1", "d/a/vasprun.xml", "d/a/vasprun_2.xml", "d/b/CONTCAR", "d/b/POSCAR"]
    expected += ["d/c/other.cif", "d/c/si.out", "d/c/y.traj", "d/e/dump.md"]
    assert found("d") == found("d/**") == expected
    assert found("d/*/CONTCAR", "d/c/*.cube") == ["d/a/CONTCAR", "d/b/CONTCAR", "d/c/x.cube"]
    assert len(gnnzoo.read_structures("d/c")) == 4


def test_copies_of_an_output_are_no_further_runs():
    steps = copper()[:3]
    copies = {"OUTCAR.bak": outcar(steps), "vasprun (1).xml": vasprun(steps[:2])}
    copies |= {"XDATCAR_all": steps, "OUTCAR.seed2": outcar([steps[0], *copper()[5:7]])}
    write(vasp_run("d", steps) | {f"d/{name}": content for name, content in copies.items()})
    assert found("d") == ["d/OUTCAR.seed2", "d/vasprun.xml"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("share", [0, 0.1, 0.6, 1])
def test_a_damaged_vasprun_gives_way_to_the_outcar(pack, share):
    write(vasp_run("d", copper()[:4]))
    content = Path("d/vasprun.xml").read_bytes()
    Path("d/vasprun.xml").write_bytes(pack(content[: int(share * len(content))]))
    assert found("d") == ["d/vasprun.xml" if share == 1 else "d/OUTCAR"]


def test_a_run_that_ase_drove_is_read_from_its_trajectory():
    write(vasp_run("driven", copper()[3:4]) | {"driven/opt.traj": copper()[:4]})
    write(vasp_run("converted", copper()[:4]) | {"converted/opt.traj": copper()[:4]})
    assert found("driven", "converted") == ["driven/opt.traj", "converted/vasprun.xml"]


def test_a_pattern_trains_on_the_runs_beside_a_table_of_them(capsys):
    write(vasp_run("d/r0", copper()[:6]) | vasp_run("d/r1", copper()[6:]))
    write({"d/summary.csv": "run,minutes\nr0,3\nr1,4\n"})
    read_source("d")
    assert f"give '{Path('d/*')}'" in capsys.readouterr().err
    assert len(labels_of("d/*")["forces"]) == 12


def test_forces_without_an_energy_are_refused_with_that_cause():
    write({"a.lammpstrj": lammps_dump(copper())})
    with pytest.raises(GnnzooError, match="forces but no energy"):
        labels_of("a.lammpstrj")


def test_a_stray_output_hides_no_other_structure():
    write({"d/a.cif": copper()[0], "d/b.cif": copper()[1], "d/OUTCAR": outcar(copper()[:1])})
    assert found("d") == ["d/a.cif", "d/b.cif", "d/OUTCAR"]


def test_a_table_still_names_a_run_by_its_folder():
    write(vasp_run("runs/r1", copper()[:2]) | vasp_run("runs/r2", copper()[2:3]))
    for name in ("r1/POSCAR", "r2/POSCAR", "r2/CONTCAR"):
        Path("runs", name).unlink()
    write({"runs/si.out": espresso_output(copper()[3:4]), "runs/si.in": "&SYSTEM\n/\n"})
    write({"runs/gaps.csv": "id,gap\nr1,1\nr2,2\nsi,3\nr1/OUTCAR@0,4\n"})
    source = read_source("runs")
    for entry, index in zip(source.entries, (1, 2, 3, 0), strict=True):
        np.testing.assert_allclose(
            entry.material.sites.positions, copper()[index].positions, atol=1e-5
        )


def test_lammps_forces_without_a_unit_style_need_a_stated_unit():
    text = lammps_dump(copper(), "real").removeprefix("ITEM: UNITS\nreal\n")
    rows = (f"a.lammpstrj@{i},{x.get_potential_energy()}\n" for i, x in enumerate(copper()))
    write({"a.lammpstrj": text, "e.csv": "file,energy\n" + "".join(rows)})
    with pytest.raises(GnnzooError, match=r"units of the LAMMPS run.*targets\.forces\.unit"):
        labels_of("e.csv", ["energy", "forces"])
    labels = labels_of("e.csv", ["energy", "forces"], {"targets.forces.unit": "kcal/mol/A"})
    np.testing.assert_allclose(labels["forces"][0], copper()[0].get_forces(), atol=1e-6)


def test_matdeeplearns_folder_trains():
    write({f"set/{i}.json": bulk("Cu", a=3.5 + 0.1 * i) for i in range(12)})
    write({"set/targets.csv": "".join(f"{i},{i / 10}\n" for i in range(12))})
    write({"set/atom_dict.json": '{"29": [1, 0]}'})
    source = read_source("set")
    assert source.entries[0].material.sites.volume == pytest.approx(3.5**3 / 4)
    gnnzoo.fit("set", out="run", settings=TINY)
    rows = read_csv("run", "predictions.csv")
    assert [(row["id"], float(row["target_label"])) for row in rows] == [
        (str(i), i / 10) for i in range(12)
    ]
    write({"set/targets.csv": "id,gap\n0,1.5\n1,2.5\n"})
    assert list(read_source("set").table.columns) == ["gap"]


def test_matdeeplearns_single_file():
    records = [
        {"structure_id": f"s{i}", "atomic_numbers": [29], "positions": [[0, 0, 0]], "y": [i + 0.5]}
        | {"cell": (np.eye(3) * (2.5 + i)).tolist()}
        for i in range(2)
    ]
    write({"data.json": json.dumps(records)})
    assert [entry.id for entry in read_source("data.json").entries] == ["s0", "s1"]
    assert labels_of("data.json") == {"y": [0.5, 1.5]}


def test_an_ase_json_database_gives_what_an_sqlite_one_does():
    for name in ("a.json", "a.db"):
        with ase.db.connect(name) as database:
            for atoms in copper()[:2]:
                database.write(atoms, gap=1.5, data={"moments": np.arange(4.0)})
    for ours, theirs in zip(*map(gnnzoo.read_structures, ("a.json", "a.db")), strict=True):
        assert ours.sites.to_bytes() == theirs.sites.to_bytes()
        np.testing.assert_equal(ours.properties, theirs.properties)
        np.testing.assert_equal(ours.site_properties, theirs.site_properties)


def alignn(frames, per_atom, offset=0.0):
    records = [
        {
            "jid": f"J-{index}",
            "atoms": {
                "lattice_mat": atoms.cell.tolist(),
                "coords": (atoms.positions if index % 2 else atoms.get_scaled_positions()).tolist(),
                "elements": list(atoms.symbols),
                "cartesian": bool(index % 2),
            },
            "total_energy": (atoms.get_potential_energy() + offset * len(atoms))
            / (len(atoms) if per_atom else 1),
            "forces": atoms.get_forces().tolist(),
            "stresses": (-1602.1766 * atoms.get_stress(voigt=False)).tolist(),
        }
        for index, atoms in enumerate(frames)
    ]
    write({"set/id_prop.json": json.dumps(records), "set/config.json": '{"epochs": 3}'})
    return [atoms.get_potential_energy() + offset * len(atoms) for atoms in frames]


@pytest.mark.parametrize(
    ("shape", "per_atom", "offset"),
    [
        ({}, True, 0),  # the forces' work tells
        ({}, False, -2),
        ({"lattice": (3.5, 3.7), "repeats": (1, 2, 3)}, True, -20),  # the sizes tell
        ({"lattice": (3.5, 3.7), "repeats": (1, 2, 3)}, False, -1),
        ({"lattice": (3.5, 3.7)}, True, -3),  # only the usual size of an atom's energy tells
        ({"lattice": (3.5, 3.7)}, False, -6),
    ],
)
def test_alignns_total_energy_may_be_that_of_one_atom(shape, per_atom, offset):
    energies = alignn(copper(**shape), per_atom, offset)
    labels = labels_of("set")
    assert list(labels) == ["energy", "forces"] and labels["energy"] == pytest.approx(energies)


@pytest.mark.parametrize("offset", [0, -2])
def test_a_total_energy_that_could_be_either_is_refused(offset):
    alignn(copper(lattice=(3.5, 3.7)), False, offset)
    with pytest.raises(gnnzoo.GnnzooError, match="unit to eV or to eV/atom"):
        labels_of("set")


def test_alignns_units_can_be_stated():
    frames = copper(12, (3.5, 3.7))
    energies = alignn(frames, per_atom=True)
    settings = {
        "targets.energy.unit": "eV/atom",
        "targets.stress.unit": "kbar",
        "targets.stress.sign": -1,
    }
    labels = labels_of("set", ["stress=stresses"], settings)
    assert labels["energy"] == pytest.approx(energies)
    np.testing.assert_allclose(labels["stress"][0], frames[0].get_stress(), rtol=1e-6)
    assert read_source("set").entries[3].id == "J-3"


def test_schnetpacks_arrays_of_one_number_are_numbers():
    frames = [molecule("H2O"), molecule("H2O"), molecule("H")]
    frames[1].rattle(0.05)
    with ase.db.connect("set.db") as database:
        for index, atoms in enumerate(frames):
            data = {"energy": np.array([23.060548 * index]), "forces": np.zeros((len(atoms), 3))}
            database.write(atoms, data=data | {"moments": np.ones(len(atoms))})
        units = {"energy": "kcal/mol", "forces": "kcal/mol/Ang"}
        database.metadata = {"_distance_unit": "Ang", "_property_unit_dict": units}
    assert labels_of("set.db")["energy"] == pytest.approx([0, 1, 2])
    assert gnnzoo.read_structures("set.db@2")[0].site_properties["moments"].tolist() == [1]


@pytest.mark.parametrize(
    ("name", "target", "rows"),
    [("elastic_tensor_2015", "K_VRH", 1181), ("dielectric_constant", "n", 1056)],
)
def test_matminers_own_files(shared_data, name, target, rows):
    source = read_source(shared_data / "lab" / f"{name}.json.gz")
    assert sum(bool(entry.material) for entry in source.entries) == rows
    assert source.entries[0].id.startswith("mp-") and not source.table.numbers(target)[1]
    assert not any(
        isinstance(cells[0], dict) and "data" in cells[0] for cells in source.table.columns.values()
    )


@pytest.mark.parametrize(
    "header",
    [
        "molecule_name,atom1,atom2",
        "id,i,j",
        "file,atom_idx_a,atom_idx_b",
        "id,first_atom,second_atom",
    ],
)
def test_pairs_under_other_names_are_told_how_to_name_them(header):
    write({"w.xyz": molecule("H2O"), "pairs.csv": f"{header},J\nw,0,1,-78.1\nw,1,2,-7.5\n"})
    with pytest.raises(
        GnnzooError, match="to atom_index_0 and atom_index_1, and count atoms from 0"
    ):
        read_source("pairs.csv")


def test_two_columns_of_whole_numbers_alone_are_no_pairs():
    write({"w.xyz": molecule("H2O"), "m.xyz": molecule("CH4"), "a.csv": "id,i,j\nw,0,1\nm,1,2\n"})
    assert [entry.formula for entry in read_source("a.csv").entries] == ["H2 O1", "H4 C1"]
