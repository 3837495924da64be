"""Fields that a plug-in registers, with the manual's magnetic moments as the example."""

import subprocess
import sys
from pathlib import Path

import ase.io
import numpy as np
import pytest
import torch
from ase.build import bulk
from pymatgen.io.ase import AseAtomsAdaptor
from torch_geometric.loader import DataLoader

import gnnzoo
from gnnzoo import GnnzooError, GraphDataModule, GraphSpec, StructureDataset
from gnnzoo.models.registry import get_architecture
from gnnzoo.workflows.show import inspect
from tests.samples import read_csv
from tests.test_pyg_manual import EXAMPLES

pytestmark = pytest.mark.usefixtures("private_registry")
FOLDED = GraphSpec(cutoff=4.5, fold=True, fields=["moment"])
PARALLEL, OPPOSED = 1, -1
RECIPE = {"train.epochs": 40, "train.learning_rate": 0.02}


@pytest.fixture
def plugin():
    path = Path("magnetic.py")
    path.write_text(next(example for example in EXAMPLES if "register_field" in example))
    gnnzoo.load_plugin(path)
    return path


def nickel_oxide(second_spin, a=4.2, moment=1.5):
    atoms = bulk("NiO", "rocksalt", a=a).repeat((2, 1, 1))
    atoms.arrays["magmom"] = moment * np.array([1.0, 0, second_spin, 0])
    atoms.info["stability"] = a + second_spin
    return atoms


def in_pymatgen(atoms):
    structure = AseAtomsAdaptor.get_structure(atoms)
    return structure.add_site_property("magmom", atoms.arrays["magmom"])


def both_orders(count):
    """Each geometry twice, so that only the moments can tell its two labels apart."""
    return [nickel_oxide(s, a) for a in np.linspace(4, 4.4, count) for s in (PARALLEL, OPPOSED)]


def test_the_command_learns_an_antiferromagnet_and_a_new_process_predicts_it(plugin, cli):
    ase.io.write("orderings.extxyz", both_orders(20))
    arguments = ["--target=stability", "--model=magnetic", "--plugin", plugin, "--out=run"]
    settings = [f"--set={key}={value}" for key, value in RECIPE.items()]
    trained = cli("train", "orderings.extxyz", *arguments, *settings)
    assert trained.status == 0, trained.err
    assert gnnzoo.load("run").card.graph == FOLDED

    new = [nickel_oxide(PARALLEL), bulk("NiO", "rocksalt", a=4.2), nickel_oxide(OPPOSED)]
    ase.io.write("new.extxyz", new)
    command = ["-m", "gnnzoo", "predict", "run", "new.extxyz", "--plugin", plugin, "--out=new.csv"]
    subprocess.run([sys.executable, *command], check=False)
    parallel, plain, opposed = read_csv("new.csv")
    assert float(parallel["stability"]) == pytest.approx(5.2, abs=0.2)
    assert float(opposed["stability"]) == pytest.approx(3.2, abs=0.2)
    assert not plain["stability"]
    assert "field 'moment', and the structure has no property 'magmom'" in plain["note"]

    flipped = both_orders(20)
    flipped[0].arrays["magmom"] *= 0.5
    ase.io.write("orderings.extxyz", flipped)
    again = cli("train", "orderings.extxyz", *arguments, *settings)
    assert again.status == 2  # other moments are other data, so the finished run is not theirs
    assert "the data differs" in again.err


def test_python_learns_and_predicts_from_site_properties(plugin):
    frames = both_orders(20)
    structures = [in_pymatgen(atoms) for atoms in frames]
    table = {"structure": structures, "y": [atoms.info["stability"] for atoms in frames]}
    model = gnnzoo.fit(table, "y", "magnetic", settings=RECIPE)
    found = model.predict([nickel_oxide(PARALLEL), nickel_oxide(OPPOSED).repeat(2)])["y"]
    assert found == pytest.approx([5.2, 3.2], abs=0.2)
    plain = bulk("NiO", "rocksalt", a=4.2)
    with pytest.raises(GnnzooError, match=r"structure 1: .*no property 'magmom'"):
        model.predict([frames[0], plain])
    table["structure"][3] = plain
    with pytest.raises(GnnzooError, match="no property 'magmom'"):
        gnnzoo.fit(table, "y", "magnetic", out="other")


def test_folding_keeps_opposed_spins_apart_and_changes_no_output(plugin):
    structures = [nickel_oxide(PARALLEL), nickel_oxide(OPPOSED).repeat((1, 2, 1))]
    folded = StructureDataset(structures, FOLDED)
    assert folded[0].moment.tolist() == [1.5, 0]
    assert folded[1].moment[folded[1].atom_class].tolist() == [1.5, 0, -1.5, 0] * 2
    assert folded[1].num_nodes < 8
    whole = StructureDataset(structures, FOLDED.model_copy(update={"fold": False}))
    encoder = get_architecture("magnetic")(4.5)
    ours, theirs = (next(iter(DataLoader(dataset, 2))) for dataset in (folded, whole))
    torch.testing.assert_close(encoder(ours)[ours.atom_class], encoder(theirs))


def test_the_cache_is_keyed_by_the_values(plugin, monkeypatch, tmp_path):
    monkeypatch.setenv("GNNZOO_CACHE", str(tmp_path / "cache"))
    spins = (PARALLEL, OPPOSED, PARALLEL)
    lowest = [StructureDataset([nickel_oxide(spin)], FOLDED).moment.min() for spin in spins]
    assert lowest == [0, -1.5, 0]
    assert len(list(tmp_path.glob("cache/graphs/*.safetensors"))) == 2


def test_each_ordering_of_a_mixed_site_has_the_sites_value(plugin):
    structure = in_pymatgen(nickel_oxide(OPPOSED))
    structure.replace(2, {"Co": 0.5, "Fe": 0.5}, properties={"magmom": -3})
    dataset = StructureDataset([structure], FOLDED)
    assert len(dataset) > 1
    found = set(zip(dataset.z.tolist(), dataset.moment.tolist(), strict=True))
    assert found == {(28, 1.5), (8, 0), (27, -3), (26, -3)}


def test_fields_of_structures_and_of_integers_are_batched():
    gnnzoo.register_field("strain", level="structure", shape=(2,))(lambda m: m.properties["s"])
    gnnzoo.register_field("tag_index", dtype=int)(lambda m: m.sites.numbers % 2)
    structures = [bulk("NaF", "rocksalt", a=4.6), bulk("MgO", "rocksalt", a=4.2)]
    structures[0].info["s"], structures[1].info["s"] = [1, 2], [3, 4]
    dataset = StructureDataset(structures, GraphSpec(cutoff=3, fields=["strain", "tag_index"]))
    for loader in (DataLoader(dataset, 2), GraphDataModule(dataset, dataset).val_dataloader()):
        (batch,) = loader
        assert batch.strain.tolist() == [[1, 2], [3, 4]]
        assert (batch.tag_index.tolist(), batch.tag_index.dtype) == ([1, 1, 0, 0], torch.int64)
        assert batch[1].strain.tolist() == [[3, 4]]


def test_distorted_batches_keep_their_fields(plugin):
    dataset = StructureDataset(both_orders(8), FOLDED)
    (batch,) = GraphDataModule(dataset, unrelaxed=True).train_dataloader()
    assert torch.equal(batch.moment.abs(), 1.5 * (batch.z == 28))
    assert sum(bool(graph.moment.min() < 0) for graph in batch.to_data_list()) == 8


def test_an_encoder_with_a_field_is_checked_and_shown(plugin):
    assert {result.status for result in gnnzoo.check("magnetic")} == {"passed", "skipped"}
    assert inspect(nickel_oxide(OPPOSED), "magnetic").graph.packed["moment"].min() == -1.5


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (
            lambda m: m.site_properties["spin"],
            r"'spin'.*site_properties are: magmom; .*: stability\)",
        ),
        (lambda m: None, "has no value for it"),
        (lambda m: [1, 2], r"the shape \[2\], not \[4\]"),
        (lambda m: [1, 2, np.nan, 4], "missing or infinite"),
        (lambda m: [1, 2, 2.5, 4], "not a whole number"),
        (lambda m: 1 / 0, "its transform failed: ZeroDivisionError"),
    ],
)
def test_bad_values_name_the_structure_and_the_field(transform, message):
    gnnzoo.register_field("moment", dtype=int)(transform)
    with pytest.raises(GnnzooError, match=f"structure 0: .*field 'moment', and .*{message}"):
        StructureDataset([nickel_oxide(PARALLEL)], FOLDED)


def test_mistakes_in_registering_are_named(plugin):
    for name in ("z", "pos", "moment"):
        with pytest.raises(GnnzooError, match="is taken by"):
            gnnzoo.register_field(name)(lambda material: 0)
    with pytest.raises(GnnzooError, match=r"'spin', which is not registered.*--plugin"):
        StructureDataset([bulk("Cu")], GraphSpec(cutoff=3, fields=["spin"]))
    with pytest.raises(GnnzooError, match=r"needs 'moment' among graph\.fields"):
        gnnzoo.configure("magnetic", {"graph.fields": []})
    gnnzoo.register_field("size")(lambda material: 0)
    with pytest.raises(GnnzooError, match="'size' is taken by an attribute"):
        gnnzoo.configure("magnetic", {"graph.fields": ["moment", "size"]})
