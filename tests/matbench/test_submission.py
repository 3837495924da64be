"""The real matbench package is the oracle."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gnnzoo
from gnnzoo.matbench.scores import cv_fold_scores, submitted_scores
from gnnzoo.matbench.tasks import TASKS
from tests.samples import TINY


@pytest.fixture
def matbench():
    return pytest.importorskip("matbench")


def test_matbench_loads_validates_and_rescores_a_submission(matbench, shared_data, monkeypatch):
    Path("data").mkdir()
    shutil.copy(shared_data / "matbench" / "matbench_jdft2d.json.gz", "data")
    monkeypatch.setenv("MATMINER_DATA", "data")
    options = {"data_dir": "data", "out": "out", "settings": TINY | {"train.epochs": 1}}
    gnnzoo.benchmark("jdft2d", "cgcnn", folds=[0, 1, 2, 3], **options)
    assert not Path("out/results.json.gz").exists()
    summary = gnnzoo.benchmark("jdft2d", "cgcnn", folds=[4], **options)["jdft2d"]
    assert summary["official_data"]

    Path("results.json").write_bytes(gzip.decompress(Path("out/results.json.gz").read_bytes()))
    theirs = matbench.MatbenchBenchmark.from_file("results.json")
    assert theirs.is_valid
    (loaded,) = theirs.tasks
    fresh = matbench.task.MatbenchTask("matbench_jdft2d")
    for fold in range(5):
        stored = loaded.results[f"fold_{fold}"]
        fresh.record(fold, [stored.data[key] for key in fresh.get_test_data(fold).index])
        assert dict(fresh.results[f"fold_{fold}"].scores) == pytest.approx(dict(stored.scores))
    assert fresh.scores["mae"]["mean"] == pytest.approx(summary["score"])

    info = json.loads(Path("out/info.json").read_text())
    fields = {"authors", "algorithm", "algorithm_long", "bibtex_refs", "requirements", "notes"}
    assert set(info) == fields
    Path("out/info.json").write_text(json.dumps(info | {"authors": "Me"}))
    gnnzoo.benchmark("jdft2d", "cgcnn", **options)
    assert json.loads(Path("out/info.json").read_text())["authors"] == "Me"


def test_class_scores_equal_matbenchs_and_the_true_area_is_kept_apart(matbench):
    rng = np.random.default_rng(0)
    labels = rng.random(200) < 0.4
    probabilities = 0.3 * labels + 0.7 * rng.random(200)
    ours = cv_fold_scores(TASKS["mp_is_metal"], labels * 1.0, probabilities)
    theirs = matbench.data_ops.score_array(
        labels.tolist(), probabilities.tolist(), "classification"
    )
    assert submitted_scores(ours) == pytest.approx(dict(theirs))
    assert ours.roc_auc > ours.balanced_accuracy + 0.05
