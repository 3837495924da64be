"""Folders that `train` and `bench` wrote: what a report reads must give the scores they stored."""

import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator

import gnnzoo
from gnnzoo.report.folders import read_run
from gnnzoo.report.page import write_report
from gnnzoo.report.tables import worst_table
from tests.report.made_up import Page
from tests.samples import TINY, read_csv, salt_table, write_task

QUICK = TINY | {"train.epochs": 1}


def test_cross_validation_of_several_kinds_of_target(tmp_path):
    table = salt_table(24)
    table["kind"] = ["-low" if y < 5 else "high" for y in table["y"]]
    table["q"] = [[y, -y] for y in table["y"]]
    table["y"][:3] = [None] * 3
    settings = QUICK | {"split.folds": 2, "targets.q.kind": "per_atom"}
    model = gnnzoo.fit(table, ["y", "kind", "q"], "cgcnn", out=tmp_path, settings=settings)
    stored, run = model.card.scores["cross-validation"], read_run(tmp_path)
    assert [len(result.values) for result in run.by_target.values()] == [21, 24, 48]
    assert run.for_target("y").headline.mae == pytest.approx(stored["y"]["mae"])
    assert run.for_target("q").errors.max() == pytest.approx(stored["q"]["max_error"])
    wrong = {r["id"] for r in read_csv("cross_validation.csv") if r["kind"] != r["kind_label"]}
    assert set(run.for_target("kind").worst(24)["id"]) == wrong
    assert len(run.histories) == 2


def test_a_potential_is_shown_per_atom_and_by_component(tmp_path):
    frames = [bulk("Cu", a=3.5 + k / 100).repeat((1, 1, 2 + k % 2)) for k in range(20)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.05, seed=seed)
        found = {name: EMT().get_property(name, atoms) for name in ("energy", "forces", "stress")}
        atoms.calc = SinglePointCalculator(atoms, **found)
    settings = QUICK | {"split.validation": 0.5, "split.test": 0.25}
    model = gnnzoo.fit(frames, list(found), "schnet", out=tmp_path, settings=settings)
    run = read_run(tmp_path)
    for name, stored in model.card.scores["test"].items():
        result = run.for_target(name)
        assert (result.unit, result.errors.mean()) == (
            stored["unit"],
            pytest.approx(stored["mae"]),
        )
        assert np.mean(result.values["covered"]) == pytest.approx(stored["coverage"])
        assert result.values["width"].mean() == pytest.approx(stored["interval_width"], rel=1e-4)
    assert "(Cu), " in worst_table(run.for_target("forces")).rows[0].cells[2]


def test_the_classification_task(tmp_path):
    write_task(tmp_path, "mp_is_metal", "is_metal", [row % 2 == 0 for row in range(20)], 20)
    options = {"folds": [1], "data_dir": tmp_path, "out": "out", "settings": QUICK}
    summary = gnnzoo.benchmark("mp_is_metal", "cgcnn", **options)["mp_is_metal"]
    page = Page(write_report("out"))
    assert page.row("fold 1")["Balanced accuracy"] == f"{summary['score']:.4g}"
    assert page.row("fold 1")["Baseline balanced accuracy"] == "0.5"
    assert "unofficial data" in " ".join(page.pictures["ROC curve: is_metal"])
    assert "Confusion matrix: is_metal" in page.pictures
    assert "Leaderboard" not in page.text
