"""Training on energies, forces and stresses, and the calculator that results."""

import json

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk, fcc111
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from ase.db import connect
from ase.io import write
from lightning import Trainer
from pymatgen.core import Structure
from torch_geometric.loader import DataLoader

import gnnzoo
from gnnzoo.targets.target import POTENTIAL_TARGETS
from gnnzoo.testing import crystals
from gnnzoo.testing.probe import make_batch, make_model
from gnnzoo.train.configure import user_settings
from gnnzoo.workflows.training_data import read_training_data
from tests.samples import metal_frames, read_csv

SMALL = {"model.width": 16, "model.depth": 1, "readout.width": 16, "graph.cutoff": 4.0}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("potential")
    write(folder / "frames.extxyz", metal_frames(48))
    settings = SMALL | {"train.epochs": 25, "train.batch_size": 4, "train.learning_rate": 0.02}
    gnnzoo.fit(folder / "frames.extxyz", out=folder, settings=settings | {"split.validation": 0.2})
    return folder


def labels_of(data, targets=None, settings=None):
    found = read_training_data(data, targets, None, settings or {})
    return {target.name: np.array(values) for target, values in found.data.labels.items()}


def test_a_file_with_forces_trains_a_potential_that_learns_all_three(run, cli):
    model, frames = gnnzoo.load(run), metal_frames(12, seed=1)
    assert model.card.architecture == "painn"
    references = {symbol: pair[0] for symbol, pair in model.card.scalings[0].groups.items()}
    assert references == pytest.approx({"Cu": -2900, "Au": -7900}, abs=1)
    predicted = model.predict(frames)
    for name in ("forces", "stress"):
        truth = np.array([frame.calc.results[name] for frame in frames])
        assert np.abs(np.array(predicted[name]) - truth).mean() < 0.4 * np.abs(truth).mean()

    write("test.xyz", frames)
    scores = json.loads(cli("evaluate", run, "test.xyz", "--json").out)
    errors = np.abs(predicted["energy"] - [frame.get_potential_energy() for frame in frames]) / 4
    assert (scores["energy"]["mae"], scores["energy"]["unit"]) == (
        pytest.approx(errors.mean(), abs=1e-5),
        "eV/atom",
    )
    assert errors.mean() < 0.06
    assert scores["forces"]["count"] == 12 * 4 * 3
    rows = cli("predict", run, "test.xyz@0").rows
    assert [float(row["forces_y"]) for row in rows] == pytest.approx(
        predicted["forces"][0][:, 1], abs=1e-5
    )
    assert {"forces_z_label", "stress_xy_high"} <= read_csv(run, "predictions.csv")[0].keys()


def test_the_calculator_has_ases_units_and_signs(run):
    atoms = metal_frames(2, seed=2)[1]
    atoms.calc = gnnzoo.load(run).calculator()
    forces, stress = atoms.get_forces(), atoms.get_stress()
    np.testing.assert_allclose(forces, calculate_numerical_forces(atoms, 1e-2), atol=5e-3)
    np.testing.assert_allclose(stress, calculate_numerical_stress(atoms, 2e-3), atol=5e-4)
    assert atoms.get_potential_energy() == pytest.approx(
        gnnzoo.load(run).predict(atoms)["energy"], abs=1e-5
    )
    assert min(np.abs(forces).max(), 10 * np.abs(stress).max()) > 0.1


def test_the_calculator_takes_supercells_slabs_and_molecules(run):
    calculator, cell = gnnzoo.load(run).calculator(allow_unseen=True), bulk("Cu")
    energy = calculator.get_potential_energy(cell)
    assert calculator.get_potential_energy(cell * 3) == pytest.approx(27 * energy, abs=1e-4)
    slab = fcc111("Cu", (1, 1, 3))  # its cell has no third vector
    pulls = calculator.get_forces(slab)[:, 2]
    assert pulls[0] == pytest.approx(-pulls[2], abs=1e-5) and abs(pulls[0]) > 1e-3
    dimer = Atoms("Cu2", [[0, 0, 0], [1.9, 0, 0]])
    assert calculator.get_forces(dimer)[1, 0] > 0
    with pytest.raises(PropertyNotImplementedError):
        calculator.get_stress(dimer)
    assert not calculator.get_forces(Atoms("Cu")).any()
    with pytest.raises(gnnzoo.GnnzooError, match="never saw Si"):
        gnnzoo.load(run).calculator().get_forces(bulk("Si"))


def test_a_crushed_crystal_is_no_well_of_energy(run):
    calculator = gnnzoo.load(run).calculator(allow_unseen=True)
    lattice_constants = (3.8, 3.0, 2.5, 2.0, 1.7)
    energies = [calculator.get_potential_energy(bulk("Cu", a=a)) for a in lattice_constants]
    assert min(energies) == energies[0] < energies[-1] - 20


def test_a_model_of_a_property_has_no_calculator(trained):
    with pytest.raises(gnnzoo.GnnzooError, match="predicts y, and is no potential"):
        gnnzoo.load(trained).calculator()


def renamed(frames, energy, forces, virial):
    for frame in frames:
        copy, results = frame.copy(), frame.calc.results
        copy.info |= {
            energy: results["energy"],
            virial: -frame.get_stress(False) * frame.get_volume(),
        }
        copy.arrays[forces] = results["forces"]
        yield copy


@pytest.mark.parametrize("targets", [["energy"], ["energy", "forces"]])
def test_a_runs_config_chooses_the_same_targets_even_if_all_have_weights(targets):
    frames, settings = metal_frames(6), {f"targets.{name}.weight": 2 for name in targets}
    gnnzoo.fit(frames, targets, "schnet", out="run", settings=settings | {"train.epochs": 1})
    assert list(labels_of(frames, settings=user_settings("run/config.yaml", None))) == targets


def test_the_usual_keys_a_virial_and_a_database_give_the_same_labels():
    frames = metal_frames(3)
    expected = {name: [frame.calc.results[name] for frame in frames] for name in POTENTIAL_TARGETS}
    write("mace.xyz", list(renamed(frames, "REF_energy", "REF_forces", "REF_virial")))
    write("gap.xyz", list(renamed(frames, "dft_energy", "force", "virial")))
    write("own.xyz", list(renamed(frames, "e", "f", "w")))
    with connect("frames.db") as database:
        for frame in frames:
            database.write(frame)
    own = labels_of("own.xyz", ["energy=e", "forces=f", "virial=w"])
    for found in (*map(labels_of, ("mace.xyz", "gap.xyz", "frames.db", frames)), own):
        assert found.keys() == expected.keys()
        for name, values in found.items():
            np.testing.assert_allclose(values, expected[name], atol=1e-7)


def test_targets_and_weights_choose_what_is_learned():
    frames = metal_frames(3)
    assert list(labels_of(frames, "energy")) == ["energy"]
    assert list(labels_of(frames, "forces")) == ["energy", "forces"]
    assert len(labels_of(frames, settings={"targets.energy.weight": 20})) == 3


def test_a_chosen_key_is_remembered_by_the_config_and_by_evaluate():
    frames = metal_frames(6)
    for frame in frames:
        frame.info["REF_energy"] = 0.1 * frame.numbers.sum()
    first = gnnzoo.fit(frames, "energy=REF_energy", out="a", settings=SMALL | {"train.epochs": 1})
    again = gnnzoo.fit(frames, out="b", config="a/config.yaml")
    assert [target.name for target in first.card.targets] == ["energy", "forces", "stress"]
    assert again.card.scalings == first.card.scalings
    assert gnnzoo.evaluate(first, frames)["energy"]["seen"]["mae"] < 5
    bare = [frame.copy() for frame in frames]
    assert list(gnnzoo.evaluate(first, bare)) == ["energy"]


def test_a_molecules_stress_is_ignored():
    frames = metal_frames(3)
    for frame in frames:
        frame.pbc = frame.calc.atoms.pbc = False
    assert list(labels_of(frames)) == ["energy", "forces"]


def test_a_disordered_structure_gets_no_energy(run):
    alloy = Structure(np.eye(3) * 2.6, [{"Cu": 0.5, "Au": 0.5}], [[0, 0, 0]])
    with pytest.raises(gnnzoo.GnnzooError, match="structure 1: it is disordered"):
        gnnzoo.load(run).predict([bulk("Cu"), alloy])
    for shares in ({"Cu": 0.5, "Au": 0.5}, {"Cu": 0.5}):
        atoms = bulk("Cu")
        atoms.info["occupancy"] = {"0": shares}  # as ASE reads a CIF
        with pytest.raises(gnnzoo.GnnzooError, match="it is disordered"):
            gnnzoo.load(run).calculator().get_potential_energy(atoms)


def test_doubtful_or_faulty_labels_are_refused():
    frames = metal_frames(3)
    for frame in frames:
        frame.info["REF_energy"] = 1.5
    with pytest.raises(gnnzoo.GnnzooError, match="'REF_energy' or 'energy'; choose one with the"):
        labels_of(frames)
    frames[1].calc.results["forces"][2, 0] = np.nan
    with pytest.raises(gnnzoo.GnnzooError, match=r"structure 1 .*forces: .*not a finite number"):
        labels_of(frames, ["energy=REF_energy", "forces"])


@pytest.mark.parametrize(
    ("model", "settings", "reason"),
    [
        ("cgcnn", {}, "does not declare itself smooth"),
        ("schnet", {"model.envelope": False}, "does not declare itself smooth"),
        ("painn", {"graph.neighbors": 12}, "radius graph or a soft one"),
    ],
)
def test_a_model_that_jumps_is_refused_with_the_reason(model, settings, reason):
    with pytest.raises(gnnzoo.GnnzooError, match=reason):
        gnnzoo.fit(metal_frames(4), model=model, settings=settings)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["schnet", "origami"])
def test_any_smooth_encoder_trains_and_validates_in_a_users_own_trainer(name):
    frames, config = (
        metal_frames(6),
        gnnzoo.configure(name, SMALL | {"train.learning_rate": 0.03}, purpose="potential"),
    )
    labels = {
        t: [frame.calc.results[t.name] for frame in frames] for t in POTENTIAL_TARGETS.values()
    }
    labels[POTENTIAL_TARGETS["stress"]][0] = None
    dataset = gnnzoo.StructureDataset(frames, config.graph, labels)
    module = gnnzoo.PropertyModule(gnnzoo.create(config, dataset), config.train)
    trainer = Trainer(max_epochs=25, accelerator="cpu", logger=False, enable_checkpointing=False)
    (before,) = trainer.validate(module, DataLoader(dataset, 4), verbose=False)  # in inference mode
    trainer.fit(module, DataLoader(dataset, 2))
    (after,) = trainer.validate(module, DataLoader(dataset, 4), verbose=False)
    assert after["val_mae/forces"] < 0.9 * before["val_mae/forces"]


def test_a_soft_graph_is_the_same_when_it_is_differentiable():
    geometries = crystals.awkward_crystals()
    with torch.no_grad():
        plain, derived = (
            model(make_batch(model, geometries)).embedding
            for purpose in ("properties", "potential")
            for model in [make_model(gnnzoo.configure("origami", purpose=purpose))]
        )
    torch.testing.assert_close(derived, plain, atol=1e-4, rtol=0)


def test_fine_tuning_finds_another_zero_of_energy(run):
    frames = metal_frames(12, seed=3)
    for frame in frames:
        frame.calc.results["energy"] += 50 * (frame.numbers == 79).sum()
    settings = {"train.epochs": 1, "train.learning_rate": 0}
    child = gnnzoo.fit(frames, parent=run, settings=settings)
    assert child.card.scores["train"]["energy"]["mae"] < 0.06
    forces = [model.predict(frames[0])["forces"] for model in (child, gnnzoo.load(run))]
    np.testing.assert_allclose(*forces, atol=1e-6)
