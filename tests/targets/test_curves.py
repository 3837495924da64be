"""A curve goes through training, prediction, scores, intervals and the report."""

import json
from pathlib import Path

import numpy as np
import pytest
from ase.io import write

import gnnzoo
from gnnzoo.report import figures
from tests.report.made_up import Page, small_run, texts
from tests.samples import TINY, read_csv, salts

AXIS = np.linspace(0, 1, 20)
COLUMNS = [f"dos_{point}" for point in range(len(AXIS))]
SETTINGS = TINY | {"model.width": 16, "readout.width": 16}


def spectra(count, seed=0):
    """One noisy peak, whose place follows the lattice, and nothing in the last points."""
    rng, cells = np.random.default_rng(seed), salts(count, seed)
    for atoms in cells:
        place = 0.15 + 0.2 * (atoms.cell.lengths()[0] * 2**0.5 - 4)
        peak = np.exp(-(((AXIS - place) / 0.1) ** 2)) * rng.normal(1, 0.1, len(AXIS))
        atoms.info["dos"] = np.where(peak > 0.01, peak, 0)
    return cells


def curves_of(cells):
    return np.array([atoms.info["dos"] for atoms in cells])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("curves")
    write(folder / "spectra.extxyz", spectra(300))
    settings = SETTINGS | {"train.epochs": 8, "train.members": 2, "split.validation": 0.3}
    gnnzoo.fit(folder / "spectra.extxyz", model="cgcnn", out=folder / "run", settings=settings)
    return folder / "run"


def test_a_curve_is_learned_and_scored_against_the_usual_curve(run):
    rows = read_csv(run, "predictions.csv")
    train, test = ([row for row in rows if row["split"] == part] for part in ("train", "test"))
    predicted, labels, learned = (
        np.array([[float(row[column + end]) for column in COLUMNS] for row in part])
        for part, end in ((test, ""), (test, "_label"), (train, "_label"))
    )
    scores = figures.read_run(run).for_target().headline
    assert scores.mae == pytest.approx(np.abs(predicted - labels).mean(), rel=1e-3)
    assert scores.baseline.mae == pytest.approx(np.abs(labels - np.median(learned, axis=0)).mean())
    assert scores.mae < 0.5 * scores.baseline.mae and predicted.min() == 0
    explained = 1 - np.mean((predicted - labels) ** 2) / labels.var(axis=0).mean()
    assert scores.r2 == pytest.approx(explained, rel=1e-3)


def test_the_interval_holds_at_every_point_and_is_narrow_where_nothing_happens(run):
    cells = spectra(300, seed=1)
    labels = curves_of(cells)
    low, high = gnnzoo.load(run).predict_interval(cells, allow_unseen=True)["dos"]
    inside, widths = (low <= labels) & (labels <= high), high - low
    assert inside.mean(axis=0).min() > 0.84 and inside[labels > 0.5].mean() > 0.84
    assert widths[:, -1].mean() < 0.2 * widths[labels > 0.5].mean() and low.min() == 0


def test_the_command_writes_columns_that_can_be_read_as_labels(run, cli):
    cells = spectra(4, seed=2)
    write("new.extxyz", cells)
    values = gnnzoo.load(run).predict(cells, allow_unseen=True)["dos"]
    rows = cli("predict", run, "new.extxyz", "--allow-unseen").rows
    table = {column: [row[column] for row in rows] for column in rows[0]}
    np.testing.assert_allclose(np.array([table[c] for c in COLUMNS], float).T, values, atol=1e-4)
    assert {"dos_0_low", "dos_19_high"} <= table.keys()
    scores = gnnzoo.evaluate(run, table | {"structure": cells}, allow_unseen=True)["dos"]
    parts = [part for part in (scores, scores.get("seen")) if part and part["count"]]
    assert sum(part["count"] for part in parts) == 80 and max(p["mae"] for p in parts) < 1e-4


def test_the_report_draws_the_best_the_median_and_the_worst_curves(run, tmp_path):
    rows = [row for row in read_csv(run, "predictions.csv") if row["split"] == "test"]
    both = np.array([[[row[c + end] for c in COLUMNS] for end in ("_label", "")] for row in rows])
    both = both.astype(float)
    order = np.abs(both[:, 0] - both[:, 1]).mean(axis=1).argsort()
    figure = figures.example_curves(run)
    for axes, rank in zip(figure.axes, (0, (len(rows) - 2) // 2, -1), strict=False):
        np.testing.assert_allclose([line.get_ydata() for line in axes.lines], both[order[rank]])
        assert rows[order[rank]]["formula"] in axes.get_title()
    assert {"true", "predicted", "90% interval"} <= set(texts(figure))
    along = figures.error_along_curve(run).axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(along, np.abs(both[:, 0] - both[:, 1]).mean(axis=0))
    page = Page(gnnzoo.write_report(run))
    assert {"True and predicted curves: dos", "Error along the curve: dos"} <= page.pictures.keys()
    with pytest.raises(gnnzoo.GnnzooError, match="for curves, which 'gap' is not"):
        figures.example_curves(small_run(tmp_path))


def test_a_curve_is_scaled_about_its_mean_curve_and_may_be_long():
    cells, common = salts(8), np.linspace(0, 1e4, 300)
    labels = np.array([common + atoms.get_volume() / 10 for atoms in cells])
    target = gnnzoo.Target(name="y", kind_name="curve", length=300)
    config = gnnzoo.configure("cgcnn", TINY)
    model = gnnzoo.create(config, gnnzoo.StructureDataset(cells, config.graph, {target: labels}))
    assert np.abs(model.predict(cells)["y"] - labels).max() < 10


def test_fine_tuning_keeps_the_head_of_the_same_curve(run):
    tuned = gnnzoo.fit(spectra(12, seed=3), parent=run, out="tuned", settings={"train.epochs": 1})
    assert tuned.card.scalings == gnnzoo.load(run).card.scalings


@pytest.mark.parametrize("model", ["trees", "roost"])
def test_formulas_have_curves_too(model):
    formulas = [f"Na{count}K{24 - count}Cl24" for count in range(1, 24)]
    table = {"formula": formulas, "y": [count * AXIS for count in range(1, 24)]}
    settings = {} if model == "trees" else TINY | {"train.members": 1}
    gnnzoo.fit(table, "y", model, out="run", settings=settings)
    scores = json.loads(Path("run/metrics.json").read_text())["scores"]["train"]["y"]
    assert scores["count"] == 20 * len(
        [r for r in read_csv("run/predictions.csv") if r["split"] == "train"]
    )
    assert scores["mae"] < 4
