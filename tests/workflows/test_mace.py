import logging
import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pytest
import torch
from ase.build import bulk
from ase.io import read

import gnnzoo
from benchmarks.untrained_mace import untrained_mace
from gnnzoo.workflows.potentials import load_potential
from gnnzoo.workflows.potentials.universal import import_mace
from tests.samples import read_csv

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")  # e3nn's
needs_mace = pytest.mark.skipif(not find_spec("mace"), reason="the extra mace is not installed")


@pytest.fixture(scope="module")
def mace_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("mace") / "salt.model"
    size = {"hidden": "4x0e", "degree": 1, "correlation": 1, "dtype": torch.float64}
    torch.save(untrained_mace([11, 17], 4.0, **size), path)
    return path


@pytest.fixture(autouse=True)
def salt(monkeypatch, tmp_path):
    """NaCl.cif, an empty cache for mace-torch, and no way to download."""

    def offline(*arguments, **options):
        raise URLError("offline")

    monkeypatch.setattr("urllib.request.urlopen", offline)
    monkeypatch.setattr("urllib.request.urlretrieve", offline)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    atoms = bulk("NaCl", "rocksalt", a=5.6)
    atoms.rattle(0.1, seed=1)
    atoms.write("NaCl.cif")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_a_file_is_unpickled_only_when_it_is_named_as_a_mace_model(cli):
    for name in ("a.model", "a.safetensors"):
        Path(name).write_bytes(pickle.dumps(Trap()))
        result = cli("relax", name, "NaCl.cif")
        assert (result.status, "write mace:a.model" in result.err) == (2, name == "a.model")
    assert not Path("unpickled").exists()


def test_without_the_extra_the_message_names_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mace", None)
    result = cli("md", "mace-mp-0", "NaCl.cif")
    assert (result.status, 'pip install "gnnzoo[mace]"' in result.err) == (2, True)


@needs_mace
def test_a_file_relaxes_and_runs_with_maces_own_numbers(cli, mace_file):
    handlers = list(logging.root.handlers)
    result = gnnzoo.relax(f"mace:{mace_file}", "NaCl.cif", steps=3, fmax=1e-9)
    model = torch.load(mace_file, weights_only=False)
    theirs = import_mace("mace.calculators").MACECalculator(models=model, default_dtype="float64")
    assert result.after.energy == pytest.approx(theirs.get_potential_energy(result.atoms))
    assert result.after.energy < result.before.energy

    options = ["--temperature=1300", "--supercell=2", "--steps=4", "--interval=2", "--out=run"]
    assert cli("md", f"mace:{mace_file}", "NaCl.cif", *options).status == 0
    logged = [float(row["potential_eV"]) for row in read_csv("run/log.csv")]
    np.testing.assert_allclose(logged[0], 8 * result.before.energy, rtol=1e-8)
    assert len(logged) == 3
    assert (torch.get_default_dtype(), logging.root.handlers) == (torch.float32, handlers)


@needs_mace
def test_a_name_is_fetched_once_and_the_csv_stays_clean(cli, trained, mace_file, monkeypatch):
    result = cli("relax", "mace:small", "NaCl.cif")
    assert (result.status, "cannot download its weights" in result.err) == (2, True)

    asked = []

    def download(address, path):
        asked.append(address)
        Path(path).write_bytes(mace_file.read_bytes())
        return path, ""

    foundations = import_mace("mace.calculators.foundations_models")
    monkeypatch.setattr(foundations, "_urlretrieve_with_timeout", download)
    for name in ("mace-mp-0", "mace:medium"):
        result = cli("predict", trained, "NaCl.cif", "--relax-with", name)
        assert result.out.startswith("id,formula,y,") and len(result.rows) == 1
        assert result.status == 0 and "relaxed in" in result.rows[0]["note"]
    assert asked == [foundations.mace_mp_urls["medium"]]


@needs_mace
def test_one_of_several_heads_is_chosen_by_name_and_never_guessed(cli):
    size = {"hidden": "4x0e", "degree": 1, "correlation": 1, "dtype": torch.float64}
    model = untrained_mace([11, 17], 4.0, heads=["pbe", "r2scan"], **size)
    torch.save(model, "two@lab.model")
    for head, reason in [("", "one of: pbe, r2scan"), ("@pbee", "did you mean 'pbe'")]:
        result = cli("relax", f"mace:two@lab.model{head}", "NaCl.cif")
        assert (result.status, reason in result.err) == (2, True), result.err

    pbe, r2scan = (load_potential(f"mace:two@lab.model@{head}") for head in ("pbe", "r2scan"))
    calculators, atoms = import_mace("mace.calculators"), read("NaCl.cif")
    theirs = calculators.MACECalculator(models=model, default_dtype="float64", head="pbe")
    assert pbe.energy_and_forces(atoms)[0] == pytest.approx(theirs.get_potential_energy(atoms))
    assert pbe.energy_and_forces(atoms)[0] != pytest.approx(r2scan.energy_and_forces(atoms)[0])
    assert pbe.identity != r2scan.identity  # so dynamics does not resume with the other


@needs_mace
def test_mistakes_get_one_message(cli, mace_file):
    bulk("Si").write("si.cif")
    torch.save({"weights": 1}, "checkpoint.pt")
    for model, structure, reason in [
        ("mace:medum", "NaCl.cif", "did you mean 'medium'"),
        ("mace:gone.model", "NaCl.cif", "no such file"),
        ("mace:checkpoint.pt", "NaCl.cif", "it holds a dict"),
        ("mace:si.cif", "NaCl.cif", "si.cif: not a MACE potential"),
        (f"mace:{mace_file}", "si.cif", "si.cif: the model never saw Si"),
    ]:
        result = cli("relax", model, structure)
        assert (result.status, reason in result.err) == (2, True), result.err


@needs_mace
def test_a_fresh_process_stays_silent_and_safe_and_needs_no_lightning(mace_file):
    script = f"""
import logging, os, sys, torch, gnnzoo
from gnnzoo.workflows.potentials.universal import import_mace
import_mace("mace")  # this leaves e3nn for later
gnnzoo.md, gnnzoo.relax({f"mace:{mace_file}"!r}, "NaCl.cif", steps=1)
print("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD" in os.environ, torch.get_default_dtype())
print(logging.root.handlers, "lightning" in sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("False torch.float32\n[] False\n", "")
    assert "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD" not in os.environ
