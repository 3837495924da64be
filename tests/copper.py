"""Copper, with ASE's EMT as the truth, and a tiny potential that has learned it roughly."""

from functools import cache

import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT

import gnnzoo

EMT_LATTICE = 3.5898


def copper(a=3.7, rattle=0.05, seed=0):
    atoms = bulk("Cu", a=a, cubic=True)
    atoms.rattle(rattle, seed)
    return atoms


@pytest.fixture
def potential(tmp_path_factory):
    """The path of the model file."""
    return _trained(tmp_path_factory.getbasetemp() / "copper")


@cache
def _trained(folder):
    frames = [copper(a, 0.1, seed) for seed, a in enumerate(np.linspace(3.35, 3.85, 24))]
    for atoms in frames:
        atoms.calc = EMT()
        atoms.get_stress()
    settings = {"model.width": 16, "model.depth": 1, "graph.cutoff": 4.0}
    settings |= {"train.epochs": 20, "train.batch_size": 4}
    gnnzoo.fit(frames, ["energy", "forces", "stress"], "painn", out=folder, settings=settings)
    return folder / "model.safetensors"
