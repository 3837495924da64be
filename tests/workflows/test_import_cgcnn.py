import os
from pathlib import Path

import pytest
import torch

import gnnzoo
from tests.samples import read_csv, salt_table


@pytest.fixture
def original(shared_data):
    return shared_data / "cgcnn-original"


def convert(cli, original, checkpoint):
    atom_init = original / "sample-regression" / "atom_init.json"
    return cli("import-cgcnn", checkpoint, "--atom-init", atom_init, "--out", "m.safetensors")


def test_the_formation_energy_checkpoint_predicts_as_the_original(cli, original):
    assert convert(cli, original, original / "formation-energy-per-atom.pth.tar").status == 0
    rows = cli("predict", "m.safetensors", original / "sample-regression").rows
    expected = read_csv(original / "expected-formation-energy.csv")
    name = "formation_energy_per_atom"
    assert {Path(row["id"]).stem: float(row[name]) for row in rows} == pytest.approx(
        {row["id"]: float(row[name]) for row in expected}, abs=1e-3
    )
    child = gnnzoo.fit(salt_table(20), parent="m.safetensors", settings={"train.epochs": 1})
    assert child.card.graph.strict_cut
    Path("m.safetensors").write_text("mine")
    assert "would be overwritten" in convert(cli, original, "other.pth.tar").err


def test_a_radius_that_does_not_fit_the_gaussians_is_refused(original):
    files = ("formation-energy-per-atom.pth.tar", "sample-regression/atom_init.json")
    with pytest.raises(gnnzoo.GnnzooError, match="a radius of 8 A"):
        gnnzoo.import_cgcnn(*(original / name for name in files), "m.safetensors", cutoff=6)


def test_the_classifier_gives_probabilities(cli, original):
    assert convert(cli, original, original / "semi-metal-classification.pth.tar").status == 0
    rows = cli("predict", "m.safetensors", original / "sample-regression").rows
    pairs = [[float(row[f"p(semi_metal_classification={k})"]) for k in "01"] for row in rows]
    assert [sum(pair) for pair in pairs] == pytest.approx([1] * 10)
    assert [row["semi_metal_classification"] for row in rows] == [str(int(b > a)) for a, b in pairs]


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("content", "message"), [({"x": MakesAFolder()}, "refused"), ({"x": 1}, "not laid out")]
)
def test_a_foreign_checkpoint_is_refused_and_never_run(cli, content, message):
    torch.save(content, "c.pth.tar")
    Path("init.json").write_text('{"1": [0, 1]}')
    result = cli("import-cgcnn", "c.pth.tar", "--atom-init=init.json", "--out=m.safetensors")
    assert (result.status, Path("ran").exists()) == (2, False)
    assert f"c.pth.tar: {message}" in result.err
