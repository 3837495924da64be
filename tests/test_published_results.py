import csv
import gzip
import json
import re

import numpy as np
import pytest

from benchmarks.tables import RESULTS, ROOT, updated_pages
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.tasks import TASKS


def test_the_docs_tables_are_those_of_the_results():
    stale = [page.name for page, text in updated_pages().items() if page.read_text() != text]
    assert not stale, "run python -m benchmarks.publish"


def test_the_docs_links_lead_somewhere():
    for page in updated_pages():
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.relative_to(ROOT)}: {target}"


@pytest.mark.parametrize("name", sorted({path.name for path in RESULTS.glob("*/*")}))
def test_published_scores_follow_from_their_predictions(shared_data, name):
    task = TASKS[name]
    data = load_task(task, next(shared_data.glob(f"matbench*/{task.file_name}")))
    labels = np.array(data.labels[task.target])
    for folder in RESULTS.glob(f"*/{name}"):
        summary = json.loads((folder / "summary.json").read_text())
        text = gzip.decompress((folder / "predictions.csv.gz").read_bytes()).decode()
        predicted = {r["id"]: float(r["prediction"]) for r in csv.DictReader(text.splitlines())}
        tests = [task.test_rows(labels)[fold["fold"]] for fold in summary["folds"]]
        errors = [[abs(predicted[data.ids[row]] - labels[row]) for row in rows] for rows in tests]
        assert summary["score"] == pytest.approx(np.mean(list(map(np.mean, errors))))
        assert summary["official_data"] == data.provenance["official_data"]
