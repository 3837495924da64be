"""Further inputs, such as a temperature, through every command."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from ase.build import bulk
from pymatgen.core import Composition, Structure

import gnnzoo
from gnnzoo.predictor.interval import Interval
from gnnzoo.report.page import write_report
from gnnzoo.runs.records import Metrics
from tests.samples import ANIONS, CATIONS, TINY, label, metal_frames, read_csv, salts

TEMPERATURES, SHIFTS = (100, 200, 400, 800), {"PBE": 0.0, "HSE": 2.0}
SALT = bulk("NaCl", "rocksalt", a=5.0)
ONE_EPOCH = TINY | {"train.epochs": 1}


def value(atoms, temperature, functional="PBE"):
    return label(atoms) * temperature / 800 + SHIFTS[functional]


def table_of(structures, temperatures=TEMPERATURES, functionals=tuple(SHIFTS)):
    rows = list(product(structures, temperatures, functionals))
    columns = dict(zip(("structure", "T", "xc"), map(list, zip(*rows, strict=True)), strict=True))
    return columns | {"y": [value(*row) for row in rows]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The folder of a run on `table.csv` in it: 48 salts at 4 temperatures and 2 functionals."""
    folder, structures = tmp_path_factory.mktemp("inputs"), salts(48)
    for index, atoms in enumerate(structures):
        atoms.write(folder / f"s{index}.vasp")
    table = table_of(structures) | {"structure": [f"s{row // 8}.vasp" for row in range(8 * 48)]}
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)
    settings = TINY | {"train.epochs": 25, "readout.width": 32, "inputs.T.unit": "K"}
    settings["split.validation"] = 0.2
    gnnzoo.fit(
        folder / "table.csv", None, "cgcnn", inputs=["T", "xc"], out=folder, settings=settings
    )
    return folder


def test_none_is_a_category_and_a_new_one_among_the_test_rows_is_named(caplog):
    table = {"structure": salts(8), "dopant": ["none", "K"] * 3 + ["Rb"] * 2, "y": list(range(8))}
    table["split"] = ["train"] * 6 + ["test"] * 2
    settings = ONE_EPOCH | {"split.column": "split"}
    model = gnnzoo.fit(table, "y", "cgcnn", inputs="dopant", settings=settings)
    assert model.card.inputs[0].categories == ("K", "none")
    assert "include 2 rows that the model would refuse" in caplog.text


def test_a_model_learns_from_a_number_and_a_category(run):
    model = gnnzoo.load(run)
    assert {x.description for x in model.card.inputs} == {"T from 100 to 800 K", "xc: HSE or PBE"}
    assert model.card.scores["test"]["y"]["mae"] < 0.3  # without the inputs it is above 1.5
    curve = model.predict(SALT, inputs={"t": [150, 300, 600], "xc": "HSE"})["y"]
    assert curve == pytest.approx([value(SALT, t, "HSE") for t in (150, 300, 600)], abs=0.6)
    one = model.predict(SALT, inputs={"T": 300, "xc": "HSE"})["y"]
    low, high = model.predict_interval(SALT, inputs={"T": 300, "xc": "HSE"})["y"]
    assert one == pytest.approx(curve[1], abs=1e-5) and low < one < high


def test_a_crystal_stays_on_one_side_and_its_rows_are_no_duplicates(run):
    rows = read_csv(run, "predictions.csv")
    assert [(float(row["T"]), row["xc"]) for row in rows[:8]] == list(product(TEMPERATURES, SHIFTS))
    assert len({(row["id"], row["split"]) for row in rows}) == 48
    assert Metrics.read(run).duplicates == []


def test_the_report_gives_the_errors_at_each_value(run):
    page = write_report(run).read_text()
    rows = pd.read_csv(run / "predictions.csv").query("split == 'test' and T == 800")
    assert "By T, on test rows" in page and "By xc, on test rows" in page
    table = page.partition("By T, on test rows")[2].partition("</table>")[0]
    assert f"{(rows.y - rows.y_label).abs().mean():.6f}"[:4] in table.rpartition("800")[2]


def test_the_config_of_a_run_repeats_it(run, cli):
    before = (run / "model.safetensors").stat().st_mtime_ns
    done = cli(
        "train", run / "table.csv", "--config", run / "config.yaml", "--input=T", "--out", run
    )
    assert done.status == 0 and (run / "model.safetensors").stat().st_mtime_ns == before


def test_predict_takes_a_value_from_the_option_the_table_or_the_frame(run, cli):
    expected = gnnzoo.load(run).predict(SALT, inputs={"T": 250.5, "xc": "PBE"})["y"]
    frame = SALT.copy()
    frame.info = {"T": 250.5, "xc": "PBE"}
    frame.write("frame.xyz")
    frame.info["T"] = 700
    frame.write("hot.xyz")
    Path("rows.csv").write_text("file;t;XC\nhot.xyz;250,5;PBE\n")
    for arguments in (["frame.xyz"], ["rows.csv"], ["hot.xyz", "--input", "T=250.5"]):
        (row,) = cli("predict", run, *arguments).rows
        assert (float(row["T"]), row["xc"]) == (250.5, "PBE")
        assert float(row["y"]) == pytest.approx(expected, abs=1e-4)
    table = pd.DataFrame({"structure": [SALT, SALT], "T": [700, 250.5]}, index=[5, 3])
    found = gnnzoo.predict_table(run, table, further_inputs={"xc": "PBE"})
    assert found["y"][3] == pytest.approx(expected, abs=1e-4)


def test_a_missing_or_unseen_value_costs_its_row_and_is_named(run, cli):
    SALT.write("salt.cif")
    rows = ["300,,PBE", ",,PBE", "hot,,PBE", "2000,,PBE", "300,,SCAN", "300,°C,PBE", "5,K,HSE"]
    Path("rows.csv").write_text("file,T,T_unit,xc\n" + "".join(f"salt.cif,{x}\n" for x in rows))
    reasons = ["", "no value for the input T", "'hot' is not a number", "from 100 to 800 K"]
    reasons += ["never saw this xc", "does not convert to K", "its T is 5"]
    for flags, answered in ([], [0]), (["--allow-unseen"], [0, 3, 6]):
        done = cli("predict", run, "rows.csv", *flags)
        assert [index for index, row in enumerate(done.rows) if row["y"]] == answered
        assert all(x in row["note"] for x, row in zip(reasons, done.rows, strict=True))
        assert done.status == 1
    with pytest.raises(gnnzoo.GnnzooError, match="no value for the input T"):
        gnnzoo.load(run).predict(SALT, inputs={"xc": "PBE"}, allow_unseen=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input=Temp=300"], "unknown input 'Temp'"),
        (["--input=T"], "as in T=300"),
        (["--input=T=300K"], "'300K' is not a number"),
        (["--input=xc=pbe"], "did you mean 'PBE'"),
        (["--input=T=1", "--input=T=2"], "twice"),
    ],
)
def test_a_wrong_option_is_an_error(run, cli, flags, message):
    done = cli("predict", run, run / "s0.vasp", *flags)
    assert done.status and not done.out and message in done.err


def test_other_models_join_without_the_inputs_but_not_an_ensemble(run, trained):
    given = {"T": 300, "xc": "PBE"}
    table = gnnzoo.predict_table([run, run, "band-gap"], SALT, further_inputs=given)
    assert table["y"][0] == pytest.approx(gnnzoo.load(run).predict(SALT, inputs=given)["y"])
    assert table["band_gap"][0] > 3 and table["y_spread"][0] == 0
    with pytest.raises(gnnzoo.GnnzooError, match="takes no further inputs"):
        gnnzoo.load(trained).predict(SALT, inputs=given)
    plain = gnnzoo.fit(table_of(salts(12), [800], ["PBE"]), "y", "cgcnn", settings=ONE_EPOCH)
    with pytest.raises(gnnzoo.GnnzooError, match="take different inputs"):
        gnnzoo.predict_table([run, plain], SALT)


def test_evaluate_repeats_the_test_score_and_needs_the_inputs(run):
    scores = gnnzoo.evaluate(run, run / "table.csv")["y"]
    rows = pd.read_csv(run / "predictions.csv").query("split != 'train'")
    assert scores["count"] == len(rows)
    assert scores["mae"] == pytest.approx((rows.y - rows.y_label).abs().mean(), abs=1e-4)
    table = table_of(salts(6, seed=5), [300], ["HSE"])
    with_column = gnnzoo.evaluate(run, table)
    with pytest.raises(gnnzoo.GnnzooError, match=r"is for T=300\.0, so leave T out"):
        gnnzoo.evaluate(run, table, inputs={"T": 400})
    del table["T"]
    assert gnnzoo.evaluate(run, table, inputs={"T": 300}) == with_column
    with pytest.raises(gnnzoo.GnnzooError, match="needs the input T"):
        gnnzoo.evaluate(run, table)


def test_fine_tuning_starts_from_what_the_parent_predicts(run):
    parent, table = gnnzoo.load(run), table_of(salts(12, seed=7), (200, 300), ["PBE"])
    table["P"] = [1.0, 2.0] * 12
    frozen = {"train.epochs": 1, "train.learning_rate": 0}
    given = {"T": 250, "xc": "PBE"}
    expected = pytest.approx(parent.predict(SALT, inputs=given)["y"], abs=1e-4)
    same = gnnzoo.fit(table, parent=run, out="same", settings=frozen)
    assert same.predict(SALT, inputs=given)["y"] == expected
    assert {x.description for x in same.card.inputs} == {"T from 200 to 300 K", "xc: PBE"}
    more = gnnzoo.fit(table, inputs=["P", "xc", "T"], parent=run, out="more", settings=frozen)
    assert more.predict(SALT, inputs=given | {"P": 1.5})["y"] == expected


def test_fine_tuning_without_an_input_keeps_only_the_encoder(run):
    table = table_of(salts(12, seed=7), [300], ["PBE"])
    del table["T"], table["xc"]
    frozen = {"train.epochs": 1, "train.learning_rate": 0}
    parent, child = gnnzoo.load(run), gnnzoo.fit(table, parent=run, settings=frozen)
    assert child.card.inputs == ()
    assert torch.equal(*(next(model.encoder.parameters()) for model in (parent, child)))
    assert not torch.equal(*(model.heads[0].output.weight for model in (parent, child)))


@pytest.mark.parametrize("architecture", ["origami", "schnet"])
def test_a_batch_holds_each_graph_once_and_gives_the_same_outputs(architecture):
    mixed = Structure(3.2 * np.eye(3), [{"Na": 0.5, "K": 0.5}, "F"], [[0, 0, 0], [0.5] * 3])
    structures = [*salts(3), mixed] * 3
    config = gnnzoo.configure(architecture, {"model.width": 16, "model.depth": 1})
    temperatures = np.repeat([100.0, 200, 300], 4)
    data = gnnzoo.StructureDataset(
        structures, config.graph, {"y": np.arange(12.0)}, inputs={"T": temperatures}
    )
    once = gnnzoo.StructureDataset(structures[:4], config.graph)
    assert len(data) == 3 * len(once) == 33
    assert data.store.tensors["edge_length"].equal(once.store.tensors["edge_length"])
    model = gnnzoo.create(config, data).eval()
    torch.nn.init.normal_(model.conditioner.blocks["structure"].output.weight)
    (batch,) = gnnzoo.GraphDataModule(data, batch_size=64).train_dataloader()
    assert (batch.num_graphs, len(batch.y)) == (11, 33)
    assert [graph.inputs.ravel().tolist() for graph in batch.to_data_list()] == [
        [100, 200, 300]
    ] * 11
    shared = model.heads[0].decode(model(batch).heads[0], batch).detach() * batch.row_weight
    by_row = np.bincount(batch.y[:, 0].long(), shared)
    one_by_one = [
        model.predict(x, inputs={"T": t})["y"]
        for x, t in zip(structures, temperatures, strict=True)
    ]
    assert by_row == pytest.approx(one_by_one, abs=1e-3) and abs(by_row[0] - by_row[4]) > 0.01
    assert data[32].inputs.tolist() == [[300]] and data[32].z.equal(once[10].z)


def test_values_of_atoms_follow_an_input():
    table = table_of(salts(12), (100, 800), ["PBE"])
    table["y"] = [[t / 800, -t / 800] for t in table["T"]]
    settings = TINY | {"train.epochs": 30, "targets.y.kind": "per_atom", "train.batch_size": 4}
    model = gnnzoo.fit(table, "y", "cgcnn", inputs="T", settings=settings)
    cold, hot = model.predict(SALT, inputs={"T": [100, 800]})["y"]
    assert cold == pytest.approx([0.125, -0.125], abs=0.25) and hot == pytest.approx(
        [1, -1], abs=0.25
    )


def test_unrelaxed_training_and_several_members_take_inputs():
    settings = TINY | {"train.unrelaxed": True, "train.members": 2, "split.validation": 0.5}
    model = gnnzoo.fit(table_of(salts(24)), "y", "cgcnn", inputs=["T", "xc"], settings=settings)
    low, high = model.predict_interval(SALT, inputs={"T": [100, 800], "xc": "PBE"})["y"]
    assert (low < high).all() and (low + high)[0] < (low + high)[1]


@pytest.mark.parametrize("name", ["trees", "roost"])
def test_formulas_take_inputs_and_a_value_per_formula_unit_is_recognised(name):
    rows = list(product(CATIONS, ANIONS, (1, 2, 5), (100, 200, 300, 800)))
    table = {"formula": [f"{a}{b}{n}" for a, b, n, _ in rows], "T": [row[3] for row in rows]}
    table["C"] = [Composition(x).num_atoms * t / 100 for x, t in zip(*table.values(), strict=True)]
    settings = {} if name == "trees" else {"train.epochs": 15, "train.members": 1}
    model = gnnzoo.fit(table, None, name, inputs="T", settings=settings)
    assert model.predict("Na2Cl2", inputs={"T": [200, 800]})["C"] == pytest.approx([8, 32], rel=0.2)


def test_intervals_hold_for_new_crystals_though_each_is_calibrated_at_many_temperatures():
    torch.manual_seed(0)
    crystals = torch.arange(2100).repeat_interleave(8)
    hidden = torch.randn(2100, 64)[crystals] + 0.05 * torch.randn(len(crystals), 64)
    errors = torch.randn(2100, 1)[crystals] + 0.05 * torch.randn(len(crystals), 1)
    held_out, new = crystals < 100, crystals >= 1100
    interval = Interval.fit(
        hidden[~held_out & ~new],
        hidden[held_out],
        errors[held_out],
        structures=crystals[held_out],
        by_structure=True,
    )
    assert (errors[new].abs() <= interval(hidden[new])).float().mean() > 0.88


def test_two_crystals_at_many_temperatures_give_no_interval():
    table = table_of(salts(20), range(100, 900, 100), ["PBE"])
    model = gnnzoo.fit(table, "y", "cgcnn", inputs="T", settings=ONE_EPOCH)
    assert model.card.split["rows"]["validation"] == 16 and not model.card.intervals


@pytest.mark.parametrize(("kind", "label"), [("curve", np.arange(5.0)), ("tensor", np.eye(3))])
def test_curves_and_tensors_follow_an_input(kind, label):
    table = table_of(salts(12), (100, 800), ["PBE"])
    table["y"] = [(label * t / 100).tolist() for t in table["T"]]
    settings = TINY | {"train.epochs": 30, "targets.y.kind": kind, "train.batch_size": 4}
    model = gnnzoo.fit(table, "y", "cgcnn", inputs="T", settings=settings)
    cold, hot = model.predict(SALT, inputs={"T": [100, 800]})["y"]
    assert cold.shape == label.shape and hot.sum() > 3 * cold.sum()


def test_a_sweep_takes_inputs(run, cli):
    tiny = [f"--set={key}={x}" for key, x in ONE_EPOCH.items() if key != "model.width"]
    arguments = "--model=cgcnn", "--grid=model.width=4,8", "--input=T", "--input=xc", "--jobs=1"
    assert cli("sweep", run / "table.csv", *arguments, *tiny, "--out=sweep").status == 0
    assert "xc:\n    kind: category" in Path("sweep/best.yaml").read_text()


@pytest.mark.parametrize(
    ("change", "inputs", "message"),
    [
        ({}, ["T"], "the column 'xc' explains .* further input with --input"),
        ({}, ["T", "xc", "pressure"], "unknown input 'pressure'"),
        ({}, ["y"], "has another use"),
        ({"T": [None] + [100, 200] * 47 + [300]}, ["T", "xc"], "1 of 96 rows"),
        ({"T": ["100 K", "200 K"] * 48}, ["T", "xc"], "plain numbers in one unit"),
        ({"xc": ["PBE", "HSE", "pbe", "HSE"] * 24}, ["T", "xc"], "both 'PBE' and 'pbe'"),
    ],
)
def test_training_refuses_inputs_that_cannot_be_meant(change, inputs, message):
    with pytest.raises(gnnzoo.GnnzooError, match=message):
        gnnzoo.fit(table_of(salts(12)) | change, "y", "cgcnn", inputs=inputs, settings=ONE_EPOCH)


def test_a_potential_refuses_an_input_by_name():
    frames = metal_frames(6)
    for frame in frames:
        frame.info["smearing"] = 0.1
    with pytest.raises(gnnzoo.GnnzooError, match=r"a potential takes no further inputs.*smearing"):
        gnnzoo.fit(frames, inputs="smearing")
