"""Small made-up data sets, with labels that a network can learn in a few epochs."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from pymatgen.io.ase import AseAtomsAdaptor

from gnnzoo.data.pairs import with_pairs
from gnnzoo.formats.objects import as_material

CATIONS, ANIONS = ("Li", "Na", "K", "Mg"), ("O", "F", "Cl")
TINY = {"model.width": 8, "model.depth": 1, "readout.width": 8, "train.epochs": 2}
TINY_ARGUMENTS = ["--model", "cgcnn", *(f"--set={key}={value}" for key, value in TINY.items())]


def read_csv(*parts):
    return list(csv.DictReader(Path(*parts).read_text().splitlines()))


def salts(count, seed=0):
    rng = np.random.default_rng(seed)
    formulas = [CATIONS[i % 4] + ANIONS[i % 3] for i in range(count)]
    return [bulk(formula, "rocksalt", a=rng.uniform(4, 6)) for formula in formulas]


def label(atoms):
    return float(atoms.get_volume() / 10 + atoms.numbers[0] / 5)


def geometry(atoms):
    return as_material(atoms).sites


def salt_table(count, seed=0):
    structures = salts(count, seed)
    return {"structure": structures, "y": [label(atoms) for atoms in structures]}


def write_salt_folder(folder, count=24):
    """CIFs named 000.cif, 001.cif, ... and labels.csv beside their folder."""
    (folder / "cifs").mkdir(parents=True)
    lines = ["id,y"]
    for index, atoms in enumerate(salts(count)):
        atoms.write(folder / "cifs" / f"{index:03}.cif")
        lines.append(f"{index:03},{label(atoms):.5f}")
    (folder / "labels.csv").write_text("\n".join(lines) + "\n")
    return folder / "labels.csv", folder / "cifs"


def metal_frames(count, seed=0):
    """Rattled and strained cells of copper and gold, with EMT's energy, forces and stress."""
    rng, frames = np.random.default_rng(seed), []
    for index in range(count):
        atoms = bulk("Cu", a=rng.uniform(3.7, 3.95), cubic=True)
        atoms.numbers[: index % 3] = 79
        atoms.set_cell(atoms.cell @ (np.eye(3) + rng.normal(0, 0.02, (3, 3))), scale_atoms=True)
        atoms.rattle(0.12, rng=rng)
        results = {name: EMT().get_property(name, atoms) for name in ("energy", "forces", "stress")}
        # As in DFT, each element has a large energy of its own.
        results["energy"] -= 100 * atoms.numbers.sum()
        atoms.calc = SinglePointCalculator(atoms, **results)
        frames.append(atoms)
    return frames


MOLECULES = ("CH4", "C2H6", "CH3OH", "H3CNH2", "CH3CN", "C3H6_Cs")
COUPLING_TYPES = ("1JHC", "1JHN", "2JHC", "2JHH", "2JHN", "3JHC", "3JHH", "3JHN")


def molecules(count, seed=0):
    rng, made = np.random.default_rng(seed), []
    for index in range(count):
        made.append(molecule(MOLECULES[index % len(MOLECULES)]))
        made[-1].rattle(0.03, rng=rng)
    return made


def write_couplings(folder, count=18, auxiliary=False):
    """The files of CHAMPS, in which a coupling is the sum of four made-up contributions."""
    tensor = ["XX", "YX", "ZX", "XY", "YY", "ZY", "XZ", "YZ", "ZZ"]
    pair = ["molecule_name", "atom_index_0", "atom_index_1", "type"]
    files = {
        "structures": [["molecule_name", "atom_index", "atom", "x", "y", "z"]],
        "train": [["id", *pair, "scalar_coupling_constant"]],
        "test": [["id", *pair]],
        "scalar_coupling_contributions": [[*pair, "fc", "sd", "pso", "dso"]],
        "mulliken_charges": [["molecule_name", "atom_index", "mulliken_charge"]],
        "magnetic_shielding_tensors": [["molecule_name", "atom_index", *tensor]],
    }
    for number, atoms in enumerate(molecules(count)):
        name, distances = f"mol_{number:03}", atoms.get_all_distances()
        for index, atom in enumerate(atoms):
            crowding = np.exp(-distances[index]).sum()
            files["structures"].append([name, index, atom.symbol, *atom.position])
            files["mulliken_charges"].append([name, index, crowding])
            shielding = crowding * np.array([2, 1, 0, 1, 2, 0, 0, 0, 5])  # eigenvalues 1, 3, 5
            files["magnetic_shielding_tensors"].append([name, index, *shielding])
        pairs = with_pairs(as_material(atoms), COUPLING_TYPES).pairs
        for first, second, kind in zip(*pairs.atoms, pairs.types, strict=True):
            length, row = distances[first, second], [name, first, second, kind]
            parts = [100 / length**3, length, -(length**2) / 5, atoms.numbers[second] / 7]
            files["scalar_coupling_contributions"].append([*row, *parts])
            files["test"].append([5000 + len(files["test"]), *row])
            files["train"].append([len(files["train"]), *row, sum(parts)])
    folder.mkdir(parents=True, exist_ok=True)
    for stem in list(files)[: None if auxiliary else 3]:
        with (folder / f"{stem}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(files[stem])
    return folder


def write_task(folder, task="phonons", column="last phdos peak", labels=None, count=30):
    structures = salts(count)
    labels = [label(atoms) for atoms in structures] if labels is None else labels
    dicts = [json.loads(AseAtomsAdaptor.get_structure(atoms).to_json()) for atoms in structures]
    rows = [list(pair) for pair in zip(dicts, labels, strict=True)]
    document = {"index": list(range(count)), "columns": ["structure", column], "data": rows}
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"matbench_{task}.json.gz"
    path.write_bytes(gzip.compress(json.dumps(document).encode(), mtime=0))
    return path
