"""The records of a results folder, on the folders that earlier releases wrote."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from gnnzoo import GnnzooError, write_report
from gnnzoo.matbench.summary import write_summary
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.report.figures import read_run
from gnnzoo.runs.predictions import join_test_rows
from gnnzoo.runs.records import Metrics, Scores, Summary, mean_scores
from tests.report.made_up import Page
from tests.samples import read_csv

STORED = Path(__file__).with_name("stored")
MIXED = {"y": 10, "size": 10, "q": 20}
VALUES = {  # by target: how many values it is judged on
    "0.1/cross-validation": MIXED,
    "0.1/network": {"last phdos peak": 3},
    "0.3/cross-validation": MIXED,
    "0.3/network": {"last phdos peak": 3},
    "0.3/pairs": {"scalar_coupling_constant": 20},
    "0.3/potential": {"energy": 2, "forces": 24, "stress": 12},
    "0.4/fine-tuned": {"z": 6},
}


@pytest.mark.parametrize("name", VALUES)
def test_the_values_of_a_stored_run_give_its_scores(name):
    run = read_run(STORED / name)
    assert {target: len(result.values) for target, result in run.by_target.items()} == VALUES[name]
    for result in run.by_target.values():
        scores = result.headline
        if result.kind.is_categorical:
            assert result.errors.mean() == pytest.approx(1 - scores.accuracy)
        else:
            assert result.errors.max() == pytest.approx(scores.max_error, rel=1e-4)
        assert scores.count == len(result.values)
        assert scores.baseline is not None
    assert run.histories
    assert run.settings["train.epochs"] == len(run.histories[0])
    assert (run.embedding_map is None) == name.startswith("0.1")


def test_the_targets_of_release_0_1_are_those_that_later_releases_list():
    old, new = (read_run(STORED / release / "cross-validation") for release in ("0.1", "0.3"))
    for name in MIXED:
        assert old.for_target(name).kind.identity == new.for_target(name).kind.identity


@pytest.mark.parametrize("release", ["0.1", "0.3", "0.4"])
def test_an_older_forest_has_scores_and_no_labels(release):
    folder = STORED / release / "forest" / "phonons"
    result = read_run(folder).for_target()
    assert result.headline.mae == Summary.read(folder).score
    assert result.values["id"].tolist() == [r["id"] for r in read_csv(folder / "predictions.csv")]
    assert not result.has_labels
    with pytest.raises(GnnzooError, match="give the task's folder"):
        read_run(next(folder.glob("fold_*")))


def test_runs_of_different_releases_are_compared_on_one_page(tmp_path):
    folders = [STORED / "0.1" / "network", STORED / "0.3" / "network", STORED / "0.3" / "forest"]
    page = Page(write_report(folders, tmp_path))
    for folder in folders:
        row = page.row(folder.relative_to(STORED).as_posix())
        assert row["MAE (1/cm)"] == f"{Summary.read(folder / 'phonons').score:.4g}"


def test_types_of_pair_that_training_never_saw_keep_their_names(tmp_path):
    folder = STORED / "0.3" / "pairs"
    page = Page(write_report(folder, tmp_path))
    scores = read_run(folder).for_target().headline
    assert "1JHN" not in Metrics.read(folder).targets[0].types
    assert "1JHN" in page.pictures["Parity: scalar_coupling_constant"]
    assert scores.baseline.types.keys() == scores.types.keys()


def test_each_record_is_written_as_it_was_read(tmp_path):
    paths = [path for record in (Metrics, Summary) for path in STORED.rglob(record.file_name)]
    assert len(paths) == 19
    for path in paths:
        record = Metrics if path.name == Metrics.file_name else Summary
        record.read(path.parent).write(tmp_path)
        assert (tmp_path / path.name).read_bytes() == path.read_bytes(), path


def test_folds_are_joined_and_averaged_as_they_were(tmp_path):
    folder = STORED / "0.3" / "cross-validation"
    cv_folds = [folder / "fold_0", folder / "fold_1"]
    join_test_rows(cv_folds, tmp_path / "joined.csv")
    assert (tmp_path / "joined.csv").read_bytes() == (folder / "cross_validation.csv").read_bytes()
    for name, stored in Metrics.read(folder).scores["cross-validation"].items():
        mean = mean_scores([Metrics.read(path).scores["test"][name] for path in cv_folds])
        assert mean.as_dict() == stored.as_dict()


def test_a_score_is_averaged_over_the_folds_that_have_it():
    first = Scores(count=2, max_error=5, roc_auc=None, r2=None, own=1, types={"a": {"mae": 1}})
    second = Scores(count=3, max_error=4, roc_auc=0.8, own=3, types={"a": {"mae": 2}, "b": {}})
    mean = mean_scores([first, second])
    assert (mean.count, mean.max_error, mean.roc_auc, mean.r2, mean.own) == (5, 5, 0.8, None, 2)
    assert (list(mean.types), mean.types["a"].mae) == (["a", "b"], 1.5)


def summarise_again(folder):
    """The network's fold lists every row of the task with its label."""
    rows = read_csv(STORED / "0.3" / "network" / "phonons" / "fold_1" / "predictions.csv")
    return write_summary(
        folder,
        TASKS["phonons"],
        [1],
        labels=np.array([float(row["last phdos peak_label"]) for row in rows]),
        provenance={"official_data": False},
        config={},
        scored_on="test",
    )


@pytest.mark.parametrize("name", ["0.1/forest", "0.1/network", "0.3/forest", "0.3/network"])
def test_older_folds_are_summarised_as_they_were(tmp_path, name):
    stored = STORED / name / "phonons"
    shutil.copytree(stored / "fold_1", tmp_path / "fold_1")
    scores = summarise_again(tmp_path).folds[0].scores
    assert scores.as_dict() == pytest.approx(Summary.read(stored).folds[0].scores.as_dict())
    assert read_csv(tmp_path / "predictions.csv") == read_csv(stored / "predictions.csv")


def test_a_fold_that_lacks_a_test_row_is_named(tmp_path):
    folder = shutil.copytree(STORED / "0.3" / "forest" / "phonons" / "fold_1", tmp_path / "fold_1")
    *kept, lost = (folder / "predictions.csv").read_text().splitlines(keepends=True)
    (folder / "predictions.csv").write_text("".join(kept))
    with pytest.raises(GnnzooError, match=f"fold_1.predictions.csv: .* {lost.split(',')[0]}"):
        summarise_again(tmp_path)
    assert not (tmp_path / "summary.json").exists()
