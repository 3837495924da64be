import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from pymatgen.core import Composition

import gnnzoo
from gnnzoo.errors import GnnzooError
from gnnzoo.predictor.model_file import read_model_file, write_model_file
from tests.samples import label, metal_frames, read_csv, salt_table, salts

SMALL = {"model.trees": 20, "model.rounds": 30}
METALS = ("Li", "Na", "K", "Mg", "Ca", "Al")


def formula_table():
    """Made-up labels of 144 formulas. Those with over half metal have no gap."""
    texts = [f"{m}{x}{a}{9 - x}" for m, a, x in product(METALS, ("O", "S", "Cl"), range(1, 9))]
    formulas = list(map(Composition, texts))
    metal = np.array([sum(f.get_atomic_fraction(m) for m in METALS) for f in formulas])
    electrons = np.array([f.total_electrons for f in formulas])
    return {
        "formula": texts,
        "gap": np.where(metal > 0.5, 0, 7 - 10 * metal).tolist(),
        "kind": np.select([metal > 0.8, metal > 0.5], ["rare", "metal"], "salt").tolist(),
        "rate": [None if k % 5 == 0 else 10 ** (x / 30) for k, x in enumerate(electrons)],
        "electrons": electrons.tolist(),
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run with the default model for formulas, on four targets."""
    out = tmp_path_factory.mktemp("trees")
    settings = {"targets.rate.log": True, "targets.electrons.extensive": True}
    settings |= {"targets.gap.minimum": 0, "split.validation": 0.15, "split.test": 0.15}
    targets = ["gap", "kind", "rate", "electrons"]
    gnnzoo.fit(formula_table(), targets, out=out, settings=SMALL | settings)
    return out


def test_trees_are_the_default_for_formulas_and_learn_each_target(folder):
    card = gnnzoo.load(folder).card
    scores = card.scores["test"]
    assert (card.architecture, card.recipe) == ("trees", {"seed": 0})
    assert scores["gap"]["mae"] < 0.2 and scores["kind"]["balanced_accuracy"] > 0.9
    assert scores["rate"]["r2"] > 0.5 and scores["electrons"]["r2"] > 0.9
    assert scores["rate"]["count"] < scores["gap"]["count"]
    assert set(card.intervals) == {"gap", "rate", "electrons"}
    assert min(scores[name]["coverage"] for name in card.intervals) > 0.75


def test_the_saved_file_predicts_what_the_run_did(folder):
    rows = read_csv(folder, "predictions.csv")
    table = gnnzoo.predict_table(folder, [Composition(row["formula"]) for row in rows])
    for column in ("gap", "gap_high", "rate_low", "electrons", "p(kind=rare)"):
        np.testing.assert_allclose(table[column], [float(r[column]) for r in rows], rtol=1e-5)


def test_a_metal_has_a_gap_of_exactly_zero_and_a_multiple_more_electrons(folder):
    found = gnnzoo.load(folder).predict([Composition("Na7.5O1.5"), Composition("Na15O3")])
    assert found["gap"].tolist() == [0, 0]
    assert found["electrons"][1] == pytest.approx(2 * found["electrons"][0])
    with pytest.raises(GnnzooError, match="never saw Fe"):
        gnnzoo.load(folder).predict(Composition("FeO"))


def test_half_precision_and_evaluate(folder):
    gnnzoo.load(folder).save("half.safetensors", half=True)
    whole, half = (gnnzoo.evaluate(m, formula_table()) for m in (folder, "half.safetensors"))
    assert half["gap"]["mae"] == pytest.approx(whole["gap"]["mae"], abs=2e-3)
    assert whole["gap"]["seen"]["count"] == gnnzoo.load(folder).card.split["rows"]["train"]


def test_a_runs_config_grows_the_same_trees_and_another_seed_others(folder):
    def gaps(out, **settings):
        given = {"config": folder / "config.yaml", "settings": settings}
        gnnzoo.fit(formula_table(), ["gap", "kind", "rate", "electrons"], out=out, **given)
        return [row["electrons"] for row in read_csv(out, "predictions.csv")]

    first = [row["electrons"] for row in read_csv(folder, "predictions.csv")]
    assert gaps("same") == first != gaps("other", train={"seed": 1})


def test_predicting_imports_no_library_of_training(folder):
    program = (
        f"import sys, gnnzoo; from ase import Atoms; m = gnnzoo.load({str(folder)!r}); "
        "m.predict(Atoms('NaCl', [(0, 0, 0), (0, 0, 2.4)])); "
        "print({'matminer', 'sklearn', 'lightning', 'pymatgen'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_a_file_with_damaged_trees_and_a_matching_checksum_is_refused(folder):
    card, weights = read_model_file(folder / "model.safetensors")
    name = "readouts.0.extra.is_split"
    for changed, message in [
        (weights | {name: torch.full_like(weights[name], 255)}, "its trees are damaged"),
        ({key: x for key, x in weights.items() if key != name}, "do not fit trees"),
    ]:
        write_model_file(Path("bad.safetensors"), card, changed)
        with pytest.raises(GnnzooError, match=f"bad.safetensors: .*{message}"):
            gnnzoo.load("bad.safetensors")


def test_on_structures_they_learn_what_the_formula_does_not_tell(cli, reports):
    model = gnnzoo.fit(salt_table(80), "y", "trees", out="run", settings=SMALL)
    new = salts(12, seed=1)
    errors = model.predict(new, allow_unseen=True)["y"] - [label(atoms) for atoms in new]
    assert np.abs(errors).mean() < 0.3  # the lattice alone moves a label by 1, on average
    assert "trees on" in Path("run/report.html").read_text()
    assert "**Trees:**" in cli("list", "run").out


def test_further_inputs_are_read_beside_the_descriptors():
    rows = list(product(formula_table()["formula"][::4], (100, 200, 300), ("PBE", "HSE")))
    table = dict(zip(("formula", "T", "method"), map(list, zip(*rows, strict=True)), strict=True))
    table["y"] = [kelvin / 100 + 5.5 * (method == "HSE") for _, kelvin, method in rows]
    model = gnnzoo.fit(table, "y", inputs=["T", "method"], settings=SMALL)
    found = model.predict(Composition("LiO"), inputs={"T": 300, "method": "HSE"})
    assert found["y"] == pytest.approx(8.5, abs=0.25)


def test_a_curve_is_learned():
    table = salt_table(60)
    table["y"] = [(value * np.linspace(0, 1, 12)).tolist() for value in table["y"]]
    scores = gnnzoo.fit(
        table, "y", "trees", settings=SMALL | {"split.validation": 0.2}
    ).card.scores["test"]["y"]
    assert scores["count"] == 6 * 12 and scores["mae"] < 0.25 and scores["interval_width"] > 0


@pytest.mark.parametrize("labels", [[1.5] * 6, [0, 0, 0, 0, 0, 2.5], list("aaaaab")])
def test_a_handful_of_rows_is_enough(labels):
    table = {"formula": [f"{metal}O" for metal in METALS], "y": labels}
    settings = SMALL | {"split.test": 0, "split.validation": 0}
    found = gnnzoo.fit(table, "y", settings=settings).predict(Composition("LiO"))["y"]
    assert found == (labels[0] if labels[0] == "a" else pytest.approx(labels[0], abs=0.05))


def test_a_sweep_compares_their_settings():
    grid = {"model.rounds": [0, 20]}
    found = gnnzoo.sweep(formula_table(), grid, targets="electrons", settings={"model.trees": 5})
    assert [run["status"] for run in found.runs] == ["finished", "finished"]
    assert gnnzoo.configure(config=found.folder / "best.yaml").model["trees"] == 5


def test_a_search_needs_no_epochs():
    pytest.importorskip("optuna")
    options = {"targets": "gap", "settings": {"model.trees": 3, "model.rounds": 0}, "trials": 3}
    found = gnnzoo.sweep(formula_table(), ranges={"model.feature_share": (0.1, 0.9)}, **options)
    assert [run["status"] for run in found.runs] == ["finished"] * 3


def test_what_they_cannot_do_is_refused_by_name(folder):
    def refuses(message, data, targets, **options):
        with pytest.raises(GnnzooError, match=message):
            gnnzoo.fit(data, targets, out="run", **{"model": "trees"} | options)

    structures = salts(12)
    refuses("trees cannot learn a potential", metal_frames(6), ["energy", "forces"])
    per_atom = {"targets.q.kind": "per_atom"}
    charges = {"q": [[0.1 * k, -0.1 * k] for k in range(12)]}
    refuses("'q', which has a value for each atom", structures, charges, settings=per_atom)
    tensors = {"eps": [np.eye(3) * (2.5 + k) for k in range(12)]}
    refuses("'eps', a tensor", structures, tensors)
    refuses(
        "train.epochs is a setting of networks", salt_table(12), "y", settings={"train.epochs": 3}
    )
    refuses("train.epochs is a", formula_table(), "gap", model=None, settings={"train.epochs": 3})
    refuses("trees cannot be fine-tuned", formula_table(), "gap", model=None, parent=folder)
    assert not Path("run/run.json").exists()
