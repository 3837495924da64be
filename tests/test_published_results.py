import gzip
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from benchmarks import matbench_tables
from benchmarks.tables import RESULTS, ROOT, updated_pages
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.submission import write_submission
from gnnzoo.matbench.tasks import TASKS
from tests.report.made_up import write_task


def test_the_docs_tables_are_those_of_the_results():
    stale = [page.name for page, text in updated_pages().items() if page.read_text() != text]
    assert not stale, "run python -m benchmarks.publish"


def test_the_docs_links_lead_somewhere():
    for page in updated_pages():
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.relative_to(ROOT)}: {target}"


def test_the_default_table_has_every_task_and_never_ranks_a_stand_in(tmp_path, monkeypatch):
    monkeypatch.setattr(matbench_tables, "RESULTS", tmp_path)
    folds = [
        {"fold": k, "score": 0.87, "scores": {"roc_auc": 0.95}, "seconds": 60} for k in range(5)
    ]
    stand_in = {"official_data": False, "model": "origami", "score": 0.2}
    write_task(tmp_path / "a/mp_gap", "mp_gap", 92_954, False, **stand_in)
    write_task(tmp_path / "a/glass", "glass", 5_680, False, model="trees", score=0.87, folds=folds)
    write_task(tmp_path / "b/phonons", "phonons", 1_265, False, model="origami", pretrained="other")
    lines = matbench_tables.TABLES["default"]().splitlines()[2:]
    rows = {line.split()[1]: line for line in lines}
    assert list(rows) == list(TASKS) and len(lines) == 13
    assert "| not run |" in rows["phonons"] and "28.76 (MEGNet)" in rows["phonons"]
    assert "stand-in with other folds" in rows["mp_gap"] and "coGN" not in rows["mp_gap"]
    assert "| 0.870, ROC-AUC 0.950 |" in rows["glass"]
    assert "| 0.873 (XStack); 0.960 (MODNet, not reproduced) |" in rows["glass"]


def test_stored_results_make_a_submission_of_their_own_predictions(tmp_path):
    for name in ("jdft2d", "dielectric"):
        shutil.copytree(RESULTS / "origami" / name, tmp_path / name)
    write_submission(tmp_path)
    results = json.loads(gzip.decompress((tmp_path / "results.json.gz").read_bytes()))
    cv_folds = results["tasks"]["matbench_jdft2d"]["results"].values()
    assert sum(len(cv_fold["data"]) for cv_fold in cv_folds) == 636
    notes = results["user_metadata"]["notes"]
    assert "dielectric: UNOFFICIAL" in notes and "in place of those defaults" not in notes


def published_labels(shared_data, task):
    """Return the labels of a task's file, or of its stand-in, and whether they are official."""
    if path := next(shared_data.glob(f"matbench*/{task.file_name}"), None):
        data = load_task(task, path)
        return np.array(data.labels[task.target]), data.provenance["official_data"]
    column = "formation_energy_per_atom" if task.name == "mp_e_form" else "band_gap"
    labels = pd.read_csv(shared_data / "mp-114k" / "labels.csv.gz")[column].dropna().to_numpy()
    return labels == 0 if task.name == "mp_is_metal" else labels, False


@pytest.mark.parametrize("name", sorted({path.name for path in RESULTS.glob("*/*")}))
def test_published_scores_follow_from_their_predictions(shared_data, name):
    task = TASKS[name]
    labels, is_official = published_labels(shared_data, task)
    ids = np.array(task.ids(len(labels)))
    for folder in RESULTS.glob(f"*/{name}"):
        summary = json.loads((folder / "summary.json").read_text())
        predictions = pd.read_csv(folder / "predictions.csv.gz", index_col="id")["prediction"]
        scores = []
        for fold in summary["folds"]:
            rows = task.test_rows(labels)[fold["fold"]]
            predicted = predictions[ids[rows]].to_numpy()
            if labels.dtype == bool:
                scores.append(balanced_accuracy_score(labels[rows], predicted > 0.5))
            else:
                scores.append(np.abs(predicted - labels[rows]).mean())
        assert summary["score"] == pytest.approx(np.mean(scores))
        assert (summary["official_data"], summary["rows"]) == (is_official, len(labels))
