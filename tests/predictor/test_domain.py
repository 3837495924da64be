"""A model answers within what its own training rows covered, and nowhere far outside it."""

from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, fcc100, fcc111, make_supercell, molecule, nanotube
from ase.io import read, write

import gnnzoo
from gnnzoo.data.sources.reading import read_source
from gnnzoo.predictor.domain import UnseenError
from gnnzoo.structures.vacuum import vacuum_widths
from gnnzoo.train.configure import configure
from gnnzoo.train.creation import create
from tests.samples import TINY, geometry, salts


def untrained(structures, parent=None, architecture="origami", target="y"):
    config = configure(architecture, TINY)
    labels = {target: np.arange(len(structures))}
    return create(config, gnnzoo.StructureDataset(structures, config.graph, labels), parent)


def reasons(model, structures):
    return model.card.why_unseen(gnnzoo.StructureDataset(structures, model.card.graph).structures)


def charged(atoms, charge):
    atoms = atoms.copy()
    atoms.info["charge"] = charge
    return atoms


def salt(a):
    return bulk("NaCl", "rocksalt", a=a)


def test_a_model_of_oxides_answers_only_for_oxides():
    metals = ["Li", "Na", "K", "Mg", "Ca", "Sr", "Ti", "V", "Mn", "Fe", "Ni"]
    oxides = [bulk(f"{a}O", "rocksalt", a=4.6).repeat((2, 1, 1)) for a in metals for _ in metals]
    for atoms, other in zip(oxides, metals * len(metals), strict=True):
        atoms[0].symbol = other
    asked = [bulk("MgO", "rocksalt", a=4.6), bulk("MgNi", "rocksalt", a=4.6)]
    asked.append(asked[1] * 2)
    asked[2][0].symbol = "O"
    found = reasons(untrained(oxides), asked)
    assert ["far less O" in reason for reason in found] == [False, True, True] and not found[0]
    assert not untrained(oxides[:22]).card.fractions


def test_vacuum_is_found_in_any_cell():
    slab = fcc111("Cu", (1, 1, 3), vacuum=6, periodic=True)
    sheared = make_supercell(slab, [[1, 0, 1], [0, 1, 0], [0, 0, 1]])
    boxed, tube = molecule("O2", vacuum=5, pbc=True), nanotube(3, 3)
    structures = [bulk("Cu"), slab, sheared, fcc111("Cu", (1, 1, 3)), tube, boxed, molecule("O2")]
    expected = [[0, 0, 0], [12, 0, 0], [12, 0, 0], [np.inf, 0, 0], [np.inf, np.inf, 0], [10] * 3]
    widths = vacuum_widths([geometry(atoms) for atoms in structures])
    np.testing.assert_allclose(widths, [*expected, [np.inf] * 3])


@pytest.mark.parametrize("architecture", ["origami", "cgcnn", "alignn"])
def test_each_way_out_of_the_domain_has_its_reason(architecture):
    crowded = salt(5.6) * 2
    crowded.positions[1] = crowded.positions[0] + [1.0, 0, 0]
    slab = bulk("NaCl", "rocksalt", a=5.6, cubic=True)
    slab.center(vacuum=5, axis=2)
    cases = {
        "": salt(5.6),
        "never saw Si": bulk("Si"),
        "no periodic cell": Atoms("NaCl", salt(5.6).positions),
        "a slab (with 10 A of vacuum)": slab,
        "molecule or cluster (with 15 A": salt(30),
        "far less dense": salt(9.9),
        "far denser": salt(2.6),
        "far closer": crowded,
        "charge of -1": charged(salt(5.6), -1),
    }
    found = reasons(untrained(salts(60), architecture=architecture), cases.values())
    assert not found[0]
    assert [part for part, reason in zip(cases, found, strict=True) if part not in reason] == []


def test_a_model_of_slabs_takes_slabs_with_any_vacuum_and_no_bulk():
    model = untrained([fcc111("Cu", (1, 1, n), vacuum=5, periodic=True) for n in (3, 4, 5)])
    others = [fcc100("Cu", (2, 2, 6), vacuum=20, periodic=True), fcc111("Cu", (1, 1, 4))]
    assert reasons(model, others) == ["", ""]
    assert "a bulk crystal, but the model learned from slabs" in reasons(model, [bulk("Cu")])[0]


def test_a_model_of_molecules_takes_them_in_a_box_and_with_the_charges_that_it_saw():
    water = molecule("H2O")
    model = untrained([water, charged(molecule("OH"), -1), molecule("H2O2")])
    ion, broken = water.copy(), water.copy()
    ion.set_initial_charges([1, 0, 0])
    broken.positions[1] += 5
    boxed = molecule("H2O", vacuum=4, pbc=True)
    found = reasons(model, [boxed, charged(water, -1), charged(water, 1), ion, broken])
    assert found[:2] == ["", ""] and "charge of +1" in found[2] and found[3] == found[2]
    assert "far more alone" in found[4]


def test_lone_atoms_in_training_admit_lone_atoms_and_nothing_else():
    crystals, atoms = [salt(a) for a in (5.4, 5.6, 5.8)], [Atoms("Na"), Atoms("Cl")]
    plain, model = untrained(crystals), untrained([*crystals, *atoms])
    assert model.card.domain == plain.card.domain.model_copy(update={"lone_atoms": True})
    boxed = Atoms("Na", cell=[12, 13, 14], pbc=True)
    found = reasons(model, [boxed, charged(boxed, 1), molecule("NaCl")])
    assert not found[0] and "charge of +1" in found[1] and "molecule or cluster" in found[2]
    assert reasons(plain, [boxed]) != [""] and reasons(untrained(atoms), [boxed]) == [""]


@pytest.mark.parametrize(("count", "dimensions"), [(2, (3,)), (5, (2, 3))])
def test_a_few_stray_slabs_among_crystals_do_not_admit_slabs(count, dimensions):
    slabs = [fcc111("Cu", (1, 1, 2), vacuum=6, periodic=True)] * count
    assert untrained([bulk("Cu")] * 300 + slabs).card.domain.dimensions == dimensions


def test_a_molecule_in_a_tight_box_is_called_a_molecule():
    boxed = molecule("NaCl", cell=[9, 9, 9], pbc=True)
    assert "a molecule or cluster (with 9 A" in reasons(untrained(salts(12)), [boxed])[0]


def test_a_charge_that_is_the_label_limits_nothing():
    model = untrained([charged(salt(5.6), 0.2), charged(salt(5.5), 1.1)], target="charge")
    assert reasons(model, [charged(salt(5.6), 3)]) == [""]


def test_a_fine_tuned_model_knows_only_its_own_rows():
    parent = untrained([*salts(12), molecule("Cl2")])
    child = untrained([salt(a) for a in (5.4, 5.6, 5.8)], parent)
    oxide = bulk("MgO", "rocksalt", a=4.2)
    assert reasons(parent, [oxide, molecule("Cl2")]) == ["", ""]
    assert child.card.elements == ("Na", "Cl") and all(reasons(child, [oxide, molecule("Cl2")]))


def test_held_out_rows_do_not_widen_the_domain():
    config = configure("cgcnn", TINY)
    data = gnnzoo.StructureDataset([*salts(3), molecule("O2")], config.graph, {"y": range(4)})
    assert create(config, data.rows([0, 1, 2])).card.domain.dimensions == (3,)


def test_every_route_refuses_and_allow_unseen_answers(cli, trained):
    write("two.xyz", [salt(30), salt(5.6)])
    result = cli("predict", trained, "two.xyz")
    assert (result.status, [bool(row["y"]) for row in result.rows]) == (1, [False, True])
    assert "--allow-unseen" in result.rows[0]["note"]
    allowed = cli("predict", trained, "two.xyz", "--allow-unseen")
    assert allowed.status == 0 and allowed.rows[0]["y"] and "vacuum" in allowed.rows[0]["note"]

    model = gnnzoo.load(trained)
    for method in (model.predict, model.predict_proba, model.embed):
        with pytest.raises(UnseenError, match=r"structure 1: .*vacuum.*allow_unseen=True"):
            method([salt(5.6), salt(30)])
    number = model.predict(salt(30), allow_unseen=True)["y"]
    assert number == pytest.approx(float(allowed.rows[0]["y"]))


def test_a_file_from_before_domains_answers_as_it_did():
    model = gnnzoo.load(Path(__file__).parent / "stored" / "v1" / "cgcnn.safetensors")
    lone = charged(Atoms(model.card.elements[0]), 1)
    assert model.card.domain is None and np.isfinite(model.predict(lone)["y"])


@pytest.mark.parametrize("task", ["phonons", "jdft2d"])
def test_50_real_rows_do_not_refuse_their_neighbours(shared_data, task):
    source = read_source(shared_data / "matbench" / f"matbench_{task}.json.gz")
    materials = np.random.default_rng(0).permutation([e.material for e in source.entries])
    found = reasons(untrained(materials[:50]), materials[50:550])
    assert sum(bool(reason) and "never saw" not in reason for reason in found) <= 5


@pytest.fixture
def narrow():
    """The silicon potential, as if it had seen only cells that were stretched and cold."""
    model = gnnzoo.load("silicon-potential")
    domain = model.card.domain.model_copy(update={"volume": (1.08, 1.3), "contacts": (1.04, 1.5)})
    model.card = model.card.model_copy(update={"domain": domain})
    model.save("narrow.safetensors")
    bulk("Si", a=5.75, cubic=True).write("si.cif")
    return "narrow.safetensors"


def test_a_relaxation_that_leaves_the_domain_stops_and_keeps_its_last_step(cli, narrow):
    result = cli("relax", narrow, "si.cif")
    assert result.status == 1 and "left what the potential knows" in result.out
    assert 5.55 < read("si-relaxed.cif").cell.lengths()[0] < 5.75
    assert cli("relax", narrow, "si.cif", "--allow-unseen").status == 0
    assert read("si-relaxed.cif").cell.lengths()[0] == pytest.approx(5.47, abs=0.02)


def test_dynamics_that_leave_the_domain_stop_and_can_go_on(cli, narrow):
    command = ["md", narrow, "si.cif", "--temperature=3000", "--steps=40", "--interval=1"]
    result = cli(*command, "--out=run")
    assert result.status == 1 and "left what the potential knows" in " ".join(result.err.split())
    kept = read("run/trajectory.extxyz", ":")
    assert 1 < len(kept) < 40 and not any(reasons(gnnzoo.load(narrow), kept))
    assert cli(*command, "--out=run", "--allow-unseen").status == 0
    whole = read("run/trajectory.extxyz", ":")
    assert len(whole) == 41 and whole[: len(kept)] == kept
