import csv
import io
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk
from pymatgen.io.ase import AseAtomsAdaptor
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import gnnzoo
from gnnzoo.predictor.locating import PRETRAINED
from gnnzoo.predictor.model_file import FORMAT_VERSION
from scripts.make_stored_models import recorded_predictions
from tests.samples import label, read_csv, salts

STORED = Path(__file__).parent / "stored"


def test_every_route_gives_the_runs_number_from_the_file_alone(trained):
    shutil.copy(trained / "model.safetensors", "moved.safetensors")
    atoms = salts(1)[0]
    atoms.write("a.cif")
    expected = float(read_csv(trained / "predictions.csv")[0]["y"])
    assert expected == pytest.approx(1000 + label(atoms), abs=0.7)

    model = gnnzoo.load("moved.safetensors")
    for structure in (atoms, AseAtomsAdaptor.get_structure(atoms), "a.cif", Path("a.cif")):
        assert model.predict(structure) == {"y": pytest.approx(expected, abs=1e-4)}
    command = [sys.executable, "-X", "importtime", "-m", "gnnzoo", "predict", "moved.safetensors"]
    process = subprocess.run([*command, "a.cif"], capture_output=True, text=True, check=True)
    assert float(next(csv.DictReader(io.StringIO(process.stdout)))["y"]) == pytest.approx(expected)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "torch" in imported
    assert not imported & {"lightning", "matminer", "pymatgen", "torch_geometric"}


def test_33_inputs_give_33_values_in_order_whatever_their_batch(trained):
    model = gnnzoo.load(trained)
    structures = [*salts(32), Atoms("O", cell=[30] * 3, pbc=True)]
    alone = [model.predict(structure, allow_unseen=True)["y"] for structure in structures]
    together = model.predict(structures, allow_unseen=True)["y"]
    np.testing.assert_allclose(together, alone, atol=1e-5, rtol=0)
    assert len(model.predict([])["y"]) == 0


def test_a_supercell_has_the_same_intensive_value(trained):
    cell, supercell = gnnzoo.load(trained).predict([salts(1)[0], salts(1)[0] * 3])["y"]
    assert cell == pytest.approx(supercell, abs=1e-5)


def test_a_model_in_training_mode_predicts_the_same_and_stays_so(trained):
    model, atoms = gnnzoo.load(trained), salts(1)[0]
    assert model.predict(atoms) == model.train().predict(atoms)
    assert model.training


def test_an_unseen_element_gives_no_number(trained):
    model, structures = gnnzoo.load(trained), [*salts(1), bulk("Si")]
    with pytest.raises(gnnzoo.GnnzooError, match="structure 1: the model never saw Si"):
        model.predict(structures)
    assert np.isfinite(model.predict(structures, allow_unseen=True)["y"]).all()


def test_a_file_of_several_structures_is_never_taken_for_its_first(trained):
    from ase.io import write

    write("two.xyz", salts(2))
    model = gnnzoo.load(trained)
    with pytest.raises(gnnzoo.GnnzooError, match="holds 2 structures"):
        model.predict("two.xyz")
    assert model.predict(gnnzoo.read_structures("two.xyz"))["y"].shape == (2,)


def rewrite(source, change):
    with safe_open(source, "pt") as file:
        card = json.loads(file.metadata()["gnnzoo"])
    weights = load_file(source)
    card.pop("checksum", None)
    card["format_version"] = 3  # the last without one
    change(card, weights)
    save_file(weights, "bad.safetensors", {"gnnzoo": json.dumps(card)})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda good: None, "no such model file"),
        (lambda good: Path("bad.safetensors").write_bytes(good.read_bytes()[:-9]), "cut short"),
        (lambda good: torch.save({}, "bad.safetensors"), "not a safetensors file"),
        (lambda good: save_file({"a": torch.ones(1)}, "bad.safetensors"), "has no card"),
        (lambda good: rewrite(good, lambda c, w: c.update(format_version=99)), "upgrade gnnzoo"),
        (lambda good: rewrite(good, lambda c, w: c.update(architecture="os.system")), "--plugin"),
        (lambda good: rewrite(good, lambda c, w: w.pop("readouts.0.output.bias")), "Missing key"),
    ],
)
def test_each_load_failure_has_its_own_message(trained, make, message):
    make(trained / "model.safetensors")
    with pytest.raises(gnnzoo.GnnzooError, match=f"bad.safetensors: .*{message}"):
        gnnzoo.load("bad.safetensors")


@pytest.mark.parametrize("half", [False, True])
def test_a_changed_weight_or_card_is_refused(trained, half):
    gnnzoo.load(trained).save("good.safetensors", half=half)
    good = Path("good.safetensors").read_bytes()
    for damaged in (
        good[:-200] + bytes(200),
        good[:-1] + bytes([good[-1] ^ 1]),
        good.replace(b'cutoff\\": 4.5', b'cutoff\\": 4.6'),
        good.replace(b'format_version\\": 4', b'format_version\\": 3'),
    ):
        assert damaged != good
        Path("bad.safetensors").write_bytes(damaged)
        with pytest.raises(gnnzoo.GnnzooError, match=r"bad\.safetensors: it is damaged"):
            gnnzoo.load("bad.safetensors")


def test_lost_blocks_are_noticed_in_a_file_without_a_checksum():
    rewrite(PRETRAINED / "shear-modulus.safetensors", lambda c, w: None)
    good = Path("bad.safetensors").read_bytes()
    assert gnnzoo.load("bad.safetensors").card.architecture == "origami"
    Path("bad.safetensors").write_bytes(good[:600_000] + bytes(200_000) + good[800_000:])
    with pytest.raises(gnnzoo.GnnzooError, match="is all zeros"):
        gnnzoo.load("bad.safetensors")


@pytest.mark.parametrize(
    ("part", "key", "size"),
    [
        ("arguments", "depth", 10**7),
        ("arguments", "depth", 10**5),
        ("arguments", "width", 8000),
        ("readout", "width", 10**9),
        ("readout", "depth", 10**7),
    ],
)
def test_an_oversized_card_is_refused_at_once(part, key, size):
    good = PRETRAINED / "formation-energy.safetensors"
    rewrite(good, lambda c, w: c[part].update({key: size}))
    start = time.process_time()
    with pytest.raises(gnnzoo.GnnzooError, match="far larger network than its weights"):
        gnnzoo.load("bad.safetensors")
    assert time.process_time() - start < 1


def test_save_replaces_a_model_and_no_other_file(trained):
    model = gnnzoo.load(trained)
    save_file({"a": torch.ones(1)}, "theirs.safetensors")
    with pytest.raises(gnnzoo.GnnzooError, match="would be overwritten"):
        model.save("theirs.safetensors")
    assert list(load_file("theirs.safetensors")) == ["a"]
    model.save("theirs.safetensors", overwrite=True)
    model.save("theirs.safetensors")
    assert gnnzoo.load("theirs.safetensors").card == model.card


@pytest.mark.parametrize("name", gnnzoo.architectures())
def test_each_architecture_has_a_stored_model(name):
    path = STORED / f"v{FORMAT_VERSION}" / f"{name}.safetensors"
    assert path.exists(), "run python -m scripts.make_stored_models"


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("v*/*.safetensors")), ids=lambda p: p.parent.name + p.stem
)
def test_stored_models_still_predict_what_they_did(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    found = recorded_predictions(gnnzoo.load(path))
    assert found.keys() == expected.keys()
    for name, values in found.items():
        # An interval's width comes through a whitening, which magnifies rounding.
        np.testing.assert_allclose(
            values, expected[name], rtol=1e-3 if "_width" in name else 1e-5, atol=1e-5
        )
