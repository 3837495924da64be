import json
from pathlib import Path

import numpy as np
import pytest

import gnnzoo
from tests.samples import (
    TINY,
    TINY_ARGUMENTS,
    metal_frames,
    read_csv,
    salt_table,
    write_salt_folder,
)

UNTRAINED = TINY | {"train.epochs": 1, "train.learning_rate": 0}


def page_warnings(folder):
    parts = Path(folder, "report.html").read_text().split('<p class="warning">')[1:]
    return [part.partition("</p>")[0] for part in parts]


def test_trees_that_beat_the_network_are_named_first(cli, reports, tmp_path):
    table, structures = write_salt_folder(tmp_path, 60)
    options = *TINY_ARGUMENTS, "--set=train.learning_rate=0", "--out=run"
    outcome = cli("train", table, "--structures", structures, *options)
    scores = json.loads(Path("run/metrics.json").read_text())["scores"]
    ours, trees = scores["test"]["y"], scores["test"]["y"]["baselines"]["quick trees"]
    assert trees["count"] == ours["count"] and trees["mae"] < ours["mae"] / 2
    assert "baselines" not in scores["train"]["y"]
    verdict = f"Quick trees beat this model on the test rows: the MAE of y is {trees['mae']:.3g}"
    assert verdict in outcome.err and page_warnings("run")[0].startswith(verdict)
    assert any("quick trees" in x and f"{trees['mae']:.4g}" in x for x in outcome.out.splitlines())
    assert "Beside other models" in Path("run/report.html").read_text()
    assert "test (quick trees)" in cli("list", "run").out


def test_quick_trees_learn_no_held_out_label():
    table = salt_table(60) | {"part": ["train"] * 40 + ["test"] * 20}
    table["y"][40:] = [value + 100 for value in table["y"][40:]]
    model = gnnzoo.fit(table, "y", "cgcnn", settings=UNTRAINED | {"split.column": "part"})
    trees = model.card.scores["test"]["y"]["baselines"]["quick trees"]
    assert trees["mae"] == pytest.approx(100, abs=0.5)


def test_quick_trees_read_the_further_inputs():
    table = {"structure": salt_table(20)["structure"] * 3, "T": np.repeat([1, 2, 3], 20).tolist()}
    table["y"] = [10.5 * kelvin for kelvin in table["T"]]
    model = gnnzoo.fit(table, "y", "cgcnn", inputs="T", settings=UNTRAINED)
    assert model.card.scores["test"]["y"]["baselines"]["quick trees"]["mae"] < 0.01


def test_quick_trees_answer_for_a_curve_and_for_a_tensors_trace():
    table = salt_table(30)
    table["eps"] = [np.eye(3) * value for value in table["y"]]
    table["y"] = [(value * np.linspace(0, 1, 12)).tolist() for value in table["y"]]
    scores = gnnzoo.fit(table, ["eps", "y"], "cgcnn", settings=UNTRAINED).card.scores["test"]
    assert scores["y"]["baselines"]["quick trees"]["mae"] < scores["y"]["mae"]
    assert scores["eps"]["baselines"]["quick trees"]["mae"] < 0.5 * scores["eps"]["mae"]


def test_a_parent_that_fine_tuning_spoiled_is_named(trained, reports):
    table = salt_table(40, seed=5)
    table |= {"y": [1000 + y for y in table["y"]], "other": table["y"]}
    settings = {"train.epochs": 2, "train.learning_rate": 1.0, "targets.y.unit": "eV"}
    model = gnnzoo.fit(table, ["y", "other"], parent=trained, out="run", settings=settings)
    rows = [k for k, x in enumerate(read_csv("run/predictions.csv")) if x["split"] == "test"]
    before = gnnzoo.load(trained).predict([table["structure"][k] for k in rows], allow_unseen=True)
    error = np.abs(before["y"] - np.array(table["y"])[rows]).mean()
    scores = model.card.scores["test"]
    assert scores["y"]["baselines"]["parent"]["mae"] == pytest.approx(error, rel=1e-4)
    assert list(scores["other"]["baselines"]) == ["quick trees"]
    assert any(text.startswith("The parent, as it was, beat") for text in page_warnings("run")[:2])


def test_a_potential_has_only_its_parent_as_a_baseline():
    settings = {"model.width": 8, "model.depth": 1, "train.epochs": 1}
    parent = gnnzoo.fit(metal_frames(10), out="parent", settings=settings)
    assert "baselines" not in parent.card.scores["test"]["forces"]
    settings = {"train.epochs": 1, "train.learning_rate": 0}
    child = gnnzoo.fit(metal_frames(10, seed=1), parent="parent", out="child", settings=settings)
    forces = child.card.scores["test"]["forces"]
    assert list(forces["baselines"]) == ["parent"]
    assert forces["baselines"]["parent"]["mae"] == pytest.approx(forces["mae"], rel=1e-4)


def test_a_cross_validation_averages_the_baseline_and_a_winner_gets_no_warning(reports):
    table = salt_table(30)
    table["big"] = [bool(y > np.median(table["y"])) for y in table["y"]]
    settings = UNTRAINED | {"split.folds": 2}
    scores = gnnzoo.fit(table, "big", "cgcnn", out="run", settings=settings).card.scores
    mean = scores["cross-validation"]["big"]
    by_fold = [x["baselines"]["quick trees"]["balanced_accuracy"] for x in mean["folds"]]
    assert mean["baselines"]["quick trees"]["balanced_accuracy"] == pytest.approx(np.mean(by_fold))
    assert "Quick trees beat this model on the folds" in page_warnings("run")[0]

    metrics = json.loads(Path("run/metrics.json").read_text())
    metrics["scores"]["cross-validation"]["big"]["balanced_accuracy"] = np.mean(by_fold) + 0.01
    Path("run/metrics.json").write_text(json.dumps(metrics))
    gnnzoo.write_report("run")
    assert page_warnings("run") == []
