"""Small made-up data sets, with labels that a network can learn in a few epochs."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
from ase.build import bulk
from pymatgen.io.ase import AseAtomsAdaptor

from gnnzoo.data.structures.objects import as_material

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


def write_task(folder, task="phonons", column="last phdos peak", labels=None, count=30):
    structures = salts(count)
    labels = [label(atoms) for atoms in structures] if labels is None else labels
    dicts = [AseAtomsAdaptor.get_structure(atoms).as_dict() for atoms in structures]
    rows = [list(pair) for pair in zip(dicts, labels, strict=True)]
    document = {"index": list(range(count)), "columns": ["structure", column], "data": rows}
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"matbench_{task}.json.gz"
    path.write_bytes(gzip.compress(json.dumps(document).encode(), mtime=0))
    return path
