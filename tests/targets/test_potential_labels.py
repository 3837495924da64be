"""Energies, forces and stress reach a model in ASE's units and signs, or are refused."""

import json
import re
from functools import cache
from pathlib import Path

import ase.db
import ase.io
import numpy as np
import pytest
from ase import units
from ase.build import bulk, molecule
from ase.calculators.emt import EMT

import gnnzoo
from gnnzoo import GnnzooError
from gnnzoo.data.sources.reading import DataOptions
from gnnzoo.train.configure import user_settings
from gnnzoo.workflows.training_data import read_training_data
from tests.samples import TINY

KBAR = units.GPa / 10


def read(data, targets=None, settings=None, parent=None, **options):
    return read_training_data(data, targets, None, settings or {}, parent, DataOptions(**options))


def labels_of(*arguments):
    return {target.name: values for target, values in read(*arguments).data.labels.items()}


def labelled(atoms):
    calculator = EMT()
    atoms.info["energy"] = calculator.get_potential_energy(atoms)
    atoms.arrays["forces"] = calculator.get_forces(atoms)
    if atoms.pbc.all():
        atoms.info["stress"] = calculator.get_stress(atoms)
    return atoms


@cache
def _copper(count, low, high):
    rng = np.random.default_rng(0)
    frames = [bulk("Cu", a=rng.uniform(low, high), cubic=True) for _ in range(count)]
    for atoms in frames:
        atoms.rattle(0.06, rng=rng)
    return list(map(labelled, frames))


def copper(count=24, low=3.5, high=3.75, info=None, **factors):
    frames = [atoms.copy() for atoms in _copper(count, low, high)]
    for atoms in frames:
        atoms.info |= info or {}
        for name, factor in factors.items():
            holder = atoms.arrays if name == "forces" else atoms.info
            holder[name] = holder[name] * factor
    return frames


def assert_true_labels(found, frames):
    for name in ("energy", "forces", "stress"):
        truth = [(atoms.info | atoms.arrays)[name] for atoms in frames]
        np.testing.assert_allclose(found[name], truth, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("factors", "settings"),
    [
        ({"stress": -1}, {"targets.stress.sign": -1}),
        ({"stress": -1 / KBAR}, {"targets.stress.sign": -1, "targets.stress.unit": "kbar"}),
        ({"stress": 1 / units.GPa}, {"targets.stress.unit": "GPa"}),
        ({"stress": units.Bohr**3 / units.Ry}, {"targets.stress.unit": "Ry/Bohr^3"}),
        ({"forces": -1}, {"targets.forces.sign": -1}),
        ({"forces": units.Bohr / units.Ha}, {"targets.forces.unit": "Hartree/Bohr"}),
        ({"energy": 1 / units.Ha}, {"targets.energy.unit": "Hartree"}),
    ],
)
def test_another_convention_is_refused_with_the_settings_that_mend_it(factors, settings):
    with pytest.raises(GnnzooError, match="disagree") as refusal:
        read(copper(**factors))
    for key, value in settings.items():
        assert f" {key}={value}" in str(refusal.value)
    found = read(copper(**factors), None, settings)
    assert [target.unit for target in found.data.labels] == ["eV", "eV/A", "eV/A^3"]
    assert_true_labels({t.name: values for t, values in found.data.labels.items()}, copper())


def test_atomic_units_are_not_taken_for_ev_over_bohr():
    frames = copper(energy=1 / units.Ha, forces=units.Bohr / units.Ha, stress=1 / units.Ha)
    with pytest.raises(GnnzooError, match=r"energy\.unit=Hartree .*forces\.unit=Hartree/Bohr"):
        read(frames)


def test_energies_per_atom_are_named_as_a_cause():
    with pytest.raises(GnnzooError, match="given per atom"):
        read(copper(energy=1 / 4))


def test_a_wrong_setting_is_refused_too_and_the_check_can_be_turned_off():
    with pytest.raises(GnnzooError, match=r"targets\.stress\.sign=1"):
        read(copper(), None, {"targets.stress.sign": -1})
    assert_true_labels(
        labels_of(copper(stress=-1), None, {"targets.stress.check": False}), copper(stress=-1)
    )


@pytest.mark.parametrize("arguments", [(1,), (2,), (5,), (8,), (24, 2.6, 2.9), (12, 3.6, 3.6)])
def test_few_frames_high_pressure_and_a_fixed_cell_are_sound(arguments):
    assert_true_labels(labels_of(copper(*arguments)), copper(*arguments))


def test_a_flipped_stress_is_noticed_where_the_cell_never_changes():
    with pytest.raises(GnnzooError, match=r"targets\.stress\.sign=-1"):
        read(copper(24, 3.6, 3.6, stress=-1))


def test_impossible_sizes_are_refused_among_unrelated_frames():
    metals = [labelled(bulk(symbol, "fcc", 4.2)) for symbol in ("Cu", "Ni", "Pd")]
    for atoms in metals:
        atoms.info["stress"] /= -KBAR
    with pytest.raises(GnnzooError, match=r"no material bears .*targets\.stress\.unit"):
        read(metals)
    molecules = [labelled(molecule(name)) for name in ("CH4", "H2O", "NH3")]
    for atoms in molecules:
        atoms.arrays["forces"] /= units.kcal / units.mol
    with pytest.raises(GnnzooError, match=r"targets\.forces\.unit"):
        read(molecules)


def test_units_that_a_database_declares_are_converted():
    database = ase.db.connect("a.db")
    for atoms in copper(forces=units.Bohr / units.Ha, energy=1 / units.Ha, stress=1 / units.GPa):
        atoms.set_cell(atoms.cell / units.Bohr, scale_atoms=True)
        database.write(atoms, data={**atoms.info, "forces": atoms.arrays["forces"]})
    declared = {"energy": "Hartree", "forces": "Hartree/Bohr", "stress": "GPa"}
    database.metadata = {"_distance_unit": "Bohr", "_property_unit_dict": declared}
    assert_true_labels(labels_of("a.db"), copper())
    ((target, energies),) = read("a.db", "energy").data.labels.items()
    assert (target.unit, energies[0]) == ("eV", pytest.approx(copper()[0].info["energy"]))


def test_units_that_frames_declare_are_converted_frame_by_frame():
    declared = {"energy_unit": "meV", "force_units": "meV/Ang", "stress_unit": "GPa"}
    frames = copper(info=declared, energy=1e3, forces=1e3, stress=1 / units.GPa)
    ase.io.write("a.xyz", frames[:10] + copper()[10:])
    assert_true_labels(labels_of("a.xyz"), copper())


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"stress_unit": "psi"}, "'psi', which is no known unit"),
        ({"forces_unit": "eV"}, "'eV', which is no known unit that converts to eV/A"),
        ({"energy_unit": "Ha"}, "'forces' has no declared unit"),
    ],
)
def test_a_doubtful_declaration_is_refused_by_name(declared, message):
    with pytest.raises(GnnzooError, match=re.escape(message) + r".*the setting targets\.\w+\.unit"):
        read(copper(info=declared))


def with_virials(frames, sign=-1):
    for atoms in frames[4:]:
        atoms.info["virial"] = sign * atoms.info.pop("stress") * atoms.get_volume()
    return frames


def test_frames_with_a_stress_and_frames_with_a_virial_are_all_used():
    assert_true_labels(labels_of(with_virials(copper())), copper())
    with pytest.raises(GnnzooError, match="'virial' and the energies disagree in sign"):
        read(with_virials(copper(), sign=1))


def test_a_weight_of_zero_masks_a_label():
    frames = copper()
    frames[0].info |= {"stress": np.zeros(6), "config_stress_weight": 0}
    frames[1].info |= {"energy": 0.0, "config_energy_weight": 0.0, "config_forces_weight": 2}
    frames[2].info |= {"config_forces_weight": 0}
    found = labels_of(frames)
    masked = {name: [i for i, x in enumerate(found[name]) if x is None] for name in found}
    assert masked == {"stress": [0], "energy": [1], "forces": [2]}
    assert len(labels_of(frames, "energy")["energy"]) == len(frames) - 1


@pytest.mark.parametrize("name", ["mptrj-random-1k", "Si-test", "Mo-train"])
def test_real_sets_are_sound(shared_data, name):
    path = shared_data / "forces" / f"{name}.extxyz.gz"
    assert labels_of(path)["energy"][0] == ase.io.read(path, 0).get_potential_energy()


def test_a_sweep_its_config_and_evaluate_keep_to_the_stated_convention(cli):
    stated = {"targets.stress.unit": "kbar", "targets.stress.sign": -1}
    ase.io.write("vasp.xyz", copper(stress=-1 / KBAR))
    settings = TINY | stated | {"train.epochs": 1, "graph.cutoff": 3.0, "split.validation": 0.2}
    gnnzoo.sweep("vasp.xyz", {"targets.stress.weight": [5]}, out="out", settings=settings)
    (run,) = Path("out/runs").glob("*/*")
    assert gnnzoo.load(run).card.targets[2].unit == "eV/A^3"
    again = labels_of("vasp.xyz", None, user_settings(run / "config.yaml", None))
    assert_true_labels(again, copper())

    assert "targets.stress.unit=kbar" in cli("evaluate", run, "vasp.xyz").err
    options = [f"--set={key}={value}" for key, value in stated.items()]
    scores = json.loads(cli("evaluate", run, "vasp.xyz", "--json", *options).out)
    assert scores["stress"]["mae"] == pytest.approx(
        gnnzoo.evaluate(run, copper())["stress"]["mae"], rel=1e-4
    )
