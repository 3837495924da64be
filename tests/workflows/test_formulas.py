"""Formulas as the input of `train`, `predict`, `evaluate` and a dataset."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from ase.build import bulk
from pymatgen.core import Composition, Structure
from torch_geometric.loader import DataLoader

import gnnzoo
from gnnzoo.data.sources.reading import DataOptions, read_source
from gnnzoo.models import registry
from tests.samples import ANIONS, CATIONS, read_csv, salt_table

FORMULAS = [f"{a}{n}{b}{m}" for a, b, n, m in product(CATIONS, ANIONS, (1, 2, 3), (1, 2, 4))]
SETTINGS = {"train.epochs": 15, "train.learning_rate": 0.05, "train.optimizer": "adamw"}


class Shares(gnnzoo.Encoder):
    default_graph = gnnzoo.GraphSpec(composition=True)

    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(119, 16)

    def forward(self, graph):
        return self.embedding(graph.z)


def mean_number(formula):
    return sum(e.Z * x for e, x in Composition(formula).fractional_composition.items())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The folder of a run on a table of formulas, which is `table.csv` in it."""
    folder = tmp_path_factory.mktemp("formulas")
    table = pd.DataFrame({"Formula": FORMULAS, "y": map(mean_number, FORMULAS)})
    table.to_csv(folder / "table.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_registry", dict(registry._registry))
        gnnzoo.register("shares")(Shares)
        gnnzoo.fit(folder / "table.csv", model="shares", out=folder, settings=SETTINGS)
        yield folder


def test_a_model_learns_from_formulas_and_keeps_their_multiples_on_one_side(run):
    rows = read_csv(run, "predictions.csv")
    assert [row["id"] for row in rows] == FORMULAS
    sides = {(Composition(row["id"]).reduced_formula, row["split"]) for row in rows}
    assert len(sides) == len({formula for formula, _ in sides}) < len(rows)
    assert gnnzoo.load(run).card.scores["test"]["y"]["mae"] < 0.4


def test_every_form_of_a_formula_and_its_structure_give_one_answer(run):
    model, salt = gnnzoo.load(run), bulk("NaCl", "rocksalt", a=5.6, cubic=True)
    salt.write("salt.cif")
    mixed = Structure(4 * np.eye(3), [{"Na": 0.5, "Cl": 0.5}], [[0, 0, 0]])
    forms = ["NaCl", "Cl₂Na₂", Composition("Na0.5Cl0.5"), salt, "salt.cif", mixed]
    expected = model.predict(Composition("NaCl"))["y"]
    assert expected == pytest.approx(14, abs=0.7)
    assert model.predict(forms)["y"] == pytest.approx([expected] * 6)
    table = gnnzoo.predict_table(model, forms)
    assert table["y"].tolist() == pytest.approx([expected] * 6)
    assert not table["note"].fillna("").any()


def test_a_bad_or_unseen_formula_costs_its_row_and_says_why(run, cli):
    Path("new.csv").write_text("sample,composition\na,Li1-xO\nb,KF\nc,\nd,FeO\n")
    done = cli("predict", run, "new.csv", "--id-column", "sample", "--formula", "MgO")
    assert done.status == 1
    assert [row["id"] for row in done.rows] == ["a", "b", "c", "d", "MgO"]
    assert [bool(row["y"]) for row in done.rows] == [False, True, False, False, True]
    for row, reason in zip(done.rows, ["variable", "", "empty", "never saw Fe", ""], strict=True):
        assert reason in row["note"]


def test_a_model_of_structures_says_what_it_needs(run, trained, cli):
    (row,) = cli("predict", trained, "--formula", "NaCl").rows
    assert "needs a structure" in row["note"]
    with pytest.raises(gnnzoo.GnnzooError, match="needs a structure"):
        gnnzoo.load(trained).predict(Composition("NaCl"))
    for command in ("predict", trained), ("evaluate", trained), ("train", "--model=cgcnn"):
        done = cli(*command, run / "table.csv")
        assert done.status and "needs structures" in done.err and "--structures" in done.err


def test_beside_a_model_of_structures_it_still_answers_for_formulas(run):
    both = [bulk("NaCl", "rocksalt", a=5.6), "NaCl"]
    table = gnnzoo.predict_table([run, "band-gap"], both)
    assert table["y"][0] == pytest.approx(table["y"][1])
    assert table["band_gap"][0] > 3 and np.isnan(table["band_gap"][1])
    assert "needs a structure" in table["note"][1]


def test_evaluate_recognises_learned_formulas_in_any_multiple_or_as_structures(run):
    trained_on = [row["id"] for row in read_csv(run, "predictions.csv") if row["split"] == "train"]
    formulas = [f"({formula})3" for formula in trained_on] + ["Li5O7", "K1.01F"]
    scores = gnnzoo.evaluate(run, {"formula": formulas, "y": list(map(mean_number, formulas))})
    assert (scores["y"]["count"], scores["y"]["seen"]["count"]) == (2, len(trained_on))
    table = salt_table(12)
    names = [atoms.get_chemical_formula() for atoms in table["structure"]]
    table["y"] = list(map(mean_number, names))
    learned = {Composition(formula).reduced_formula for formula in trained_on}
    expected = sum(Composition(name).reduced_formula in learned for name in names)
    assert gnnzoo.evaluate(run, table)["y"]["seen"]["count"] == expected


def test_structures_of_one_formula_stay_on_one_side_for_a_model_of_formulas(run):
    gnnzoo.fit(salt_table(48), "y", "shares", out="run", settings={"train.epochs": 1})
    sides = {(row["formula"], row["split"]) for row in read_csv("run", "predictions.csv")}
    assert len(sides) == 12


def test_a_model_of_alloys_refuses_a_formula_that_is_far_from_them(run):
    alloys = [f"Fe{100 - x}Ni{x}" for x in np.linspace(1, 20, 60).round(2)]
    labels = {"y": list(map(mean_number, alloys))}
    model = gnnzoo.fit(alloys, labels, "shares", out="run", settings={"train.epochs": 1})
    assert np.isfinite(model.predict("Fe78Ni22")["y"])
    with pytest.raises(gnnzoo.GnnzooError, match=r"far less Fe .* 10.0% of its atoms"):
        model.predict("FeNi9")


def test_a_value_per_formula_unit_grows_with_the_formula_as_written(run):
    table = {"formula": FORMULAS, "mass": [float(Composition(x).weight) for x in FORMULAS]}
    model = gnnzoo.fit(table, model="shares", out="run", settings=SETTINGS)
    one, three = model.predict(["KF", "K3F3"])["mass"]
    assert one == pytest.approx(58.1, rel=0.1) and three == pytest.approx(3 * one)


def test_values_of_atoms_are_refused_for_formulas(run):
    table = salt_table(12) | {"y": [[1.0, -1.0]] * 12}
    with pytest.raises(gnnzoo.GnnzooError, match=r"cannot be learned from formulas.*each atom"):
        gnnzoo.fit(table, "y", "shares", settings={"targets.y.kind": "per_atom"})


def test_formulas_are_a_pyg_dataset():
    spec = gnnzoo.GraphSpec(composition=True)
    for _ in ("built", "cached"):
        data = gnnzoo.StructureDataset(["Fe2O3", Composition("Si")], spec, {"y": [1.0, 2.0]})
        batch = next(iter(DataLoader(data, batch_size=2)))
        assert batch.mean_atoms(batch.z.float()).tolist() == pytest.approx([15.2, 14])
        assert batch.pos is None and batch.y.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("columns", "ids"),
    [
        ({"name": ["a", "b"], "Chemical formula": ["NaCl", "KF"]}, ["a", "b"]),
        ({"sample": ["S1", "S2"], "salt": ["NaCl", "KF"]}, ["NaCl", "KF"]),
        ({"formula": ["NaCl", "KF"], "full_formula": ["Na4Cl4", "K4F4"]}, ["NaCl", "KF"]),
        ({"c": [Composition("NaCl"), {"K": 1, "F": 1}]}, ["Na1 Cl1", "K1 F1"]),
    ],
)
def test_the_column_of_formulas_is_found(columns, ids):
    entries = read_source(columns | {"y": [1, 2]}).entries
    assert [(x.id, x.formula) for x in entries] == list(zip(ids, ["Na1 Cl1", "K1 F1"], strict=True))


@pytest.mark.parametrize(
    ("chosen", "first"), [(["Si", "Ge", "GaAs"], "Si1"), (["CsPbI3", "MAPbI3", "FAPbI3"], "Cs1")]
)
def test_the_column_that_was_asked_for_wins_over_one_of_plainer_compounds(chosen, first):
    table = {"Material": chosen, "Substrate": ["SiO2", "Al2O3", "MgO"], "y": [1, 2, 3]}
    entries = read_source(table, DataOptions(id_column="Material")).entries
    assert entries[0].formula.split()[0] == first


def test_a_json_table_of_formulas_is_read():
    Path("t.json").write_text(json.dumps({"columns": ["composition", "y"], "data": [["KF", 1]]}))
    source = read_source("t.json")
    assert (source.entries[0].formula, list(source.table.columns)) == ("K1 F1", ["y"])


def test_structures_come_before_formulas_and_are_never_dropped_silently():
    with pytest.raises(gnnzoo.GnnzooError, match="both hold formulas"):
        read_source({"formula": ["NaCl"], "composition": ["Na0.9Cl"], "y": [1]})
    lost = {"file": ["lost.cif"], "formula": ["NaCl"], "y": [1]}
    with pytest.raises(gnnzoo.GnnzooError, match="no column names a structure"):
        read_source(lost)
    assert read_source(lost, DataOptions(formulas=True)).entries[0].material.is_formula
    bulk("LiO", "rocksalt", a=5.6).write("Li1O1.cif")
    few, many = (read_source({"formula": FORMULAS[:n], "y": [1] * n}) for n in (2, 30))
    assert not few.entries[0].material.is_formula and many.entries[0].material.is_formula
